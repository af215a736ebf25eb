"""Working a run off: chunk by chunk, all or nothing, or as a preview."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from django.db import Error, transaction

from importer import signals
from importer.compat.base import BaseResource
from importer.compat.results import Results
from importer.models import Run, Source
from importer.options import Options
from importer.reading import Table
from importer.runs import inputs, lookalikes, pipeline
from importer.runs.arguments import resource_of
from importer.runs.intake import Progress
from importer.runs.job import Job
from importer.runs.pipeline import Pipeline
from importer.runs.report import Report, noting_released
from linking import db, jobs, lock, review
from linking.garbage import collecting_rarely
from linking.history import auditing
from linking.jobs import Heartbeat, end, noting_failure
from linking.messages import nmsg
from linking.spool import Spool

State = Run.State


def execute(
    run: Run,
    resource: BaseResource | None = None,
    tables: Sequence[Table] | None = None,
    progress: Progress | None = None,
    *,
    is_brief: bool = False,
) -> bool:
    """Run it to its end, from its checkpoint if it has one. False if another worker has it, or it is over.

    Without ``tables``, it reads the uploads of the run's sources. An error is noted on the run, and raised.
    A preview that ``is_brief`` notes only what its summary shows.
    """
    if not jobs.claim(run):
        return False
    # The heartbeat ends last: it may be waiting for a transaction that an interrupt has left open.
    with (
        announcing(run),
        _without_secrets(run),
        Heartbeat(run) as heartbeat,
        noting_failure(run),
        collecting_rarely(),
        run.local_time(),
        ExitStack() as stack,
    ):
        stack.enter_context(auditing.acting(run.started_by))
        resource = resource or resource_of(run)
        options = Options.load(run.options, run.scope)
        sources = list(db.rows_of(Source).filter(run=run))
        if tables is None:
            tables = stack.enter_context(inputs.open_uploads(resource, options, sources))
        execution = _Execution(run, resource, options, sources, tables, heartbeat, progress, is_brief)
        if options.dry_run or options.all_or_nothing:
            lock.retrying(execution.in_one_transaction)
        else:
            execution.by_chunk()
    run.refresh_from_db()
    if run.state == State.DONE and not run.rolled_back:
        lookalikes.count_created(run)
    return True


@contextmanager
def _without_secrets(run: Run) -> Iterator[None]:
    """However the block ends the run, delete its uploads if they hold encrypted fields in clear text."""
    try:
        yield
    finally:
        if not run.dry_run and run.has_secrets:
            ended = db.rows_of(Source).filter(run=run).exclude(run__state__in=Run.ACTIVE)
            for upload in (source.upload for source in ended if source.upload):
                db.rows_of(Source).filter(upload=upload.name).update(upload="")
                transaction.on_commit(partial(upload.delete, save=False), db.alias())


def settle_questions(job: Job) -> None:
    """Before a run, so that older held rows go first, and after it, as it may bring missing records."""
    if not job.preview and review.open_questions().filter(entity__in=job.context.keysets).exists():
        with noting_released(job.run) as rows:
            rows += review.sweep(*job.context.entities, tenant=job.tenant or None).rows


@contextmanager
def announcing(run: Run) -> Iterator[None]:
    """Send ``run_finished`` however the block ends, unless the run is a preview or another worker's."""
    try:
        yield
    finally:
        with suppress(Error):  # with the database gone, there is nothing to say of the run
            ended = jobs.row_of(run).filter(
                worker=run.worker, state__in=[State.DONE, State.FAILED, State.STOPPED]
            )
            is_wanted = not run.dry_run and signals.run_finished.has_listeners(Run)
            if is_wanted and (now := ended.first()):
                transaction.on_commit(lambda: signals.run_finished.send_robust(Run, run=now), db.alias())


class _Execution(pipeline.Watcher):
    def __init__(
        self,
        run: Run,
        resource: BaseResource,
        options: Options,
        sources: Sequence[Source],
        tables: Sequence[Table],
        heartbeat: Heartbeat,
        progress: Progress | None,
        is_brief: bool,
    ) -> None:
        self.run, self.resource, self.options = run, resource, options
        self.sources, self.tables = sources, tables
        self.heartbeat, self.show, self.is_brief = heartbeat, progress, is_brief
        self.is_nested = db.is_in_transaction()

    def by_chunk(self) -> None:
        job = self._job()
        report = Report(job)
        report.resume()
        self._process(job, report, self._ending)

    @contextmanager
    def _ending(self, job: Job) -> Iterator[None]:
        """Only a finished run retires anything."""
        with pipeline.finishing(job):
            if job.feed:
                jobs.keep_until_commit(self.run)
                jobs.check_still_ours(self.run)
            yield
            settle_questions(job)
            end(self.run, State.DONE)

    def in_one_transaction(self) -> None:
        job = self._job()
        with closing(Spool()) as spool:
            report = Report(job, spool)
            with lock.read_committed():
                self._process(job, report, pipeline.finishing)
                left = report.counts["held"] + report.counts["rejected"]
                if not (job.preview or left):
                    self._close(job, report, State.DONE)
                    return
                transaction.set_rollback(True, db.alias())
            with lock.read_committed():
                if job.preview:
                    self._close(job, report, State.DONE)
                else:
                    refusal = nmsg(
                        "Nothing was stored, since %(count)s of the rows would be held or rejected.",
                        "Nothing was stored, since %(count)s of the rows would be held or rejected.",
                        left,
                    )
                    self._close(job, report, State.FAILED, refusal)

    def _close(self, job: Job, report: Report, state: str, error: str = "") -> None:
        jobs.keep_until_commit(self.run)
        jobs.check_still_ours(self.run)
        pipeline.save_sources(job)
        report.close(rolled_back=job.preview or state == State.FAILED)
        if state == State.DONE:
            settle_questions(job)
        end(self.run, state, error)

    def _job(self) -> Job:
        job = Job(self.run, self.resource, self.options)
        job.is_detailed &= not self.is_brief
        settle_questions(job)
        pipeline.prepare(job)
        return job

    def _process(self, job: Job, report: Report, ending: pipeline.Ending) -> None:
        results = Results(job.hooks) if job.reports else None
        datasets = inputs.add_files(job, self.sources, self.tables)

        @contextmanager
        def with_hook(job: Job) -> Iterator[None]:
            with ending(job):
                yield
                if results:
                    for dataset in datasets:
                        self.resource.after_import(dataset, results.finish(), **job.hooks.arguments)

        Pipeline(job, report, results, self, is_nested=self.is_nested).run(with_hook)

    def progress(self, stage: str, share: float) -> None:
        self.heartbeat.stage, self.heartbeat.share = stage, share
        if self.heartbeat.cancelled and share < 1:
            raise jobs.cancelled(self.run)
        if self.show:
            self.show(stage, share)

    def before_chunk(self) -> None:
        jobs.check_still_ours(self.run)
        if self.heartbeat.stage == "reading":
            self.progress("checking" if self.options.dry_run else "writing", 0)

    def before_commit(self) -> None:
        if not (self.options.dry_run or self.options.all_or_nothing):
            jobs.keep_until_commit(self.run)
