"""For a preview: what each link will match, create or ask, with the spellings that were joined."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.desk import Desk
from importer.pipeline.notes import Kind, Line, name_of, title_of
from importer.pipeline.rows import STORED, Unit
from linking.rules.matching import Match, New


class LinkReport:
    def __init__(self) -> None:
        self.entries: dict[tuple[str, Any], dict[str, Any]] = {}

    def add(self, chunk: Chunk) -> None:
        linked = Counter(m for unit in chunk.units if unit.outcome in STORED for m in set(unit.mentions))
        # The first mention names a new record, as it does when the record is written.
        for (name, number), rows in sorted(linked.items()):
            desk = chunk.desk_of[name]
            if isinstance(verdict := desk.verdicts[number], Match):
                record = verdict.record
                is_new = isinstance(record, New)
                data = {"outcome": "create" if is_new else "match", "record": None if is_new else str(record)}
                values = desk.ledger.mentions[number].values if is_new else desk.records[record]
                self._count(name, record, data | {"name": name_of(desk, values)}, desk, number, rows)
        for unit in (unit for unit in chunk.units if unit.outcome == "held"):
            self._add_asks(chunk, unit)

    def _add_asks(self, chunk: Chunk, unit: Unit) -> None:
        mentions = {(name, n) for row in unit.rows for name, numbers in row.links.items() for n in numbers}
        for ask in unit.asks:
            for name, number in mentions:
                desk = chunk.desk_of[name]
                if desk.keys is ask.keys and desk.ledger.mentions[number].reference == ask.reference:
                    data = {"outcome": "ask", "record": None, "name": title_of(ask)}
                    self._count(name, ask.about, data, desk, number, len(unit.rows))

    def _count(self, link: str, key: Any, data: dict[str, Any], desk: Desk, number: int, rows: int) -> None:
        entry = self.entries.setdefault((link, key), {"link": link, **data, "spellings": [], "rows": 0})
        entry["rows"] += rows
        spellings = entry["spellings"] + (desk.ledger.mentions[number].spellings or [])
        entry["spellings"] = list(dict.fromkeys(spellings))[:12]

    def lines(self) -> Iterator[Line]:
        """What needs a look comes first: questions, then new records, each with the most rows first."""
        order = sorted(self.entries.values(), key=lambda e: (e["link"], e["outcome"], -e["rows"]))
        return (Line(Kind.LINK, 0, place, entry) for place, entry in enumerate(order))
