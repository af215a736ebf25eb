"""The undo page, and what an undo keeps. The page only counts the journal: a worker finds out the rest."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Min, Sum
from django.http import HttpResponse, HttpResponseRedirect
from django.utils import timezone

from importer import tasks, undo
from importer.admin import changes, pages, visible
from importer.admin.access import AdminAccess
from importer.models import REHEARSAL, Run
from linking import jobs
from linking.admin import Viewer, records
from linking.admin.base import ButtonField, PageForm
from linking.admin.records import counted
from linking.errors import Refused
from linking.history import journal
from linking.models import BackgroundJob
from linking.words import plural

CHECK_LASTS = timedelta(minutes=1)
EFFECTS = {
    "created": "Delete the {} that it created",
    "changed": "Restore the old values of {}",
    "deleted": "Bring back the {} that it deleted",
}


class UndoAccess(AdminAccess):
    """The limits of the user who asked for an undo, as they are when a worker takes it up."""

    GONE = "The {what} that asked for it is gone."

    def check(self) -> None:
        is_visible = visible.runs(self.viewer).filter(pk=self.run.pk).exists()
        if not (is_visible and _is_allowed(self.viewer, self.run)):
            raise Refused(f"{self.viewer.name} may no longer undo this import.")


class UndoForm(PageForm):
    rehearse = ButtonField()


def is_offered(viewer: Viewer, run: Run) -> bool:
    return (
        not undo.obstacle(run)
        and _is_allowed(viewer, run)
        and bool(run.held or journal.pages_of(run.cause).exists())
    )


def why_not(viewer: Viewer, run: Run) -> str:
    """What the viewer lacks to undo a run that could be undone, or ""."""
    if undo.obstacle(run) or _is_allowed(viewer, run):
        return ""
    lacking = sorted(f"{do} {pages.plural_name(m)}" for m, do in undo.needs(run) if not viewer.may(do, m))
    if lacking:
        return f"To undo this import, you need permission to {', '.join(lacking)}."
    return "This import may have reached records that you cannot see, so someone else must undo it."


def _is_allowed(viewer: Viewer, run: Run) -> bool:
    """Another's run may have reached linked records that the viewer's queryset leaves out."""
    is_own = run.access.get("user") == str(viewer.user.pk)
    return all(
        viewer.may(action, model) and (is_own or viewer.sees_all(model)) for model, action in undo.needs(run)
    )


def page(viewer: Viewer, run: Run) -> HttpResponse:
    if not _is_allowed(viewer, run):
        raise PermissionDenied
    obstacle = undo.obstacle(run)
    if viewer.request.method != "POST":
        context = {"obstacle": obstacle} if obstacle else _forecast(viewer, run)
        return pages.render_run(viewer, run, "undo", None, title=f"Undo run {run.pk}?", **context)
    if obstacle:
        raise Refused(obstacle)
    if UndoForm(viewer.request.POST).values()["rehearse"]:
        tasks.enqueue_rehearsal(run)
        return HttpResponseRedirect(f"{viewer.request.path}?checked")
    pages.log(viewer, run, "Asked to undo the run.")
    tasks.enqueue_undo(run, viewer.name, _describe(viewer, run))
    return pages.to_run(viewer, run)


def _describe(viewer: Viewer, run: Run) -> dict[str, str]:
    """A command may have imported a model that has no admin."""
    model_admin = viewer.model_admin(visible.model_of(run) or Run)
    return UndoAccess.describe(viewer, model_admin.model if model_admin else Run)


def _fresh_check(viewer: Viewer, run: Run) -> BackgroundJob | None:
    """Any edit can outdate its result, so only the page that has just asked for it shows that."""
    checks = jobs.background(REHEARSAL, [run.pk]).exclude(finished_at__lt=timezone.now() - CHECK_LASTS)
    return checks.first() if "checked" in viewer.request.GET else None


def _forecast(viewer: Viewer, run: Run) -> dict[str, Any]:
    later = visible.runs(viewer).filter(pk__gt=run.pk, entity=run.entity, scope=run.scope, unchanged__gt=0)
    rehearsal = _fresh_check(viewer, run)
    return {
        "effects": list(_effects(viewer, run)),
        "relying": later.filter(undone_at=None, rolled_back=False).count(),
        "job": rehearsal,
        "notes": records.describe_kept(viewer, rehearsal.result["first"])
        if rehearsal and rehearsal.result
        else [],
    }


def _effects(viewer: Viewer, run: Run) -> Iterator[dict[str, str]]:
    """Each leads to the tab of the run's page that lists its values, if there is one."""
    models = undo.models_of(run.cause)
    found = journal.pages_of(run.cause).filter(entity__in=models, kind__in=EFFECTS)
    sizes = found.values_list("entity", "kind").annotate(size=Sum(changes.SIZE), first=Min("link"))
    for label, kind, count, link in sizes.order_by("-kind", "-size"):
        is_listed = kind in changes.TABS and viewer.may("view", models[label])
        tab = changes.tab_name(kind, link) if is_listed else ""
        yield {"text": EFFECTS[kind].format(counted(count, models[label])), "tab": tab}
    if run.held:
        yield {"text": f"Discard {plural(run.held, 'held row')}"}
