"""Taking back what runs added to and removed from to-many fields.

A run names such a link by its two ends, and a merge by its through row. Where a standing merge has moved or
folded the row since, that is *lifted*: taken back for the time of the revert, so that the ends are those that
the run knew. At the end, ``dangling`` puts the rows that are left through the merge again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import takewhile
from typing import Any, NamedTuple

from django.db import models
from django.dispatch import Signal

from linking import db
from linking.entities import entity_or_plain
from linking.history import journal
from linking.history import work as reasons
from linking.history.deleting import Doomed
from linking.history.journal import Entry, Kind, record_of, row_id
from linking.history.work import Loose, Work, because_of, part_of, targets_now, try_all
from linking.messages import Message
from linking.tables import BulkTable
from linking.values import AnyField, Values, is_blank, is_stamped, load, load_values

asking_through_defaults = Signal()
"""Sent with a ``cause`` and a to-many ``field``. A receiver returns the values of its new through rows."""

Lives = dict[str, list[Entry]]
Pair = tuple[Any, Any]


class Step(NamedTuple):
    """One link was added, or removed if there is a ``row``."""

    entry: Entry
    pointer: Any  # as the journal has it
    row: Values | None
    is_birth: bool  # added with its record, and goes only with that

    def is_same(self, other: "Step") -> bool:
        """One removal may take several rows, and a run may add a symmetrical link from both its ends."""
        if (self.row is None) != (other.row is None) or self.entry.cause != other.entry.cause:
            return False
        is_other_end = self.entry.change.record != other.entry.change.record
        return self.entry is other.entry or (is_other_end and self.row is None)


def merged_rows(work: Work, through: type[models.Model]) -> Lives:
    """For each through row, what merges did to it that still stands, such as folding a twin into it."""
    pages = journal.pages_about(through).filter(kind__in=[Kind.MOVED, Kind.FOLDED, Kind.NEEDED])
    merged = defaultdict(list)
    for entry in journal.read(through, pages.filter(pk__gte=work.since), None):
        for row in (
            {entry.change.record, entry.change.heir} - {""} if entry.stands and not entry.is_revert else ()
        ):
            merged[row].append(entry)
    return merged


def lift(work: Work, through: type[models.Model], merged: Lives, rows: Iterable[str]) -> None:
    """From now on, take back what ``merged`` has for these rows, and for their twins in turn."""
    keys = [field for field in through._meta.concrete_fields if isinstance(field, models.ForeignKey)]
    can_follow = all(key.target_field.primary_key for key in keys)
    waiting = [row for row in rows if row in merged and can_follow]
    while waiting:
        if (row := waiting.pop()) not in work.lifted[through]:
            work.lifted[through].add(row)
            work.has_progressed = True
            for entry in merged[row]:
                work.wait(through, entry)
                waiting.append(entry.change.record)


def revert(
    work: Work, model: type[models.Model], lives: Lives, births: Lives, now: dict[str, Values], doomed: Doomed
) -> dict[str, Message | None]:
    """Put removed links back, and doom added ones. Returns the new records that cannot go yet, and why."""
    staying: dict[str, Message | None] = {}
    for field in model._meta.many_to_many:
        if any(field.name in entry.change.after for life in lives.values() for entry in life):
            links = Links(work, model, field, doomed)
            links.revert(links.gather(lives, births, now))
            staying |= links.staying
    return {record: why for record, why in staying.items() if record in births}


class Links:
    """One to-many field of one batch of records."""

    def __init__(self, work: Work, model: type[models.Model], field: Any, doomed: Doomed) -> None:
        self.work, self.model, self.field, self.doomed = work, model, field, doomed
        self.to_pk = entity_or_plain(model).to_pk
        self.source, self.target = journal.ends(field)
        self.through, self.load = self.source.model, cache(partial(load, self.target))
        self.is_symmetrical = bool(field.remote_field.symmetrical)
        self.extras = [f for f in self.through._meta.concrete_fields if f not in (self.source, self.target)]
        self.defaults: dict[str, Values] = {}
        self.staying: dict[str, Message | None] = {}

    def gather(self, lives: Lives, births: Lives, now: dict[str, Values]) -> dict[Pair, list[Step]]:
        """Each link's steps, oldest first, if any of them is to be taken back."""
        own = self.source.target_field
        steps: dict[Pair, list[Step]] = defaultdict(list)
        for record, life in lives.items():
            for step in self._steps(life, births.get(record, [])):
                steps[self._pair(now[record][own.name], step)].append(step)
        if self.is_symmetrical:  # the record at the other end has a say too, in whichever batch
            others = {str(end) for pair in steps for end in pair} - lives.keys()
            pages = journal.mentioning(self.model, others).filter(pk__gte=self.work.since)
            theirs = [e for e in journal.read(self.model, pages, others) if not e.is_revert]
            for step in self._steps([entry for entry in theirs if entry.stands], []):
                if (pair := self._pair(self.to_pk(step.entry.change.record), step)) in steps:
                    steps[pair].append(step)
        return {
            pair: sorted(found, key=lambda step: (step.entry.page, step.row is None))
            for pair, found in steps.items()
            if any(step.entry.cause in self.work.causes for step in found)
        }

    def _steps(self, entries: list[Entry], birth: list[Entry]) -> Iterator[Step]:
        name = self.field.name
        for entry in entries:
            if name in entry.change.after:
                is_birth = entry.kind == Kind.CREATED or entry in birth
                for row in (entry.change.before or {}).get(name, ()):
                    yield Step(entry, row[self.target.name], row, is_birth=False)
                for pointer in entry.change.after[name]:
                    yield Step(entry, pointer, None, is_birth)

    def _pair(self, own: Any, step: Step) -> Pair:
        other = self.load(step.pointer)
        return (other, own) if self.is_symmetrical and str(other) < str(own) else (own, other)

    def revert(self, steps: dict[Pair, list[Step]]) -> None:
        self.targets = targets_now(
            self.target, {end for pair in steps for end in pair[not self.is_symmetrical :]}
        )
        owners = {own for own, _ in steps}
        self.present = self._read(
            owners.union(*steps, self.targets.values()) if self.is_symmetrical else owners
        )
        merged, returning = merged_rows(self.work, self.through), []
        for pair, all_steps in steps.items():
            rows = (
                [record_of(row_id(row[0])) for row in self._rows(pair, self._today(pair))] if merged else []
            )
            by_merges = [entry for row in rows for entry in merged.get(row, ())]
            if by_merges:
                lift(self.work, self.through, merged, rows)
            if not (latest := self._latest(pair, all_steps)):
                continue
            if by_merges:
                is_heir = any(entry.kind == Kind.NEEDED for entry in by_merges)
                self._wait(latest, reasons.LINK_FOLDED(target=str(latest[0].pointer)) if is_heir else None)
            elif latest[0].row is None:
                self._doom(pair, latest)
            else:
                returning.append((pair, latest))
        self._insert(returning)

    def _today(self, pair: Pair) -> Pair:
        """Where merges have moved a link's ends. One that is gone is None."""
        return self.targets.get(pair[0]) if self.is_symmetrical else pair[0], self.targets.get(pair[1])

    def _read(self, owners: set[Any]) -> dict[Pair, list[tuple[Any, ...]]]:
        """For each pair, its rows, oldest first: the id, and then the extra fields."""
        names = [self.source.attname, self.target.attname, "pk", *(field.attname for field in self.extras)]
        rows = db.having(db.rows_of(self.through), self.source.name, owners)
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
        latest = list(takewhile(last.is_same, steps[::-1])) if last.entry.cause in self.work.causes else []
        earlier, why = steps[: len(steps) - len(latest)], None
        if not latest and self._rows(pair):
            why = because_of(steps[-1].entry.cause, reasons.SET_SINCE, reasons.GIVEN)
        self._wait(earlier, why)
        return latest

    def _wait(self, steps: Iterable[Step], why: Message | None) -> None:
        for step in steps:
            if not step.is_birth and step.entry.cause in self.work.causes:
                self.work.wait(self.model, step.entry, self.field.name, why)
            self.staying[step.entry.change.record] = why

    def _doom(self, pair: Pair, steps: list[Step]) -> None:
        rows = self._rows(pair, most=1)
        if not self.through._meta.auto_created and any(
            self._is_edited(steps[0].entry.cause, row[1:]) for row in rows
        ):
            self._wait(steps, reasons.LINK_EDITED(target=str(steps[0].pointer)))
        elif rows:
            owners = [(self.model, self.to_pk(step.entry.change.record)) for step in steps if step.is_birth]
            parts = [self._part(step) for step in steps if not step.is_birth]
            self.doomed.add_link(self.through, sorted(row[0] for row in rows), owners, self.model, parts)
            self.staying.update({part.change.record: None for part in parts})
        else:  # a merge may have given the row to another record, from which a run has removed it
            self._wait([step for step in steps if not step.is_birth], None)
            is_target_gone = None in self._today(pair)
            edited = (step.entry.change.record for step in steps if step.is_birth and not is_target_gone)
            self.staying.update(dict.fromkeys(edited, reasons.FIELD_EDITED(field=self.field.name)))

    def _is_edited(self, cause: str, values: tuple[Any, ...]) -> bool:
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
        name = self.field.name
        return part_of(
            step.entry, {name: [] if step.row else [step.pointer]}, {name: [step.row] if step.row else []}
        )

    def _insert(self, returning: list[tuple[Pair, list[Step]]]) -> None:
        table = BulkTable(self.through)
        table.stamped = []
        rows = {pair: self._missing_rows(pair, steps, table) for pair, steps in returning}
        errors = dict(
            try_all(list(rows), lambda pairs: table.insert([row for p in pairs for row in rows[p]]))
        )
        self.work.take_back(
            self._part(step) for pair, steps in returning if pair not in errors for step in steps
        )
        for pair, steps in returning:
            self.staying.update({step.entry.change.record: None for step in steps})
            if pair in errors:
                self._wait(steps, reasons.VALUE_REFUSED(error=errors[pair]))
                continue
            for row in rows[pair]:
                self.work.note_restored(self.model, steps[0].entry, self.field.name)
                key = tuple(str(row[field.name]) for field in self.through._meta.pk_fields)
                self.work.loose[self.through][key] = Loose(self.model, steps[0].entry, self.field.name, True)

    def _missing_rows(self, pair: Pair, steps: list[Step], table: BulkTable) -> list[Values]:
        """None if someone has added the link again."""
        source, target = self.source.name, self.target.name
        loaded = [
            (load_values(self.through, step.row), step.row.get(journal.MIRROR)) for step in steps if step.row
        ]
        rows = [row for row, _ in loaded]
        if self.is_symmetrical and len({row[source] for row in rows}) < len(set(pair)):
            for row, mirror in loaded:
                pk = {table.pk.name: load(table.pk, mirror) or table.reserve(1)[0]} if table.pk.column else {}
                rows.append(row | {source: row[target], target: row[source]} | pk)
        return [row for row in rows if (row[source], row[target]) not in self.present]


def is_through(model: type[models.Model]) -> bool:
    ends: Any = (field.related_model for field in model._meta.concrete_fields if field.is_relation)
    return any(field.remote_field.through is model for end in ends for field in end._meta.many_to_many)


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
