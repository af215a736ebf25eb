"""A run that was cut short: saying what it has stored, and queueing it again."""

from contextlib import suppress

from django.db import Error
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from importer.models import Run, Source
from importer.options import Options
from linking import jobs
from linking.errors import Busy
from linking.failures import describe_error, is_interrupt
from linking.messages import msg, nmsg

State = Run.State


def requeue(run: Run) -> bool:
    """Let a worker take up a run from its checkpoint, if it is stopped, failed or stalled.

    False also for a run without uploads, such as a command's: repeating the command finishes that.
    """
    return jobs.change(
        _resumable(run), state=State.QUEUED, worker=None, cancel_requested=False, finished_at=None
    )


def is_resumable(run: Run) -> bool:
    return _resumable(run).exists()


def _resumable(run: Run) -> QuerySet[Run]:
    ended = Q(state__in=[State.STOPPED, State.FAILED], rolled_back=False) | Run.stalled()
    lacks_file = Exists(Source.objects.filter(run=OuterRef("pk"), upload=""))
    return jobs.row_of(run).filter(ended, ~lacks_file, pruned_at=None)


def close_after(run: Run, error: BaseException) -> str:
    """End the run, and say what it has stored. Only the database knows whether a last commit got through."""
    if run.dry_run:
        with suppress(Error):
            jobs.reconnect()
            jobs.row_of(run).delete()
        return msg("Nothing was stored.")
    try:
        jobs.reconnect()
        unended = jobs.row_of(run).filter(state__in=[State.QUEUED, State.RUNNING])
        state = jobs.state_after(error)
        jobs.change(unended, state=state, finished_at=Now(), **jobs.error_fields(run, describe_error(error)))
        run.refresh_from_db()
    except Error:
        return _unknown(run)
    return _known(run, may_pass=isinstance(error, Busy | Error) or is_interrupt(error))


def _known(run: Run, *, may_pass: bool) -> str:
    """``may_pass``: the fault is of a kind that the same command may not meet again."""
    if run.state == State.DONE:
        return msg("Run %(run)s had finished, and is stored.", run=run.pk)
    if run.state == State.UNDONE:
        return msg("Run %(run)s has been undone.", run=run.pk)
    if run.rolled_back or not run.rows:
        return msg("Nothing was stored. Repeat the command.") if may_pass else msg("Nothing was stored.")
    done = nmsg(
        "Run %(run)s is stored as far as it got: %(count)s row.",
        "Run %(run)s is stored as far as it got: %(count)s rows.",
        run.rows,
        run=run.pk,
    )
    advice = (
        msg("Repeat the command to finish.")
        if may_pass
        else msg("Mend the cause, and repeat the command to finish.")
    )
    return f"{done} {advice}"


def _unknown(run: Run) -> str:
    options = Options.load(run.options)
    if options.on_existing == "create":
        return msg(
            "Run %(run)s is stored whole or not at all. A rerun would insert it again, so check first.",
            run=run.pk,
        )
    if options.atomic:
        return msg(
            "Run %(run)s is stored whole or not at all. Repeat the command when the database is back.",
            run=run.pk,
        )
    return msg(
        "Run %(run)s keeps the chunks that it committed. Repeat the command when the database is back.",
        run=run.pk,
    )
