"""The runs that a person may see and start, and their limits as these apply away from their request."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from django.contrib.admin.sites import AdminSite
from django.db.models import Exists, Model, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast

from importer.access import Access
from importer.models import UNDO, Run
from linking import db, jobs, permissions
from linking.admin import tenants
from linking.admin.access import Viewer, any_of, once_per_request
from linking.admin.visible import sees_others
from linking.entities import Entity, entity_or_plain, installed_models
from linking.errors import Refused
from linking.messages import msg


@once_per_request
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


def with_status(viewer: Viewer) -> QuerySet[Any]:
    """The same runs, each with ``is_stalled`` and ``is_undoing``."""
    undoing = jobs.background(UNDO).filter(subject=Cast(OuterRef("pk"), TextField()), state__in=Run.ACTIVE)
    return runs(viewer).annotate(is_stalled=Run.stalled(), is_undoing=Exists(undoing))


def listed(viewer: Viewer) -> QuerySet[Any]:
    """A confirmed preview only leads on to its run."""
    return with_status(viewer).filter(draft__confirmed=None)


@once_per_request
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


def may_use_feeds(viewer: Viewer, model: type[Model]) -> bool:
    """A feed's ids and its snapshots span a model and scope, so they are for those who see all of that."""
    return sees_others(viewer, entity_or_plain(model))


def tenant_name(viewer: Viewer, run: Run) -> str:
    """The name of the run's scope. It is "" if it has none, or if the viewer is a tenant's staff."""
    if viewer.is_tenant or not run.scope:
        return ""
    entity = _scoping(run)
    return tenants.name(viewer, entity.model, run.scope) if entity else run.scope


def whose(viewer: Viewer, run: Run) -> str:
    """The same with what a tenant is called, such as "Shop: North"."""
    name = tenant_name(viewer, run)
    return tenants.whose(viewer, entity, run.scope) if name and (entity := _scoping(run)) else name


def _scoping(run: Run) -> Entity | None:
    """The nearest scoped entity, which tells what the run's scope is the id of."""
    model = model_of(run)
    return next(iter(scoped(_reachable(model))), None) if model else None


def scoped(models: Iterable[type[Model]]) -> list[Entity]:
    return [entity for entity in map(entity_or_plain, models) if entity.scope]


def scope_of(viewer: Viewer, model: type[Model], entities: list[Entity]) -> Any:
    """The tenant that the model's admin names, or else the admin of a scoped entity that it links to."""
    scopes = (viewer.scope(m) for m in (model, *(entity.model for entity in entities)) if entities)
    return next((scope for scope in scopes if scope is not None), None)


def model_of(run: Run) -> type[Model] | None:
    """None if the project no longer has it."""
    return installed_models().get(run.access.get("model") or run.entity)


def is_own(viewer: Viewer, run: Run) -> bool:
    return bool(run.access.get("user") == str(viewer.user.pk))


class AdminAccess(Access):
    """The limits of the user who uploaded the file, as they are when the rows are worked on."""

    def gone(self, what: str) -> str:
        return msg(
            "%(what)s that started run %(run)s is gone. Import the file again.", what=what, run=self.run.pk
        )

    @classmethod
    def describe(cls, viewer: Viewer, model: type[Model]) -> dict[str, str]:
        """For ``Run.access``. ``model`` is the one that the ``ModelAdmin`` is registered for."""
        return {
            "class": f"{cls.__module__}.{cls.__name__}",
            "user": str(viewer.user.pk),
            "site": viewer.site.name,
            "model": model._meta.label_lower,
            "admin": _admin_path(viewer.site, model),
        }

    @cached_property
    def model(self) -> type[Model]:
        if (model := installed_models().get(self.who["model"])) is None:
            raise Refused(self.gone(msg("The admin page")))
        return model

    @cached_property
    def viewer(self) -> Viewer:
        user = permissions.stored_user(self.who["user"])
        sites = (site for site in permissions.sites_named(self.who["site"]) if site.is_registered(self.model))
        site = max(sites, key=lambda s: _admin_path(s, self.model) == self.who["admin"], default=None)
        if user is None or site is None:
            raise Refused(self.gone(msg("The account") if user is None else msg("The admin page")))
        request = permissions.request_of(user)
        if restore := getattr(site.get_model_admin(self.model), "restore_import_request", None):
            restore(request, self.run)
        return Viewer(request, site)

    @property
    def is_gone(self) -> bool:
        return permissions.stored_user(self.who["user"]) is None

    def check(self) -> None:
        is_allowed = self.model in importable(self.viewer)
        if self.run.options.get("snapshot") or self.run.options.get("feed"):
            is_allowed = is_allowed and may_use_feeds(self.viewer, self.model)
        if not (is_allowed and runs(self.viewer).filter(pk=self.run.pk).exists()):
            name, nouns = self.viewer.name, self.model._meta.verbose_name_plural
            raise Refused(msg("%(name)s may no longer import these %(nouns)s.", name=name, nouns=nouns))

    def may(self, action: str, model: type[Model]) -> bool:
        return self.viewer.may(action, self._as_registered(model))

    def visible(self, model: type[Model]) -> QuerySet[Any] | None:
        registered = self._as_registered(model)
        if self.viewer.model_admin(registered) is None or self.viewer.sees_all(registered):
            return None  # the run's scope still applies
        return self.viewer.records(registered)

    def hook_arguments(self) -> dict[str, Any]:
        return {"user": self.viewer.user}

    def _as_registered(self, model: type[Model]) -> type[Model]:
        """A file that came through a proxy's admin has that admin's limits."""
        return self.model if model._meta.concrete_model is self.model._meta.concrete_model else model


def _admin_path(site: AdminSite, model: type[Model]) -> str:
    kind = type(site.get_model_admin(model))
    return f"{kind.__module__}.{kind.__qualname__}"
