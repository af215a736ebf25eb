"""The columns of several files, side by side."""

from collections.abc import Callable, Sequence

from importer.ranking import find_column, unknown_column
from importer.reading import header_key


class Columns:
    """``header`` is what the files call the columns; ``names`` tells blank and repeated ones apart."""

    def __init__(self) -> None:
        self.header: list[str] = []
        self.names: list[str] = []

    def align(self, header: Sequence[str]) -> list[int]:
        """The place of each of a file's columns. One that no earlier file has is added."""
        places: dict[int, int] = {}
        self._match(header, places, str.strip)
        self._match(header, places, lambda cell: header_key(cell) or cell)
        return [places[at] if at in places else self._add(cell) for at, cell in enumerate(header)]

    def place(self, name: str) -> int:
        """Where the column is that a person named."""
        at = find_column(name, self.names)
        if at is None:
            raise unknown_column(name, self.names)
        return at

    def _match(self, header: Sequence[str], places: dict[int, int], spelling: Callable[[str], str]) -> None:
        taken = set(places.values())
        free: dict[str, list[int]] = {}
        for place, cell in enumerate(self.header):
            if place not in taken:
                free.setdefault(spelling(cell), []).append(place)
        for at, cell in enumerate(header):
            if at not in places and (found := free.get(spelling(cell))):
                places[at] = found.pop(0)

    def _add(self, cell: str) -> int:
        self.header.append(cell)
        numbered = f"column {len(self.header)}"
        name = cell.strip() or numbered
        while name in self.names:
            name = f"{name} ({numbered})"
        self.names.append(name)
        return len(self.header) - 1
