"""Held rows: counting them, and importing them once their questions are closed."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any

from django.db import transaction
from django.db.models import Count, F, Min, Q, QuerySet

from importer.models import HeldRow, Note, Release, RowTrace, Run, Waits
from importer.reopening import remembering
from linking import bindings, db
from linking.entities import installed_models
from linking.errors import Busy, Refused
from linking.history import auditing
from linking.keyset import KeySet
from linking.models import Answer, Binding, Question
from linking.resolving.decisions import PLAIN_SIDES
from linking.review import Released, standing_answers
from linking.review.questions import STALE, entity_of
from linking.rules.graphs import Clusters

logger = logging.getLogger("linking")

UNMARK = "UPDATE linking_question SET detail = detail - %s WHERE id = ANY(%s)"


def count(questions: Sequence[int], **_: Any) -> dict[int, int]:
    """The number of held rows by question id. A row that several runs hold counts once."""
    waiting = db.filter_in(db.rows_of(Waits), "question", questions)
    return dict(waiting.values_list("question").annotate(Count("heldrow__fingerprint", distinct=True)))


def release(
    questions: Sequence[int] | None, released: Released, answer: int | None, tenant: str | None, **_: Any
) -> None:
    """Import the rows of these closed questions, or of all if None, and add the outcomes to ``released``."""
    ours = db.rows_of(Question).filter(scope=tenant) if tenant else db.rows_of(Question)
    asked = ours if questions is None else ours.filter(pk__in=questions)
    stale = list(asked.filter(state=Question.State.OPEN, detail__has_key=STALE))
    due = asked.filter(~Q(state=Question.State.OPEN) | Q(pk__in=[question.pk for question in stale]))
    discards = list(standing_answers().filter(question__in=questions or (), action=Answer.Action.DISCARD))
    waits = db.rows_of(Waits).filter(question__in=due)
    rows = db.rows_of(HeldRow).filter(pk__in=waits.values("heldrow"))
    # A discard plans nothing, so it works also for a run that can import no longer.
    if fellows := set() if discards else _fellows_of(rows):
        rows |= db.filter_in(db.rows_of(HeldRow), "pk", fellows)
    fed = list(db.rows_of(Run).filter(pk__in=rows.values("run")).exclude(feed="").order_by("pk"))
    with remembering(answer, rows) if answer and questions else nullcontext():
        for one in discards:
            _discard(one, released)
        has_rows = _release_all(rows, fellows, released, is_asked_for=questions is not None)
        for run in {(run.entity, run.scope, run.feed): run for run in fed}.values():
            _retire_spared(run, released)
        if stale:
            db.execute(UNMARK, [STALE, [question.pk for question in stale]])
        if has_rows or stale:
            ours.filter(state=Question.State.OPEN, held_rows=None).update(state=Question.State.SETTLED)
    if has_rows or stale or discards:
        drop_needless_traces()


def _fellows_of(rows: QuerySet[HeldRow]) -> set[int]:
    """The ids of the other rows whose links have disagreed with theirs, in a conflict or behind a doubt.

    Planned without them, a row's link would find no conflict, and write a value that was not chosen.
    """
    if not (due := dict(rows.exclude(conflicts=[]).values_list("pk", "run"))):
        return set()
    held = db.rows_of(HeldRow).filter(run__in=set(due.values()))
    found = held.exclude(conflicts=[]).values_list("pk", "run", "conflicts")
    asked = db.filter_in(db.rows_of(Question), "pk", {pk for _, _, some in found for pk in some})
    # A closed doubt hides nothing now, and a choice among plain values is written without their rows.
    doubts = ~Q(kind=Question.Kind.CONFLICT) & ~Q(state=Question.State.OPEN)
    chosen = standing_answers().filter(question__in=asked, action=Answer.Action.TAKE).values("question")
    needless = asked.filter(doubts | Q(pk__in=chosen, detail__has_key=PLAIN_SIDES))
    clusters, over = Clusters(), set(needless.values_list("pk", flat=True))
    clusters.add_all((pk, (run, one)) for pk, run, some in found for one in some if one not in over)
    groups = {group[0]: group for row, group in clusters.find().items() if row in due}
    return set(chain(*groups.values())).difference(due)


def _release_all(
    rows: QuerySet[HeldRow], fellows: set[int], released: Released, *, is_asked_for: bool
) -> bool:
    """Oldest run first, as they would have been stored. Rows that have other questions are held again."""
    runs = list(db.rows_of(Run).filter(pk__in=rows.values("run")).order_by("pk"))
    for run in runs:
        try:
            with auditing.acting(run.started_by), run.local_time(), transaction.atomic(db.alias()):
                _release(run, list(rows.filter(run=run).order_by("file", "number")), fellows, released)
        except Refused as error:
            if is_asked_for or isinstance(error, Busy):
                raise
            # Nobody has asked for this run just now, so it must not stop their import or merge.
            logger.warning("The held rows of run %s cannot be imported: %s", run.pk, error)
    return bool(runs)


def _release(run: Run, rows: list[HeldRow], fellows: set[int], released: Released) -> None:
    from importer.runs.releasing import import_again  # slow to load, and most processes never need it

    HeldRow.delete_all([row.pk for row in rows])
    counts, kept = import_again(run, rows, fellows)
    released.rows += counts
    released.kept += kept


def _retire_spared(run: Run, released: Released) -> None:
    from importer.runs.sparing import retire_spared

    try:
        with auditing.acting(run.started_by), run.local_time(), transaction.atomic(db.alias()):
            released.kept += retire_spared(run)
    except Refused as error:  # the next snapshot makes up for it
        logger.warning("What the held rows of run %s have spared cannot be retired: %s", run.pk, error)


def _discard(answer: Answer, released: Released) -> None:
    """The rows count as skipped, stay in their runs' reports, and stay out from now on."""
    held = db.rows_of(HeldRow).filter(questions=answer.question_id)
    rows, data = list(held.annotate(scope=F("run__scope"))), {"question": answer.question_id}
    notes = (
        Note(
            run_id=r.run_id, kind=Note.Kind.DISCARDED, file=r.file, number=r.number, cells=r.cells, data=data
        )
        for r in rows
    )
    db.rows_of(Note).bulk_create(notes, batch_size=1000)
    count_as_skipped(Counter(int(run) for row in rows for run in (row.run_id, *row.earlier)))
    installed = installed_models()
    for label, scope in {(row.entity, row.scope) for row in rows if row.entity in installed}:
        entity = entity_of(label)
        keys = KeySet(entity, scope if entity.scope else "")
        digests = {keys.fingerprint(row.content) for row in rows if (row.entity, row.scope) == (label, scope)}
        bindings.save(
            entity,
            [bindings.Bound(Binding.Kind.DISCARDED.value, one, "", cause=answer.cause) for one in digests],
        )
    _remove(held)
    released.rows += Counter(skipped=len(rows))


