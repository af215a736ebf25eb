"""Applying a merge: the rows, the journal, and the aliases and ids that lead to the survivor."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from django.db import models, transaction

from linking import aliases, bindings, db, index, lock, messages, review, signals, trees
from linking.entities import Entity, entity_for, find_entity
from linking.errors import Refused
from linking.history import auditing, journal
from linking.history.journal import NO_ROW, Change, Kind, pk_reader, record_of, row_id
from linking.history.rows import checked, delete_rows, note_moves
from linking.index.entries import read_records, refile_children
from linking.lookup import not_hidden
from linking.merging.planning import build_plan, read_values
from linking.merging.plans import MergePlan, record_name
from linking.merging.rewiring import Rewiring, pointing, type_filter
from linking.messages import joined, msg
from linking.models import Alias, Merge, MergedId, MergePart
from linking.relations import pointing_at
from linking.survivorship import Policies
from linking.tables.behaviour import together
from linking.tables.text import Row, Table
from linking.values import Values

MOST_OBSTACLES = 3  # in a refusal


class Merged(NamedTuple):
    """What becomes of one entity's records: old id to new id, and the key fields that each had."""

    entity: Entity
    ids: dict[str, str]
    keys: dict[str, Values]


def merge(
    model: type[models.Model],
    survivor: Any,
    losers: Iterable[Any],
    *,
    takes: Mapping[str, Any] | None = None,
    policies: Policies | None = None,
    drops: Collection[str] = (),
    by: str = "",
    approve: Callable[[MergePlan], None] | None = None,
    sweep: bool = True,
) -> Merge:
    """Merge ``losers`` into ``survivor``, or raise ``Refused`` and change nothing.

    The choices are those of ``plan_merge``. The merge is planned afresh under the lock, and ``approve``
    may raise to stop that plan::

        done = merge(Company, 4, [9], takes={"name": 9}, by="mei")
        unmerge(done)

    The merge's ``released`` says what became of the rows that waited for it. Without ``sweep``, they go
    on waiting for the caller's ``review.sweep()``.
    """
    entity, records = entity_for(model), [survivor, *losers]

    def work() -> Merge:
        index.sync(entity)
        plan, rewiring = build_plan(entity, records, takes or {}, policies or Policies(), drops, lock=True)
        if approve:
            approve(plan)
        if obstacles := plan.obstacles:
            more = msg("And %(count)s more: see the plan (--dry-run).", count=len(obstacles) - MOST_OBSTACLES)
            shown = [*obstacles[:MOST_OBSTACLES], more] if obstacles[MOST_OBSTACLES:] else obstacles
            raise Refused(joined(" ", shown))
        merged = list(_merged_records(rewiring))
        done = _apply(plan, rewiring, merged, by)
        if sweep:  # in one transaction, so that no row stays held if the process dies
            children = (child for one in merged for child in aliases.children(one.entity))
            done.released = review.sweep_after(done, *(one.entity for one in merged), *children)
        return done

    with auditing.acting(by):
        return lock.write(f"a merge of {entity.label}", work)


def _apply(plan: MergePlan, rewiring: Rewiring, merged: list[Merged], by: str) -> Merge:
    entity, pk = plan.entity, plan.survivor
    read = {one.entity: _read(one.entity, list(map(one.entity.to_pk, one.ids))) for one in merged}
    before, was_visible = {own: read[entity][own] for own in (pk, *plan.losers)}, not_hidden(entity, [pk])
    done, json_nulls = _save_merge(plan, by), _json_nulls(entity, pk, before[pk])
    for table, gone in rewiring.heirs.items():
        pks = list(map(pk_reader(table.model), map(record_of, gone)))
        auditing.note_deletion(table.model, pks, str(done))
    with auditing.noting_changes(str(done)):
        with checked():
            for table in rewiring.order():
                _write(done.cause, rewiring, table)
        if was_visible and not not_hidden(entity, [pk]):
            record = record_name(entity.model, pk)
            raise Refused(msg("The merged values would hide %(record)s.", record=record))
        _note_survivor(done.cause, plan, before[pk], json_nulls)
        trees.mend(table.model for table in rewiring.order())
    for one in merged:
        _redirect_to_survivors(done, *one)
    for one in merged:
        _pass_over(done.cause, one, read[one.entity], rewiring)
    transaction.on_commit(partial(signals.merged.send, entity.model, merge=done, before=before), db.alias())
    return done


def _pass_over(cause: str, merged: Merged, before: dict[Any, Values], rewiring: Rewiring) -> None:
    """Note the values that the records had ``before``, and that their survivors lack."""
    entity, after = merged.entity, rewiring.redirects.values_after
    heirs = {entity.to_pk(old): entity.to_pk(new) for old, new in merged.ids.items()}
    now = _read(entity, list(set(heirs.values())))
    bindings.note_merge(entity, ((after(entity.model, before[pk]), now[heirs[pk]]) for pk in heirs), cause)


def _read(entity: Entity, pks: list[Any]) -> dict[Any, Values]:
    """Each record's fields. A to-many field has the list of its related records' ids."""
    records, rows = read_values(entity, pks), db.filter_in(db.rows_of(entity.model).order_by(), "pk", pks)
    for field in entity.model._meta.many_to_many:
        for pk, member in rows.values_list("pk", field.name):
            records[pk].setdefault(field.name, []).extend([] if member is None else [member])
    return records


