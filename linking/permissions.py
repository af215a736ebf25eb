"""Django's permissions: their words, and whether who asked for a job still has them, and their tenant."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.contrib.admin.sites import AdminSite, all_sites
from django.contrib.auth import get_permission_codename, get_user_model
from django.db import connections
from django.db.models import Model
from django.http import HttpRequest
from django.urls import get_resolver

from linking import db
from linking.entities import entity_or_plain, registry
from linking.errors import Refused
from linking.messages import all_of, joined, msg, noop

Need = tuple[str, type[Model]]  # an action, and the model that it is done to

ACTIONS = {
    "view": noop("view %(nouns)s"),
    "add": noop("add %(nouns)s"),
    "change": noop("change %(nouns)s"),
    "delete": noop("delete %(nouns)s"),
}
EVERY_TENANT = "*"


def has(user: Any, action: str, model: type[Model]) -> bool:
    """As in the admin, who may change may also view."""
    return any(user.has_perm(_code(one, model)) for one in {action, action.replace("view", "change")})


def in_words(needs: Iterable[Need]) -> Any:
    """Such as "add tags and change companies, contacts". There must be at least one."""
    nouns = defaultdict(set)
    for action, model in needs:
        nouns[action].add(model._meta.verbose_name_plural)
    return all_of(msg(ACTIONS[one], nouns=joined(", ", sorted(nouns[one], key=str))) for one in sorted(nouns))


def asker(user: Any, needs: Iterable[Need], site: str) -> dict[str, Any]:
    """A job's arguments for ``check_asker``. ``site`` is the admin site's name.

    What only a ``ModelAdmin`` grants cannot be checked later, nor a tenant that is not read from the user.
    """
    codes = sorted({_code(*need) for need in needs if has(user, *need)})
    return {"user": str(user.pk), "needs": codes, "site": site, "tenants": _tenants(user.pk, site)}


def check_asker(arguments: Mapping[str, Any]) -> None:
    """Raises ``Refused`` if the job's user has lost staff status, a permission for it, or their tenant."""
    if "user" not in arguments:  # a program has queued it, or an earlier release
        return
    user = stored_user(arguments["user"])
    if not (user and user.is_active and user.is_staff):
        raise Refused(msg("The account that asked for it can no longer use the admin."))
    if lost := [need for need in map(_need, arguments.get("needs", ())) if not has(user, *need)]:
        text = noop("%(name)s no longer has permission to %(permissions)s.")
        raise Refused(msg(text, name=user.get_username(), permissions=in_words(lost)))
    before = arguments.get("tenants", {})
    now = _tenants(user.pk, arguments["site"]) if before else {}
    if any(now.get(admin) not in (then, EVERY_TENANT) for admin, then in before.items()):
        raise Refused(msg("%(name)s no longer works for the same tenant.", name=user.get_username()))


def stored_user(pk: Any) -> Any:
    """The user as a worker reads them, without what a middleware has added. None if they are gone."""
    return get_user_model()._default_manager.filter(pk=pk).first()


def request_of(user: Any) -> HttpRequest:
    """What a worker shows to a ``ModelAdmin``."""
    request = HttpRequest()
    request.method, request.user = "GET", user
    return request


def sites_named(name: str) -> list[AdminSite]:
    """A project's own site may be named like Django's default one."""
    _ = get_resolver().url_patterns  # a project may make its admin site there
    return [site for site in all_sites if site.name == name]


def has_every_tenant(user: Any, scope: Any) -> bool:
    """``scope`` is what ``get_linking_scope`` gives. Without one, other staff have no tenant at all."""
    return scope is None and bool(user.is_superuser)


def _tenants(pk: Any, site: str) -> dict[str, str]:
    """By ``ModelAdmin``, this user's tenant. Like a worker, a new thread has none of a request's state."""
    admins = [admin for one in sites_named(site) for admin in one._registry.values()]

    def read(schema: str | None) -> dict[str, str]:
        try:
            with db.in_schema(schema):
                return _tenants_of(user, admins) if (user := stored_user(pk)) else {}
        finally:
            connections.close_all()

    if not any(entity.scope for entity in registry.values()):
        return {}
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(read, db.schema()).result()


def _tenants_of(user: Any, admins: list[Any]) -> dict[str, str]:
    """Each hook's own word. A model that goes by its parent's tenant is covered by the parent's admin."""
    request, found = request_of(user), {}
    for admin in admins:
        with suppress(Exception):  # it has no hook, or one that needs more than this request has
            scope = admin.get_linking_scope(request)
            is_free = has_every_tenant(user, scope) and entity_or_plain(admin.model).scope
            name = f"{type(admin).__name__} {admin.opts.label_lower}"
            found[name] = EVERY_TENANT if is_free else str(getattr(scope, "pk", scope))
    return found


def _code(action: str, model: type[Model]) -> str:
    return f"{model._meta.app_label}.{get_permission_codename(action, model._meta)}"


def _need(code: str) -> Need:
    app, _, codename = code.partition(".")
    action, _, name = codename.partition("_")
    return action, apps.get_model(app, name)
