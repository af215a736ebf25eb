"""A run of a feed: the rows that need no look, a snapshot's guards, and retiring what it lacks."""

import json
import struct
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from hashlib import blake2b
from itertools import chain, compress, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from importer.compat.errors import problems_of
from importer.models import Draft, Note, Run, Source
from importer.reading import header_key
from importer.reading.table import Row as Record
from importer.rows import Batch, Row
from importer.runs import notes
from importer.runs.holding import PASSING_OPTIONS
from importer.runs.job import Input, Job
from importer.runs.notes import Line
from importer.runs.report import Page, Report, Retired
from linking import bindings, db, history, lock
from linking.bindings import Bound
from linking.errors import Refused
from linking.keyset import digest_key
from linking.messages import Message, define, msg, nmsg
from linking.models import FeedState
from linking.resolving import problems, retiring
from linking.resolving.applied import Applied
from linking.resolving.claims import NO_ROW, Claim
from linking.resolving.identifying import Pin
from linking.resolving.plans import STORED, Plan
from linking.resolving.storage import Storage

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
        self.job, self.report, self.entity = job, report, job.schema.entity
        if not job.releases:
            _check_id_column(job)
        self.state = job.context.feed = _state_of(job)
        self.ids = retiring.Ids(self.state, self.entity)
        # The site's own code may make something else of the same cells, and wants to see each row.
        self.hashes_rows = not (job.hooks.see_rows or job.options.policies.columns)
        self.skips = self.hashes_rows and not (job.releases or job.reports)
        self.is_first = not (job.releases or self.ids.load())
        self.is_alone = self.is_first
        self._last_seen: int | None = None  # of all bindings, at the end of the last chunk
        self.unchanged = array("q")  # the indexes of the rows that are left out
        self.bindings = array("q")  # and the ids of their bindings
        self.rows = 0
        self.unreadable: tuple[int, int, Message] | None = None  # the origin of a row without an id, and why
        self.missing: list[Bound] = []
        self.staying: set[Any] = set()  # records that have got a new id
        self._key = digest_key(self.entity)
        self._declared: dict[int, str] = {}

    def changed(self, given: Input, indexes: Sequence[int], page: list[Record]) -> Changed:
        """Without the rows that are as they were last time."""
        self.rows += len(page)
        if self.is_first:
            return indexes, page, ()
        hashes = self._of_page(given, page)
        found = self.ids.unchanged(hashes) if self.skips else []
        if not any(found):
            return indexes, page, hashes
        self.unchanged.extend(compress(indexes, found))
        self.bindings.extend(filter(None, found))
        rest = [at for at, binding in enumerate(found) if not binding]
        return [indexes[at] for at in rest], [page[at] for at in rest], [hashes[at] for at in rest]

    def with_hashes(self, rows: list[Row]) -> list[Row]:
        """A first load compares no hashes, so it makes them for each chunk, while the database is busy."""
        for file, group in groupby(rows, lambda row: row.origin[0]) if self.is_first else ():
            some = list(group)
            hashes = self._hashes(self.job.inputs[file], [row.cells for row in some])
            for row, one in zip(some, hashes, strict=True):
                row.hash = one
        return rows

    def take_ids(self, batch: Batch) -> None:
        ids, keys = batch.more.pop("id"), self.job.schema.level.keyset
        if None in ids and not self.unreadable:
            at = ids.index(None)
            self.unreadable = batch.file, batch.numbers[at], batch.more["problems"][at][0].message
        if not (self.is_first or self.job.releases):
            self.ids.present.extend(one.id for one in bindings.look_up({keys.digest(0, n) for n in ids if n}))

    def repeated(self) -> Iterator[tuple[Input, Sequence[int], list[Record], Sequence[int | None]]]:
        """Rows that were left out, although another row has their id: they are folded with that one."""
        wanted = set(compress(self.unchanged, np.isin(self.bindings, self.ids.present).tolist()))
        index = 0
        for given in self.job.inputs.values() if wanted else ():
            rows = [
                (n, row)
                for n, row in enumerate(given.table.rows(), index)
                if (index := n + 1) and n in wanted
            ]
            if rows:
                page = [row for _, row in rows]
                yield given, [n for n, _ in rows], page, self._of_page(given, page)
        if wanted:
            self.unchanged = array("q", (index for index in self.unchanged if index not in wanted))

    def check_snapshot(self) -> None:
        """Raises ``Refused``, before anything is stored."""
        job = self.job
        self.ids.present += self.bindings
        if not job.options.snapshot or job.releases:
            return
        if not self.rows:
            raise Refused(msg("The snapshot has no rows, so it is taken for a faulty file."))
        if self.unreadable:
            file, row, cause = self.unreadable
            raise Refused(_NO_ID(file=job.inputs[file].source.name, row=row, cause=str(cause).rstrip(".")))
        self.missing = [] if self.is_first else self.ids.missing()
        self.missing += self.ids.unsettled(job.context.retire)
        job.context.gone = {one.digest for one in self.missing}
        going = self._leaving()
        count = len(
            retiring.deletable(self.entity, set(going.records) - going.shared)
            if self._deletes
            else going.records
        )
        if count > job.options.most_retired(0) and count > job.options.most_retired(
            total := self.ids.count()
        ):
            too_many = problems.TOO_MANY(count=count, total=total, most=str(job.options.max_retire))
            if not db.rows_of(Draft).filter(preview=job.run).exists():
                raise Refused(too_many)
            # An upload's preview lists the records, so that its uploader can allow it.
            self.report.accept(Page(Counter(), [notes.left_out(NO_ROW, too_many)]))
        for action in ("delete" if self._deletes else "change",) if count else ():
            if not job.access.may(action, self.entity.model):
                raise Refused(
                    nmsg(
                        "Retiring %(count)s record takes permission to delete them.",
                        "Retiring %(count)s records takes permission to delete them.",
                        count,
                    )
                    if self._deletes
                    else nmsg(
                        "Retiring %(count)s record takes permission to change them.",
                        "Retiring %(count)s records takes permission to change them.",
                        count,
                    )
                )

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

    def accept(self, applied: Applied) -> None:
        if self.missing:
            self.staying.update(a.record for a in applied.plan.actions if a.stored and a.outcome != "held")

    def finish(self) -> None:
        """Count the rows that were left out, and retire the records whose ids are all missing."""
        job, retired = self.job, Retired()
        if self.missing:
            going = self._leaving()
            retired = self._delete(going) if self._deletes else self._retire(going)
        unchanged = (
            sum(not self.report.is_done(i) for i in self.unchanged) if job.run.rows else len(self.unchanged)
        )
        page = Page(Counter(unchanged=unchanged, retired=retired.count), retired.lines)
        self.report.save(page)
        self.report.accept(page)

    @property
    def _deletes(self) -> bool:
        return self.job.feed is not None and self.job.feed.retire == "delete"

    def _leaving(self) -> retiring.Leaving:
        going = retiring.leaving(self.job.context, self.missing, self.staying)
        # That another feed keeps a record from being deleted is said once.
        said = {pk for pk in going.shared if self._deletes and all(one.retired for one in going.ids[pk])}
        return going._replace(records=[pk for pk in going.records if pk not in said])

    def _plan(self, records: Sequence[Any]) -> Plan:
        """A retirement is a claim of the feed's like any other, so ranks apply."""
        job, context = self.job, self.job.context
        context.root.on_existing = "update"
        claims = [Claim(context.root, dict(context.retire), {}, None, NO_ROW, n) for n in range(len(records))]
        return job.resolver.plan(context, claims, dict(zip(claims, map(Pin, records), strict=True)))

    def _retire(self, going: retiring.Leaving) -> Retired:
        job, plan = self.job, self._plan(going.records)
        if not job.preview:
            on_error = partial(problems_of, schema=job.schema)
            applied = job.resolver.apply(plan, Storage(job.context), on_error=on_error)
            retiring.note_retired(applied, going)
            plan = applied.plan
        done = [action.record for action in plan.actions if action.outcome in STORED]
        names = _names(job, going.records)
        lines = [_retired(pk, names[pk], going.ids[pk][0].name) for pk in done]
        for action in (action for action in plan.actions if action.problems):
            name, cause = names[going.records[action.claims[0].number]], str(action.problems[0].message)
            lines.append(notes.left_out(NO_ROW, problems.NOT_RETIRED(name=name, cause=cause)))
        return Retired(len(done), lines=lines)

    def _delete(self, going: retiring.Leaving) -> Retired:
        deleted, lines = _delete(
            self.job, going.records, going.shared, {pk: ids[0].name for pk, ids in going.ids.items()}
        )
        if not self.job.preview:  # what could not be deleted keeps its id, and is tried again next time
            left = set(going.records) - deleted - going.shared
            gone = {pk: ids for pk, ids in going.ids.items() if pk not in left}
            retiring.mark_gone(self.entity, gone, self.job.context.cause, {})
        return Retired(len(deleted), lines=lines)

    def _of_page(self, given: Input, page: list[Record]) -> list[int | None]:
        hashes = self._hashes(given, [cells for _, cells, _ in page])
        for at in [at for at, (_, _, problem) in enumerate(page) if problem]:
            hashes[at] = None
        return hashes

    def _hashes(self, given: Input, lines: Sequence[Sequence[str]]) -> list[int | None]:
        """Of the imported cells, and of all that decides what they mean."""
        if not self.hashes_rows:
            return [None] * len(lines)
        columns = dict(sorted(given.source.columns.items()))
        start = blake2b(self._declarations(given).encode(), digest_size=8).digest() + self._key
        pick = (
            itemgetter(*columns.values(), *columns.values())
            if len(columns) < 2
            else itemgetter(*columns.values())
        )
        rows = list(map(pick, lines))
        if set(map(type, chain.from_iterable(rows))) != {str}:  # a missing key is not a blank one
            rows = [
                [cell if type(cell) is str else f"{type(cell).__name__}\1{cell}" for cell in row]
                for row in rows
            ]
        texts = [start + text.encode("utf-8", "surrogatepass") for text in map("\0".join, rows)]
        digests = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
        return list(struct.unpack(f">{len(texts)}q", digests))

    def _declarations(self, given: Input) -> str:
        job = self.job
        if given.source.position not in self._declared:
            options = {
                name: value for name, value in job.options.dump().items() if name not in PASSING_OPTIONS
            }
            levels = [
                [
                    one.path,
                    one.columns,
                    one.on_existing,
                    one.missing,
                    one.replace,
                    [key.signature() for key in one.keys],
                ]
                for one in job.context.levels
            ]
            links = [[link.link.separator, link.link.defaults] for link in job.schema.links.values()]
            read = [sorted(given.source.columns), given.source.conventions]
            feed = asdict(job.feed) | {"every": None} if job.feed else {}
            self._declared[given.source.position] = json.dumps(
                [options, levels, links, read, feed], sort_keys=True, default=str
            )
        return self._declared[given.source.position]