def _json_nulls(entity: Entity, pk: Any, values: Values) -> Values:
    """The record's fields that hold JSON's own null, as the journal has it."""
    record, fields = db.rows_of(entity.model).filter(pk=pk), entity.model._meta.concrete_fields
    names = (f.name for f in fields if isinstance(f, models.JSONField) and values[f.name] is None)
    return {name: journal.JSON_NULL for name in names if record.filter(**{f"{name}__isnull": False})}


def _save_merge(plan: MergePlan, by: str) -> Merge:
    sources = {
        f.name: {"records": list(map(str, f.donors)), "reason": messages.dump(f.reason), "changed": f.changes}
        for f in plan.fields
        if f.donors
    }
    done = Merge(entity=plan.entity.label, scope=plan.scope, sources=sources, merged_by=by)
    done.survivor, done.losers = str(plan.survivor), list(map(str, plan.losers))
    done.save(using=db.alias())
    return done


def _write(cause: str, rewiring: Rewiring, table: Table) -> None:
    """Deletions come first: they free the unique values that others take over."""
    heirs = {key: rewiring.id_after(table, rewiring.heir(table, key)) for key in rewiring.heirs[table]}
    is_plain = bool(table.model._meta.auto_created)
    delete_rows(cause, table, heirs, Kind.FOLDED if is_plain else Kind.DELETED)
    if result := rewiring.survivor.get(table):
        where = table.having_ids([table.id_of(result)])
        [before] = table.read(where).values()
        if new := {c: text for c, text in result.items() if text != before[c] and c not in table.generated}:
            table.update(where, new)
    for relation, moves in rewiring.redirects.of(table).items():
        column = str(relation.field.column)
        types: list[Row] = [{c: one} for c, texts in type_filter(relation).items() for one in texts] or [{}]
        for old, only in product(table.distinct(column, pointing(table, relation, moves)), types):
            wanted = (table.among(name, [text]) for name, text in {column: old, **only}.items())
            rows = table.update(" AND ".join([*wanted, rewiring.others(table)]), {column: moves[old]})
            note_moves(cause, table, rows, {column: moves[old], **only}, {column: old, **only})
    needed = (Change(record_of(key), NO_ROW, {}, {}) for key in set(heirs.values()) if key and not is_plain)
    journal.add(cause, table.model, needed, Kind.NEEDED)


def _note_survivor(cause: str, plan: MergePlan, before: Values, json_nulls: Values) -> None:
    """Journal the fields that changed, those that a loser gave as well, and the rows that point at it now."""
    model, pk = plan.entity.model, plan.survivor
    now = read_values(plan.entity, [pk])[pk]
    stored = (field.name for field in model._meta.concrete_fields if not field.generated)
    if changed := {part: now[part] for n in stored if now[n] != before[n] for part in together(model, n)}:
        journal.add(cause, model, [Change(pk, NO_ROW, changed, before | json_nulls)])
    if given := {f.name: None for f in plan.fields if set(f.donors) - {pk} and f.name not in changed}:
        journal.add(cause, model, [Change(pk, NO_ROW, given, given)], Kind.NEEDED)
    rows = defaultdict(list)
    for relation, row, _ in pointing_at(model, [pk]):
        rows[relation.model].append(Change(record_of(row_id(row)), NO_ROW, {relation.field.name: None}, None))
    for other, changes in rows.items():
        journal.add(cause, other, changes, Kind.POINTING)


def _merged_records(rewiring: Rewiring) -> Iterator[Merged]:
    """Every entity's records that are deleted, or whose id moves with a one-to-one. Also the survivor."""
    for table in rewiring.order():
        if not (entity := find_entity(table.model)):
            continue
        rows = {key: rewiring.heir(table, key) for key in rewiring.heirs[table]}
        if table in rewiring.survivor:
            rows[table.id_of(rewiring.survivor[table])] = rewiring.survivor[table]
        for relation, moves in rewiring.redirects.of(table).items():
            if relation.field.primary_key:
                rows = {**table.read(table.among(table.key[0], moves)), **rows}
        if ids := {old: record_of(rewiring.id_after(table, row)) for (old,), row in rows.items() if row}:
            index.sync(entity)
            keys, after = read_records(entity, ids), rewiring.redirects.values_after
            yield Merged(entity, ids, {str(pk): after(entity.model, values) for pk, values in keys.items()})


def _redirect_to_survivors(
    done: Merge, entity: Entity, ids: dict[str, str], before: dict[str, Values]
) -> None:
    """Store the lost key values and the old ids, and tell the open questions."""
    label, cause, gone = entity.label, done.cause, [old for old, new in ids.items() if old != new]
    now = {str(pk): values for pk, values in read_records(entity, set(ids.values())).items()}
    lost_values = partial(aliases.lost_values, entity, kind=Alias.Kind.MERGE, cause=cause)
    lost = (alias for old, new in ids.items() for alias in lost_values(new, before[old], now[new]))
    db.rows_of(Alias).bulk_create({(alias.record, alias.digest): alias for alias in lost}.values())
    # A text id may be merged away, used again and merged again. Its older row waits in the journal.
    if older := aliases.merged_ids(entity, gone):
        delete_rows(cause, Table(MergedId), {row_id(one.pk): None for one in older})
    db.rows_of(MergedId).bulk_create(
        MergedId(entity=label, old=old, new=ids[old], cause=cause) for old in gone
    )
    parts = sorted({*ids, *ids.values()})
    db.rows_of(MergePart).bulk_create(MergePart(merge=done, entity=label, record=part) for part in parts)
    refile_children(entity, parts)
    review.note_merge(entity, parts)
