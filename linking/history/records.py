"""Taking back the changes to some records of one model: deletions, field values and creations.

A field's changes are taken back from the latest down. One that stands, or an edit, stops those below it.
A merge's move of a link does not: it is taken back with them, and made again if it still applies.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import dropwhile, product, takewhile
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, models

from linking import aliases, db, trees
from linking.entities import entity_or_plain
from linking.history import journal, links, reasons
from linking.history.children import hand_back
from linking.history.journal import Entry, Kind, holds, pk_reader, row_id
from linking.history.reasons import because_of, is_merge
from linking.history.restorations import Restoration, Rewound, refuse_held, stop_held
from linking.history.rows import Cell, misfits, try_all
from linking.history.state import DeletionQueue, Record, RevertState, Written
from linking.messages import Message
from linking.relations import Relation, lineage, relations_to
from linking.tables import BulkTable
from linking.tables.behaviour import together
from linking.tables.saving import own_fields
from linking.tables.text import Row, Table
from linking.values import AnyField, Values, dump, is_readable, is_same, load, load_or

GONE = (Kind.DELETED, Kind.FOLDED)
# The journal's values for these fields are also PostgreSQL's text.
AS_TEXT = (models.CharField, models.EmailField, models.SlugField, models.TextField, models.IntegerField)


class RecordBatch:
    """``entries`` are all that the journal has on these records since the first page to take back."""

    def __init__(self, state: RevertState, model: type[models.Model], entries: list[Entry]) -> None:
        self.state, self.model, self.takes = state, model, partial(state.takes, model)
        self.to_pk = pk_reader(model)
        self.fields: dict[str, Any] = {f.name: f for f in own_fields(model) if not f.generated}
        self.stamps = {name for name, field in self.fields.items() if getattr(field, "auto_now", False)}
        self.histories: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if not entry.is_revert:
                self.histories[entry.change.record].append(entry)
        self.stored = self._read()

    def revert(self, queue: DeletionQueue) -> None:
        """Write what can be written now, and add to ``queue`` what could be deleted."""
        state, model = self.state, self.model
        if model._meta.auto_created:
            links.lift(state, model, links.merged_rows(state, model), self.histories)
        self._bring_back([record for record in reversed(self.histories) if record not in self.stored])
        records = [self._record(record) for record in reversed(self.histories) if record in self.stored]
        state.take_back(entry for record in records for entry in record.entries if self._is_needless(entry))
        plans = self._restore(records, self.fields.keys() - self.stamps)
        waiting = dict.fromkeys(plan.record.id for plan in plans if any(one.entries for one in plan.values()))
        waiting |= self._revert_links(records, queue)
        settled = {plan.record.id for plan in plans if any(one.obstacle for one in plan.values())}
        for record in (record for record in records if record.creation):
            why = self._keeps(record) or waiting.get(record.id)
            if why or record.id in waiting:
                state.wait(model, record.creation[0], "", why)
            else:
                queue.add(model, record.pk, record.entries)
                settled.add(record.id)
        if self.stamps:  # they go back last, unless the record goes or some other field stays
            self._restore([record for record in records if record.id not in settled], self.stamps)

    def _read(self) -> dict[str, Values]:
        """The records as they are now, locked: nothing new can come to point at them."""
        records = {self.to_pk(record): record for record in self.histories}
        rows = db.rows_of(self.model).order_by(*(field.attname for field in self.model._meta.pk_fields))
        is_composite = not self.model._meta.pk.column
        rows = rows.filter(pk__in=list(records)) if is_composite else db.filter_in(rows, "pk", records)
        found = rows.select_for_update().values_list("pk", *self.fields)
        return {records[pk]: dict(zip(self.fields, row, strict=True)) for pk, *row in found}

    def _record(self, record: str) -> Record:
        """An id may be used again, so only what follows its last deletion or creation is about the record."""
        history, start = self.histories[record], 0
        entries = [entry for entry in history if entry.stands]
        for n, entry in enumerate(entries):
            start = n + 1 if entry.kind in GONE else n if entry.kind == Kind.CREATED else start
        if earlier := entries[:start]:
            deletion = _last_deletion(earlier)
            for entry in filter(self.takes, earlier):
                self.state.wait(self.model, entry, "", reasons.ID_TAKEN() if entry is deletion else None)
        entries, creation = entries[start:], []
        if entries and entries[0].kind == Kind.CREATED and self.takes(first := entries[0]):
            since = (entry for entry in history if entry.page >= first.page and entry.kind != Kind.MOVED)
            creation = list(takewhile(lambda entry: entry.cause == first.cause, since))
            creation += [
                entry for entry in entries if entry.kind == Kind.MOVED and entry.cause == first.cause
            ]
        return Record(record, self.to_pk(record), self.stored[record], entries, creation)

    def _is_needless(self, entry: Entry) -> bool:
        return entry.kind == Kind.NEEDED and self.takes(entry)

    def _revert_links(self, records: list[Record], queue: DeletionQueue) -> dict[str, Message | None]:
        """Returns the records that their to-many fields keep from being deleted, and why."""
        staying: dict[str, Message | None] = {}
        for field in self.model._meta.many_to_many:
            if any(field.name in entry.change.after for record in records for entry in record.entries):
                to_many = links.Links(self.state, self.model, field, queue)
                to_many.revert(records)
                staying |= to_many.staying
        return staying

    # Records that are gone

    def _bring_back(self, gone: list[str]) -> None:
        """Those whose deletion is to be taken back. Their other entries wait, as do those of the rest."""
        # A merge that was pruned, or that moved a record's primary key, has no deletion in the journal.
        merges = {one.old: one.cause for one in aliases.merged_ids(entity_or_plain(self.model), gone)}
        deletions = []
        for record in gone:
            entries = [entry for entry in self.histories[record] if entry.stands]
            deletion = _last_deletion(entries)
            returns = deletion is not None and self.takes(deletion)
            if deletion and returns:
                deletions.append(self._with_moves(entries[: entries.index(deletion) + 1]))
            cause = deletion.cause if deletion else merges.get(record)
            for entry in (entry for entry in entries if self.takes(entry) and entry is not deletion):
                self.state.wait(self.model, entry, "", None if returns else _absence(entry, cause))
        if deletions:
            self._insert(deletions)

    def _with_moves(self, entries: list[Entry]) -> list[Entry]:
        """The last entry, which is a deletion, and then the moves to take back with it.

        A plain many-to-many row comes back as it was before it moved: a twin may be where it ended.
        """
        earlier = entries[-2::-1] if self.model._meta.auto_created else []
        return [entries[-1], *takewhile(lambda e: e.kind == Kind.MOVED and self.takes(e), earlier)]

    def _insert(self, deletions: list[list[Entry]]) -> None:
        state, model, table = self.state, self.model, self.state.tables[self.model]

        def insert(some: list[list[Entry]], *, rewound: bool = False) -> None:
            with self._sparing_deleted_rows({first.change.record: first.page for first, *_ in some}):
                for entries in some:
                    row = {name: v for entry in entries for name, v in (entry.change.before or {}).items()}
                    row = table.by_column(self._rewound_row(entries[0], row) if rewound else row)
                    table.insert(dict(cell for cell in row.items() if cell not in unfit))

        unfit: set[Cell] = set()
        in_the_way = [entries for entries, _ in try_all(deletions, insert)]
        rows = [first.change.before or {} for first, *_ in in_the_way]
        rows += [self._rewound_row(first, first.change.before or {}) for first, *_ in in_the_way]
        unfit = misfits(table, list(map(table.by_column, rows)))
        failures = try_all(in_the_way, partial(insert, rewound=True))
        refused = {first.change.record: error for (first, *_), error in failures}
        state.take_back(e for entries in deletions for e in entries if e.change.record not in refused)
        names = set(map(table.field_name, table.types))
        for entry, *_ in deletions:
            if error := refused.get(entry.change.record):
                state.wait(model, entry, "", reasons.ROW_REFUSED(error=error))
                continue
            state.note_restored(model, entry)
            state.written[model][row_id(self.to_pk(entry.change.record))] = Written(model, entry, "", True)
            for name, text in (entry.change.before or {}).items():
                if text and name not in names:
                    state.lose(model, entry, name, reasons.NO_FIELD())
                elif text and unfit and not unfit.isdisjoint(table.by_column({name: text}).items()):
                    state.lose(model, entry, name, reasons.NO_FIT())

    def _rewound_row(self, deletion: Entry, row: Row) -> Row:
        """A deleted row with the older values that it would get next. Another record may have its last."""
        row, history = dict(row), self.histories[deletion.change.record]
        earlier = (entry for entry in history[: history.index(deletion)][::-1] if entry.stands)
        for entry in takewhile(self.takes, earlier):
            for name, old in (entry.change.before or {}).items():
                is_plain = type(self.fields.get(name)) in AS_TEXT and entry.kind == Kind.CHANGED
                if is_plain and row.get(name) == _text(entry.change.after.get(name)):
                    row[name] = _text(old)
        return row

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
            table = self.state.tables[model]
            if len(table.unique_rules) > 1 and (entries := self.state.standing(model, Kind.DELETED)):
                rows = [table.by_column(entry.change.before or {}) for entry in entries]
                if unfit := misfits(table, rows):
                    rows = [dict(cell for cell in row.items() if cell not in unfit) for row in rows]
                found.append((table, entries, rows))
        return found

    # Field values

    def _restore(self, records: list[Record], names: set[str]) -> list[Restoration]:
        """Give these fields their old values. Returns the plans of the records that have any to take back."""
        plans = []
        for record in records:
            if changes := self._changes(record):
                later = [entry for entry in record.entries if entry not in record.creation]
                plans.append(plan := Restoration(record))
                for name in dict.fromkeys(name for entry in changes for name in entry.change.after):
                    if name in names:
                        plan[name] = self._rewind(record, name, later)
        self._write(plans)
        self.state.take_back([part for plan in plans for part in self._note(plan)])
        for plan in plans:
            if (new := plan.values_to_write().get(self.model._meta.pk.name)) is not None:
                move, history = plan[self.model._meta.pk.name].entries[-1], self.histories[plan.record.id]
                hand_back(self.state, self.model, plan.record, history, move, new)
        return plans

    def _changes(self, record: Record) -> list[Entry]:
        changes = (entry for entry in record.entries if entry.kind in (Kind.CHANGED, Kind.MOVED))
        return [entry for entry in changes if self.takes(entry) and entry not in record.creation]

    def _rewind(self, record: Record, name: str, entries: list[Entry]) -> Rewound:
        """Go back through the entries for one field, as far as its values are accounted for.

        An amount and its currency go back equally far.
        """
        values = {part: record.now[part] for part in together(self.model, name)}
        own = (
            e for e in entries if not values.keys().isdisjoint(e.change.after) and not self._is_needless(e)
        )
        entries = list(dropwhile(lambda entry: not self.takes(entry), own))
        if all(entry.kind == Kind.MOVED for entry in entries if self.takes(entry)):
            entries = [entry for entry in entries if entry.kind != Kind.NEEDED]
        done = Rewound(values[name], [], None)
        for n, entry in reversed(list(enumerate(entries))):
            if not self.takes(entry) and entry.kind != Kind.MOVED:
                return done._replace(obstacle=because_of(entry.cause, reasons.SET_SINCE, reasons.GIVEN))
            before, parts = entry.change.before, [part for part in values if part in entry.change.after]
            try:
                old = {part: load(self.fields[part], before[part]) for part in parts} if before else {}
            except ValidationError:
                return done._replace(obstacle=reasons.NO_FIT())
            if not (
                all(self._is_as_written(record, entry, part, values[part]) for part in parts)
                or (before and all(holds(self.fields[part], values[part], before[part]) for part in parts))
            ):
                cause = next(e.cause for e in entries[n::-1] if self.takes(e))
                return done._replace(obstacle=because_of(cause, reasons.EDITED, reasons.EDITED_AFTER_MERGE))
            values |= old
            if self.takes(entry):
                done = Rewound(values[name], [e for e in entries[n:][::-1] if name in e.change.after], None)
                if is_merge(entry.cause) and any(one.target.name == name for one in self._links_by_value):
                    break  # until the next round, by when the links that hold this value are back
        return done

    def _is_as_written(self, record: Record, entry: Entry, name: str, value: Any) -> bool:
        """A link that has only followed its target, into a merge or out of existence, is no edit."""
        field, after = self.fields[name], entry.change.after
        last = list(after)[-1] if entry.kind == Kind.MOVED else name  # a generic key's content type
        if last != name and record.now.get(last, after[last]) != after[last]:
            return False
        if is_same(value, after[name]) or holds(field, value, after[name]):
            return True
        is_link = field.is_relation and after[name] is not None
        return is_link and value == self._targets[name].get(after[name], ...)

    @cached_property
    def _targets(self) -> dict[str, dict[Any, Any]]:
        """For each link, where the values that the journal has written lead today."""
        found = {}
        for key in (field for field in self.fields.values() if field.is_relation):
            given = {e.change.after.get(key.name) for one in self.histories.values() for e in one}
            loaded = ((data, load_or(key, data)) for data in given)
            # The text "4" is from a field that the link has replaced, and names no record.
            written = {data: value for data, value in loaded if dump(key, value) == data}
            now = aliases.targets_now(key, written.values())
            found[key.name] = {data: now.get(value) for data, value in written.items()}
        return found

    def _check_targets(self, plans: list[Restoration], key: Any) -> None:
        """A required link waits for its old target. Others are mended at the end of the revert."""
        name = key.name
        going = {plan.record.pk: plan for plan in plans if name in plan and plan[name].entries}
        targets = aliases.targets_now(key, (plan[name].value for plan in going.values()))
        parents = {pk: targets.get(plan[name].value) for pk, plan in going.items() if trees.is_parent(key)}
        while looping := parents.keys() & set().union(*trees.loops(key, parents, parents)):
            for pk in looping:
                del parents[pk]
                going.pop(pk).stop(name, reasons.OWN_ANCESTOR())
        for plan in going.values():
            value, entries, _ = plan[name]
            if value is None or targets.get(value) == value:
                continue
            if value in targets or key.null or links.is_through(self.model):
                values = plan.record.now | {other: one.value for other, one in plan.items()}
                row = tuple(str(values[field.name]) for field in key.model._meta.pk_fields)
                written = Written(self.model, entries[-1], "", links.is_through(key.model))
                self.state.written[key.model].setdefault(row, written)
            else:
                plan.stop(name, reasons.TARGET_GONE())

    def _write(self, plans: list[Restoration]) -> None:
        """A record that the database refuses is tried field by field, and a field with one entry less.

        So two records that have swapped a unique value go back by way of the third value that they used.
        """
        for field in self.fields.values():
            if field.is_relation and field.db_constraint:
                self._check_targets(plans, field)
        for relation in self._links_by_value:
            stop_held(plans, relation)
        changes = [(plan, new) for plan in plans if (new := plan.values_to_write())]
        singles = [
            (plan, {name: new[name] for name in parts if name in new})
            for (plan, new), _ in try_all(changes, self._update)
            for parts in dict.fromkeys(together(self.model, name) for name in new)
        ]
        retries: dict[str, tuple[Restoration, Restoration]] = {}
        for (plan, [name, *_]), error in try_all(singles, self._update):
            if len(parts := together(self.model, name)) > 1:  # their entries need not be the same
                for part in plan.keys() & parts:
                    plan.stop(part, reasons.VALUE_REFUSED(error=error))
                continue
            entries = list(dropwhile(lambda entry: not self.takes(entry), plan[name].entries[-2::-1]))[::-1]
            before = entries[-1].change.before if entries else None
            value = load(self.fields[name], before[name]) if before else plan.record.now[name]
            _, nearer = retries.setdefault(plan.record.id, (plan, Restoration(plan.record)))
            nearer[name] = Rewound(value, entries, reasons.VALUE_REFUSED(error=error))
        if retries:
            self._write([nearer for _, nearer in retries.values()])
        for plan, nearer in retries.values():
            plan.update(nearer)

    def _update(self, changes: list[tuple[Restoration, Values]]) -> None:
        """Round ``save()``, so that the values come back exactly."""
        pages = {plan.record.id: min(plan[name].entries[-1].page for name in new) for plan, new in changes}
        by_table: dict[Any, dict[Any, Values]] = defaultdict(lambda: defaultdict(dict))
        for relation in self._links_by_value:
            refuse_held(changes, relation)
        with self._sparing_deleted_rows(pages):
            for pk, name, value in ((plan.record.pk, *one) for plan, new in changes for one in new.items()):
                field = self.fields[name]
                is_null = value == journal.JSON_NULL or (value is None and not field.null)
                if is_null and isinstance(field, models.JSONField):
                    db.rows_of(field.model).filter(pk=pk).update(**{name: models.Value(None, field)})
                else:
                    by_table[field.model][pk][name] = value
            for model, rows in by_table.items():
                _update_rows(model, rows)

    @cached_property
    def _links_by_value(self) -> list[Relation]:
        return [relation for relation in relations_to(self.model) if not relation.target.primary_key]

    def _note(self, plan: Restoration) -> Iterator[Entry]:
        """Report on one record's fields. Yields the parts of its entries that have been taken back."""
        for (name, one), entry in product(plan.items(), self._changes(plan.record)):
            if name in entry.change.after and entry not in one.entries:
                self.state.wait(self.model, entry, name, None if name in self.stamps else one.obstacle)
        written = plan.values_to_write().keys() - self.stamps
        for entry in plan.record.entries:
            if names := [name for name, one in plan.items() if entry in one.entries]:
                after, before = entry.change.after, entry.change.before or {}
                yield entry.part({n: after[n] for n in names}, {n: before[n] for n in names})
                if restored := written.intersection(names):
                    self.state.note_restored(self.model, entry, *restored)

    def _keeps(self, record: Record) -> Message | None:
        """Why a record that was created cannot go, if its fields and its history give a reason."""
        entries, now, given = record.entries, record.now, record.entries[0].change.after
        for entry in entries:
            if not self.takes(entry) and entry.kind != Kind.MOVED:
                name = next(iter(entry.change.after), "")
                return because_of(entry.cause, reasons.FIELD_SET, reasons.IN_MERGE, field=name)
        if len(entries) == 1 and now.items() <= given.items():
            return None
        for name, field in self.fields.items():
            if name in self.stamps or (len(entries) == 1 and name in given and given[name] == now[name]):
                continue
            written = [entry.change.after[name] for entry in entries if name in entry.change.after]
            if written and not is_readable(field, written[-1]) and links.is_untouched(field, now[name]):
                continue  # it has been dropped, and added again as another type
            is_edited = self._rewind(record, name, entries).obstacle
            if is_edited or not (name in given or _was_unset(record, field)):
                return reasons.FIELD_EDITED(field=name)
        return None


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _last_deletion(entries: list[Entry]) -> Entry | None:
    return next((entry for entry in reversed(entries) if entry.kind in GONE), None)


def _absence(entry: Entry, cause: str | None) -> Message | None:
    """Why an entry of a record that is gone cannot be taken back. ``cause`` has removed the record."""
    if cause and entry.kind != Kind.NEEDED:
        return because_of(cause, reasons.DELETED_BY, reasons.MERGED)
    return reasons.DELETED() if entry.kind == Kind.MOVED else None


def _was_unset(record: Record, field: AnyField) -> bool:
    """For a field that the creation does not list, such as one that the model has gained."""
    changes = (e.change for e in record.entries if e.kind != Kind.NEEDED and field.name in e.change.after)
    first = next(changes, None)
    value = record.now[field.name]
    value = load_or(field, first.before[field.name], value) if first and first.before else value
    return links.is_untouched(field, value)


def _update_rows(model: type[models.Model], rows: dict[Any, Values]) -> None:
    if model._meta.pk.column:
        table = BulkTable(model)
        table.auto_now = []
        table.update(rows)
    else:
        for pk, values in rows.items():
            db.rows_of(model).filter(pk=pk).update(**values)
