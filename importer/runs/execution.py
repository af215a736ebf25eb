"""Working a run off: chunk by chunk, all or nothing, or as a preview."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from django.db import transaction

from importer.models import Run, Source
from importer.options import Options
from importer.pipeline import engine
from importer.pipeline.books import Books
from importer.pipeline.chunk import Chunk
from importer.pipeline.job import Job
from importer.pipeline.surveying.survey import Progress
from importer.pipeline.tools.spool import Spool
from importer.reading import Table
from importer.resources import LinkedResource
from importer.results import Results
from importer.runs import control, inputs
from linking import db, lock, review
from linking.jobs import Heartbeat, end, noting_failure

State = Run.State


def execute(
    run: Run,
    resource: LinkedResource | None = None,
    tables: Sequence[Table] | None = None,
    progress: Progress | None = None,
) -> bool:
    """Run it to its end, from its checkpoint if it has one. False if another worker has it, or it is over.

    Without ``tables``, it reads the uploads of the run's sources. An error is noted on the run, and raised.
    """
    if not control.claim(run):
        return False
    # The heartbeat ends last: it may be waiting for a transaction that an interrupt has left open.
    with Heartbeat(run) as heartbeat, noting_failure(run), ExitStack() as stack:
        resource = resource or inputs.resource_of(run)
        options = Options.load(run.options, run.scope)
        sources = list(db.rows_of(Source).filter(run=run))
        if tables is None:
            tables = stack.enter_context(inputs.open_uploads(resource, options, sources))
        execution = _Execution(run, resource, options, sources, tables, heartbeat, progress)
        if options.dry_run or options.all_or_nothing:
            lock.retrying(execution.in_one_transaction)
        else:
            execution.by_chunk()
    run.refresh_from_db()
    return True


def settle_questions(job: Job) -> None:
    """Before a run, so that older held rows go first, and after it, as it may bring missing records."""
    if not job.preview and review.open_questions().filter(entity__in=job.ledgers).exists():
        review.sweep(*(ledger.keys.entity for ledger in job.ledgers.values()))


class _Execution(engine.Watcher):
    def __init__(
        self,
        run: Run,
        resource: LinkedResource,
        options: Options,
        sources: Sequence[Source],
        tables: Sequence[Table],
        heartbeat: Heartbeat,
        progress: Progress | None,
    ) -> None:
        self.run, self.resource, self.options = run, resource, options
        self.sources, self.tables = sources, tables
        self.heartbeat, self.show = heartbeat, progress
        self.results: Results | None = None

    def by_chunk(self) -> None:
        job = self._job()
        books = Books(job)
        books.resume()
        self._process(job, books)
        settle_questions(job)
        end(self.run, State.DONE)

    def in_one_transaction(self) -> None:
        job = self._job()
        with closing(Spool()) as spool:
            books = Books(job, spool)
            with lock.read_committed():
                self._process(job, books)
                left = books.counts["held"] + books.counts["rejected"]
                if not (job.preview or left):
                    self._close(job, books, State.DONE)
                    return
                transaction.set_rollback(True, db.alias())
            with lock.read_committed():
                if job.preview:
                    self._close(job, books, State.DONE)
                else:
                    refusal = f"Nothing was stored, since {left:,} of the rows would be held or rejected."
                    self._close(job, books, State.FAILED, refusal)

    def _close(self, job: Job, books: Books, state: str, error: str = "") -> None:
        control.keep_until_commit(self.run)
        control.check_still_ours(self.run)
        engine.save_sources(job)
        books.close(rolled_back=job.preview or state == State.FAILED)
        if state == State.DONE:
            settle_questions(job)
        end(self.run, state, error)

    def _job(self) -> Job:
        job = Job(self.run, self.resource, self.options)
        settle_questions(job)
        engine.prepare(job)
        return job

    def _process(self, job: Job, books: Books) -> None:
        self.results = Results(job) if job.reports else None
        datasets = inputs.add_files(job, self.sources, self.tables)
        engine.process(job, books, self)
        if self.results:
            for dataset in datasets:
                self.resource.after_import(dataset, self.results.finish(), **job.hooks.arguments)

    def progress(self, stage: str, share: float) -> None:
        self.heartbeat.stage, self.heartbeat.share = stage, share
        if self.heartbeat.cancelled and share < 1:
            raise control.Stopped(f"Run {self.run.pk} was cancelled.")
        if self.show:
            self.show(stage, share)

    def before_chunk(self) -> None:
        control.check_still_ours(self.run)
        if self.heartbeat.stage == "reading":
            self.progress("checking" if self.options.dry_run else "writing", 0)

    def after_chunk(self, chunk: Chunk) -> Callable[[], None] | None:
        then = self.results.after_chunk(chunk) if self.results else None
        if not (self.options.dry_run or self.options.all_or_nothing):
            control.keep_until_commit(self.run)
        return then
