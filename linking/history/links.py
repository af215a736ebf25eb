"""Taking back what runs added to and removed from to-many fields.

A run names such a link by its two ends, and a merge by its through row. Where a standing merge has moved or
folded the row since, that is *lifted*: taken back for the time of the revert, so that the ends are those that
the run knew. At the end, the revert puts the rows that are left through the merge again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import takewhile
from typing import Any, NamedTuple

from django.db import models
from django.dispatch import Signal

from linking import aliases, db
from linking.entities import entity_or_plain
from linking.history import journal, reasons
from linking.history.journal import Entry, Kind, record_of, row_id
from linking.history.reasons import because_of
from linking.history.rows import try_all
from linking.history.state import DeletionQueue, Record, RevertState, Written
from linking.messages import Message
from linking.tables import BulkTable
from linking.values import AnyField, Values, is_blank, is_stamped, load, load_values

asking_through_defaults = Signal()
"""Sent with a ``cause`` and a to-many ``field``. A receiver returns the values of its new through rows."""

MergedRows = dict[str, list[Entry]]
Pair = tuple[Any, Any]
Steps = dict[Pair, list["Step"]]


class Step(NamedTuple):
    """One link was added, or removed if there is a ``row``."""

    entry: Entry
    pointer: Any  # as the journal has it
    row: Values | None
    is_new: bool  # added with its record, and goes only with that

    def is_same(self, other: "Step") -> bool:
        """One removal may take several rows, and a run may add a symmetrical link from both its ends."""
        if (self.row is None) != (other.row is None) or self.entry.cause != other.entry.cause:
            return False
        is_other_end = self.entry.change.record != other.entry.change.record
        return self.entry is other.entry or (is_other_end and self.row is None)


def merged_rows(state: RevertState, through: type[models.Model]) -> MergedRows:
    """For each through row, what merges did to it that still stands, such as folding a twin into it."""
    merged = defaultdict(list)
    for entry in state.standing(through, Kind.MOVED, Kind.FOLDED, Kind.NEEDED):
        for row in {entry.change.record, entry.change.heir} - {""}:
            merged[row].append(entry)
    return merged


def lift(state: RevertState, through: type[models.Model], merged: MergedRows, rows: Iterable[str]) -> None:
    """From now on, take back what ``merged`` has for these rows, and for their twins in turn."""
    keys = [field for field in through._meta.concrete_fields if isinstance(field, models.ForeignKey)]
    can_follow = all(key.target_field.primary_key for key in keys)
    waiting = [row for row in rows if row in merged and can_follow]
    while waiting:
        if (row := waiting.pop()) not in state.lifted[through]:
            state.lifted[through].add(row)
            state.has_progressed = True
            for entry in merged[row]:
                state.wait(through, entry)
                waiting.append(entry.change.record)


class Links:
    """One to-many field of one batch of records. ``staying`` are those whose links remain, and why."""

    def __init__(
        self, state: RevertState, model: type[models.Model], field: Any, queue: DeletionQueue
    ) -> None:
        self.state, self.model, self.field, self.queue = state, model, field, queue
        self.to_pk = entity_or_plain(model).to_pk
        self.source, self.target = journal.ends(field)
        self.through, self.load = self.source.model, cache(partial(load, self.target))
        self.is_symmetrical = bool(field.remote_field.symmetrical)
        self.extras = [f for f in self.through._meta.concrete_fields if f not in (self.source, self.target)]
        self.defaults: dict[str, Values] = {}
        self.staying: dict[str, Message | None] = {}

    def revert(self, records: list[Record]) -> None:
        """Put removed links back, and queue added ones for deletion."""
        steps, merged = self._gather(records), merged_rows(self.state, self.through)
        targets = {end for pair in steps for end in (pair if self.is_symmetrical else pair[1:])}
        self.targets, owners = aliases.targets_now(self.target, targets), {own for own, _ in steps}
        either_end = owners.union(targets, self.targets.values())
        self.present = self._read(either_end if self.is_symmetrical else owners)
        returning: Steps = {}
        for pair, all_steps in steps.items():
            present = self._rows(pair, self._today(pair)) if merged else []
            rows = [record_of(row_id(row[0])) for row in present]
            if by_merges := [entry for row in rows for entry in merged.get(row, ())]:
                lift(self.state, self.through, merged, rows)
            if not (latest := self._latest(pair, all_steps)):
                continue
            if by_merges:
                is_heir = any(entry.kind == Kind.NEEDED for entry in by_merges)
                self._wait(latest, reasons.LINK_FOLDED(target=str(latest[0].pointer)) if is_heir else None)
            elif latest[0].row is None:
                self._remove(pair, latest)
            else:
                returning[pair] = latest
        self._insert(returning)

    def _gather(self, records: list[Record]) -> Steps:
        """Each link's steps, oldest first, if any of them is to be taken back."""
        steps: Steps = defaultdict(list)
        for record in records:
            for step in self._steps(record.entries, record.creation):
                steps[self._pair(record.now[self.source.target_field.name], step)].append(step)
        if self.is_symmetrical:  # the record at the other end has a say too, in whichever batch
            others = {str(end) for pair in steps for end in pair} - {record.id for record in records}
            pages = journal.mentioning(self.model, others).filter(pk__gte=self.state.since)
            for step in self._steps(journal.standing(self.model, pages, others), []):
                if (pair := self._pair(self.to_pk(step.entry.change.record), step)) in steps:
                    steps[pair].append(step)
        return {
            pair: _in_order(found)
            for pair, found in steps.items()
            if any(step.entry.cause in self.state.causes for step in found)
        }

    def _steps(self, entries: list[Entry], creation: list[Entry]) -> Iterator[Step]:
        name = self.field.name
        for entry in entries:
            if name in entry.change.after:
                is_new = entry.kind == Kind.CREATED or entry in creation
                for row in (entry.change.before or {}).get(name, ()):
                    yield Step(entry, row[self.target.name], row, is_new=False)
                for pointer in entry.change.after[name]:
                    yield Step(entry, pointer, None, is_new)

    def _pair(self, own: Any, step: Step) -> Pair:
        other = self.load(step.pointer)
        return (other, own) if self.is_symmetrical and str(other) < str(own) else (own, other)

    def _today(self, pair: Pair) -> Pair:
        """Where merges have moved a link's ends. One that is gone is None."""
        return self.targets.get(pair[0]) if self.is_symmetrical else pair[0], self.targets.get(pair[1])

    def _read(self, owners: set[Any]) -> dict[Pair, list[tuple[Any, ...]]]:
        """For each pair, its rows, oldest first: the id, and then the extra fields."""
        names = [self.source.attname, self.target.attname, "pk", *(field.attname for field in self.extras)]
        rows = db.filter_in(db.rows_of(self.through), self.source.name, owners)
        found = defaultdict(list)
        for row in rows.order_by("pk").select_for_update().values_list(*names):
            found[row[:2]].append(row[2:])
        return found

    def _rows(self, *pairs: Pair, most: int | None = None) -> list[tuple[Any, ...]]:
        """A symmetrical link has them in both directions. ``most`` is for each."""
        both = {*pairs, *(pair[::-1] for pair in pairs)} if self.is_symmetrical else set(pairs)
        return [row for pair in both for row in self.present.get(pair, [])[:most]]

    def _latest(self, pair: Pair, steps: list[Step]) -> list[Step]:
        """The steps that can go now. The rest wait."""
        if len(steps) == 1:
            return steps
        last = steps[-1]
        latest = list(takewhile(last.is_same, steps[::-1])) if last.entry.cause in self.state.causes else []
        earlier, why = steps[: len(steps) - len(latest)], None
        if not latest and self._rows(pair):
            why = because_of(steps[-1].entry.cause, reasons.SET_SINCE, reasons.GIVEN)
        self._wait(earlier, why)
        return latest

    def _wait(self, steps: Iterable[Step], why: Message | None) -> None:
        for step in steps:
            if not step.is_new and step.entry.cause in self.state.causes:
                self.state.wait(self.model, step.entry, self.field.name, why)
            self.staying[step.entry.change.record] = why

    def _remove(self, pair: Pair, steps: list[Step]) -> None:
        rows = self._rows(pair, most=1)
        if any(self._is_edited(steps[0].entry.cause, row[1:]) for row in rows):
            self._wait(steps, reasons.LINK_EDITED(target=str(steps[0].pointer)))
        elif rows:
            owners = [(self.model, self.to_pk(step.entry.change.record)) for step in steps if step.is_new]
            parts = [self._part(step) for step in steps if not step.is_new]
            self.queue.add_link(self.through, sorted(row[0] for row in rows), owners, self.model, parts)
            self.staying.update({part.change.record: None for part in parts})
        else:  # a merge may have given the row to another record, from which a run has removed it
            self._wait([step for step in steps if not step.is_new], None)
            is_target_gone = None in self._today(pair)
            edited = (step.entry.change.record for step in steps if step.is_new and not is_target_gone)
            self.staying.update(dict.fromkeys(edited, reasons.FIELD_EDITED(field=self.field.name)))

    def _is_edited(self, cause: str, values: tuple[Any, ...]) -> bool:
        """Whether a through row's extra fields differ from what the cause gave it."""
        if self.through._meta.auto_created:
            return False
        if cause not in self.defaults:
            answers: Any = asking_through_defaults.send(None, cause=cause, field=self.field)
            self.defaults[cause] = {name: value for _, given in answers for name, value in given.items()}
        defaults = self.defaults[cause]
        for field, value in zip(self.extras, values, strict=True):
            given = defaults.get(field.name, defaults.get(field.attname, self))
            if given is self:
                if not is_untouched(field, value):
                    return True
            elif not callable(given) and value != field.to_python(getattr(given, "pk", given)):
                return True
        return False

    def _part(self, step: Step) -> Entry:
        added, removed = ([], [step.row]) if step.row else ([step.pointer], [])
        return step.entry.part({self.field.name: added}, {self.field.name: removed})

    def _insert(self, returning: Steps) -> None:
        table = BulkTable(self.through)
        table.stamped = []
        rows = {pair: self._missing_rows(pair, steps, table) for pair, steps in returning.items()}
        errors = dict(try_all(list(rows), lambda pairs: table.insert([r for p in pairs for r in rows[p]])))
        self.state.take_back(self._part(s) for pair in rows if pair not in errors for s in returning[pair])
        for pair, steps in returning.items():
            self.staying.update({step.entry.change.record: None for step in steps})
            if pair in errors:
                self._wait(steps, reasons.VALUE_REFUSED(error=errors[pair]))
                continue
            written = Written(self.model, steps[0].entry, self.field.name, is_removable=True)
            for row in rows[pair]:
                self.state.note_restored(self.model, written.entry, written.field)
                key = tuple(str(row[field.name]) for field in self.through._meta.pk_fields)
                self.state.written[self.through][key] = written

    def _missing_rows(self, pair: Pair, steps: list[Step], table: BulkTable) -> list[Values]:
        """None if someone has added the link again."""
        source, target = self.source.name, self.target.name
        loaded = [(load_values(self.through, s.row), s.row.get(journal.MIRROR)) for s in steps if s.row]
        rows = [row for row, _ in loaded]
        if self.is_symmetrical and len({row[source] for row in rows}) < len(set(pair)):
            for row, mirror in loaded:
                pk = {table.pk.name: load(table.pk, mirror) or table.reserve(1)[0]} if table.pk.column else {}
                rows.append(row | {source: row[target], target: row[source]} | pk)
        return [row for row in rows if (row[source], row[target]) not in self.present]


def _in_order(steps: list[Step]) -> list[Step]:
    """Oldest first. A link that was removed and added again no longer goes only with its record."""
    steps = sorted(steps, key=lambda step: (step.entry.page, step.row is None))
    first = list(takewhile(lambda step: step.row is None, steps))
    return first + [step._replace(is_new=False) for step in steps[len(first) :]]


def is_untouched(field: AnyField, value: Any) -> bool:
    """Whether a field that nobody set could have this value."""
    if field.primary_key or field.generated or is_stamped(field):
        return True
    if field.has_default():
        default = field.get_default()
        is_clock = callable(field.default) and field.get_internal_type() in ("DateField", "DateTimeField")
        return bool(value == default or default != field.get_default() or is_clock)
    if field.has_db_default():
        return hasattr(field.db_default, "resolve_expression") or bool(value == field.db_default)
    return is_blank(value)
