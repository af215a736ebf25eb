"""A text primary key that is also a key: the file's ``no`` is the stored ``NO``."""

from collections import defaultdict
from collections.abc import Container

from importer.rows import Batch
from importer.runs.job import Job
from linking import db
from linking.keys import Key
from linking.lookup import Finder
from linking.models import Alias


def respell_codes(job: Job, batch: Batch, rejected: Container[int]) -> None:
    """Spell each row's primary key as its record does, or as the first row of a new one.

    One that several records fit stays as it is.
    """
    name = job.schema.entity.model._meta.pk.name
    keys = (key for key in job.schema.level.keys if key.indexed and key.identifies and key.fields == [name])
    if job.inserts or name not in batch.values or not (key := next(keys, None)):
        return
    codes = batch.values[name] = list(batch.values[name])
    values = {code: key.value({name: code}) for code in codes if isinstance(code, str)}
    stored = _stored(job, key, set(filter(None, values.values())))
    for at, code in enumerate(codes):
        if not (value := values.get(code)):
            continue
        if len(found := stored.get(value, set())) == 1:
            [codes[at]] = found
        elif not found and at not in rejected:
            codes[at] = job.codes.setdefault(value, code)


def _stored(job: Job, key: Key, values: set[str]) -> dict[str, set[str]]:
    """By key value: the primary keys of the records that have it, and of those that were merged away."""
    keys = job.schema.level.keyset
    finder, n = Finder(keys, pending=job.context.pending.get(keys.entity.label)), keys.keys.index(key)
    found, former = defaultdict(set), set()
    for _, value, pk, kind in finder.hits([(n, value) for value in values]):
        if kind:
            former.add(keys.digest(n, value))
        else:
            found[value].add(pk)
    merged = db.rows_of(Alias).filter(kind=Alias.Kind.MERGE)
    for alias in db.filter_in(merged, "digest", former) if former else ():
        found[key.value(alias.values) or ""].add(alias.values[key.fields[0]])
    return found
