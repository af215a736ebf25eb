"""Tells the review pages about held rows: whose they are, how many, and what they say."""

from collections import defaultdict
from collections.abc import Collection

from django.apps import apps
from django.db.models import Aggregate, Count, Exists, Model, OuterRef, QuerySet

from importer.admin.visible import runs
from importer.declarations import schema_of
from importer.models import HeldRow, Run, Source
from importer.options import Options
from importer.reading import load_cells
from importer.runs.inputs import resource_of
from importer.schema import Schema
from linking import db
from linking.admin.access import Viewer
from linking.admin.visible import Holder, Offer, Sample, plug_in
from linking.errors import Refused
from linking.models import Question
from linking.resolving.decisions import BY_LINK
from linking.review.questions import entity_of
from linking.values import is_blank

SHOWN_ROWS = 8
MOST_OFFERS = 1_000  # rows that are compared with a record before they are linked to it

Waits = HeldRow.questions.through


class HeldRows(Holder):
    def visible(self, viewer: Viewer, questions: QuerySet[Question]) -> QuerySet[Question]:
        """A question quotes the file that first raised it, and its answer imports every run's rows."""
        holding = db.rows_of(Run).filter(pk__in=db.rows_of(HeldRow).values("run"))
        closed = list(holding.exclude(pk__in=runs(viewer).values("pk")).values_list("pk", flat=True))
        return questions.exclude(pk__in=db.rows_of(Waits).filter(heldrow__run__in=closed).values("question"))

    def of_run(self, questions: QuerySet[Question], run: int) -> QuerySet[Question]:
        return questions.filter(
            pk__in=db.rows_of(Waits).filter(HeldRow.of_run(run, "heldrow__")).values("question")
        )

    def row_count(self) -> Aggregate:
        return Count("held_rows__fingerprint", distinct=True)

    def models(self, questions: Collection[int]) -> set[type[Model]]:
        waits = db.having(db.rows_of(Waits), "question", questions)
        return set(map(apps.get_model, waits.values_list("heldrow__entity", flat=True).distinct()))

    def samples(self, viewer: Viewer, question: Question) -> list[Sample]:
        first = _first_rows(db.rows_of(HeldRow).filter(questions=question))
        return [_sample(viewer, source, rows) for source, rows in first.items()]

    def offers(self, questions: Collection[Question]) -> list[Offer]:
        by_link = {question.pk for question in questions if BY_LINK in question.detail}
        waits = db.having(db.rows_of(Waits), "question", [question.pk for question in questions])
        waits = waits.order_by("heldrow").select_related("heldrow", "question")[:MOST_OFFERS]
        sources = db.rows_of(Source).filter(run__in={wait.heldrow.run_id for wait in waits})
        readers = {(s.run_id, s.position): _Reader(s) for s in sources.select_related("run")}
        offers = []
        for row, question in ((wait.heldrow, wait.question) for wait in waits):
            reader = readers[row.run_id, row.file]
            is_own = row.entity == question.entity and question.pk not in by_link
            offers.append(reader.of_row(row) if is_own else reader.of_link(question))
        return offers

    def settled_rows(self, viewer: Viewer) -> int:
        return settled(runs(viewer)).count()


class _Reader:
    """Reads held rows as their run will, without cleaning them."""

    def __init__(self, source: Source) -> None:
        self.source, self.options = source, Options.load(source.run.options)
        try:
            self.schema: Schema | None = schema_of(resource_of(source.run))
        except Refused:  # then no answer can import the rows either
            self.schema = None

    def of_row(self, row: HeldRow) -> Offer:
        cells, texts = load_cells(row.cells), dict[str, str]()
        for name in (*self.schema.columns, *self.schema.relations) if self.schema else ():
            at = self.source.columns.get(self.schema.column_of(name)) if self.schema else None
            if at is not None and at < len(cells):
                text = "" if cells[at].strip() in self.options.empty else cells[at].strip()
                texts |= {name: text} if text or self.options.blank == "clear" else {}
        return Offer(texts, self.options.on_existing == "update")

    def of_link(self, question: Question) -> Offer:
        levels = (relation.level for relation in self.schema.links.values()) if self.schema else ()
        updates = any(one.entity.label == question.entity and one.on_existing == "update" for one in levels)
        entity = entity_of(question.entity)
        plain = {field.name for field in entity.model._meta.concrete_fields if not field.is_relation}
        return Offer(
            {n: str(v) for n, v in question.values.items() if n in plain and not is_blank(v)}, updates
        )


def settled(among: QuerySet[Run]) -> QuerySet[HeldRow]:
    """The held rows that wait for no open question."""
    asked = Waits.objects.filter(heldrow=OuterRef("pk"), question__state=Question.State.OPEN)
    return db.rows_of(HeldRow).filter(~Exists(asked), run__in=among.values("pk"))


def _sample(viewer: Viewer, source: Source, rows: list[HeldRow]) -> Sample:
    """The columns that were imported come first."""
    order = sorted(range(len(source.header)), key=lambda position: position not in source.columns.values())

    def arranged(cells: list[str]) -> list[str]:
        return [cells[position] if position < len(cells) else "" for position in order]

    return Sample(
        file=source.name,
        url=viewer.url("importer_run_change", source.run_id),
        header=arranged(source.header),
        rows=[(row.number, arranged(load_cells(row.cells))) for row in rows],
    )


def _first_rows(rows: QuerySet[HeldRow]) -> dict[Source, list[HeldRow]]:
    """A row that several runs hold is shown once, from the first."""
    once = rows.order_by("fingerprint", "pk").distinct("fingerprint").values("pk")
    first = list(db.rows_of(HeldRow).filter(pk__in=once).order_by("run", "file", "number")[:SHOWN_ROWS])
    sources = {
        (s.run_id, s.position): s for s in db.rows_of(Source).filter(run__in={r.run_id for r in first})
    }
    by_source = defaultdict(list)
    for row in first:
        by_source[sources[row.run_id, row.file]].append(row)
    return by_source


plug_in(HeldRows())
