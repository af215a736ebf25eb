"""Three names, three domains and stored namesakes. Every question is answered at random, between merges.

After that the file changes nothing and asks nothing, and taking everything back restores the start.
"""

import os
import random
import traceback

import pytest
from django.db import transaction
from django.test import override_settings

from importer.crm.models import Company, Contact, Tag
from importer.models import HeldRow, RowTrace, Run
from importer.undo import undo_import
from linking import merging, review
from linking.models import Alias, Binding, Merge, MergedId
from linking.review.answers import ALLOWED
from linking.review.questions import entity_of
from tests.imports import crm_state, index_is_right, load, outcomes
from tests.orderapp import imports as shop
from tests.orderapp.models import Article, Buyer, Desk, Employee, Land, Shelf

NAMES = ["Acme", "Brio", "Tern"]
DOMAINS = ["a.example", "b.example", "c.example"]
CITIES = ["Oslo", "Rome", "Bern"]
EMAILS = ["a@x.example", "b@x.example", "c@x.example"]
TAGS = ["old", "new", "old;vip"]
FILES = [
    ("companies", "name,website,city,parent", [(NAMES, 0.15), (DOMAINS, 0.4), (CITIES, 0.4), (NAMES, 0.7)]),
    (
        "contacts",
        "email,city,company,company_domain,tags",
        [(EMAILS, 0.15), (CITIES, 0.4), (NAMES, 0.25), (DOMAINS, 0.6), (TAGS, 0.5)],
    ),
]

PATHS = ["A", "B", "A > B", "B > A"]
LINES = {
    "order": ("12", 0),
    "date": (["2026-01-01", "2026-01-01", "2026-02-02"], 0),
    "customer": ("cd", 0),
    "customer_name": (NAMES, 0.5),
    "city": ("XY", 0),
    "country": ("NS", 0),
    "sku": ("st", 0),
    "item": (NAMES, 0.6),
    "artist": ("AB", 0),
    "album": ("AB", 0.5),
    "qty": ("12", 0),
}
DESKS = {"name": ("def", 0), "email": (EMAILS, 0.1), "who": (NAMES[:2], 0.5)}
REPORTS = {"email": (EMAILS, 0), "name": (NAMES[:2], 0.5), "manager": (EMAILS, 0.2), "boss": (NAMES[:2], 0.5)}


