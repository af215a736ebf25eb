"""Cleans a batch of rows column by column, which is several times as fast as cell by cell."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import NOT_PROVIDED

from importer.pipeline.cleaning import Cleaner, check_storable
from importer.pipeline.errors import guarded, problems_of
from importer.pipeline.job import Input, Job
from importer.pipeline.ledger import Mention
from importer.pipeline.mentions import MentionReader
from importer.pipeline.rows import Problem, Rejected, Row
from importer.pipeline.schema import Column
from importer.reading import Broken, Typed, to_cell
from linking.values import is_blank

Record = tuple[int, list[str], str | None]
Cells = Mapping[str, Sequence[str]]


class BatchCleaner:
    def __init__(self, job: Job, given: Input) -> None:
        self.job, self.given, self.schema = job, given, job.schema
        self.positions: dict[str, int] = given.source.columns
        # A hook may add any column to a row.
        self.present = list(self.schema.targets if job.hooks.edits_rows else self.positions)
        conventions = given.source.conventions
        self.columns = [
            (column, Cleaner(column.field, conventions.get(column.declared.column_name), job.options.empty))
            for column in self.schema.columns.values()
            if column.declared.column_name in self.present
        ]
        readers = (MentionReader(job, r, conventions, self.present) for r in self.schema.relations.values())
        self.readers = [reader for reader in readers if reader.columns]
        parts = self.schema.parts.values()
        self.needs_data = (
            job.reports or job.hooks.see_rows or bool(self.schema.loose) or any(part.custom for part in parts)
        )
        self.clears = job.options.blank == "clear"
        self.problems: dict[int, list[Problem]] = {}

    def clean(self, start: int, records: Sequence[Record]) -> list[Row]:
        file = self.given.source.position
        rows = [
            Row(start + n, file, number, cells, {}, {}, None) for n, (number, cells, _) in enumerate(records)
        ]
        self.problems = defaultdict(list, {n: [Problem("", r[2])] for n, r in enumerate(records) if r[2]})
        cells = self._cells(rows)
        for column, cleaner in self.columns:
            self._clean_column(rows, column, cleaner, cells[column.declared.column_name])
        mentions = [self._read_link(rows, reader, cells) for reader in self.readers]
        # Only now is it known which rows count: a rejected one must not give a record its spelling.
        for reader, found in zip(self.readers, mentions, strict=True):
            self._enter(rows, reader, found)
        for at, problems in self.problems.items():
            rows[at].problems = problems
        return rows

    def _cells(self, rows: Sequence[Row]) -> Cells:
        if self.needs_data:
            for at, row in enumerate(rows):
                row.data = self._data(row)
                if self.job.hooks.edits_rows and at not in self.problems:
                    self._attempt(at, "", self.job.hooks.edit, row.index, row.data)
        if self.job.hooks.edits_rows:
            return {name: [to_cell((row.data or {}).get(name)) for row in rows] for name in self.present}
        return {name: [row.cells[at] for row in rows] for name, at in self.positions.items()}

    def _data(self, row: Row) -> dict[str, Any]:
        """Each cell under its own header, and under the name of the resource's column too."""
        cells = self.given.natives(row.number) if self.given.natives else row.cells
        own = dict(zip(self.given.table.header, cells, strict=False))
        return own | {name: cells[at] for name, at in self.positions.items()}

    def _clean_column(
        self, rows: Sequence[Row], column: Column, cleaner: Cleaner, cells: Sequence[str]
    ) -> None:
        name, header, declared = column.name, column.declared.column_name, column.declared
        if column.custom:
            values = self._by_widget(
                rows, header, cells, lambda row: _validated(cleaner, self._widget(declared, row))
            )
        else:
            values, causes = cleaner.column(cells)
            for at, cause in causes.items():
                self.problems[at].append(Problem(header, cause))
        default = _own_default(column)
        for row, value in zip(rows, values, strict=True):
            if value is not None:
                row.values[name] = value
            elif default and self._has(row, header):
                row.values[name] = default()
            elif self.clears and declared.saves_null_values and self._has(row, header):
                row.values[name] = None

    def _read_link(
        self, rows: Sequence[Row], reader: MentionReader, cells: Cells
    ) -> list[list[Mention] | None]:
        if reader.relation.custom:
            declared, [header] = reader.relation.declared, reader.columns
            return self._by_widget(
                rows, header, cells[header], lambda r: reader.read_records(self._widget(declared, r))
            )
        found: list[list[Mention] | None] = []
        for at, own in enumerate(zip(*(cells[column] for column in reader.columns), strict=True)):
            try:
                found.append(reader.read(own))
            except Rejected as error:
                found.append(None)
                self.problems[at] += error.problems
        return found

    def _enter(
        self, rows: Sequence[Row], reader: MentionReader, found: Sequence[list[Mention] | None]
    ) -> None:
        name, enter, bad = reader.relation.name, reader.ledger.enter, self.problems
        for at, (row, mentions) in enumerate(zip(rows, found, strict=True)):
            if at in bad or mentions is None:
                continue
            if mentions:
                row.links[name] = tuple([m.number if m.number >= 0 else enter(m) for m in mentions])
            elif self.clears and any(self._has(row, column) for column in reader.columns):
                row.links[name] = ()

    def _by_widget(
        self, rows: Sequence[Row], header: str, cells: Sequence[str], clean: Callable[[Row], Any]
    ) -> list[Any]:
        values: list[Any] = []
        for at, (row, cell) in enumerate(zip(rows, cells, strict=True)):
            if isinstance(cell, Broken):
                self.problems[at].append(Problem(header, cell.cause))
            # A widget may write, so it sees no row that is rejected anyway.
            usable = at not in self.problems and self._has(row, header)
            values.append(self._attempt(at, header, clean, row) if usable else None)
        return values

    def _widget(self, declared: Any, row: Row) -> Any:
        data = row.data or {}
        cell = data.get(declared.column_name)
        if isinstance(cell, Typed) and isinstance(cell.value, date | time):  # no format applies to these
            data[declared.column_name] = cell.value
        return declared.clean(data, **self.job.hooks.for_row(row.index))

    def _has(self, row: Row, header: str) -> bool:
        return row.data is None or header in row.data

    def _attempt(self, at: int, header: str, work: Callable[..., Any], *arguments: Any) -> Any:
        """Run the site's own code. Whatever it raises rejects the row, and no other."""
        try:
            with guarded():
                return work(*arguments)
        except Exception as error:
            self.problems[at] += problems_of(error, self.schema, header)
            return None


def _validated(cleaner: Cleaner, value: Any) -> Any:
    if is_blank(value):
        return None
    value = cleaner.field.to_python(value)
    if isinstance(value, str):
        check_storable(value)
    if cleaner.field.choices and value not in dict(cleaner.field.flatchoices):
        raise ValidationError(f"{value!r} is not one of the field's choices.")
    return cleaner.validate(value)


def _own_default(column: Column) -> Callable[[], Any] | None:
    """A default that the resource declares stands in for a blank cell. The model's only fills new records."""
    default = column.declared.default
    if default is NOT_PROVIDED or default is column.field.default or is_blank(default):
        return None
    return default if callable(default) else lambda: default
