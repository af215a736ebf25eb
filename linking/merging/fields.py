"""Which value each of the survivor's fields ends with."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from django.db import models
from django.db.models.expressions import Col

from linking import db
from linking.entities import Entity
from linking.errors import Refused
from linking.lookup import not_hidden
from linking.merging.plans import FieldPlan, record_name
from linking.merging.rewiring import Redirects, is_automatic
from linking.messages import msg, noop
from linking.relations import lineage
from linking.survivorship import Policies, Version, consolidate
from linking.tables.behaviour import units
from linking.values import AnyField, Values, is_blank


class FieldValues:
    """The values that the records offer. ``records`` starts with the survivor."""

    def __init__(self, entity: Entity, records: dict[Any, Values]) -> None:
        self.entity = entity
        self.records = records
        self.survivor = next(iter(records))
        self.fields = {f.name: f for f in entity.model._meta.concrete_fields if is_merged(f)}
        self.notes: list[str] = []
        self.offered = {
            pk: {name: values[name] for name in self.fields if not is_blank(values[name])}
            for pk, values in records.items()
        }
        self.cleared: set[str] = set()  # fields in which the survivor cannot keep its own value
        self._withhold_lone_units()
        self._withhold_ancestors()
        self._withhold_hiding_values()

    def decide(self, takes: Mapping[str, Any], policies: Policies, redirects: Redirects) -> list[FieldPlan]:
        self._check(takes, policies)
        versions = [
            Version(pk, redirects.values_after(self.entity.model, values), self.records[pk])
            for pk, values in self.offered.items()
        ]
        result = consolidate(versions, policies, self._compare, takes)
        conflicts = {conflict.field: conflict for conflict in result.conflicts}
        plans = []
        for name in self.fields:
            own, conflict = self.records[self.survivor][name], conflicts.get(name)
            if name in result.values:
                value, donors, reason = result.values[name], result.donors[name], result.reasons[name]
                if name not in takes and policies.of(name).picks_row:
                    reason = self._by_order(policies, name)
                # The record whose very spelling is kept comes first.
                donors = sorted(donors, key=lambda pk: self.records[pk][name] != value)
            elif conflict and conflict.settled_by is None:
                value, donors, reason = None, [], ""
            elif name in self.offered[self.survivor]:
                value, donors, reason = own, [self.survivor], msg("an empty value never erases a known one")
            else:
                value, donors, reason = None if name in self.cleared else own, [], ""
            changes = value != own and (bool(donors) or name in self.cleared)
            plans.append(FieldPlan(name, value, donors, reason, changes, conflict))
        return plans

    def _by_order(self, policies: Policies, name: str) -> str:
        """The reason of the policies first and last, which for a file speaks of rows."""
        order = msg("id") if list(self.records) == sorted(self.records) else msg("the order given")
        first, last = noop("the first record by %(order)s"), noop("the last record by %(order)s")
        text = first if policies.of(name).name == "first" else last
        return msg(text, order=", ".join(map(str, policies.sort)) or order)

    def _check(self, takes: Mapping[str, Any], policies: Policies) -> None:
        check_choices(self.entity, policies, takes)
        for name, pk in takes.items():
            if pk not in self.records:
                text = noop("Cannot take %(field)s from %(id)s: it is not among the records to merge.")
                raise Refused(msg(text, field=name, id=pk))

    def _compare(self, name: str, value: Any) -> Hashable:
        return str(value) if self.fields[name].is_relation else self.entity.comparable(name, value)

    def _withhold_lone_units(self) -> None:
        for unit, amount in units(self.entity.model).items():
            for offered in (one for one in self.offered.values() if amount not in one):
                offered.pop(unit, None)

    def _withhold(self, pk: Any, name: str, why: str) -> None:
        """Take a record's value off the offer. ``why`` is the text of a note."""
        del self.offered[pk][name]
        if pk == self.survivor:
            self.cleared.add(name)
        record = record_name(self.entity.model, pk)
        self.notes.append(msg(why, field=self.fields[name].verbose_name, record=record))

    def _withhold_ancestors(self) -> None:
        why = noop("The %(field)s of %(record)s is left out: the survivor would be its own ancestor.")
        family = lineage(self.entity.model)
        for name, field in self.fields.items():
            if isinstance(field, models.ForeignKey) and field.target_field.model in family:
                for pk, offered in self.offered.items():
                    if name in offered and self._leads_to(field, offered[name]) not in (None, pk):
                        self._withhold(pk, name, why)

    def _leads_to(self, field: "models.ForeignKey[Any, Any]", value: Any) -> Any:
        """The first of the merged records that is met by following ``field`` up from ``value``."""
        target, seen = field.target_field.name, set()
        merged = {values[target]: pk for pk, values in self.records.items()}
        parents = db.rows_of(field.model).values_list(field.attname, flat=True)
        while not (value is None or value in seen or value in merged):
            seen.add(value)
            value = parents.filter(**{target: value}).first()
        return None if value is None else merged.get(value)

    def _withhold_hiding_values(self) -> None:
        """A soft-deleted loser's ``deleted_at`` is the only value there, and would hide the survivor."""
        shown = not_hidden(self.entity, list(self.records))
        if shown and self.survivor not in shown:
            text = noop(
                "%(record)s is hidden, as a soft-deleted record is: restore it, or choose another survivor."
            )
            raise Refused(msg(text, record=record_name(self.entity.model, self.survivor)))
        hiding = set(_columns_in(self.entity.get_queryset().query.where))
        why = noop("The %(field)s of %(record)s is left out: it would hide the survivor.")
        for pk in (pk for pk in self.records if shown and pk not in shown):
            for name in [name for name in self.offered[pk] if self.fields[name] in hiding]:
                self._withhold(pk, name, why)


def check_choices(entity: Entity, policies: Policies, takes: Iterable[str] = ()) -> None:
    """Refuse policies, or fields to take, that no merge of this entity could follow."""
    label, fields = entity.model._meta.label, entity.model._meta.concrete_fields
    merged = [field.name for field in fields if is_merged(field)]
    if policies.uses_distinct:
        raise Refused(msg("The policy distinct is for files only: a record's field holds one value."))
    for name in (name for name in (*takes, *policies.fields) if name not in merged):
        text = noop("'%(name)s' is no merged field of %(label)s. Choose from: %(fields)s.")
        raise Refused(msg(text, name=name, label=label, fields=", ".join(merged)))
    for name in policies.columns:
        if name not in {"pk", *(field.name for field in fields)}:
            raise Refused(msg("'%(name)s' is no field of %(label)s.", name=name, label=label))


def is_merged(field: AnyField) -> bool:
    return not (field.primary_key or is_automatic(field))


def _columns_in(expression: Any) -> Iterator[AnyField]:
    if isinstance(expression, Col):
        yield expression.target
    for source in getattr(expression, "get_source_expressions", list)():
        yield from _columns_in(source)