class History:
    models = (Company, Company, Company, Contact, Contact, Tag)  # each as often as it is to be merged
    state = staticmethod(crm_state)

    def __init__(self, seed):
        self.random, self.log = random.Random(seed), [f"seed {seed}"]

    def some(self, values, blank):
        return "" if self.random.random() < blank else self.random.choice(values)

    def start(self):
        for _ in range(self.random.randint(0, 4)):
            values = self.some(NAMES, 0.1), self.some(DOMAINS, 0.6), self.some(CITIES, 0.5)
            company = Company.objects.create(name=values[0], website=values[1], city=values[2])
            self.log.append(f"company {company.pk} {values}")
        for _ in range(self.random.randint(0, 2)):
            company = self.random.choice([None, *Company.objects.order_by("pk")])
            contact = Contact.objects.create(
                email=self.some(EMAILS, 0), city=self.some(CITIES, 0.5), company=company
            )
            self.log.append(f"contact {contact.pk} {contact.email} {contact.city} {contact.company_id}")

    def file(self):
        resource, header, columns = self.random.choice([FILES[0], *FILES])
        rows = ([self.some(*column) for column in columns] for _ in range(self.random.randint(2, 6)))
        options = {
            "on_existing": self.random.choice(["update", "update", "update", "fill", "skip"]),
            "blank": self.random.choice(["keep", "keep", "clear"]),
            "on_duplicate": self.random.choice(["merge", "merge", "merge", "first", "last", "city=last"]),
            "missing": {
                header.split(",")[3 if resource == "companies" else 2]: self.some(
                    ["create", "create", "hold"], 0
                )
            },
        }
        return (resource, header, *(",".join(row) for row in rows if any(row))), options

    def earlier_files(self):
        return self.random.random() < 0.4

    def load(self, file, options):
        size = self.random.choice([1, 100])
        with override_settings(IMPORTER_CHUNK_SIZE=size):
            run = load(*file, **options)
        self.log.append(f"run {run.pk}: {file} {options} in chunks of {size}: {outcomes(run)}")
        return run

    def answer(self):
        question = self.random.choice(list(review.open_questions().order_by("pk")))
        assert question.held_rows.exists()
        action = self.random.choices(ALLOWED[question.kind], [5, 4, 1])[0]
        records = entity_of(question.entity).model.objects.order_by("pk")
        is_free = not question.candidates or self.random.random() < 0.15
        choices = list(records if is_free else records.filter(pk__in=question.candidates))
        record = self.random.choice(choices).pk if choices else None
        takes = {name: self.random.choice(sides) for name, sides in question.detail.get("fields", {}).items()}
        shown = {name: side["value"] for name, side in takes.items()}
        asked = f"{question.kind} {question.reason} {question.values} {question.candidates}"
        self.log.append(f"{asked}: {action} {record} {shown}")
        if action != "record" or record:
            done = review.answer(
                question.pk, action, record=record, takes={n: s["id"] for n, s in takes.items()}
            )
            self.log.append(f"  {dict(done.rows)} {done.kept}")

    def merge(self, models=None):
        model = self.random.choice(models or self.models)
        if model.objects.count() > 1:
            pair = self.random.sample(list(model.objects.order_by("pk").values_list("pk", flat=True)), 2)
            fields = merging.plan_merge(model, pair[0], pair[1:]).fields
            takes = {field.name: self.random.choice(pair) for field in fields if field.is_open}
            if not merging.plan_merge(model, pair[0], pair[1:], takes=takes).obstacles:
                self.log.append(f"merge {model.__name__} {pair} {takes}")
                return merging.merge(model, pair[0], pair[1:], takes=takes)
        return None

    def review(self):
        """Mostly until nothing is left to ask."""
        most = self.random.choice([1, 40, 40, 40])
        for _ in range(most):
            if not review.open_questions().exists():
                break
            self.merge() if self.random.random() < 0.15 else self.answer()
        assert most == 1 or not review.open_questions().exists(), "the questions never end"
        for _ in range(self.random.randint(0, 3)):
            self.merge()

    def records(self):
        return [[tuple(row.values()) for row in table] for table in self.state()[0]]

    def rerun(self, file, options):
        before = self.state(), set(review.open_questions().values_list("pk", flat=True))
        self.log.append(f"state {self.records()}")
        run = self.load(file, options)
        self.log.append(f"state {self.records()}")
        self.log += (f"asks {q.reason} {q.values} {q.candidates} {q.detail}" for q in review.open_questions())
        assert (run.created, run.updated, run.rejected) == (0, 0, 0)
        assert set(review.open_questions().values_list("pk", flat=True)) == before[1]
        assert self.state() == before[0]

    def merge_for_a_while(self, file, options):
        """A rerun between merges and their unmerge must leave nothing behind."""
        if review.open_questions().exists():
            return
        before, merges = self.state(), list(filter(None, [self.merge(), self.merge()]))
        if merges:
            self.rerun(file, options)
            for merge in reversed(merges):
                self.log.append(f"take back {merge}")
                merging.unmerge(merge)
            assert self.state() == before
            self.rerun(file, options)

    def check_books(self):
        for run in Run.objects.filter(undone_at=None):
            assert min(run.counts.values()) >= 0
            assert HeldRow.objects.filter(HeldRow.of_run(run.pk)).count() == run.held
        assert not HeldRow.objects.exclude(questions__state="open").exists()
        assert not review.open_questions().filter(held_rows=None).exists()
        assert index_is_right(*dict.fromkeys(self.models))

    def reverse(self):
        things = [*Run.objects.order_by("pk"), *Merge.objects.order_by("pk")]
        for thing in self.random.sample(things, len(things)):
            thing.refresh_from_db()
            if not thing.undone_at:
                self.log.append(f"take back {thing}")
                undo_import(thing) if isinstance(thing, Run) else merging.unmerge(thing)

    def live(self):
        self.start()
        start = self.state()
        for _ in range(self.earlier_files()):
            self.load(*self.file())
        file = self.file()
        self.load(*file)
        self.review()
        self.rerun(*file)
        if self.random.random() < 0.5:
            self.merge_for_a_while(*file)
        self.check_books()
        self.reverse()
        assert self.state() == start
        assert not any(model.objects.exists() for model in (Alias, MergedId, HeldRow, RowTrace))
        assert not Binding.objects.filter(cause__startswith="run:").exists()


class FeedHistory(History):
    """The files come from two feeds, and half of them repeat ids."""

    def file(self):
        (resource, header, *rows), options = super().file()
        draws = self.random.sample("123456", len(rows)), self.random.choices("1234", k=len(rows))
        lines = [f"{row},{number}" for row, number in zip(rows, self.random.choice(draws), strict=True)]
        feed, is_snapshot = self.random.choice("fg"), bool(rows) and self.random.random() < 0.5
        return (resource, f"{header},no", *lines), options | {
            "feed": feed,
            "id": "no",
            "snapshot": is_snapshot,
        }