def delete_records(job: Job, rows: Mapping[Any, Row]) -> Retired:
    """For ``for_delete``: ``rows`` are by record."""
    if not rows:
        return Retired()
    entity, feed = job.schema.entity, job.context.feed
    others = bindings.feed_ids(entity, rows)
    shared = {
        pk
        for pk, ids in others.items()
        if any(not one.retired and not (feed and one.feed == feed.pk) for one in ids)
    }
    is_hooked = job.hooks.has("before_delete_instance", "after_delete_instance") and not job.preview
    going = retiring.deletable(entity, rows.keys() - shared) if is_hooked else ()
    instances = db.rows_of(job.schema.model).in_bulk(list(going))
    for pk, instance in instances.items():
        job.hooks.tell("before_delete_instance", instance, rows[pk])
    deleted, lines = _delete(job, list(rows), shared, {}, {pk: row.origin for pk, row in rows.items()})
    for pk in filter(deleted.__contains__, instances):
        job.hooks.tell("after_delete_instance", instances[pk], rows[pk])
    return Retired(len(deleted), {rows[pk] for pk in deleted}, lines)


def _delete(
    job: Job, pks: list[Any], shared: set[Any], ids: Mapping[Any, str], origins: Any = None
) -> tuple[set[Any], list[Line]]:
    """Only what nothing points at, and no other feed gives. The rest is listed."""
    entity, names, origins = job.schema.entity, _names(job, pks), origins or {}
    allowed = set(pks) - shared if job.access.may("delete", entity.model) else set()
    deleted = retiring.deletable(entity, allowed)
    left = set() if job.preview else set(deleted)
    while left and (gone := history.delete(job.context.cause, entity, left)):
        left -= gone  # children make way for their parent
    deleted -= left
    lines = [_retired(pk, names[pk], ids.get(pk, ""), origins.get(pk, NO_ROW)) for pk in pks if pk in deleted]
    for pk in (pk for pk in pks if pk not in deleted):
        why = (
            problems.OTHER_FEED
            if pk in shared
            else problems.IN_USE
            if pk in allowed
            else problems.MAY_NOT_DELETE
        )
        lines.append(notes.left_out(origins.get(pk, NO_ROW), why(name=names[pk])))
    return deleted, lines


def _names(job: Job, pks: Sequence[Any]) -> dict[Any, str]:
    return {
        record.pk: str(record)
        for record in db.filter_in(db.rows_of(job.schema.entity.model), "pk", pks).iterator()
    }


def _retired(pk: Any, name: str, feed_id: str, origin: tuple[int, int] = NO_ROW) -> Line:
    return Line(Note.Kind.RETIRED, *origin, {"record": str(pk), "name": name, "id": feed_id})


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
    state = FeedState(pk=known.pk if known else 0 if job.preview else None, **named, **declared)
    is_same = known and all(getattr(known, name) == value for name, value in declared.items())
    if not (job.preview or is_same):
        with lock.writing(job.purpose, job.tenant):
            state, _ = db.rows_of(FeedState).update_or_create(declared, None, **named)
    return state
