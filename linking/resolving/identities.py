"""Which record each of a plan's claims is, and how sure that is."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from linking.bindings import Bound
from linking.lookup import Finder
from linking.models import Alias
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Cache, Context
from linking.resolving.decisions import Memory
from linking.resolving.remembered import remembered
from linking.rules import matching
from linking.rules.matching import NO_KEY, Cover, Doubt, Match, New, Record, Reference, Subject, Verdict
from linking.values import Values


class Pin(NamedTuple):
    """A record that the caller, or an answer, has given a claim in place of its keys."""

    record: Record
    answer: int | None = None
    by_reference: bool = False  # the row was exported from the record, so a key that differs is an edit


def own_record(claim: Claim) -> New:
    """A new record that is this row's alone."""
    return New(NO_KEY, f"row {claim.number}")


class Identities:
    """What ``identifying.identify`` has found. A claim has no verdict if it is discarded."""

    def __init__(self, context: Context, cache: Cache, pins: Mapping[Claim, Pin]) -> None:
        self.context, self.cache, self.pins = context, cache, pins
        self.finders = {label: self._finder(label) for label in context.keysets}
        self.remembered = remembered(context.keysets)
        self.memories: dict[str, Memory] = {}
        self.verdicts: dict[Claim, Verdict] = {}
        self.bound: dict[Claim, Bound] = {}  # the binding that has placed a claim
        self.answered: dict[tuple[Claim, int], Record] = {}  # where each answer has placed it before
        self.led_to: dict[Claim, dict[Record, int]] = {}  # where a link has led before, with the binding's id
        self.left: dict[Claim, list[Bound]] = {}  # what inputs have left unwritten of a claim, oldest first
        self.withheld: dict[Claim, dict[str, str]] = {}  # fields whose identifying value is another record's
        self.discarded: set[Claim] = set()
        self.pairs: dict[str, set[tuple[Record, Record, int]]] = {}
        self.done: dict[Claim, Any] = {}  # what the links point at that earlier plans have dealt with
        self.references: dict[Claim, Reference] = {}  # where they differ from the claim's own
        self.unsaved: dict[Claim, Reference] = {}  # without the values that name a record yet to be created
        self.new_names: dict[New, str] = {}  # what stands for a new record in its children's keys
        self.links: list[Claim] = []  # the claims of links that are settled in this plan
        self.heeded_links: list[Claim] = []  # those that have a say in what is written
        self.by_entity: dict[str, list[Claim]] = defaultdict(list)

    def finder(self, level: Level) -> Finder:
        return self.finders[level.entity.label]

    def stored(self, level: Level, record: Record) -> Values | None:
        """None for a record that is yet to be created."""
        if type(record) is New:
            return self.cache.foreseen.get((level.entity.label, record))
        return self.finders[level.entity.label].found.records[record]

    def pointer(self, level: Level, record: Record) -> Any:
        """What a column holds that points at the record. A ``New`` stays one until it is written."""
        if level.target is None or type(record) is New:
            return record
        return self.finder(level).found.records[record][level.target]

    def is_exported(self, claim: Claim) -> bool:
        """Whether an export's reference has led the row to its record."""
        return claim in self.pins and self.pins[claim].by_reference

    def record_of(self, claim: Claim) -> Record:
        """None if it is in doubt."""
        verdict = self.verdicts.get(claim)
        return verdict.record if verdict else None

    def reference(self, claim: Claim) -> Reference:
        return self.references.get(claim) or claim.reference or ()

    def askable(self, claim: Claim) -> Reference:
        """Its reference as a question can keep it. Empty if the strongest value names a new record."""
        whole = self.reference(claim)
        part = self.unsaved.get(claim, whole)
        return part if any(part) and matching.strongest(part) == matching.strongest(whole) else ()

    def key_values(self, claim: Claim) -> Values:
        """Its values, with the stored records of the links in its keys."""
        values = dict(claim.values)
        for name, links in claim.key_links():
            verdict = self.verdicts.get(links[0]) if links else None
            if not links:
                values[name] = None
            elif isinstance(verdict, Match) and type(verdict.record) is not New:
                values[name] = self.pointer(links[0].level, verdict.record)
        return values

    def may_mean(self, claim: Claim) -> set[Record]:
        """The records that a link's claim fits, or has led to before."""
        verdict = self.verdicts.get(claim)
        return {*(verdict.candidates if verdict else ()), *self.led_to.get(claim, ())}

    def targets(self, links: Iterable[Claim]) -> set[Any]:
        """What points at the records that these links may mean."""
        return {self.pointer(link.level, record) for link in links for record in self.may_mean(link)}

    def is_unsure(self, claim: Claim) -> bool:
        verdict, earlier = self.verdicts.get(claim), self.led_to.get(claim, ())
        return type(verdict) is not Match or bool(verdict.rivals) or any(r != verdict.record for r in earlier)

    def stays_at(self, claim: Claim, present: Collection[Any]) -> Any:
        """A ``present`` target that fits stays, despite new namesakes and answers for other rows."""
        if not present or not self.is_unsure(claim):
            return None
        level, verdict = claim.level, self.verdicts.get(claim)
        if type(verdict) is Match and self.pointer(level, verdict.record) in present:
            return None
        if level.target is not None:
            return next(
                (p for record in self.may_mean(claim) if (p := self.pointer(level, record)) in present), None
            )
        rivals = verdict.rivals if verdict else ()
        return next((p for p in present if p in rivals or p in self.led_to.get(claim, ())), None)

    def is_certain(self, claim: Claim, record: Record) -> bool:
        """False if only a weak key has found the record, or a row has only an answer about a link to go by.

        Also if another key disagrees with a value that others may have (a shared or a former one), or a
        link in the key may have led to a namesake.
        """
        match = self.verdicts[claim]
        assert isinstance(match, Match)
        if match.vouched or match.key == NO_KEY or (match.by_link and not claim.level.path):
            return match.vouched
        if self.has_unlike_link(claim, match):
            return False
        keys, found = claim.level.keyset, self.finder(claim.level).found
        alias = found.by_alias.get((match.key, self.reference(claim)[match.key] or "", record))
        if not (keys.keys[match.key].shared or alias == Alias.Kind.RENAME) or record not in found.records:
            return not keys.keys[match.key].weak
        pairs = enumerate(zip(self.reference(claim), keys.reference(found.records[record]), strict=True))
        differing = ((n, ours) for n, (ours, theirs) in pairs if ours and theirs and ours != theirs)
        return not keys.keys[match.key].weak and all(
            record in found.holders[n].get(v, ()) for n, v in differing
        )

    def has_unlike_link(self, claim: Claim, match: Match) -> bool:
        """Whether a link in the key that has found the claim's record ``is_unlike`` its own."""
        parts = claim.level.keyset.keys[match.key].fields
        verdicts = (
            self.verdicts.get(links[0]) for name, links in claim.key_links() if links and name in parts
        )
        return any(type(verdict) is Match and verdict.is_unlike for verdict in verdicts)

    def outdated(self, claim: Claim, record: Record) -> tuple[set[str], bool]:
        """The fields in which the claim has only an alias of the record, and whether it is a loser's."""
        by_alias, names = self.finder(claim.level).found.by_alias, set[str]()
        is_losers = claim in self.bound and self.bound[claim].record not in ("", str(record))
        if by_alias and any(reference := self.reference(claim)):
            match = self.verdicts[claim]
            first = (
                match.key if isinstance(match, Match) and match.key >= 0 else matching.strongest(reference)[0]
            )
            for n, key in enumerate(claim.level.keyset.keys):
                kind = by_alias.get((n, reference[n] or "", record))
                if kind == Alias.Kind.MERGE or (kind and n == first and not self.is_exported(claim)):
                    names.update(key.giving(claim.values) or key.fields)
                is_losers |= kind == Alias.Kind.MERGE
        return names, is_losers

    def identifiers(self, claim: Claim) -> dict[str, list[str]]:
        """A claim's values for each identifying key."""
        pairs = zip(claim.level.keyset.keys, self.reference(claim), strict=False)
        given = ((key, value) for key, value in pairs if value and key.identifies)
        return {key.name: key.values(claim.values) if key.further else [value] for key, value in given}

    def doubt_about(self, claim: Claim, candidates: Iterable[Record], reason: str) -> Doubt:
        """A doubt about this very row. A feed's row is known by its id, whatever it says tomorrow."""
        reference = self.reference(claim)
        if self.context.feed and not claim.level.path:
            subject = matching.about_value(*matching.strongest(reference), len(reference))
        else:
            subject = Subject(Cover.ROW, reference)
        return Doubt(subject, frozenset(candidates), reason)

    def _finder(self, label: str) -> Finder:
        context, keys = self.context, self.context.keysets[label]
        return Finder(
            keys,
            context.fields.get(label) or [field.name for field in keys.entity.model._meta.concrete_fields],
            pending=context.pending.get(label),
            visible=context.visible(keys.entity),
            gone=context.gone,
        )
