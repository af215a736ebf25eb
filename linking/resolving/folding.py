"""Several claims about one record, folded into one by the policies."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from linking.resolving import problems
from linking.resolving.claims import Claim
from linking.resolving.identities import Identities
from linking.resolving.plans import NOTHING, Draft
from linking.resolving.rulings import Rulings
from linking.rules.matching import Doubt, New, Record, strongest
from linking.rules.precedence import Ruling
from linking.survivorship import Policies, Policy, Version, consolidate, pick
from linking.values import Values, is_blank


class Folder:
    def __init__(self, identities: Identities, rulings: Rulings) -> None:
        self.identities, self.context, self.rulings = identities, identities.context, rulings

    def fold_rows(self, rows: list[Claim], record: Record, takes: Mapping[str, Claim] = NOTHING) -> Draft:
        """``rows`` are in file order. Released ones are joined by what the rest of their file has said."""
        level = rows[0].level
        rest = self.rulings.meanwhile(level, record).rest
        everyone = sorted([*rows, *rest], key=lambda claim: claim.origin) if rest else rows
        # Those rows' dates and sources are gone, so only a person can rank them.
        policies = Policies() if rest and self.context.policies.columns else self.context.policies
        passed: list[tuple[str, Claim]] = []
        repeated = self._repeated(rows, record)
        offers = {claim: self._offers(claim, record, passed, repeated) for claim in everyone}
        if not policies.default.picks_row:  # the picked row must keep its key
            _drop_contained_values(offers, self.identities.stored(level, record) or {})
        versions = [Version(claim, values, claim.facts or {}) for claim, values in offers.items()]
        if join := self._join_among(rows):
            takes = {**_first_names(offers, policies), **takes}
        draft = self._consolidate(versions, policies, record, takes)._replace(answer=join)
        chosen = _picked(policies, "", versions)
        draft = _with_clearings(draft, chosen, () if policies.default.picks_row else everyone)
        draft = _with_members(draft, versions, policies)
        for name, givers in draft.donors.items():
            if not any(claim.number >= 0 for claim in givers):
                draft.values.pop(name, None)  # the record has it already
        lead = next((claim for claim in chosen if claim.number >= 0), rows[0])
        return draft._replace(
            claims=[lead, *(claim for claim in rows if claim is not lead)],
            notes=[problems.PASSED_OVER(field=name, origin=list(one.origin)) for name, one in passed],
        )

    def _join_among(self, rows: list[Claim]) -> int | None:
        """The answer by which a person has joined some of these rows, which were look-alikes."""
        memory = self.identities.memories.get(rows[0].level.entity.label)
        if not (memory and memory.joined):
            return None
        given = {strongest(self.identities.reference(claim)) for claim in rows if claim.reference}
        answers = [memory.joined[value] for value in given if value in memory.joined]
        return max(answers) if answers and len(given) > 1 else None

    def fold_links(
        self,
        pool: list[Claim],
        record: Record,
        takes: Mapping[str, Claim] = NOTHING,
        asked: Collection[str] = (),
        sides: Iterable[Claim] = (),
    ) -> Draft:
        """For the claims of links, whose keys may be spelt in several ways, and where no blank ever wins.

        No policy decides the fields that a person has been ``asked`` about. ``sides`` give their values.
        """
        policies, keyed = self.context.policies, pool[0].level.keyset.fields
        policies = replace(policies, by_field={**policies.by_field, **dict.fromkeys(asked, Policy())})
        unstored, versions = self.context.unstored_links.intersection(pool), []
        # A policy chooses among the rows that are stored. A person is asked about held ones too.
        given = (name for claim in pool if unstored and claim not in unstored for name in singles(claim))
        closed = {*keyed, *(name for name in given if policies.of(name) != Policy())}
        for claim in pool:
            barred = closed if claim in unstored else keyed
            values = {n: value for n, value in self._offers(claim, record, []).items() if n not in barred}
            origins = (claim.origin, claim.last) if claim.last else (claim.origin,)
            versions += [(origin, Version(claim, values, claim.facts or {})) for origin in origins]
        versions.sort(key=lambda pair: pair[0])
        versions += [(side.origin, Version(side, side.values)) for side in sides]
        names = {name for _, version in versions for name in version.values}
        by_field = replace(policies, by_field={name: policies.of(name) for name in names})
        return self._consolidate([version for _, version in versions], by_field, record, takes)

    def _consolidate(self, versions: list[Version], policies: Policies, record: Record, takes: Any) -> Draft:
        claims: list[Any] = list(dict.fromkeys(version.origin for version in versions))
        entity, stored = claims[0].level.entity, self.identities.stored(claims[0].level, record)

        def compare(name: str, value: Any) -> Hashable:
            if entity.get_field(name).is_relation:
                return self._target(value, (stored or {}).get(name))
            return self.context.comparable(entity, name, value)

        survivor = consolidate(versions, policies, compare, takes)
        # Claims that agree on a link, or with a row that is stored, may each say more of its record.
        links = {}
        for name, value in survivor.values.items():
            said = [one for giver in survivor.donors[name] for one in giver.links.get(name, ())]
            if said:
                links[name] = tuple(dict.fromkeys([*value, *said] if is_link(value) else said))
        values = {name: value for name, value in survivor.values.items() if name not in links}
        return Draft(claims, values, links, survivor.donors, survivor.conflicts)

    def _target(self, value: Any, present: Any) -> Hashable:
        if not is_link(value):
            return ("record", value)
        [claim] = value
        verdict = self.identities.verdicts.get(claim)
        if present is not None and (kept := self.identities.stays_at(claim, (present,))) is not None:
            return ("record", kept)
        if verdict is None or isinstance(verdict, Doubt):
            return verdict.subject if verdict else claim.identity
        return ("record", self.identities.pointer(claim.level, verdict.record))

    def _repeated(self, rows: list[Claim], record: Record) -> dict[Any, set[str]]:
        """For each id of a feed's rows, the fields in which one of its rows says as the id did before."""
        repeated: dict[Any, set[str]] = defaultdict(set)
        if self.context.feed and type(record) is not New:
            for row in rows:
                names = (name for name in singles(row) if not self.rulings.is_news(row, record, name))
                repeated[row.reference and row.reference[0]].update(names)
        return repeated

    def _offers(
        self,
        claim: Claim,
        record: Record,
        passed: list[tuple[str, Claim]],
        repeated: Mapping[Any, set[str]] = NOTHING,
    ) -> Values:
        """A claim's single values, but for those that could not be written anyway. It adds to ``passed``."""
        level, offers = claim.level, singles(claim)
        stored = self.identities.stored(level, record)
        for name in self.identities.withheld.get(claim, ()):
            offers.pop(name, None)
        if stored is None or claim.number < 0:
            return offers
        as_before = repeated.get(claim.reference and claim.reference[0], ())
        for name, value in list(offers.items()):
            old, ids = stored.get(name), self.identities
            if name in as_before and len(repeated) > 1:  # each id of a merged record has its own news
                del offers[name]
                continue
            if self._target(value, old) == ("record", old):
                continue
            if is_link(value):
                value = ids.targets(value[:1])
            about, replaces = (claim, record, name, value), not is_blank(old)
            ruling = self.rulings.of(*about, replaces=replaces)
            # A feed remembers one value for an id, and not those of its other rows.
            if name in as_before and self.rulings.has_lost(*about, replaces=replaces):
                ruling = Ruling.PASSED_OVER
            if ruling in (Ruling.PASSED_OVER, Ruling.ONLY_FILLS, Ruling.LEFT):
                del offers[name]
            if ruling == Ruling.PASSED_OVER and name not in level.keyset.fields:
                passed.append((name, claim))
        return offers


