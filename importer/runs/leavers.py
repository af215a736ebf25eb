"""Held rows whose ids a later snapshot lacks. They have no record yet that it could retire."""

from collections import defaultdict
from collections.abc import Sequence

from importer.models import HeldRow, Run
from importer.rows import Batch
from importer.runs.job import Job
from linking import bindings, db
from linking.bindings import Bound
from linking.resolving import retiring


class Leavers:
    """Is shown each batch's ids. A snapshot marks such rows, and their release marks the ids as gone."""

    def __init__(self, job: Job) -> None:
        self.job, self.keys = job, job.schema.level.keyset
        self._unseen: dict[str, list[int]] = defaultdict(list)  # in a snapshot: held rows by id
        self._gone: set[str] = set()  # in a release: the digests of ids
        run, held = job.run, db.rows_of(HeldRow).filter(entity=job.schema.entity.label)
        self._earlier = held.filter(run__feed=run.feed, run__scope=run.scope, run__lt=run.pk)
        if job.options.snapshot and not (job.releases or job.preview):
            for pk, identifiers in self._earlier.values_list("pk", "identifiers"):
                for name in identifiers.get(self.keys.keys[0].name, ()):
                    self._unseen[name].append(pk)
        self._has_held = bool(self._unseen)

    def see(self, batch: Batch, ids: Sequence[str | None]) -> None:
        for name in self._unseen.keys() & ids if self._unseen else ():
            del self._unseen[name]
        if held := self.job.inputs[batch.file].held:
            runs = [held[number].missed_by for number in batch.numbers]
            standing = db.rows_of(Run).filter(pk__in=set(runs) - {None}, undone_at=None).in_bulk()
            names = (name for name, run in zip(ids, runs, strict=True) if name and run in standing)
            self._gone |= {self.keys.digest(0, name) for name in names}
            self._gone -= {one.digest for one in self._latest() if not one.retired}  # they are back

    def save(self) -> None:
        job = self.job
        if self._has_held:
            lacking = [pk for pks in self._unseen.values() for pk in pks]
            self._earlier.exclude(missed_by=None).update(missed_by=None)
            db.filter_in(self._earlier, "pk", lacking).update(missed_by=job.run.pk)
        brought = [one for one in self._latest() if not one.retired]
        retiring.mark_gone(job.schema.entity, {None: brought}, job.run.cause, {})

    def _latest(self) -> list[Bound]:
        return list({one.digest: one for one in bindings.look_up(self._gone)}.values())
