"""A snapshot spares the records that its held rows may be. They are retired once those rows are placed."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.db.models import F, QuerySet

from importer.models import HeldRow, Note, Run
from importer.options import Options
from importer.reading import Table, load_cells
from importer.runs import pipeline
from importer.runs.arguments import resource_of
from importer.runs.intake import BatchCleaner
from importer.runs.job import Input, Job
from importer.runs.new_ids import fitting_records
from importer.runs.report import save_lines
from importer.runs.snapshots import Snapshot
from linking import db
from linking.messages import msg
from linking.models import FeedState
from linking.resolving import retiring


def retire_spared(run: Run) -> list[str]:
    """Once rows of a feed's run are released or discarded, retire as a part of it what no row spares now.

    Returns a line for each record. The caller holds the lock.
    """
    runs = db.rows_of(Run).filter(entity=run.entity, scope=run.scope, feed=run.feed, undone_at=None)
    last = runs.filter(options__snapshot=True, options__dry_run=False).order_by("pk").last()
    if last is None or last.state != Run.State.DONE:
        return []
    rejected = last.notes.filter(kind=Note.Kind.REJECTED)
    if rejected.count() < last.rejected:  # pruned, so which records they may be is not known
        return []
    job = Job(run, resource_of(run), Options.load(run.options, run.scope))
    feeds = db.rows_of(FeedState).filter(entity=run.entity, scope=job.schema.level.keyset.scope)
    feed = job.context.feed = feeds.filter(name=job.feed.name).first() if job.feed else None
    gone = retiring.Ids(feed, job.schema.entity).unsettled(()) if feed else []
    spared = [one for one in gone if one.retired == "{}"]  # nothing has been set for these
    if not spared:
        return []
    pipeline.prepare(job)
    snapshot = Snapshot(job, spared, _spared_by(last, rejected) if last.rejected else ())
    snapshot.spare(db.rows_of(HeldRow).filter(run__in=runs.filter(pk__gte=last.pk)))
    retired = snapshot.finish()
    save_lines(run, retired.lines)
    db.rows_of(Run).filter(pk=run.pk).update(retired=F("retired") + retired.count)
    names = (line.data["name"] for line in retired.lines if line.kind == Note.Kind.RETIRED)
    return [msg("%(name)s has left the feed since, and is retired.", name=name) for name in names]


def _spared_by(run: Run, rejected: QuerySet[Note]) -> Iterator[Any]:
    """The records that a snapshot's rejected rows may be. Their cells are read again."""
    job = Job(run, resource_of(run), Options.load(run.options, run.scope))
    pipeline.prepare(job)
    for source in run.sources.all():
        cells = [(note.number, load_cells(note.cells)) for note in rejected.filter(file=source.position)]
        given = job.inputs[source.position] = Input(source, Table.of(source.header, cells, source.name))
        if rows := list(given.table.rows()):
            batch = BatchCleaner(job, given, Counter()).clean(range(len(rows)), rows, ())
            ids = {at: name for at, name in enumerate(batch.more["id"]) if name}
            yield from fitting_records(job, batch, ids)
