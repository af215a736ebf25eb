"""Tells the review pages about held rows: whose they are, how many, and what they say."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from django.db.models import Aggregate, Count, Exists, Model, OuterRef, QuerySet

from importer.admin.access import runs, whose
from importer.declarations import schema_of
from importer.models import HeldRow, Run, Source, Waits
from importer.options import Options
from importer.reading import load_cells
from importer.runs.arguments import resource_of
from linking import db
from linking.admin.access import Viewer
from linking.admin.visible import HeldRowsBase, RowValues
from linking.entities import installed_models
from linking.errors import Refused
from linking.models import Question
from linking.resolving.decisions import BY_LINK
from linking.review.questions import entity_of
from linking.values import is_blank

SHOWN_ROWS = 8
MOST_OFFERS = 1_000  # rows that are compared with a record before they are linked to it
_IS_ASKED = Exists(Waits.objects.filter(heldrow=OuterRef("pk"), question__state=Question.State.OPEN))


class HeldRows(HeldRowsBase):
    def visible(self, viewer: Viewer, questions: QuerySet[Question], run: int | None) -> QuerySet[Question]:
        """A question quotes the file that first raised it, and its answer imports every run's rows."""
        waits = db.rows_of(Waits).values("question")
        holding = db.rows_of(Run).filter(pk__in=db.rows_of(HeldRow).values("run"))
        closed = list(holding.exclude(pk__in=runs(viewer).values("pk")).values_list("pk", flat=True))
        if run is not None:
            questions = questions.filter(pk__in=waits.filter(HeldRow.of_run(run, "heldrow__")))
        return questions.exclude(pk__in=waits.filter(heldrow__run__in=closed))

    def row_count(self) -> Aggregate:
        return Count("held_rows__fingerprint", distinct=True)

    def models(self, questions: Collection[int]) -> set[type[Model]]:
        waits = db.filter_in(db.rows_of(Waits), "question", questions)
        labels = set(waits.values_list("heldrow__entity", flat=True).distinct())
        return {model for label, model in installed_models().items() if label in labels}

    def samples(self, viewer: Viewer, question: Question) -> list[dict[str, Any]]:
        """A row that several runs hold is shown once, from the first."""
        held = db.rows_of(HeldRow)
        once = held.filter(questions=question).order_by("fingerprint", "pk").distinct("fingerprint")
        first = held.filter(pk__in=once.values("pk")).order_by("run", "file", "number")[:SHOWN_ROWS]
        return [_sample(viewer, source, rows) for source, rows in _by_source(first).items()]

    def row_values(self, questions: Collection[Question]) -> list[RowValues]:
        waits = db.filter_in(db.rows_of(Waits), "question", [question.pk for question in questions])
        waits = waits.order_by("heldrow").select_related("heldrow", "question")[:MOST_OFFERS]
        readers = {(s.run_id, s.position): _Reader(s) for s in _by_source([wait.heldrow for wait in waits])}
        return [readers[w.heldrow.run_id, w.heldrow.file].values(w.heldrow, w.question) for w in waits]

    def waiting_rows(self, viewer: Viewer, run: int | None) -> int:
        among = runs(viewer) if run is None else runs(viewer).filter(pk=run)
        return db.rows_of(HeldRow).filter(_IS_ASKED, run__in=among.values("pk")).count()

    def settled_rows(self, viewer: Viewer) -> int:
        return settled(runs(viewer)).count()


class _Reader:
    """Reads held rows as their run will, without cleaning them."""

    def __init__(self, source: Source) -> None:
        self.options, self.columns, self.updated = Options.load(source.run.options), {}, set()
        with suppress(Refused):  # then no answer can import the rows either
            schema = schema_of(resource_of(source.run))
            names = (*schema.columns, *schema.relations)
            self.columns = {name: source.columns.get(schema.column_of(name)) for name in names}
            self.updated = {r.entity.label for r in schema.links.values() if r.level.on_existing == "update"}

    def values(self, row: HeldRow, question: Question) -> RowValues:
        if row.entity != question.entity or BY_LINK in question.detail:
            fields = entity_of(question.entity).model._meta.concrete_fields
            values = ((f.name, question.values.get(f.name)) for f in fields if not f.is_relation)
            return RowValues(
                {n: str(v) for n, v in values if not is_blank(v)}, question.entity in self.updated
            )
        cells, texts = load_cells(row.cells), dict[str, str]()
        for name, at in self.columns.items():
            if at is not None and at < len(cells):
                text = "" if cells[at].strip() in self.options.empty else cells[at].strip()
                texts |= {name: text} if text or self.options.blank == "clear" else {}
        return RowValues(texts, self.options.on_existing == "update")


def settled(among: QuerySet[Run]) -> QuerySet[HeldRow]:
    """The held rows that wait for no open question."""
    return db.rows_of(HeldRow).filter(~_IS_ASKED, run__in=among.values("pk"))


def _sample(viewer: Viewer, source: Source, rows: list[HeldRow]) -> dict[str, Any]:
    """The imported columns come first. Each cell has its column's name, since a phone shows no header."""
    order = sorted(range(len(source.header)), key=lambda position: position not in source.columns.values())

    def labelled(cells: list[str]) -> list[tuple[str, str]]:
        return [(source.header[at], cells[at] if at < len(cells) else "") for at in order]

    return {
        "file": source.name,
        "tenant": whose(viewer, source.run),
        "url": viewer.url("importer_run_change", source.run_id),
        "header": [source.header[at] for at in order],
        "rows": [(row.number, labelled(load_cells(row.cells))) for row in rows],
    }


def _by_source(rows: Collection[HeldRow]) -> dict[Source, list[HeldRow]]:
    sources = db.rows_of(Source).filter(run__in={row.run_id for row in rows}).select_related("run")
    places, found = {(source.run_id, source.position): source for source in sources}, defaultdict(list)
    for row in rows:
        found[places[row.run_id, row.file]].append(row)
    return found
