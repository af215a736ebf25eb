"""A run's journal, some records at a time, summed up to one net change for each."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from importer.undo.work import Work, ends
from linking import db
from linking.history import journal
from linking.models import JournalPage
from linking.values import Values, dump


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


class Batch:
    """Some records of one model, each with all that the run did to it."""

    def __init__(self, work: Work, pages: list[int]) -> None:
        self.work = work
        self.pages = db.having(db.rows_of(JournalPage), "pk", pages).order_by("pk")  # later runs' too
        self.nets: dict[Any, Net] = {}
        self.times: dict[int, datetime] = {}  # of the run's pages
        self.now: dict[Any, Values] = {}
        self.setters: dict[tuple[Any, str], int] = {}  # for a record and a field, a later run that set it

    def add(self, page: int, change: journal.Change) -> None:
        pk, before = self.work.entity.to_pk(change.record), change.before
        if pk not in self.nets or before is None:
            self.nets[pk] = Net(before is None, change.origin, page, {}, {})
        net = self.nets[pk]
        if page == net.page and change.after.keys() <= self.work.fields.keys():
            net.after, net.before = change.after, before or {}
            return
        for name, value in change.after.items():
            if name in self.work.to_many:
                self._add_members(net, name, value, before[name] if before else [])
            elif name in self.work.fields:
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
        members, target = net.members.setdefault(name, Members()), ends(self.work.to_many[name])[1].name
        for row in removed:
            if row[target] in members.added:
                members.added.remove(row[target])
            else:
                members.removed.append(row)
        members.added += added

    def read(self) -> None:
        """The records as they are now, locked: nothing new can come to point at them."""
        model, names = self.work.model, list(self.work.fields)
        records = db.having(db.rows_of(model), "pk", self.nets).select_for_update()
        rows = records.order_by(model._meta.pk.attname).values_list("pk", *names)
        self.now = {pk: dict(zip(names, row, strict=True)) for pk, *row in rows}

    def narrow(self, pks: Collection[Any]) -> None:
        """Let go of the other records."""
        self.nets = {pk: self.nets[pk] for pk in pks}
        self.now = {pk: self.now[pk] for pk in pks}
        self.setters = {}


def batches(work: Work, pks: Collection[Any] | None = None) -> Iterator[Batch]:
    """Of all the run's records, or of just these. The latest come first."""
    for part in work.parts if pks is None or pks else ():
        if records := {record for record in part.records if pks is None or work.entity.to_pk(record) in pks}:
            yield _read(work, part.pages, records)


def _read(work: Work, pages: list[int], records: set[str]) -> Batch:
    batch = Batch(work, pages)
    for page in batch.pages.filter(cause=work.run.cause).iterator(20):
        batch.times[page.pk] = page.written_at
        for entry in journal.entries_of(page, records):
            label, change = entry.entity, entry.change
            names = {""} if work.only is None else work.only.get((label, change.record), set())
            if "" in names:
                batch.add(page.pk, change)
            elif after := {name: value for name, value in change.after.items() if name in names}:
                batch.add(page.pk, change._replace(after=after))
    for record in records.intersection(work.unmerged):
        _look_past_unmerges(batch, record)
    return batch


def _look_past_unmerges(batch: Batch, record: str) -> None:
    """If the run found a value that a merge had put there, and that merge is undone, go back further."""
    net = batch.nets.get(batch.work.entity.to_pk(record))
    for key, old, new, merged_at, undone_at in batch.work.unmerged[record]:
        if net and key.name in net.before:
            stood = merged_at < batch.times[net.page_of(key.name)] < undone_at
            if stood and journal.holds(key, new, net.before[key.name]):
                net.before[key.name] = dump(key, old)
