"""From claims and their verdicts to a plan."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from linking.messages import Message
from linking.models import Answer, Question
from linking.resolving import changes, problems
from linking.resolving.changes import Followed, Overwrites
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Cache, Context
from linking.resolving.copies import Copies
from linking.resolving.decisions import BY_LINK, About, Ask
from linking.resolving.folding import Folder
from linking.resolving.identifying import Identities, Pin
from linking.resolving.members import Members
from linking.resolving.plans import NOTHING, STORED, Action, Draft, Plan
from linking.resolving.problems import Problem
from linking.resolving.rulings import Past, Rulings
from linking.rules.matching import NO_KEY, Cover, Doubt, Match, New, Record, Subject, about_value, strongest
from linking.values import Values, is_blank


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
    while True:
        planner = _Planner(Identities(context, cache, good, pins), waiting, past)
        actions = planner.actions(good)
        if not planner.separated:
            break
        pins = {**pins, **planner.separated}  # links among the claims must find the records that they become
    actions += [Action([claim], "rejected", problems=claim.problems) for claim in claims if claim.problems]
    actions.sort(key=lambda action: action.claims[0].number)
    return planner.finish(actions)


class _Planner:
    def __init__(self, identities: Identities, waiting: Collection[Claim], past: Past | None) -> None:
        self.waiting = waiting
        self.is_plain = not (past or identities.context.feed or identities.context.root.on_existing == "skip")
        self.identities, self.context, self.past = identities, identities.context, past
        self.members = Members(identities.finder(self.context.root).found.records)
        self.separated: dict[Claim, Pin] = {}
        self.linked: dict[Claim, Action] = {}
        self.kept: dict[Claim, set[Record]] = defaultdict(set)
        self.promised: dict[Claim, Problem] = {}
        self.coming: set[Record] = set()  # the new records that rows are to create
        self.awaited: dict[Record, Sequence[Ask]] = {}  # those whose rows are held instead
        self.pools: dict[tuple[str, Record], list[Claim]] = defaultdict(list)  # links' claims, by record
        self._followed: dict[tuple[Claim, ...], Followed] = {}
        self._folded: dict[tuple[str, Record], tuple[Draft | None, Sequence[Ask], set[str]]] = {}

    def actions(self, claims: list[Claim]) -> list[Action]:
        ids, rows = self.identities, [claim for claim in claims if not claim.level.path]
        actions, groups = self._group(rows)
        for claim in ids.links:
            if claim.level.path and type(verdict := ids.verdicts.get(claim)) is Match:
                self.pools[claim.level.entity.label, verdict.record].append(claim)
        stored = {
            (self.context.root, record): group for record, group in groups.items() if type(record) is not New
        }
        for (_, record), pool in self.pools.items():
            for claim in pool if type(record) is not New else ():
                stored.setdefault((claim.level, record), []).append(claim)
        self.rulings = Rulings(ids, stored, self.past)
        self.folder = Folder(ids, self.rulings, self._kept)
        for claim in (claim for claim in claims if claim.level.path):
            link = self._link(claim)
            actions.append(link._replace(values=NOTHING, uses=(claim,) if link.outcome in STORED else ()))
        if not self.context.is_self_linked:
            return actions + [
                action for record, group in groups.items() for action in self._decide(record, group)
            ]
        self.coming = {record for record in groups if type(record) is New}
        decided = {record: self._decide(record, group) for record, group in groups.items()}
        self._do_without_the_failed(groups, decided)
        return actions + [action for group in decided.values() for action in group]

    def _group(self, rows: list[Claim]) -> tuple[list[Action], dict[Record, list[Claim]]]:
        """The rows of each record, and the actions for those that go no further."""
        ids, actions, groups = self.identities, [], defaultdict(list)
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
                actions.append(self._hold([row], () if row in self.waiting else self._doubts(row)))
            elif row in ids.pins and not self._is_shown(row.level, verdict.record):
                actions.append(Action([row], "rejected", problems=[Problem("", problems.HIDDEN())]))
            else:
                groups[verdict.record].append(row)
        return actions, groups

    def _copies(self, rows: list[Claim]) -> dict[Claim, Any]:
        ids, copies = self.identities, Copies(self.identities, self.members)
        verdicts = ((row, ids.verdicts.get(row)) for row in rows)
        unclear = [row for row, v in verdicts if v and (v.rivals if type(v) is Match else v.reason != "keys")]  # type: ignore[union-attr]
        keyless = [row for row in rows if not row.reference and row not in ids.bound and row not in ids.pins]
        found = copies.among_candidates(unclear) if not self.context.feed else {}
        return found | copies.of_keyless(keyless)

    def _is_shown(self, level: Level, record: Record) -> bool:
        found = self.identities.finder(level).found
        return type(record) is New or (record in found.records and record not in found.hidden)

    def _do_without_the_failed(
        self, groups: dict[Record, list[Claim]], decided: dict[Record, list[Action]]
    ) -> None:
        """Rows have counted on others to create their parent. Where those will not, decide them again."""
        counting_on = defaultdict(set)
        for record, rows in groups.items():
            for claim in (claim for row in rows for claim in row.below()):
                counting_on[self.identities.record_of(claim)].add(record)
        doubtful = list(self.coming)
        while doubtful:
            record = doubtful.pop()
            if record in self.coming and not any(action.outcome == "created" for action in decided[record]):
                self.coming.remove(record)
                self.awaited[record] = [ask for action in decided[record] for ask in action.asks]
                self._followed.clear()
                for claim in (
                    c for other in counting_on[record] for row in groups[other] for c in row.below()
                ):
                    self.linked.pop(claim, None)
                for other in counting_on[record]:
                    decided[other] = self._decide(other, groups[other])
                    doubtful.append(other)

    # A row's own record

    def _decide(self, record: Record, rows: list[Claim]) -> list[Action]:
        if self.waiting and (held := [row for row in rows if row in self.waiting]):
            rest = [row for row in rows if row not in self.waiting]
            actions = self._decide(record, rest) if rest else []
            if all(action.outcome in ("unchanged", "skipped") for action in actions):
                return [*actions, self._hold(held, (), record)]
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
                return [
                    changes.create(draft, record, self._follow, checks_required=self.context.checks_required)
                ]
        elif (
            len(rows) == 1
            and self.is_plain
            and (uses := changes.agreeing(row, record, stored, self.members, self._follow)) is not None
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
            draft, asks = self._settle(partial(self.folder.fold_rows, rows, record), record)
            if asks or draft.open:
                return [
                    self._hold(rows, asks, record)._replace(draft=draft if self.context.preview else None)
                ]
        if (
            stored is not None
            and self.context.feed
            and (restored := changes.restored_values(level, record, self.rulings))
        ):
            draft = draft._replace(values=restored | draft.values)
        try:
            return [self._change(draft, record, stored, checks_required=self.context.checks_required)]
        except Overwrites as error:
            return self._ask_before_overwriting(record, draft, error.names)

    def _change(
        self, draft: Draft, record: Record, stored: Values | None, *, checks_required: bool
    ) -> Action:
        notes = []
        for claim in draft.claims if self.identities.withheld else ():
            for name, value in self.identities.withheld.get(claim, {}).items():
                if name in draft.values and draft.values[name] != (stored or {}).get(name):
                    notes.append(problems.TAKEN(field=name, noun=claim.level.noun, value=value))
                    draft = draft._replace(values={n: v for n, v in draft.values.items() if n != name})
        if stored is None:
            action = changes.create(draft, record, self._follow, checks_required=checks_required)
        else:
            action = changes.Update(
                draft, record, stored, self.identities, self.rulings, self.members, self._follow
            ).action()
        return action._replace(notes=[*action.notes, *notes]) if notes else action

    def _ask_before_overwriting(self, record: Record, draft: Draft, names: list[str]) -> list[Action]:
        givers = {row for name in names for row in draft.donors.get(name, draft.claims)}
        rows = sorted(draft.claims, key=lambda row: row.number)
        asking, rest = [row for row in rows if row in givers], [row for row in rows if row not in givers]
        if draft.answer:  # released one by one, the rows would undo what a person chose among them
            return [self._hold(rows, [self._overwrite_question(asking[0], record)], record)]
        held = [self._hold([row], [self._overwrite_question(row, record)], record) for row in asking]
        return held + (self._decide(record, rest) if rest else [])

    def _hold(self, claims: Sequence[Claim], asks: Sequence[Ask], record: Record = None) -> Action:
        return Action(claims, "held", record, asks=asks)

    # Conflicts and questions

    def _settle(
        self, fold: Callable[[Mapping[str, Claim]], Draft], record: Record
    ) -> tuple[Draft, list[Ask]]:
        """The folded claims, with what people have said about their conflicts, or the questions."""
        draft = fold(NOTHING)
        if not draft.open:
            return draft, []
        links = (value for conflict in draft.open for value, _ in conflict.options if type(value) is tuple)
        if asks := [ask for [claim] in links for ask in self._doubts(claim)]:
            return draft, asks  # their answers may show that there is no conflict
        ask = self.folder.question(draft, record)
        answer = self.identities.memories[ask.keys.entity.label].answers.get(ask.about)
        if answer is None:
            return draft, [ask]
        if answer.action != Answer.Action.SEPARATE:
            return fold(self.folder.donors(draft, answer.detail["takes"]))._replace(answer=answer.pk), []
        pins = self.folder.separate(draft.claims, record, answer.pk)
        if pins.items() <= self.identities.pins.items():
            return draft, [ask]  # equal claims cannot be kept apart
        self.separated |= pins
        return draft, []

    def _doubts(self, claim: Claim) -> list[Ask]:
        """The question about which record a claim is, or those about the links in its key."""
        verdict = self.identities.verdicts.get(claim)
        if verdict is None:
            return [ask for _, links in claim.key_links() for one in links for ask in self._doubts(one)]
        return [self._ask(claim, verdict)] if type(verdict) is Doubt else []

    def _overwrite_question(self, claim: Claim, record: Record) -> Ask:
        return self._ask(claim, self.identities.doubt_about(claim, [record], "overwrite"))

    def _ask(self, claim: Claim, doubt: Doubt, kind: str = Question.Kind.AMBIGUOUS) -> Ask:
        level, reference = claim.level, self.identities.askable(claim)
        cover = doubt.subject.cover if reference else Cover.ROW
        subject = (
            about_value(*strongest(reference), len(reference))
            if cover == Cover.VALUE
            else Subject(cover, reference)
        )
        detail: dict[str, Any] = (
            {"name": claim.words()} if level.key_links or not claim.values.keys() & level.key_fields else {}
        )
        # Whoever says where a contact works has not said which company a row of that name may overwrite.
        detail |= {BY_LINK: True} if level.path and doubt.reason != "overwrite" else {}
        about = About(subject, claim.content() if cover == Cover.ROW else "")
        values = self.identities.key_values(claim)
        return Ask(level.keyset, about, kind, reference, values, doubt.candidates, doubt.reason, detail)

    # Links

    def _follow(self, links: tuple[Claim, ...], present: Collection[Any]) -> Followed:
        if followed := self._followed.get(links):
            return followed
        if len(links) == 1 and links[0] in self.identities.done and not self.context.preview:
            return Followed([self.identities.done[links[0]]])
        asks: list[Ask] = []
        refused: list[Problem] = []
        pointers, uses, is_alike_for_all = [], [], True
        for claim in links:
            if claim in self.identities.done:
                pointers.append(self.identities.done[claim])
                uses += [claim] if self.context.preview and self._link(claim) else []  # it counts their rows
                continue
            if self._is_unsure(claim):
                is_alike_for_all = False
                if (pointer := self._kept(claim, present)) is not None:
                    records = self.identities.may_mean(claim)
                    self.kept[claim].update(
                        r for r in records if self.identities.pointer(claim.level, r) == pointer
                    )
                    pointers.append(pointer)
                    continue
            action = self._link(claim)
            asks += action.asks
            refused += action.problems
            if action.record is not None:
                pointers.append(self.identities.pointer(claim.level, action.record))
            if action.outcome in STORED:
                uses.append(claim)
        followed = Followed(list(dict.fromkeys(pointers)), tuple(uses), asks, refused)
        if is_alike_for_all:
            self._followed[links] = followed
        return followed

    def _is_unsure(self, claim: Claim) -> bool:
        verdict, earlier = self.identities.verdicts.get(claim), self.identities.led_to.get(claim, ())
        return type(verdict) is not Match or bool(verdict.rivals) or any(r != verdict.record for r in earlier)

    def _kept(self, claim: Claim, present: Collection[Any]) -> Any:
        """A ``present`` target that fits stays, despite new namesakes and answers for other rows."""
        if not present or not self._is_unsure(claim):
            return None
        ids, level, verdict = self.identities, claim.level, self.identities.verdicts.get(claim)
        if type(verdict) is Match and ids.pointer(level, verdict.record) in present:
            return None
        if level.target is not None:
            return next(
                (p for record in ids.may_mean(claim) if (p := ids.pointer(level, record)) in present), None
            )
        candidates = verdict.candidates if type(verdict) is Doubt else verdict.rivals if verdict else ()  # type: ignore[union-attr]
        return next((p for p in present if p in candidates or p in ids.led_to.get(claim, ())), None)

    def _link(self, claim: Claim) -> Action:
        if claim not in self.linked:
            self.linked[claim] = self._decide_link(claim)
        return self.linked[claim]

    def _decide_link(self, claim: Claim) -> Action:
        level, verdict = claim.level, self.identities.verdicts.get(claim)
        if type(verdict) is not Match:
            return self._hold([claim], self._doubts(claim))
        record = verdict.record
        if claim in self.identities.done:
            return Action([claim], "unchanged", record)
        stored = self.identities.stored(level, record)
        pool = self.pools[level.entity.label, record]
        if stored is None and (refusal := self._if_missing(claim, record, pool)):
            if level.keyset is not self.context.root.keyset or record not in self.coming:
                return refusal
            self.promised[claim] = _not_found(claim)
        draft, asks = self._draft_of(claim, record, pool, is_new=stored is None)
        if asks:
            return self._hold([claim], asks, record)
        try:
            action = self._change(draft, record, stored, checks_required=False)
        except Overwrites:
            return self._hold([claim], [self._overwrite_question(claim, record)], record)
        if action.outcome == "created" and record not in self.coming:
            for name in (name for name in level.required if name not in action.values):
                problem = Problem(level.column_of(name), problems.INCOMPLETE(noun=level.noun, field=name))
                return action.rejected([problem])
        return action

    def _if_missing(self, claim: Claim, record: New, pool: list[Claim]) -> Action | None:
        """What becomes of a link whose record does not exist, unless the link is to create it."""
        level, ids, choice = claim.level, self.identities, claim.level.missing
        is_plain = level.keys[0].indexed and not ids.memories[level.entity.label].questions
        if choice == "create" and is_plain and self.context.may("add", level.entity.model):
            return None
        leader = next((other for other in pool if strongest(ids.reference(other)) == record[:2]), claim)
        doubt = Doubt(about_value(*strongest(ids.reference(leader)), len(level.keyset.keys)), frozenset(), "")
        by_id = any(not key.indexed and ids.reference(claim)[n] for n, key in enumerate(level.keyset.keys))
        if record.answer is not None:
            choice = "create"
        elif any(other.level.missing == "create" for other in pool):
            is_asked = About(doubt.subject) in ids.memories[level.entity.label].questions
            choice = "create" if self.context.may("add", level.entity.model) and not is_asked else "hold"
        if choice == "hold":
            return self._hold([claim], [self._ask(leader, doubt, Question.Kind.MISSING)])
        if choice == "create" and not by_id:
            return None
        if level.keyset is self.context.root.keyset and self.awaited.get(record):
            return self._hold([claim], self.awaited[record])  # it comes with the answer to its own rows
        return (
            Action([claim], "skipped")
            if choice == "blank"
            else Action([claim], "rejected", problems=[_not_found(claim)])
        )

    def _draft_of(
        self, claim: Claim, record: Record, pool: list[Claim], *, is_new: bool
    ) -> tuple[Draft, Sequence[Ask]]:
        """What the claim gives, in the words of whichever of the record's claims has won each field."""
        if len(pool) < 2:
            return Draft([claim], claim.values, claim.links), ()
        level = claim.level
        if (key := (level.entity.label, record)) not in self._folded:
            has_more = any(
                (other.values.keys() | other.links.keys()).difference(level.keyset.fields) for other in pool
            )
            fold = partial(self.folder.fold_links, pool, record)
            draft, questions = self._settle(fold, record) if has_more else (None, [])
            self._folded[key] = (draft, questions, {name for other in pool for name in other.keyed()})
        folded, asks, keyed = self._folded[key]
        # Where one claim gives the company's own site, another's social page must not take the field first.
        values = {name: value for name, value in claim.values.items() if name not in keyed - claim.keyed()}
        links = dict(claim.links)
        names = {*values, *links, *(level.required if is_new else ())}
        for other in reversed(pool) if is_new or level.on_existing == "update" else ():
            wanted = names.difference(values) if is_new else other.keyed() & names
            values |= {name: value for name, value in other.values.items() if name in wanted}
        if folded is None:
            return Draft([claim], values, links), asks
        values |= {name: value for name, value in folded.values.items() if name in names}
        links |= {
            name: value for name, value in folded.links.items() if name in names and name in level.links
        }
        donors = {name: givers for name, givers in folded.donors.items() if name in names}
        return Draft([claim], values, links, donors, folded.conflicts, folded.answer), asks

    def finish(self, actions: list[Action]) -> Plan:
        """Each field of a linked record gets the spelling of the first claim whose row is to be stored."""
        del self.folder  # it refers back to the planner, and a cycle would keep the whole chunk in memory
        differing: dict[Claim, list[Message]] = {}
        result = Plan(
            self.context,
            actions,
            self.linked,
            self.identities,
            self.rulings,
            self.members,
            self.kept,
            self.promised,
            differing,
        )
        written: dict[tuple[str, Record], Values] = {}
        if self.context.is_self_linked:
            own = (action for action in actions if action.outcome in STORED)
            written = {(action.level.entity.label, action.record): dict(action.values) for action in own}
        used = result.used_by(action for action in actions if action.outcome in STORED)
        for claim in sorted(used.intersection(self.identities.links), key=lambda claim: claim.number):
            action = self.linked[claim]
            first = written.setdefault((claim.level.entity.label, action.record), {})
            values = {name: first.setdefault(name, value) for name, value in action.values.items()}
            if values != action.values:
                self.linked[claim] = action._replace(values=values)
            if notes := list(self._differences(claim, action, {**(action.stored or {}), **first})):
                differing[claim] = notes
        return result

    def _differences(self, claim: Claim, action: Action, final: Values) -> Iterable[Message]:
        """The cells of a link that the record will not have."""
        level, ids, comparable = claim.level, self.identities, self.context.comparable
        yield from (note for note in action.notes if note.code == "taken")
        for name, value in claim.values.items():
            old = final.get(name)
            if old == value or is_blank(old) or name in ids.withheld.get(claim, ()):
                continue
            if comparable(level.entity, name, old) != comparable(level.entity, name, value):
                column = level.columns[name]
                yield self._differs(level, column, str(value), str(old))
        for name, links in claim.links.items():
            old = final.get(name)
            if (
                links
                and old is not None
                and old not in {ids.pointer(links[0].level, r) for r in ids.may_mean(links[0])}
            ):
                stored = ids.name_of(links[0].level, old)
                yield self._differs(level, level.column_of(name), links[0].words(), stored)

    def _differs(self, level: Level, column: str, value: str, stored: str) -> Message:
        about = {"column": column, "value": value, "noun": level.noun}
        return (
            problems.DIFFERS(**about, stored=stored)
            if self.context.shows(level)
            else problems.UNLIKE(**about)
        )


def _not_found(claim: Claim) -> Problem:
    level = claim.level
    name = next(iter(claim.values), "")
    column = level.columns.get(name) or level.id_column
    value = str(claim.values[name]) if name else claim.words()
    return Problem(column, problems.NOT_FOUND(noun=level.noun, field=name or "id", value=value))
