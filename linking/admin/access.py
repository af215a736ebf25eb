"""What one request may see and do. Whatever no ``ModelAdmin`` or permission grants is closed."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.options import get_content_type_for_model
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import NoReverseMatch, reverse
from django.utils.html import format_html

from linking import db, permissions
from linking.entities import Entity, entity_or_plain
from linking.languages import in_site_language
from linking.messages import msg, noop
from linking.values import concrete

NEEDS = noop("This needs permission to %(permissions)s.")

F = TypeVar("F", bound=Callable[..., Any])


def once_per_request(function: F) -> F:
    """Cache a function's results on the ``Viewer`` that is its first argument."""

    @wraps(function)
    def cached(viewer: "Viewer", *args: Any) -> Any:
        if (key := (function, *args)) not in viewer.cache:
            viewer.cache[key] = function(viewer, *args)
        return viewer.cache[key]

    return cast("F", cached)


class Viewer:
    """A request on one admin site. It needs only ``request.user``, unless a ``ModelAdmin`` reads more::

    viewer = Viewer(request, self.admin_site)
    viewer.require(Company, "change", "delete")
    companies = viewer.records(Company)
    """

    def __init__(self, request: HttpRequest, site: admin.AdminSite | None = None) -> None:
        self.request, self.site = request, site or admin.site
        self.user: Any = request.user
        self.cache: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def of(cls, request: HttpRequest, site: admin.AdminSite | None = None) -> "Viewer":
        """The same one throughout a request, so that each hook is asked once."""
        viewers: dict[str, Viewer] = vars(request).setdefault("_linking_viewers", {})
        viewer = cls(request, site)
        return viewers.setdefault(viewer.site.name, viewer)

    @property
    def name(self) -> str:
        """What goes into ``started_by``, ``answered_by`` and the like."""
        return str(self.user.get_username())

    @once_per_request
    def model_admin(self, model: type[Model]) -> "admin.ModelAdmin[Any] | None":
        """The model's own on this site, or else that of a proxy of it."""
        proxies = (
            registered for registered in self.site._registry if concrete(registered) is concrete(model)
        )
        found = model if self.site.is_registered(model) else next(proxies, None)
        return self.site.get_model_admin(found) if found else None

    def may(self, action: str, model: type[Model], record: Model | None = None) -> bool:
        """``action`` is view, add, change or delete. A model with no admin goes by Django's permissions."""
        return self._may_any(action, model) if record is None else self._may(action, model, record)

    @once_per_request
    def _may_any(self, action: str, model: type[Model]) -> bool:
        return self._may(action, model, None)

    def _may(self, action: str, model: type[Model], record: Model | None) -> bool:
        if not (self.user.is_active and self.user.is_staff) or self.lacks_scope(model):
            return False
        if model_admin := self.model_admin(model):
            check = getattr(model_admin, f"has_{'view_or_change' if action == 'view' else action}_permission")
            return bool(check(self.request) if action == "add" else check(self.request, record))
        return permissions.has(self.user, action, model)

    def may_all(self, model: type[Model], *actions: str, record: Model | None = None) -> bool:
        return all(self.may(action, model, record) for action in actions)

    def require(self, model: type[Model], *actions: str, record: Model | None = None) -> None:
        if not self.may_all(model, *actions, record=record):
            raise PermissionDenied

    def missing_permissions(self, needs: Iterable[tuple[str, type[Model]]], sentence: str = NEEDS) -> str:
        """A sentence that names those of the actions on models that are not allowed. "" if all are."""
        missing = [need for need in needs if not self.may(*need)]
        return msg(sentence, permissions=permissions.in_words(missing)) if missing else ""

    def asker(self, needs: Iterable[permissions.Need]) -> dict[str, Any]:
        """The arguments by which a worker checks the user again. A proxy's admin goes by its own codes."""
        named = ((action, getattr(self.model_admin(model), "model", model)) for action, model in needs)
        return permissions.asker(self.user, named, self.site.name)

    def scope(self, model: type[Model]) -> Any:
        """What the model's ``get_linking_scope`` gives, or else its parent's: a tenant, its id, or None."""
        return self.scope_under(self.model_admin(model), model)

    @once_per_request
    def scope_under(self, model_admin: Any, model: type[Model]) -> Any:
        """The same for any admin of the model, registered or not."""
        hook = getattr(model_admin, "get_linking_scope", None)
        if hook and (own := hook(self.request)) is not None:
            return own
        entity = entity_or_plain(model)
        if entity.parent:
            return self.scope(entity.parent.related_model)
        base = entity.scope_field.model if entity.scope else entity.model  # of a multi-table child
        return None if concrete(base) is entity.model else self.scope(base)

    def scope_text(self, model: type[Model]) -> str | None:
        """The scope as questions and merges store it. None if the model or the request has none."""
        entity, scope = entity_or_plain(model), self.scope(model)
        return entity.scope_text(scope) if entity.scope and scope is not None else None

    def lacks_scope(self, model: type[Model]) -> bool:
        """Without a scope, only a superuser reaches a scoped entity."""
        return bool(entity_or_plain(model).scope) and self.scope(model) is None and not self.user.is_superuser

    def records(self, model: type[Model]) -> QuerySet[Any]:
        """The ``ModelAdmin``'s queryset, within the scope. It checks no permission: see ``may``."""
        model_admin = self.model_admin(model)
        records = model_admin.get_queryset(self.request) if model_admin else model._default_manager.all()
        return within_scope(records.using(db.alias()), self.scope(model), self.user)

    @once_per_request
    def sees_all(self, model: type[Model]) -> bool:
        """Whether the ``ModelAdmin``'s queryset leaves out nothing that is in the scope."""
        whole = within_scope(model._default_manager.all(), self.scope(model), self.user).query.where
        where = self.records(model).query.where
        return where.connector == whole.connector and all(part in whole.children for part in where.children)

    @cached_property
    def is_tenant(self) -> bool:
        """Whether any ``ModelAdmin`` of the site confines the request to a scope."""
        return any(self.scope(model) is not None for model in self.site._registry)

    def in_scope(self, entity: Entity) -> Q:
        """Filters a table that has the columns ``entity`` and ``scope``."""
        scope = self.scope_text(entity.model)
        return Q(entity=entity.label) if scope is None else Q(entity=entity.label, scope=scope)

    def url(self, name: str, *args: Any, **query: Any) -> str:
        """An admin URL on this site with a query string, or "" if it has none of that name."""
        try:
            return reverse(f"{self.site.name}:{name}", args=args, query=query)
        except NoReverseMatch:
            return ""

    def model_url(self, model: type[Model] | None, page: str, *args: Any, **query: Any) -> str:
        """A page of the model's admin, such as ``changelist``, or "" if it has none."""
        its = self.model_admin(model) if model else None
        return self.url(f"{its.opts.app_label}_{its.opts.model_name}_{page}", *args, **query) if its else ""

    def record_url(self, model: type[Model], pk: Any) -> str:
        return self.model_url(model, "change", quote(str(pk)))

    def link(self, record: Model | None) -> dict[str, Any]:
        """The ``member`` of ``record.html``."""
        return {"record": record, "url": self.record_url(type(record), record.pk) if record else ""}

    def redirect(self, name: str, *args: Any, **query: Any) -> HttpResponseRedirect:
        return HttpResponseRedirect(self.url(name, *args, **query))

    def render(self, template: str, title: str, **context: Any) -> TemplateResponse:
        self.request.current_app = self.site.name
        context = self.site.each_context(self.request) | context | {"title": title}
        return TemplateResponse(self.request, template, context)

    def tell(self, text: str, level: int = messages.SUCCESS) -> None:
        """Show a message on the next page."""
        if text[:1].islower():  # it starts with a name, whose first letter the admin would capitalise
            text = format_html("<span>{}</span>", text)
        messages.add_message(self.request, level, text)

    def warn(self, text: str) -> None:
        self.tell(text, messages.WARNING)

    def log(self, model: type[Model], names: Mapping[Any, Any], text: str, flag: int = CHANGE) -> None:
        """Write to the admin's history. ``names`` has, by id, what to list each entry under."""
        its_admin = self.model_admin(model)
        shared = {
            "user_id": self.user.pk,
            "content_type": get_content_type_for_model(its_admin.model if its_admin else model),
            "action_flag": flag,
            "change_message": in_site_language(text),
        }
        made = (LogEntry(object_id=str(pk), object_repr=str(names[pk])[:200], **shared) for pk in names)
        LogEntry.objects.bulk_create(made, batch_size=5000)

    def log_records(self, records: list[Model], text: str, flag: int = CHANGE) -> None:
        self.log(type(records[0]), {record.pk: record for record in records}, text, flag)


def within_scope(records: QuerySet[Any], scope: Any, user: Any) -> QuerySet[Any]:
    """With no scope, a superuser has every record of a scoped entity, and anyone else has none."""
    entity = entity_or_plain(records.model)
    if not entity.scope or permissions.has_every_tenant(user, scope):
        return records
    return records.none() if scope is None else records.filter(**{entity.scope: entity.scope_text(scope)})


def any_of(conditions: Iterable[Q]) -> Q:
    """With no condition, nothing passes."""
    return Q(Q(pk__in=[]), *conditions, _connector=Q.OR)
