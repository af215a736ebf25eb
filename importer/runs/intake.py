"""The one pass over a run's files: rows are cleaned column by column, and wait on disk as batches."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, time
from itertools import islice, repeat
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import EmailField

from importer import references
from importer.compat.errors import guarded, problems_of
from importer.fields import own_default
from importer.ranking import check_columns, fact_reader
from importer.reading import Broken, Typed, to_cell
from importer.reading.cells import ABSENT, GOOGLE, Absent, empty_words, storable
from importer.reading.table import Row as Record
from importer.rows import CLEAR, Batch, BatchCells
from importer.runs.cleaning import Cleaner, IdCleaner, check_storable, trim
from importer.runs.codes import respell_codes
from importer.runs.feeding import ID_COLUMN, Feeding
from importer.runs.hashes import Hashes
from importer.runs.job import Input, Job
from importer.runs.key_ids import key_ids
from importer.runs.lines import Line, light_rows, rows_at_once
from importer.runs.links import LinkReader, Numbers, Rows
from importer.schema import Column
from linking.messages import msg, verbatim
from linking.resolving import problems
from linking.resolving.problems import Problem
from linking.resolving.remembered import remembered
from linking.spool import Spool
from linking.tables.bulk import keep_ahead
from linking.values import is_blank

BATCH = 2_000

Progress = Callable[[str, float], None]
"""Is told the stage (reading, checking or writing) and how much is done. It may raise to stop the run."""

Cells = Mapping[str, Sequence[str]]


def read(job: Job, feeding: Feeding | None, progress: Progress, lines: Spool) -> Iterator[Batch]:
    """All rows, but for those of a feed that are as they were last time."""
    count, seen, ids = 0, Counter[int](), set[Any]()
    if not job.releases:
        check_columns([given.table for given in job.inputs.values()], job.options.policies)
    cleaners = [BatchCleaner(job, given, seen) for given in job.inputs.values()]
    size, context = rows_at_once(job, BATCH), job.context
    of_input = (feeding.hashes if feeding else Hashes(job)).of_input
    for done, cleaner in enumerate(cleaners):
        records = light_rows(job, cleaner.given, lines)
        while page := list(islice(records, size)):
            indexes: Sequence[int] = range(count, count := count + len(page))
            hashes: Sequence[int | None] = ()
            if context.links_say_more and not job.releases:
                context.input = of_input(context.input, cleaner.given, page)
            if feeding:
                indexes, page, hashes = feeding.changed(cleaner.given, indexes, page)
            if page:
                yield (batch := cleaner.clean(indexes, page, hashes))
                ids = _extreme_ids(job, batch, ids)
            progress("reading", (done + cleaner.given.table.progress()) / len(job.inputs))
        cleaner.given.source.footer = [storable(line) for line in cleaner.given.table.footer]
    if feeding:
        for given, indexes, page, hashes in feeding.repeated(size):
            yield next(one for one in cleaners if one.given is given).clean(indexes, page, hashes)
    job.context.close()
    if None in ids and not job.preview:  # a row with no id must not be given one that a later row names
        keep_ahead(job.schema.model, list(ids - {None}))


def _extreme_ids(job: Job, batch: Batch, earlier: set[Any]) -> set[Any]:
    """The highest id that a row gives, and None if a row gives none."""
    pk = job.schema.model._meta.pk.name
    if pk not in job.schema.columns:
        return earlier
    given = zip(batch.values.get(pk) or repeat(None), batch.column("problems"), strict=False)
    ids = earlier | {None if value is CLEAR else value for value, bad in given if not bad}
    return (ids & {None}) | set(sorted(pk for pk in ids if pk is not None)[-1:])


class BatchCleaner:
    """For one file. ``seen`` counts the run's rows without a key, by content."""

    def __init__(self, job: Job, given: Input, seen: Counter[int]) -> None:
        self.job, self.given, self.schema, self.seen = job, given, job.schema, seen
        self.positions: dict[str, int] = given.source.columns
        # A hook may add any column to a row.
        self.present = list(
            {**self.schema.targets, **self.positions} if job.hooks.edits_rows else self.positions
        )
        conventions, policies = given.source.conventions, job.options.policies
        self.columns = [
            (column, Cleaner(column.field, conventions.get(column.declared.column_name), job.options.empty))
            for column in self.schema.columns.values()
            if column.declared.column_name in self.present
        ]
        readers = (LinkReader(job, r, conventions, self.present) for r in self.schema.relations.values())
        self.readers = [reader for reader in readers if reader.all_columns]
        self.schema.level.in_file.update(
            [c.name for c, _ in self.columns], (r.relation.name for r in self.readers)
        )
        self.schema.level.omitted.update(self._omitted())
        self.facts = fact_reader(given.table, policies, job.options.reading) if policies.columns else None
        self.needs_data = job.reports or job.hooks.see_rows
        label = self.schema.entity.label
        self.has_bindings = not job.feed and remembered([label])[label].bindings_of_rows
        # Of the batch at hand:
        self.indexes: Sequence[int] = ()
        self.problems: dict[int, list[Problem]] = {}
        self.data: list[dict[str, Any]] = []

    def _omitted(self) -> Iterator[str]:
        """As in django-import-export, a file may leave out a nullable field, even if forms require it."""
        for name in self.schema.level.required:
            field, relation = self.schema.entity.get_field(name), self.schema.relations.get(name)
            columns = [c for _, c in relation.link.leaves()] if relation else [self.schema.column_of(name)]
            if (
                field.null
                and field is not self.schema.entity.parent
                and self.positions.keys().isdisjoint(columns)
            ):
                yield name

    def clean(self, indexes: Sequence[int], records: Sequence[Record], hashes: Sequence[int | None]) -> Batch:
        numbers, lines, faults = zip(*records, strict=True)
        batch = Batch(self.given.source.position, indexes, numbers)
        batch.more.update(cells=BatchCells(len(lines), lines), hash=hashes)
        self.indexes = indexes
        self.problems = {at: [Problem("", _message(fault))] for at, fault in enumerate(faults) if fault}
        misshapen, cells = set(self.problems), self._cells(numbers, lines)
        facts = batch.more["facts"] = list(map(self.facts, lines)) if self.facts else ()
        rows = Rows(list(zip(repeat(batch.file), numbers)), facts, self.problems)
        for column, cleaner in self.columns:
            batch.values[column.name] = self._clean_column(
                column, cleaner, cells[column.declared.column_name]
            )
        ids = self._clean_ids(cells[ID_COLUMN]) if ID_COLUMN in cells else ()
        for reader in self.readers:
            if reader.relation.custom:
                [header] = reader.columns
                reader.use(
                    self._by_widget(reader.relation.declared, header, cells[header], reader.parse_records)
                )
            else:
                reader.parse(cells, rows)
        for reader in self.readers:
            batch.links[reader.relation.name] = self._links(reader, rows, cells)
        batch.more["data"] = self.data
        respell_codes(self.job, batch, self.problems)
        self._add_references(batch, ids, misshapen)
        self._reject_empty(batch, cells, lines)
        for at in misshapen:  # its cells may be in the wrong columns, so their errors would mislead
            del self.problems[at][1:]
        if self.problems:
            batch.more["problems"] = [self.problems.get(at, ()) for at in range(len(batch))]
        self._add_fingerprints(batch)
        self._note_further_addresses(rows, cells)
        return batch

    def _note_further_addresses(self, rows: Rows, cells: Cells) -> None:
        """A field holds one e-mail address, so only the first of a cell's is imported."""
        for column, _ in self.columns:
            given = cells[column.declared.column_name]
            if isinstance(column.field, EmailField) and not column.custom and GOOGLE in "\0".join(given):
                for origin, cell in zip(rows.origins, given, strict=True):
                    if rest := cell.partition(GOOGLE)[2]:
                        self.job.left_out[origin].append(problems.ONE_ADDRESS(field=column.name, rest=rest))

    def _cells(self, numbers: Sequence[int], lines: Sequence[Any]) -> Cells:
        if self.needs_data:
            self.data = list(map(self._data, numbers, lines))
        if not self.job.hooks.edits_rows:
            if type(lines[0]) is Line:
                return {name: [line.kept[at] for line in lines] for name, at in self.positions.items()}
            columns = list(zip(*lines, strict=False))
            return {name: columns[at] for name, at in self.positions.items()}
        for at, data in enumerate(self.data):
            if at not in self.problems:
                self._attempt(at, "", self.job.hooks.edit, self.indexes[at], data)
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
            values = self._by_cleaner(cleaner, header, cells)
        default = own_default(declared, column.field)
        if default or (self.job.context.clears and declared.saves_null_values):
            for at, value in enumerate(values):
                if value is None and not isinstance(cells[at], Absent):
                    values[at] = default() if default else CLEAR
        return values

    def _clean_ids(self, cells: Sequence[str]) -> list[Any]:
        return self._by_cleaner(IdCleaner(self.job.options.empty), ID_COLUMN, cells)

    def _by_cleaner(self, cleaner: Cleaner, header: str, cells: Sequence[str]) -> list[Any]:
        values, causes = cleaner.column(cells)
        for at, cause in causes.items():
            self.problems.setdefault(at, []).append(Problem(header, cause))
        return values

    def _links(self, reader: LinkReader, rows: Rows, cells: Cells) -> list[Numbers]:
        name, job = reader.relation.name, self.job
        in_key = name in self.schema.level.key_fields
        # A rejected row is still present in its feed, so its key has to be read.
        links = reader.enter(rows, even_rejected=in_key and job.feed is not None and not job.feed.id)
        counts = job.context.clears or any(name in key.roots for key in self.schema.level.keys)
        for at in [at for at, numbers in enumerate(links) if numbers == ()]:
            if not counts or all(isinstance(cells[column][at], Absent) for column in reader.all_columns):
                links[at] = None
        return links

    def _add_references(self, batch: Batch, ids: Sequence[Any], misshapen: set[int]) -> None:
        """A rejected row has none, and neither has a row with no key."""
        job, level = self.job, self.schema.level
        columns: dict[str, Sequence[Any]] = dict(batch.values)
        if job.context.clears:
            columns = {name: [None if v is CLEAR else v for v in column] for name, column in columns.items()}
        for name in batch.links.keys() & level.key_links:  # which record a link is, is not known yet
            is_root = any(name in key.roots for key in level.keys)
            no_claim = {None: "", (): None if is_root else ""}  # a blank text gives no key, and None a root
            columns[name] = [no_claim.get(numbers, "?") for numbers in batch.links[name]]
        values = [
            key.column(columns if key.name in level.key_names else {}, len(batch))
            for key in level.keyset.keys
        ]
        if job.feed:
            ids = ids or self._ids_from_keys(batch, values)
            values[0] = batch.more["id"] = [None if at in misshapen else one for at, one in enumerate(ids)]
            for at in (at for at, one in enumerate(ids) if one is None and at not in self.problems):
                self.problems[at] = [Problem(ID_COLUMN if job.feed.id else "", problems.NO_ID())]
        references = (
            [r if any(r) else None for r in zip(*values, strict=True)] if values else [None] * len(batch)
        )
        for at in self.problems:
            references[at] = None
        batch.more["reference"] = references

    def _reject_empty(self, batch: Batch, cells: Cells, lines: Sequence[Any]) -> None:
        """A remark or a unit in an ignored column is no record, unless the site's code can read it."""
        if self.job.hooks.see_rows:
            return
        exported = references.position(self.given.table.header)
        blanks = {"", *empty_words(self.job.options.empty)}
        for at in (at for at, one in enumerate(batch.more["reference"]) if one is None):
            if at in self.problems or any(trim(one[at]).casefold() not in blanks for one in cells.values()):
                continue
            if exported is None or not lines[at][exported].strip():
                self.problems[at] = [Problem("", problems.NO_VALUE())]

    def _ids_from_keys(self, batch: Batch, values: list[list[str | None]]) -> list[str | None]:
        """Each row's strongest key value. A link in it is named by its own keys."""
        references: Any = list(zip(*values, strict=True))
        if self.schema.level.key_links:
            batch.more["reference"] = references
            references = [row.spelt_reference() for row in batch.rows(self.job.context)]
        return key_ids(self.schema.level.keyset, references)

    def _add_fingerprints(self, batch: Batch) -> None:
        """For the rows without a key, and for all if a binding may be filed under one."""
        references, held = batch.more["reference"], self.given.held
        wanted = [
            at for at, r in enumerate(references) if (self.has_bindings or not r) and at not in self.problems
        ]
        if not wanted or self.job.inserts:
            return
        fingerprints: list[str | None] = [None] * len(batch)
        for at, row in zip(wanted, batch.take(wanted).rows(self.job.context), strict=True):
            if row.reference:
                fingerprints[at] = row.bound_under()
            elif held:
                fingerprints[at] = held[row.origin[1]].fingerprint
            else:
                content = row.content()
                self.seen[short := int(content[:15], 16)] += 1
                fingerprints[at] = row.level.keyset.fingerprint(content, self.seen[short])
        batch.more["fingerprint"] = fingerprints

    def _by_widget(
        self, declared: Any, header: str, cells: Sequence[str], then: Callable[[Any], Any]
    ) -> list[Any]:
        def clean(at: int) -> Any:
            data = self.data[at]
            cell = data.get(declared.column_name)
            if isinstance(cell, Typed) and isinstance(cell.value, date | time):  # no format applies to these
                data[declared.column_name] = cell.value
            return then(declared.clean(data, **self.job.hooks.for_row(self.indexes[at])))

        values: list[Any] = []
        for at, cell in enumerate(cells):
            if isinstance(cell, Broken):
                self.problems.setdefault(at, []).append(Problem(header, _message(cell.cause)))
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
            self.problems.setdefault(at, []).extend(problems_of(error, self.schema, header))
            return None


def _message(cause: Any) -> Any:
    return verbatim(cause) if isinstance(cause, str) else cause


def _validated(cleaner: Cleaner, value: Any) -> Any:
    if is_blank(value):
        return None
    if cleaner.parse_list and isinstance(value, list):
        return cleaner.validate(cleaner.parse_list(to_cell(value)))
    value = cleaner.field.to_python(value)
    if isinstance(value, str):
        check_storable(value)
    if cleaner.field.choices and not cleaner.parse_list and value not in dict(cleaner.field.flatchoices):
        raise ValidationError(msg("%(value)s is not one of the field's choices.", value=repr(value)))
    return cleaner.validate(value)
