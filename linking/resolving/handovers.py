"""Unique values that change hands: one record gives up what another is to get."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from linking.resolving.attempts import defaults_of
from linking.resolving.claims import Level
from linking.resolving.context import Context
from linking.resolving.plans import Action, Plan, Wish
from linking.rules.graphs import needs_first
from linking.rules.matching import New
from linking.tables.uniques import UniqueIndex


def with_wishes(plan: Plan, indexes: Sequence[UniqueIndex]) -> Plan:
    """The plan, with the unique values that its actions change, and the records that have them now."""
    return plan.revised(wishing(plan.context, plan.context.root, plan.actions, indexes))


def wishing(
    context: Context, level: Level, given: Sequence[Action], indexes: Sequence[UniqueIndex]
) -> list[Action]:
    """The actions of one level, each with its wishes."""
    actions, fixed = list(given), defaults_of(level) | level.keyset.scope_values()
    has_triggers = context.pending[level.entity.label].has_site_triggers
    for index in indexes:
        names, new = index.names, index.defaults | fixed
        # A default takes a value too, as a blank text does, unless a trigger replaces it.
        with_nulls = index.nulls_clash and not has_triggers
        by_default = with_nulls or (not has_triggers and None not in map(new.get, names))
        written = (
            n
            for n, a in enumerate(actions)
            if (by_default and a.outcome == "created") or not a.values.keys().isdisjoint(names)
        )
        records = {n: {**new, **(actions[n].stored or {}), **actions[n].values} for n in written}
        if ... in new.values():
            records = {n: values for n, values in records.items() if ... not in map(values.get, names)}
        unsaved = {
            n: {name: values[name] for name in names if type(values.get(name)) is New}
            for n, values in records.items()
        }
        asked = [records[n] | dict.fromkeys(unsaved[n]) for n in records]
        found = index.look_up(asked, with_nulls=with_nulls) if asked else {}
        for place, n in enumerate(records):
            text, nulls, pk = found.get(place, (None, 0, None))
            if unsaved[n]:  # the null that stands for a new record may meet a condition, or be coalesced
                text, pk = None if index.is_conditional_on(unsaved[n]) else text, None
            key = (index.rule.name, text, *unsaved[n].items()) if text and nulls <= len(unsaved[n]) else None
            if (holder := pk and level.entity.to_pk(pk)) != actions[n].record:
                actions[n] = actions[n]._replace(wishes=(*actions[n].wishes, Wish(index, key, holder)))
    return actions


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