class ShopHistory(History):
    """Nested links, keys with links for parts, trees, and two identifying keys."""

    models = (*shop.TABLES, Employee, Desk)
    files = (
        (shop.Lines, LINES),
        (shop.UpdatingLines, LINES),
        (shop.Articles, {"sku": ("st", 0), "shelf": (PATHS, 0.2), "also_on": (PATHS, 0.6)}),
        (shop.Shelves, {"name": ("AB", 0), "parent": (PATHS, 0.4)}),
        (
            shop.Employees,
            {
                "email": (EMAILS, 0.2),
                "other_email": (EMAILS, 0.7),
                "badge": ("123", 0.4),
                "name": (NAMES, 0.3),
            },
        ),
        (shop.Desks, {"name": ("def", 0), "email": (EMAILS, 0.3), "badge": ("123", 0.4)}),
    )

    def state(self):
        tables = [list(model.objects.order_by("pk").values()) for model in self.models]
        return tables, set(Article.also_on.through.objects.values_list("article", "shelf"))

    def start(self):
        self.kind = self.random.choice(self.files)
        for _ in range(self.random.randint(0, 3)):
            Land.objects.create(name=self.some("NS", 0))
            Shelf.objects.create(name=self.some("AB", 0))
            Buyer.objects.create(code=self.some("cd", 0), name=self.some(NAMES, 0.5))
            Employee.objects.create(email=self.some(EMAILS, 0.2), badge=self.some("123", 0.5))

    def file(self):
        resource, columns = self.kind
        rows = ([self.some(*one) for one in columns.values()] for _ in range(self.random.randint(2, 5)))
        options = {
            "on_existing": self.random.choice(["update", "update", "update", "fill", "skip"]),
            "blank": self.random.choice(["keep", "keep", "clear"]),
            "on_duplicate": self.random.choice(["merge", "merge", "merge", "first", "last"]),
        }
        return (resource, ",".join(columns), *(",".join(row) for row in rows if any(row))), options


class FedShopHistory(FeedHistory, ShopHistory):
    """A feed whose links replace values."""

    files = ((shop.UpdatingLines, LINES),)


class StaffHistory(ShopHistory):
    """Links that give more than their keys, also to the rows' own model."""

    models = (Employee, Employee, Desk)
    files = (
        (shop.DesksAndNames, DESKS),
        (shop.UpdatingDesks, DESKS),
        (shop.Reports, REPORTS),
        (shop.UpdatingReports, REPORTS),
    )


class FedStaffHistory(FeedHistory, StaffHistory):
    pass


class RosterHistory(ShopHistory):
    """Snapshots of ranked feeds that retire and restore."""

    models = (Employee,)

    def file(self):
        resource = self.random.choice([shop.Badges, shop.Badges, shop.Payroll, shop.Directory])
        cells = (EMAILS, 0.2), (NAMES, 0.3), ("123", 0.3)
        ids = self.random.sample("1234", self.random.randint(1, 4))
        rows = (",".join([number, *(self.some(*one) for one in cells)]) for number in ids)
        return (resource, "no,email,name,phone", *rows), {"snapshot": True}

    def earlier_files(self):
        return self.random.randint(1, 3)


def live(seeds, kind=History):
    failures = []
    for seed in seeds:
        history = kind(seed)
        with transaction.atomic():
            try:
                history.live()
            except Exception:
                failures.append("\n".join([*history.log, traceback.format_exc(-2)[:900]]))
                print(failures[-1], flush=True)  # a long soak may be stopped before its end
            transaction.set_rollback(True)
    assert not failures, f"{len(failures)} of {len(seeds)} histories:\n\n" + "\n\n".join(
        sorted(failures, key=len)[:5]
    )


def test_what_was_decided_stays_decided(db):
    """``HISTORY_SEEDS=63,200-300`` tries others."""
    spans = (
        span.split("-")
        for span in os.environ.get(
            "HISTORY_SEEDS", "0-19,63,106,202,227,255,726,1748,2417,2868,4625,4641,4942,4977,910009,910040"
        ).split(",")
    )
    live([seed for span in spans for seed in range(int(span[0]), int(span[-1]) + 1)])


def test_what_was_decided_stays_decided_in_feeds(db):
    live([*range(5), 54, 74, 156, 164, 173, 307, 493, 610], FeedHistory)
    live([0, 59, 74, 146, 148, 248, 265, 282, 493], FedShopHistory)
    live([0, 11, 34, 119, 237, 365, 370, 609, 776, 984, 1767], RosterHistory)
    live([192, 329, 351, 383, 71077, 71117], FedStaffHistory)


def test_what_was_decided_stays_decided_in_nested_links(db):
    live([313, 71042, 71053, 71109, 72118], StaffHistory)
    live([3, 35, 59, 78, 125, 130, 216, 267, 484, 686, 73080], ShopHistory)


@pytest.mark.soak
@pytest.mark.parametrize(
    "kind", [FeedHistory, ShopHistory, FedShopHistory, StaffHistory, FedStaffHistory, RosterHistory]
)
@pytest.mark.parametrize("first", range(0, 500, 100))
def test_five_hundred_histories_of_feeds_and_of_nested_links(db, first, kind):
    live(range(first, first + 100), kind)


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 5000, 100))
def test_five_thousand_histories(db, first):
    live(range(first, first + 100))
