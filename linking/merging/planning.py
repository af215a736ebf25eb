"""Planning a merge. The same code plans it for a reader and, with locks, for the merge itself."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import reduce
from operator import or_
from typing import Any

from django.db import models
from django.db.models import Q

from linking import aliases, db, trees
from linking.entities import Entity, entity_for, registry
from linking.errors import Refused
from linking.history.journal import row_id
from linking.keys import Key
from linking.merging.fields import FieldValues
from linking.merging.plans import FieldPlan, MergePlan, name_with_id, record_name
from linking.merging.rewiring import Redirects, Rewiring
from linking.messages import msg, nmsg, noop
from linking.relations import kindred, lineage, links_to
from linking.review.questions import wait_for_merge
from linking.survivorship import Policies
from linking.tables.text import Row, Table
from linking.values import Values

MOST_NAMED = 10  # groups of children, for each key


def plan_merge(
    model: type[models.Model],
    survivor: Any,
    losers: Iterable[Any],
    *,
    takes: Mapping[str, Any] | None = None,
    policies: Policies | None = None,
    drops: Collection[str] = (),
) -> MergePlan:
    """What ``merge`` would do. It takes no lock and writes nothing.

    Records are instances or ids. ``takes`` names the record that gives a field its value, and
    ``drops`` the related rows to delete where they clash::

        plan = plan_merge(Company, 4, [9], takes={"name": 9}, drops=["shop.Membership:12"])
        print(plan.obstacles)
    """
    records = [survivor, *losers]
    return build_plan(entity_for(model), records, takes or {}, policies or Policies(), drops, lock=False)[0]


def build_plan(
    entity: Entity,
    records: list[Any],
    takes: Mapping[str, Any],
    policies: Policies,
    drops: Collection[str],
    *,
    lock: bool,
) -> tuple[MergePlan, Rewiring]:
    """``records`` starts with the survivor."""
    pks = [_pk(entity, record) for record in records]
    takes = {name: _pk(entity, record) for name, record in takes.items()}
    if len(pks) < 2 or len(set(pks)) < len(pks):
        raise Refused(msg("A merge needs a survivor and at least one loser, each named once."))
    rewiring, ids = Rewiring(drops, lock=lock), [row_id(pk) for pk in pks]
    tables = (rewiring.tables[model] for model in lineage(entity.model))
    found = {table: table.read(table.having_ids(ids), lock=lock) for table in tables}
    values, scope = FieldValues(entity, read_values(entity, pks)), _scope(entity, pks)
    own = {table: {pk: rows[row_id(pk)] for pk in pks} for table, rows in found.items()}

    # Rows with a to_field follow the survivor's value, so the fields come first. But two values that
    # point at rows which are then folded are one value, so they are decided once more.
    fields = values.decide(takes, policies, Redirects())
    for table, rows in own.items():
        rewiring.merge(table, list(rows.values()), _result(table, rows, fields))
    rewiring.settle()
    fields = values.decide(takes, policies, rewiring.redirects)
    for table, rows in own.items():
        rewiring.survivor[table].update(rewiring.redirects.row_after(table, _result(table, rows, fields)))

    folded = {fold.row for fold in rewiring.folds}
    if strays := sorted(set(drops).difference(folded, *rewiring.clashes)):
        raise Refused(msg("Cannot drop %(strays)s: it clashes with nothing in this merge.", strays=strays[0]))
    going = folded.union(*rewiring.clashes, (f"{entity.model._meta.label}:{pk}" for pk in pks[1:]))
    plan = MergePlan(
        entity=entity,
        scope=scope,
        survivor=pks[0],
        losers=pks[1:],
        fields=fields,
        moves=list(rewiring.moves()),
        folds=rewiring.folds,
        clashes=rewiring.open_clashes(),
        blockers=[*sorted(rewiring.blockers), *_blockers(entity, fields, rewiring)],
        notes=[*values.notes, *_shared_keys(entity, pks, going)],
    )
    if wait_for_merge(entity, pks):
        text = noop(
            "Rows that are held over these records are imported after the merge, and may change its values."
        )
        plan.notes.append(msg(text))
    return plan, rewiring


def _pk(entity: Entity, record: Any) -> Any:
    if isinstance(record, models.Model) and not isinstance(record, entity.model):
        labels = {"model": record._meta.label, "other": entity.model._meta.label}
        raise Refused(msg("A %(model)s cannot be merged as a %(other)s.", **labels))
    return entity.parse_pk(record.pk if isinstance(record, models.Model) else record)


def read_values(entity: Entity, pks: list[Any]) -> dict[Any, Values]:
    """In the order of ``pks``. Refuses a record that is gone."""
    meta = entity.model._meta
    names, noun = [field.name for field in meta.concrete_fields], meta.verbose_name
    found = {row["pk"]: row for row in db.filter_in(db.rows_of(entity.model), "pk", pks).values("pk", *names)}
    for pk in (pk for pk in pks if pk not in found):
        if not (now := aliases.survivors(entity, [pk])):
            raise Refused(msg("The %(noun)s %(id)s does not exist.", noun=noun, id=pk))
        record = record_name(entity.model, now[pk])
        raise Refused(msg("The %(noun)s %(id)s was merged into %(record)s.", noun=noun, id=pk, record=record))
    return {pk: found[pk] for pk in pks}


def scopes_of(entity: Entity, pks: list[Any]) -> set[str]:
    """Those that these records belong to. A shared entity's is blank."""
    rows = db.filter_in(db.rows_of(entity.model), "pk", pks).values(entity.scope) if entity.scope else [{}]
    return set(map(entity.scope_of, rows))


