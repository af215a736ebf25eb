"""The admin's Export for a ``LinkedResource``."""

from collections.abc import AsyncIterator
from tempfile import TemporaryFile
from typing import IO, Any

from django.core.exceptions import PermissionDenied
from django.core.handlers.asgi import ASGIRequest
from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseBase
from django.utils.http import content_disposition_header
from import_export.admin import ImportExportMixin
from import_export.formats.base_formats import CSV, JSON, TSV, XLSX
from import_export.forms import SelectableFieldsExportForm
from import_export.signals import post_export

from importer import exports
from importer.resources import LinkedResource
from linking.admin import Viewer
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.tables.behaviour import overrides

MOST_IN_MEMORY = 1 << 20  # bytes
BLOCK = 1 << 16


class ExportingMixin(ImportExportMixin):  # type: ignore[misc]
    export_references = True
    """Whether exports have the column by which an edited row finds its record again."""

    def get_export_data(self, file_format: Any, request: HttpRequest, queryset: Any, **kwargs: Any) -> Any:
        kwargs["encoding"] = _encoding(file_format, kwargs.get("encoding"))
        return super().get_export_data(file_format, request, queryset, **kwargs)

    def get_data_for_export(self, request: HttpRequest, queryset: Any, **kwargs: Any) -> Any:
        if issubclass(self.choose_export_resource_class(kwargs.get("export_form"), request), LinkedResource):
            kwargs |= self._export_options(request)
        return super().get_data_for_export(request, queryset, **kwargs)

    def init_request_context_data(self, request: HttpRequest, form: Any) -> dict[str, Any]:
        """The form neither lists nor offers the columns that the file would leave out."""
        context: dict[str, Any] = super().init_request_context_data(request, form)
        may_follow = self._export_options(request)["may_follow"]
        kinds = self.get_export_resource_classes(request)
        for kind, (_, columns) in zip(kinds, context["fields_list"], strict=True):
            if issubclass(kind, LinkedResource):
                resource = kind(**self.get_export_resource_kwargs(request))
                unseen = resource._unseen_columns(may_follow)
                columns[:] = [column for column in columns if column not in unseen]
                if isinstance(form, SelectableFieldsExportForm):
                    _drop_boxes(
                        form, kind, [n for n, f in resource.fields.items() if f.column_name in unseen]
                    )
        return context

    def _export_options(self, request: HttpRequest) -> dict[str, Any]:
        viewer = Viewer.of(request, self.admin_site)

        def may_follow(owner: Any, model: Any) -> bool:
            """A shared record's links lead to all tenants."""
            return viewer.may("view", model) and bool(
                entity_or_plain(owner).scope or not viewer.scope_text(model)
            )

        return {"may_follow": may_follow, "references": self.export_references}

    def _do_file_export(
        self, file_format: Any, request: HttpRequest, queryset: Any, export_form: Any = None
    ) -> HttpResponseBase:
        """The file is written whole before it is sent, so that a failure never passes for a short export."""
        kind = self.choose_export_resource_class(export_form, request)
        if not self._can_stream(kind, file_format):
            return super()._do_file_export(file_format, request, queryset, export_form)  # type: ignore[no-any-return]
        if not self.has_export_permission(request):
            raise PermissionDenied
        encoding = _encoding(file_format, self.to_encoding)
        kwargs = {
            "force_native_type": file_format.is_binary(),
            "encoding": encoding,
            "export_form": export_form,
        }
        kwargs |= self._export_options(request)
        resource = kind(**self.get_export_resource_kwargs(request, **kwargs))
        kwargs["export_fields"] = self.get_export_resource_fields_from_form(export_form)
        _, headers, batches = resource.export_in_batches(queryset, kwargs)
        file = TemporaryFile()  # noqa: SIM115 (the response closes it)
        try:
            exports.write(file, file_format.get_title(), headers, batches, resource.text_columns(), encoding)
        except BaseException as error:
            file.close()
            if isinstance(error, Refused):
                raise ValueError(error) from error  # which the form shows
            raise
        response = _response(request, file, file_format.get_content_type())
        name = self.get_export_filename(request, queryset, file_format)
        response["Content-Disposition"] = str(content_disposition_header(True, name))
        post_export.send(sender=None, model=self.model)
        return response

    def _can_stream(self, kind: type, file_format: Any) -> bool:
        """Not if a project's own method is handed the whole dataset or file."""
        return (
            type(file_format) in (CSV, TSV, JSON, XLSX)
            and issubclass(kind, LinkedResource)
            and not any(overrides(kind, LinkedResource, name) for name in ("export", "after_export"))
            and not any(
                overrides(type(self), ExportingMixin, name)
                for name in ("get_export_data", "get_data_for_export")
            )
        )


def _drop_boxes(form: Any, kind: type, names: list[str]) -> None:
    """Take the tick boxes of these fields of a resource out of the form."""
    for name in names:
        form.fields.pop(form.create_boolean_field_name(kind, name), None)
    for first in [box for box in form.resource_fields[kind.__name__] if box in form.fields][:1]:
        form.fields[first].initial_field = True  # the list's heading goes with it


def _encoding(file_format: Any, chosen: str | None) -> str | None:
    """Without a byte order mark, Excel misreads UTF-8. An admin's ``to_encoding`` comes first."""
    return chosen or ("utf-8-sig" if isinstance(file_format, CSV | TSV) else None)


def _response(request: HttpRequest, file: IO[bytes], content_type: str) -> HttpResponseBase:
    size = file.tell()
    file.seek(0)
    if size <= MOST_IN_MEMORY:
        with file:
            return HttpResponse(file.read(), content_type=content_type)
    response = FileResponse(file, content_type=content_type)
    response.block_size = BLOCK
    if isinstance(request, ASGIRequest):  # where Django would first read a plain iterator to its end
        response.streaming_content = _blocks(file)
    return response


async def _blocks(file: IO[bytes]) -> AsyncIterator[bytes]:
    while block := file.read(BLOCK):
        yield block
