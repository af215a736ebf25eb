import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linking.errors import Refused
from linking.survivorship import Conflict, Policies, Version, consolidate

MONDAY, TUESDAY = date(2026, 1, 5), date(2026, 1, 6)
NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)
LOCAL_NOON = NOON.replace(tzinfo=None)


def fold(field, value):
    return str(value).casefold()


def survive(rows, *on_duplicate, sort=(), takes=None, compare=fold):
    """Each row serves as its own facts; origins count from 1."""
    versions = [Version(number, row, row) for number, row in enumerate(rows, 1)]
    return consolidate(versions, Policies.parse(on_duplicate, sort), compare, takes)


def test_versions_complete_each_other_with_the_first_spelling():
    survivor = survive([{"a": "", "b": "Acme", "c": None}, {"a": 0, "b": "ACME", "d": False}])
    assert survivor.values == {"a": 0, "b": "Acme", "d": False}
    assert survivor.donors == {"a": [2], "b": [1, 2], "d": [2]}
    assert survivor.reasons["b"] == "the values agree"
    assert survivor.conflicts == []


def test_an_open_conflict_keeps_no_value():
    survivor = survive([{"a": "x"}, {"a": "y"}, {"a": "X"}])
    assert survivor.open == [Conflict("a", [("x", [1, 3]), ("y", [2])], None)]
    assert survivor.values == {}


def test_values_that_give_no_key_agree_only_if_spelled_alike():
    rows = [{"a": "x", "b": {"n": 1}}, {"a": "y", "b": {"n": 1}}]
    survivor = survive(rows, compare=lambda field, value: None)
    assert [conflict.field for conflict in survivor.open] == ["a"]
    assert survivor.values == {"b": {"n": 1}}


@pytest.mark.parametrize(
    ("old", "new", "settled"),
    [
        (MONDAY, TUESDAY, True),
        (MONDAY, MONDAY, False),
        (None, TUESDAY, False),
        ("soon", TUESDAY, False),
        (Decimal(1), Decimal(2), False),
        (MONDAY, LOCAL_NOON, False),
        (LOCAL_NOON, TUESDAY, True),
        (LOCAL_NOON, LOCAL_NOON + timedelta(seconds=1), True),
        (NOON, NOON.astimezone(timezone(timedelta(hours=8))), False),
        (NOON.replace(tzinfo=timezone(timedelta(hours=8))), NOON, True),
        (NOON, LOCAL_NOON + timedelta(hours=3), False),
        (NOON, LOCAL_NOON + timedelta(days=1), True),
        (NOON, date.max, True),
    ],
)
def test_newest_settles_only_what_is_sure(old, new, settled):
    rows = [{"a": "old", "at": old}, {"a": "new", "at": new}]
    for order in (rows, rows[::-1]):
        assert survive(order, "newest:at").values.get("a") == ("new" if settled else None)


def test_a_newer_blank_erases_nothing_and_an_undated_supporter_does_no_harm():
    rows = [{"a": "x", "at": MONDAY}, {"a": "y", "at": TUESDAY}, {"a": "Y"}, {"a": "", "at": date.max}]
    survivor = survive(rows, "newest:at")
    assert (survivor.values["a"], survivor.donors["a"]) == ("y", [2, 3])
    assert survivor.conflicts[0] == Conflict("a", [("x", [1]), ("y", [2, 3])], "newest:at")


@pytest.mark.parametrize(
    ("source", "kept"), [(" CRM", "y"), ("list", "x"), ("web", None), ("?", None), (None, None)]
)
def test_priority(source, kept):
    rows = [{"a": "x", "by": "web"}, {"a": "y", "by": source}]
    assert survive(rows, "priority:by=crm,web,list").values.get("a") == kept


def test_distinct_makes_an_array_only_of_several_values():
    survivor = survive([{"id": "1", "a": "é"}, {"id": "1", "a": "a,b"}, {"a": "É"}], "distinct")
    assert survivor.values == {"id": "1", "a": '["a,b", "é"]'}
    assert survivor.open == []


