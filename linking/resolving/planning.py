"""From claims and their verdicts to a plan."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from linking.resolving import left_cells, problems
from linking.resolving.changes import Overwrites
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Cache, Context
from linking.resolving.copies import Copies
from linking.resolving.doubts import Asking
from linking.resolving.folding import Folder
from linking.resolving.guarding import guard_keys
from linking.resolving.identifying import identify
from linking.resolving.identities import Identities, Pin
from linking.resolving.linked import LinkPlanner
from linking.resolving.members import Members
from linking.resolving.own_rows import OwnRows
from linking.resolving.plans import NOTHING, STORED, Action, Draft, Place, Plan, held
from linking.resolving.problems import Problem
from linking.resolving.restoring import restored_values
from linking.resolving.rulings import Past, Rulings
from linking.rules.matching import NO_KEY, Match, New, Record
from linking.values import Values


def plan(
    context: Context,
    cache: Cache,
    claims: Sequence[Claim],
    pins: Mapping[Claim, Pin] = NOTHING,
    waiting: Collection[Claim] = (),
    past: Past | None = None,
) -> Plan:
    """``waiting`` rows are held already. They stay so, unless another row has news of their record."""
    good = [claim for claim in claims if not claim.problems]
    afresh: set[Claim] = set()
    while True:
        identities = identify(context, cache, good, pins)
        guard_keys(identities)
        planner = _Planner(identities, waiting, past, afresh)
        actions = planner.actions(good)
        if context.links_say_more:
            actions = list(map(planner.links.with_conflicts, actions))
        # A link that is written now, as after an edit by hand, has its whole say again.
        anew = left_cells.followed_anew(actions if identities.left else (), planner.links.linked)
        revived = set(filter(planner.rulings.left, anew))
        if not (planner.asking.separated or revived):
            break
        afresh |= revived
        # Links among the claims must find the records that the separated ones become.
        pins = {**pins, **planner.asking.separated}
    actions += [Action([claim], "rejected", problems=claim.problems) for claim in claims if claim.problems]
    actions.sort(key=lambda action: action.claims[0].number)
    return planner.finish(actions)


class _Planner:
    def __init__(
        self, identities: Identities, waiting: Collection[Claim], past: Past | None, afresh: set[Claim]
    ) -> None:
        self.waiting, self.afresh = waiting, afresh
        self.is_plain = not (past or identities.context.feed or identities.context.root.on_existing == "skip")
        self.identities, self.context, self.past = identities, identities.context, past
        self.members = Members(identities)

    def actions(self, claims: list[Claim]) -> list[Action]:
        ids, rows = self.identities, [claim for claim in claims if not claim.level.path]
        undecided, actions, groups = self._group(rows)
        pools: dict[Place, list[Claim]] = defaultdict(list)
        for claim in ids.heeded_links:
            if claim.level.path and type(verdict := ids.verdicts.get(claim)) is Match:
                pools[claim.level.entity.label, verdict.record].append(claim)
        stored = {
            (self.context.root, record): group for record, group in groups.items() if type(record) is not New
        }
        for (_, record), pool in pools.items():
            if type(record) is not New:
                for claim in pool:
                    stored.setdefault((claim.level, record), []).append(claim)
        self.rulings = Rulings(ids, stored, self.past, self.afresh)
        self.folder = Folder(ids, self.rulings)
        self.asking = Asking(self.folder)
        self.links = LinkPlanner(self.asking, self.members, pools, OwnRows(ids, groups))
        actions += [held([row], () if row in self.waiting else self.asking.doubts(row)) for row in undecided]
        for claim in (claim for claim in claims if claim.level.path):
            link = self.links.action(claim)
            actions.append(link._replace(values=NOTHING, uses=(claim,) if link.outcome in STORED else ()))
        if not self.context.is_self_linked:
            return actions + [
                action for record, group in groups.items() for action in self._decide(record, group)
            ]
        self.links.coming = {record for record in groups if type(record) is New}
        decided = {record: self._decide(record, group) for record, group in groups.items()}
        self._do_without_the_failed(groups, decided)
        return actions + [action for group in decided.values() for action in group]

    def _group(self, rows: list[Claim]) -> tuple[list[Claim], list[Action], dict[Record, list[Claim]]]:
        """The rows in doubt, the actions for others that go no further, and the rows of each record."""
        ids, undecided, actions, groups = self.identities, [], [], defaultdict(list)
        if ids.discarded:
            actions = [Action([row], "skipped") for row in rows if row in ids.discarded]
            rows = [row for row in rows if row not in ids.discarded]
        copies = self._copies([row for row in rows if row not in self.waiting] if self.waiting else rows)
        firsts: dict[str, Any] = {}
        for row in rows:
            verdict = ids.verdicts.get(row)
            if row in copies:
                ids.verdicts[row] = verdict = Match(copies[row], NO_KEY, vouched=not row.reference)
                if row.reference and firsts.setdefault(row.bound_under(), copies[row]) != copies[row]:
                    actions.append(
                        Action([row], "unchanged", copies[row], ids.stored(row.level, copies[row]))
                    )
                    continue
            if type(verdict) is not Match:
                undecided.append(row)
            elif row in ids.pins and not self._is_shown(row.level, verdict.record):
                actions.append(Action([row], "rejected", problems=[Problem("", problems.HIDDEN())]))
            else:
                groups[verdict.record].append(row)
        return undecided, actions, groups

    def _copies(self, rows: list[Claim]) -> dict[Claim, Any]:
        ids, copies = self.identities, Copies(self.identities, self.members)
        verdicts = ((row, ids.verdicts.get(row)) for row in rows)
        unclear = [
            row for row, v in verdicts if v and (v.rivals if isinstance(v, Match) else v.reason != "keys")
        ]
        keyless = [row for row in rows if not row.reference and row not in ids.bound and row not in ids.pins]
        found = copies.among_candidates(unclear) if not self.context.feed else {}
        return found | copies.of_keyless(keyless)

    def _is_shown(self, level: Level, record: Record) -> bool:
        found = self.identities.finder(level).found
        return type(record) is New or (record in found.records and record not in found.hidden)

    def _do_without_the_failed(
        self, groups: dict[Record, list[Claim]], decided: dict[Record, list[Action]]
    ) -> None:
        """Rows have counted on others to create or fill their parent. If in vain, decide them again."""
        counting_on = defaultdict(set)
        for record, rows in groups.items():
            for claim in (claim for row in rows for claim in row.below()):
                counting_on[self.identities.record_of(claim)].add(record)
        links = self.links
        doubtful = [*links.coming, *(one for one in groups if one in counting_on and one not in links.coming)]
        while doubtful:
            record = doubtful.pop()
            has_failed = links.own.note_decided(record, decided[record])
            if record in links.coming and not any(action.outcome == "created" for action in decided[record]):
                has_failed = True
                links.coming.remove(record)
                links.awaited[record] = [ask for action in decided[record] for ask in action.asks]
            if has_failed:
                rows = [row for other in counting_on[record] for row in groups[other]]
                links.forget(c for row in rows for c in row.below() if record in self._records_of(c))
                for other in counting_on[record]:
                    decided[other] = self._decide(other, groups[other])
                    doubtful.append(other)

    def _records_of(self, claim: Claim) -> set[Record]:
        return set(map(self.identities.record_of, (claim, *claim.below())))

    def _decide(self, record: Record, rows: list[Claim]) -> list[Action]:
        if self.waiting and (waiting := [row for row in rows if row in self.waiting]):
            rest = [row for row in rows if row not in self.waiting]
            actions = self._decide(record, rest) if rest else []
            if all(action.outcome in ("unchanged", "skipped") for action in actions):
                return [*actions, held(waiting, (), record)]
        row, level = rows[0], rows[0].level
        stored = None if type(record) is New else self.identities.stored(level, record)
        if stored is None:
            if level.missing != "create" and record.answer is None:
                no_record = [Problem("", problems.NO_RECORD(noun=level.noun))]
                return [
                    Action(rows, "skipped")
                    if level.missing == "skip"
                    else Action(rows, "rejected", problems=no_record)
                ]
            if len(rows) == 1 and not self.identities.withheld:
                draft = Draft(rows, row.values, row.links)
                return [self.links.create(draft, record, checks_required=self.context.checks_required)]
        elif (
            len(rows) == 1
            and self.is_plain
            and (uses := self.links.agreeing(row, record, stored)) is not None
        ):
            return [Action(rows, "unchanged", record, stored, NOTHING, NOTHING, uses)]
        return self._decide_in_full(record, rows, stored)

    def _decide_in_full(self, record: Record, rows: list[Claim], stored: Values | None) -> list[Action]:
        """For rows that are several, or that differ from their record."""
        row, level = rows[0], rows[0].level
        meanwhile = self.rulings.meanwhile(level, record)
        if stored is not None and level.on_existing == "skip" and not meanwhile.is_ours:
            return [Action(rows, "skipped", record, stored)]
        draft = Draft(rows, row.values, row.links)
        if len(rows) > 1 or meanwhile.rest:
            draft, asks = self.asking.settle(partial(self.folder.fold_rows, rows, record), record)
            if asks or draft.open:
                return [held(rows, asks, record)._replace(draft=draft if self.context.preview else None)]
        if (
            stored is not None
            and self.context.feed
            and (restored := restored_values(rows, record, self.rulings))
        ):
            draft = draft._replace(values=restored | draft.values)
        try:
            return [self.links.change(draft, record, stored, checks_required=self.context.checks_required)]
        except Overwrites as error:
            return self._ask_before_overwriting(record, draft, error.names)

    def _ask_before_overwriting(self, record: Record, draft: Draft, names: list[str]) -> list[Action]:
        givers = {row for name in names for row in draft.donors.get(name, draft.claims)}
        rows = sorted(draft.claims, key=lambda row: row.number)
        if self.context.feed:  # the answer will be about the id, and so about all of its rows
            asked = {row.reference[0] for row in givers if row.reference}
            givers.update(row for row in rows if row.reference and row.reference[0] in asked)
        asking, rest = [row for row in rows if row in givers], [row for row in rows if row not in givers]
        if draft.answer:  # released one by one, the rows would undo what a person chose among them
            return [held(rows, [self.asking.overwrite(asking[0], record)], record)]
        actions = [held([row], [self.asking.overwrite(row, record)], record) for row in asking]
        return actions + (self._decide(record, rest) if rest else [])

    def finish(self, actions: list[Action]) -> Plan:
        links = self.links
        if self.identities.bound:
            actions = list(map(links.without_late_fills, actions))
        result = Plan(
            self.context,
            actions,
            links.linked,
            self.identities,
            self.rulings,
            self.members,
            links.kept,
            links.promised,
        )
        links.settle_spellings(result.used)
        return result
