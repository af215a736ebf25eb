"""Rejecting the rows that the database would refuse in their turn, before anything is written."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from importer.compat.errors import unique_problem
from importer.runs.job import Job
from importer.runs.pointers import Pointers
from linking.resolving import handovers
from linking.resolving.applying import parents_first
from linking.resolving.claims import Claim
from linking.resolving.context import Cache
from linking.resolving.plans import NOTHING, Action, Plan, Wish
from linking.resolving.problems import Problem
from linking.rules.matching import New


def without_clashes(job: Job, plan: Plan) -> Plan:
    """For a bulk write, which would have to be halved again and again for each such row."""
    actions = [action for action in plan.stored if action.wishes]
    uniques, refused = _Uniques(job, Cache(), actions), dict[Claim, Sequence[Problem]]()
    for action in _in_turn(actions):
        if problems := uniques.problems([action]):
            refused[action.claims[0]] = problems
        else:  # it takes nothing: it may yet fail, and leave its values to a later row
            uniques.give_up(action)
    return _rejecting(plan, refused)


def as_if_written(job: Job, plan: Plan, links: Mapping[Claim, Action] = NOTHING) -> Plan:
    """For a preview, whose cache learns what each row would write. ``links`` are those that write too."""
    everything = [*plan.stored, *links.values()]
    uniques, pointers = _Uniques(job, job.resolver.cache, everything), Pointers(job, everything)
    is_watched = bool(plan.promised or pointers.keys or pointers.old)
    links_matter = is_watched or any(link.wishes or link.problems for link in links.values())
    actions = parents_first(plan, plan.stored) if links_matter else [a for a in plan.stored if a.wishes]
    coming, refused = {action.record for action in actions}, dict[Claim, Sequence[Problem]]()
    for action in _in_turn(actions):
        used = sorted(plan.used_by([action]), key=lambda claim: claim.number) if links_matter else ()
        below = [links[claim] for claim in used if claim in links]
        # New linked records are written first, and stored ones are filled last.
        writes = sorted([*below, action], key=lambda one: one is not action and one.outcome != "created")
        orphans = [c for c in used if c in plan.promised and plan.linked[c].record not in coming]
        known = [[plan.promised[c]] for c in orphans] + [list(w.problems) for w in writes if w.problems]
        if problems := known[0] if known else uniques.problems(writes) or pointers.problems(writes):
            refused[action.claims[0]] = problems
            coming.discard(action.record)
        else:
            uniques.accept(writes)
            pointers.accept(writes)
    return _rejecting(plan, refused)


def _in_turn(actions: Sequence[Action]) -> Iterable[Action]:
    return {action.claims[0]: action for action in (*handovers.giving_way(actions), *actions)}.values()


def _rejecting(plan: Plan, refused: Mapping[Claim, Sequence[Problem]]) -> Plan:
    actions = (a.rejected(refused[a.claims[0]]) if a.claims[0] in refused else a for a in plan.actions)
    return plan.revised(actions) if refused else plan


class _Uniques:
    """Keeps in the ``cache`` which unique values some ``actions`` have taken and given up."""

    def __init__(self, job: Job, cache: Cache, actions: Sequence[Action]) -> None:
        self.job, self.cache = job, cache
        rules = ((level, rule) for level in job.context.levels for rule in level.model._meta.constraints)
        if deferring := {level for level, rule in rules if getattr(rule, "deferrable", None)}:
            for action in (action for action in actions if action.level in deferring):
                self.give_up(action)

    def problems(self, writes: Sequence[Action]) -> list[Problem]:
        """For the first value that is taken when one row's writes want it."""
        own: dict[Hashable, Hashable] = {}
        for write in writes:
            for wish in write.wishes:
                place = _place(wish, write)
                if self._is_taken(wish, place, own):
                    return [unique_problem(self.job.schema, wish.unique.fields)]
                own[place] = wish.key
        return []

    def _is_taken(self, wish: Wish, place: Hashable, own: Mapping[Hashable, Hashable]) -> bool:
        rewritten, holders = self.cache.rewritten, (wish.unique.rule.name, wish.holder)
        if wish.key and wish.key in (own.get(place), rewritten.get(place)):
            return False  # the record has it already
        is_given_up = holders in own or holders in rewritten
        if not (wish.holder is None or is_given_up or self._is_deleted(wish)):
            return True
        return bool(wish.key) and (wish.key in self.cache.unique or wish.key in own.values())

    def _is_deleted(self, wish: Wish) -> bool:
        is_own = issubclass(self.job.schema.model, wish.unique.table.model)
        return is_own and wish.holder in self.cache.deleted

    def give_up(self, action: Action) -> None:
        for wish in action.wishes if action.stored else ():
            self.cache.rewritten.setdefault(_place(wish, action), None)

    def accept(self, writes: Sequence[Action]) -> None:
        cache = self.cache
        for write in writes:
            for wish in write.wishes:
                if write.stored or write.level.path or self.job.context.is_self_linked:  # it may come again
                    place = _place(wish, write)
                    cache.unique.discard(cache.rewritten.get(place))
                    cache.rewritten[place] = wish.key
                cache.unique.add(wish.key)


def _place(wish: Wish, action: Action) -> Hashable:
    """The index and the record. New records of two entities may have one name, and share a table."""
    record = action.record
    return wish.unique.rule.name, (action.level.keyset, record) if type(record) is New else record
