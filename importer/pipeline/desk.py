"""One chunk's work on one entity. It is thrown away if the chunk rolls back, so no stale id outlives it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

from importer.pipeline.ledger import Ledger, Mention
from importer.pipeline.rows import Row
from linking import matching
from linking.lookup import Finder
from linking.rules.matching import NOBODY, Match, New, Record, Reference, Verdict
from linking.review import Memory
from linking.tables import Table
from linking.values import Values, is_blank


@dataclass(slots=True)
class Touch:
    """What this chunk has written to one record."""

    created: bool
    values: Values
    row: Row
    link: str = ""
    donors: dict[str, Row] = field(default_factory=dict)
    removed: dict[str, list[Values]] = field(default_factory=dict)  # a to-many field's through rows


class Desk:
    def __init__(
        self, ledger: Ledger, finder: Finder, table: Table, *, may_add: bool, may_fill: bool
    ) -> None:
        self.ledger, self.finder, self.table = ledger, finder, table
        self.keys, self.entity = ledger.keys, ledger.keys.entity
        self.may_add, self.may_fill = may_add, may_fill
        self.records = finder.found.records
        self.verdicts: dict[int, Verdict] = {}
        self.settlement = matching.Settlement()
        self.memory = Memory(finder, ())
        self.givers: Counter[int] = Counter()  # by mention: the rows still to be stored with it
        self.made: dict[New, Any] = {}
        self.touched: dict[Any, Touch] = {}
        self.pools: dict[Record, list[Mention]] = defaultdict(list)
        self._open: list[int] = []
        self._context: set[Reference] = set()

    def recall(self, needed: Collection[int], own: Collection[Reference] = ()) -> None:
        """Check that what earlier chunks settled still exists, and load what people have said."""
        settled = self.ledger.settled
        earlier = {number: settled[number] for number in needed if number in settled}
        rivals = {number: records for number, records in self.ledger.rivals.items() if number in earlier}
        records = chain(earlier.values(), *rivals.values())
        now = self.finder.fetch(record for record in records if not isinstance(record, New))
        for number, record in earlier.items():
            if isinstance(record, New) or (record in now and now[record] not in self.finder.found.hidden):
                left = frozenset(now[r] for r in rivals[number] if r in now) if number in rivals else NOBODY
                self.verdicts[number] = Match(now.get(record, record), 0, rivals=left)
        unsettled = (number for number in needed if number not in self.verdicts)
        self._open = sorted(self.ledger.with_groups(unsettled))
        self._context = {r for number in self._open for r in self.ledger.context.get(number, ())}
        self.memory = Memory(self.finder, {*own, *self._references()})

    def settle(self, own: Collection[Reference] = (), inserted: Iterable[tuple[Reference, New]] = ()) -> None:
        """``inserted`` are rows that are not matched themselves, but that links may find."""
        references = {*own, *self._references()}
        holdings = self.finder.holdings(references)
        for reference, record in inserted:
            for key, value in enumerate(reference):
                if value in holdings.holders[key]:
                    holdings.holders[key][value].add(record)
        self.settlement = matching.settle(references, holdings, self.memory.decisions)
        for number in self._open:
            mention = self.ledger.mentions[number]
            verdict = self.verdicts.setdefault(number, self.settlement.verdicts[mention.reference])
            if isinstance(verdict, Match):
                self.pools[verdict.record].append(mention)
        for pool in self.pools.values():
            _prefer_keys(pool)

    def _references(self) -> set[Reference]:
        return {self.ledger.mentions[number].reference for number in self._open} | self._context

    @cached_property
    def doubtful(self) -> set[int]:
        """The mentions that several records fit, answered or not."""
        return {n for n, v in self.verdicts.items() if not isinstance(v, Match) or v.rivals}

    @cached_property
    def active(self) -> set[int]:
        """The mentions that create their record, or have a value for one of its blank fields."""
        return {n for n, v in self.verdicts.items() if isinstance(v, Match) and self._is_active(n, v.record)}

    def _is_active(self, number: int, record: Record) -> bool:
        if isinstance(record, New):
            return True
        stored, values = self.records[record], self.ledger.mentions[number].values
        may_fill = self.may_fill or record in self.ledger.created
        return may_fill and any(is_blank(stored[name]) for name in values)

    def offer(self, record: Record, numbers: Iterable[int]) -> Values:
        """The fields that these mentions give, each as the first of the record's rows has it.

        So it makes no difference which row is written first, and a row that is not stored has no say.
        """
        mentions = self.ledger.mentions
        values: Values = {}
        for number in numbers:
            values = mentions[number].values | values
        for mention in reversed(self.pools.get(record, ())):
            if self.givers[mention.number] > 0:
                values.update((name, value) for name, value in mention.values.items() if name in values)
        return values

    def may_create(self, record: New) -> bool:
        """Whether a link may create the record, if no row does."""
        pool = self.pools[record]
        by_id = any(self.table.pk.name in mention.values for mention in pool)
        return self.may_add and not by_id and any(mention.creates for mention in pool)

    def pk_of(self, record: Record) -> Any:
        return self.made.get(record) if isinstance(record, New) else record

    def current(self, pk: Any) -> Values:
        touch = self.touched.get(pk)
        return self.records.get(pk, {}) | (touch.values if touch else {})

    def note(self, pk: Any, touch: Touch) -> None:
        first = self.touched.setdefault(pk, touch)
        if first is not touch:
            members = {n: first.values[n] + v for n, v in touch.values.items() if self._is_to_many(n, first)}
            first.values = first.values | touch.values | members
            first.donors |= dict.fromkeys(touch.values, touch.row) | touch.donors
            first.removed |= touch.removed

    def _is_to_many(self, name: str, touch: Touch) -> bool:
        return name in touch.values and bool(self.entity.get_field(name).many_to_many)

    def commit(self, own: Iterable[Row]) -> None:
        """The chunk stands, and later ones may rely on it. A record not yet created is looked for again."""
        ledger = self.ledger
        unsettled = []
        for number, verdict in self.verdicts.items():
            record = verdict.record if isinstance(verdict, Match) else None
            if record in self.made:
                ledger.created.add(self.made[record])
            if record is None or (ledger.is_to_create(record) and record not in self.made):
                unsettled.append(number)
            else:
                ledger.settled[number] = self.made.get(record, record)
                if isinstance(verdict, Match) and verdict.rivals:
                    ledger.rivals[number] = verdict.rivals
        if unsettled and (references := {row.reference for row in own if row.reference}):
            self._keep_context(unsettled, references)

    def _keep_context(self, unsettled: list[int], references: set[Reference]) -> None:
        giving = defaultdict(set)
        for reference in references:
            for pair in enumerate(reference):
                giving[pair].add(reference)
        for number in unsettled:
            mention = self.ledger.mentions[number]
            pairs = (pair for pair in enumerate(mention.reference) if pair[1] is not None)
            if context := frozenset().union(*(giving[pair] for pair in pairs)):
                self.ledger.context[number] = context | self.ledger.context.get(number, frozenset())


def _prefer_keys(pool: list[Mention]) -> None:
    """Where one mention gives the company's own site, another's social page must not take the field first."""
    if len(pool) > 1:
        keyed = frozenset().union(*(mention.keyed for mention in pool))
        for mention in pool:
            for name in keyed.intersection(mention.values) - mention.keyed:
                del mention.values[name]
