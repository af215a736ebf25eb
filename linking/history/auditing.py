"""Telling django-simple-history and django-auditlog what their signals and middleware cannot see."""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.db.models import Model, signals

from linking import db
from linking.entities import entity_or_plain
from linking.history import journal
from linking.history.journal import Entry, Kind, pk_reader, record_of, row_id
from linking.values import load_values

CREATED, CHANGED, DELETED = "+", "~", "-"  # as django-simple-history spells them


@contextmanager
def acting(username: str) -> Iterator[None]:
    """Changes in the block are this user's, unless the libraries know a user already, as in a request."""
    ways = {"simple_history": _act_in_history, "auditlog": _act_in_log}
    with ExitStack() as stack:
        for app in filter(apps.is_installed, ways) if username else ():
            users: Any = get_user_model()
            if user := users._default_manager.filter(**{users.USERNAME_FIELD: username}).first():
                ways[app](stack, user)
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


def note_deletion(model: type[Model], pks: Collection[Any], reason: str) -> None:
    """Before these records are deleted without signals."""
    if pks and _is_audited(model):
        for record in db.filter_in(db.rows_of(model), "pk", pks):
            _add_history(record, DELETED, reason)
            _add_log_entry(record, None)


@contextmanager
def noting_changes(reason: str) -> Iterator[None]:
    """Note what a merge or a revert changes and brings back in the block, as the journal has it.

    ``reason`` is such as "unmerge 2", and blank for an undo.
    """
    audited = [model for model in apps.get_models() if not model._meta.proxy and _is_audited(model)]
    last = journal.last_page() if audited else 0
    yield
    for model in audited:
        histories: dict[Any, list[Entry]] = defaultdict(list)
        for entry in journal.read(model, journal.pages_about(model).filter(pk__gt=last)):
            if entry.kind in (Kind.CREATED, Kind.CHANGED, Kind.MOVED):
                histories[entity_or_plain(model).to_pk(entry.change.record)].append(entry)
        members = {field: _members(field, last, histories) for field in model._meta.many_to_many}
        pks = set(histories).union(*members.values())
        for record in db.filter_in(db.rows_of(model), "pk", pks).iterator() if pks else ():
            own = {field: changes[record.pk] for field, changes in members.items() if record.pk in changes}
            _note(record, histories[record.pk], own, reason)


def _members(field: Any, last: int, histories: dict[Any, list[Entry]]) -> dict[Any, Counter[str]]:
    """For each record, the related ids that a to-many field has gained (+1) and lost (-1) since a page."""
    (source, target), to_pk = journal.ends(field), entity_or_plain(field.model).to_pk
    through, changes = source.model, defaultdict[Any, Counter[str]](Counter)
    for pk, entries in histories.items():  # a run names a link by its ends
        for change in (entry.change for entry in entries):
            changes[pk].update(map(str, change.after.get(field.name, ())))
            changes[pk].subtract(str(row[target.name]) for row in (change.before or {}).get(field.name, ()))
    rows: dict[str, list[Entry]] = defaultdict(list)  # and a merge by its through row
    for entry in journal.read(through, journal.pages_about(through).filter(pk__gt=last)):
        rows[entry.change.record].append(entry)
    stored = db.rows_of(through).filter(pk__in=list(map(pk_reader(through), rows)))
    now = {record_of(row_id(row["pk"])): row for row in stored.values("pk", source.name, target.name)}
    for record, entries in rows.items():
        old = new = now.get(record, {})
        for entry in reversed(entries):
            old = {} if entry.kind == Kind.CREATED else old | (entry.change.before or {})
        for row, step in ((old, -1), (new, 1)):
            if row.get(source.name) is not None and source.target_field.primary_key:
                changes[to_pk(str(row[source.name]))][str(row[target.name])] += step
    return {pk: counts for pk, counts in changes.items() if any(counts.values())}


def _note(record: Model, entries: list[Entry], members: dict[Any, Counter[str]], reason: str) -> None:
    is_back, old = any(entry.kind == Kind.CREATED for entry in entries), copy.copy(record)
    for entry in () if is_back else reversed(entries):
        for name, value in load_values(type(record), entry.change.before or {}).items():
            setattr(old, record._meta.get_field(name).attname, value)  # type: ignore[union-attr]
    if entries:  # an unmerge may finish an undo, and the other way round
        *reverted, kind, number = entries[-1].cause.split(":")
        reason = f"{'un' if reverted else ''}merge {number}" if kind == "merge" else ""
    history = getattr(record, getattr(record._meta, "simple_history_manager_attribute", ""), None)
    has_members = not members.keys().isdisjoint(getattr(history and history.model, "_history_m2m_fields", ()))
    if reason if entries else has_members:  # an undo sends post_save, which is all that it needs
        _add_history(record, CREATED if is_back else CHANGED, reason)
    if entries and (reason or not is_back):
        _add_log_entry(None if is_back else old, record)
    for field, counts in members.items():
        _log_members(record, field, counts)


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


def _log_members(record: Model, field: Any, counts: Counter[str]) -> None:
    if not _is_logged(type(record)):
        return
    from auditlog import get_logentry_model
    from auditlog.registry import auditlog

    if field.name in auditlog._m2m_signals.get(type(record), ()):
        key = journal.ends(field)[1].target_field
        found = db.rows_of(field.related_model).filter(**{f"{key.name}__in": list(counts)})
        members = {str(getattr(one, key.attname)): one for one in found}
        for operation, ids in (("delete", -counts), ("add", +counts)):
            names = [members.get(one, f"{field.related_model._meta.verbose_name} {one}") for one in ids]
            get_logentry_model().objects.log_m2m_changes(names, record, operation, field.name)
