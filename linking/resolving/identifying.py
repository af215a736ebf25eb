"""Which record each claim is: by what was decided about it, and else by its keys."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from linking.keyset import digest
from linking.lookup import UNHELD, Finder
from linking.models import Question
from linking.resolving import placing
from linking.resolving.claims import Claim, by_depth, by_level, references_with
from linking.resolving.context import Cache, Context
from linking.resolving.decisions import BY_LINK, About, Memory
from linking.resolving.identities import Identities, Pin
from linking.rules import matching
from linking.rules.graphs import Clusters
from linking.rules.matching import Cover, Doubt, Match, New, Reference, Subject, Verdict
from linking.values import is_blank

BY_PARENT = "parent"  # the reason of a doubt that is about a link in the claim's key
MOST_PARENTS = 50  # namesakes, below each of which a claim's record is looked for


def identify(
    context: Context, cache: Cache, claims: Sequence[Claim], pins: Mapping[Claim, Pin]
) -> Identities:
    """Give ``claims``, and all that their links say, a verdict. It only reads."""
    ids = Identities(context, cache, pins)
    rows = [claim for claim in claims if not claim.level.path]
    ids.links = placing.gather_links(ids, claims, rows)
    ids.heeded_links = [claim for claim in ids.links if claim not in context.unheeded_links]
    ids.by_entity[context.root.entity.label] = rows
    for claim in ids.links:
        ids.by_entity[claim.level.entity.label].append(claim)
    for label in context.matching_order:
        _identify(ids, ids.finders[label], ids.by_entity[label])
    return ids


def _identify(ids: Identities, finder: Finder, claims: list[Claim]) -> None:
    if ids.context.ids_are_new and finder.keys is ids.context.root.keyset:
        finder.found.holders[0].update(
            dict.fromkeys([c.reference[0] or "" for c in claims if c.reference], UNHELD)
        )
    placing.read_bindings(ids, finder, claims)
    placing.note_parted_links(ids)
    if ids.discarded:
        claims = [claim for claim in claims if claim not in ids.discarded]
    fixed = {claim for claim in claims if claim in ids.verdicts} if ids.verdicts else set()
    layers = by_depth(finder.keys, claims)
    for depth in range(len(layers)):  # a child's key needs its parent's record
        _settle(ids, finder, layers[: depth + 1], fixed)
    # Only when a link is first settled, since a later chunk would find the blanks that others have filled.
    for claim in chain(*layers) if ids.context.has_weak_key_links else ():
        match = ids.verdicts.get(claim)
        if claim.level.path and claim not in fixed and type(match) is Match and _is_unlike(ids, claim, match):
            ids.verdicts[claim] = match._replace(is_unlike=True)


def _is_unlike(ids: Identities, link: Claim, match: Match) -> bool:
    """Whether a link's record may be a namesake's, though no other record fits."""
    level, comparable = link.level, ids.context.comparable
    if type(match.record) is New or match.vouched or match.rivals or match.by_link:
        return False
    stored = ids.finder(level).found.records[match.record]
    names = link.values.keys() - level.keyset.fields if level.keyset.keys[match.key].weak else ()
    return ids.has_unlike_link(link, match) or any(
        comparable(level.entity, name, link.values[name]) != comparable(level.entity, name, stored[name])
        for name in names
        if not is_blank(stored[name])
    )


def _settle(ids: Identities, finder: Finder, layers: list[list[Claim]], fixed: set[Claim]) -> None:
    label, claims = finder.entity.label, list(chain(*layers))
    references = _with_links(ids, finder, claims)
    if any(key.further for key in finder.keys.keys):
        _join_further_values(ids, finder, references)
    distinct = set(references.values())
    askable = {ids.unsaved.get(claim, r) for claim, r in references.items()} if ids.unsaved else distinct
    is_needed = claims and ids.remembered[label].questions
    memory = ids.memories[label] = Memory(finder, (askable or {()}) if is_needed else ())
    holdings = finder.holdings(distinct)
    placed = [(references.pop(claim), ids.record_of(claim)) for claim in fixed & references.keys()]
    decisions = memory.decisions
    if decisions:
        for claim in ids.unsaved.keys() & references.keys():
            if decision := decisions.get(Subject(Cover.REFERENCE, ids.askable(claim))):
                decisions[Subject(Cover.REFERENCE, references[claim])] = decision
    settlement = matching.settle(references.values(), holdings, decisions, placed if references else ())
    ids.pairs[label], verdicts = settlement.pairs, settlement.verdicts
    ids.verdicts.update(zip(references, map(verdicts.__getitem__, references.values()), strict=True))
    unclear = {r for r, verdict in verdicts.items() if isinstance(verdict, Doubt) or verdict.rivals}
    if unclear:
        for claim in [claim for claim, r in references.items() if r in unclear]:
            ids.verdicts[claim] = _reconsider(ids, claim, ids.verdicts[claim], memory)
    for some in chain.from_iterable(map(by_level, layers)):
        _look_below(ids, finder, [claim for claim in some if claim not in fixed], references)


def _look_below(ids: Identities, finder: Finder, claims: list[Claim], settled: Collection[Claim]) -> None:
    """Where a link in a key may mean several records, the claim may mean a child of each."""
    names = claims[0].level.key_links if claims else ()
    cells = {cell for name in names for cell in {claim.links.get(name) for claim in claims} if cell}
    if not (unsure := {link for link, *_ in cells if ids.is_unsure(link)}):
        return
    parents = {link: _parents(ids, link) for link, *_ in cells}
    ways = {}
    for claim in claims:
        n, value = matching.strongest(reference := claim.reference or ())
        is_new_id = n in finder.feeds and not (claim.level.path or finder.found.holders[n].get(value))
        if is_new_id and any(reference[1:]):  # it is matched by its keys
            n = matching.strongest((None, *reference[1:]))[0]
        fields = claim.level.keyset.keys[n].fields
        if any(some[0] in unsure for name, some in claim.key_links() if some and name in fields):
            ways[claim] = {(n, v) for r in claim.references_below(parents.__getitem__) if (v := r[n])}
    holders = finder.found.holders
    finder.look_up(list({(n, v) for found in ways.values() for n, v in found if v not in holders[n]}))
    for claim, found in ways.items():
        fitting = frozenset(pk for n, v in found for pk in holders[n][v]).difference(finder.found.hidden)
        verdict = ids.verdicts[claim] if claim in settled else None
        if type(verdict) is Match:
            verdict = verdict._replace(rivals=verdict.rivals | fitting - {verdict.record})
        elif type(verdict) is Doubt:
            verdict = verdict._replace(candidates=verdict.candidates | fitting)
        else:
            verdict = Doubt(Subject(Cover.ROW, (claim.identity,)), fitting, BY_PARENT)
        ids.verdicts[claim] = verdict


def _parents(ids: Identities, link: Claim) -> list[Any]:
    """What points at each stored record that a link may mean."""
    verdict = ids.verdicts.get(link)
    is_few = verdict is None or len(verdict.rivals) <= MOST_PARENTS
    records = ids.may_mean(link) if is_few else ids.led_to.get(link, ())
    return [ids.pointer(link.level, record) for record in records if type(record) is not New]


def _reconsider(ids: Identities, claim: Claim, verdict: Verdict, memory: Memory) -> Verdict:
    """Where several records fit, what is decided of one row or link says nothing of another row."""
    if claim.level.path:
        return verdict
    if isinstance(verdict, Match):
        is_several = not verdict.vouched
    else:
        question: Question | None = memory.questions.get(About(verdict.subject))
        is_links = question is not None and question.reason == "several" and BY_LINK in question.detail
        is_several = verdict.reason == "several" or is_links
    return ids.doubt_about(claim, verdict.candidates, "several") if is_several else verdict


def _with_links(ids: Identities, finder: Finder, claims: list[Claim]) -> dict[Claim, Reference]:
    """The references of the claims that have one, with the records of the links in their keys."""
    references = {claim: claim.reference for claim in claims if claim.reference}
    for some in by_level(claims):
        wholes = references_with(some, partial(_target, ids))
        parts = references_with(some, partial(_target, ids, stored_only=True)) if ids.new_names else wholes
        for claim, whole, part in zip(some, wholes, parts, strict=True):
            if None in whole and whole[matching.strongest(references[claim])[0]] is None:
                del references[claim]
                continue
            ids.references[claim] = references[claim] = whole
            if part != whole:
                ids.unsaved[claim] = part
                for key, value in enumerate(whole):
                    if value is not None and value != part[key]:  # no stored record points at a new one
                        finder.found.holders[key][value] = set()
    return references


def _target(ids: Identities, link: Claim, stored_only: bool = False) -> Any:
    """What stands for a link's record in a key. None if that is in doubt."""
    if type(match := ids.verdicts.get(link)) is not Match:
        return None
    if type(match.record) is not New:
        return ids.pointer(link.level, match.record)
    return None if stored_only else _name(ids, match.record)


def _name(ids: Identities, record: New) -> str:
    if record not in ids.new_names:
        ids.new_names[record] = f"new {digest(repr(record))}"
    return ids.new_names[record]


def _join_further_values(ids: Identities, finder: Finder, references: dict[Claim, Reference]) -> None:
    """Of a key's several values, a reference keeps one: a stored one, or one that its likes share."""
    for n, key in enumerate(finder.keys.keys):
        given = [(claim, key.values(claim.values)) for claim, r in references.items() if key.further and r[n]]
        finder.look_up([(n, value) for value in {value for _, values in given for value in values}])
        holders, clusters = finder.found.holders[n], Clusters()
        clusters.add_all(
            (node, v) for node, (_, values) in enumerate(given) for v in values if not holders[v]
        )
        joined, shared = clusters.find(), dict[int, str]()
        for node, (claim, values) in enumerate(given):
            cluster = joined.get(node, [node])
            if cluster[0] not in shared:
                shared[cluster[0]] = min((not holders[v], v) for one in cluster for v in given[one][1])[1]
            value = next((value for value in values if holders[value]), shared[cluster[0]])
            ids.references[claim] = references[claim] = (
                *references[claim][:n],
                value,
                *references[claim][n + 1 :],
            )
