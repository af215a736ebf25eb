"""What a project adds to its own ``ModelAdmin``."""

from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseRedirect
from django.utils.http import urlencode

from linking import db, tasks
from linking.admin.access import Viewer, within_scope
from linking.entities import entity_for, entity_or_plain, find_entity

if TYPE_CHECKING:
    Base = admin.ModelAdmin[Any]
else:
    Base = object

MOST_MERGED = 20  # side by side on one page


class LinkedAdminMixin(Base):
    """Adds "Merge selected", and confines a scoped entity's pages to the request's tenant::

    class CustomerAdmin(LinkedAdminMixin, admin.ModelAdmin):
        def get_linking_scope(self, request):
            return request.user.membership.shop
    """

    def get_linking_scope(self, request: HttpRequest) -> Any:
        """The request's tenant, or its id. With None, only a superuser sees a scoped entity, and sees all."""
        return None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return within_scope(super().get_queryset(request), self.get_linking_scope(request), request.user)

    def get_field_queryset(self, db: str | None, db_field: Any, request: Any) -> QuerySet[Any] | None:
        """A form offers and accepts no other tenant, and none of another tenant's records."""
        choices, related = super().get_field_queryset(db, db_field, request), db_field.related_model
        every = related._default_manager.using(db) if choices is None else choices
        entity, scope = find_entity(self.model), self.get_linking_scope(request)
        if entity and scope is not None and entity.scope in (db_field.name, db_field.attname):
            return every.filter(**{db_field.target_field.name: entity.scope_text(scope)})
        if not entity_or_plain(related).scope:
            return choices
        its_own = Viewer.of(request, self.admin_site).scope(related)
        return within_scope(every, scope if its_own is None else its_own, request.user)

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
        return has_page and viewer.may("change", self.model) and viewer.may("delete", self.model)

    @admin.action(description="Merge selected %(verbose_name_plural)s", permissions=["merge"])
    def merge_selected(self, request: HttpRequest, queryset: QuerySet[Any]) -> HttpResponseRedirect | None:
        pks = list(queryset.order_by("pk").values_list("pk", flat=True).distinct()[: MOST_MERGED + 1])
        if not 2 <= len(pks) <= MOST_MERGED:
            text = f"Select between 2 and {MOST_MERGED} {self.opts.verbose_name_plural} to merge."
            self.message_user(request, text, messages.WARNING)
            return None
        viewer = Viewer(request, self.admin_site)
        page = viewer.url("linking_storedsuggestion_merge", entity_for(self.model).label)
        query = urlencode({"record": pks, "next": request.get_full_path()}, doseq=True)
        return HttpResponseRedirect(f"{page}?{query}")
