"""One job: the groups of its rows, and what becomes of each."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import compress

from importer.dedupe.comparison import Comparison, Key
from importer.dedupe.decisions import Decision, Stamp, read_decisions
from importer.dedupe.folding import Fold, Folder
from importer.dedupe.results import Group
from importer.dedupe.rows import Rows, Shelf
from importer.dedupe.settings import Settings
from importer.reading import Table, to_cell
from importer.writing import PathLike
from linking.survivorship import FILE

FLAG_COLUMNS = ("duplicate_group", "is_duplicate")

_UNDECIDED = Decision()


class Job:
    """``members``, ``groups`` and ``folded`` hold each group's row indexes, summary and one row."""

    def __init__(
        self, tables: Sequence[Table], settings: Settings, decisions: PathLike | None, stack: ExitStack
    ) -> None:
        self.settings = settings
        self.rows = Rows(tables, stack)
        self.comparison = Comparison.of(self.rows.columns, settings)
        self.folder = Folder(self.rows, self.comparison, settings)
        self.rows.read()
        self.members = self.comparison.groups(self.rows.cells)
        self.decisions = read_decisions(decisions, self.stamp, self.rows, self.members) if decisions else {}
        self.folded = Shelf(stack)
        self.originals: set[object] = set()
        self.undated: dict[str, int] = {}
        self.groups = [self._settle(number, members) for number, members in enumerate(self.members, 1)]
        self.group_of = {i: group for group, members in self.each_group() for i in members}

    @cached_property
    def stamp(self) -> Stamp:
        """The groups are part of it, since the site's settings can change a normaliser."""
        policies = self.folder.policies
        names = [table.name for table in self.rows.tables] if FILE in policies.columns else []
        lenses = [
            (x.place, x.rules, sorted(x.empty)) for x in (*self.comparison.fields, *self.comparison.deciding)
        ]
        reading = self.settings.phone_region, self.settings.date_order, self.settings.decimal
        ranking = str(policies.default), sorted(f"{f}={p}" for f, p in policies.by_field.items())
        rules = lenses, reading, ranking, list(map(str, policies.sort)), self.members
        return Stamp(_digest((self.rows.digest(), names)), _digest(rules))

    def hints(self) -> list[str]:
        """Why ``newest`` left conflicts open, where a person can mend the cause."""
        origins = {column: self.rows.origin(index) for column, index in self.undated.items()}
        advice = "If day and month are in doubt, give --date-order."
        return [f"{o.file}: Row {o.row} has no clear date in {name}. {advice}" for name, o in origins.items()]

    def each_group(self) -> Iterator[tuple[Group, list[int]]]:
        return zip(self.groups, self.members, strict=True)

    def decision(self, members: Sequence[int]) -> Decision:
        return self.decisions.get(members[0], _UNDECIDED)

    def fold(self, members: Sequence[int]) -> Fold:
        return self.folder.fold(members, self.decision(members).takes)

    def is_folded(self, group: Group) -> bool:
        return not (group.separate or self.settings.flag)

    def layout(self) -> Iterator[tuple[int, Group | None]]:
        """Each output row: its first input row, and the group that is folded into it, if any."""
        for index in range(len(self.rows)):
            group = self.group_of.get(index)
            if group is None or not self.is_folded(group):
                yield index, None
            elif index == self.members[group.number - 1][0]:
                yield index, group

    def output_header(self) -> list[str]:
        header = list(self.rows.columns.header)
        for name in FLAG_COLUMNS if self.settings.flag else ():
            while name in header:
                name += "_"
            header.append(name)
        return header

    def output_rows(self) -> Iterator[list[str]]:
        for index, group in self.layout():
            cells = self.folded[group.number - 1] if group else self.rows.cells[index]
            yield cells + self._flags(index) if self.settings.flag else cells

    def _flags(self, index: int) -> list[str]:
        group = self.group_of.get(index)
        if group is None or group.separate:
            return ["", to_cell(False)]
        return [to_cell(group.number), to_cell(index not in self.originals)]

    def _settle(self, number: int, members: Sequence[int]) -> Group:
        fold, separate = self.fold(members), self.decision(members).separate
        self.folded.append(fold.row)
        self.originals.add(fold.original)
        differs = (len(set(column)) > 1 for column in zip(*fold.cells.values(), strict=True))
        left_open = () if separate or self.settings.flag else fold.survivor.open
        if left_open:
            self.undated = fold.undated | self.undated
        return Group(
            number=number,
            key=_shown(self.comparison.key(fold.cells[members[0]]) or []),
            rows=tuple(map(self.rows.origin, members)),
            differ=tuple(compress(self.rows.columns.names, differs)),
            open=tuple(conflict.field for conflict in left_open),
            separate=separate,
        )


def _shown(key: Key) -> str:
    return " | ".join(part if isinstance(part, str) else part[0] for part in key)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
