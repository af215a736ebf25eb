"""A snapshot spares the records that its held rows may be. They are retired once those rows are placed."""

from django.db.models import F

from importer.models import HeldRow, Note, Run
from importer.options import Options
from importer.runs import pipeline
from importer.runs.arguments import resource_of
from importer.runs.job import Job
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
    # Which records its rejected rows may be is not kept.
    if last is None or last.state != Run.State.DONE or last.rejected:
        return []
    job = Job(run, resource_of(run), Options.load(run.options, run.scope))
    feeds = db.rows_of(FeedState).filter(entity=run.entity, scope=job.schema.level.keyset.scope)
    feed = job.context.feed = feeds.filter(name=job.feed.name).first() if job.feed else None
    gone = retiring.Ids(feed, job.schema.entity).unsettled(()) if feed else []
    spared = [one for one in gone if one.retired == "{}"]  # nothing has been set for these
    if not spared:
        return []
    pipeline.prepare(job)
    snapshot = Snapshot(job, spared, ())
    snapshot.spare(db.rows_of(HeldRow).filter(run__in=runs.filter(pk__gte=last.pk)))
    retired = snapshot.finish()
    save_lines(run, retired.lines)
    db.rows_of(Run).filter(pk=run.pk).update(retired=F("retired") + retired.count)
    names = (line.data["name"] for line in retired.lines if line.kind == Note.Kind.RETIRED)
    return [msg("%(name)s has left the feed since, and is retired.", name=name) for name in names]
