"""A linked record's own to-many links."""

import random

import pytest
from django.db import transaction
from django.db.models.signals import m2m_changed
from django.test import override_settings

import linking
from importer import Feed, Link, Path
from importer.checks import check_resource
from importer.provenance import provenance
from tests.importer.test_dense_histories import EMAILS, PATHS, ShopHistory, live
from tests.importer.undo.support import answer, merge, undo
from tests.imports import load, outcomes, row_by_row, stored
from tests.orderapp.imports import DesksAndLands, resource, state
from tests.orderapp.models import Article, Desk, Employee, Land, Sale, SaleLine

pytestmark = pytest.mark.django_db


def declared(name, model, fields, feed=None, **members):
    return resource(name, model, fields, feed, __module__=__name__, **members)


FedDesks = declared(
    "FedDesks",
    Desk,
    "name user",
    Feed("desks"),
    user=Link(email="email", lands=Link(name="lands"), on_existing="update"),
)
Staff = declared(
    "Staff",
    Employee,
    "email name manager",
    manager=Link(email="manager", name="boss", lands=Link(name="lands")),
)
Lines = declared(
    "Lines",
    SaleLine,
    "sale article qty",
    sale=Link(number="order", day="day", buyer=Link(code="buyer")),
    article=Link(sku="sku", also_on=Path(name="shelves")),
)


def seat(*rows, kind=DesksAndLands, **options):
    return load(kind, "name,email,lands", *rows, **options)


def lands():
    return {one.email: "".join(sorted(map(str, one.lands.all()))) for one in Employee.objects.all()}


@pytest.fixture(params=[1, 100], ids=["chunks of one", "one chunk"])
def any_way(request, settings, writer):
    settings.IMPORTER_CHUNK_SIZE = request.param


def test_the_values_of_all_stored_rows_add_up(any_way):
    Employee.objects.create(email="al").lands.add(Land.objects.create(name="A"))
    start, rows = state(), ["1,jo,A|B", "2,JO,b|C", "3,al,C", "4,al,C|D", "5,jo,", f"{'6' * 99},jo,E"]
    preview, run = seat(*rows, dry_run=True), seat(*rows)
    assert (outcomes(run), lands()) == ({"created": 5, "rejected": 1}, {"al": "ACD", "jo": "ABC"})
    assert preview.links == run.links
    assert run.links["user"] == {"created": 1, "matched": 1, "updated": 1, "differing": 0}
    assert run.links["user.lands"] == {"created": 3, "matched": 1, "updated": 0, "differing": 0}
    after = state()
    assert (outcomes(seat(*rows)), state()) == ({"unchanged": 5, "rejected": 1}, after)
    assert (undo(run), state()) == ([], start)


def test_an_unchanged_row_adds_to_its_linked_record(any_way):
    seat("1,jo,A")
    run = seat("1,jo,B")
    assert (run.links["user"]["updated"], lands()) == (1, {"jo": "AB"})
    origins = provenance(Employee, Employee.objects.get().pk)
    assert [one.run for one in origins if one.field == "lands"] == [run.pk - 1, run.pk]


def test_a_value_in_doubt_holds_its_row(any_way):
    first, _ = Land.objects.create(name="A"), Land.objects.create(name="A")
    assert (outcomes(seat("1,jo,A|B", "2,jo,C")), lands()) == ({"created": 1, "held": 1}, {"jo": "C"})
    answer("record", record=first)
    assert (lands(), Employee.objects.get().lands.contains(first)) == ({"jo": "ABC"}, True)
    assert outcomes(seat("1,jo,A|B", "2,jo,C")) == {"unchanged": 2}


def test_a_released_link_leaves_what_the_records_own_row_has_cleared(any_way):
    Land.objects.bulk_create([Land(name="A"), Land(name="A")])
    rows = "email,name,manager,boss,lands", "jo,,,,", "al,Al,jo,Jo,A"
    load(Staff, *rows, blank="clear")
    answer("create")
    assert (stored(Employee, "name"), lands()) == (["", "Al"], {"jo": "A", "al": ""})
    assert outcomes(load(Staff, *rows, blank="clear")) == {"unchanged": 2}


def test_a_released_row_adds_through_a_link_that_a_stored_row_of_its_file_has_too(any_way):
    header, line = "order,day,buyer,sku,shelves,qty", "{},2026-01-31,C1,T1,{},{}".format
    load(Lines, header, "1,2026-01-31,C1,T0,,1", "2,2026-01-31,C1,T0,,1")
    load(Lines, header, line(2, "", 1), line(2, "", 2), line(1, "Audio", 1), line(1, "", 2))
    merge(*Sale.objects.order_by("pk"))
    for row in "35":
        answer("take", qty=row)
    assert list(map(str, Article.objects.get(sku="T1").also_on.all())) == ["Audio"]


