"""Telling django-simple-history and django-auditlog what their signals and middleware cannot see."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.db.models import Max, Model, signals

from linking import db
from linking.entities import entity_or_plain
from linking.history import journal
from linking.history.journal import Entry, Kind
from linking.models import JournalPage
from linking.values import load_values

CREATED, CHANGED, DELETED = "+", "~", "-"  # as django-simple-history spells them


@contextmanager
def acting(username: str) -> Iterator[None]:
    """Changes in the block are this user's, unless the libraries know a user already, as in a request."""
    with ExitStack() as stack:
        ways = [way for app, way in _WAYS_TO_ACT.items() if username and apps.is_installed(app)]
        users: Any = get_user_model() if ways else None
        user = users and users._default_manager.filter(**{users.USERNAME_FIELD: username}).first()
        for way in ways if user else ():
            way(stack, user)
        yield


def _act_in_history(stack: ExitStack, user: Any) -> None:
    from simple_history.models import HistoricalRecords

    if not hasattr(HistoricalRecords.context, "request"):
        HistoricalRecords.context.request = SimpleNamespace(user=user)
        stack.callback(delattr, HistoricalRecords.context, "request")


def _act_in_log(stack: ExitStack, user: Any) -> None:
    from auditlog.context import auditlog_value, set_actor

    known = auditlog_value.get({})  # it outlasts its block, and only its receiver goes
    is_live = any(uid == known.get("signal_duid") for (uid, _), *_ in signals.pre_save.receivers)
    if not (is_live and known.get("actor")):
        stack.callback(auditlog_value.set, known)
        stack.enter_context(set_actor(user))


_WAYS_TO_ACT = {"simple_history": _act_in_history, "auditlog": _act_in_log}


def note_deletion(model: type[Model], pks: Collection[Any], reason: str) -> None:
    """Before these records are deleted without signals."""
    if pks and _is_audited(model):
        for record in db.having(db.rows_of(model), "pk", pks):
            _add_history(record, DELETED, reason)
            _add_log_entry(record, None)


@contextmanager
def noting_changes() -> Iterator[None]:
    """Note what a merge or a revert changes and brings back in the block, as the journal has it."""
    audited = [model for model in apps.get_models() if not model._meta.proxy and _is_audited(model)]
    last = db.rows_of(JournalPage).aggregate(last=Max("pk", default=0))["last"] if audited else 0
    yield
    for model in audited:
        histories: dict[Any, list[Entry]] = defaultdict(list)
        for entry in journal.read(model, journal.pages_about(model).filter(pk__gt=last), None):
            if entry.kind in (Kind.CREATED, Kind.CHANGED, Kind.MOVED):
                histories[entity_or_plain(model).to_pk(entry.change.record)].append(entry)
        for record in db.having(db.rows_of(model), "pk", histories).iterator() if histories else ():
            _note(record, histories[record.pk])


def _note(record: Model, entries: list[Entry]) -> None:
    is_back, old = any(entry.kind == Kind.CREATED for entry in entries), copy.copy(record)
    for entry in () if is_back else reversed(entries):
        for name, value in load_values(type(record), entry.change.before or {}).items():
            setattr(old, record._meta.get_field(name).attname, value)  # type: ignore[union-attr]
    *reverted, kind, number = entries[-1].cause.split(":")
    if kind == "merge":  # an undo sends post_save, which is all that these need for it
        _add_history(record, CREATED if is_back else CHANGED, f"{'un' if reverted else ''}merge {number}")
    if kind == "merge" or not is_back:
        _add_log_entry(None if is_back else old, record)


def _is_audited(model: type[Model]) -> bool:
    return hasattr(model._meta, "simple_history_manager_attribute") or _is_logged(model)


def _is_logged(model: type[Model]) -> bool:
    if not apps.is_installed("auditlog"):
        return False
    from auditlog.registry import auditlog

    return bool(auditlog.contains(model))


def _add_history(record: Any, kind: str, reason: str) -> None:
    """Through the model's own ``HistoricalRecords``, which only its signal receivers lead to."""
    record._change_reason = reason
    for (_, sender), receiver, *_ in signals.post_save.receivers:
        add = getattr(getattr(receiver, "__self__", None), "create_historical_record", None)
        if add and sender == id(type(record)) and getattr(settings, "SIMPLE_HISTORY_ENABLED", True):
            add(record, kind, using=db.alias())


def _add_log_entry(old: Any, new: Any) -> None:
    record = old if new is None else new
    if not _is_logged(type(record)):
        return
    from auditlog import get_logentry_model
    from auditlog.diff import model_instance_diff

    log = get_logentry_model()
    action = log.Action.DELETE if new is None else log.Action.CREATE if old is None else log.Action.UPDATE
    as_json = getattr(settings, "AUDITLOG_STORE_JSON_CHANGES", False)
    if changes := model_instance_diff(old, new, use_json_for_changes=as_json):
        log.objects.log_create(record, action=action, changes=changes)
