"""The runs that a viewer may see, and the scope that they import into."""

from collections.abc import Iterable
from typing import Any

from django.apps import apps
from django.db.models import Exists, ForeignKey, Model, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast

from importer.models import UNDO, Run
from linking import db, jobs
from linking.admin import Viewer
from linking.admin.access import any_of
from linking.admin.visible import sees_others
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
    entities = scoped(_reachable(model))
    scope = scope_of(viewer, model, entities)
    if scope is not None:
        where = Q(scope__in={entity.scope_text(scope) for entity in entities}) | (Q(scope="") & own)
    elif viewer.user.is_superuser:
        where = Q()
    else:  # a model that tenants share has all their files
        where = Q(scope="") & own if viewer.is_tenant else Q(scope="")
    whose = Q() if viewer.user.is_superuser or viewer.sees_all(model) else own
    return Q(entity=entity_or_plain(model).label) & where & whose


def _reachable(model: type[Model]) -> list[type[Model]]:
    """The model, and those that links of any depth could lead to, the nearest first."""
    found = [model]
    for one in found:
        related: Any = (field.related_model for field in (*one._meta.fields, *one._meta.many_to_many))
        found += [other for other in dict.fromkeys(related) if other and other not in found]
    return found


def has_whole_feeds(viewer: Viewer, model: type[Model]) -> bool:
    """A feed's ids and its snapshots span a model and scope, so they are for those who see all of that."""
    return sees_others(viewer, entity_or_plain(model))


def tenant_name(run: Run) -> str:
    """The name of the run's scope, or "" if it has none."""
    model = model_of(run)
    for entity in scoped(_reachable(model))[:1] if model and run.scope else ():
        if isinstance(field := entity.scope_field, ForeignKey):
            tenants = db.rows_of(field.related_model).filter(**{field.target_field.name: run.scope})
            return str(tenants.first() or run.scope)
    return run.scope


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
