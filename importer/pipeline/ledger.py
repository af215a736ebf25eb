"""A run's references to one entity, and what has been settled about them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from linking.index import Pending
from linking.keyset import KeySet
from linking.rules.matching import New, Record, Reference
from linking.values import Values

MOST_SPELLINGS = 8


@dataclass(slots=True, eq=False)
class Mention:
    """What a link's cells say about a record. Spellings of the same key values are one mention."""

    reference: Reference
    values: Values  # as first spelt
    keyed: frozenset[str]  # the fields that gave a key
    creates: bool = False  # some link that gives it may create its record
    number: int = -1
    spellings: list[str] | None = None


@dataclass
class Ledger:
    keys: KeySet
    pending: Pending = field(default_factory=Pending)
    mentions: list[Mention] = field(default_factory=list)
    groups: dict[int, list[int]] = field(default_factory=dict)
    """The mentions that must be settled together, since key values or stored records connect them."""
    settled: dict[int, Record] = field(default_factory=dict)
    """Mention to record, after a committed chunk. In a preview the record may be a New."""
    rivals: dict[int, frozenset[Record]] = field(default_factory=dict)
    """For a mention that an answer has settled: the other records that fit it."""
    context: dict[int, frozenset[Reference]] = field(default_factory=dict)
    """For a mention that is not settled yet: the references of earlier rows that it is connected to."""
    created: set[Record] = field(default_factory=set)
    _numbers: dict[Any, int] = field(default_factory=dict)

    def enter(self, mention: Mention) -> int:
        """The number of this mention, or of the first one like it."""
        others = tuple((name, str(v)) for name, v in mention.values.items() if name not in mention.keyed)
        likeness = (mention.reference, others) if others else mention.reference
        number = self._numbers.setdefault(likeness, len(self.mentions))
        if number == len(self.mentions):
            self.mentions.append(mention)
        first = self.mentions[number]
        first.creates |= mention.creates
        if first.spellings is not None and mention.spellings and len(first.spellings) < MOST_SPELLINGS:
            first.spellings = list(dict.fromkeys(first.spellings + mention.spellings))
        mention.number = number
        return number

    def close(self) -> None:
        """The survey is over."""
        self._numbers = {}

    def with_groups(self, numbers: Iterable[int]) -> set[int]:
        members: set[int] = set()
        for number in numbers:
            if number not in members:
                members.update(self.groups.get(number, (number,)))
        return members

    def identity(self, number: int) -> str:
        """Names a mention's reference the same way in every run."""
        pairs = zip(self.keys.keys, self.mentions[number].reference, strict=True)
        return json.dumps({key.name: value for key, value in pairs if value is not None})

    def is_to_create(self, record: Record) -> bool:
        return isinstance(record, New) and record not in self.created
