import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from importer.crm.models import Company
from linking import db
from linking.entities import entity_for
from linking.models import WordIndex
from linking.suggestions import wordindex
from linking.suggestions.scoring.neighbours import Neighbours, entries_for
from tests.linking.suggestions.test_resembling import found
from tests.packagesapp.models import Patient
from tests.suggestapp.models import Shop


@pytest.fixture
def search(db, settings, monkeypatch, django_capture_on_commit_callbacks):
    """The look-alikes of one name. The words are stored once more than two records have changed."""
    monkeypatch.setattr(wordindex, "MOST_CHANGED", 2)
    settings.DEBUG = True  # whose cursor takes fewer arguments

    def look(name, field="name", **options):
        with django_capture_on_commit_callbacks(execute=True):
            return found({field: name}, **options).get(0, [])

    return look


def test_only_changed_records_are_read_again(companies, search, monkeypatch):
    tern, *_ = companies("Tern Freight Ltd", "Roti Studio", "Quill Books")
    assert search("Tern Freight") == [tern]
    [kopi], read, entries = companies("Kopi Corner Ltd"), [], wordindex._entries
    monkeypatch.setattr(wordindex, "_entries", lambda *given: read.extend(given[2]) or entries(*given))
    assert search("Kopi Corner") == [kopi]
    assert [row[1] for row in read] == ["Kopi Corner Ltd", "Kopi Corner"]


@pytest.mark.parametrize("stored_again", [False, True])
def test_plain_sql_is_followed(companies, search, monkeypatch, stored_again):
    gone, renamed, kept = companies("Tern Freight Ltd", "Roti Studio Ltd", "Quill Books Ltd")
    search("Anything")
    before = bytes(WordIndex.objects.get().entries)
    monkeypatch.setattr(wordindex, "MOST_CHANGED", 0 if stored_again else 10)
    db.execute("DELETE FROM crm_company WHERE id = %s", [gone])
    db.execute("UPDATE crm_company SET name = 'Kopi Corner Ltd' WHERE id = %s", [renamed])
    names = ("Kopi Corner", "Tern Freight", "Roti Studio", "Quill Books")
    assert [search(name) for name in names] == [[renamed], [], [], [kept]]
    assert (bytes(WordIndex.objects.get().entries) != before) == stored_again


def test_records_that_are_gone_or_hidden_crowd_nothing_out(companies, search):
    copies = companies(*["Tern Ltd"] * 30)
    search("Tern")
    others = Company.objects.filter(pk__in=copies[:-1])
    assert search("Tern", queryset=Company.objects.exclude(pk__in=others))[0] == copies[-1]
    others.delete()
    assert search("Tern")[0] == copies[-1]


def test_each_scope_has_its_own_words(search):
    one, other = (
        [Shop.objects.create(name=f"{n} Ltd", tenant=t) for n in ("Aa", "Bb", "Cc")] for t in (1, 2)
    )
    assert [search("Aa", model=Shop, scope=scope) for scope in "12"] == [[one[0].pk], [other[0].pk]]
    Shop.objects.filter(pk=one[0].pk).update(tenant=2)
    assert search("Aa", model=Shop, scope="1") == []
    assert set(search("Aa", model=Shop, scope="2")) == {one[0].pk, other[0].pk}
    assert WordIndex.objects.count() == 2


def test_an_encrypted_field_is_searched_and_its_words_are_not_stored(search, monkeypatch):
    monkeypatch.setattr(entity_for(Patient), "lookalikes", {"diagnosis": "name"})
    ann, *_ = (Patient.objects.create(name="Ann", diagnosis=text) for text in ("Tern Ltd", "Roti", "Quill"))
    assert search("Tern", "diagnosis", model=Patient) == [ann.pk]
    assert not WordIndex.objects.exists()


@examples(max_examples=25, derandomize=True, deadline=None)
@given(st.text("abc", min_size=5, max_size=20), st.data())
def test_a_word_finds_those_that_are_one_slip_away(word, data):
    n, letter = data.draw(st.integers(0, len(word))), data.draw(st.sampled_from("abz"))
    head, tail = word[:n], word[n:]
    others = [
        head + end for end in (tail[1:], letter + tail, letter + tail[1:], tail[1::-1] + tail[2:], "xy")
    ]
    [near] = Neighbours(entries_for(others, [""] * 5), 5).of([("text", word)])
    assert near == {n for n, other in enumerate(others) if OSA.distance(word, other) <= 1}
