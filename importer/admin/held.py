"""Tells the review pages about held rows: whose they are, how many, and what they say."""

from collections import defaultdict
from collections.abc import Collection

from django.apps import apps
from django.db.models import Aggregate, Count, Exists, Model, OuterRef, QuerySet

from importer.admin.visible import runs
from importer.models import HeldRow, Run, Source
from importer.reading import load_cells
from linking import db
from linking.admin.access import Viewer
from linking.admin.visible import Holder, Sample, plug_in
from linking.models import Question
from linking.resolving.decisions import BY_LINK

SHOWN_ROWS = 8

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

    def own_values(self, question: Question) -> dict[str, str]:
        own = db.rows_of(HeldRow).filter(questions=question, entity=question.entity)
        own = own.none() if BY_LINK in question.detail else own
        texts: dict[str, set[str]] = defaultdict(set)
        for source, rows in _first_rows(own).items():
            for cells in (load_cells(row.cells) for row in rows):
                for column, position in source.columns.items():
                    if position < len(cells) and (text := cells[position].strip()):
                        texts[column].add(text)
        return {column: " / ".join(sorted(given)) for column, given in texts.items() if given}

    def settled_rows(self, viewer: Viewer) -> int:
        return settled(runs(viewer)).count()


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
