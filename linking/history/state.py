"""What a revert remembers from start to end, and the new rows that it has yet to delete."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from django.apps import apps
from django.db.models import ForeignKey, Model, Q

from linking import aliases, db, trees
from linking.entities import entity_or_plain
from linking.history import journal, reasons
from linking.history.journal import NO_ROW, Change, Entry, Kind, row_id
from linking.history.reasons import Kept, because_of
from linking.history.rows import announcing_deletion, refuse_cascades
from linking.messages import Message
from linking.models import Binding, JournalPage
from linking.relations import kindred, lineage, pointing_at
from linking.tables.text import RowId, Tables
from linking.values import AnyField, Values, concrete, load_or

Node = tuple[type[Model], Any]
"""A model and a primary key."""


@dataclass
class Outcome:
    """What a revert has done with one cause's changes.

    ``restored`` has, by model and record, the fields that were written; none for a record that came back.
    ``waiting`` and ``reasons`` are of the latest round. ``lost`` is what no later round can mend.
    """

    deleted: Counter[str] = field(default_factory=Counter)
    restored: dict[type[Model], dict[str, tuple[str, ...]]] = field(default_factory=lambda: defaultdict(dict))
    waiting: dict[type[Model], set[str]] = field(default_factory=lambda: defaultdict(set))
    reasons: dict[tuple[str, str, str], Kept] = field(default_factory=dict)
    lost: list[Kept] = field(default_factory=list)

    @property
    def kept(self) -> list[Kept]:
        return [*self.lost, *self.reasons.values()]


@dataclass(slots=True)
class Record:
    """A stored record, with its present values and those of its entries that stand.

    ``creation`` has its creation, if that is to be taken back, and what the same cause added at once.
    """

    id: str
    pk: Any
    now: Values
    entries: list[Entry]
    creation: list[Entry]


class Written(NamedTuple):
    """A row was written for this entry and field, and its links may lead nowhere now."""

    owner: type[Model]
    entry: Entry
    field: str
    is_removable: bool


class RevertState:
    """``causes`` are being taken back, and ``since`` is their first page. ``quietly`` sends no signals."""

    def __init__(self, causes: set[str], since: int, *, quietly: bool) -> None:
        self.causes, self.since, self.quietly = causes, since, quietly
        self.tables = Tables()
        self.outcomes: dict[str, Outcome] = defaultdict(Outcome)
        self.written: dict[type[Model], dict[RowId, Written]] = defaultdict(dict)
        self.lifted: dict[type[Model], set[str]] = defaultdict(set)  # see ``links``
        self.feed_runs: set[str] = set()  # whose feeds keep a record
        self.has_progressed = False

    def takes(self, model: type[Model], entry: Entry) -> bool:
        """Whether the entry is to be taken back."""
        if entry.cause in self.causes:
            return True
        return entry.kind in (Kind.MOVED, Kind.FOLDED) and entry.change.record in self.lifted[model]

    def standing(self, model: type[Model], *kinds: str) -> list[Entry]:
        """The model's entries of these kinds, from the first page on."""
        return journal.standing(model, journal.pages_about(model).filter(kind__in=kinds, pk__gte=self.since))

    def successors(self, target: AnyField, gone: set[str]) -> dict[str, tuple[str, str | None]]:
        """For values of a field that links point at: the cause that removed each, and what it became."""
        entity, name = entity_or_plain(target.model), target.name
        if not gone:
            return {}
        if target.primary_key:
            pages = journal.mentioning(entity.model, gone).filter(kind=Kind.DELETED)
            deleted = {e.change.record: (e.cause, None) for e in journal.standing(entity.model, pages, gone)}
            merged = aliases.merged_ids(entity, gone)  # a generic key may hold text that is no id at all
            alive = aliases.survivors(entity, [one.old for one in merged])
            return deleted | {one.old: (one.cause, one.new if one.old in alive else None) for one in merged}
        kin = (e for model in kindred(target.model) for e in self.standing(model, Kind.DELETED, Kind.CHANGED))
        lost, last = defaultdict(list), {}
        for entry in sorted(kin, key=lambda entry: entry.page):
            if entry.change.before and name in entry.change.before:
                lost[entry.change.record].append((entry, value := entry.change.before[name]))
                if str(value) in gone:
                    last[str(value)] = entry
        deleted_ids = [entry.change.record for entry in last.values() if entry.kind == Kind.DELETED]
        became = {one.old: one.new for one in aliases.merged_ids(entity, deleted_ids)}
        records = {*became.values(), *(entry.change.record for entry in last.values())}
        rows = db.filter_in(db.rows_of(entity.model), "pk", list(map(entity.to_pk, records)))
        stored, found = dict(rows.values_list("pk", target.attname)), {}
        for old, entry in last.items():
            record = entry.change.record
            heir = became.get(record, record) if entry.kind == Kind.DELETED else record
            # The heir's value right after that cause is the one that it lost next, or else still has.
            later = (v for e, v in lost[heir] if e.page > entry.page and e.cause != entry.cause)
            new = next(later, stored.get(entity.to_pk(heir)))
            found[old] = entry.cause, None if new is None else str(new)
        return found

    def take_back(self, entries: Iterable[Entry]) -> None:
        """Add to the journal that these entries, or parts of entries, no longer stand."""
        by_page: dict[tuple[int, str, str, str], list[Change]] = defaultdict(list)
        for entry in entries:
            has_values = entry.kind in (Kind.CHANGED, Kind.MOVED)
            change = entry.change if has_values else Change(entry.change.record, NO_ROW, {}, None)
            by_page[entry.page, entry.cause, entry.entity, entry.kind].append(change)
        pages: list[journal.Page] = []
        for (page, cause, label, kind), changes in sorted(by_page.items(), reverse=True):
            pages += journal.to_pages(cause, entity_or_plain(apps.get_model(label)), changes, kind, page)
        journal.save(pages)
        self.has_progressed |= bool(pages)

    def wait(self, model: type[Model], entry: Entry, name: str = "", why: Message | None = None) -> None:
        """The entry cannot be taken back now. With no reason, nothing shows of it that a person need know."""
        outcome, place = self.outcomes[entry.cause], (model._meta.label, entry.change.record, name)
        outcome.waiting[model].add(entry.change.record)
        if why:
            outcome.reasons.setdefault(place, Kept(*place, why, *entry.change.origin))

    def lose(self, model: type[Model], entry: Entry, name: str, why: Message) -> None:
        kept = Kept(model._meta.label, entry.change.record, name, why, *entry.change.origin)
        self.outcomes[entry.cause].lost.append(kept)

    def note_restored(self, model: type[Model], entry: Entry, *names: str) -> None:
        restored = self.outcomes[entry.cause].restored[model]  # tuples: sets would be four times the size
        restored[entry.change.record] = (*restored.get(entry.change.record, ()), *names)


