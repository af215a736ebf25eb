"""A row's whole life: it is read, waits for its chunk, is planned, and is stored, held or rejected."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial

from importer.compat.errors import problems_of
from importer.compat.instances import Examiner
from importer.compat.results import Results
from importer.models import Source
from importer.rows import Row, lead
from importer.runs import checking, deletions, intake
from importer.runs.ahead import ReadAhead
from importer.runs.disputes import DisputedLinks
from importer.runs.feeding import Feeding
from importer.runs.holding import Holding
from importer.runs.intake import Progress
from importer.runs.job import Job
from importer.runs.lines import spooling
from importer.runs.report import Report
from importer.runs.scheduling import Schedule
from importer.runs.traces import Traces
from importer.runs.waiting import HeldBefore, Waiting
from linking import db, index, lock
from linking.garbage import collecting_rarely
from linking.resolving import handovers
from linking.resolving.applied import Applied
from linking.resolving.plans import Action, Plan
from linking.resolving.rulings import Past
from linking.resolving.storage import Storage
from linking.sealing import SecretDict, SecretText
from linking.spool import Spool
from linking.tables import has_clean
from linking.tables.behaviour import has_own_delete

QUEUED_IN_MEMORY = 20_000  # past this many changed records, indexing them first is quicker

Ending = Callable[[Job], AbstractContextManager[None]]


class Watcher:
    """Follows a job. Any of its methods may raise to stop it."""

    def progress(self, stage: str, share: float) -> None:
        """``stage`` is reading, checking or writing."""

    def before_chunk(self) -> None:
        """Under the lock, before a chunk is planned."""

    def before_commit(self) -> None:
        """In the chunk's transaction, once it is written."""


def prepare(job: Job) -> None:
    """Call it before opening a transaction around a pipeline: it may take the lock for a moment."""
    job.context.read_first_names({})
    job.context.pending = index.pending(job.context.entities, QUEUED_IN_MEMORY, job.tenant)


def save_sources(job: Job) -> None:
    fields = ["header", "columns", "conventions", "ignored", "how", "footer", "digest"]
    for given in job.inputs.values():
        given.source.digest = job.context.input
    for source in (given.source for given in job.inputs.values() if job.schema.level.has_secrets):
        source.how = SecretDict(source.how)  # these two quote cells
        source.footer = list(map(SecretText, source.footer))
    db.rows_of(Source).bulk_update([given.source for given in job.inputs.values()], fields)


def finishing(job: Job) -> AbstractContextManager[None]:
    """The transaction in which a run ends. Only a feed that is stored needs one, and the lock."""
    return lock.writing(job.purpose, job.tenant) if job.feed and not job.preview else nullcontext()


