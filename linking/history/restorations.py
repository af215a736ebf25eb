"""How far a record's fields can go back. A value that a ``to_field`` link still holds cannot."""

from typing import Any, NamedTuple

from django.db import IntegrityError

from linking.history import reasons
from linking.history.journal import Entry
from linking.history.reasons import is_merge
from linking.history.state import Record, pointed_at_by
from linking.messages import Message
from linking.relations import Relation
from linking.values import Values, is_same, load_or


class Rewound(NamedTuple):
    """A field's value before some of its entries, which come latest first, and why it goes no further."""

    value: Any
    entries: list[Entry]
    obstacle: Message | None


class Restoration(dict[str, Rewound]):
    """How far some fields of one record can go back."""

    def __init__(self, record: Record) -> None:
        self.record = record

    def stop(self, name: str, why: Message) -> None:
        self[name] = Rewound(self.record.now[name], [], why)

    def values_to_write(self) -> Values:
        now = self.record.now
        return {name: one.value for name, one in self.items() if not is_same(one.value, now[name])}


def stop_held(plans: list[Restoration], relation: Relation) -> None:
    """What ``refuse_held`` is sure to refuse, in one query instead of by halving."""
    name, going = relation.target.name, {}
    for plan in (plan for plan in plans if name in plan and name in plan.values_to_write()):
        if len(entries := plan[name].entries) == 1 and not is_merge(entries[0].cause):
            going[relation.held(plan.record.now[name])] = plan
    for value, row in dict(relation.rows(going).values_list(relation.field.attname, "pk")).items():
        if value in going:
            going[value].stop(name, reasons.VALUE_REFUSED(error=pointed_at_by(relation.model, row)))


def refuse_held(changes: list[tuple[Restoration, Values]], relation: Relation) -> None:
    """Raises ``IntegrityError`` if the changes take back a value that a run gave, and that the link holds."""
    name = relation.target.name
    given = (
        value
        for plan, new in changes
        for entry in (plan[name].entries if name in new else ())
        if not is_merge(entry.cause)
        and (value := load_or(relation.target, entry.change.after[name])) != new[name]
    )
    if (row := relation.rows(given).values_list("pk", flat=True).first()) is not None:
        raise IntegrityError(pointed_at_by(relation.model, row))
