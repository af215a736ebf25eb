"""A person's permissions and querysets, as they apply away from their request."""

from functools import cached_property
from typing import Any

from django.apps import apps
from django.contrib.admin.sites import AdminSite, all_sites
from django.contrib.auth import get_user_model
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.urls import get_resolver

from importer.access import Access
from importer.admin import visible
from linking.admin import Viewer
from linking.errors import Refused
from linking.messages import msg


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
        return apps.get_model(self.who["model"])

    @cached_property
    def viewer(self) -> Viewer:
        user = get_user_model()._default_manager.filter(pk=self.who["user"]).first()
        _ = get_resolver().url_patterns  # a project may make its admin site there
        sites = (s for s in all_sites if s.name == self.who["site"] and s.is_registered(self.model))
        # A project's own site may be named like Django's default one.
        site = max(sites, key=lambda s: _admin_path(s, self.model) == self.who["admin"], default=None)
        if user is None or site is None:
            raise Refused(self.gone(msg("The account") if user is None else msg("The admin page")))
        request = HttpRequest()
        request.method, request.user = "GET", user
        if restore := getattr(site.get_model_admin(self.model), "restore_import_request", None):
            restore(request, self.run)
        return Viewer(request, site)

    def check(self) -> None:
        is_allowed = self.model in visible.importable(self.viewer)
        if self.run.options.get("snapshot") or self.run.options.get("feed"):
            is_allowed = is_allowed and visible.has_whole_feeds(self.viewer, self.model)
        if not (is_allowed and visible.runs(self.viewer).filter(pk=self.run.pk).exists()):
            raise Refused(
                msg(
                    "%(name)s may no longer import these %(nouns)s.",
                    name=self.viewer.name,
                    nouns=self.model._meta.verbose_name_plural,
                )
            )

    def may(self, action: str, model: type[Model]) -> bool:
        return self.viewer.may(action, self._face(model))

    def visible(self, model: type[Model]) -> QuerySet[Any] | None:
        face = self._face(model)
        if self.viewer.model_admin(face) is None or self.viewer.sees_all(face):
            return None  # the run's scope still applies
        return self.viewer.records(face)

    def hook_arguments(self) -> dict[str, Any]:
        return {"user": self.viewer.user}

    def _face(self, model: type[Model]) -> type[Model]:
        """A file that came through a proxy's admin has that admin's limits."""
        return self.model if model._meta.concrete_model is self.model._meta.concrete_model else model


def _admin_path(site: AdminSite, model: type[Model]) -> str:
    kind = type(site.get_model_admin(model))
    return f"{kind.__module__}.{kind.__qualname__}"
