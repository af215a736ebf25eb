"""The runs that a viewer may see, and the scope that they import into."""

from collections.abc import Iterable
from typing import Any

from django.apps import apps
from django.db.models import Exists, Model, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast

from importer.models import UNDO, Run
from linking import db, jobs
from linking.admin import Viewer
from linking.admin.access import any_of
from linking.entities import Entity, entity_or_plain


def importable(viewer: Viewer) -> list[type[Model]]:
    """The models whose admin has ``LinkedImportMixin``, and lets the viewer import."""
    admins: Iterable[Any] = viewer.site._registry.values()
    ours = (admin for admin in admins if hasattr(admin, "restore_import_request"))
    return [admin.model for admin in ours if admin.has_import_permission(viewer.request)]


def runs(viewer: Viewer) -> QuerySet[Run]:
    """A run shows its file's contents, so it takes what importing takes. A preview is the uploader's."""
    own = Q(access__user=str(viewer.user.pk))
    found = db.rows_of(Run).filter(Q(options__dry_run=False) | (own & Q(draft__isnull=False)))
    if viewer.user.is_superuser and viewer.user.is_active and not viewer.is_tenant:
        return found
    return found.filter(any_of(_of(viewer, model, own) for model in importable(viewer)))


def followed(viewer: Viewer) -> QuerySet[Any]:
    """The same runs, each with ``is_stalled`` and ``is_undoing``."""
    undoing = jobs.background(UNDO).filter(subject=Cast(OuterRef("pk"), TextField()), state__in=Run.ACTIVE)
    return runs(viewer).annotate(is_stalled=Run.stalled(), is_undoing=Exists(undoing))


def listed(viewer: Viewer) -> QuerySet[Any]:
    """A confirmed preview only leads on to its run."""
    return followed(viewer).filter(draft__confirmed=None)


def _of(viewer: Viewer, model: type[Model], own: Q) -> Q:
    related = (f.related_model for f in (*model._meta.fields, *model._meta.many_to_many) if f.related_model)
    entities = scoped([model, *related])
    scope = scope_of(viewer, model, entities)
    if scope is not None:
        where = Q(scope__in={entity.scope_text(scope) for entity in entities}) | (Q(scope="") & own)
    elif viewer.user.is_superuser:
        where = Q()
    else:  # a model that tenants share has all their files
        where = Q(scope="") & own if viewer.is_tenant else Q(scope="")
    whose = Q() if viewer.user.is_superuser or viewer.sees_all(model) else own
    return Q(entity=entity_or_plain(model).label) & where & whose


def scoped(models: Iterable[type[Model]]) -> list[Entity]:
    return [entity for entity in map(entity_or_plain, models) if entity.scope]


def scope_of(viewer: Viewer, model: type[Model], entities: list[Entity]) -> Any:
    """The tenant that the model's admin names, or else the admin of a scoped entity that it links to."""
    scopes = (viewer.scope(m) for m in (model, *(entity.model for entity in entities)) if entities)
    return next((scope for scope in scopes if scope is not None), None)


def model_of(run: Run) -> type[Model] | None:
    """None if the project no longer has it."""
    try:
        return apps.get_model(run.access.get("model") or run.entity)
    except LookupError:
        return None
