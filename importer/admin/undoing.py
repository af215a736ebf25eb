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
from importer.admin import access, pages, report
from importer.models import REHEARSAL, Run
from linking import db, jobs
from linking.admin import Viewer, kept, records, visible
from linking.errors import Refused
from linking.history import journal
from linking.messages import msg, nmsg, noop
from linking.review.wording import would_settle_lines

CHECK_LASTS = timedelta(minutes=1)
EFFECTS = {
    "created": _("Delete the %(records)s that it created"),
    "changed": _("Restore the old values of %(records)s"),
    "deleted": _("Bring back the %(records)s that it deleted"),
}


class UndoAccess(access.AdminAccess):
    """The limits of the user who asked for an undo, as they are when a worker takes it up."""

    def gone(self, what: str) -> str:
        return msg("%(what)s that asked for it is gone.", what=what)

    def check(self) -> None:
        is_visible = access.runs(self.viewer).filter(pk=self.run.pk).exists()
        if not is_visible or _refusal(self.viewer, self.run):
            raise Refused(msg("%(name)s may no longer undo this import.", name=self.viewer.name))


def _refusal(viewer: Viewer, run: Run) -> str:
    """Why the viewer may not undo the run, or ""."""
    needs = [(action, model) for model, action in undo.needs(run)]
    if not (access.is_own(viewer, run) or all(viewer.sees_all(model) for _, model in needs)):
        return msg("This import may have reached records that you cannot see, so someone else must undo it.")
    return viewer.missing_permissions(
        needs, noop("To undo this import, you need permission to %(permissions)s.")
    )


def offer(viewer: Viewer, run: Run) -> dict[str, Any]:
    """For the run's page: whether it has the button, or what the viewer lacks for that."""
    if undo.obstacle(run):
        return {}
    lacks = _refusal(viewer, run)
    return {"undo_lacks": lacks, "may_undo": not lacks and (run.held or journal.pages_of(run.cause).exists())}


def page(viewer: Viewer, run: Run) -> HttpResponse:
    if _refusal(viewer, run):
        raise PermissionDenied
    obstacle = undo.obstacle(run)
    if viewer.request.method != "POST":
        context = {"obstacle": obstacle} if obstacle else _preview(viewer, run)
        title = msg("Undo run %(run)s?", run=run.pk)
        return pages.render_run(viewer, run, "undo", None, title=title, **context)
    if obstacle:
        raise Refused(obstacle)
    if "rehearse" in viewer.request.POST:
        tasks.enqueue_rehearsal(run)
        return HttpResponseRedirect(f"{viewer.request.path}?checked")
    pages.log(viewer, run, msg("Asked to undo the run."))
    its_admin = viewer.model_admin(access.model_of(run) or Run)  # a command may import a model that has none
    tasks.enqueue_undo(run, viewer.name, UndoAccess.describe(viewer, its_admin.model if its_admin else Run))
    return pages.to_run(viewer, run)


def _preview(viewer: Viewer, run: Run) -> dict[str, Any]:
    # Any edit can outdate a check's result, so only the page that has just asked for it shows that.
    checks = jobs.background(REHEARSAL, [run.pk]).exclude(finished_at__lt=timezone.now() - CHECK_LASTS)
    check = checks.first() if "checked" in viewer.request.GET else None
    found = (check and check.result) or {}
    needless = found.get("needless")
    settling = db.filter_in(visible.questions(viewer), "pk", needless).count() if needless else 0
    return {
        "effects": list(_effects(viewer, run)),
        "relying": undo.relying_on(run, access.runs(viewer)).count(),
        "job": check,
        "notes": kept.describe(viewer, found.get("first", [])),
        "settling": would_settle_lines(settling),
    }


def _effects(viewer: Viewer, run: Run) -> Iterator[dict[str, str]]:
    """Each leads to the tab of the run's page that lists its values, if there is one."""
    models = undo.models_of(run.cause)
    found = report.journal_pages(run).filter(entity__in=models)
    sizes = found.filter(done__in=EFFECTS).values_list("entity", "done")
    sizes = sizes.annotate(size=Sum(report.SIZE), first=Min("link"))
    for label, kind, count, link in sizes.order_by("-done", "-size"):
        is_listed = kind in report.JOURNALLED and viewer.may("view", models[label])
        tab = report.tab_name(kind, link) if is_listed else ""
        yield {"text": EFFECTS[kind] % {"records": records.counted(count, models[label])}, "tab": tab}
    if run.retired and not found.filter(done="deleted").exists() and (model := access.model_of(run)):
        text = msg("Restore the %(records)s that it retired", records=records.counted(run.retired, model))
        yield {"text": text, "tab": report.RETIRING if found.filter(done=report.RETIRING).exists() else ""}
    if run.held:
        yield {"text": nmsg("Discard %(count)s held row", "Discard %(count)s held rows", run.held)}
