"""The survey: one pass that cleans values and spools the rows to disk."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any

from importer.pipeline.job import Input, Job
from importer.pipeline.surveying.batch import CLEAR, Batch
from importer.pipeline.surveying.describing import rows_at_once
from importer.pipeline.surveying.intake import BatchCleaner
from importer.pipeline.tools.spool import Spool
from importer.ranking import check_columns, fact_reader
from importer.reading.cells import storable
from linking.keyset import digest
from linking.tables.sequences import keep_ahead

BATCH = 2_000
ROWS, KEYS = "rows", "keys"  # the spool's lanes; the second holds just what grouping needs

Progress = Callable[[str, float], None]


def survey(job: Job, spool: Spool, progress: Progress) -> int:
    """Returns the number of rows."""
    count = 0
    seen: Counter[int] = Counter()
    ids: set[Any] = set()
    policies = job.options.policies
    if not job.releases:
        check_columns([given.table for given in job.inputs.values()], policies)
    size = rows_at_once(job, BATCH)
    for done, given in enumerate(job.inputs.values()):
        cleaner = BatchCleaner(job, given)
        facts = fact_reader(given.table, policies, job.options.reading) if policies.columns else None
        records = given.table.rows()
        while page := list(islice(records, size)):
            batch = cleaner.clean(count, page)
            _add_references(job, batch)
            _add_fingerprints(job, given, batch, seen)
            batch.more["facts"] = list(map(facts, batch.cells)) if facts else ()
            spool.add(ROWS, [batch])
            spool.add(KEYS, [_keys(job, batch)])
            count += len(batch)
            ids = _extreme_ids(job, batch, ids)
            progress("reading", (done + given.table.progress()) / len(job.inputs))
        given.source.footer = [storable(line) for line in given.table.footer]
    for ledger in job.ledgers.values():
        ledger.close()
    if None in ids and not job.preview:  # a row with no id must not be given one that a later row names
        keep_ahead(job.schema.model, list(ids - {None}))
    return count


def _extreme_ids(job: Job, batch: Batch, earlier: set[Any]) -> set[Any]:
    """The highest id that a row gives, and None if a row gives none."""
    pk = job.schema.model._meta.pk.name
    if pk not in job.schema.columns:
        return earlier
    ids = earlier | {row.values.get(pk) for row in batch.rows() if not row.problems}
    return (ids & {None}) | set(sorted(pk for pk in ids if pk is not None)[-1:])


def _keys(job: Job, batch: Batch) -> Batch:
    """Just what grouping needs."""
    links = batch.links if job.schema.key_links or job.schema.self_links else {}
    more = {name: batch.more.get(name, ()) for name in ("reference", "fingerprint")}
    return Batch(batch.file, batch.indexes, (), (), links=links, more=more)


def _add_references(job: Job, batch: Batch) -> None:
    """A rejected row has none, and neither has a row with no key."""
    columns = dict(batch.values)
    if job.options.blank == "clear":
        columns = {name: [None if v is CLEAR else v for v in column] for name, column in columns.items()}
    for relation in job.schema.key_links:  # which record a link is, is not known yet
        columns[relation.name] = ["?" if numbers else None for numbers in batch.links.get(relation.name, ())]
    names = {key.name for key in job.schema.keys}
    columns = {name: column for name, column in columns.items() if column}
    values = [key.column(columns if key.name in names else {}, len(batch)) for key in job.own.keys.keys]
    pairs = zip(zip(*values, strict=True), batch.column("problems"), strict=False)
    batch.more["reference"] = [reference if any(reference) and not bad else None for reference, bad in pairs]


def _add_fingerprints(job: Job, given: Input, batch: Batch, seen: Counter[int]) -> None:
    keyless = [at for at, reference in enumerate(batch.column("reference")) if reference is None]
    if not keyless:
        return
    fingerprints: list[str | None] = [None] * len(batch)
    for at, row in zip(keyless, batch.take(keyless).rows(), strict=True):
        if row.problems:
            continue
        if given.held:
            fingerprints[at] = given.held[row.number].fingerprint
        elif not job.inserts:
            content = job.content(row)
            seen[short := int(content[:15], 16)] += 1
            fingerprints[at] = fingerprint(job, content, seen[short])
    batch.more["fingerprint"] = fingerprints


def fingerprint(job: Job, content: str, occurrence: int) -> str:
    return digest(f"{job.run.scope}/{job.schema.entity.label}#{content}:{occurrence}")
