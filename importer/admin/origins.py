"""Where a record's values came from, for its page."""

from collections import defaultdict
from typing import Any

from django.contrib.admin.utils import flatten_fieldsets
from django.db.models import Model

from importer.admin import pages, visible
from importer.provenance import FieldOrigin, provenance
from linking import db
from linking.admin import Viewer

MOST_MEMBERS = 20  # of a to-many field


def origins(viewer: Viewer, record: Model) -> list[dict[str, Any]]:
    """Nothing, unless an import or a merge had a part. A run that the viewer may not see stays unnamed."""
    model = type(record)
    by_field = defaultdict(list)
    for origin in provenance(model, record.pk):
        if origin.kind != "unknown":
            by_field[origin.field].append(origin)
    if not by_field:
        return []
    numbers = {origin.run for found in by_field.values() for origin in found if origin.run}
    seen = set(visible.runs(viewer).filter(pk__in=numbers).values_list("pk", flat=True))
    shown = _shown_fields(viewer, record)
    return [
        {
            "label": pages.field_label(model, name),
            "value": value,
            "origin": origin,
            "url": viewer.url("importer_run_change", origin.run) if origin.run in seen else "",
        }
        for name, found in by_field.items()
        if name in shown
        for origin, value in _named(model, name, found[:MOST_MEMBERS])
    ]


def _shown_fields(viewer: Viewer, record: Model) -> set[str]:
    """A field that the admin leaves off the page must not appear here."""
    model_admin: Any = viewer.model_admin(type(record))
    return set(map(str, flatten_fieldsets(model_admin.get_fieldsets(viewer.request, record))))


def _named(model: type[Model], name: str, found: list[FieldOrigin]) -> list[tuple[FieldOrigin, Any]]:
    field: Any = model._meta.get_field(name)
    names = dict(field.flatchoices)
    if field.is_relation:
        target = "pk" if field.many_to_many else field.target_field.attname
        records = db.rows_of(field.related_model).filter(**{f"{target}__in": [o.value for o in found]})
        names = {getattr(record, target): str(record) for record in records}
    return [(origin, names.get(origin.value, origin.value) if names else origin.value) for origin in found]
