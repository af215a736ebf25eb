"""The survey: one pass that maps columns, cleans values and spools the rows to disk."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from importer.pipeline.batch import BatchCleaner
from importer.pipeline.cleaning import kind_of
from importer.pipeline.job import Input, Job
from importer.pipeline.rows import Row
from importer.pipeline.spool import Spool
from importer.ranking import check_columns, fact_reader
from importer.reading import Kind, Table, describe_conventions, map_columns, recogniser, settle
from importer.reading.headers import Columns
from linking.errors import Refused
from linking.keyset import digest
from linking.tables.sequences import keep_ahead

BATCH = 2_000
ROWS, KEYS = "rows", "keys"  # the spool's lanes; the second holds just what grouping needs

Progress = Callable[[str, float], None]


def describe(job: Job, given: Input) -> None:
    """Work out, and note on the source, which column is which and how its values are written."""
    source, table = given.source, given.table
    columns = _columns(job, table)
    for name in job.schema.id_fields:
        if table.header and not job.hooks.edits_rows and job.schema.column_of(name) not in columns.positions:
            raise Refused(
                f"{table.name} lacks the column '{job.schema.column_of(name)}' of import_id_fields."
            )
    kinds = {columns.positions[column]: kind for column, kind in _kinds(job) if column in columns.positions}
    settled = settle(_without_empty(table, job.options.empty), kinds, job.options.reading)
    source.header = [storable(cell) for cell in table.header]
    source.columns = columns.positions
    source.ignored = [storable(cell) for cell in columns.ignored]
    source.conventions = {column: settled[at] for column, at in columns.positions.items() if at in settled}
    source.how = {
        name: storable(text) for name, text in (table.how | describe_conventions(table, settled)).items()
    }


def survey(job: Job, spool: Spool, progress: Progress) -> int:
    """Returns the number of rows."""
    count = 0
    seen: Counter[int] = Counter()
    ids: set[Any] = set()
    if not job.releases:
        check_columns([given.table for given in job.inputs.values()], job.options.policies)
    for done, given in enumerate(job.inputs.values()):
        cleaner = BatchCleaner(job, given)
        facts = (
            fact_reader(given.table, job.options.policies, job.options.reading)
            if job.options.policies.columns
            else None
        )
        records = given.table.rows()
        while batch := list(islice(records, BATCH)):
            rows = cleaner.clean(count, batch)
            _identify(job, given, rows, seen)
            for row in rows if facts else ():
                row.facts = facts(row.cells)  # type: ignore[misc]
            spool.add(ROWS, [_packed(row) for row in rows])
            spool.add(KEYS, [_keys(job, row) for row in rows if not row.problems])
            count += len(rows)
            ids = _extreme_ids(job, rows, ids)
            progress("reading", (done + given.table.progress()) / len(job.inputs))
        given.source.footer = [storable(line) for line in given.table.footer]
    for ledger in job.ledgers.values():
        ledger.close()
    if None in ids and not job.preview:  # a row with no id must not be given one that a later row names
        keep_ahead(job.schema.model, list(ids - {None}))
    return count


def _extreme_ids(job: Job, rows: Sequence[Row], earlier: set[Any]) -> set[Any]:
    """The highest id that a row gives, and None if a row gives none."""
    pk = job.schema.model._meta.pk.name
    if pk not in job.schema.columns:
        return earlier
    ids = earlier | {row.values.get(pk) for row in rows if not row.problems}
    return (ids & {None}) | set(sorted(pk for pk in ids if pk is not None)[-1:])


def storable(text: str) -> str:
    """A file's text as a report can hold it."""
    return text.encode(errors="replace").decode().replace("\0", "\\0")


def _packed(row: Row) -> tuple[Any, ...]:
    """Tuples pickle several times as fast as objects. ``Row(*packed)`` gives the row back."""
    packed = (
        row.index,
        row.file,
        row.number,
        row.cells,
        row.values,
        row.links,
        row.reference,
        row.fingerprint,
    )
    return (*packed, row.problems, row.data, row.facts) if row.problems or row.data or row.facts else packed


def _keys(job: Job, row: Row) -> tuple[Any, ...]:
    links = row.links if job.schema.key_links or job.schema.self_links else None
    return row.index, row.reference, row.fingerprint, links


def _identify(job: Job, given: Input, rows: Sequence[Row], seen: Counter[int]) -> None:
    """Give each row its reference, or failing that a fingerprint."""
    keys, names = job.own.keys, {key.name for key in job.schema.keys}
    only = None if len(names) == len(keys.keys) else names
    for row in rows:
        if row.problems:
            continue
        values = row.values
        if job.schema.key_links:  # which record a link is, is not known yet
            values = values | {r.name: "?" for r in job.schema.key_links if row.links.get(r.name)}
        if any(reference := keys.reference(values, only)):
            row.reference = reference
        elif given.held:
            row.fingerprint = given.held[row.number].fingerprint
        elif not job.inserts:
            content = job.content(row)
            seen[short := int(content[:15], 16)] += 1
            row.fingerprint = fingerprint(job, content, seen[short])


def fingerprint(job: Job, content: str, occurrence: int) -> str:
    return digest(f"{job.run.scope}/{job.schema.entity.label}#{content}:{occurrence}")


def _columns(job: Job, table: Table) -> Columns:
    targets, explicit = job.schema.targets, job.options.map
    if job.hooks.edits_rows and not any(map(recogniser(targets, explicit), table.header)):
        return Columns({}, [])  # the hook is to make the resource's columns from these
    try:
        return map_columns(table.header, targets, explicit)
    except Refused as error:
        raise Refused(f"{table.name}: {error}") from error


def _kinds(job: Job) -> Iterator[tuple[str, Kind]]:
    fields = [(c.declared.column_name, c.field) for c in job.schema.columns.values() if not c.custom]
    for relation in job.schema.relations.values():
        if not (relation.many or relation.custom):
            fields += [(column, relation.entity.get_field(name)) for name, column in relation.columns.items()]
    return ((column, kind) for column, field in fields if (kind := kind_of(field)))


def _without_empty(table: Table, empty: Sequence[str]) -> Table:
    """A stand-in for no value, such as 0/0/0 or 9.999, has no say in how its column is read."""
    words = {word.strip().casefold() for word in empty}
    if not words:
        return table

    def read() -> Iterator[tuple[int, list[str], str | None]]:
        for number, cells, problem in table.rows():
            yield number, ["" if cell.strip().casefold() in words else cell for cell in cells], problem

    return Table(table.name, table.header, read, table.progress)
