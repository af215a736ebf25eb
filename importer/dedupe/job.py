"""One job: the groups of its rows, and the row that each is folded into."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import compress, count
from typing import Any, NamedTuple

from importer.dedupe.comparison import Comparison
from importer.dedupe.inputs import RowFile, Rows, Settings
from importer.dedupe.results import Group
from importer.ranking import check_columns, fact_reader
from importer.reading.cells import ABSENT, Absent, Typed, to_cell
from importer.reading.source import Source
from importer.reading.values import plain_number
from linking.messages import msg, noop
from linking.survivorship import FILE, Policies, Survivor, Version, consolidate, pick


@dataclass
class Decision:
    """For one group: a donor's index by field, or to keep its rows separate."""

    takes: dict[str, int] = field(default_factory=dict)
    separate: bool = False
    marks: dict[tuple[int, int], str] = field(default_factory=dict)  # by row index and column place


class Fold(NamedTuple):
    """A group's cells by row index, the versions that they give, and what survives of them."""

    cells: dict[int, list[str]]
    versions: list[Version]
    survivor: Survivor
    row: list[str]


class Job:
    """``members`` has each group's row indexes. ``decisions`` go by a group's first row.

    ``settle`` adds ``groups``, their ``folded`` rows, and ``hints`` on what left their conflicts open.
    """

    def __init__(self, sources: Sequence[Source], settings: Settings, stack: ExitStack) -> None:
        self.settings = settings
        self.rows = rows = Rows(sources, settings, stack)
        self.comparison = Comparison.of(rows, settings)
        self.comparers = dict(zip(rows.names, self.comparison.fields, strict=True))
        given = Policies.parse(settings.on_duplicate, settings.sort)
        check_columns(rows.tables, given)
        names = {name: rows.names[rows.place(name)] for name in given.fields}  # as the files call them
        self.policies = replace(given, by_field={names[name]: one for name, one in given.by_field.items()})
        self.fact_readers = [
            fact_reader(table, self.policies, replace(settings, decimal=".") if swapped else settings)
            for table, swapped in zip(rows.tables, rows.marks.swapped, strict=True)
        ]
        rows.read()
        self.members = self.comparison.groups(rows.cells)
        self.decisions: dict[int, Decision] = defaultdict(Decision)
        self.folded = RowFile(stack)
        self.originals: set[Hashable] = set()  # the rows that the others of their group duplicate
        self.hints: dict[str, str] = {}

    @cached_property
    def stamp(self) -> tuple[str, str]:
        """Digests of the input and of the rules, with the groups: the site's settings can change a rule."""
        policies, compared = self.policies, self.comparison
        names = [table.name for table in self.rows.tables] if FILE in policies.columns else []
        comparers = [(x.place, x.rules, sorted(x.empty)) for x in (*compared.fields, *compared.deciding)]
        reading = self.settings.phone_region, self.settings.date_order, self.settings.decimal
        ranking = str(policies.default), sorted(f"{f}={p}" for f, p in policies.by_field.items())
        rules = comparers, reading, ranking, list(map(str, policies.sort)), self.members
        return _digest((self.rows.digest(), names)), _digest(rules)

    def settle(self) -> None:
        self.groups = [self._settle(number, members) for number, members in enumerate(self.members, 1)]
        self.group_of = {index: group for group in self.groups for index in self.members_of(group)}

    def members_of(self, group: Group) -> list[int]:
        return self.members[group.number - 1]

    def decision(self, members: Sequence[int]) -> Decision:
        return self.decisions.get(members[0]) or Decision()

    def _settle(self, number: int, members: Sequence[int]) -> Group:
        fold, separate, default = self.fold(members), self.decision(members).separate, self.policies.default
        self.folded.append(self._year_first(fold.row, members[0], fold.survivor.donors))
        original = pick(fold.versions, default, self.policies.sort) if default.picks_row else fold.versions[0]
        self.originals.add(original.origin)
        left_open = () if separate or self.settings.flag else tuple(one.field for one in fold.survivor.open)
        for name in left_open:
            self._hint(name, fold.versions)
        parts = self.comparison.key(fold.cells[members[0]]) or []
        key = " | ".join(part if isinstance(part, str) else part[0] for part in parts)
        differs = (len(set(column)) > 1 for column in zip(*fold.cells.values(), strict=True))
        rows = tuple(map(self.rows.origin, members))
        return Group(number, key, rows, tuple(compress(self.rows.names, differs)), left_open, separate)

    def _hint(self, name: str, versions: Sequence[Any]) -> None:
        """For each column of ``newest``, name the first row whose lack of a date left a conflict open."""
        policy = self.policies.of(name)
        if policy.name != "newest":
            return
        for version in versions:
            if policy.column not in self.hints and version.values[name] and not version.facts[policy.column]:
                file, row = self.rows.origin(version.origin)
                text = noop(
                    "%(file)s: Row %(row)s has no clear date in %(column)s. If day and month are in doubt, "
                    "give --date-order. For a two-digit year, give --century."
                )
                self.hints[policy.column] = msg(text, file=file, row=row, column=policy.column)

    def fold(self, members: Sequence[int]) -> Fold:
        """Apply the policies to a group. The origin of a version is its row's index."""
        cells = {index: self.rows.cells[index] for index in members}
        versions = [self._version(index, row) for index, row in cells.items()]
        survivor = consolidate(versions, self.policies, self._compare, self.decision(members).takes)
        row = []
        for (name, comparer), *column in zip(self.comparers.items(), *cells.values(), strict=True):
            # A field with no value keeps the way of saying so of the first row that has the field.
            first = next((cell for cell in column if not isinstance(cell, Absent)), ABSENT)
            row.append(survivor.values.get(name) or (first if comparer.is_blank(first) else ""))
        return Fold(cells, versions, survivor, row)

    def _version(self, index: int, cells: Sequence[str]) -> Version:
        values = [comparer.value(cell) for comparer, cell in zip(self.comparers.values(), cells, strict=True)]
        table = self.rows.table_of(index)
        facts = self.fact_readers[table]([values[place] for place in self.rows.places[table]])
        return Version(index, dict(zip(self.comparers, values, strict=True)), facts)

    def _compare(self, name: str, value: str) -> str | None:
        return self.comparers[name].normaliser(value)

    def is_folded(self, group: Group) -> bool:
        return not (group.separate or self.settings.flag)

    def layout(self) -> Iterator[tuple[int, Group | None]]:
        """Each output row: its first input row, and the group that is folded into it, if any."""
        for index in range(len(self.rows)):
            group = self.group_of.get(index)
            if group is None or not self.is_folded(group):
                yield index, None
            elif index == self.members_of(group)[0]:
                yield index, group

    def output_header(self) -> list[str]:
        header = list(self.rows.header)
        if self.settings.flag:
            for name in ("duplicate_group", "is_duplicate"):
                while name in header:
                    name += "_"
                header.append(name)
        return header

    def output_rows(self, as_text: bool) -> Iterator[list[str]]:
        """``as_text`` is for a format that has no numbers of its own."""
        for index, group in self.layout():
            cells = (
                self.folded[group.number - 1] if group else self._year_first(self.rows.cells[index], index)
            )
            if as_text and Typed in map(type, cells):
                cells = list(map(self._as_text, count(), cells))
            yield cells + self._flags(index) if self.settings.flag else cells

    def _year_first(self, row: list[str], index: int, donors: Mapping[str, list[Any]] = {}) -> list[str]:
        """Each date is read as in the file of its field's first donor, or else of the row ``index``."""
        if not self.rows.dates.columns:
            return row
        rows, row = self.rows, list(row)
        for place in rows.dates.columns:
            file = rows.table_of(min(donors.get(rows.names[place], [index])))
            row[place] = rows.dates.year_first(file, place, row[place])
        return row

    def _as_text(self, place: int, cell: str) -> str:
        """A workbook's or JSON's number takes its column's mark.

        Beside other columns' decimal commas, 1.234 would be read as 1234. It becomes 1.2340.
        """
        if not (isinstance(cell, Typed) and type(cell.value) in (int, Decimal) and "." in cell):
            return cell
        text, given = plain_number(cell), self.settings.decimal
        if given == "," or (not given and place in self.rows.marks.commas):
            return text.replace(".", ",")
        return text if text != cell and self.rows.marks.commas else cell

    def _flags(self, index: int) -> list[str]:
        group = self.group_of.get(index)
        if group is None or group.separate:
            return ["", to_cell(False)]
        return [to_cell(group.number), to_cell(index not in self.originals)]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
