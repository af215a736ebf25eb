"""A run's counts, report and checkpoints, kept in step with the chunks that commit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import F

from importer.models import Checkpoint, Run
from importer.pipeline import notes
from importer.pipeline.chunk import Chunk
from importer.pipeline.job import Job
from importer.pipeline.link_report import LinkReport
from importer.pipeline.rows import STORED
from importer.pipeline.tools.spool import Spool
from linking import db
from linking.history import journal
from linking.matching import Match, New

Reached = dict[str, dict[str, set[Any]]]
"""For each link, the records that it has ``created`` and ``matched``."""


@dataclass
class Page:
    """One chunk's share."""

    counts: Counter[str]
    reached: Reached
    lines: list[notes.Line]


class Books:
    """With a ``spool``, nothing is saved before ``close``, so that it outlasts a rollback of all chunks."""

    def __init__(self, job: Job, spool: Spool | None = None) -> None:
        self.job, self.spool = job, spool
        self.counts: Counter[str] = Counter()
        self.reached: Reached = {name: {"created": set(), "matched": set()} for name in job.schema.relations}
        self.links = LinkReport()
        self.kept: list[notes.Line] = []
        self._done = bytearray()

    def resume(self) -> None:
        for checkpoint in db.rows_of(Checkpoint).filter(run=self.job.run).iterator(chunk_size=10):
            for start, stop in checkpoint.spans:
                self._done.extend(bytes(max(0, stop - len(self._done))))
                self._done[start:stop] = b"\1" * (stop - start)
            for name in self.reached.keys() & checkpoint.links.keys():
                ledger = self.job.ledger_of(name)
                for what, ids in checkpoint.links[name].items():
                    self.reached[name][what].update(map(ledger.keys.entity.to_pk, ids))
        for name in self.reached if self.is_resumed else ():
            # From the journal, since a row may have created a parent that no link had reached yet.
            ledger = self.job.ledger_of(name)
            ledger.created.update(journal.created_by(self.job.run.cause, ledger.keys.entity))

    @property
    def is_resumed(self) -> bool:
        return bool(self._done)

    def is_done(self, index: int) -> bool:
        return index < len(self._done) and bool(self._done[index])

    def write(self, chunk: Chunk) -> Page:
        """Inside the chunk's transaction."""
        if chunk.job.preview:
            notes.read_old_links(chunk)
            self.links.add(chunk)
        lines = list(notes.lines_of(chunk, may_roll_back=self.spool is not None))
        page = Page(_counts(chunk), self._newly_reached(chunk), lines)
        if self.spool is None:
            if lines:
                notes.save_lines(self.job.run, lines)
            self._save_chunk(chunk, page)
        return page

    def accept(self, page: Page) -> None:
        """After the chunk has committed."""
        self.counts += page.counts
        for name, sets in page.reached.items():
            for what, records in sets.items():
                self.reached[name][what] |= records
        if self.spool:
            self.spool.add("notes", page.lines)
        if self.job.releases:
            self.kept += [line for line in page.lines if line.kind in (notes.Kind.KEPT, notes.Kind.REJECTED)]

    def close(self, *, rolled_back: bool) -> None:
        if self.spool:
            notes.save_lines(self.job.run, self.spool.items("notes"))
            notes.save_lines(self.job.run, self.links.lines())
            self._run().update(**self.counts, links=self._link_counts({}), rolled_back=rolled_back)

    def _save_chunk(self, chunk: Chunk, page: Page) -> None:
        counts = Counter(page.counts)
        if self.job.releases:
            counts.subtract({"held": len(chunk.rows), "keyless": counts["keyless"]})
            links = self._added_to_run(page.reached)
        else:
            ids = {
                name: {what: list(map(str, pks)) for what, pks in sets.items()}
                for name, sets in page.reached.items()
            }
            spans = _spans(row.index for row in chunk.rows)
            db.rows_of(Checkpoint).create(run=self.job.run, spans=spans, links=ids)
            links = self._link_counts(page.reached)
        self._run().update(**{name: F(name) + count for name, count in counts.items()}, links=links)

    def _added_to_run(self, reached: Reached) -> dict[str, dict[str, int]]:
        """Which records the run had matched is forgotten by now, so only new ones can be added."""
        links: dict[str, dict[str, int]] = self._run().values_list("links", flat=True).get()
        for name in links.keys() & reached.keys():
            links[name]["created"] += len(reached[name]["created"])
        return links

    def _link_counts(self, more: Reached) -> dict[str, dict[str, int]]:
        def count(name: str, what: str) -> int:
            return len(self.reached[name][what]) + len(more.get(name, {}).get(what, ()))

        return {name: {what: count(name, what) for what in sets} for name, sets in self.reached.items()}

    def _newly_reached(self, chunk: Chunk) -> Reached:
        reached: Reached = {n: {"created": set(), "matched": set(chunk.kept_links[n])} for n in self.reached}
        for name, number in set().union(*(unit.mentions for unit in chunk.units if unit.outcome in STORED)):
            desk = chunk.desk_of[name]
            if isinstance(verdict := desk.verdicts[number], Match):
                record = desk.made.get(verdict.record, verdict.record)
                is_new = isinstance(verdict.record, New) or record in desk.ledger.created
                reached[name]["created" if is_new else "matched"].add(record)
        return {
            name: {what: self._unseen(name, records) for what, records in sets.items()}
            for name, sets in reached.items()
        }

    def _unseen(self, link: str, records: set[Any]) -> set[Any]:
        return records - self.reached[link]["created"] - self.reached[link]["matched"]

    def _run(self) -> Any:
        return db.rows_of(Run).filter(pk=self.job.run.pk)


def _counts(chunk: Chunk) -> Counter[str]:
    counts = Counter(unit.outcome for unit in chunk.units)
    for unit in chunk.units:
        if len(unit.rows) > 1:
            counts.update(unit.outcomes()[1:])
    counts["keyless"] = sum(1 for row in chunk.rows if row.fingerprint)
    return counts


def _spans(indexes: Iterable[int]) -> list[list[int]]:
    spans: list[list[int]] = []
    for index in indexes:
        if spans and spans[-1][1] == index:
            spans[-1][1] += 1
        else:
            spans.append([index, index + 1])
    return spans
