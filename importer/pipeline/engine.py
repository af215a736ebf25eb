"""Drives a job's rows through survey, plan and write."""

from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from functools import partial

from importer.pipeline.books import Books, Page
from importer.pipeline.chunk import Chunk
from importer.pipeline.job import Job
from importer.pipeline.planning import foresight, lateness
from importer.pipeline.planning.plan import plan
from importer.pipeline.surveying.describing import rows_at_once
from importer.pipeline.surveying.schedule import Portion, schedule
from importer.pipeline.surveying.survey import survey
from importer.pipeline.tools.ahead import ReadAhead, checking_meanwhile
from importer.pipeline.tools.spool import Spool
from importer.pipeline.writing import holding
from importer.pipeline.writing.traces import Traces
from importer.pipeline.writing.ways import Ways
from importer.pipeline.writing.write import write

from importer.conf import setting
from importer.models import Source
from linking import db, index, lock
from linking.garbage import collecting_rarely

QUEUED_IN_MEMORY = 20_000  # past this many changed records, indexing them first is quicker


class Watcher:
    """Follows a job. Any of its methods may raise to stop it."""

    def progress(self, stage: str, share: float) -> None:
        """``stage`` is reading, checking or writing."""

    def before_chunk(self) -> None:
        """Under the lock, before a chunk is planned."""

    def after_chunk(self, chunk: Chunk) -> Callable[[], None] | None:
        """In the chunk's transaction, once it is written. What it returns is called after the commit."""


def prepare(job: Job) -> None:
    """Call it before opening a transaction around ``process``: it may take the lock for a moment."""
    for ledger in job.ledgers.values():
        ledger.pending = index.pending(ledger.keys.entity, QUEUED_IN_MEMORY)


def process(job: Job, books: Books, watcher: Watcher) -> None:
    """Each chunk is a transaction, or a savepoint in the caller's."""
    with closing(Spool()) as spool, collecting_rarely(), ExitStack() as stack:
        count, done = survey(job, spool, watcher.progress), 0
        if not job.releases:
            save_sources(job)
        # A hook that finds records itself must see the ones that earlier rows created.
        size = 1 if job.hooks.finds else rows_at_once(job, setting("CHUNK_SIZE"))
        portions = stack.enter_context(ReadAhead(schedule(job, spool, count, size)))
        worker = _Worker(job, books, watcher, portions.start)
        for portion in portions:
            done += len(portion.rows)
            if books.is_resumed:
                portion = portion._replace(rows=[row for row in portion.rows if not books.is_done(row.index)])
            if portion.rows:
                worker.commit(portion)
            watcher.progress("checking" if job.preview else "writing", done / count)
    job.hooks.turn_to(None)


def save_sources(job: Job) -> None:
    fields = ["header", "columns", "conventions", "ignored", "how", "footer"]
    db.rows_of(Source).bulk_update([given.source for given in job.inputs.values()], fields)


class _Worker:
    def __init__(self, job: Job, books: Books, watcher: Watcher, read_ahead: Callable[[], None]) -> None:
        self.job, self.books, self.watcher, self.read_ahead = job, books, watcher, read_ahead
        self.ways = Ways(job)
        self.last: Chunk | None = None

    def commit(self, portion: Portion) -> None:
        work = partial(self._work, portion)
        chunk, page, then = work() if self.job.preview else lock.write(self.job.purpose, work)
        for desk in chunk.desks.values():
            desk.commit(chunk.rows if desk is chunk.own else ())
        self.books.accept(page)
        self.last = chunk
        if then:
            then()

    def _work(self, portion: Portion) -> tuple[Chunk, Page, Callable[[], None] | None]:
        self.watcher.before_chunk()
        if not self.job.preview:
            for ledger in self.job.ledgers.values():
                index.sync(ledger.keys.entity)
        chunk = Chunk(self.job, self.ways, portion)
        plan(chunk)
        if self.job.preview:
            foresight.preview(chunk)
        else:
            self._write(chunk)
        then = self.watcher.after_chunk(chunk)
        return chunk, self.books.write(chunk), then

    def _write(self, chunk: Chunk) -> None:
        write(chunk)
        # Checking the foreign keys takes as long as writing the rows did, so Python's work is done meanwhile.
        with checking_meanwhile() if self.ways.checks_early else nullcontext():
            self.read_ahead()
            self.last = None  # freeing a chunk's objects takes a while too
            traces = Traces(chunk)
        traces.save()
        lateness.overtake(chunk)
        holding.hold_rows(chunk)
        holding.remember_separated(chunk)
