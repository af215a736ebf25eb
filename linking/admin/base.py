"""What all review pages share: the permission gate, refusals as messages, and paging."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from linking import db
from linking.admin import visible
from linking.admin.access import Viewer
from linking.entities import Entity
from linking.errors import Refused

if TYPE_CHECKING:
    Base = admin.ModelAdmin[Any]
else:
    Base = admin.ModelAdmin

GET, POST = ("GET", "HEAD"), ("POST",)

Route = tuple[str, str, Callable[..., HttpResponse], tuple[str, ...]]
"""Path, the end of its name, a view that takes a ``Viewer``, and its methods."""


class ReviewAdmin(Base):
    """A section of the admin that has only the pages in ``routes``, and no permissions of its own."""

    list_per_page = 50

    def routes(self) -> Iterator[Route]:
        raise NotImplementedError

    def is_open(self, viewer: Viewer) -> bool:
        return visible.may_review(viewer)

    def get_urls(self) -> list[URLPattern]:
        return [
            path(route, self._guarded(view, methods), name=f"linking_{self.opts.model_name}_{name}")
            for route, name, view, methods in self.routes()
        ]

    def _guarded(self, view: Callable[..., HttpResponse], methods: tuple[str, ...]) -> Callable[..., Any]:
        @require_http_methods(list(methods))
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
            viewer = Viewer.of(request, self.admin_site)
            if not self.is_open(viewer):
                raise PermissionDenied
            try:
                return view(viewer, **arguments)
            except Refused as error:
                messages.warning(request, str(error))
                return self.back(viewer)

        # The services commit by themselves, and a worker must see what a page hands over.
        return transaction.non_atomic_requests(db.alias())(self.admin_site.admin_view(guarded))

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.is_open(Viewer.of(request, self.admin_site))

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def render(self, viewer: Viewer, template: str, title: str, **context: Any) -> TemplateResponse:
        viewer.request.current_app = self.admin_site.name
        shared = {"title": title, "opts": self.opts, "list_url": self.list_url(viewer)}
        context = {**self.admin_site.each_context(viewer.request), **shared, **context}
        return TemplateResponse(viewer.request, f"admin/linking/{template}.html", context)

    def list_url(self, viewer: Viewer) -> str:
        return viewer.url(f"linking_{self.opts.model_name}_changelist")

    def back(self, viewer: Viewer) -> HttpResponseRedirect:
        return HttpResponseRedirect(next_url(viewer) or self.list_url(viewer))


def given(viewer: Viewer) -> QueryDict:
    return viewer.request.POST if viewer.request.method == "POST" else viewer.request.GET


def next_url(viewer: Viewer, name: str = "next") -> str:
    """Where the request wants to go afterwards, if that is on this site."""
    url = given(viewer).get(name, "")
    is_local = url.startswith("/") and url.isprintable() and url_has_allowed_host_and_scheme(url, None)
    return url if is_local else ""


def number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Http404
    return int(text)


def entity_named(viewer: Viewer, label: str) -> Entity:
    for entity in visible.entities(viewer):
        if entity.label == label:
            return entity
    raise PermissionDenied


def paged(viewer: Viewer, items: QuerySet[Any] | list[Any], size: int) -> dict[str, Any]:
    """The context of ``paginator.html``."""
    paginator = Paginator(items, size)
    page = paginator.get_page(viewer.request.GET.get("p"))
    return {"page": page, "page_numbers": list(paginator.get_elided_page_range(page.number))}
