"""A run's counts, notes and checkpoints, kept in step with the chunks that commit."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.db.models import F

from importer.models import OUTCOMES, Checkpoint, Note, Run
from importer.rows import Row
from importer.runs import notes
from importer.runs.job import Job
from importer.runs.link_notes import LinkNotes
from importer.runs.lookalikes import Lookalikes
from importer.runs.notes import Line
from linking import db
from linking.history import journal
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim
from linking.sealing import seal, sealed
from linking.spool import Spool

WAYS = ("created", "matched", "updated", "differing")
MOST_NEW_LISTED = 200
RELEASED = "released"  # the kind of a note that is about no row of its run, and only has counts

Reached = dict[str, dict[str, set[Any]]]
"""For each link's path, the records that it has reached in each of the ``WAYS``."""


@dataclass
class Retired:
    """The records that have been retired or deleted, with the rows that asked for it and the notes on it."""

    count: int = 0
    rows: set[Claim] = field(default_factory=set)
    lines: list[Line] = field(default_factory=list)


@dataclass
class Page:
    """One chunk's share."""

    counts: Counter[str]
    lines: list[Line]
    reached: Reached = field(default_factory=dict)
    outcomes: Mapping[tuple[int, int], str] = field(default_factory=dict)  # of released rows, by origin


class Report:
    """With a ``spool``, nothing is saved before ``close``, so that it outlasts a rollback of all chunks."""

    def __init__(self, job: Job, spool: Spool | None = None) -> None:
        self.job, self.spool, self.may_roll_back = job, spool, spool is not None
        self.counts: Counter[str] = Counter()
        self.share = 0.0  # of the rows, with the chunk at hand. It is saved in step with the counts
        self.reached: Reached = {path: {way: set() for way in WAYS} for path in job.schema.links}
        self.links = LinkNotes()
        self.lookalikes = Lookalikes(job)
        self.kept: list[Line] = []  # what released rows have left unwritten
        self.outcomes: dict[tuple[int, int], str] = {}
        self._own: set[Any] = set()  # the rows' own records that links lead to
        self._done = bytearray()

    def resume(self) -> None:
        job = self.job
        for checkpoint in db.rows_of(Checkpoint).filter(run=job.run).iterator(chunk_size=10):
            for start, stop in checkpoint.spans:
                self._done.extend(bytes(max(0, stop - len(self._done))))
                self._done[start:stop] = b"\1" * (stop - start)
            self._own.update(map(job.schema.entity.to_pk, checkpoint.links.get("", ())))
            for path in self.reached.keys() & checkpoint.links.keys():
                for way, ids in checkpoint.links[path].items():
                    self.reached[path][way].update(map(job.schema.links[path].entity.to_pk, ids))
        for entity in {link.entity.label: link.entity for link in job.schema.links.values()}.values():
            if self._done:
                job.resolver.cache.created[entity.label].update(journal.created_by(job.run.cause, entity))

    def is_done(self, index: int) -> bool:
        return index < len(self._done) and bool(self._done[index])

    def not_done(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if not self.is_done(row.number)] if self._done else rows

    def write(self, applied: Applied, titles: Mapping[Claim, list[str]], retired: Retired) -> Page:
        """Inside the chunk's transaction."""
        actions = applied.plan.actions
        if self.job.preview:
            self.lookalikes.add(applied)
        lines = [*notes.lines_of(self.job, applied, titles if self.may_roll_back else {}), *retired.lines]
        if self.job.is_detailed:
            self.links.add(applied, titles)
            lines += notes.new_records(applied, MOST_NEW_LISTED - self.counts["created"])
        own = self._own_records(applied)
        page = Page(
            _counts(applied) + Counter(retired=retired.count),
            lines,
            self._newly_reached(applied, own),
        )
        if self.job.releases:
            page.outcomes = {
                row.origin: o for a in actions for row, o in zip(a.claims, a.outcomes(), strict=True)
            }
        elif self.spool is None:
            ids = {
                path: {way: list(map(str, pks)) for way, pks in ways.items()}
                for path, ways in page.reached.items()
            }
            spans = _spans(sorted([row.number for action in actions for row in action.claims]))
            db.rows_of(Checkpoint).create(
                run=self.job.run, spans=spans, links=ids | {"": list(map(str, own))}
            )
        self._own |= own
        self.save(page)
        return page

    def save(self, page: Page) -> None:
        if self.spool is None:
            counts = Counter(page.counts)
            if self.job.releases:
                counts.subtract({"held": len(page.outcomes), "keyless": counts["keyless"]})
            progress = {} if self.job.releases else {"stage": "writing", "progress": self.share}
            save_lines(self.job.run, page.lines)
            self._run().update(
                **{name: F(name) + n for name, n in counts.items()},
                links=self._links(page.reached),
                **progress,
            )

    def accept(self, page: Page) -> None:
        """After the chunk has committed."""
        self.counts += page.counts
        for path, ways in page.reached.items():
            for way, records in ways.items():
                self.reached[path][way] |= records
        if self.spool:
            self.spool.add("notes", page.lines)
        if self.job.releases:
            self.kept += [line for line in page.lines if line.kind in (Note.Kind.KEPT, Note.Kind.REJECTED)]
            self.outcomes.update(page.outcomes)

    def close(self, *, rolled_back: bool) -> None:
        if self.spool:
            save_lines(self.job.run, self.spool.items("notes"))
            save_lines(self.job.run, self.links.lines())
            lines, resembling = self.lookalikes.finish() if self.job.preview else ([], {})
            save_lines(self.job.run, lines)
            self._run().update(
                **self.counts, links=self._links({}), resembling=resembling, rolled_back=rolled_back
            )

    def _links(self, more: Reached) -> dict[str, dict[str, int]]:
        if self.job.releases:  # which records the run had matched is forgotten by now, so only new ones count
            links: dict[str, dict[str, int]] = self._run().values_list("links", flat=True).get()
            for path in links.keys() & more.keys():
                links[path]["created"] += len(more[path]["created"])
            return links
        return {
            path: {way: len(records) + len(more.get(path, {}).get(way, ())) for way, records in ways.items()}
            for path, ways in self.reached.items()
        }

    def _own_records(self, applied: Applied) -> set[Any]:
        plan, root = applied.plan, applied.plan.context.root
        if not plan.context.is_self_linked:
            return set()
        linked = {
            plan.identities.record_of(c) for c in plan.identities.links if c.level.keyset is root.keyset
        }
        return {applied.pk_of(root, a.record) for a in plan.stored if a.record in linked}

    def _newly_reached(self, applied: Applied, own: set[Any]) -> Reached:
        plan, created = applied.plan, self.job.resolver.cache.created
        reached: Reached = defaultdict(lambda: {way: set() for way in WAYS})
        leading = [
            (claim, plan.linked[claim].record) for claim in plan.used.intersection(plan.identities.links)
        ]
        for claim, record in (*leading, *((c, r) for c, records in plan.kept.items() for r in records)):
            level, pk = claim.level, applied.pk_of(claim.level, record)
            if level.keyset is plan.context.root.keyset and (pk in own or pk in self._own):
                continue
            label, ways = level.entity.label, reached[level.path]
            is_new = record in applied.made[label] or pk in created[label]
            ways["created" if is_new else "matched"].add(pk)
            if not is_new and claim in plan.used and (plan.linked[claim].values or plan.linked[claim].added):
                ways["updated"].add(pk)
            if claim in applied.differing:
                ways["differing"].add(pk)
        return {
            path: {way: pks - self.reached[path][way] for way, pks in ways.items()}
            for path, ways in reached.items()
        }

    def _run(self) -> Any:
        return db.rows_of(Run).filter(pk=self.job.run.pk)


