"""Held rows: counting them, and importing them once their questions are closed."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import Count, F

from importer.models import HeldRow, Note, Run, Source
from linking import db
from linking.entities import Entity
from linking.errors import Busy, Refused
from linking.keyset import KeySet
from linking.models import Answer, Question
from linking.review import Released

logger = logging.getLogger("linking")


def count(questions: Sequence[int], **_: Any) -> dict[int, int]:
    """A row that several runs hold counts once."""
    waiting = db.having(db.rows_of(HeldRow.questions.through), "question", questions)
    return dict(waiting.values_list("question").annotate(Count("heldrow__fingerprint", distinct=True)))


def release(questions: Sequence[int] | None, released: Released, **_: Any) -> None:
    """Oldest run first, as they would have been stored. Rows that have other questions are held again."""
    closed = db.rows_of(Question).exclude(state=Question.State.OPEN)
    closed = closed if questions is None else closed.filter(pk__in=questions)
    rows = db.rows_of(HeldRow).filter(pk__in=db.rows_of(HeldRow).filter(questions__in=closed).values("pk"))
    for answer in db.rows_of(Answer).filter(question__in=questions or (), action=Answer.Action.DISCARD):
        _discard(answer, released)
    for run in db.rows_of(Run).filter(pk__in=rows.values("run")).order_by("pk"):
        try:
            with transaction.atomic(db.alias()):
                _release(run, list(rows.filter(run=run).order_by("file", "number")), released)
        except Refused as error:
            if questions is not None or isinstance(error, Busy):
                raise
            # Nobody has asked for this run just now, so it must not stop their import or merge.
            logger.warning("The held rows of run %s cannot be imported: %s", run.pk, error)


def _release(run: Run, rows: list[HeldRow], released: Released) -> None:
    # The pipeline is slow to import, and most processes never need it.
    from importer.runs.releasing import import_again

    db.having(db.rows_of(HeldRow), "pk", [row.pk for row in rows]).delete()
    counts, kept = import_again(run, list(db.rows_of(Source).filter(run=run)), rows)
    released.rows += counts
    released.kept += kept


def _discard(answer: Answer, released: Released) -> None:
    """The rows count as skipped, and stay in their runs' reports."""
    held = db.rows_of(HeldRow).filter(questions=answer.question_id)
    rows = list(held)
    data = {"question": answer.question_id}
    db.rows_of(Note).bulk_create(
        (
            Note(
                run_id=r.run_id,
                kind=Note.Kind.DISCARDED,
                file=r.file,
                number=r.number,
                cells=r.cells,
                data=data,
            )
            for r in rows
        ),
        batch_size=1000,
    )
    for run, number in Counter(row.run_id for row in rows).items():
        db.rows_of(Run).filter(pk=run).update(held=F("held") - number, skipped=F("skipped") + number)
    db.rows_of(Answer).filter(pk=answer.pk).update(detail={"rows": sorted({row.content for row in rows})})
    remove(held)
    released.rows += Counter(skipped=len(rows))


def remove(rows: Any) -> None:
    """Delete held rows, and the open questions that then hold none."""
    asked = list(
        db.rows_of(Question)
        .filter(held_rows__in=rows, state=Question.State.OPEN)
        .values_list("pk", flat=True)
    )
    rows.delete()
    db.having(db.rows_of(Question), "pk", set(asked)).filter(held_rows=None).delete()


def refile(entity: Entity, **_: Any) -> None:
    """The entity's keys have changed, and with them the digests that held rows are found by."""
    if HeldRow._meta.db_table not in db.connection().introspection.table_names():
        return
    by_scope = defaultdict(list)
    anchored = db.rows_of(HeldRow).filter(entity=entity.label).exclude(anchor=None)
    for row in anchored.annotate(scope=F("run__scope")):
        by_scope[row.scope if entity.scope else ""].append(row)
    for scope, rows in by_scope.items():
        keys = KeySet(entity, scope)
        for row in rows:
            if any(reference := keys.remembered(row.keys)):
                row.anchor = keys.anchor(reference)
        db.rows_of(HeldRow).bulk_update(rows, ["anchor"], batch_size=1000)