def test_a_feed_adds_what_is_new(any_way):
    seat("1,jo,A", "2,jo,B", kind=FedDesks)
    seat("1,jo,A|C", "2,jo,B", kind=FedDesks)
    assert lands() == {"jo": "ABC"}


def test_the_sites_receiver_hears_of_each_member_once():
    heard = []

    def receiver(action, pk_set, **kwargs):
        heard.extend(pk_set if action == "post_add" else ())

    m2m_changed.connect(receiver, Employee.lands.through)
    try:
        seat("1,jo,A|B", "2,jo,B|C")
    finally:
        m2m_changed.disconnect(receiver, Employee.lands.through)
    assert sorted(heard) == stored(Land, "pk")


def test_an_export_imports_again_unchanged():
    header = "order,day,buyer,sku,shelves,qty"
    load(Lines, header, '1,2026-01-31,C1,T1,"Audio > Cables, Power",2', "1,2026-01-31,C1,T2,,1")
    assert sorted(map(str, Article.objects.get(sku="T1").also_on.all())) == ["Cables", "Power"]
    before, exported = state(), Lines().export()
    assert exported["shelves"] == ["Audio > Cables,Power", ""]
    assert (outcomes(load(Lines, *exported.csv.splitlines())), state()) == ({"unchanged": 2}, before)


def test_the_resolver_adds_members_at_any_depth():
    Employee.objects.create(email="jo").lands.add(Land.objects.create(name="A"))
    with linking.Resolver() as resolver:
        for name in "BC":
            resolver.resolve(Desk, name="1", user={"email": "jo", "lands": [{"name": "A"}, {"name": name}]})
    assert lands() == {"jo": "ABC"}


@pytest.mark.parametrize(
    ("given", "code", "words"),
    [("lands", "E010", 'lands=Link(name="lands")'), (Link(name="lands", replace=True), "E006", "only add")],
)
def test_a_declaration_that_cannot_work_shows_its_mend(given, code, words):
    [fault] = check_resource(declared("Faulty", Desk, "user", user=Link(email="email", lands=given)))
    assert (fault.id, words in fault.msg) == (f"importer.{code}", True), fault.msg


def test_a_link_may_not_add_to_what_a_row_may_replace():
    manager = Link(email="manager", lands=Link(name="their_lands"))
    faulty = declared("Faulty", Employee, "email lands manager", lands=Link(name="lands"), manager=manager)
    [fault] = check_resource(faulty)
    assert (fault.id, "'lands' and 'manager.lands'" in fault.msg) == ("importer.E006", True), fault.msg


@pytest.mark.parametrize("seed", range(6))
def test_order_chunks_and_writers_do_not_matter(seed):
    pick, expected = random.Random(seed), {}

    def some_lands(email):
        names = pick.sample("ABCD", pick.randint(0, 3))
        expected[email] = "".join(sorted({*expected.get(email, ""), *names}))
        return "|".join(names)

    def file():
        bosses = {email: pick.choice("wxyz") for email in pick.sample("uvwxyz", 4)}
        expected.update(dict.fromkeys(bosses.keys() - expected.keys(), ""))
        return [f"{one},{boss},{some_lands(boss)}" for one, boss in bosses.items()]

    header = "email,manager,lands"
    load(Staff, header, *file())
    start, rows = state(), file()
    for size, one_by_one in ((100, False), (1, False), (2, True)):
        with transaction.atomic(), override_settings(IMPORTER_CHUNK_SIZE=size), row_by_row(one_by_one):
            rows = pick.sample(rows, len(rows))
            preview, run = load(Staff, header, *rows, dry_run=True), load(Staff, header, *rows)
            assert (lands(), preview.counts, preview.links) == (expected, run.counts, run.links)
            assert outcomes(load(Staff, header, *rows)) == {"unchanged": 4}
            assert (undo(run), state()) == ([], start)
            transaction.set_rollback(True)


class MembersHistory(ShopHistory):
    models = (Land, Employee, *ShopHistory.models)
    _lands = (["N", "S", "N|S", "E"], 0.3)
    files = (
        (Staff, {"email": (EMAILS, 0), "manager": (EMAILS, 0.2), "lands": _lands}),
        (DesksAndLands, {"name": ("def", 0), "email": (EMAILS, 0.1), "lands": _lands}),
        (FedDesks, {"name": ("def", 0), "email": (EMAILS, 0.1), "lands": _lands}),
        (
            Lines,
            {
                "order": ("12", 0),
                "day": (["2026-01-01"], 0),
                "buyer": ("c", 0),
                "sku": ("st", 0),
                "shelves": (PATHS, 0.3),
                "qty": ("12", 0),
            },
        ),
    )

    def state(self):
        return *super().state(), set(Employee.lands.through.objects.values_list("employee", "land"))


def test_what_was_decided_stays_decided():
    live(range(4), MembersHistory)
