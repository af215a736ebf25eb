"""What the review pages and the import pages share: the permission gate, forms, refusals and paging."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect, QueryDict
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from linking import db
from linking.admin import visible
from linking.admin.access import Viewer
from linking.errors import Refused
from linking.messages import msg

if TYPE_CHECKING:
    Base = admin.ModelAdmin[Any]
else:
    Base = admin.ModelAdmin

GET, POST = ["GET", "HEAD"], ["POST"]

View = Callable[..., HttpResponseBase | None]
"""Takes a ``Viewer`` and the path's arguments. If it returns nothing or raises ``Refused``, they go back."""

Route = tuple[str, str, View, list[str]]  # path, the end of its name, view, methods


class PagesAdmin(Base):
    """A section of the admin that has only the pages in ``routes``, and no permissions of its own."""

    routes: Sequence[Route]

    def is_open(self, viewer: Viewer) -> bool:
        return visible.may_review(viewer)

    def list_url(self, viewer: Viewer) -> str:
        return viewer.model_url(self.model, "changelist")

    def refuse(self, viewer: Viewer, error: Refused, **arguments: Any) -> HttpResponseRedirect | None:
        viewer.warn(str(error))
        return None

    def get_urls(self) -> list[URLPattern]:
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        return [
            path(route, self._guarded(view, methods), name=f"{prefix}_{name}")
            for route, name, view, methods in self.routes
        ]

    def _guarded(self, view: View, methods: list[str]) -> Callable[..., Any]:
        @require_http_methods([*GET, *methods])
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            viewer = Viewer.of(request, self.admin_site)
            if not self.is_open(viewer):
                raise PermissionDenied
            try:
                if request.method not in methods:  # a restored tab, or the way back from logging in
                    raise Refused(msg("That page opens only from its button. Nothing has been changed."))
                response = view(viewer, **arguments)
            except Refused as error:
                response = self.refuse(viewer, error, **arguments)
            if isinstance(response, TemplateResponse) and response.context_data:
                # Given ``opts``, django-unfold would show the section's name in place of the title.
                response.context_data |= {"section": self.opts, "list_url": self.list_url(viewer)}
            return response or HttpResponseRedirect(next_url(viewer) or self.list_url(viewer))

        # The services commit by themselves, and a worker must see what a page hands over.
        return transaction.non_atomic_requests(db.alias())(self.admin_site.admin_view(guarded))

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.is_open(Viewer.of(request, self.admin_site))

    def _never(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_module_permission = has_view_permission
    has_add_permission = has_change_permission = has_delete_permission = _never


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


class TextField(forms.Field):
    """Optional text that is never refused: a NUL, which the database cannot compare, is escaped."""

    def clean(self, value: Any) -> str:
        return str(value or "").strip().replace("\0", "\\0")[:1000]


class NumberField(forms.IntegerField):
    """The id of one of our own rows."""

    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=0, max_value=2**63 - 1, **options)


def choice_field(choices: Any, error: str) -> forms.ChoiceField:
    return forms.ChoiceField(choices=choices, error_messages={"required": error, "invalid_choice": error})


def page_is_outdated() -> Refused:
    return Refused(msg("The records have changed since you opened this page. Look at them again."))


def given(viewer: Viewer) -> QueryDict:
    return viewer.request.POST if viewer.request.method == "POST" else viewer.request.GET


def read(viewer: Viewer, **fields: forms.Field) -> list[Any]:
    """What a page's buttons, hidden fields or links have sent, cleaned by these fields and in their order.

    Raises ``Refused`` with the first error.
    """
    form = forms.Form(given(viewer))
    form.fields |= fields
    if not form.is_valid():
        raise Refused(next(message for errors in form.errors.values() for message in errors))
    return [form.cleaned_data[name] for name in fields]


def searched(viewer: Viewer) -> str:
    return TextField().clean(given(viewer).get("q"))[:200]


def next_url(viewer: Viewer, name: str = "next") -> str:
    """Where the request wants to go afterwards, if that is on this site."""
    url = given(viewer).get(name, "")
    is_local = url.startswith("/") and url.isprintable() and url_has_allowed_host_and_scheme(url, None)
    return url if is_local else ""


def paged(viewer: Viewer, items: Any, size: int = 50) -> Any:
    """The ``page`` of ``paginator.html``, for anything that has a length and can be sliced."""
    page: Any = Paginator(items, size).get_page(viewer.request.GET.get("p"))
    page.numbers = list(page.paginator.get_elided_page_range(page.number))
    return page
