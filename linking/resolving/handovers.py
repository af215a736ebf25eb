"""Unique values that change hands: one record gives up what another is to get."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from linking.resolving.claims import Claim
from linking.resolving.context import Cache
from linking.resolving.plans import STORED, Action, Plan, Wish
from linking.rules.graphs import needs_first
from linking.rules.matching import New
from linking.tables.uniques import UniqueIndex


def with_wishes(plan: Plan, indexes: Sequence[UniqueIndex]) -> Plan:
    """The plan, with the unique values that its actions change, and the records that have them now."""
    root, actions = plan.context.root, list(plan.actions)
    scope = root.keyset.scope_values()
    for index in indexes:
        names, new = index.names, index.defaults | scope
        written = (n for n, a in enumerate(actions) if a.values and not a.values.keys().isdisjoint(names))
        records = {n: {**(actions[n].stored or new), **actions[n].values} for n in written}
        if ... in new.values():
            records = {n: values for n, values in records.items() if ... not in map(values.get, names)}
        unsaved = {
            n: {name: values[name] for name in names if type(values.get(name)) is New}
            for n, values in records.items()
        }
        found = index.look_up([records[n] | dict.fromkeys(unsaved[n]) for n in records]) if records else {}
        for place, n in enumerate(records):
            text, nulls, pk = found.get(place, (None, 0, None))
            key = (names, text, *unsaved[n].values()) if text and nulls <= len(unsaved[n]) else None
            if (holder := pk and root.entity.to_pk(pk)) != actions[n].record:
                actions[n] = actions[n]._replace(wishes=(*actions[n].wishes, Wish(names, key, holder)))
    return plan.revised(actions)


def giving_way(actions: Sequence[Action]) -> list[Action]:
    """The actions that free a value for another, in an order that works. A swap has none, and is left out.

    Where several want one value, the earlier ones come first.
    """
    holders = [wish.holder for action in actions for wish in action.wishes if wish.holder is not None]
    places = {action.record: n for n, action in enumerate(actions) if action.wishes} if holders else {}
    needs, wanted = defaultdict[int, list[int]](list), dict[Hashable, int]()
    for n in places.values():
        for wish in actions[n].wishes:
            needs[n] += [one for one in (places.get(wish.holder), wanted.get(wish.key)) if one is not None]
            wanted.update({wish.key: n} if wish.key else {})
    seen, possible = set[int](), dict[int, Action]()
    for start in (places[holder] for holder in holders if holder in places):
        for n, _ in needs_first(start, needs.__getitem__, seen):
            if all(other in possible for other in needs[n]):
                possible[n] = actions[n]
    return list(possible.values())


def clashing(plan: Plan) -> Iterator[tuple[Claim, tuple[str, ...]]]:
    """The first claims of the actions that want a value which is still taken in their turn, with its fields.

    A preview stores nothing, so its cache learns what the other actions take and give up.
    """
    cache = plan.identities.cache if plan.context.preview else Cache()
    actions = [action for action in plan.actions if action.wishes and action.outcome in STORED]
    if any(getattr(rule, "deferrable", None) for rule in plan.context.root.model._meta.constraints):
        cache.freed.update((wish.names, action.record) for action in actions for wish in action.wishes)

    def is_taken(wish: Wish) -> bool:
        is_free = (
            wish.holder is None or wish.holder in cache.deleted or (wish.names, wish.holder) in cache.freed
        )
        return not is_free or wish.key in cache.unique

    for claim, action in {action.claims[0]: action for action in (*giving_way(actions), *actions)}.items():
        if wish := next(filter(is_taken, action.wishes), None):
            yield claim, wish.names
            continue
        if plan.context.preview:  # else an earlier row may yet fail, and leave the value to this one
            cache.unique.update(wish.key for wish in action.wishes if wish.key)
        if action.stored:
            cache.freed.update((wish.names, action.record) for wish in action.wishes)