class DeletionQueue:
    """New records and through rows that could be deleted together. Each that stays spares what it needs."""

    def __init__(self, state: RevertState) -> None:
        self.state = state
        self.rows: dict[type[Model], dict[Any, list[Entry]]] = defaultdict(dict)  # with what goes with each
        self.needs: dict[Node, list[Node]] = defaultdict(list)
        self.owners: dict[type[Model], type[Model]] = {}  # of the to-many field, for each through model

    def add(self, model: type[Model], pk: Any, entries: list[Entry]) -> None:
        """A record, with its creation and all that happened to it since."""
        self.rows[model][pk] = [entry for entry in entries if entry.kind != Kind.NEEDED]

    def add_link(
        self, through: type[Model], rows: list[Any], new: list[Node], owner: type[Model], entries: list[Entry]
    ) -> None:
        """A link's one or two rows. They stay if one of the ``new`` records does."""
        self.owners[through] = owner
        nodes = [(through, row) for row in rows]
        for n, row in enumerate(rows):
            self.rows[through][row] = [] if n else entries
        for node in new if len(rows) == 1 else new + nodes:
            self.needs[node] += nodes

    def delete(self) -> None:
        """Delete what can go, and empty the queue."""
        self._spare()
        going = {model: rows for model, rows in self.rows.items() if rows}
        with announcing_deletion({} if self.state.quietly else going):
            for model, rows in going.items():
                ids = list(map(row_id, rows))
                for table in (self.state.tables[part] for part in lineage(model)):
                    refuse_cascades(table, ids)
                    db.execute(f"DELETE FROM {table.name} WHERE {table.having_ids(ids)}")
        for model, rows in going.items():
            self.state.take_back(entry for entries in rows.values() for entry in entries)
            self._count(model, [entries[0] for entries in rows.values() if entries])
        for queued in (self.rows, self.needs, self.owners):
            queued.clear()

    def _count(self, model: type[Model], firsts: list[Entry]) -> None:
        for entry in firsts:
            if entry.kind == Kind.CREATED:
                self.state.outcomes[entry.cause].deleted[model._meta.label] += 1
            else:
                self.state.note_restored(self.owners[model], entry, *entry.change.after)
        if model not in self.owners and not (entity := entity_or_plain(model)).keys:  # else the index does
            aliases.forget(entity, [entry.change.record for entry in firsts])

    def _spare(self) -> None:
        """Take out of the queue what has to stay, and all that it points at."""
        # A row of a parent's table is part of its multi-table child.
        whole = {part: model for model in self.rows for part in lineage(model)} | {m: m for m in self.rows}
        for model, rows in self.rows.items():
            for relation, row, record in pointing_at(model, rows) if rows else ():
                self.needs[whole.get(relation.model, relation.model), row].append((model, record))
        staying = [(model, pk) for model, pk in self.needs if pk not in self.rows.get(model, ())]
        for model, rows in self.rows.items():
            for pk, why in self._obstacles(model, rows) if rows else ():
                self._keep(model, pk, why)
                staying.append((model, pk))
        while staying:
            node = staying.pop()
            for model, pk in self.needs.get(node, ()):
                if pk in self.rows.get(model, ()):
                    self._keep(model, pk, pointed_at_by(*node))
                    staying.append((model, pk))

    def _obstacles(self, model: type[Model], pks: Collection[Any]) -> Iterator[tuple[Any, Message]]:
        """The records that stay even if nothing points at them. The caller takes each out of ``pks``."""
        yield from ((pk, reasons.IN_TREE()) for pk in trees.placed(model, pks))
        for part in lineage(model):
            for pk in self._needed[part].keys() & pks:
                yield pk, because_of(self._needed[part][pk], reasons.RUN_NEEDS, reasons.MERGE_NEEDS)
            for pk, cause in self._given_by_feeds(part, pks).items():
                self.state.feed_runs.add(cause)
                yield pk, reasons.IN_FEED(number=cause.removeprefix("run:"))

    def _keep(self, model: type[Model], pk: Any, why: Message) -> None:
        entries = self.rows[model].pop(pk)
        if entries and entries[0].kind == Kind.CREATED:
            self.state.wait(model, entries[0], "", why)
            return
        for entry in entries:
            self.state.wait(self.owners[model], entry, next(iter(entry.change.after)), reasons.LINK_IN_USE())

    def _given_by_feeds(self, model: type[Model], pks: Collection[Any]) -> dict[Any, str]:
        """For each of the records that a feed gives after this revert, the run that says so."""
        records = {str(pk): pk for pk in pks}
        ids = db.rows_of(Binding).filter(entity=model._meta.label_lower, kind=Binding.Kind.FEED)
        ids = db.filter_in(ids, "record", records).exclude(cause__in=self.state.causes).order_by("pk")
        latest = {digest: rest for digest, *rest in ids.values_list("digest", "record", "cause", "retired")}
        return {records[record]: cause for record, cause, retired in latest.values() if not retired}

    @cached_property
    def _needed(self) -> dict[type[Model], dict[Any, str]]:
        """What deleted rows point at, and survivors did before their merge, with the cause that needs it."""
        merged = Q(kind=Kind.CHANGED, cause__startswith="merge:") & ~Q(cause__in=self.state.causes)
        pages = db.rows_of(JournalPage).filter(merged | Q(kind__in=[Kind.DELETED, Kind.FOLDED]))
        pages = pages.filter(pk__gte=self.state.since)
        needed: dict[type[Model], dict[Any, str]] = defaultdict(dict)
        for model in filter(None, journal.models_of(pages).values()):
            keys = [f for f in model._meta.fields if isinstance(f, ForeignKey) and f.target_field.primary_key]
            own = pages.filter(entity=model._meta.label_lower)
            for entry in journal.standing(model, own) if keys else ():
                for key in keys:
                    target = load_or(key, (entry.change.before or {}).get(key.name))
                    needed[concrete(key.target_field.model)][target] = entry.cause
        return needed


def pointed_at_by(model: type[Model], pk: Any) -> Message:
    if owner := getattr(model._meta.auto_created, "_meta", None):
        return reasons.IN_USE(model=owner.label, field=model.__name__.removeprefix(f"{owner.object_name}_"))
    return reasons.POINTED_AT(model=model._meta.label, record=",".join(row_id(pk)))
