"""Several claims about one record, folded into one by the policies, and the question if they disagree."""

import json
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from linking.keyset import digest
from linking.models import Question
from linking.resolving import problems
from linking.resolving.claims import Claim
from linking.resolving.decisions import About, Ask
from linking.resolving.identifying import Identities, Pin
from linking.resolving.naming import name_of_target
from linking.resolving.plans import NOTHING, Draft
from linking.resolving.rulings import Rulings
from linking.rules.matching import NO_KEY, Cover, Doubt, New, Record, Reference, Subject, strongest
from linking.rules.precedence import Ruling
from linking.survivorship import Conflict, Policies, Policy, Version, consolidate, pick
from linking.values import Values, is_blank

MOST_ROWS = 100  # that a question lists for one value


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
        policies = self._allowing_for_joins(policies, rows)
        passed: dict[str, None] = {}
        repeated = self._repeated(rows, record)
        offers = {claim: self._offers(claim, record, passed, repeated) for claim in everyone}
        if not policies.default.picks_row:  # the picked row must keep its key
            _drop_contained_values(offers, self.identities.stored(level, record) or {})
        versions = [Version(claim, values, claim.facts or {}) for claim, values in offers.items()]
        draft = self._consolidate(versions, policies, record, takes)
        values, links, donors = draft.values, dict(draft.links), dict(draft.donors)
        chosen = _picked(policies, "", versions)
        # A cell that clears its field counts only if no other row has a value for it.
        given = {*values, *links, *(conflict.field for conflict in draft.open)}
        if not policies.default.picks_row:
            given.update(name for claim in everyone for name in _singles(claim))
        for claim in chosen:
            for name in (claim.values.keys() | claim.links.keys()) - given - _singles(claim).keys():
                if name in claim.values:
                    values[name] = None
                elif not claim.links[name]:
                    links[name] = ()
                else:
                    continue
                donors[name] = [*donors.get(name, ()), claim]
        for name in (name for name, link in level.links.items() if link.many):
            if givers := [claim for claim in _picked(policies, name, versions) if claim.links.get(name)]:
                links[name] = tuple(dict.fromkeys(one for claim in givers for one in claim.links[name]))
                donors[name] = givers
        for name in [
            name for name, givers in donors.items() if not any(claim.number >= 0 for claim in givers)
        ]:
            values.pop(name, None)  # the record has it already
        lead = next((claim for claim in chosen if claim.number >= 0), rows[0])
        claims = [lead, *(claim for claim in rows if claim is not lead)]
        return Draft(
            claims,
            values,
            links,
            donors,
            draft.conflicts,
            notes=[problems.PASSED_OVER(field=name) for name in passed],
        )

    def _allowing_for_joins(self, policies: Policies, rows: list[Claim]) -> Policies:
        """Look-alikes that a person has joined differ in names and keys. The first row's stay."""
        level = rows[0].level
        memory = self.identities.memories.get(level.entity.label)
        if not (memory and memory.joined):
            return policies
        given = {strongest(self.identities.reference(claim)) for claim in rows if claim.reference}
        if len(given) < 2 or memory.joined.isdisjoint(given):
            return policies
        names = [name for name, kind in level.entity.lookalikes.items() if kind in ("name", "person")]
        undecided = (name for name in (*names, *level.keyset.fields) if policies.of(name) == Policy())
        return replace(policies, by_field={**policies.by_field, **dict.fromkeys(undecided, Policy("first"))})

    def fold_links(self, pool: list[Claim], record: Record, takes: Mapping[str, Claim] = NOTHING) -> Draft:
        """For the claims of links, whose keys may be spelt in several ways, and where no blank ever wins."""
        policies, keyed = self.context.policies, pool[0].level.keyset.fields
        versions = []
        for claim in pool:
            values = {n: value for n, value in self._offers(claim, record, {}).items() if n not in keyed}
            origins = (claim.origin, claim.last) if claim.last else (claim.origin,)
            versions += [(origin, Version(claim, values, claim.facts or {})) for origin in origins]
        versions.sort(key=lambda pair: pair[0])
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
        # Claims that agree on a link may each say more of its record.
        links = {
            name: tuple(
                dict.fromkeys(
                    [*value, *(one for giver in survivor.donors[name] for one in giver.links.get(name, ()))]
                )
            )
            for name, value in survivor.values.items()
            if _is_link(value)
        }
        values = {name: value for name, value in survivor.values.items() if name not in links}
        return Draft(claims, values, links, survivor.donors, survivor.conflicts)

    def _target(self, value: Any, present: Any) -> Hashable:
        if not _is_link(value):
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
        for row in rows if self.context.feed and type(record) is not New else ():
            names = (name for name in _singles(row) if not self.rulings.is_news(row, record, name))
            repeated[row.reference and row.reference[0]].update(names)
        return repeated

    def _offers(
        self,
        claim: Claim,
        record: Record,
        passed: dict[str, None],
        repeated: Mapping[Any, set[str]] = NOTHING,
    ) -> Values:
        """A claim's single values, but for those that could not be written anyway. It adds to ``passed``."""
        level, offers = claim.level, _singles(claim)
        stored = self.identities.stored(level, record)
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
            if _is_link(value):
                value = {ids.pointer(level.links[name], one) for one in ids.may_mean(value[0])}
            about, replaces = (claim, record, name, value), not is_blank(old)
            ruling = self.rulings.of(*about, replaces=replaces)
            # A feed remembers one value for an id, and not those of its other rows.
            if name in as_before and self.rulings.has_lost(*about, replaces=replaces):
                ruling = Ruling.PASSED_OVER
            if ruling in (Ruling.PASSED_OVER, Ruling.ONLY_FILLS):
                del offers[name]
            if ruling == Ruling.PASSED_OVER and name not in level.keyset.fields:
                passed[name] = None
        return offers

    def question(self, draft: Draft, record: Record) -> Ask:
        """Every run asks it alike, and so finds its answer."""
        keys, references = draft.claims[0].level.keyset, self.identities
        detail: dict[str, Any] = {"fields": {c.field: self._options(c) for c in draft.open}}
        content: Any = {name: sorted(o["id"] for o in options) for name, options in detail["fields"].items()}
        keyed = [(strongest(references.reference(claim)), claim) for claim in draft.claims if claim.reference]
        reference: Reference = ()
        values: Values = {}
        if keyed:
            (key, value), claim = min(keyed, key=lambda pair: pair[0])
            parts = keys.keys[key].fields
            if any(claim.links.get(name) for name in parts):
                # A linked record may not exist before the answer, so what the cells say stands in for its id.
                spelling = min(self._spelling(other, parts) for (by, _), other in keyed if by == key)
                scope = max(one.scope for one in self.context.keysets.values())
                detail["name"], content = claim.words(parts), [scope, spelling, content]
            else:
                reference = tuple(value if n == key else None for n in range(len(keys.keys)))
                given = references.key_values(claim)
                values = {name: given[name] for name in parts if name in given}
        else:
            first = draft.claims[0]
            detail["name"] = first.words([name for name in first.values if name not in detail["fields"]][:3])
            detail["name"], content = detail["name"] or f"{first.level.noun} {record}", [str(record), content]
        about = About(Subject(Cover.ROWS, reference), digest(json.dumps(content, sort_keys=True)))
        candidates = frozenset(() if type(record) is New else [record])
        of_links = bool(draft.claims[0].level.path)
        return Ask(keys, about, Question.Kind.CONFLICT, reference, values, candidates, "", detail, of_links)

    def donors(self, draft: Draft, chosen: Mapping[str, str]) -> dict[str, Claim]:
        """The claims that have the values which a person once chose."""
        return {
            conflict.field: claims[0]
            for conflict in draft.open
            for value, claims in conflict.options
            if self._option_id(claims[0], conflict.field, value) == chosen.get(conflict.field)
        }

    def separate(self, claims: Sequence[Claim], record: Record, answer: int) -> dict[Claim, Pin]:
        """Each different claim becomes a record. The one most like the stored record keeps it."""
        level, alike = claims[0].level, defaultdict(list)
        for claim in claims:
            alike[claim.bound_under()].append(claim)
        stored = self.identities.stored(level, record) or {}
        likeness = {
            n: sum(stored.get(f) == v for f, v in part[0].values.items()) for n, part in alike.items()
        }
        is_free = stored and not self.rulings.meanwhile(level, record).rest
        keeper = max(likeness, key=likeness.__getitem__) if is_free else None
        return {
            claim: Pin(record if name == keeper else New(NO_KEY, name, answer), answer)
            for name, part in alike.items()
            for claim in part
        }

    def _spelling(self, claim: Claim, names: Sequence[str]) -> list[str]:
        given = _singles(claim)
        return [self._option_id(claim, name, given[name]) for name in names if name in given]

    def _options(self, conflict: Conflict) -> list[dict[str, Any]]:
        files = self.context.files
        return [
            {
                "id": self._option_id(claims[0], conflict.field, value),
                "value": shown(self.identities, claims[0], conflict.field, value),
                "rows": [
                    [files.get(c.origin[0], ""), c.origin[1]] for c in dict.fromkeys(claims[:MOST_ROWS])
                ],
            }
            for value, claims in conflict.options
        ]

    def _option_id(self, claim: Claim, name: str, value: Any) -> str:
        if _is_link(value):
            return claim.level.keyset.digest_of(value[0].name)
        comparable = self.context.comparable(claim.level.entity, name, value)
        return claim.level.keyset.digest_of(json.dumps(comparable, default=str))


