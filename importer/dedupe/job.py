"""One job: the groups of its rows, and the row that each is folded into."""

import hashlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

from importer.dedupe.comparison import Comparison
from importer.dedupe.results import Group
from importer.dedupe.rows import Rows, Shelf
from importer.dedupe.settings import Settings
from importer.ranking import check_columns, fact_reader
from importer.reading import Table, to_cell
from importer.reading.cells import ABSENT, Absent
from linking.messages import msg
from linking.survivorship import FILE, Policies, Survivor, Version, consolidate, pick

FLAG_COLUMNS = ("duplicate_group", "is_duplicate")


@dataclass
class Decision:
    """For one group: a donor's index by field, or to keep its rows separate."""

    takes: dict[str, int] = field(default_factory=dict)
    separate: bool = False
    marks: dict[tuple[int, int], str] = field(default_factory=dict)  # by row index and column place


@dataclass(frozen=True)
class Fold:
    """A group's cells by row index, what survives of them, and the row that the others duplicate."""

    cells: dict[int, list[str]]
    survivor: Survivor
    row: list[str]
    original: Hashable
    undated: dict[str, int]  # by column, a row whose lack of a date left a conflict open


class Job:
    """``members`` has each group's row indexes. ``settle`` adds ``groups`` and their ``folded`` rows."""

    def __init__(self, tables: Sequence[Table], settings: Settings, stack: ExitStack) -> None:
        self.settings = settings
        self.rows = Rows(tables, stack)
        self.comparison = Comparison.of(self.rows.columns, settings).with_decimal_commas(self.rows)
        self.lenses = dict(zip(self.rows.columns.names, self.comparison.fields, strict=True))
        self.policies = _policies(self.rows, settings)
        self.fact_readers = [fact_reader(table, self.policies, settings) for table in tables]
        self.rows.read()
        self.members = self.comparison.groups(self.rows.cells)
        self.folded = Shelf(stack)
        self.originals: set[object] = set()
        self.undated: dict[str, int] = {}

    def settle(self, decisions: Mapping[int, Decision]) -> None:
        """Fold each group. ``decisions`` go by a group's first row."""
        self.decisions = decisions
        self.groups = [self._settle(number, members) for number, members in enumerate(self.members, 1)]
        self.group_of = {index: group for group, members in self.each_group() for index in members}

    @cached_property
    def stamp(self) -> tuple[str, str]:
        """Digests of the input and of the rules, with the groups: the site's settings can change a rule."""
        policies = self.policies
        names = [table.name for table in self.rows.tables] if FILE in policies.columns else []
        lenses = [
            (x.place, x.rules, sorted(x.empty)) for x in (*self.comparison.fields, *self.comparison.deciding)
        ]
        reading = self.settings.phone_region, self.settings.date_order, self.settings.decimal
        ranking = str(policies.default), sorted(f"{f}={p}" for f, p in policies.by_field.items())
        rules = lenses, reading, ranking, list(map(str, policies.sort)), self.members
        return _digest((self.rows.digest(), names)), _digest(rules)

    def hints(self) -> list[str]:
        """Why ``newest`` left conflicts open, where a person can mend the cause."""
        origins = {column: self.rows.origin(index) for column, index in self.undated.items()}
        return [
            msg(
                "%(file)s: Row %(row)s has no clear date in %(column)s. If day and month are in doubt, give "
                "--date-order. For a two-digit year, give --century.",
                file=o.file,
                row=o.row,
                column=name,
            )
            for name, o in origins.items()
        ]

    def each_group(self) -> Iterator[tuple[Group, list[int]]]:
        return zip(self.groups, self.members, strict=True)

    def decision(self, members: Sequence[int]) -> Decision:
        return self.decisions.get(members[0]) or Decision()

    def fold(self, members: Sequence[int]) -> Fold:
        """Apply the policies to a group. The origin of a version is its row's index."""
        cells = {index: self.rows.cells[index] for index in members}
        versions = [self._version(index, row) for index, row in cells.items()]
        survivor = consolidate(versions, self.policies, self._compare, self.decision(members).takes)
        default = self.policies.default
        original = pick(versions, default, self.policies.sort) if default.picks_row else versions[0]
        row = self._row(survivor, cells.values())
        return Fold(cells, survivor, row, original.origin, dict(self._undated(survivor, versions)))

    def _undated(self, survivor: Survivor, versions: Sequence[Version]) -> Iterator[tuple[str, Any]]:
        for conflict in survivor.open:
            policy = self.policies.of(conflict.field)
            for version in reversed(versions) if policy.name == "newest" else ():
                if version.values[conflict.field] and version.facts[policy.column] is None:
                    yield policy.column, version.origin

    def _version(self, index: int, cells: Sequence[str]) -> Version:
        values = [lens.value(cell) for lens, cell in zip(self.lenses.values(), cells, strict=True)]
        table = self.rows.table_of(index)
        facts = self.fact_readers[table]([values[place] for place in self.rows.places[table]])
        return Version(index, dict(zip(self.lenses, values, strict=True)), facts)

    def _compare(self, name: str, value: str) -> str | None:
        return self.lenses[name].normaliser(value)

    def _row(self, survivor: Survivor, rows: Iterable[Sequence[str]]) -> list[str]:
        """A field with no value keeps the way of saying so of the first row that has the field."""
        columns = zip(*rows, strict=True)
        first = [next((cell for cell in cells if not isinstance(cell, Absent)), ABSENT) for cells in columns]
        return [
            survivor.values.get(name) or (cell if lens.is_blank(cell) else "")
            for (name, lens), cell in zip(self.lenses.items(), first, strict=True)
        ]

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
        key = self.comparison.key(fold.cells[members[0]]) or []
        return Group(
            number=number,
            key=" | ".join(part if isinstance(part, str) else part[0] for part in key),
            rows=tuple(map(self.rows.origin, members)),
            differ=tuple(compress(self.rows.columns.names, differs)),
            open=tuple(conflict.field for conflict in left_open),
            separate=separate,
        )


def _policies(rows: Rows, settings: Settings) -> Policies:
    """The policies, with each field called as the files call it."""
    given = Policies.parse(settings.on_duplicate, settings.sort)
    check_columns(rows.tables, given)
    names = {name: rows.columns.names[rows.columns.place(name)] for name in given.fields}
    return replace(given, by_field={names[name]: policy for name, policy in given.by_field.items()})


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