class Pipeline:
    """``past`` is given where the rows are held rows. ``is_nested``: in the site's own transaction."""

    def __init__(
        self,
        job: Job,
        report: Report,
        results: Results | None = None,
        watcher: Watcher | None = None,
        past: Past | None = None,
        is_nested: bool = True,
    ) -> None:
        self.job, self.report, self.results, self.past = job, report, results, past
        self.watcher = watcher or Watcher()
        self.storage = Storage(
            job.context, hooked=job.hooks.see_instances, by_manager=job.hooks.has("save_m2m")
        )
        self.holding, self.held_before = Holding(job), HeldBefore(job)
        self.feeding = Feeding(job, report) if job.feed else None
        job.context.files = {position: given.source.name for position, given in job.inputs.items()}
        job.context.fields = self._fields_to_read()
        # The site's own code may count on a constraint being checked only at COMMIT.
        has_hooks = job.hooks.see_rows or job.hooks.has("before_import")
        self.checks_early = not (job.preview or is_nested or has_hooks)

    def run(self, ending: Ending = finishing) -> None:
        """Each chunk is a transaction, or a savepoint in the caller's.

        What a snapshot lacks is retired in ``ending``, and so the rows that wait for that are stored there.
        """
        job, feeding = self.job, self.feeding
        with closing(Spool()) as spool, closing(Spool()) as traces, spooling() as lines, collecting_rarely():
            self.schedule, self.traces, self._done = Schedule(job, spool), Traces(job, traces), 0
            self._read(self.watcher.progress, lines)
            self._work_off(self.schedule.chunks(), may_put_off=True)
            self._work_off(self.schedule.deleting_chunks())
            later, last = self.schedule.later_chunks(
                feeding.leaving() if feeding and self.schedule.later else ()
            )
            self._work_off(later)
            with ending(job):
                if feeding:
                    feeding.finish()
                self._work_off(last)

    def _work_off(self, chunks: Iterator[list[Row]], *, may_put_off: bool = False) -> None:
        job, stage = self.job, "checking" if self.job.preview else "writing"
        with ReadAhead(map(self.feeding.with_hashes, chunks) if self.feeding else chunks) as self.ahead:
            for rows in self.ahead:
                self._done += len(rows)
                self.report.share = min(self._done / len(self.schedule.indexes), 1)
                if rows := self.report.not_done(rows):
                    work = partial(self._import, rows, may_put_off)
                    self.ahead.spent = (
                        work() if job.preview else lock.write(job.purpose, work, job.tenant)
                    )()
                self.watcher.progress(stage, self.report.share)
        job.hooks.turn_to(None)

    def _read(self, progress: Progress, lines: Spool) -> None:
        for batch in intake.read(self.job, self.feeding, progress, lines):
            if self.feeding:
                self.feeding.take_ids(batch)
            self.held_before.recognise(batch)
            self.schedule.add(batch)
        if not self.job.releases:
            save_sources(self.job)
        if self.feeding:
            self.feeding.check_snapshot()
        self.schedule.group()
        self.holding.recall_ties()
        links = DisputedLinks(
            self.job, self.schedule, self.held_before, self.past, progress, self.report.is_done
        )
        links.foresee(prepare)

    def _import(self, rows: list[Row], may_put_off: bool) -> Callable[[], Applied]:
        """One chunk, under the lock unless it is a preview's. What it returns is called after the commit."""
        job, examiner = self.job, Examiner(self.job.hooks)
        self.watcher.before_chunk()
        self.schedule.note_groups(rows)
        if self.feeding:
            self.feeding.before_chunk()
        pins, waiting = checking.pins(job, rows), self.held_before.among(rows)
        planner = partial(job.resolver.plan, job.context, pins=pins, waiting=waiting, past=self.past)
        plan = checking.without_skipped(job, rows, planner, examiner)
        if self.feeding:
            self.feeding.see(plan)
        plan, doomed = self._due(plan, may_put_off)
        plan = checking.checked(job, plan, self.storage, examiner)
        plan.credit_stored_rows()
        if job.preview:
            applied = Applied.foreseen(plan, with_rows=job.reports)
        else:
            on_error = partial(problems_of, schema=job.schema)
            meanwhile = partial(self._meanwhile, waiting) if self.checks_early else None
            applied = job.resolver.apply(plan, self.storage, examiner, on_error, meanwhile)
            if not self.checks_early:
                self.traces.prepare(applied)
            self.holding.hold(applied, waiting)
            self.traces.save()
        titles = self.holding.titles(applied, waiting) if self.results or self.report.may_roll_back else {}
        retired = deletions.for_rows(job, {action.record: lead(action) for action in doomed})
        if self.results and not self.checks_early:
            self.results.report(applied, examiner.steps, titles, retired.rows)
        if self.feeding:
            self.feeding.before_commit()
        self.watcher.before_commit()
        page = self.report.write(applied, titles, retired)

        def accept() -> Applied:
            job.resolver.commit(applied)
            self.report.accept(page)
            self.traces.accept()
            if self.results:
                self.results.accept()
            return applied

        return accept

    def _due(self, plan: Plan, may_put_off: bool) -> tuple[Plan, list[Action]]:
        """The plan without the rows that have to wait, and the actions whose records to delete now."""
        if indexes := self.storage.unique_indexes:
            plan = handovers.with_wishes(plan, indexes)
            plan = self.schedule.put_off(plan) if may_put_off else plan
        plan, doomed = checking.to_delete(self.job, plan)
        return self.schedule.put_off_deletions(plan, doomed) if may_put_off else (plan, doomed)

    def _meanwhile(self, waiting: Waiting, applied: Applied) -> None:
        """What can be done while the database checks the chunk's constraints."""
        self.ahead.start()
        # The next chunk is likely to be like this one. If that writes, this wait is the longer one.
        self.ahead.at_look_ups = not any(applied.written.values())
        if self.results:
            self.results.report(applied, {}, self.holding.titles(applied, waiting), ())
        self.traces.prepare(applied)

    def _fields_to_read(self) -> dict[str, list[str]]:
        """Of the records that are found. Where instances are made of them, that is all."""
        job, root = self.job, self.job.schema.level
        if not self.storage.exact or job.preview or job.reports or job.hooks.deletes or has_clean(root.model):
            return {}
        if job.feed and has_own_delete(root.model):  # a returning id restores whatever that has set
            return {}
        names = {label: set[str | None]() for label in job.context.keysets}
        names[root.entity.label].update(
            job.context.retire, *(one.names for one in self.storage.unique_indexes)
        )
        for level in job.context.levels:
            ends = (
                link.through_fields[0].target_field.name if link.many else name
                for name, link in level.links.items()
            )
            names[level.entity.label].update(level.columns, ends, [level.target])
        fields = {
            label: keys.entity.model._meta.concrete_fields for label, keys in job.context.keysets.items()
        }
        return {
            label: [f.name for f in fields[label] if f.name in names[label] or getattr(f, "auto_now", False)]
            for label in fields
        }