def shown(identities: Identities, claim: Claim, name: str, value: Any) -> str:
    """One of a conflict's values, in words."""
    if _is_link(value):
        return str(value[0].words([*value[0].level.key_links, *value[0].values]))
    link = claim.level.links.get(name)
    return name_of_target(identities, link, value) if link else str(value)


def _is_link(value: Any) -> bool:
    return type(value) is tuple and bool(value) and isinstance(value[0], Claim)


def _singles(claim: Claim) -> Values:
    """Its values and to-one links, without the blank ones."""
    to_one = {name: links for name, links in claim.links.items() if links and not links[0].level.many}
    return {name: value for name, value in claim.values.items() if value is not None} | to_one


def _picked(policies: Policies, name: str, versions: list[Version]) -> list[Any]:
    policy = policies.of(name)
    return [v.origin for v in ([pick(versions, policy, policies.sort)] if policy.picks_row else versions)]


def _drop_contained_values(offers: dict[Claim, Values], stored: Values) -> None:
    """A row that gives one of a person's two addresses agrees with a row or a record that has both."""
    for key in (key for key in next(iter(offers)).level.keys if key.further):
        given = {claim: set(key.values(values)) for claim, values in offers.items()}
        fullest, known = max(given, key=lambda claim: len(given[claim])), set(key.values(stored))
        for claim, values in offers.items():
            if given[claim] <= known or (claim is not fullest and given[claim] <= given[fullest]):
                for name in key.fields:
                    values.pop(name, None)
