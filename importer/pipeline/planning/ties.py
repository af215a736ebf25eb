"""Other rows may be all that ties a held row's link to its record. They are gone by its release.

``Acme Inc`` finds the stored ``Acme Corp`` only while a row gives ``Acme Inc`` with its domain.
"""

from collections.abc import Iterator
from itertools import islice

from importer.pipeline.chunk import Chunk
from importer.pipeline.desk import Desk
from importer.pipeline.rows import Row
from linking.rules.matching import Match, strongest
from linking.values import Values, dump_values

MOST = 5  # one is enough, unless it is in doubt itself


class Ties:
    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self._known: dict[tuple[str, int], list[Values]] = {}

    def of(self, row: Row) -> dict[str, list[Values]]:
        """For each link, the key values of the stronger references that gave it its record."""
        ties = {
            name: [values for number in numbers for values in self._of_mention(name, number)]
            for name, numbers in row.links.items()
        }
        return {name: found for name, found in ties.items() if found}

    def _of_mention(self, name: str, number: int) -> list[Values]:
        if (name, number) not in self._known:
            self._known[name, number] = list(islice(_givers(self.chunk.desk_of[name], number), MOST))
        return self._known[name, number]


def _givers(desk: Desk, number: int) -> Iterator[Values]:
    ledger = desk.ledger
    key, value = strongest(ledger.mentions[number].reference)
    if key and isinstance(desk.verdicts.get(number), Match):
        for other in (ledger.mentions[n] for n in ledger.groups.get(number, ())):
            if other.reference[key] == value and strongest(other.reference)[0] < key:
                yield dump_values(desk.entity.model, {name: other.values[name] for name in other.keyed})


def recall_ties(chunk: Chunk) -> None:
    """Released rows' links are settled together with the references that were kept for them."""
    for row in chunk.rows:
        for name, ties in chunk.job.inputs[row.file].held[row.number].ties.items():
            for number in row.links.get(name, ()):
                ledger = chunk.desk_of[name].ledger
                references = frozenset(filter(any, map(ledger.keys.remembered, ties)))
                ledger.context[number] = references.union(ledger.context.get(number, ()))
