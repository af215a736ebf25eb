"""A run of a feed: the rows that need no look, the ids that are present, and a snapshot's guards."""

import itertools
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, groupby, islice
from typing import Any

import numpy as np

from importer.models import Draft, Run, Source
from importer.reading import header_key
from importer.reading.table import Row as Record
from importer.rows import Batch, Row
from importer.runs import notes
from importer.runs.hashes import Hashes
from importer.runs.job import Input, Job
from importer.runs.leavers import Leavers
from importer.runs.new_ids import KeyChanges, fitting_records
from importer.runs.report import Page, Report, Retired
from importer.runs.snapshots import Snapshot
from linking import bindings, db, lock
from linking.errors import Refused
from linking.messages import Message, define, msg
from linking.models import FeedState
from linking.resolving import problems, retiring, sayings
from linking.resolving.claims import NO_ROW, Claim
from linking.resolving.plans import Plan

ID_COLUMN = "@id"  # among a source's columns
_NO_ID = define(
    "snapshot_without_id",
    "%(file)s, row %(row)s: its id cannot be read (%(cause)s), so the snapshot cannot say who is missing."
    " Mend the row. If it is only a total or a footer, give --skip-last.",
)
_OTHER_IDS = define(
    "other_id_column",
    "The feed %(feed)s has its ids in the column '%(old)s', not in '%(new)s'."
    " To go by other ids, give the feed a new name.",
)

Changed = tuple[Sequence[int], list[Record], Sequence[int | None]]
"""Some rows' indexes, the rows, and their hashes."""


class Feeding:
    def __init__(self, job: Job, report: Report) -> None:
        self.job, self.report = job, report
        if not job.releases:
            _check_id_column(job)
        self.state = job.context.feed = _state_of(job)
        self.ids = retiring.Ids(self.state, job.schema.entity)
        self.hashes, self.leavers, self.key_changes = Hashes(job), Leavers(job), KeyChanges(job)
        self.skips = self.hashes.are_usable and not (job.releases or job.reports)
        self.is_first = not (job.releases or self.ids.load())
        self.is_alone = self.is_first
        self._last_seen: int | None = None  # of all bindings, at the end of the last chunk
        self.unchanged = array("q")  # the indexes of the rows that are left out
        self.bindings = array("q")  # and the ids of their bindings
        self.rows = 0
        self.unreadable: tuple[int, int, Message] | None = None  # the origin of a row without an id, and why
        self.spared: set[Any] = set()  # the records that a snapshot's rows with a bad cell may be
        self._disputed: set[Claim] = set()  # the claims of links, which later chunks take as done
        self.snapshot: Snapshot | None = None  # if ids are missing

    def changed(self, given: Input, indexes: Sequence[int], page: list[Record]) -> Changed:
        """Without the rows that are as they were last time."""
        self.rows += len(page)
        if self.is_first:
            return indexes, page, ()
        hashes = self.hashes.of_records(given, page)
        found = self.ids.unchanged(hashes) if self.skips else []
        if not any(found):
            return indexes, page, hashes
        self.unchanged.extend(compress(indexes, found))
        self.bindings.extend(filter(None, found))
        rest = [at for at, binding in enumerate(found) if not binding]
        return [indexes[at] for at in rest], [page[at] for at in rest], [hashes[at] for at in rest]

    def with_hashes(self, rows: list[Row]) -> list[Row]:
        """A first load compares no hashes, so it makes them for each chunk, while the database is busy."""
        if self.is_first:
            for file, group in groupby(rows, lambda row: row.origin[0]):
                some = list(group)
                hashes = self.hashes.of_cells(self.job.inputs[file], [row.cells for row in some])
                for row, one in zip(some, hashes, strict=True):
                    row.hash = one
        return rows

    def take_ids(self, batch: Batch) -> None:
        job, cells, references = self.job, batch.more.pop("id"), batch.more["reference"]
        if None in cells and not self.unreadable:
            at = cells.index(None)
            self.unreadable = batch.file, batch.numbers[at], batch.more["problems"][at][0].message
        ids = {at: name for at, name in enumerate(cells) if name}
        has_key_ids = job.feed and not (job.feed.id or self.is_first)
        if has_key_ids and (first_ids := self.key_changes.first_ids(batch, ids)):
            ids |= first_ids
            batch.more["reference"] = [one and (ids[at], *one[1:]) for at, one in enumerate(references)]
        self.leavers.see(batch, list(map(ids.get, range(len(batch)))))
        if not (self.is_first or job.releases):
            digests = {job.schema.level.keyset.digest(0, name) for name in ids.values()}
            self.ids.present.extend(one.id for one in bindings.look_up(digests))
        if job.options.snapshot and "problems" in batch.more:
            rejected = {at: name for at, name in ids.items() if batch.more["problems"][at]}
            self.spared.update(fitting_records(job, batch, rejected))

    def repeated(
        self, size: int
    ) -> Iterator[tuple[Input, Sequence[int], list[Record], Sequence[int | None]]]:
        """Rows that were left out, although another row has their id or may disagree with their links."""
        is_wanted = np.isin(self.bindings, self.ids.present)
        is_wanted |= bool(self.unchanged) and sayings.needs_all_rows(self.job.context)
        if not is_wanted.any():
            return
        unchanged, indexes = np.array(self.unchanged), itertools.count()
        wanted = np.zeros(self.rows, bool)
        wanted[unchanged[is_wanted]] = True
        for given in self.job.inputs.values():
            rows = ((n, row) for row, n in zip(given.table.rows(), indexes, strict=False) if wanted[n])
            while some := list(islice(rows, size)):
                page = [row for _, row in some]
                yield given, [n for n, _ in some], page, self.hashes.of_records(given, page)
        self.unchanged = array("q", unchanged[~is_wanted].tolist())

    def check_snapshot(self) -> None:
        """Raises ``Refused``, before anything is stored."""
        job = self.job
        self.ids.present += self.bindings
        self.key_changes.free_records(self.ids.present)
        if not job.options.snapshot or job.releases:
            return
        if not self.rows:
            raise Refused(msg("The snapshot has no rows, so it is taken for a faulty file."))
        if self.unreadable:
            file, row, cause = self.unreadable
            raise Refused(_NO_ID(file=job.inputs[file].source.name, row=row, cause=str(cause).rstrip(".")))
        missing = [] if self.is_first else self.ids.missing()
        missing += self.ids.unsettled(job.context.retire)
        job.context.gone = {one.digest for one in missing}
        if missing:
            self.snapshot = Snapshot(job, missing, self.spared)
            leaving = self.snapshot.count()
            self._check_count(leaving)
            self.snapshot.check_permission(leaving)

    def _check_count(self, count: int) -> None:
        options = self.job.options
        if count <= options.most_retired(0) or count <= options.most_retired(total := self.ids.count()):
            return
        too_many = problems.TOO_MANY(count=count, total=total, most=str(options.max_retire))
        if not db.rows_of(Draft).filter(preview=self.job.run).exists():
            raise Refused(too_many)
        # An upload's preview lists the records, so that its uploader can allow it.
        self.report.accept(Page(Counter(), [notes.left_out(NO_ROW, too_many)]))

    def before_chunk(self) -> None:
        """In a first load, no id is known unless someone else has stored a binding since the last chunk."""
        context = self.job.context
        self.is_alone = self.is_alone and not context.is_self_linked
        if self.is_alone:
            is_first_chunk = self._last_seen is None
            self.is_alone = not self.ids.count() if is_first_chunk else bindings.last_id() == self._last_seen
        context.ids_are_new = self.is_alone

    def before_commit(self) -> None:
        self._last_seen = bindings.last_id() if self.is_alone else 0

    def see(self, plan: Plan) -> None:
        """A row whose link disagrees with another row's keeps no hash, since that row may go."""
        self._disputed.update(plan.rulings.sayings.disputed())
        for row in (row for action in plan.actions for row in action.claims) if self._disputed else ():
            if not self._disputed.isdisjoint(row.below()):
                row.hash = None
        if self.snapshot:
            self.snapshot.see(plan)

    def leaving(self) -> set[Any]:
        """The records that ``finish`` would retire."""
        return set(self.snapshot.leaving().records) if self.snapshot else set()

    def finish(self) -> None:
        """Count the rows that were left out, and retire what a snapshot lacks."""
        self.leavers.save()
        self.key_changes.save()
        retired = self.snapshot.finish() if self.snapshot else Retired()
        unchanged = len(self.unchanged)
        if self.job.run.rows:  # it is resumed
            unchanged -= sum(map(self.report.is_done, self.unchanged))
        page = Page(Counter(unchanged=unchanged, retired=retired.count), retired.lines)
        self.report.save(page)
        self.report.accept(page)