def is_link(value: Any) -> bool:
    """Whether a claim's value is the claims of a link, and not a stored pointer."""
    return type(value) is tuple and bool(value) and isinstance(value[0], Claim)


def singles(claim: Claim) -> Values:
    """Its values and to-one links, without the blank ones."""
    to_one = {name: links for name, links in claim.links.items() if links and not links[0].level.many}
    return {name: value for name, value in claim.values.items() if value is not None} | to_one


def _picked(policies: Policies, name: str, versions: list[Version]) -> list[Any]:
    policy = policies.of(name)
    return [v.origin for v in ([pick(versions, policy, policies.sort)] if policy.picks_row else versions)]


def _first_names(offers: Mapping[Claim, Values], policies: Policies) -> dict[str, Claim]:
    """Joined look-alikes differ in names and keys. Unless a policy decides, the first row does."""
    level = next(iter(offers)).level
    names = [name for name, kind in level.entity.lookalikes.items() if kind in ("name", "person")]
    undecided = [name for name in (*names, *level.keyset.fields) if policies.of(name) == Policy()]
    return {name: claim for claim in reversed(list(offers)) for name in undecided if name in offers[claim]}


def _with_clearings(draft: Draft, chosen: list[Claim], others: Iterable[Claim]) -> Draft:
    """A chosen row's cell that clears its field counts only if no other row has a value for it."""
    values, links, donors = dict(draft.values), dict(draft.links), dict(draft.donors)
    given = {*values, *links, *(conflict.field for conflict in draft.open)}.union(*map(singles, others))
    for claim in chosen:
        for name in (claim.values.keys() | claim.links.keys()) - given - singles(claim).keys():
            if name in claim.values:
                values[name] = None
            elif not claim.links[name]:
                links[name] = ()
            else:
                continue
            donors[name] = [*donors.get(name, ()), claim]
    return draft._replace(values=values, links=links, donors=donors)


def _with_members(draft: Draft, versions: list[Version], policies: Policies) -> Draft:
    """The rows' to-many values add up, unless a policy picks one row's."""
    links, donors = dict(draft.links), dict(draft.donors)
    for name, link in draft.claims[0].level.links.items():
        if link.many and (givers := [c for c in _picked(policies, name, versions) if c.links.get(name)]):
            links[name] = tuple(dict.fromkeys(one for claim in givers for one in claim.links[name]))
            donors[name] = givers
    return draft._replace(links=links, donors=donors)


def _drop_contained_values(offers: dict[Claim, Values], stored: Values) -> None:
    """A row that gives one of a person's two addresses agrees with a row or a record that has both."""
    for key in (key for key in next(iter(offers)).level.keys if key.further):
        given = {claim: set(key.values(values)) for claim, values in offers.items()}
        fullest, known = max(given, key=lambda claim: len(given[claim])), set(key.values(stored))
        has_news = not known.issuperset(chain(*given.values()))
        for claim, values in offers.items():
            if not has_news or (claim is not fullest and given[claim] <= given[fullest]):
                for name in key.fields:
                    values.pop(name, None)
