"""A run's journal, summed up to one net change for each record."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.apps import apps
from django.db import models

from importer import journal
from importer.models import JournalPage, Run
from importer.undo.report import Kept, Left
from linking import db
from linking.entities import entity_or_plain
from linking.values import AnyField, Values


@dataclass(slots=True)
class Members:
    """Of one to-many field: the ids that were added, and the through rows that were removed."""

    added: list[Any] = field(default_factory=list)
    removed: list[Values] = field(default_factory=list)


@dataclass(slots=True)
class Net:
    """All that the run did to one record. Values are as the journal has them."""

    created: bool
    origin: journal.Origin
    page: int
    after: Values
    before: Values
    repeated: dict[str, int] | None = None  # for a field that a later page set, that page
    members: dict[str, Members] | None = None

    def page_of(self, name: str) -> int:
        return (self.repeated or {}).get(name, self.page)


class Work:
    """What a run did to one model, and what of that has to stay."""

    def __init__(self, model: type[models.Model]) -> None:
        self.model = model
        self.entity = entity_or_plain(model)
        self.label = model._meta.label
        self.fields = {f.name: f for f in model._meta.concrete_fields if not f.generated}
        self.to_many = {f.name: f for f in model._meta.many_to_many}
        self.nets: dict[Any, Net] = {}
        self.times: dict[int, datetime] = {}  # of the journal's pages
        self.now: dict[Any, Values] = {}
        self.setters: dict[tuple[Any, str], int] = {}  # for a record and a field, a later run that set it
        self.kept: dict[tuple[Any, str], str] = {}
        self.restored: defaultdict[Any, set[str]] = defaultdict(set)
        self.deleted: set[Any] = set()

    def add(self, page: int, change: journal.Change) -> None:
        pk, before = self.entity.to_pk(change.record), change.before
        if pk not in self.nets or before is None:
            self.nets[pk] = Net(before is None, change.origin, page, {}, {})
        net = self.nets[pk]
        if page == net.page and change.after.keys() <= self.fields.keys():
            net.after, net.before = change.after, before or {}
            return
        for name, value in change.after.items():
            if name in self.to_many:
                self._add_members(net, name, value, before[name] if before else [])
            elif name in self.fields:
                self._add_value(net, page, name, before, value)

    def _add_value(self, net: Net, page: int, name: str, before: Values | None, value: Any) -> None:
        # Rows released later may follow someone's edit. Then that edit is what to go back to.
        if before is not None and (name not in net.after or net.after[name] != before[name]):
            net.before[name] = before[name]
        net.after[name] = value
        if page != net.page:
            net.repeated = (net.repeated or {}) | {name: page}

    def _add_members(self, net: Net, name: str, added: list[Any], removed: list[Values]) -> None:
        net.members = net.members or {}
        members, target = net.members.setdefault(name, Members()), ends(self.to_many[name])[1].name
        for row in removed:
            if row[target] in members.added:
                members.added.remove(row[target])
            else:
                members.removed.append(row)
        members.added += added

    def read(self) -> None:
        """The records as they are now, locked: nothing new can come to point at them."""
        records = db.having(db.rows_of(self.model), "pk", self.nets).select_for_update()
        rows = records.order_by(self.model._meta.pk.attname).values_list("pk", *self.fields)
        self.now = {pk: dict(zip(self.fields, row, strict=True)) for pk, *row in rows}

    def keep(self, pk: Any, name: str, reason: str) -> None:
        self.kept.setdefault((pk, name), reason)

    def report(self) -> Iterator[Kept]:
        for (pk, name), reason in self.kept.items():
            yield Kept(self.label, str(pk), name, reason, *self.nets[pk].origin)


def read_work(run: Run, only: Left | None) -> list[Work]:
    """The rows' own model comes first. ``only`` narrows it to what an earlier undo has left."""
    works = {label: Work(model) for label, model in models_of(run).items()}
    for page in db.rows_of(JournalPage).filter(run=run, entity__in=works).order_by("pk").iterator(20):
        works[page.entity].times[page.pk] = page.written_at
        for _, label, _, change in journal.entries_of(page):
            names = {""} if only is None else only.get((label, change.record), set())
            if "" in names:
                works[label].add(page.pk, change)
            elif after := {name: value for name, value in change.after.items() if name in names}:
                works[label].add(page.pk, change._replace(after=after))
    return sorted(works.values(), key=lambda work: work.entity.label != run.entity)


def models_of(run: Run) -> dict[str, type[models.Model]]:
    """A model that has been removed since has nothing left to undo."""
    labels = set(db.rows_of(JournalPage).filter(run=run).values_list("entity", flat=True).distinct())
    return {m._meta.label_lower: m for m in apps.get_models() if m._meta.label_lower in labels}


def ends(to_many: Any) -> tuple[Any, Any]:
    """The through model's foreign keys: to the field's own record, and to the related one."""
    meta = to_many.remote_field.through._meta
    return meta.get_field(to_many.m2m_field_name()), meta.get_field(to_many.m2m_reverse_field_name())


def is_stamp(one: AnyField) -> bool:
    """Any save changes it, so it is no sign of an edit."""
    return bool(getattr(one, "auto_now", False))
