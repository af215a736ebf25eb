"""Questions about rows whose key has links as parts. The linked records may not exist yet."""

import pytest

from importer.runs.summary import summarise
from linking import review
from linking.review import wording
from tests.importer.undo.support import answer
from tests.imports import load, outcomes, stored
from tests.oddapp.models import Book, Country, Line, Order, Ware
from tests.oddapp.resources import LineResource, WareResource

ROWS = ("SO-1,W,1", "so-1,W,2")


@pytest.fixture(autouse=True)
def tenants():
    Country.objects.bulk_create(Country(code=code) for code in ("NO", "SE"))


@pytest.fixture(params=["nothing", "the book", "both", "another row"])
def rows(request):
    """The rows to import, given what exists beforehand or is created by the same file."""
    if request.param in ("the book", "both"):
        Book.objects.create(isbn="W")
    if request.param == "both":
        Order.objects.create(tenant_id="NO", number="SO-1")
    return (*ROWS, "SO-1,V,9") if request.param == "another row" else ROWS


def lines(*rows, scope="NO", **options):
    return load(LineResource, "order,book,qty", *rows, scope=scope, **options)


def quantities():
    return [qty for qty in stored(Line, "qty") if qty != 9]


@pytest.mark.parametrize(
    ("action", "takes", "wanted"), [("take", {"qty": 3}, [2]), ("separate", {}, [1, 2]), ("discard", {}, [])]
)
def test_a_conflict_is_asked_once_and_stays_answered(rows, action, takes, wanted):
    assert [lines(*rows).held for _ in range(2)] == [2, 2]
    assert wording.title(review.open_questions().get()) == "The rows for “SO-1 / W” disagree on qty"
    done = answer(action, **takes)
    assert (quantities(), wording.name_of(done.answer)) == (wanted, "SO-1 / W")
    again = lines(*reversed(rows))
    assert (again.held, again.created, again.updated, quantities()) == (0, 0, 0, wanted)
    assert not review.open_questions().exists()


def test_a_row_that_was_kept_separate_finds_its_record_after_an_edit(rows):
    lines(*rows)
    answer("separate")
    Line.objects.filter(qty=2).update(qty=5)
    assert (outcomes(lines(ROWS[1])), quantities()) == ({"updated": 1}, [1, 2])


def test_other_keys_and_other_tenants_have_their_own_questions():
    lines(*ROWS, "SO-2,W,1", "SO-2,W,2")
    lines(*ROWS, scope="SE")
    answer("take", qty=3)
    assert (review.open_questions().count(), lines(*ROWS, scope="SE").held) == (2, 2)


def test_a_settled_conflict_is_named_by_its_links():
    [conflict] = summarise(lines(*ROWS, on_duplicate=["last"]))["conflicts"]
    assert conflict["name"] == "SO-1 / W"


def test_a_match_in_doubt_is_answered_though_its_weaker_key_needs_a_new_record():
    _, second = Ware.objects.bulk_create(Ware(code="A") for _ in range(2))
    assert [load(WareResource, "code,name,maker", "A,Pen,Quill").held for _ in range(2)] == [1, 1]
    assert review.open_questions().count() == 1
    answer("record", second)
    assert (Ware.objects.get(maker__name="Quill"), review.open_questions().count()) == (second, 0)
