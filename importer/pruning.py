"""Deleting the personal data that old imports and merges have left, and that nothing needs any more."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat, Now

from importer import held
from importer.models import REHEARSAL, Checkpoint, HeldRow, Note, Release, Run, Source
from linking import db, index, jobs, lock, merging
from linking.entities import registry
from linking.models import JournalPage, Leftover
from linking.review.questions import prune_questions

State = Run.State
CAUSE = Concat(Value("run:"), "pk", output_field=TextField())


@dataclass
class Pruned:
    """How many of each went. ``unfinished`` names the old runs that were spared, as they may yet resume."""

    uploads: int
    journals: int
    notes: int
    previews: int
    held_rows: int
    unfinished: list[int]
    snapshots: int = 0
    questions: int = 0


def prune_imports(before: datetime, *, dry_run: bool = False) -> Pruned:
    """Prune what has been at rest since ``before``. Those runs and merges can no longer be undone::

        prune_imports(timezone.now() - timedelta(days=90))

    If it is interrupted, the next call finishes the work.
    """
    pruned, runs = lock.write("pruning imports", lambda: _begin(before, dry_run))
    if not dry_run:
        _empty(db.filter_in(db.rows_of(Run), "pk", runs), before)
        for entity in registry.values():
            index.update(entity)
    pruned.snapshots = merging.prune(before, dry_run)
    pruned.questions = prune_questions(before, Q(held_rows=None), dry_run=dry_run)
    return pruned


def _begin(before: datetime, dry_run: bool) -> tuple[Pruned, list[int]]:
    """Count what will go, and mark its runs as pruned. Returns the counts and the runs' ids.

    Nothing undoes or resumes a marked run, so the slow deleting needs no lock.
    """
    old = _at_rest(before)
    ids = list(old.exclude(_may_resume()).values_list("pk", flat=True))
    runs, repeats = db.filter_in(db.rows_of(Run), "pk", ids), _held_again(set(ids))
    names = set(map(str, ids))
    pruned = Pruned(
        uploads=len(_uploads(runs)),
        journals=_journal(runs).values("cause").distinct().count(),
        notes=db.rows_of(Note).filter(run__in=runs).count(),
        previews=runs.filter(_is_preview()).count(),
        held_rows=sum(len(row.earlier.keys() & names) for row in repeats),
        unfinished=list(old.filter(_may_resume()).order_by("pk").values_list("pk", flat=True)),
    )
    if not dry_run:
        runs.filter(pruned_at=None).update(pruned_at=Now())
        db.rows_of(Leftover).filter(cause__in=runs.values(journal=CAUSE)).delete()
        held.drop_needless_traces()
        held.count_as_skipped(Counter(int(run) for row in repeats for run in row.earlier.keys() & names))
        for row in repeats:
            row.earlier = {run: place for run, place in row.earlier.items() if run not in names}
        db.rows_of(HeldRow).bulk_update(repeats, ["earlier"], batch_size=200)
    return pruned, ids


def _at_rest(before: datetime) -> QuerySet[Run]:
    """The runs that have written nothing since ``before``. Releasing a held row counts as writing."""
    runs = db.rows_of(Run).filter(created_at__lt=before)
    for name in ("heartbeat_at", "finished_at", "undone_at"):
        runs = runs.exclude(**{f"{name}__gte": before})
    young = JournalPage.objects.filter(cause=OuterRef("journal"), written_at__gte=before)
    return runs.exclude(pk__in=db.rows_of(Run).alias(journal=CAUSE).filter(Exists(young)))


def _journal(runs: QuerySet[Run]) -> QuerySet[JournalPage]:
    return db.rows_of(JournalPage).filter(cause__in=runs.values(journal=CAUSE))


def _is_preview() -> Q:
    return Q(state=State.DRAFT) | Q(options__contains={"dry_run": True})


def _may_resume() -> Q:
    has_file = Exists(Source.objects.filter(run=OuterRef("pk")).exclude(upload=""))
    is_halfway = Exists(Checkpoint.objects.filter(run=OuterRef("pk")))
    ended = Q(has_file, is_halfway, state__in=[State.STOPPED, State.FAILED])
    can_go_on = has_file | ~Run.stalled()  # a killed command's run cannot
    active = Q(can_go_on, state__in=[State.QUEUED, State.RUNNING])
    return (active | ended) & ~_is_preview() & Q(pruned_at=None)


def _uploads(runs: QuerySet[Run]) -> dict[str, Any]:
    """The storage of each uploaded file, by name, that no other run uses. A preview may share its file."""
    sources = db.rows_of(Source).exclude(upload="")
    needed = sources.exclude(run__in=runs).values("upload")
    return {s.upload.name: s.upload.storage for s in sources.filter(run__in=runs).exclude(upload__in=needed)}


def _empty(runs: QuerySet[Run], before: datetime) -> None:
    """Delete the runs' uploads, journals and reports. Their counts and headers stay."""
    for name, storage in _uploads(runs).items():
        storage.delete(name)
    db.rows_of(Source).filter(run__in=runs).exclude(upload="", footer=[]).update(upload="", footer=[])
    _journal(runs).filter(written_at__lt=before).delete()
    for model in (Note, Checkpoint, Release):
        db.rows_of(model).filter(run__in=runs).delete()
    jobs.background(REHEARSAL, runs.values_list("pk", flat=True)).delete()  # it names the records to be kept
    runs.filter(_is_preview()).delete()


def _held_again(runs: set[int]) -> list[HeldRow]:
    """The rows that a newer run has taken over from one of these."""
    rows = db.rows_of(HeldRow).filter(earlier__has_any_keys=list(map(str, runs))) if runs else ()
    return list(rows)
