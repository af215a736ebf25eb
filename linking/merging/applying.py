"""Applying a merge, and leaving word of where the losers went."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from django.db import models, transaction

from linking import aliases, bindings, db, index, lock, messages, review, signals, trees
from linking.entities import Entity, find_entity
from linking.errors import Refused
from linking.history import auditing, journal
from linking.history.dangling import moved
from linking.history.deleting import delete_rows
from linking.history.journal import NO_ROW, Change, Kind, pk_reader, record_of, row_id
from linking.history.work import checked
from linking.index.entries import read_records
from linking.merging.fields import visible
from linking.merging.planning import Request, read_values, work_out
from linking.merging.plans import MergePlan, record_name
from linking.merging.rewiring import Rewiring, pointing, type_filter
from linking.messages import joined, msg
from linking.models import Alias, Merge, MergedId, MergePart
from linking.relations import pointing_at
from linking.survivorship import Policies
from linking.tables.text import Row, RowId, Table
from linking.values import Values


class Succession(NamedTuple):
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
    request = Request.of(model, [survivor, *losers], takes, policies, drops)

    def work() -> Merge:
        done, entities = _merge(request, by, approve)
        if sweep:  # in one transaction, so that no row stays held if the process dies
            done.released = review.sweep_after(done, *entities)
        return done

    with auditing.acting(by):
        return lock.write(f"a merge of {request.entity.label}", work)


def _merge(
    request: Request, by: str, approve: Callable[[MergePlan], None] | None
) -> tuple[Merge, list[Entity]]:
    entity = request.entity
    index.sync(entity)
    plan, rewiring = work_out(request, lock=True)
    if approve:
        approve(plan)
    if obstacles := plan.obstacles:
        more = (
            [msg("And %(count)s more: see the plan (--dry-run).", count=len(obstacles) - 3)]
            if obstacles[3:]
            else []
        )
        raise Refused(joined(" ", [*obstacles[:3], *more]))
    successions, before = list(_successions(rewiring)), _read(entity, request.pks)
    was_visible = visible(entity, [plan.survivor])
    done, nulls = _record(plan, by), _json_nulls(entity, plan.survivor, before[plan.survivor])
    for table, gone in rewiring.heirs.items():
        auditing.note_deletion(
            table.model, [pk_reader(table.model)(record_of(key)) for key in gone], str(done)
        )
    with checked():
        pages = [*_write(done.cause, rewiring), *_free_ids(done.cause, rewiring, successions)]
    if was_visible and not visible(entity, [plan.survivor]):
        raise Refused(
            msg("The merged values would hide %(record)s.", record=record_name(entity.model, plan.survivor))
        )
    with auditing.noting_changes(f"merge {done.pk}"):
        journal.save([*pages, *_survivor_pages(done.cause, plan, before[plan.survivor] | nulls)])
        trees.mend(table.model for table in rewiring.order())
    for succession in successions:
        _leave_word(done, succession)
        review.note_merge(succession.entity, {*succession.ids, *succession.ids.values()})
    after = _read(entity, [plan.survivor])[plan.survivor]
    bindings.note_merge(entity, plan.survivor, before.values(), after, done.cause)
    transaction.on_commit(partial(signals.merged.send, entity.model, merge=done, before=before), db.alias())
    return done, [succession.entity for succession in successions]


def _read(entity: Entity, pks: list[Any]) -> dict[Any, Values]:
    """Each record's fields. A to-many field has the list of its related records' ids."""
    records = read_values(entity, pks)
    for field in entity.model._meta.many_to_many:
        for values in records.values():
            values[field.name] = []
        rows = db.having(db.rows_of(entity.model), "pk", pks).filter(**{f"{field.name}__isnull": False})
        for pk, member in rows.order_by().values_list("pk", field.name):
            records[pk][field.name].append(member)
    return records


def _json_nulls(entity: Entity, pk: Any, values: Values) -> Values:
    record = db.rows_of(entity.model).filter(pk=pk)
    names = (f.name for f in entity.model._meta.concrete_fields if isinstance(f, models.JSONField))
    return {
        n: journal.JSON_NULL for n in names if values[n] is None and record.filter(**{f"{n}__isnull": False})
    }


def _write(cause: str, rewiring: Rewiring) -> Iterator[journal.Page]:
    """In each table, deletions come first: they free the unique values that others take over."""
    for table in rewiring.order():
        heirs = {key: _id_after(rewiring, table, rewiring.heir(table, key)) for key in rewiring.heirs[table]}
        is_plain = bool(table.model._meta.auto_created)
        yield from delete_rows(cause, table, heirs, Kind.FOLDED if is_plain else Kind.DELETED)
        if table in rewiring.survivor:
            _set(table, rewiring.survivor[table])
        yield from _move(cause, rewiring, table)
        needed = (
            [] if is_plain else [Change(record_of(key), NO_ROW, {}, {}) for key in set(heirs.values()) if key]
        )
        yield from journal.to_pages(cause, Entity(table.model), needed, Kind.NEEDED)


def _id_after(rewiring: Rewiring, table: Table, row: Row | None) -> RowId | None:
    return table.id_of(rewiring.redirects.row_after(table, row)) if row else None


def _set(table: Table, result: Row) -> None:
    where = table.having_ids([table.id_of(result)])
    [before] = table.read(where).values()
    if new := {c: text for c, text in result.items() if text != before[c] and c not in table.generated}:
        table.update(where, new)


def _move(cause: str, rewiring: Rewiring, table: Table) -> Iterator[journal.Page]:
    for relation, moves in rewiring.redirects.of(table).items():
        column = str(relation.field.column)
        types: list[Row] = [{c: one} for c, texts in type_filter(relation).items() for one in texts] or [{}]
        for old, only in product(table.distinct(column, pointing(table, relation, moves)), types):
            wanted = (table.among(name, [text]) for name, text in {column: old, **only}.items())
            rows = table.update(" AND ".join([*wanted, rewiring.others(table)]), {column: moves[old]})
            yield from moved(cause, table, rows, {column: moves[old], **only}, {column: old, **only})


def _is_same(now: Any, before: Any) -> bool:
    return bool(now == (None if before == journal.JSON_NULL else before))


def _survivor_pages(cause: str, plan: MergePlan, before: Values) -> Iterator[journal.Page]:
    """The fields that changed, those whose value a loser gave as well, and the rows that point at it now."""
    entity, pk = plan.entity, plan.survivor
    now = read_values(entity, [pk])[pk]
    stored = [field for field in entity.model._meta.concrete_fields if not field.generated]
    if changed := [f.name for f in stored if not _is_same(now[f.name], before[f.name])]:
        change = Change(pk, NO_ROW, {name: now[name] for name in changed}, {n: before[n] for n in changed})
        yield from journal.to_pages(cause, entity, [change])
    if given := {f.name: None for f in plan.fields if set(f.donors) - {pk} and f.name not in changed}:
        yield from journal.to_pages(cause, entity, [Change(pk, NO_ROW, given, given)], Kind.NEEDED)
    rows = defaultdict(list)
    for relation, row, _ in pointing_at(entity.model, [pk]):
        rows[relation.model].append(Change(record_of(row_id(row)), NO_ROW, {relation.field.name: None}, None))
    for model, changes in rows.items():
        yield from journal.to_pages(cause, Entity(model), changes, Kind.POINTING)


def _successions(rewiring: Rewiring) -> Iterator[Succession]:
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
        ids = {
            old: table.id_of(rewiring.redirects.row_after(table, row))[0]
            for (old,), row in rows.items()
            if row
        }
        if ids:
            index.sync(entity)
            keys = read_records(entity, ids)
            after = rewiring.redirects.values_after
            moved = {str(pk): after(entity.model, values) for pk, values in keys.items()}
            yield Succession(entity, ids, moved)


def _free_ids(cause: str, rewiring: Rewiring, successions: list[Succession]) -> Iterator[journal.Page]:
    """A text id may be merged away, used again and merged again. Its older trail waits in the journal."""
    for entity, ids, _ in successions:
        gone = [old for old, new in ids.items() if old != new]
        trails = db.having(db.rows_of(MergedId).filter(entity=entity.label), "old", gone)
        yield from delete_rows(cause, rewiring.tables[MergedId], {(str(trail.pk),): None for trail in trails})


def _record(plan: MergePlan, by: str) -> Merge:
    record = Merge(
        entity=plan.entity.label,
        scope=plan.scope,
        survivor=str(plan.survivor),
        losers=list(map(str, plan.losers)),
        sources={
            field.name: {
                "records": list(map(str, field.donors)),
                "reason": messages.dump(field.reason),
                "changed": field.changes,
            }
            for field in plan.fields
            if field.donors
        },
        merged_by=by,
    )
    record.save(using=db.alias())
    return record


def _leave_word(record: Merge, succession: Succession) -> None:
    entity, ids, before = succession
    now = {str(pk): values for pk, values in read_records(entity, set(ids.values())).items()}
    lost = {
        (alias.record, alias.digest): alias
        for old, new in ids.items()
        for alias in aliases.lost_values(
            entity, new, before[old], now[new], kind=Alias.Kind.MERGE, cause=record.cause
        )
    }
    db.rows_of(Alias).bulk_create(lost.values())
    db.rows_of(MergedId).bulk_create(
        MergedId(entity=entity.label, old=old, new=new, cause=record.cause)
        for old, new in ids.items()
        if old != new
    )
    db.rows_of(MergePart).bulk_create(
        MergePart(merge=record, entity=entity.label, record=part) for part in sorted({*ids, *ids.values()})
    )
