"""Taking back the changes to some records of one model: deletions, field values and creations.

A field's changes are taken back from the latest down. One that stands, or an edit, stops those below it.
A merge's move of a link does not: it is taken back with them, and made again if it still applies.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import IntegrityError, models

from linking import aliases, db, trees
from linking.entities import entity_or_plain
from linking.history import journal, links, reasons
from linking.history.journal import Entry, Kind, holds, pk_reader, row_id
from linking.history.reasons import because_of
from linking.history.rows import try_all
from linking.history.state import DeletionQueue, State, Written
from linking.messages import Message
from linking.relations import lineage
from linking.tables import BulkTable
from linking.tables.saving import own_fields
from linking.tables.text import Row, Table
from linking.values import AnyField, Values, is_same, load


class Rewound(NamedTuple):
    """A field's value before some of its entries, which come latest first, and why it goes no further."""

    value: Any
    entries: list[Entry]
    obstacle: Message | None


Plans = dict[str, dict[str, Rewound]]
"""By record and field."""


class Batch:
    """``entries`` are all that the journal has on these records since the first page to take back."""

    def __init__(self, state: State, model: type[models.Model], entries: list[Entry]) -> None:
        self.state, self.model, self.entity = state, model, entity_or_plain(model)
        self.to_pk = pk_reader(model)
        self.fields: dict[str, Any] = {f.name: f for f in own_fields(model) if not f.generated}
        self.stamps = {name for name, field in self.fields.items() if getattr(field, "auto_now", False)}
        self.histories: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if not entry.is_revert:
                self.histories[entry.change.record].append(entry)
        self.now = self._read()
        self.standing: dict[str, list[Entry]] = {}  # of each stored record: the entries that stand
        self.creations: dict[
            str, list[Entry]
        ] = {}  # a creation to take back, and what its cause added at once

    def revert(self, queue: DeletionQueue) -> None:
        """Write what can be written now, and add to ``queue`` what could be deleted."""
        if self.model._meta.auto_created:
            links.lift(self.state, self.model, links.merged_rows(self.state, self.model), self.histories)
        deletions = [self._sort(record) for record in reversed(self.histories)]
        self._insert([entry for entry in deletions if entry])
        self.state.take_back(e for history in self.standing.values() for e in history if self._is_needless(e))
        written, stuck = self._restore(self.standing, self.fields.keys() - self.stamps)
        edited_links = self._revert_links(queue)
        for record, (creation, *_) in self.creations.items():
            why = self._keeps_record(record) or edited_links.get(record)
            if why or record in written or record in edited_links:
                self.state.wait(self.model, creation, "", why)
            else:
                queue.add(self.model, self.to_pk(record), self.standing.pop(record))
        if self.stamps:
            self._restore((record for record in self.standing if record not in stuck), self.stamps)

    def _revert_links(self, queue: DeletionQueue) -> dict[str, Message | None]:
        """Returns the records that their to-many fields keep from being deleted, and why."""
        staying: dict[str, Message | None] = {}
        for field in self.model._meta.many_to_many:
            if any(field.name in entry.change.after for own in self.standing.values() for entry in own):
                to_many = links.Links(self.state, self.model, field, queue)
                to_many.revert(self.standing, self.creations, self.now)
                staying |= to_many.staying
        return staying

    def _read(self) -> dict[str, Values]:
        """The records as they are now, locked: nothing new can come to point at them."""
        records = {self.to_pk(record): record for record in self.histories}
        rows = db.rows_of(self.model).order_by(*(field.attname for field in self.model._meta.pk_fields))
        is_composite = not self.model._meta.pk.column
        rows = rows.filter(pk__in=list(records)) if is_composite else db.having(rows, "pk", records)
        found = rows.select_for_update().values_list("pk", *self.fields)
        return {records[pk]: dict(zip(self.fields, row, strict=True)) for pk, *row in found}

    def _takes(self, entry: Entry) -> bool:
        return self.state.takes(self.model, entry)

    def _is_needless(self, entry: Entry) -> bool:
        return entry.kind == Kind.NEEDED and self._takes(entry)

    def _sort(self, record: str) -> Entry | None:
        """Fill in ``standing`` and ``creations``. Returns the record's deletion, if it is to come back."""
        entries = [entry for entry in self.histories[record] if entry.stands]
        deletions = [n for n, entry in enumerate(entries) if entry.kind in (Kind.DELETED, Kind.FOLDED)]
        deletion = entries[deletions[-1]] if deletions else None
        if record not in self.now:
            returning = deletion if deletion and self._takes(deletion) else None
            for entry in (entry for entry in entries if self._takes(entry) and entry is not deletion):
                self.state.wait(self.model, entry, "", None if returning else self._absence(entry, deletion))
            return returning
        # An id may be used again, so only what follows its last deletion or creation is about this record.
        created = (n for n, entry in enumerate(entries) if entry.kind == Kind.CREATED)
        start = max([0, *(n + 1 for n in deletions), *created])
        for entry in filter(self._takes, entries[:start]):
            self.state.wait(self.model, entry, "", reasons.ID_TAKEN() if entry is deletion else None)
        own = self.standing[record] = entries[start:]
        if own and own[0].kind == Kind.CREATED and self._takes(own[0]):
            since = (e for e in self.histories[record] if e.page >= own[0].page and e.kind != Kind.MOVED)
            self.creations[record] = list(takewhile(lambda entry: entry.cause == own[0].cause, since))
        return None

    def _absence(self, entry: Entry, deletion: Entry | None) -> Message | None:
        """Why an entry of a record that is gone cannot be taken back."""
        if entry.kind == Kind.NEEDED:
            return None
        if cause := deletion.cause if deletion else self._merges.get(entry.change.record):
            return because_of(cause, reasons.DELETED_BY, reasons.MERGED)
        return reasons.DELETED() if entry.kind == Kind.MOVED else None

    @cached_property
    def _merges(self) -> dict[str, str]:
        """A merge that was pruned, or that moved a record's primary key, has no deletion in the journal."""
        gone = self.histories.keys() - self.now.keys()
        return {one.old: one.cause for one in aliases.merged_ids(self.entity, gone)}

    def _insert(self, deletions: list[Entry]) -> None:
        """Bring deleted rows back."""
        if not deletions:
            return
        table = self.state.tables[self.model]
        names = set(map(table.field_name, table.types))
        undoing = {entry.change.record: [entry, *self._moves_before(entry)] for entry in deletions}

        def insert(entries: list[Entry]) -> None:
            with self._sparing_deleted_rows({entry.change.record: entry.page for entry in entries}):
                for entry in entries:
                    parts = (one.change.before or {} for one in undoing[entry.change.record])
                    table.insert(table.by_column({name: v for part in parts for name, v in part.items()}))

        refused = {entry.change.record: error for entry, error in try_all(deletions, insert)}
        self.state.take_back(entry for record in undoing.keys() - refused for entry in undoing[record])
        for entry in deletions:
            if error := refused.get(entry.change.record):
                self.state.wait(self.model, entry, "", reasons.ROW_REFUSED(error=error))
                continue
            self.state.note_restored(self.model, entry)
            key = row_id(self.to_pk(entry.change.record))
            self.state.written[self.model][key] = Written(self.model, entry, "", is_removable=True)
            for name, text in (entry.change.before or {}).items():
                if text and name not in names:
                    self.state.lose(self.model, entry, name, reasons.NO_FIELD())

    def _moves_before(self, deletion: Entry) -> list[Entry]:
        """A plain many-to-many row comes back as it was before it moved: a twin may be where it ended."""
        history = self.histories[deletion.change.record] if self.model._meta.auto_created else []
        earlier = (entry for entry in reversed(history) if entry.stands and entry.page < deletion.page)
        return list(takewhile(lambda entry: entry.kind == Kind.MOVED and self._takes(entry), earlier))

    def _restore(self, records: Iterable[str], names: set[str]) -> tuple[set[str], set[str]]:
        """Give these fields their old values. Returns the records of which something went back, and stuck."""
        plans: Plans = defaultdict(dict)
        changes = {}
        for record in records:
            later = [entry for entry in self.standing[record] if entry not in self.creations.get(record, ())]
            changes[record] = [e for e in later if e.kind in (Kind.CHANGED, Kind.MOVED) and self._takes(e)]
            for name in dict.fromkeys(
                n for entry in changes[record] for n in entry.change.after if n in names
            ):
                plans[record][name] = self._rewind(record, name, later)
        self._write(plans)
        taken = [part for record, plan in plans.items() for part in self._note(record, plan, changes[record])]
        self.state.take_back(taken)
        stuck = {record for record, plan in plans.items() if any(one.obstacle for one in plan.values())}
        return {part.change.record for part in taken}, stuck

    def _rewind(self, record: str, name: str, history: list[Entry]) -> Rewound:
        """Go back through the record's entries for one field, as far as its values are accounted for."""
        field, value = self.fields[name], self.now[record][name]
        entries = [e for e in history if name in e.change.after and not self._is_needless(e)]
        while entries and not self._takes(entries[0]):
            del entries[0]
        if all(entry.kind == Kind.MOVED for entry in entries if self._takes(entry)):
            entries = [entry for entry in entries if entry.kind != Kind.NEEDED]
        done = Rewound(value, [], None)
        for n, entry in reversed(list(enumerate(entries))):
            if not self._takes(entry) and entry.kind != Kind.MOVED:
                return done._replace(obstacle=because_of(entry.cause, reasons.SET_SINCE, reasons.GIVEN))
            before = entry.change.before
            if not self._is_as_written(entry, name, value) and not (
                before and holds(field, value, before[name])
            ):
                cause = next(e.cause for e in entries[n::-1] if self._takes(e))
                return done._replace(obstacle=because_of(cause, reasons.EDITED, reasons.EDITED_AFTER_MERGE))
            try:
                value = load(field, before[name]) if before else value
            except ValidationError:
                return done._replace(obstacle=reasons.NO_FIT())
            if self._takes(entry):
                done = Rewound(value, entries[n:][::-1], None)
        return done

    def _is_as_written(self, entry: Entry, name: str, value: Any) -> bool:
        """A link that has only followed its target, into a merge or out of existence, is no edit."""
        field, after = self.fields[name], entry.change.after
        if entry.kind == Kind.MOVED:  # a generic key's move lists its content type too
            others = (n for n in after.keys() & self.fields.keys() if n != name and n == list(after)[-1])
            if any(self.now[entry.change.record][n] != after[n] for n in others):
                return False
        if is_same(value, after[name]) or holds(field, value, after[name]):
            return True
        is_link = field.is_relation and after[name] is not None
        return is_link and value == self._targets[name].get(after[name])

    @cached_property
    def _targets(self) -> dict[str, dict[Any, Any]]:
        """For each link, where the values that the journal has written lead today."""
        found = {}
        for name, field in self.fields.items():
            written = {}
            for entry in (
                (e for history in self.standing.values() for e in history) if field.is_relation else ()
            ):
                with suppress(ValidationError):
                    written[entry.change.after.get(name)] = load(field, entry.change.after.get(name))
            now = aliases.targets_now(field, written.values()) if written else {}
            found[name] = {data: now.get(value) for data, value in written.items()}
        return found

    def _check_targets(self, plans: Plans) -> None:
        """A required link waits for its old target. Others are mended at the end of the revert."""
        for name, key in self.fields.items():
            if not key.is_relation or not key.db_constraint:
                continue
            old = {r: plan[name].value for r, plan in plans.items() if name in plan and plan[name].entries}
            targets = aliases.targets_now(key, old.values())
            while circle := trees.in_circles(key, {self.to_pk(r): targets.get(v) for r, v in old.items()}):
                for record in [record for record in old if self.to_pk(record) in circle]:
                    plans[record][name] = Rewound(self.now[record][name], [], reasons.OWN_ANCESTOR())
                    del old[record]
            for record, value in old.items():
                if value is None or targets.get(value) == value:
                    continue
                if value in targets or key.null or links.is_through(self.model):
                    self._follow_later(record, name, plans[record])
                else:
                    plans[record][name] = Rewound(self.now[record][name], [], reasons.TARGET_GONE())

    def _follow_later(self, record: str, name: str, plan: dict[str, Rewound]) -> None:
        owner = self.fields[name].model  # a multi-table parent has its own table
        values = self.now[record] | {n: one.value for n, one in plan.items()}
        key = tuple(str(values[field.name]) for field in owner._meta.pk_fields)
        is_removable = links.is_through(owner)
        self.state.written[owner].setdefault(
            key, Written(self.model, plan[name].entries[-1], "", is_removable)
        )

    def _write(self, plans: Plans) -> None:
        """A record that the database refuses is tried field by field, and a field with one entry less.

        So two records that have swapped a unique value go back by way of the third value that they used.
        """
        self._check_targets(plans)

        def update(some: list[tuple[str, Values]]) -> None:
            pages = {r: min(plans[r][name].entries[-1].page for name in values) for r, values in some}
            with self._sparing_deleted_rows(pages):
                self._update(some)

        changes = [(record, new) for record, plan in plans.items() if (new := self._differing(record, plan))]
        singles = [(r, {name: new[name]}) for (r, new), _ in try_all(changes, update) for name in new]
        nearer: Plans = defaultdict(dict)
        for (record, [name]), error in try_all(singles, update):
            entries = list(dropwhile(lambda e: not self._takes(e), plans[record][name].entries[-2::-1]))[::-1]
            before = entries[-1].change.before if entries else None
            value = load(self.fields[name], before[name]) if before else self.now[record][name]
            nearer[record][name] = Rewound(value, entries, reasons.VALUE_REFUSED(error=error))
        if nearer:
            self._write(nearer)
        for record, plan in nearer.items():
            plans[record].update(plan)

    def _differing(self, record: str, plan: dict[str, Rewound]) -> Values:
        return {
            name: one.value for name, one in plan.items() if not is_same(one.value, self.now[record][name])
        }

    @contextmanager
    def _sparing_deleted_rows(self, pages: dict[str, int]) -> Iterator[None]:
        """Refuse to give a record a unique value with which a row was deleted after the record's page.

        That row could never come back, not even to have its own creation taken back.
        """
        ids = {row_id(self.to_pk(record)): page for record, page in pages.items()}
        before = [table.collisions(ids, rows) for table, _, rows in self._deleted]
        yield
        for (table, entries, rows), known in zip(self._deleted, before, strict=True):
            for key, n in table.collisions(ids, rows) - known:
                if entries[n].page > ids[key]:
                    raise IntegrityError(because_of(entries[n].cause, reasons.RUN_NEEDS, reasons.MERGE_NEEDS))

    @cached_property
    def _deleted(self) -> list[tuple[Table, list[Entry], list[Row]]]:
        """For each of the model's tables with unique values, the deletions that stand, and their rows."""
        found = []
        for model in () if self.model._meta.auto_created else lineage(self.model):
            if len((table := self.state.tables[model]).unique_rules) > 1:
                entries = self.state.standing(model, Kind.DELETED)
                found.append((table, entries, [table.by_column(e.change.before or {}) for e in entries]))
        return [one for one in found if one[1]]

    def _update(self, changes: list[tuple[str, Values]]) -> None:
        """Round ``save()``, so that the values come back exactly."""
        by_table: dict[Any, dict[Any, Values]] = defaultdict(lambda: defaultdict(dict))
        for record, values in changes:
            for name, value in values.items():
                field, pk = self.fields[name], self.to_pk(record)
                is_null = value == journal.JSON_NULL or (value is None and not field.null)
                if is_null and isinstance(field, models.JSONField):
                    db.rows_of(field.model).filter(pk=pk).update(**{name: models.Value(None, field)})
                else:
                    by_table[field.model][pk][name] = value
        for model, rows in by_table.items():
            if model._meta.pk.column:
                table = BulkTable(model)
                table.auto_now = []
                table.update(rows)
            else:
                for pk, values in rows.items():
                    db.rows_of(model).filter(pk=pk).update(**values)

    def _note(self, record: str, plan: dict[str, Rewound], changes: list[Entry]) -> Iterator[Entry]:
        """Report on one record's fields. Yields the parts of its entries that have been taken back."""
        for name, one in plan.items():
            for entry in changes:
                if name in entry.change.after and entry not in one.entries:
                    self.state.wait(self.model, entry, name, None if name in self.stamps else one.obstacle)
        differing = self._differing(record, plan).keys() - self.stamps
        for entry in self.standing[record]:
            if names := [name for name, one in plan.items() if entry in one.entries]:
                after, before = entry.change.after, entry.change.before or {}
                yield entry.part(
                    {name: after[name] for name in names}, {name: before[name] for name in names}
                )
                if written := differing.intersection(names):
                    self.state.note_restored(self.model, entry, *written)

    def _keeps_record(self, record: str) -> Message | None:
        """Why a record that was created cannot go, if its fields and its history give a reason."""
        history, now = self.standing[record], self.now[record]
        for entry in history:
            if not self._takes(entry) and entry.kind != Kind.MOVED:
                name = next(iter(entry.change.after), "")
                return because_of(entry.cause, reasons.FIELD_SET, reasons.IN_MERGE, field=name)
        given = history[0].change.after
        if len(history) == 1 and now.items() <= given.items():
            return None
        for name, field in self.fields.items():
            if name in self.stamps or (len(history) == 1 and name in given and given[name] == now[name]):
                continue
            rewound = self._rewind(record, name, history)
            if rewound.obstacle or not (name in given or self._was_unset(field, history, now[name])):
                return reasons.FIELD_EDITED(field=name)
        return None

    def _was_unset(self, field: AnyField, history: list[Entry], value: Any) -> bool:
        """For a field that the creation does not list, such as one that the model has gained."""
        first = next(
            (e.change for e in history if e.kind != Kind.NEEDED and field.name in e.change.after), None
        )
        return links.is_untouched(
            field, load(field, first.before[field.name]) if first and first.before else value
        )
