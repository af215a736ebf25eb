import pytest

from importer.crm.models import Company, Contact
from linking.entities import entity_for
from linking.errors import Refused
from linking.merging import merge
from linking.models import Pair
from linking.suggestions import (
    find_duplicates,
    is_current,
    not_duplicates,
    refresh,
    stored_duplicates,
    withdraw_dismissal,
)
from linking.suggestions.decisions import dismissed, overruled
from tests.mergeapp.models import Academy, Club
from tests.suggestapp.models import Shop

pytestmark = pytest.mark.django_db


def listed():
    return {one.records for one in find_duplicates(Company)}


def test_only_that_pair_leaves_the_list_and_the_first_word_stands(companies):
    a, b, c = companies("Acme", "Acme", "Acme")
    not_duplicates(Company, Company.objects.get(pk=b), a, by="ann")
    not_duplicates(Company, a, b, by="bob")
    assert listed() == {(a, c), (b, c)}
    assert Pair.objects.get().dismissed_by == "ann"


def test_it_survives_merges_of_both_sides_and_their_unmerge(companies, merge_away):
    a, b, c, d = companies("Acme", "Acme", "Acme", "Acme")
    before = listed()
    not_duplicates(Company, a, b)
    undos = [merge_away(a, c), merge_away(b, d)]
    assert listed() == set()
    for undo in undos:
        undo()
    assert listed() == before - {(a, b)}


def test_it_can_be_withdrawn_from_the_survivors(companies, merge_away):
    a, b, c = companies("Acme", "Roadrunner", "Tern")
    Pair.objects.create(entity="crm.company", left=min(str(a), str(b)), right=max(str(a), str(b)), key="name")
    not_duplicates(Company, a, b)
    merge_away(b, c)
    assert listed() == set()
    withdraw_dismissal(Company, c, a)
    assert listed() == {(a, c)}
    with pytest.raises(Refused, match="not marked"):
        withdraw_dismissal(Company, c, a)


@pytest.mark.parametrize(("said_of", "other"), [(Academy, Club), (Club, Academy)])
def test_it_holds_for_a_multi_table_parent_and_child_alike(said_of, other):
    a, b = (Academy.objects.create(name="Ajax").pk for _ in "ab")
    Pair.objects.create(entity=other._meta.label_lower, left=a, right=b, key="name")
    refresh(other)
    assert len(find_duplicates(other)) == len(stored_duplicates(other)) == 1
    not_duplicates(said_of, a, b)
    assert (find_duplicates(other), list(stored_duplicates(other)), is_current(other)) == ([], [], False)
    assert len(overruled(entity_for(other), [a, b])) == 1
    withdraw_dismissal(other, a, b)
    assert (len(find_duplicates(other)), dismissed(entity_for(said_of))) == (1, set())


def test_it_reaches_a_child_through_a_merge_of_its_parent():
    plain, a, b = (model.objects.create().pk for model in (Club, Academy, Academy))
    not_duplicates(Club, plain, b)
    merge(Club, a, [plain])
    assert dismissed(entity_for(Academy), among=[a, b]) == {frozenset((a, b))}


def test_a_mistake_is_refused_and_stores_nothing(companies):
    [a] = companies("Acme")
    for other, message in [
        (a, "two different records"),
        (a + 1, "There is no company"),
        (10**30, "no id of a company"),
        ("x", "no id of a company"),
        (Contact.objects.create(), "is no company"),
    ]:
        with pytest.raises(Refused, match=message):
            not_duplicates(Company, a, other)
    with pytest.raises(Refused, match="different scopes"):
        not_duplicates(Shop, *(Shop.objects.create(tenant=tenant) for tenant in (1, 2)))
    assert not Pair.objects.exists()
