"""Writing old field values back, as far as the links to them and the database allow."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import dropwhile, product
from typing import Any

from django.db import models

from linking import aliases, db, trees
from linking.history import journal, reasons
from linking.history.batch import RecordBatch
from linking.history.children import hand_back
from linking.history.journal import Entry, Kind
from linking.history.reasons import is_merge
from linking.history.rewinding import Rewound, rewind
from linking.history.rows import try_all
from linking.history.state import Record, Written, pointed_at_by
from linking.messages import Message
from linking.relations import Relation
from linking.tables import BulkTable
from linking.tables.behaviour import together
from linking.values import Values, is_same, load, load_or


class Restoration(dict[str, Rewound]):
    """How far some fields of one record can go back."""

    def __init__(self, record: Record) -> None:
        self.record = record

    def stop(self, name: str, why: Message) -> None:
        self[name] = Rewound(self.record.now[name], [], why)

    def values_to_write(self) -> Values:
        now = self.record.now
        return {name: one.value for name, one in self.items() if not is_same(one.value, now[name])}


def restore(batch: RecordBatch, records: list[Record], names: set[str]) -> list[Restoration]:
    """Give these fields their old values. Returns the plans of the records that have any to take back."""
    plans = []
    for record in records:
        if changes := _changes(batch, record):
            later = [entry for entry in record.entries if entry not in record.creation]
            plans.append(plan := Restoration(record))
            for name in dict.fromkeys(name for entry in changes for name in entry.change.after):
                if name in names:
                    plan[name] = rewind(batch, record, name, later)
    _write(batch, plans)
    batch.state.take_back([part for plan in plans for part in _note(batch, plan)])
    for plan in plans:
        if (new := plan.values_to_write().get(batch.model._meta.pk.name)) is not None:
            move, history = plan[batch.model._meta.pk.name].entries[-1], batch.histories[plan.record.id]
            hand_back(batch.state, batch.model, plan.record, history, move, new)
    return plans


def _changes(batch: RecordBatch, record: Record) -> list[Entry]:
    changes = (entry for entry in record.entries if entry.kind in (Kind.CHANGED, Kind.MOVED))
    return [entry for entry in changes if batch.takes(entry) and entry not in record.creation]


def lost_parts(batch: RecordBatch, records: list[Record]) -> Iterator[Entry]:
    """The changes to fields that the model has lost. Left standing, they would keep the record for good."""
    present = {field.name for field in batch.model._meta.get_fields()}
    for entry in (entry for record in records for entry in _changes(batch, record)):
        after, before = entry.change.after, entry.change.before or {}
        if lost := sorted(after.keys() - present):
            yield entry.part({name: after[name] for name in lost}, {name: before[name] for name in lost})


def _check_targets(batch: RecordBatch, plans: list[Restoration], key: Any) -> None:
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
        if value in targets or key.null or journal.fields_through(batch.model):
            values = plan.record.now | {other: one.value for other, one in plan.items()}
            row = tuple(str(values[field.name]) for field in key.model._meta.pk_fields)
            written = Written(batch.model, entries[-1], "", bool(journal.fields_through(key.model)))
            batch.state.written[key.model].setdefault(row, written)
        else:
            plan.stop(name, reasons.TARGET_GONE())


def _write(batch: RecordBatch, plans: list[Restoration]) -> None:
    """A record that the database refuses is tried field by field, and a field with one entry less.

    So two records that have swapped a unique value go back by way of the third value that they used.
    """
    for relation in batch.links_by_value:
        _stop_held(batch, plans, relation)
    for field in batch.fields.values():
        if field.is_relation and field.db_constraint:
            _check_targets(batch, plans, field)
    update = partial(_update, batch)
    changes = [(plan, new) for plan in plans if (new := plan.values_to_write())]
    singles = [
        (plan, {name: new[name] for name in parts if name in new})
        for (plan, new), _ in try_all(changes, update)
        for parts in dict.fromkeys(together(batch.model, name) for name in new)
    ]
    retries: dict[str, tuple[Restoration, Restoration]] = {}
    for (plan, [name, *_]), error in try_all(singles, update):
        if len(parts := together(batch.model, name)) > 1:  # their entries need not be the same
            for part in plan.keys() & parts:
                plan.stop(part, reasons.VALUE_REFUSED(error=error))
        else:
            _, nearer = retries.setdefault(plan.record.id, (plan, Restoration(plan.record)))
            nearer[name] = _one_entry_less(batch, plan, name, error)
    if retries:
        _write(batch, [nearer for _, nearer in retries.values()])
    for plan, nearer in retries.values():
        plan.update(nearer)


def _one_entry_less(batch: RecordBatch, plan: Restoration, name: str, error: Message) -> Rewound:
    """The field as it is if its oldest change stays, because of the ``error``."""
    entries = list(dropwhile(lambda entry: not batch.takes(entry), plan[name].entries[-2::-1]))[::-1]
    before = entries[-1].change.before if entries else None
    value = load(batch.fields[name], before[name]) if before else plan.record.now[name]
    return Rewound(value, entries, reasons.VALUE_REFUSED(error=error))


def _stop_held(batch: RecordBatch, plans: list[Restoration], relation: Relation) -> None:
    """A value that a run gave is not taken back while a ``to_field`` link holds it."""
    name = relation.target.name
    while plans := [plan for plan in plans if name in plan and name in plan.values_to_write()]:
        given = [
            (plan, relation.held(value))
            for plan in plans
            for entry in plan[name].entries
            if not is_merge(entry.cause)
            and (value := load_or(relation.target, entry.change.after[name])) != plan[name].value
        ]
        rows = relation.rows(value for _, value in given).order_by("-pk")
        holders = dict(rows.values_list(relation.field.attname, "pk"))
        held = {plan.record.id: (plan, holders[value]) for plan, value in given if value in holders}
        for plan, row in held.values():
            plan[name] = _one_entry_less(batch, plan, name, pointed_at_by(relation.model, row))
        plans = [plan for plan, _ in held.values()]


def _update(batch: RecordBatch, changes: list[tuple[Restoration, Values]]) -> None:
    """Round ``save()``, so that the values come back exactly."""
    pages = {plan.record.id: min(plan[name].entries[-1].page for name in new) for plan, new in changes}
    by_table: dict[Any, dict[Any, Values]] = defaultdict(lambda: defaultdict(dict))
    with batch.sparing_deleted_rows(pages):
        for pk, name, value in ((plan.record.pk, *one) for plan, new in changes for one in new.items()):
            field = batch.fields[name]
            is_null = value == journal.JSON_NULL or (value is None and not field.null)
            if is_null and isinstance(field, models.JSONField):
                db.rows_of(field.model).filter(pk=pk).update(**{name: models.Value(None, field)})
            else:
                by_table[field.model][pk][name] = value
        for model, rows in by_table.items():
            _update_rows(model, rows)


def _note(batch: RecordBatch, plan: Restoration) -> Iterator[Entry]:
    """Report on one record's fields. Yields the parts of its entries that have been taken back."""
    for (name, one), entry in product(plan.items(), _changes(batch, plan.record)):
        if name in entry.change.after and entry not in one.entries:
            batch.state.wait(batch.model, entry, name, None if name in batch.stamps else one.obstacle)
    written = plan.values_to_write().keys() - batch.stamps
    for entry in plan.record.entries:
        if names := [name for name, one in plan.items() if entry in one.entries]:
            after, before = entry.change.after, entry.change.before or {}
            yield entry.part({n: after[n] for n in names}, {n: before[n] for n in names})
            if restored := written.intersection(names):
                batch.state.note_restored(batch.model, entry, *restored)


def _update_rows(model: type[models.Model], rows: dict[Any, Values]) -> None:
    if model._meta.pk.column:
        table = BulkTable(model)
        table.auto_now = []
        table.update(rows)
    else:
        for pk, values in rows.items():
            db.rows_of(model).filter(pk=pk).update(**values)