@contextmanager
def noting_released(run: Run) -> Iterator[Counter[str]]:
    """The block adds the outcomes of the rows that it releases. Those of other runs' rows are noted."""
    own, rows = db.rows_of(Run).filter(pk=run.pk).values(*OUTCOMES), Counter[str]()
    before = Counter(own.get())
    yield rows
    del rows["held"]
    if others := rows - (Counter(own.get()) - before):
        db.rows_of(Note).create(run=run, kind=RELEASED, data=others)


def released_by(run: Run) -> Counter[str]:
    """How many held rows of other runs it has released, by outcome."""
    noted = db.rows_of(Note).filter(run=run, kind=RELEASED).values_list("data", flat=True)
    rows = sum(map(Counter, noted), Counter[str]())
    return +Counter({outcome: rows[outcome] for outcome in OUTCOMES})


def save_lines(run: Run, lines: Iterable[Line]) -> None:
    if not isinstance(lines, Sequence) or lines:
        lines = map(_sealed, lines) if run.has_secrets else lines
        rows = (
            (run.pk, str(x.kind), x.file, x.number, json.dumps(x.data, default=str), x.cells) for x in lines
        )
        db.copy(Note._meta.db_table, ("run_id", "kind", "file", "number", "data", "cells"), rows)


def _sealed(line: Line) -> Line:
    """What the report's queries look at stays as it is."""
    data = {
        name: v if name in ("link", "outcome", "record") or not v else sealed(v)
        for name, v in line.data.items()
    }
    if message := line.data.get("message"):
        data["message"] = message | {"params": sealed(message["params"])}
    return line._replace(data=data, cells=line.cells and seal(line.cells))


def _counts(applied: Applied) -> Counter[str]:
    plan = applied.plan
    counts = Counter([action.outcome for action in plan.actions])
    for action in plan.actions:
        if len(action.claims) > 1:
            counts.update(action.outcomes()[1:])
    keyless = [row for a in plan.actions for row in a.claims if row.fingerprint and not row.reference]
    counts["keyless"] = len(keyless) - sum(map(plan.identities.is_exported, keyless))
    if plan.context.feed:
        counts["restored"] = sum(1 for a in plan.stored if a.stored and plan.rulings.retirement(a.record))
    return counts


def _spans(indexes: Iterable[int]) -> list[list[int]]:
    spans: list[list[int]] = []
    for index in indexes:
        if spans and spans[-1][1] == index:
            spans[-1][1] += 1
        else:
            spans.append([index, index + 1])
    return spans
