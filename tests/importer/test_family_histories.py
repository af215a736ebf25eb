"""Dense histories of records whose key has a link for a part: children of a parent, and trees.

Merging parents makes namesakes of their children. The file is still quiet afterwards, and so is an export.
"""

import pytest
from django.db import transaction
from django.test import override_settings

from linking import review
from tests.importer.test_dense_histories import LINES, NAMES, ShopHistory, live
from tests.importer.undo.support import merge
from tests.imports import load, outcomes
from tests.orderapp import imports as shop
from tests.orderapp.models import Article, Land, Sale, SaleLine, Shelf, State

PATHS = ["A", "B", "A > X", "B > X", "B > Y", "A > X > P", "B > X > P", "B > X > Q"]
SHORT_LINES = LINES | {"date": (["2026-01-01"], 0), "customer": ("c", 0), "customer_name": (NAMES, 1)}


class FamilyHistory(ShopHistory):
    files = (
        (shop.States, {"name": ("XYx", 0), "land": ("NSD", 0)}),
        (shop.Shelves, {"name": ("XP", 0), "parent": (PATHS, 0.1)}),
        (shop.Articles, {"sku": ("stuv", 0), "shelf": (PATHS, 0.1), "also_on": (PATHS, 0.6)}),
        (shop.Lines, SHORT_LINES),
    )
    merged = ((Land, Land, State), (Shelf,), (Shelf,), (Sale, Sale, Article, Land, Land, State, SaleLine))

    def start(self):
        self.kind, self.parents = self.random.choice(list(zip(self.files, self.merged, strict=True)))
        for _ in range(self.random.randint(0, 4)):
            land = self.random.choice([Land.objects.create(name=self.some("NS", 0)), *Land.objects.all()])
            State.objects.create(name=self.some("XY", 0), land=land)
            parent = self.random.choice([None, None, *Shelf.objects.order_by("pk")])
            Shelf.objects.create(name=self.some("XXP" if parent else "AB", 0), parent=parent)
        self.log.append(f"start {[[tuple(row.values()) for row in table] for table in self.state()[0]]}")

    def merge(self):
        super().merge(self.parents)

    def rerun(self, file, options):
        super().rerun(file, options)
        self.check_export(file[0])
        self.check_any_order(*self.file()[0])

    def check_export(self, resource):
        with transaction.atomic():
            export, before = resource().export().csv, self.state()
            counts = outcomes(load(resource, export))
            assert counts.keys() <= {"unchanged", "duplicate", "skipped"}, f"export {export!r} {counts}"
            assert self.state() == before
            transaction.set_rollback(True)

    def check_any_order(self, resource, header, *rows):
        results = []
        for size, order in ((100, rows), (1, self.random.sample(rows, len(rows)))):
            with transaction.atomic(), override_settings(IMPORTER_CHUNK_SIZE=size):
                run = load(resource, header, *order)
                results.append((outcomes(run), shop.sizes(), review.open_questions().count()))
                transaction.set_rollback(True)
        assert results[0] == results[1], f"order {order} {results}"


class TreeHistory(FamilyHistory):
    """The rows' own key has a path, and two roots are merged before any answer."""

    files, merged = FamilyHistory.files[1:2], FamilyHistory.merged[1:2]

    def review(self):
        if len(roots := list(Shelf.objects.filter(parent=None).order_by("pk"))) > 1:
            pair = self.random.sample(roots, 2)
            self.log.append(f"merge {[root.pk for root in pair]}")
            merge(*pair)
        super().review()


def test_what_was_decided_stays_decided(db):
    live([2, 12, 43], FamilyHistory)
    live([11, 16, 40, 45], TreeHistory)


@pytest.mark.soak
@pytest.mark.parametrize("kind", [FamilyHistory, TreeHistory])
@pytest.mark.parametrize("first", range(0, 300, 50))
def test_three_hundred_histories(db, first, kind):
    live(range(first, first + 50), kind)