def count_as_skipped(rows: Counter[int]) -> None:
    """Move rows from ``held`` to ``skipped``. ``rows`` has their number by run id."""
    for run, number in rows.items():
        db.rows_of(Run).filter(pk=run).update(held=F("held") - number, skipped=F("skipped") + number)


def leave(run: Run) -> None:
    """Drop the run's held rows. One that an earlier run holds too goes back to that run."""
    rows = list(db.rows_of(HeldRow).filter(HeldRow.of_run(run.pk)).only("run", "file", "number", "earlier"))
    for row in rows:
        row.earlier.pop(str(run.pk), None)
        if row.run_id == run.pk and row.earlier:
            row.run_id = max(map(int, row.earlier))
            row.file, row.number = row.earlier.pop(str(row.run_id))
    staying = [row for row in rows if row.run_id != run.pk]
    db.rows_of(HeldRow).bulk_update(staying, ["run", "file", "number", "earlier"], batch_size=200)
    db.rows_of(RowTrace).filter(run=run).delete()
    _remove(db.rows_of(HeldRow).filter(run=run))
    drop_needless_traces()


def _remove(rows: QuerySet[HeldRow]) -> None:
    """Delete held rows, and the open questions that then hold none."""
    asked = db.rows_of(Question).filter(held_rows__in=rows, state=Question.State.OPEN)
    ids = set(asked.values_list("pk", flat=True))
    HeldRow.delete_all(list(rows.values_list("pk", flat=True)))
    db.filter_in(db.rows_of(Question), "pk", ids).filter(held_rows=None).delete()


def drop_needless_traces() -> None:
    """Delete the row traces of finished runs older than any that holds a row, but for those with ranks.

    A row that changing an answer would hold again counts as held.
    """
    rows = db.rows_of(HeldRow), db.rows_of(Release).filter(run__undone_at=None, run__pruned_at=None)
    holding = min(filter(None, (some.aggregate(oldest=Min("run"))["oldest"] for some in rows)), default=None)
    traces = db.rows_of(RowTrace).exclude(run__state__in=[Run.State.QUEUED, Run.State.RUNNING])
    if holding is not None:  # a held row keeps its rank when a later run takes it over
        traces = traces.filter(run__lt=holding).exclude(entries__contains=RowTrace.RANK)
    free = traces.select_for_update(skip_locked=True, of=["self"])  # another tenant may be at it too
    db.rows_of(RowTrace).filter(pk__in=free).delete()
