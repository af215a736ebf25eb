"""To-many links: reading their members, adding to them and removing from them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from django.db import models
from django.db.models import signals

from linking import db
from linking.history import journal
from linking.resolving.claims import Level
from linking.resolving.identities import Identities
from linking.tables.saving import values_of
from linking.values import Values, dump_values


class Members:
    """The present members of the to-many links of a plan's records, read when first asked for."""

    def __init__(self, identities: Identities) -> None:
        self._owners = {
            link: identities.finder(level).found.records
            for level in identities.context.levels
            for link in level.links.values()
        }
        self._read: dict[Level, dict[Any, set[Any]]] = defaultdict(dict)
        self._unlisted: dict[Level, set[Any]] = {}

    def of(self, level: Level) -> dict[Any, set[Any]]:
        """By record: what the through rows hold for their targets."""
        members, records = self._read[level], self._owners[level]
        if len(members) < len(records):
            source, target = level.through_fields
            field = None if source.target_field.primary_key else source.target_field.name
            owners = {v[field] if field else pk: pk for pk, v in records.items() if pk not in members}
            members.update((pk, set()) for pk in owners.values())
            rows = db.filter_in(db.rows_of(source.model).order_by(), source.name, owners)
            if level.entity.scope:  # a shared record's other members are not this tenant's to see or remove
                ours = db.rows_of(level.entity.model).filter(level.keyset.in_scope)
                rows = rows.filter(**{f"{target.attname}__in": ours.values(target.target_field.attname)})
            for owner, other in rows.values_list(source.attname, target.attname):
                members[owners[owner]].add(other)
            self._unlisted.pop(level, None)
        return members

    def unlisted(self, level: Level) -> set[Any]:
        """The members that are hidden, and that the default manager leaves out too, as after a soft deletion.

        No export lists them, so a cell that lacks one means nothing.
        """
        members = self.of(level)
        if level not in self._unlisted:
            shown, name = level.entity.get_queryset(), level.through_fields[1].target_field.attname
            left = set().union(*members.values()) if shown.query.where else set()
            for records in (shown, level.model._default_manager):
                if left:
                    found = db.filter_in(records.using(db.alias()), name, left)
                    left -= set(found.values_list(name, flat=True))
            self._unlisted[level] = left
        return self._unlisted[level]


class Membership(NamedTuple):
    """A change to one record's to-many link."""

    owner: Any
    added: Sequence[Any]
    removed: Sequence[Any]


def needs_manager(level: Level) -> bool:
    """Whether writing the through table in bulk would skip something of the site's."""
    remote = level.relation.remote_field
    is_plain = remote.through._meta.auto_created
    return bool(signals.m2m_changed.has_listeners(remote.through) or remote.symmetrical or not is_plain)


def write_by_manager(instance: models.Model, level: Level, change: Membership) -> list[Values]:
    """With the signals and the through model's defaults. Returns the through rows that were removed."""
    manager = getattr(instance, level.relation.name)
    rows = []
    if change.removed:
        own = getattr(instance, level.through_fields[0].target_field.attname)
        rows = journal.through_rows(level.relation, {own: change.removed})[own]
        manager.remove(*change.removed)
    if change.added:
        manager.add(*change.added, through_defaults=level.through_defaults)
    return rows


def remove_in_bulk(changes: Mapping[Level, list[Membership]]) -> list[tuple[Any, str, Values]]:
    """Returns the through rows that were removed, each with its owner and the link's name."""
    removed = []
    for level, group in changes.items():
        source, target = level.through_fields
        if leaving := {change.owner: set(change.removed) for change in group if change.removed}:
            rows = db.filter_in(db.rows_of(source.model), source.name, leaving)
            gone = [r for r in rows if getattr(r, target.attname) in leaving[getattr(r, source.attname)]]
            for row in gone:
                snapshot = dump_values(source.model, values_of(row))
                removed.append((getattr(row, source.attname), level.relation.name, snapshot))
            db.filter_in(db.rows_of(source.model), "pk", [row.pk for row in gone]).delete()
    return removed


def start_adding(changes: Mapping[Level, list[Membership]]) -> Callable[[], None]:
    """Send the new members in bulk. Returns the function that finishes it, as ``db.start_copy`` does."""
    finish: Callable[[], None] = lambda: None  # noqa: E731
    for level, group in changes.items():
        finish()
        source, target = level.through_fields
        pairs = ((change.owner, pointer) for change in group for pointer in change.added)
        finish = db.start_copy(source.model._meta.db_table, [source.column, target.column], pairs)
    return finish
