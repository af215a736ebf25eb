"""What a retired record gets back when its id returns."""

from collections.abc import Sequence

from linking import aliases
from linking.resolving.claims import Claim
from linking.resolving.rulings import Rulings
from linking.rules.matching import Record
from linking.values import Values, load_or


def restored_values(rows: Sequence[Claim], record: Record, rulings: Rulings) -> Values:
    """For a retired record whose id is back: what it had before, unless another feed has had a say since.

    Where a merge has only brought it a present id, the values that were chosen in that merge stay.
    """
    level, values, since = rows[0].level, {}, rulings.retired_at(record)
    ids = (rulings.binding_of(row, record) for row in rows if not rulings.is_apart(row))
    is_merged_in = since and all(known and not known.retired for known in ids)
    chosen = rulings.choices(level, record) if is_merged_in else {}
    for name, (before, _) in rulings.retirement(record).items():
        if name in chosen:
            continue
        others = rulings.other_feeds(record, name) if name else ()
        says = [(rank, one.id, one) for rank, one in others if one.retired or one.id > since]
        if says and name in level.links and not max(says)[2].retired:
            continue  # a link is kept by its cells, and not by its record
        if name:
            one = level.entity.get_field(name)
            value = load_or(one, max(says)[2].gives[name] if says else before, ...)
            if value is ...:  # the field has another type by now
                continue
            if value is None or not one.is_relation:
                values[name] = value
            elif (pointer := aliases.targets_now(one, [value]).get(value)) is not None:
                values[name] = pointer
    return values
