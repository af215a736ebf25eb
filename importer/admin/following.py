"""Steps 3 to 5: following a run, and what a person can do to it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.contrib.admin.models import ADDITION
from django.http import (
    HttpResponse,
    HttpResponseNotAllowed,
    HttpResponseRedirect,
    JsonResponse,
    StreamingHttpResponse,
)

from importer import tasks
from importer.admin import pages, report, visible, wording
from importer.models import UNDO, Draft, Run
from importer.runs import control, drafts
from importer.runs.rejects import rejected_rows
from importer.writing import csv_lines
from linking import db, jobs
from linking.admin import Viewer
from linking.errors import Refused

State = Run.State
Action = Callable[[Viewer, Run], HttpResponse]


def post_only(action: Action) -> Action:
    @wraps(action)
    def checked(viewer: Viewer, run: Run) -> HttpResponse:
        return action(viewer, run) if viewer.request.method == "POST" else HttpResponseNotAllowed(["POST"])

    return checked


def show(viewer: Viewer, run: Run) -> HttpResponse:
    """Whichever step the run is at."""
    draft = db.rows_of(Draft).filter(preview=run).defer("sample").first() if run.dry_run else None
    if draft and draft.confirmed:
        return pages.to_run(viewer, draft.confirmed)
    if run.state in Run.ACTIVE or wording.phase(run) == "undoing":
        return _waiting(viewer, run)
    if draft and run.state != State.DONE:
        return pages.to_run(viewer, run, "columns")
    context = report.context(viewer, run)
    if draft:
        return pages.render_run(viewer, run, "preview", "Preview", token=drafts.token(run), **context)
    return pages.render_run(viewer, run, "result", "Result", resumable=_is_resumable(run), **context)


def _waiting(viewer: Viewer, run: Run) -> HttpResponse:
    step = "Run" if not run.dry_run else "Columns" if drafts.needs_sample(run) else "Preview"
    status = _status(run)
    return pages.render_run(
        viewer,
        run,
        "progress",
        None if status["phase"] == "undoing" else step,
        status=status,
        resumable=_is_resumable(run),
    )


def progress(viewer: Viewer, run: Run) -> JsonResponse:
    return JsonResponse(_status(run))


def _status(run: Run) -> dict[str, Any]:
    """The page is loaded again when ``view`` changes."""
    phase = wording.phase(run)
    is_taken = run.state != State.QUEUED
    if phase == "undoing":
        is_taken = not jobs.background(UNDO, [run.pk]).filter(state=State.QUEUED).exists()
    return {
        "phase": phase,
        "taken": is_taken,
        "view": f"{phase} {run.state} {is_taken}",
        "stage": wording.STAGES.get(run.stage or "reading", run.stage),
        "percent": int(run.progress * 100),
        "counts": wording.tally(run),
    }


def _is_resumable(run: Run) -> bool:
    is_undoing = run.state == State.RUNNING and wording.phase(run) == "undoing"
    return not is_undoing and control.is_resumable(run)


@post_only
def confirm(viewer: Viewer, preview: Run) -> HttpResponse:
    run, is_new = drafts.confirm(preview, viewer.request.POST.get("seen", ""))
    if is_new:
        pages.log(viewer, run, "Confirmed the import.", ADDITION)
        tasks.enqueue(run)
    return pages.to_run(viewer, run)


@post_only
def cancel(viewer: Viewer, run: Run) -> HttpResponse:
    if run.state not in Run.ACTIVE:
        messages.warning(viewer.request, "It had ended before it could be cancelled.")
        return pages.to_run(viewer, run)
    control.cancel(run)
    if not run.dry_run:
        pages.log(viewer, run, "Cancelled the run.")
    return pages.to_run(viewer, run)


@post_only
def resume(viewer: Viewer, run: Run) -> HttpResponse:
    if not (_is_resumable(run) and control.requeue(run)):
        raise Refused("This run cannot be resumed now.")
    if not run.dry_run:
        pages.log(viewer, run, "Resumed the run.")
    tasks.enqueue(run)
    return pages.to_run(viewer, run)


@post_only
def discard(viewer: Viewer, run: Run) -> HttpResponse:
    if not run.dry_run:
        raise Refused("Only an upload that is not confirmed can be discarded.")
    drafts.discard(run)
    messages.success(viewer.request, "The upload was deleted. Nothing was imported.")
    return HttpResponseRedirect(
        pages.model_url(viewer, visible.model_of(run), "import") or viewer.url("index")
    )


def rejects(viewer: Viewer, run: Run) -> StreamingHttpResponse:
    name = "rejects-preview.csv" if run.dry_run else f"rejects-run-{run.pk}.csv"
    return pages.download(name, csv_lines(*rejected_rows(run)))
