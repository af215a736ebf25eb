import pytest

from importer.crm.models import Company, Contact, Product
from linking.entities import entity_for
from linking.errors import Refused
from linking.keyset import KeySet
from linking.models import Alias, Pair
from linking.suggestions import find_duplicates
from tests.suggestapp.models import Shop

pytestmark = pytest.mark.django_db


def listed(model=Company, **options):
    return [one.records for one in find_duplicates(model, **options)]


@pytest.mark.parametrize(
    ("a", "b", "suggested"),
    [
        ("Acme", "|acme.example", True),
        ("Index|index-a.example", "Index|index-b.example", True),
        ("Acme|acme.example", "Roadrunner|www.acme.example", True),
        ("Acme||||Ipoh", "Acme||||Penang", True),
        ("Acme||1 Oak St", "Acme||9 Elm Rd", True),
        ("Acme||1 Oak St|212-555-0143", "Acme||9 Elm Rd|310-555-0177", False),
        ("Acme North|acme.example|1 Oak St", "Acme South|acme.example|9 Elm Rd", False),
        ("Acme|facebook.com/acme", "Tern|facebook.com/tern", False),
        ("", "", False),
    ],
)
def test_a_shared_key_is_listed_unless_the_rest_clearly_differs(companies, a, b, suggested):
    pair = tuple(companies(a, b))
    assert listed() == ([pair] if suggested else [])


def test_best_first_with_reasons_for_and_against(companies):
    a, b, c, d = companies("Index|a.example", "Index|b.example", "Acme|||212-555-0143", "ACME|||2125550143")
    best, other = find_duplicates(Company)
    assert (best.records, best.reasons) == ((c, d), ("same name", "same phone"))
    assert (other.records, other.reasons) == ((a, b), ("same name", "different domain"))
    assert listed(min_score=best.score) == [(c, d)]


def test_an_entity_without_lookalikes_gets_shared_keys():
    a, b, _ = (Product.objects.create(sku=sku, name="Cable").pk for sku in ("A-1", "a-1", "A-2"))
    assert [(one.records, one.reasons) for one in find_duplicates(Product)] == [((a, b), ("same sku",))]


def test_contacts_with_one_email_are_listed_whatever_their_names():
    a, b = (Contact.objects.create(email="desk@acme.example", first_name=name).pk for name in ("Ann", "Bob"))
    assert listed(Contact) == [(a, b)]


def test_a_pair_that_matching_noticed_is_listed_and_follows_merges(companies, merge_away):
    a, b, c = companies("Acme|acme.example", "Roadrunner", "Tern")
    Pair.objects.create(entity="crm.company", left=a, right=b, key="name")
    [found] = find_duplicates(Company)
    assert (found.records, found.reasons) == ((a, b), ("an imported name fitted both", "different name"))
    merge_away(b, c)
    assert listed() == [(a, c)]
    merge_away(c, a)
    assert listed() == []


def test_a_record_with_the_key_of_a_merged_one_is_listed_with_its_survivor(companies):
    survivor, again = companies("Acme", "Roadrunner")
    digest = KeySet(entity_for(Company)).digest(1, "roadrunner")
    Alias.objects.create(entity="crm.company", record=survivor, kind="merge", key="name", digest=digest)
    assert listed() == [(survivor, again)]


def test_never_across_scopes_or_with_hidden_records():
    first, second = ([Shop.objects.create(name="Acme", tenant=t).pk for _ in range(2)] for t in (1, 2))
    Shop.objects.create(name="Acme", closed=True)
    Pair.objects.create(entity="suggestapp.shop", left=first[0], right=second[0], key="licence")
    assert sorted(listed(Shop)) == sorted([tuple(sorted(first)), tuple(sorted(second))])
    assert listed(Shop, scope="2") == [tuple(sorted(second))]


def test_a_key_that_is_no_lookalike_outweighs_a_different_name():
    for name in ("Acme", "Tern"):
        Shop.objects.create(name=name, licence="L-1")
    assert [one.reasons for one in find_duplicates(Shop)] == [("same licence", "different name")]


def test_a_queryset_narrows_the_scan_even_with_joins(companies):
    a, b, _ = companies("Acme", "Acme", "Acme")
    Contact.objects.bulk_create(Contact(company_id=pk, city="Ipoh") for pk in (a, a, b))
    employers = Company.objects.filter(pk__in=Contact.objects.values("company"))
    joined = Company.objects.filter(**{f"{Contact.company.field.related_query_name()}__city": "Ipoh"})
    assert listed(queryset=employers) == listed(queryset=joined) == [(a, b)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_score": 50}, "between 0 and 1"),
        ({"min_score": float("nan")}, "between 0 and 1"),
        ({"scope": 1}, "has no scope"),
        ({"queryset": Contact.objects.all()}, "not of crm.Company"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(Refused, match=message):
        find_duplicates(Company, **options)


def test_an_unknown_kind_is_refused(monkeypatch):
    monkeypatch.setattr(entity_for(Company), "lookalikes", {"city": "town"})
    with pytest.raises(Refused, match="'town', which is no kind"):
        find_duplicates(Company)
