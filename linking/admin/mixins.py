"""What a project adds to its own ``ModelAdmin``."""

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import get_fields_from_path
from django.core import checks
from django.db import transaction
from django.db.models import BooleanField, DateField, Model, QuerySet
from django.http import HttpRequest, HttpResponseRedirect
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from linking import db, reasons, suggestions, tasks
from linking.admin.access import Viewer, within_scope
from linking.admin.records import MOST_MERGED, count_problem
from linking.checks import scope_faults
from linking.entities import Entity, entity_for, entity_or_plain, find_entity
from linking.messages import msg
from linking.permissions import has_every_tenant
from linking.suggestions.scan import compared_fields

if TYPE_CHECKING:
    Base = admin.ModelAdmin[Any]
else:
    Base = object

ANYWAY = "_add_anyway"
SHOWN = "shown:"  # begins the value of that box


class _ScopedMixin(Base):
    """Keeps the records and the form's choices of a ``ModelAdmin`` or an inline to one tenant."""

    _linking_scope: Callable[[HttpRequest], Any]

    def _scope_of(self, model: type[Model], request: HttpRequest) -> Any:
        """The tenant for a related model: what its own admin says, or else this one."""
        its_own = Viewer.of(request, self.admin_site).scope(model)
        return self._linking_scope(request) if its_own is None else its_own

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return within_scope(super().get_queryset(request), self._linking_scope(request), request.user)

    def get_field_queryset(self, db: str | None, db_field: Any, request: Any) -> QuerySet[Any] | None:
        """A form offers and accepts no other tenant, and none of another tenant's records."""
        choices, related = super().get_field_queryset(db, db_field, request), db_field.related_model
        every = related._default_manager.using(db) if choices is None else choices
        entity, scope = entity_or_plain(self.model), self._linking_scope(request)
        if entity.scope in (db_field.name, db_field.attname):
            if scope is None:
                return choices if request.user.is_superuser else every.none()
            return every.filter(**{db_field.target_field.name: entity.scope_text(scope)})
        if not entity_or_plain(related).scope:
            return choices
        return within_scope(every, self._scope_of(related, request), request.user)

    def formfield_for_foreignkey(self, db_field: Any, request: Any, **kwargs: Any) -> Any:
        """A raw id's widget would name any record whose id is typed in."""
        field: Any = super().formfield_for_foreignkey(db_field, request, **kwargs)
        if label := field and getattr(field.widget, "label_and_url_for_value", None):

            def confined(value: Any) -> tuple[str, str]:
                found = label(value)
                is_offered = found[0] and field.queryset.filter(**{db_field.target_field.name: value})
                return found if is_offered else ("", "")

            field.widget.label_and_url_for_value = confined
        return field


@cache
def _scoped_inline(inline: type) -> type:
    return type(inline.__name__, (_ScopedMixin, inline), {"__module__": inline.__module__})


class LinkedAdminMixin(_ScopedMixin):
    """Adds "Merge selected", warns of adding a duplicate, and confines a scoped entity to one tenant::

    class CustomerAdmin(LinkedAdminMixin, admin.ModelAdmin):
        def get_linking_scope(self, request):
            return request.user.membership.shop
    """

    def get_linking_scope(self, request: HttpRequest) -> Any:
        """The request's tenant, or its id. With None, only a superuser sees a scoped entity, and sees all."""
        return None

    def has_add_permission(self, request: HttpRequest) -> bool:
        """Staff who have no tenant have nowhere to put a scoped record."""
        lacks_scope = Viewer.of(request, self.admin_site).lacks_scope(self.model)
        return not lacks_scope and super().has_add_permission(request)

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        faults = () if find_entity(self.model) else scope_faults(entity_or_plain(self.model))
        errors = (checks.Error(text, obj=type(self), id=f"linking.E{code:03}") for code, text in faults)
        return [*super().check(**kwargs), *errors]

    def _linking_scope(self, request: HttpRequest) -> Any:
        return Viewer.of(request, self.admin_site).scope_under(self, self.model)

    def get_inline_instances(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        inlines: list[Any] = super().get_inline_instances(request, obj)
        for inline in (one for one in inlines if not isinstance(one, _ScopedMixin)):
            inline.__class__ = _scoped_inline(inline.__class__)
            inline._linking_scope = partial(self._scope_of, inline.model)
        return inlines

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """The form shows no other tenant's members of a many-to-many field, so it removes none."""
        for name in (f.name for f in self.opts.many_to_many if entity_or_plain(f.related_model).scope):
            if name in form.cleaned_data:
                stored = getattr(form.instance, name).all()
                ours = self.get_field_queryset(stored.db, self.opts.get_field(name), request)
                form.cleaned_data[name] = [*form.cleaned_data[name], *stored.exclude(pk__in=ours)]
        super().save_related(request, form, formsets, change)

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        """Django's filters would offer every tenant's related records and their values."""
        filters = list(super().get_list_filter(request))
        if has_every_tenant(request.user, self._linking_scope(request)):
            return filters
        return [_scoped_filter(self.model, one) if isinstance(one, str) else one for one in filters]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any) -> Any:
        form, entity = super().get_form(request, obj, change, **options), find_entity(self.model)
        if obj is not None or entity is None:
            return form
        warning = partial(_duplicate_warning, Viewer.of(request, self.admin_site), entity)
        return type(form.__name__, (_WarningForm, form), {"warning": staticmethod(warning)})

    def get_actions(self, request: HttpRequest, action_location: Any = None) -> dict[str, Any]:
        where = {} if action_location is None else {"action_location": action_location}  # from Django 6.1
        actions: dict[str, Any] = super().get_actions(request, **where)
        is_offered = self.actions is not None and "_popup" not in request.GET
        merge = self.get_action("merge_selected", **where)
        if is_offered and merge and self.has_merge_permission(request):
            actions["merge_selected"] = merge
        return actions

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        super().delete_model(request, obj)
        transaction.on_commit(tasks.request_sweep, db.alias())

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        super().delete_queryset(request, queryset)
        transaction.on_commit(tasks.request_sweep, db.alias())

    def has_merge_permission(self, request: HttpRequest) -> bool:
        viewer, entity = Viewer.of(request, self.admin_site), find_entity(self.model)
        has_page = entity is not None and bool(viewer.url("linking_storedsuggestion_merge", entity.label))
        return has_page and viewer.may_all(self.model, "change", "delete")

    @admin.action(description=_("Merge selected %(verbose_name_plural)s"), permissions=["merge"])
    def merge_selected(self, request: HttpRequest, queryset: QuerySet[Any]) -> HttpResponseRedirect | None:
        pks = list(queryset.order_by("pk").values_list("pk", flat=True).distinct()[: MOST_MERGED + 1])
        if problem := count_problem(len(pks)):
            self.message_user(request, problem, messages.WARNING)
            return None
        viewer, label = Viewer.of(request, self.admin_site), entity_for(self.model).label
        return viewer.redirect(
            "linking_storedsuggestion_merge", label, record=pks, next=request.get_full_path()
        )


