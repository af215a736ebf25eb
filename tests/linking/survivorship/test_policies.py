import pytest

from linking.errors import Refused
from linking.survivorship import Policies, Policy, Sort


def test_the_default_is_merge():
    assert Policies.parse() == Policies()
    assert Policies().of("anything") == Policy("merge")


@pytest.mark.parametrize(
    ("text", "field", "policy"),
    [
        ("newest:Seen at", None, Policy("newest", "Seen at")),
        ("priority:source=crm, web", None, Policy("priority", "source", ("crm", "web"))),
        ("priority:source=first", None, Policy("priority", "source", ("first",))),
        ("phone=priority:_file=a.csv,b.csv", "phone", Policy("priority", "_file", ("a.csv", "b.csv"))),
        ("first = last", "first", Policy("last")),
        ("a=b=distinct", "a=b", Policy("distinct")),
    ],
)
def test_items(text, field, policy):
    policies = Policies.parse([text])
    assert policies.fields == ((field,) if field else ())
    assert policies.of(field) == policy
    assert Policies.parse([str(policy)]).default == policy


def test_what_the_policies_need():
    policies = Policies.parse(["last", "a=newest:seen", "b=distinct"], ["qty:desc", "seen", "at 10:30"])
    assert policies.columns == ("seen", "qty", "at 10:30")
    assert policies.sort == (Sort("qty", descending=True), Sort("seen"), Sort("at 10:30"))
    assert policies.uses_distinct
    assert not Policies().uses_distinct


@pytest.mark.parametrize(
    "text", ["", "oldest", "newest", "newest:", "priority:a", "priority:a=x,", "a=b", "last:a"]
)
def test_an_unknown_policy_lists_the_valid_ones(text):
    with pytest.raises(Refused, match=r"Unknown policy .*merge; newest:COLUMN; .*first; last"):
        Policies.parse([text])


@pytest.mark.parametrize(
    ("on_duplicate", "sort", "message"),
    [
        (["first", "last"], [], "one policy for all fields"),
        (["a=first", "a=merge"], [], "one policy for a"),
        ([], ["qty"], "needs the policy first or last"),
        (["first"], [":desc"], "names no column"),
    ],
)
def test_contradictions_are_refused(on_duplicate, sort, message):
    with pytest.raises(Refused, match=message):
        Policies.parse(on_duplicate, sort)
