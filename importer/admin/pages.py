"""What all the import pages share."""

from collections.abc import Iterable
from typing import Any

from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import Model
from django.http import HttpResponseRedirect, StreamingHttpResponse
from django.template.response import TemplateResponse
from django.utils.http import content_disposition_header

from importer.admin import visible, wording
from importer.models import Run
from linking.admin import Viewer
from linking.admin.history import log as log_entries

STEPS = ("Upload", "Columns", "Preview", "Run", "Result")


def render(viewer: Viewer, template: str, step: str | None, **context: Any) -> TemplateResponse:
    viewer.request.current_app = viewer.site.name
    shared = {"steps": STEPS, "step": STEPS.index(step) + 1 if step else None}
    return TemplateResponse(
        viewer.request,
        f"importer/{template}.html",
        viewer.site.each_context(viewer.request) | shared | context,
    )


def render_run(viewer: Viewer, run: Run, template: str, step: str | None, **context: Any) -> TemplateResponse:
    model = visible.model_of(run)
    about = {
        "run": run,
        "title": f"Import {wording.plural_name(model)}"
        if run.dry_run
        else f"Run {run.pk}: {wording.plural_name(model)}",
        "files": file_names(run),
        "phase": wording.phase(run),
        "phase_name": wording.PHASES[wording.phase(run)],
        "upload_url": model_url(viewer, model, "import"),
    }
    return render(viewer, template, step if "site" in run.access else None, **about | context)


def file_names(run: Run) -> str:
    return ", ".join(source.name for source in run.sources.all())


def to_run(viewer: Viewer, run: Run, page: str = "change") -> HttpResponseRedirect:
    return HttpResponseRedirect(viewer.url(f"importer_run_{page}", run.pk))


def model_url(viewer: Viewer, model: type[Model] | None, page: str) -> str:
    model_admin = viewer.model_admin(model) if model else None
    return (
        viewer.url(f"{model_admin.opts.app_label}_{model_admin.opts.model_name}_{page}")
        if model_admin
        else ""
    )


def download(name: str, lines: Iterable[str]) -> StreamingHttpResponse:
    """With a byte order mark, without which Excel misreads UTF-8."""
    response = StreamingHttpResponse(
        (text for part in (["\ufeff"], lines) for text in part), content_type="text/csv; charset=utf-8"
    )
    response["Content-Disposition"] = str(content_disposition_header(True, name))
    return response


def log(viewer: Viewer, run: Run, message: str, flag: int = CHANGE) -> None:
    """One entry for a run: its journal has the records."""
    log_entries(viewer, [(run.pk, f"Import of {file_names(run)}")], Run, message, flag)


def history(run: Run) -> list[LogEntry]:
    entries = LogEntry.objects.filter(
        content_type=ContentType.objects.get_for_model(Run), object_id=str(run.pk)
    )
    return list(entries.select_related("user").order_by("-pk")[:20])[::-1]