def _scoped_filter(model: type[Model], path: str) -> Any:
    """A filter that offers only what the listed records have, if its path leads to a tenant's own."""
    *_, field = fields = get_fields_from_path(model, path)
    tenant = entity_or_plain(model).scope
    if path != tenant and not any(f.related_model and entity_or_plain(f.related_model).scope for f in fields):
        return path
    if field.is_relation:
        return path, admin.RelatedOnlyFieldListFilter
    has_fixed_choices = getattr(field, "choices", None) or isinstance(field, BooleanField | DateField)
    return path if has_fixed_choices else (path, _ListedValuesFilter)


class _ListedValuesFilter(admin.AllValuesFieldListFilter):
    def __init__(
        self, field: Any, request: Any, params: Any, model: Any, model_admin: Any, field_path: str
    ) -> None:
        super().__init__(field, request, params, model, model_admin, field_path)
        listed = model_admin.get_queryset(request).order_by(field_path)
        self.lookup_choices = listed.values_list(field_path, flat=True).distinct()


class _WarningForm(forms.BaseForm):
    """Holds back an otherwise valid add form with its ``warning``, until the box in that is ticked."""

    instance: Model
    warning: Callable[[Model, str | None], str]

    def full_clean(self) -> None:
        super().full_clean()
        if self.is_valid() and (warning := self.warning(self.instance, self.data.get(ANYWAY))):
            self.add_error(None, warning)


def _duplicate_warning(viewer: Viewer, entity: Entity, record: Model, ticked: str | None) -> str:
    """HTML that links to what the new record resembles, among the records that the viewer may see.

    A ``ticked`` box covers the records shown with it. Any other value, as from a script, covers all.
    """
    if ticked is not None and not ticked.startswith(SHOWN):
        return ""
    model, scope = entity.model, viewer.scope_text(entity.model)
    values = {name: getattr(record, entity.get_field(name).attname) for name in compared_fields(entity)}
    if scope is None and entity.scope:
        *above, _ = entity.scope.split("__")
        owner = reduce(lambda below, name: getattr(below, name, None), above, cast("Any", record))
        scope = entity.scope_of({entity.scope: getattr(owner, entity.scope_field.attname, None)})
    if not viewer.may("view", model) or (entity.scope and not scope):
        return ""
    seen = viewer.records(model)
    found = suggestions.resembling(entity, scope or "", [values], seen, same_key=True).get(0, [])
    stored = db.rows_of(model).in_bulk([one.record for one in found])
    links = [
        viewer.link(stored[one.record])
        | {"pk": one.record, "why": ", ".join(reasons.in_words(one.reasons, model))}
        for one in found
        if one.record in stored and viewer.may("view", model, stored[one.record])
    ]
    shown = [quote(str(link["pk"]), safe="") for link in links]
    if set(shown) <= set((ticked or "").removeprefix(SHOWN).split()):
        return ""
    html = format_html_join("; ", '<a href="{url}" target="_blank"><u>{record}</u></a> #{pk} ({why})', links)
    text = format_html(
        msg("This {noun} may exist already: {records}."), noun=model._meta.verbose_name, records=html
    )
    label = msg("It is another one. Save it anyway.")
    box = format_html('<input type="checkbox" name="{}" value="{}">', ANYWAY, SHOWN + " ".join(shown))
    return format_html("{}<br><label>{} {}</label>", text, box, label)
