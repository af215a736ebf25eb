"""Row locks. A plan is made without any, and then locks only what its writes need."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from linking import db
from linking.index.entries import by_pk
from linking.lookup import Finder
from linking.resolving.plans import Plan
from linking.rules.matching import New

CHANGE = "NO KEY UPDATE"  # the site can still insert rows that point at the record
POINT_AT = "KEY SHARE"  # the site can still update the record, but not delete it


class RowLocks:
    """The locks that one transaction has taken for its plans."""

    def __init__(self) -> None:
        self._held: dict[tuple[str, str], set[Any]] = defaultdict(set)

    def take(self, plan: Plan) -> bool:
        """Lock the plan's records. False if one has changed since it was read, so the plan is outdated."""
        is_current = True
        for label, mode, pks in _needed(plan):
            if pks := pks - self._held[label, CHANGE] - self._held[label, mode]:
                self._held[label, mode] |= pks
                is_current &= _lock(plan.identities.finders[label], pks, mode)
        return is_current


def _needed(plan: Plan) -> Iterator[tuple[str, str, set[Any]]]:
    """An entity, a mode and records: those that the plan changes, and those that it may point others at."""
    context, changed = plan.context, defaultdict(set)
    outcomes = ("updated", "unchanged", "skipped") if context.site_writes else ("updated",)
    actions = (*plan.actions, *plan.linked.values())
    for action in [action for action in actions if action.outcome in outcomes]:
        if action.stored is not None and type(action.record) is not New:
            changed[action.level.entity.label].add(action.record)
    writes = bool(changed) or any(action.outcome == "created" for action in actions)
    for label in context.writing_order if writes else ():
        read = set(plan.identities.finders[label].found.records)
        links = [level for level in context.levels if level.relation and level.entity.label == label]
        # Where another field than the id is pointed at, its value must be the one that was read.
        yield label, CHANGE, read if any(level.target for level in links) else changed[label]
        yield label, POINT_AT, read if links else set()


def _lock(finder: Finder, pks: Collection[Any], mode: str) -> bool:
    """Whether the records are still as they were read, as far as the mode keeps them so."""
    entity, read = finder.entity, finder.found.records
    rows = db.having(db.rows_of(entity.model), "pk", pks).order_by(*by_pk(entity))
    if mode == CHANGE:
        now = list(rows.select_for_update(no_key=True).values_list(*finder.fields, "pk"))
        return len(now) == len(pks) and all(tuple(read[row[-1]].values()) == row[:-1] for row in now)
    sql, params = rows.values("pk").query.get_compiler(db.alias()).as_sql()  # Django has no such mode
    return db.execute(f"SELECT count(*) FROM ({sql} FOR {mode}) AS locked", params) == [(len(pks),)]