def _check_id_column(job: Job) -> None:
    """Another column's ids would lead rows to the wrong records. A column may be renamed, though."""
    run = job.run
    runs = db.rows_of(Run).filter(entity=run.entity, scope=run.scope, feed=run.feed, state=Run.State.DONE)
    sources = db.rows_of(Source).filter(run__in=runs.filter(rolled_back=False, undone_at=None))
    last = sources.filter(columns__has_key=ID_COLUMN).order_by("run").last()
    if last is None:
        return
    for source in (given.source for given in job.inputs.values() if ID_COLUMN in given.source.columns):
        old, new = (one.header[one.columns[ID_COLUMN]] for one in (last, source))
        if header_key(old) != header_key(new) and header_key(old) in map(header_key, source.header):
            raise Refused(_OTHER_IDS(feed=run.feed, old=old, new=new))


def _state_of(job: Job) -> FeedState:
    """A preview stores nothing. Released rows, and a feed named by an option, leave known ranks alone."""
    feed, keys = job.feed, job.schema.level.keyset
    assert feed is not None
    named = {"entity": keys.entity.label, "scope": keys.scope, "name": feed.name}
    declared: dict[str, Any] = {"rank": feed.rank, "ranks": dict(feed.ranks), "every": feed.every}
    known: FeedState | None = db.rows_of(FeedState).filter(**named).first()
    if known and (job.releases or job.declared_feed is None):
        return known
    state = FeedState(pk=known.pk if known else 0, **named, **declared)
    is_same = known and all(getattr(known, name) == value for name, value in declared.items())
    if not (job.preview or is_same):
        with lock.writing(job.purpose, job.tenant):
            state, _ = db.rows_of(FeedState).update_or_create(declared, None, **named)
    return state
