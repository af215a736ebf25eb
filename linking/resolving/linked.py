"""The part of a plan that is about links: where each leads, and what it creates or fills there."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from linking import aliases
from linking.keys import Key
from linking.messages import msg
from linking.models import Question
from linking.resolving import changes, problems
from linking.resolving.changes import Followed, Overwrites
from linking.resolving.claims import Claim
from linking.resolving.decisions import About, Ask
from linking.resolving.differences import changed_json
from linking.resolving.doubts import Asking
from linking.resolving.members import Members
from linking.resolving.own_rows import OwnRows
from linking.resolving.plans import NOTHING, STORED, Action, Draft, Place, held
from linking.resolving.problems import Problem
from linking.rules.matching import Doubt, Match, New, Record, about_value, strongest
from linking.values import Values, verbose_name


class LinkPlanner:
    """``pools`` are the claims of links, by entity and record."""

    def __init__(
        self, asking: Asking, members: Members, pools: Mapping[Place, list[Claim]], own: OwnRows
    ) -> None:
        self.asking, self.members, self.pools, self.own = asking, members, pools, own
        self.folder, self.rulings = asking.folder, asking.folder.rulings
        self.identities, self.context = asking.identities, asking.identities.context
        self.linked: dict[Claim, Action] = {}
        self.kept: dict[Claim, set[Record]] = defaultdict(set)
        self.promised: dict[Claim, Problem] = {}
        self.coming: set[Record] = set()  # the new records that rows are to create
        self.awaited: dict[Record, Sequence[Ask]] = {}  # those whose rows are held instead
        self._followed: dict[tuple[Claim, ...], Followed] = {}
        self._folded: dict[Place, tuple[Draft | None, Sequence[Ask], set[str]]] = {}

    def follow(self, links: tuple[Claim, ...], present: Collection[Any]) -> Followed:
        if followed := self._followed.get(links):
            return followed
        asks: list[Ask] = []
        refused: list[Problem] = []
        pointers, uses, is_alike_for_all = [], [], True
        for claim in links:
            if claim in self.identities.done:
                pointers.append(self.identities.done[claim])
                uses.append(claim)
                continue
            if self.identities.is_unsure(claim):
                is_alike_for_all = False
                if (pointer := self.identities.stays_at(claim, present)) is not None:
                    records = self.identities.may_mean(claim)
                    self.kept[claim].update(
                        r for r in records if self.identities.pointer(claim.level, r) == pointer
                    )
                    pointers.append(pointer)
                    continue
            action = self.action(claim)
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

    def action(self, claim: Claim) -> Action:
        if claim not in self.linked:
            self.linked[claim] = self._decide_link(claim)
        return self.linked[claim]

    def _decide_link(self, claim: Claim) -> Action:
        level, verdict = claim.level, self.identities.verdicts.get(claim)
        if type(verdict) is not Match:
            return held([claim], self.asking.doubts(claim))
        record = verdict.record
        stored = self.identities.stored(level, record)
        pool = self.pools[level.entity.label, record]
        if stored is None and (refusal := self._if_missing(claim, record, pool)):
            if level.keyset is not self.context.root.keyset or record not in self.coming:
                return refusal
            self.promised[claim] = _not_found(claim)
        draft, asks = self._draft_of(claim, record, pool, is_new=stored is None)
        if level.keyset is self.context.root.keyset and not self.context.root.path:
            draft = self.own.leave_to_rows(draft, record, stored)
            asks = asks if draft.open else ()
        if asks:
            return held([claim], asks, record)
        try:
            action = self.change(draft, record, stored, checks_required=False)
        except Overwrites:
            return held([claim], [self.asking.overwrite(claim, record)], record)
        if action.outcome == "created" and record not in self.coming:
            for name in (name for name in level.required if name not in action.values):
                message = problems.INCOMPLETE(noun=level.noun, field=verbose_name(level.model, name))
                problem = Problem(level.column_of(name), message)
                return action.rejected([problem])
        return self.without_late_fills(action) if self.identities.led_to or self.identities.bound else action

    def _if_missing(self, claim: Claim, record: New, pool: list[Claim]) -> Action | None:
        """What becomes of a link whose record does not exist, unless the link is to create it."""
        level, ids, choice = claim.level, self.identities, claim.level.missing
        is_plain = level.keys[0].indexed and not ids.memories[level.entity.label].questions
        if choice == "create" and is_plain and self.context.may("add", level.entity.model):
            return None
        leader = next((other for other in pool if strongest(ids.reference(other)) == record[:2]), claim)
        doubt = Doubt(about_value(*strongest(ids.reference(leader)), len(level.keyset.keys)), frozenset(), "")
        if record.answer is not None:
            choice = "create"
        elif any(other.level.missing == "create" for other in pool):
            is_asked = About(doubt.subject) in ids.memories[level.entity.label].questions
            choice = "create" if self.context.may("add", level.entity.model) and not is_asked else "hold"
        if choice == "hold":
            return held([claim], [self.asking.question(leader, doubt, Question.Kind.MISSING)])
        if choice == "create" and self._may_create(claim, pool):
            return None
        if level.keyset is self.context.root.keyset and self.awaited.get(record):
            return held([claim], self.awaited[record])  # it comes with the answer to its own rows
        return (
            Action([claim], "skipped")
            if choice == "blank"
            else Action([claim], "rejected", problems=[_not_found(claim)])
        )

    def _may_create(self, claim: Claim, pool: list[Claim]) -> bool:
        """An id names a record that exists. A feed's id may also name one that another link creates."""
        ids = self._ids_given(claim)
        if ids and all(key.is_feed_id for key in ids):
            return not all(map(self._ids_given, pool))
        return not ids

    def _ids_given(self, claim: Claim) -> list[Key]:
        pairs = zip(claim.level.keyset.keys, self.identities.reference(claim), strict=True)
        ids = [key for key, value in pairs if value and not key.indexed]
        return [key for key in ids if key.is_feed_id] if claim.level.gives_code else ids

    def _draft_of(
        self, claim: Claim, record: Record, pool: list[Claim], *, is_new: bool
    ) -> tuple[Draft, Sequence[Ask]]:
        """What the claim gives, in the words of whichever of the record's claims has won each field."""
        if len(pool) < 2 and not self.context.answers:
            return Draft([claim], claim.values, claim.links), ()
        level = claim.level
        if (key := (level.entity.label, record)) not in self._folded:
            draft, questions = self.asking.settle_links(pool, record)
            self._folded[key] = (draft, questions, {name for other in pool for name in other.keyed()})
        folded, asks, keyed = self._folded[key]
        # Where one claim gives the company's own site, another's social page must not take the field first.
        values = {name: value for name, value in claim.values.items() if name not in keyed - claim.keyed()}
        links = dict(claim.links)
        names = {*values, *links, *(level.required if is_new else ())}
        if is_new or level.on_existing == "update":
            for other in reversed(pool):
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

    def create(self, draft: Draft, record: Record, *, checks_required: bool) -> Action:
        """The action for a record that does not exist yet."""
        level, values, done = draft.claims[0].level, draft.values.copy(), self.identities.done
        if None in values.values():
            values = {name: value for name, value in values.items() if value is not None}
        added: Any = NOTHING
        uses: tuple[Claim, ...] = ()
        asks: list[Ask] = []
        for name, links in draft.links.items():
            if len(links) == 1 and links[0] in done and not links[0].level.many:
                values[name], uses = done[links[0]], uses + links
                continue
            pointers, used, asked, refused = self.follow(links, ())
            if refused:
                return Action(draft.claims, "rejected", problems=refused)
            asks += asked
            uses += used
            if pointers and links[0].level.many:
                added = {**added, name: pointers} if added else {name: pointers}
            elif pointers:
                values[name] = pointers[0]
        if asks:
            return held(draft.claims, asks, record)
        if level.required and checks_required:
            lacking = [name for name in level.required if name not in values and name not in level.omitted]
            if lacking:
                return Action(draft.claims, "rejected", problems=[changes.blank(level, n) for n in lacking])
        whole = draft if draft.donors else None
        return Action(draft.claims, "created", record, None, values, added, uses, NOTHING, whole)

    def agreeing(self, claim: Claim, record: Record, stored: Values) -> tuple[Claim, ...] | None:
        """The links that a claim follows, if its record has all that it says. Most of a rerun ends here."""
        level, done = claim.level, self.identities.done.get
        if not claim.values.items() <= stored.items() or (
            level.json_fields and changed_json(level, claim.values, stored)
        ):
            return None
        uses: tuple[Claim, ...] = ()
        for name, links in claim.links.items():
            link = level.links[name]
            present = self.members.of(link)[record] if link.many else {stored[name]}
            if set(map(done, links, links)) == present:
                uses += links
                continue
            pointers, used, asks, refused = self.follow(links, present)
            if asks or refused or set(pointers) != present:
                return None
            uses += used
        return uses

    def change(self, draft: Draft, record: Record, stored: Values | None, *, checks_required: bool) -> Action:
        notes = []
        if self.identities.withheld:
            for claim in draft.claims:
                for name, value in self.identities.withheld.get(claim, {}).items():
                    if claim.values.get(name) in (None, (stored or {}).get(name)):
                        continue
                    about = {"field": verbose_name(claim.level.model, name), "origin": list(claim.origin)}
                    notes.append(problems.TAKEN(**about, noun=claim.level.noun, value=value))
                    if name not in draft.donors:  # or another row gives it
                        draft = draft._replace(values={n: v for n, v in draft.values.items() if n != name})
        if stored is None:
            action = self.create(draft, record, checks_required=checks_required)
        else:
            action = changes.Update(
                draft, record, stored, self.identities, self.rulings, self.members, self.follow
            ).action()
        return action._replace(notes=[*action.notes, *notes]) if notes else action

    def with_conflicts(self, action: Action) -> Action:
        """A held row asks at once about its disputed links, while the rest of its file is there.

        A doubt may hide their conflict. Its answer must release all sides, or the first would win unasked.
        """
        if not (action.outcome == "held" and action.asks):
            return action
        ids, disputed, is_release = self.identities, self.context.disputed_links, self.rulings.is_release

        def is_on_file(ask: Ask) -> bool:  # a released row lacks the rivals that made its link disputed
            return is_release and ask.about in ids.memories[ask.keys.entity.label].questions

        below = dict.fromkeys(c for row in action.claims for c in row.below() if c not in ids.done)
        found = (c for c in below if is_release or c in disputed or type(ids.verdicts.get(c)) is Match)
        asks = (
            ask
            for claim in found
            for ask in self.action(claim).asks
            if ask.is_between_links or claim in disputed or is_on_file(ask)
        )
        return action._replace(asks=list(dict.fromkeys([*action.asks, *asks])))

    def without_late_fills(self, action: Action) -> Action:
        """For claims that were stored before. A merge may make a link agree that they did not write then.

        Followed now, it would fill its record's blanks, and the same file would change something.
        """
        late = [claim for claim in action.uses if action.stored and self._agrees_since_merge(action, claim)]
        return action._replace(uses=[claim for claim in action.uses if claim not in late]) if late else action

    def _agrees_since_merge(self, action: Action, claim: Claim) -> bool:
        ids, link, name = self.identities, self.linked.get(claim), claim.level.relation.name
        if self.rulings.is_release or not link or link.outcome != "updated":
            return False
        # A row's binding does not cover the further cells of its links, so those may be news.
        if not action.level.path and claim.wording != claim.identity and claim not in ids.led_to:
            return False
        givers = (one for one in action.claims if claim in one.links.get(name, ()))
        if not all(one in ids.bound or action.record in ids.led_to.get(one, ()) for one in givers):
            return False
        return name not in {**action.values, **action.added} and (
            name in self.rulings.choices(action.level, action.record)
            or len(aliases.family(claim.level.entity, [link.record])) > 1
        )

    def settle_spellings(self, used: set[Claim]) -> None:
        """Each field of a linked record gets the spelling of the first ``used`` claim."""
        written: dict[Place, Values] = defaultdict(dict)
        for claim in sorted(used.intersection(self.identities.links), key=lambda claim: claim.number):
            action = self.linked[claim]
            first = written[action.place]
            values = {name: first.setdefault(name, value) for name, value in action.values.items()}
            if values != action.values:
                self.linked[claim] = action._replace(values=values)

    def forget(self, claims: Iterable[Claim]) -> None:
        """They are to be decided again."""
        self._followed.clear()
        for claim in claims:
            self.linked.pop(claim, None)


def _not_found(claim: Claim) -> Problem:
    level = claim.level
    key, value = strongest(claim.reference or ())
    if level.keyset.keys[key].is_feed_id or not claim.values:
        given = value if level.keyset.keys[key].is_feed_id else claim.words()
        return Problem(level.id_column, problems.NOT_FOUND(noun=level.noun, field=msg("id"), value=given))
    name = next(iter(claim.values))
    cause = problems.NOT_FOUND(
        noun=level.noun, field=verbose_name(level.model, name), value=str(claim.values[name])
    )
    return Problem(level.columns.get(name) or level.id_column, cause)
