"""Django's permissions: their words, and whether who asked for a job still has them when it is done."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from django.apps import apps
from django.contrib.auth import get_permission_codename, get_user_model
from django.db.models import Model

from linking.errors import Refused
from linking.messages import all_of, joined, msg, noop

Need = tuple[str, type[Model]]  # an action, and the model that it is done to

ACTIONS = {
    "view": noop("view %(nouns)s"),
    "add": noop("add %(nouns)s"),
    "change": noop("change %(nouns)s"),
    "delete": noop("delete %(nouns)s"),
}


def has(user: Any, action: str, model: type[Model]) -> bool:
    """As in the admin, who may change may also view."""
    return any(user.has_perm(_code(one, model)) for one in {action, action.replace("view", "change")})


def in_words(needs: Iterable[Need]) -> Any:
    """Such as "add tags and change companies, contacts". There must be at least one."""
    nouns = defaultdict(set)
    for action, model in needs:
        nouns[action].add(model._meta.verbose_name_plural)
    return all_of(msg(ACTIONS[one], nouns=joined(", ", sorted(nouns[one], key=str))) for one in sorted(nouns))


def asker(user: Any, needs: Iterable[Need]) -> dict[str, Any]:
    """A job's arguments for ``check_asker``. What only a ``ModelAdmin`` grants cannot be checked later."""
    return {"user": str(user.pk), "needs": sorted({_code(*need) for need in needs if has(user, *need)})}


def check_asker(arguments: Mapping[str, Any]) -> None:
    """Raises ``Refused`` if the job's user is no active staff any more, or has lost a permission for it."""
    if "user" not in arguments:  # a program has queued it, or an earlier release
        return
    user: Any = get_user_model()._default_manager.filter(pk=arguments["user"]).first()
    if not (user and user.is_active and user.is_staff):
        raise Refused(msg("The account that asked for it can no longer use the admin."))
    if lost := [need for need in map(_need, arguments.get("needs", ())) if not has(user, *need)]:
        text = noop("%(name)s no longer has permission to %(permissions)s.")
        raise Refused(msg(text, name=user.get_username(), permissions=in_words(lost)))


def _code(action: str, model: type[Model]) -> str:
    return f"{model._meta.app_label}.{get_permission_codename(action, model._meta)}"


def _need(code: str) -> Need:
    app, _, codename = code.partition(".")
    action, _, name = codename.partition("_")
    return action, apps.get_model(app, name)
