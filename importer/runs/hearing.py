"""Which of the links that disagree about a record have a say: those of the rows that will be stored.

A link is planned along with those of later chunks. So these rows are first planned as in a preview.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass

from importer.rows import Row
from importer.runs import checking
from importer.runs.intake import Progress
from importer.runs.job import Job
from importer.runs.scheduling import Schedule
from importer.runs.waiting import HeldBefore
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim, Origin
from linking.resolving.context import Cache, Context
from linking.resolving.folding import singles
from linking.resolving.identities import Pin, own_record
from linking.resolving.plans import STORED, Plan
from linking.resolving.rulings import Past
from linking.survivorship import Policy
from linking.survivorship.consolidation import A_PERSON


@dataclass
class Hearing:
    job: Job
    schedule: Schedule
    held_before: HeldBefore
    past: Past | None
    progress: Progress
    is_done: Callable[[int], bool]  # whether a run that is resumed has got past a row

    def hear(self) -> None:
        """Fill the context's ``unheeded_links``, ``unstored_links`` and ``standings``."""
        job, context = self.job, self.job.context
        has_policy = any(policy != Policy() for policy in context.policies.all)
        if (job.releases and not has_policy) or not (disputed := set(_disputed(context, job.resolver.cache))):
            return
        fates = _Fates(self._plans(disputed), disputed, self.is_done)
        if not job.releases:  # released rows must meet the same conflicts again, to find their answers
            context.unheeded_links = disputed - fates.open - fates.stored.keys()
        if has_policy and context.unheeded_links and fates.open:  # those may have been all that held a row
            fates = _Fates(self._plans(disputed), disputed, self.is_done)
        context.unstored_links = disputed - fates.stored.keys()
        context.standings = {claim: fates.wins[claim] for claim in context.unstored_links & fates.wins.keys()}
        for claim, (first, last) in fates.stored.items():
            if claim.last:
                claim.origin, claim.last = first, last

    def _plans(self, disputed: set[Claim]) -> Iterator[Plan]:
        """Of the rows that make these claims, and those that they may depend on. The job stays as it is."""
        job, schedule, resolver = self.job, self.schedule, self.job.resolver
        cache, context = resolver.cache, copy(job.context)
        context.preview = True
        groups = {id(group): list(group) for group in _groups(cache)}
        resolver.cache = Cache({claim: groups[id(group)] for claim, group in cache.groups.items()})

        def is_wanted(row: Row) -> bool:
            is_tied = context.is_self_linked or row.number in schedule.clusters
            return not row.problems and (is_tied or not disputed.isdisjoint(row.below()))

        try:
            for chunk in schedule.chunks(lane=object()):
                self.progress("checking", 0)
                if rows := list(filter(is_wanted, chunk)):
                    schedule.note_groups(rows)
                    pins = _as_new(rows) if job.hooks.finds else checking.pins(job, rows)
                    yield (
                        plan := resolver.plan(context, rows, pins, self.held_before.among(rows), self.past)
                    )
                    resolver.commit(Applied.foreseen(plan, with_rows=False))
        finally:
            resolver.cache = cache


def _groups(cache: Cache) -> Iterable[list[Claim]]:
    return {id(group): group for group in cache.groups.values()}.values()


def _disputed(context: Context, cache: Cache) -> Iterator[Claim]:
    """The claims of links that may be one record, where one could be given another's value."""
    for group in _groups(cache) if context.links_say_more or context.updating_links else ():
        given = defaultdict(set)
        for claim in group:
            level = claim.level
            for name, value in (dict.fromkeys(level.required) | singles(claim)).items():
                if name not in level.key_fields or level.on_existing == "update":
                    given[name].add(value[0].identity if value and name in claim.links else str(value))
        if any(len(values) > 1 for values in given.values()):
            yield from (claim for claim in group if claim.number >= 0)


def _as_new(rows: list[Row]) -> dict[Claim, Pin]:
    """A hook that finds records is not asked twice. Its rows count as stored, whatever ``on_new`` says."""
    return {row: Pin(own_record(row)._replace(answer=0)) for row in rows}


class _Fates:
    """What some plans make of the ``disputed`` claims."""

    def __init__(self, plans: Iterable[Plan], disputed: set[Claim], is_done: Callable[[int], bool]) -> None:
        self.disputed = disputed
        self.stored: dict[Claim, tuple[Origin, Origin]] = {}  # with the first and last row that follows it
        self.open: set[Claim] = set()  # those of rows that may yet be stored
        self.wins: dict[Claim, dict[str, bool]] = defaultdict(dict)  # where a policy has decided a field
        for plan in plans:
            for action, row in ((one, row) for one in plan.actions for row in one.claims):
                if action.outcome in STORED:
                    self._follow(row, action.uses)
                elif action.outcome == "held":
                    self.open.update(row.below())
                elif action.outcome == "rejected":  # a link may have failed only by another's values
                    failed = (c for c in row.below() if c in plan.linked and plan.linked[c].problems)
                    self.open.update(one for claim in failed for one in (claim, *claim.below()))
                elif is_done(row.number) and action.stored:  # it may be skipped for the record that it made
                    self._follow(row, row.below())
            self._note_wins(plan)

    def _follow(self, row: Claim, uses: Iterable[Claim]) -> None:
        links = {link for some in row.links.values() for link in some}.intersection(uses)
        for claim in self.disputed.intersection(one for link in links for one in (link, *link.below())):
            first, last = self.stored.get(claim, (row.origin, row.origin))
            self.stored[claim] = min(first, row.origin), max(last, row.origin)

    def _note_wins(self, plan: Plan) -> None:
        drafts = filter(None, (plan.linked[claim].draft for claim in plan.used & self.disputed))
        decided = {id(c): (c, d.donors[c.field]) for d in drafts for c in d.conflicts if c.field in d.donors}
        for conflict, donors in decided.values():
            winners = set(donors)
            for _, claims in conflict.options if conflict.settled_by != A_PERSON else ():
                for claim in claims:
                    self.wins[claim].setdefault(conflict.field, claim in winners)
