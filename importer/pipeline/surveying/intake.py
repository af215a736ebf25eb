"""A file's rows to cleaned batches."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import NOT_PROVIDED

from importer.pipeline.declarations.schema import Column
from importer.pipeline.errors import guarded, problems_of
from importer.pipeline.job import Input, Job
from importer.pipeline.rows import Problem
from importer.pipeline.surveying.batch import CLEAR, Batch
from importer.pipeline.surveying.cleaning import Cleaner, check_storable
from importer.pipeline.surveying.mentions import Found, MentionReader
from importer.reading import Broken, Typed, to_cell
from importer.reading.cells import ABSENT, Absent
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
        custom = any(part.custom for part in self.schema.parts.values())
        self.needs_data = job.reports or job.hooks.see_rows or bool(self.schema.loose) or custom
        self.clears = job.options.blank == "clear"
        # Of the batch at hand:
        self.start = 0
        self.problems: dict[int, list[Problem]] = {}
        self.data: list[dict[str, Any]] = []

    def clean(self, start: int, records: Sequence[Record]) -> Batch:
        numbers, rows, faults = zip(*records, strict=True)
        batch = Batch(self.given.source.position, range(start, start + len(rows)), numbers, rows)
        self.start = start
        misshapen = {at: [Problem("", fault)] for at, fault in enumerate(faults) if fault}
        self.problems = defaultdict(list, misshapen)
        cells = self._cells(batch)
        for column, cleaner in self.columns:
            header = column.declared.column_name
            batch.values[column.name] = self._clean_column(column, cleaner, cells[header])
        found = [self._read_link(reader, cells) for reader in self.readers]
        # Only now is it known which rows count: a rejected one must not give a record its spelling.
        for reader, mentions in zip(self.readers, found, strict=True):
            batch.links[reader.relation.name] = self._links(reader, mentions, cells)
        if self.problems:
            batch.more["problems"] = [self.problems.get(at, ()) for at in range(len(batch))]
        batch.more["data"] = self.data
        return batch

    def _cells(self, batch: Batch) -> Cells:
        if self.needs_data:
            self.data = list(map(self._data, batch.numbers, batch.cells))
        if not self.job.hooks.edits_rows:
            columns = list(zip(*batch.cells, strict=False))
            return {name: columns[at] for name, at in self.positions.items()}
        for at, data in enumerate(self.data):
            if at not in self.problems:
                self._attempt(at, "", self.job.hooks.edit, self.start + at, data)
        return {name: [to_cell(data.get(name, ABSENT)) for data in self.data] for name in self.present}

    def _data(self, number: int, cells: list[str]) -> dict[str, Any]:
        """Each cell under its own header, and under the name of the resource's column too."""
        values = self.given.natives(number) if self.given.natives else cells
        own = dict(zip(self.given.table.header, values, strict=False))
        return own | {name: values[at] for name, at in self.positions.items()}

    def _clean_column(self, column: Column, cleaner: Cleaner, cells: Sequence[str]) -> list[Any]:
        header, declared = column.declared.column_name, column.declared
        if column.custom:
            values = self._by_widget(declared, header, cells, lambda value: _validated(cleaner, value))
        else:
            values, causes = cleaner.column(cells)
            for at, cause in causes.items():
                self.problems[at].append(Problem(header, cause))
        default = _own_default(column)
        if default or (self.clears and declared.saves_null_values):
            for at, value in enumerate(values):
                if value is None and not isinstance(cells[at], Absent):
                    values[at] = default() if default else CLEAR
        return values

    def _read_link(self, reader: MentionReader, cells: Cells) -> list[Found]:
        if reader.relation.custom:
            [header] = reader.columns
            return self._by_widget(reader.relation.declared, header, cells[header], reader.read_records)
        return reader.read([cells[column] for column in reader.columns], self.problems)

    def _links(self, reader: MentionReader, found: list[Found], cells: Cells) -> list[tuple[int, ...] | None]:
        for at in self.problems:
            found[at] = None
        links = reader.enter(found)
        for at in [at for at, numbers in enumerate(links) if numbers == ()]:
            if not self.clears or all(isinstance(cells[column][at], Absent) for column in reader.columns):
                links[at] = None
        return links

    def _by_widget(
        self, declared: Any, header: str, cells: Sequence[str], then: Callable[[Any], Any]
    ) -> list[Any]:
        def clean(at: int) -> Any:
            data = self.data[at]
            cell = data.get(declared.column_name)
            if isinstance(cell, Typed) and isinstance(cell.value, date | time):  # no format applies to these
                data[declared.column_name] = cell.value
            return then(declared.clean(data, **self.job.hooks.for_row(self.start + at)))

        values: list[Any] = []
        for at, cell in enumerate(cells):
            if isinstance(cell, Broken):
                self.problems[at].append(Problem(header, cell.cause))
            # A widget may write, so it sees no row that is rejected anyway.
            usable = at not in self.problems and not isinstance(cell, Absent)
            values.append(self._attempt(at, header, clean, at) if usable else None)
        return values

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
