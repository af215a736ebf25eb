"""Disputed links are those that disagree about a record. Only the stored rows' may give it values.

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
from importer.runs.ranking import followed, rank_held
from importer.runs.scheduling import Schedule
from importer.runs.waiting import HeldBefore
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim, Origin
from linking.resolving.context import Cache, Context
from linking.resolving.folding import singles
from linking.resolving.identities import Identities, Pin, own_record
from linking.resolving.plans import STORED, Action, Plan
from linking.resolving.rulings import Past
from linking.rules.matching import Match, New, Record
from linking.survivorship import Policies, Policy
from linking.values import is_blank


@dataclass
class DisputedLinks:
    job: Job
    schedule: Schedule
    held_before: HeldBefore
    past: Past | None
    progress: Progress
    is_done: Callable[[int], bool]  # whether a run that is resumed has got past a row

    def foresee(self, prepare: Callable[[Job], None]) -> None:
        """Fill the context's three sets of links, and the job's ``ranks``."""
        job, context = self.job, self.job.context
        has_policy = any(policy != Policy() for policy in context.policies.all)
        disputed = context.disputed_links = set(_disputed(context, job.resolver.cache))
        if not disputed or (job.releases and not has_policy):
            return
        if not job.preview:  # hooks may have stored records while the rows were read
            prepare(job)
        rows = _Outcomes(self._plans(disputed), disputed, self._counts_as_stored)
        if not job.releases:  # released rows must meet the same conflicts again, to find their answers
            context.unheeded_links = disputed.difference(rows.stored, rows.held, rows.failed)
        if has_policy and context.unheeded_links and (rows.held or rows.failed):  # those may have held them
            rows = _Outcomes(self._plans(disputed), disputed, self._counts_as_stored)
        context.unstored_links = disputed.difference(rows.stored)
        for origin, key, rank in rows.ranks(context.policies, job.run.pk):
            job.ranks[origin][key] = rank
        for claim, (first, last) in rows.stored.items():
            if claim.last:
                claim.origin, claim.last = first, last

    def _counts_as_stored(self, action: Action, row: Claim) -> bool:
        """Whether all of a row's links have a say, whatever the plan makes of it."""
        if action.outcome == "skipped":  # perhaps for the record that it made before the run was resumed
            return bool(action.stored) and self.is_done(row.number)
        # That hook is not asked twice, so it is not known which of a record's rows will remain.
        return len(action.claims) > 1 and self.job.hooks.has("skip_row")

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
                    plan = resolver.plan(context, rows, pins, self.held_before.among(rows), self.past)
                    yield plan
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


class _Outcomes:
    """What some plans make of the rows with the ``disputed`` claims."""

    def __init__(
        self, plans: Iterable[Plan], disputed: set[Claim], counts_as_stored: Callable[[Action, Claim], bool]
    ) -> None:
        self.disputed = disputed
        self.stored: dict[Claim, tuple[Origin, Origin]] = {}  # with the first and last row that follows it
        self.held: dict[Claim, list[Origin]] = defaultdict(list)  # with the held rows that make it
        self.failed: set[Claim] = set()  # links that may have failed only by another's values
        self._rivals = defaultdict[tuple[str, Record, str], set[Claim]](set)  # for a record's field
        for plan in plans:
            for action, row in ((one, row) for one in plan.actions for row in one.claims):
                if counts_as_stored(action, row):
                    self._follow(row, row.below())
                elif action.outcome in STORED:
                    self._follow(row, action.uses)
                elif action.outcome == "held":
                    for claim in disputed.intersection(row.below()):
                        self.held[claim].append(row.origin)
                elif action.outcome == "rejected":
                    failed = (c for c in row.below() if c in plan.linked and plan.linked[c].problems)
                    self.failed.update(one for claim in failed for one in (claim, *claim.below()))
            self._note_rivals(plan.identities)

    def _follow(self, row: Claim, uses: Iterable[Claim]) -> None:
        for claim in self.disputed & followed(row, uses):
            first, last = self.stored.get(claim, (row.origin, row.origin))
            self.stored[claim] = min(first, row.origin), max(last, row.origin)

    def _note_rivals(self, ids: Identities) -> None:
        for claim in self.disputed.intersection(ids.links):
            if type(match := ids.verdicts.get(claim)) is Match:
                level, record = claim.level, match.record
                may_replace = type(record) is New or level.on_existing == "update"
                stored = {} if may_replace else ids.stored(level, record) or {}
                for name in singles(claim).keys() - level.keyset.fields:
                    if is_blank(stored.get(name)):
                        self._rivals[level.entity.label, record, name].add(claim)

    def ranks(self, policies: Policies, run: int) -> Iterator[tuple[Origin, str, int]]:
        """Of held rows' links, for each field that a policy decides."""
        for (_, _, name), claims in self._rivals.items() if self.held else ():
            if policies.of(name) != Policy():
                yield from rank_held(claims, name, self.held, self.stored, policies, run)
