"""Which record each claim is: by what was decided about it, and else by its keys."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from linking import bindings
from linking.bindings import Bound
from linking.keyset import digest
from linking.lookup import UNHELD, Finder
from linking.models import Alias, Binding, Question
from linking.resolving.claims import Claim, Level, by_depth, by_level, references_with
from linking.resolving.context import Cache, Context
from linking.resolving.decisions import BY_LINK, About, Memory
from linking.resolving.remembered import remembered
from linking.rules import matching
from linking.rules.graphs import Clusters
from linking.rules.matching import NO_KEY, Cover, Doubt, Match, New, Record, Reference, Subject, Verdict
from linking.values import Values

Kind = Binding.Kind
BY_PARENT = "parent"  # the reason of a doubt that is about a link in the claim's key
MOST_PARENTS = 50  # namesakes, below each of which a claim's record is looked for


class Pin(NamedTuple):
    """A record that the caller, or an answer, has given a claim in place of its keys."""

    record: Record
    answer: int | None = None
    by_reference: bool = False  # the row was exported from the record, so a key that differs is an edit


def own_record(claim: Claim) -> New:
    """A new record that is this row's alone."""
    return New(NO_KEY, f"row {claim.number}")


class Identities:
    """Gives ``claims``, and all that their links say, a verdict. It only reads.

    A claim has none if it is discarded.
    """

    def __init__(
        self, context: Context, cache: Cache, claims: Sequence[Claim], pins: Mapping[Claim, Pin]
    ) -> None:
        self.context, self.cache, self.pins = context, cache, pins
        self.finders = {label: self._finder(label) for label in context.keysets}
        self.remembered = remembered(context.keysets)
        self.memories: dict[str, Memory] = {}
        self.verdicts: dict[Claim, Verdict] = {}
        self.bound: dict[Claim, Bound] = {}  # the binding that has placed a claim
        self.led_to: dict[Claim, dict[Record, int]] = {}  # where a link has led before, with the binding's id
        self.left: dict[Claim, list[Bound]] = {}  # what inputs have left unwritten of a link, oldest first
        self.withheld: dict[Claim, dict[str, str]] = {}  # fields whose identifying value is another record's
        self.discarded: set[Claim] = set()
        self.pairs: dict[str, set[tuple[Record, Record, int]]] = {}
        self.done: dict[Claim, Any] = {}  # what the links point at that earlier plans have dealt with
        self._references: dict[Claim, Reference] = {}  # where they differ from the claim's own
        self._unsaved: dict[Claim, Reference] = {}  # without the values that name a record yet to be created
        self._names: dict[New, str] = {}

        rows = [claim for claim in claims if not claim.level.path]
        self.links = self._gather(claims, rows)
        self.heeded_links = [claim for claim in self.links if claim not in context.discarded_links]
        self.by_entity = defaultdict(list, {context.root.entity.label: rows})
        for claim in self.links:
            self.by_entity[claim.level.entity.label].append(claim)
        for label in context.matching_order:
            self._identify(self.finders[label], self.by_entity[label])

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
        return self._references.get(claim) or claim.reference or ()

    def askable(self, claim: Claim) -> Reference:
        """Its reference as a question can keep it. Empty if the strongest value names a new record."""
        whole = self.reference(claim)
        part = self._unsaved.get(claim, whole)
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
        """False if only a weak key has found the record.

        Also if another key disagrees with a value that others may have: a shared or a former one.
        """
        match = self.verdicts[claim]
        assert isinstance(match, Match)
        if match.vouched or match.key == NO_KEY:
            return match.vouched
        keys, found = claim.level.keyset, self.finder(claim.level).found
        alias = found.by_alias.get((match.key, self.reference(claim)[match.key] or "", record))
        if not (keys.keys[match.key].shared or alias == Alias.Kind.RENAME) or record not in found.records:
            return not keys.keys[match.key].weak
        pairs = enumerate(zip(self.reference(claim), keys.reference(found.records[record]), strict=True))
        differing = ((n, ours) for n, (ours, theirs) in pairs if ours and theirs and ours != theirs)
        return not keys.keys[match.key].weak and all(
            record in found.holders[n].get(v, ()) for n, v in differing
        )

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

    def _finder(self, label: str) -> Finder:
        context, keys = self.context, self.context.keysets[label]
        return Finder(
            keys,
            context.fields.get(label) or [field.name for field in keys.entity.model._meta.concrete_fields],
            pending=context.pending.get(label),
            visible=context.visible(keys.entity),
            gone=context.gone,
        )

    def _gather(self, claims: Sequence[Claim], rows: list[Claim]) -> list[Claim]:
        """The claims of links that are not done yet, with all that must be settled along with them."""
        cells = {links for row in rows for links in row.links.values()}
        named = {claim for claim in claims if claim.level.path}.union(*cells)
        self._recall(named)
        done = self.verdicts.keys() & self.cache.done
        self.done = {claim: self.pointer(claim.level, self.verdicts[claim].record) for claim in done}
        waiting = named - done
        waiting |= self.cache.with_groups(rows) if self.context.is_self_linked else set()
        gathered: set[Claim] = set()
        while waiting:
            gathered |= waiting
            self._recall(waiting - named)
            below = {one for claim in waiting for links in claim.links.values() for one in links}
            waiting = (below | self.cache.with_groups(waiting)) - gathered
        return sorted(gathered.difference(rows), key=lambda claim: claim.number)

    def _recall(self, claims: Collection[Claim]) -> None:
        """Take over what earlier plans have settled, if its record is still there."""
        by_entity: dict[str, dict[Claim, Match]] = defaultdict(dict)
        for claim in self.cache.known.keys() & claims:
            by_entity[claim.level.entity.label][claim] = self.cache.known[claim]
        for label, known in by_entity.items():
            finder = self.finders[label]
            records = {match.record for match in known.values()}.union(*(m.rivals for m in known.values()))
            now = finder.fetch(record for record in records if type(record) is not New)
            for claim, match in known.items():
                if type(match.record) is New or (now.get(match.record) == match.record and not match.rivals):
                    self.verdicts[claim] = match
                elif match.record in now:
                    rivals = frozenset(now[rival] for rival in match.rivals if rival in now)
                    self.verdicts[claim] = match._replace(record=now[match.record], rivals=rivals)
                if finder.found.hidden and now.get(match.record) in finder.found.hidden:
                    del self.verdicts[claim]

    def _identify(self, finder: Finder, claims: list[Claim]) -> None:
        if self.context.ids_are_new and finder.keys is self.context.root.keyset:
            finder.found.holders[0].update(
                dict.fromkeys([c.reference[0] or "" for c in claims if c.reference], UNHELD)
            )
        self._read_bindings(finder, claims)
        self._note_parted_links()
        if self.discarded:
            claims = [claim for claim in claims if claim not in self.discarded]
        fixed = {claim for claim in claims if claim in self.verdicts} if self.verdicts else set()
        layers = by_depth(finder.keys, claims)
        for depth in range(len(layers)):  # a child's key needs its parent's record
            self._settle(finder, layers[: depth + 1], fixed)

    def _read_bindings(self, finder: Finder, claims: list[Claim]) -> None:
        """Places the claims that are pinned, bound or without a key."""
        rows = [claim for claim in claims if not claim.level.path]
        wanted = self._by_digest(finder, rows, [claim for claim in claims if claim.level.path])
        found = bindings.look_up(wanted)
        pks = {one.record: finder.entity.to_pk(one.record) for one in found if one.record}
        pinned = {claim: self.pins[claim] for claim in claims if claim in self.pins} if self.pins else {}
        now = finder.fetch([*pks.values(), *(p.record for p in pinned.values() if type(p.record) is not New)])
        for one in found:
            for claim in wanted[one.digest]:
                self._bind(claim, one, now.get(pks.get(one.record)), finder.found.hidden)
        if self.context.feed and pinned:
            finder.read_ids(now.values())
        for claim, pin in pinned.items():
            self.verdicts[claim] = Match(now.get(pin.record, pin.record), NO_KEY, vouched=True)
            self.bound.pop(claim, None)
        for row in rows:
            if not row.reference and row not in self.verdicts:
                self.verdicts[row] = Match(own_record(row), NO_KEY, vouched=True)

    def _note_parted_links(self) -> None:
        """Rows whose keys have links that an answer has kept separate are different rows too."""
        root = self.context.root
        placed = (*self.bound, *self.pins) if root.key_links else ()
        if parted := [claim for claim in placed if claim.level in root.key_levels]:
            for claim in parted:
                claim.is_parted = True
            for row in (
                row for row in self.by_entity[root.entity.label] if row.reference and not row.level.path
            ):
                if row not in self.bound and any(
                    one.is_parted for _, some in row.key_links() for one in some
                ):
                    row.fingerprint = None  # it was worked out when the file was read

    def _by_digest(self, finder: Finder, rows: list[Claim], links: list[Claim]) -> dict[str, list[Claim]]:
        """The claims, under each digest that they may be bound by."""
        wanted, known = defaultdict(list), self.remembered[finder.entity.label]
        rows = rows if known.bindings_of_rows else []
        for row in rows:
            if self.context.links_say_more or self.context.feed or not row.reference:
                for one in row.discarded_under():
                    wanted[one].append(row)
        for claim in (*(links if known.bindings else ()), *rows):
            wanted[claim.bound_under()].append(claim)
        return wanted

    def _bind(self, claim: Claim, binding: Bound, record: Any, hidden: Collection[Any]) -> None:
        if binding.kind == Kind.DISCARDED:
            self.discarded.add(claim)
        elif binding.kind == Kind.LEFT:
            self.left.setdefault(claim, []).append(binding)
        elif binding.kind == Kind.LINK:
            if record is not None:
                self.led_to.setdefault(claim, {}).setdefault(record, binding.id)
        elif not self._places(binding, claim):
            return
        elif record in hidden and not claim.reference:  # it must be neither revived nor made again
            self.discarded.add(claim)
        elif not binding.record or (record is not None and record not in hidden):
            record = record if binding.record else New(NO_KEY, binding.digest, binding.answer)
            self.verdicts[claim], self.bound[claim] = Match(record, NO_KEY, binding.certain), binding

    def _places(self, binding: Bound, claim: Claim) -> bool:
        """A feed's row is found by its id, unless a person has placed it, even before there was a feed."""
        if not self.context.feed:
            return binding.digest == claim.fingerprint
        return bool(binding.answer) and binding.digest in (
            claim.fingerprint,
            claim.level.keyset.fingerprint(claim.content(with_id=False)),
        )

    def _settle(self, finder: Finder, layers: list[list[Claim]], fixed: set[Claim]) -> None:
        label, claims = finder.entity.label, list(chain(*layers))
        references = self._with_links(finder, claims)
        if any(key.further for key in finder.keys.keys):
            self._join_further_values(finder, references)
        distinct = set(references.values())
        askable = (
            {self._unsaved.get(claim, r) for claim, r in references.items()} if self._unsaved else distinct
        )
        is_needed = claims and self.remembered[label].questions
        memory = self.memories[label] = Memory(finder, (askable or {()}) if is_needed else ())
        holdings = finder.holdings(distinct)
        placed = [(references.pop(claim), self.record_of(claim)) for claim in fixed & references.keys()]
        decisions = memory.decisions
        if decisions:
            for claim in self._unsaved.keys() & references.keys():
                if decision := decisions.get(Subject(Cover.REFERENCE, self.askable(claim))):
                    decisions[Subject(Cover.REFERENCE, references[claim])] = decision
        settlement = matching.settle(references.values(), holdings, decisions, placed if references else ())
        self.pairs[label], verdicts = settlement.pairs, settlement.verdicts
        self.verdicts.update(zip(references, map(verdicts.__getitem__, references.values()), strict=True))
        unclear = {r for r, verdict in verdicts.items() if isinstance(verdict, Doubt) or verdict.rivals}
        if unclear:
            for claim in [claim for claim, r in references.items() if r in unclear]:
                self.verdicts[claim] = self._reconsider(claim, self.verdicts[claim], memory)
        for some in chain.from_iterable(map(by_level, layers)):
            self._look_below(finder, [claim for claim in some if claim not in fixed], references)

    def _look_below(self, finder: Finder, claims: list[Claim], settled: Collection[Claim]) -> None:
        """Where a link in a key may mean several records, the claim may mean a child of each."""
        names = claims[0].level.key_links if claims else ()
        cells = {cell for name in names for cell in {claim.links.get(name) for claim in claims} if cell}
        if not (unsure := {link for link, *_ in cells if self.is_unsure(link)}):
            return
        parents = {link: self._parents(link) for link, *_ in cells}
        ways = {}
        for claim in claims:
            n = matching.strongest(claim.reference or ())[0]
            fields = claim.level.keyset.keys[n].fields
            if any(some[0] in unsure for name, some in claim.key_links() if some and name in fields):
                ways[claim] = {(n, v) for r in claim.references_below(parents.__getitem__) if (v := r[n])}
        holders = finder.found.holders
        finder.look_up(list({(n, v) for found in ways.values() for n, v in found if v not in holders[n]}))
        for claim, found in ways.items():
            fitting = frozenset(pk for n, v in found for pk in holders[n][v]).difference(finder.found.hidden)
            verdict = self.verdicts[claim] if claim in settled else None
            if type(verdict) is Match:
                verdict = verdict._replace(rivals=verdict.rivals | fitting - {verdict.record})
            elif type(verdict) is Doubt:
                verdict = verdict._replace(candidates=verdict.candidates | fitting)
            else:
                verdict = Doubt(Subject(Cover.ROW, (claim.identity,)), fitting, BY_PARENT)
            self.verdicts[claim] = verdict

    def _parents(self, link: Claim) -> list[Any]:
        """What points at each stored record that a link may mean."""
        verdict = self.verdicts.get(link)
        is_few = verdict is None or len(verdict.rivals) <= MOST_PARENTS
        records = self.may_mean(link) if is_few else self.led_to.get(link, ())
        return [self.pointer(link.level, record) for record in records if type(record) is not New]

    def _reconsider(self, claim: Claim, verdict: Verdict, memory: Memory) -> Verdict:
        """Where several records fit, what is decided of one row or link says nothing of another row."""
        if claim.level.path:
            return verdict
        if isinstance(verdict, Match):
            is_several = not verdict.vouched
        else:
            question: Question | None = memory.questions.get(About(verdict.subject))
            is_links = question is not None and question.reason == "several" and BY_LINK in question.detail
            is_several = verdict.reason == "several" or is_links
        return self.doubt_about(claim, verdict.candidates, "several") if is_several else verdict

    def doubt_about(self, claim: Claim, candidates: Iterable[Record], reason: str) -> Doubt:
        """A doubt about this very row. A feed's row is known by its id, whatever it says tomorrow."""
        reference = self.reference(claim)
        if self.context.feed and not claim.level.path:
            subject = matching.about_value(*matching.strongest(reference), len(reference))
        else:
            subject = Subject(Cover.ROW, reference)
        return Doubt(subject, frozenset(candidates), reason)

    def _with_links(self, finder: Finder, claims: list[Claim]) -> dict[Claim, Reference]:
        """The references of the claims that have one, with the records of the links in their keys."""
        references = {claim: claim.reference for claim in claims if claim.reference}
        for some in by_level(claims):
            wholes = references_with(some, self._target)
            parts = references_with(some, partial(self._target, stored_only=True)) if self._names else wholes
            for claim, whole, part in zip(some, wholes, parts, strict=True):
                if None in whole and whole[matching.strongest(references[claim])[0]] is None:
                    del references[claim]
                    continue
                self._references[claim] = references[claim] = whole
                if part != whole:
                    self._unsaved[claim] = part
                    for key, value in enumerate(whole):
                        if value is not None and value != part[key]:  # no stored record points at a new one
                            finder.found.holders[key][value] = set()
        return references

    def _target(self, link: Claim, stored_only: bool = False) -> Any:
        """What stands for a link's record in a key. None if that is in doubt."""
        if type(match := self.verdicts.get(link)) is not Match:
            return None
        if type(match.record) is not New:
            return self.pointer(link.level, match.record)
        return None if stored_only else self._name(match.record)

    def _name(self, record: New) -> str:
        if record not in self._names:
            self._names[record] = f"new {digest(repr(record))}"
        return self._names[record]

    def _join_further_values(self, finder: Finder, references: dict[Claim, Reference]) -> None:
        """Of a key's several values, a reference keeps one: a stored one, or one that its likes share."""
        for n, key in enumerate(finder.keys.keys):
            given = [
                (claim, key.values(claim.values)) for claim, r in references.items() if key.further and r[n]
            ]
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
                self._references[claim] = references[claim] = (
                    *references[claim][:n],
                    value,
                    *references[claim][n + 1 :],
                )
