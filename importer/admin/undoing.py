"""The undo page, and what an undo keeps. The page only counts the journal: a worker finds out the rest."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Min, Sum
from django.http import HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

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
from linking.messages import msg, nmsg
from linking.models import BackgroundJob

CHECK_LASTS = timedelta(minutes=1)
EFFECTS = {
    "created": _("Delete the %(records)s that it created"),
    "changed": _("Restore the old values of %(records)s"),
    "deleted": _("Bring back the %(records)s that it deleted"),
}


class UndoAccess(AdminAccess):
    """The limits of the user who asked for an undo, as they are when a worker takes it up."""

    def gone(self, what: str) -> str:
        return msg("%(what)s that asked for it is gone.", what=what)

    def check(self) -> None:
        is_visible = visible.runs(self.viewer).filter(pk=self.run.pk).exists()
        if not (is_visible and _is_allowed(self.viewer, self.run)):
            raise Refused(msg("%(name)s may no longer undo this import.", name=self.viewer.name))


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
    if lacking := viewer.lacks((action, model) for model, action in undo.needs(run)):
        return msg("To undo this import, you need permission to %(permissions)s.", permissions=lacking)
    return msg("This import may have reached records that you cannot see, so someone else must undo it.")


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
        return pages.render_run(
            viewer, run, "undo", None, title=msg("Undo run %(run)s?", run=run.pk), **context
        )
    if obstacle:
        raise Refused(obstacle)
    if UndoForm(viewer.request.POST).values()["rehearse"]:
        tasks.enqueue_rehearsal(run)
        return HttpResponseRedirect(f"{viewer.request.path}?checked")
    pages.log(viewer, run, msg("Asked to undo the run."))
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
        yield {"text": EFFECTS[kind] % {"records": counted(count, models[label])}, "tab": tab}
    if run.held:
        yield {"text": nmsg("Discard %(count)s held row", "Discard %(count)s held rows", run.held)}
