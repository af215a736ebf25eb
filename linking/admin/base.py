"""What the review pages and the import pages share: the permission gate, forms, refusals and paging."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponseRedirect, QueryDict
from django.http.response import HttpResponseBase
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

View = Callable[..., HttpResponseBase]

Route = tuple[str, str, View, tuple[str, ...]]
"""Path, the end of its name, a view that takes a ``Viewer``, and its methods."""


class PagesAdmin(Base):
    """A section of the admin that has only the pages in ``routes``, and no permissions of its own.

    A view may raise ``Refused``: the person is told, and sent back.
    """

    list_per_page = 50

    def routes(self) -> Iterator[Route]:
        raise NotImplementedError

    def is_open(self, viewer: Viewer) -> bool:
        return visible.may_review(viewer)

    def get_urls(self) -> list[URLPattern]:
        return [
            path(route, self._guarded(view, methods), name=self._url_name(name))
            for route, name, view, methods in self.routes()
        ]

    def _url_name(self, page: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{page}"

    def _guarded(self, view: View, methods: tuple[str, ...]) -> Callable[..., Any]:
        @require_http_methods(list(methods))
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            viewer = Viewer.of(request, self.admin_site)
            if not self.is_open(viewer):
                raise PermissionDenied
            try:
                return view(viewer, **arguments)
            except Refused as error:
                return self.refuse(viewer, error, **arguments)

        # The services commit by themselves, and a worker must see what a page hands over.
        return transaction.non_atomic_requests(db.alias())(self.admin_site.admin_view(guarded))

    def refuse(self, viewer: Viewer, error: Refused, **arguments: Any) -> HttpResponseRedirect:
        messages.warning(viewer.request, str(error))
        return self.back(viewer)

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
        # Given ``opts``, django-unfold would show the section's name in place of the title.
        shared = {"title": title, "section": self.opts, "list_url": self.list_url(viewer)}
        return viewer.render(f"admin/linking/{template}.html", shared | context)

    def list_url(self, viewer: Viewer) -> str:
        return viewer.url(self._url_name("changelist"))

    def back(self, viewer: Viewer) -> HttpResponseRedirect:
        return HttpResponseRedirect(next_url(viewer) or self.list_url(viewer))


class PageForm(forms.Form):
    """What a page's buttons, hidden fields and links send. The templates write those themselves."""

    def values(self) -> dict[str, Any]:
        """The cleaned data. Raises ``Refused`` with the first error."""
        if not self.is_valid():
            raise Refused(next(message for errors in self.errors.values() for message in errors))
        return self.cleaned_data


class ButtonField(forms.Field):
    """True if the submit button of this name was pressed, whatever its value."""

    def clean(self, value: Any) -> bool:
        return value is not None


class ListField(forms.Field):
    """Any number of values under one name, each cleaned by the field ``item``."""

    widget = forms.MultipleHiddenInput

    def __init__(self, item: forms.Field) -> None:
        super().__init__(required=False)
        self.item = item

    def clean(self, value: Any) -> list[Any]:
        return [self.item.clean(one) for one in value or ()]


class TextField(forms.CharField):
    """Optional text that is never refused: a NUL, which the database cannot compare, is escaped."""

    def __init__(self) -> None:
        super().__init__(required=False)

    def to_python(self, value: Any) -> str:
        return str(super().to_python(value)).replace("\0", "\\0")[:1000]


class NumberField(forms.IntegerField):
    """The id of one of our own rows."""

    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=0, max_value=2**63 - 1, **options)


class SearchForm(PageForm):
    q = TextField()


def given(viewer: Viewer) -> QueryDict:
    return viewer.request.POST if viewer.request.method == "POST" else viewer.request.GET


def searched(viewer: Viewer) -> str:
    return str(SearchForm(given(viewer)).values()["q"])[:200]


def next_url(viewer: Viewer, name: str = "next") -> str:
    """Where the request wants to go afterwards, if that is on this site."""
    url = given(viewer).get(name, "")
    is_local = url.startswith("/") and url.isprintable() and url_has_allowed_host_and_scheme(url, None)
    return url if is_local else ""


def entity_named(viewer: Viewer, label: str) -> Entity:
    for entity in visible.entities(viewer):
        if entity.label == label:
            return entity
    raise PermissionDenied


def paged(viewer: Viewer, items: Any, size: int) -> dict[str, Any]:
    """The context of ``paginator.html``, for anything that has a length and can be sliced."""
    paginator = Paginator(items, size)
    page = paginator.get_page(viewer.request.GET.get("p"))
    return {"page": page, "page_numbers": list(paginator.get_elided_page_range(page.number))}
