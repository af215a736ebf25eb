import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from importer.crm.models import Company, Contact, Product
from linking.entities import entity_for
from linking.suggestions import New, resembling
from linking.suggestions.scoring.neighbours import END, Neighbours, read_values
from tests.packagesapp.models import Patient
from tests.suggestapp.models import Shop

pytestmark = pytest.mark.django_db


def found(*rows, model=Company, scope="", **options):
    matches = resembling(entity_for(model), scope, rows, **options)
    return {n: [one.record for one in own] for n, own in matches.items()}


@pytest.mark.parametrize(
    ("stored", "new"),
    [
        ("Tern Freight Ltd", {"name": "Tern Freight"}),
        ("Tern Freight", {"name": "Freight, Tern Inc."}),
        ("Northwind Traders", {"name": "Nortwhind Traders"}),
        ("Quill Press||||York", {"name": "Quil Press", "city": "York"}),
        ("Bear Optics", {"name": "Ber Optics"}),
        ("Café Müller", {"name": "Cafe Muller GmbH"}),
        ("O'Neill & Sons", {"name": "ONeill and Sons"}),
        ("東京商事", {"name": "東京商事 Inc"}),
        ("Acme Corp", {"website": "acme.example"}),
        ("Kopi Corner Sdn Bhd", {"website": "https://www.kopicorner.example/menu"}),
        ("Tern Freight Ltd|tern.example", {"website": "ternfreight.example"}),
        ("Kopi Corner", {"name": "kopi-corner.example"}),
        ("|kopicorner.example", {"name": "Kopi Corner Ltd"}),
        ("Tern Lines|||212-555-0143", {"name": "Tern Freight", "phone": "(212) 555 0143"}),
        ("Tern Lines|||212-555-0143 x12", {"name": "Tern Freight", "phone": "+1 212 555 0143"}),
    ],
)
def test_a_new_company_resembles_a_stored_one(companies, stored, new):
    _, pk, _ = companies("Roti Studio|roti.example", stored, "Tern Bakery")
    assert found({"name": "Quill Books"}, new) == {1: [pk]}


def test_new_records_resemble_each_other(companies):
    assert found({"name": "Acme Corp"}, {"name": "Tern"}, {"website": "acme.example"}) == {
        0: [New(2)],
        2: [New(0)],
    }


def test_a_new_domain_spells_a_new_name_with_other_breaks(companies):
    assert found({"name": "Ternfreight"}, {"website": "tern-freight.example"}) == {0: [New(1)], 1: [New(0)]}


def test_it_is_found_among_many_that_hold_its_words(companies):
    *_, pk = companies(*(f"Tern Depot {n}" for n in range(100)), "Tern Ltd")
    assert found({"name": "Tern"})[0][0] == pk


def test_a_short_word_is_found_among_many_that_are_one_slip_from_it(companies):
    *_, pk = companies(*(f"AB{letter} Optics" for letter in "DEFGHIJKLC"))
    assert found({"name": "ABC Optics Ltd"})[0][0] == pk


def test_many_rows_are_compared_by_text_if_nothing_else_is_declared(companies, monkeypatch):
    monkeypatch.setattr(entity_for(Company), "lookalikes", {"address": "text", "city": "text"})
    [pk] = companies("Tern||Quay Nine||Ipoh")
    rows = [{"name": f"Firm {n}"} for n in range(101)]
    assert found({"name": "Roti", "address": "Quay Nine", "city": "Ipoh"}, *rows) == {0: [pk]}


def test_people_and_keys():
    ann = Contact.objects.create(first_name="Robert", last_name="Lee", phone="212-555-0143")
    assert found({"first_name": "Bob", "last_name": "Lee", "phone": "2125550143"}, model=Contact) == {
        0: [ann.pk]
    }
    cable = Product.objects.create(sku="A-1")
    assert found({"sku": "a-1"}, {"sku": "A-2"}, model=Product) == {0: [cable.pk]}


def test_only_within_the_scope_and_the_queryset():
    mine, *_ = (Shop.objects.create(name="Acme", **how) for how in ({}, {"tenant": 2}, {"closed": True}))
    assert found({"name": "Acme"}, model=Shop, scope="1") == {0: [mine.pk]}
    assert found({"name": "Acme"}, model=Shop, scope="1", queryset=Shop.objects.none()) == {}


def test_odd_values_do_not_shift_the_records_after_them(companies):
    *_, pk = companies(f"A{END}B||| {END}", "", "Ǆ ﬃ 𝔘" * 9, "x" * 200, "Tern Ltd")
    assert found({"name": f"Quill{END}"}, {"name": "Tern"}) == {1: [pk]}


def test_hidden_records_crowd_nothing_out(companies):
    *others, last = companies(*["Tern Ltd"] * 30)
    assert found({"name": "Tern"}, queryset=Company.objects.exclude(pk__in=others)) == {0: [last]}


def test_an_encrypted_field_is_searched(monkeypatch):
    monkeypatch.setattr(entity_for(Patient), "lookalikes", {"diagnosis": "name"})
    ann, *_ = (Patient.objects.create(name="Ann", diagnosis=text) for text in ("Tern Ltd", "Roti", "Quill"))
    assert found({"diagnosis": "Tern"}, model=Patient) == {0: [ann.pk]}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.text("abc", min_size=5, max_size=20), st.data())
def test_a_word_finds_those_that_are_one_slip_away(word, data):
    n, letter = data.draw(st.integers(0, len(word))), data.draw(st.sampled_from("abz"))
    head, tail = word[:n], word[n:]
    others = [
        head + end for end in (tail[1:], letter + tail, letter + tail[1:], tail[1::-1] + tail[2:], "xy")
    ]
    [near] = Neighbours([END.join(others)], [], 5).of(read_values([("text", word)]))
    assert near == {n for n, other in enumerate(others) if OSA.distance(word, other) <= 1}
