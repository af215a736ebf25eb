"""A text primary key that is also a key: the file's ``no`` is the stored ``NO``."""

from collections import defaultdict
from collections.abc import Container

from importer.rows import Batch
from importer.runs.job import Job
from linking import db
from linking.lookup import Finder
from linking.models import Alias


class Codes:
    """Gives rows the spelling of their record's primary key, by which they are then matched."""

    def __init__(self, job: Job) -> None:
        self.job, self.keys, self.name = job, job.schema.level.keyset, job.schema.entity.model._meta.pk.name
        used = (key for key in job.schema.level.keys if key.indexed and key.identifies and not job.inserts)
        self.key = next((key for key in used if key.fields == [self.name]), None)

    def respell(self, batch: Batch, rejected: Container[int]) -> None:
        """A code that several records fit stays as it is."""
        if not (self.key and self.name in batch.values):
            return
        codes = list(batch.values[self.name])
        values = {code: self.key.value({self.name: code}) for code in codes if isinstance(code, str)}
        stored = self._stored(self.keys.keys.index(self.key), set(filter(None, values.values())))
        for at, code in enumerate(codes):
            if not (value := values.get(code)):
                continue
            if len(found := stored.get(value, ())) == 1:
                [codes[at]] = found
            elif not found and at not in rejected:
                codes[at] = self.job.codes.setdefault(value, code)
        batch.values[self.name] = codes

    def _stored(self, key: int, values: set[str]) -> dict[str, set[str]]:
        """By key value: the codes of the records that have it, and of those that were merged away."""
        finder = Finder(self.keys, pending=self.job.context.pending.get(self.keys.entity.label))
        found, merged = defaultdict(set), set()
        for _, value, pk, kind in finder.hits([(key, value) for value in values]):
            if kind:
                merged.add(self.keys.digest(key, value))
            else:
                found[value].add(pk)
        aliases = db.filter_in(db.rows_of(Alias).filter(kind=Alias.Kind.MERGE), "digest", merged)
        for alias in aliases if merged else ():
            found[self.keys.remembered(alias.values)[key] or ""].add(alias.values[self.name])
        return found
