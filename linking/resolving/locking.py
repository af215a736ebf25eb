"""Row locks. A plan is made without any, and then locks only what its writes need."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from linking import db, lock, trees
from linking.index.entries import by_pk
from linking.lookup import Finder
from linking.resolving.plans import Plan
from linking.rules.matching import New

CHANGE = "NO KEY UPDATE"  # the site can still insert rows that point at the record
POINT_AT = "KEY SHARE"  # the site can still update the record, but not delete it


class RowLocks:
    """The locks that one transaction has taken for its plans.

    ``has_shared``: it may write what all tenants share. Until it may, it locks no such record, since the
    tenant that it would come to wait for may want to change that.
    """

    def __init__(self, *, has_shared: bool) -> None:
        self._has_shared = has_shared
        self._held: dict[tuple[str, str], set[Any]] = defaultdict(set)

    def take(self, plan: Plan) -> bool:
        """Lock the plan's records. False if one has changed since it was read, so the plan is outdated."""
        keysets = () if self._has_shared else plan.context.keysets.values()
        shared = {k.entity.label for k in keysets if not k.scope or trees.place_fields(k.entity.model)}
        if shared and not shared.isdisjoint(_written(plan)):
            lock.take_shared_records()
            self._has_shared = True
            return False  # another tenant may have just created the same
        is_current = True
        for label, mode, pks in (one for one in _needed(plan) if one[0] not in shared):
            if pks := pks - self._held[label, CHANGE] - self._held[label, mode]:
                self._held[label, mode] |= pks
                is_current &= _lock(plan.identities.finders[label], pks, mode)
        return is_current


def _written(plan: Plan) -> set[str]:
    """The entities of which it writes records, questions, pairs or waiting bindings."""
    ids, actions = plan.identities, (*plan.stored, *(plan.linked[claim] for claim in plan.used))
    return {
        *(action.level.entity.label for action in actions if action.outcome != "unchanged"),
        *(ask.keys.entity.label for action in plan.actions for ask in action.asks),
        *(label for label, pairs in ids.pairs.items() if pairs),
        *(claim.level.entity.label for claim, binding in ids.bound.items() if not binding.record),
    }


def _needed(plan: Plan) -> Iterator[tuple[str, str, set[Any]]]:
    """An entity, a mode and records: those that the plan changes, and those that it may point others at."""
    context, changed = plan.context, defaultdict(set)
    outcomes = ("updated", "unchanged", "skipped") if context.site_writes else ("updated",)
    actions = (*plan.actions, *plan.linked.values())
    for action in [action for action in actions if action.outcome in outcomes]:
        if action.stored is not None and type(action.record) is not New:
            changed[action.level.entity.label].add(action.record)
    writes = bool(changed) or any(action.outcome == "created" for action in actions)
    if not writes:
        return
    for label in context.writing_order:
        read = set(plan.identities.finders[label].found.records)
        links = [level for level in context.levels if level.relation and level.entity.label == label]
        # Where another field than the id is pointed at, its value must be the one that was read.
        yield label, CHANGE, read if any(level.target for level in links) else changed[label]
        yield label, POINT_AT, read if links else set()


def _lock(finder: Finder, pks: Collection[Any], mode: str) -> bool:
    """Whether the records are still as they were read, as far as the mode keeps them so."""
    entity, read = finder.entity, finder.found.records
    rows = db.filter_in(db.rows_of(entity.model), "pk", pks).order_by(*by_pk(entity))
    if mode == CHANGE:
        now = list(rows.select_for_update(no_key=True).values_list(*finder.fields, "pk"))
        return len(now) == len(pks) and all(tuple(read[row[-1]].values()) == row[:-1] for row in now)
    sql, params = rows.values("pk").query.get_compiler(db.alias()).as_sql()  # Django has no such mode
    return db.execute(f"SELECT count(*) FROM ({sql} FOR {mode}) AS locked", params) == [(len(pks),)]