def _scope(entity: Entity, pks: list[Any]) -> str:
    scope, *others = scopes_of(entity, pks)
    if others:
        text = noop("The records differ in %(field)s, and nothing is merged across scopes.")
        raise Refused(msg(text, field=entity.scope_field.verbose_name))
    return scope


def _result(table: Table, rows: dict[Any, Row], fields: list[FieldPlan]) -> Row:
    """The survivor's row with its donors' values. An open conflict's first value stands in."""
    result = dict(next(iter(rows.values())))
    columns = {field.name: str(field.column) for field in table.model._meta.local_concrete_fields}
    for field in fields:
        donors = field.conflict.options[0][1] if field.conflict and field.is_open else field.donors
        if field.name in columns and (donors or field.changes):
            result[columns[field.name]] = rows[donors[0]][columns[field.name]] if donors else None
    return result


def _blockers(entity: Entity, fields: list[FieldPlan], rewiring: Rewiring) -> Iterator[str]:
    for field in fields:
        if field.changes and not (field.donors or field.is_open or entity.get_field(field.name).null):
            text = noop(
                "The survivor needs a %(field)s, and each one on offer would make it its own ancestor."
            )
            yield msg(text, field=entity.get_field(field.name).verbose_name)
    if not any(field.is_open for field in fields):
        yield from rewiring.rivals()
    for table, gone in rewiring.heirs.items():
        if gone and trees.is_positional(table.model):
            text = noop("The %(nouns)s are a treebeard tree, whose nodes a merge cannot move or bring back.")
            yield msg(text, nouns=table.model._meta.verbose_name_plural)


def _shared_keys(parent: Entity, pks: list[Any], going: set[str]) -> Iterator[str]:
    """A note for each group of children that comes to share a key, so that a person can merge it next.

    ``going`` are the rows that the merge deletes, or that clash, as in ``shop.City:12``.
    """
    for child in registry.values():
        meta, labels = child.model._meta, [model._meta.label for model in kindred(child.model)]
        for key in child.keys:
            links = links_to(parent.model, map(child.get_field, key.fields))
            found = _groups(child, key, links, pks) if links else ()
            staying = (
                [pk for pk in group if going.isdisjoint(f"{label}:{pk}" for label in labels)]
                for group in found
            )
            groups = [group for group in staying if len(group) > 1]
            names = db.rows_of(child.model).in_bulk([pk for group in groups[:MOST_NAMED] for pk in group])
            for group in groups[:MOST_NAMED]:
                records = ", ".join(name_with_id(names[pk]) for pk in group)
                text = noop("These %(nouns)s will share a key, so merge them next: %(records)s.")
                yield msg(text, nouns=meta.verbose_name_plural, records=records)
            if more := len(groups[MOST_NAMED:]):
                yield nmsg(
                    "So will %(count)s more of their groups.", "So will %(count)s more of their groups.", more
                )


def _groups(child: Entity, key: Key, links: list[str], pks: list[Any]) -> list[list[Any]]:
    """The records that have one value of the key once ``pks`` are one, and had several before."""
    paths = {name: f"{name}__pk" for name in links}
    rows = db.rows_of(child.model).filter(reduce(or_, (Q(**{f"{path}__in": pks}) for path in paths.values())))
    after: dict[str | None, dict[Any, str | None]] = defaultdict(dict)
    for row in rows.order_by("pk").values("pk", *key.fields, *paths.values()).iterator():
        moved = {name: pks[0] for name, path in paths.items() if row[path] in pks}
        after[key.value(row | moved)][row["pk"]] = key.value(row)
    return [list(before) for value, before in after.items() if value and len(set(before.values())) > 1]