def test_a_whole_row_survives_and_what_it_lacks_is_reported():
    survivor = survive([{"a": "x", "b": "lost"}, {"a": "X", "b": ""}], "last")
    assert survivor.values == {"a": "X"}
    assert survivor.conflicts == [Conflict("b", [("lost", [1])], "last")]


def test_a_policy_for_one_field():
    rows = [{"a": "1", "b": "1"}, {"a": "2", "b": "2"}, {"a": "", "b": "3"}]
    assert survive(rows, "first", "a=last").values == {"a": "2", "b": "1"}


@pytest.mark.parametrize(
    ("policy", "sort", "origin"),
    [("first", "n", 3), ("last", "n", 5), ("first", "n:desc", 2), ("last", "n:desc", 4)],
)
def test_sort_is_by_value_with_ties_by_file_order_and_blanks_losing(policy, sort, origin):
    numbers = [None, Decimal(12), Decimal(7), Decimal("7.0"), Decimal(12), "n/a"]
    rows = [{"id": place, "n": number} for place, number in enumerate(numbers, 1)]
    assert survive(rows, policy, sort=[sort]).values["id"] == origin


@pytest.mark.parametrize(
    ("low", "high"), [("7 kg", "12 kg"), ("-9%", "-1.5%"), ("rev 9", "Rev 10"), ("a", "B")]
)
def test_numbers_within_text_sort_by_value(low, high):
    assert survive([{"n": high}, {"n": low}], "first", sort=["n"]).values["n"] == low


def test_a_second_sort_column_breaks_ties():
    rows = [{"at": TUESDAY, "n": "b"}, {"at": TUESDAY, "n": "a"}, {"at": MONDAY, "n": "0"}]
    assert survive(rows, "first", sort=["at:desc", "n"]).values["n"] == "a"


def test_a_person_outranks_the_policy():
    survivor = survive([{"a": "x"}, {"a": "y"}], "first", takes={"a": 2})
    assert (survivor.values, survivor.conflicts[0].settled_by) == ({"a": "y"}, "a person")


@pytest.mark.parametrize("takes", [{"a": 2}, {"a": 9}, {"b": 1}])
def test_a_donor_without_a_value_is_refused(takes):
    with pytest.raises(Refused, match="gives no value"):
        survive([{"a": "x"}, {"a": ""}], takes=takes)


VALUES = st.sampled_from(["", None, "x", "X", "y", "z"])
FACTS = st.fixed_dictionaries(
    {"at": st.sampled_from([None, MONDAY, TUESDAY, NOON, LOCAL_NOON]), "by": st.sampled_from(["p", "q", "r"])}
)
VERSIONS = st.lists(st.tuples(st.fixed_dictionaries({"a": VALUES, "b": VALUES}), FACTS), max_size=5).map(
    lambda rows: [Version(number, *row) for number, row in enumerate(rows)]
)
BY_FIELD = ["merge", "newest:at", "priority:by=p,q", "distinct"]


@settings(max_examples=300)
@given(
    VERSIONS.flatmap(lambda rows: st.tuples(st.just(rows), st.permutations(rows))), st.sampled_from(BY_FIELD)
)
def test_field_by_field_policies_ignore_row_order(orders, policy):
    def outcome(versions):
        survivor = consolidate(versions, Policies.parse([policy]), fold)
        kept = {
            field: (value.lower(), set(survivor.donors[field])) for field, value in survivor.values.items()
        }
        return kept, {conflict.field: conflict.settled_by for conflict in survivor.conflicts}

    assert outcome(orders[0]) == outcome(orders[1])


@settings(max_examples=300)
@given(VERSIONS, st.sampled_from([*BY_FIELD, "first", "last", "a=last"]))
def test_every_value_is_kept_or_reported(versions, policy):
    survivor = consolidate(versions, Policies.parse([policy]), fold)
    reported = {
        (c.field, origin) for c in survivor.conflicts for _, origins in c.options for origin in origins
    }
    for version in versions:
        for field, value in version.values.items():
            kept = survivor.values.get(field, "").lower()
            if value and version.origin in survivor.donors.get(field, ()):
                assert value.lower() in (json.loads(kept) if kept.startswith("[") else [kept])
            elif value:
                assert (field, version.origin) in reported
