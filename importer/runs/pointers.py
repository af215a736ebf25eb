"""For a preview: what would point at a record, had the rows so far been stored."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from django.db.models import Model

from importer.compat.errors import in_use_problem
from importer.runs.job import Job
from linking import db
from linking.relations import Pointer, Relation, links_to
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import Action
from linking.resolving.problems import Problem
from linking.resolving.storage import pointing_by_value
from linking.tables.behaviour import has_own_delete

Target = tuple[Any, Any]  # a foreign key, and a value of it


def as_previewed(
    job: Job, model: type[Model], pks: Collection[Any], stored: Iterable[Pointer]
) -> list[Pointer]:
    """The ``stored`` pointers at these records, less those that rows have moved, plus those that they add."""
    cache = job.resolver.cache
    found = [one for one in stored if one.row not in cache.pointers.get(one.relation.field, ())]
    for key in (key for key in cache.pointers if links_to(model, [key])):
        relation, records = Relation(key, key.target_field), db.filter_in(db.rows_of(model), "pk", pks)
        owners = dict(records.values_list(relation.target.attname, "pk"))
        found += [Pointer(relation, row, owners[v]) for row, v in cache.pointers[key].items() if v in owners]
    return [one for one in found if not _is_deleted(job, one.relation.model, one.row)]


def _is_deleted(job: Job, model: type[Model], pk: Any) -> bool:
    """Whether the row would be gone. A model's own ``delete()`` is taken for a soft one."""
    own = job.schema.model
    return pk in job.resolver.cache.deleted and issubclass(own, model) and not has_own_delete(own)


class Pointers:
    """Follows one plan's ``writes``, row by row. A value that is pointed at by ``to_field`` cannot change."""

    def __init__(self, job: Job, writes: Sequence[Action]) -> None:
        self.job, levels = job, job.context.levels
        by_value = [(level, relation) for level in levels for relation in pointing_by_value(level)]
        keys = {level.relation for level in levels[1:] if not level.many}
        self.keys = keys & {relation.field for _, relation in by_value}  # the foreign keys that matter
        if job.hooks.deletes or (job.feed and job.feed.retire == "delete"):
            self.keys |= {key for key in keys if links_to(job.schema.model, [key])}
        self.old: dict[Claim, dict[Target, Problem]] = defaultdict(dict)  # what each write gives up
        self.gone: dict[Target, Problem] = {}
        self.used: set[Target] = set()
        for level, relation in by_value:
            self._look_up(level, relation, writes)

    def _look_up(self, level: Level, relation: Relation, writes: Sequence[Action]) -> None:
        key, name = relation.field, relation.target.name
        changing = (w for w in writes if w.level is level and name in w.values)
        old = {w.claims[0]: w.stored[name] for w in changing if w.stored and w.stored.get(name) is not None}
        if not (old and relation.forbids_change()):
            return
        for claim, value in old.items():
            self.old[claim][key, value] = in_use_problem(level, relation)
        rows = dict(relation.rows(old.values()).values_list("pk", key.attname))
        rows |= self.job.resolver.cache.pointers.get(key, {})
        moving = {write.record for write in writes if key in self._links(write)}
        staying = (row for row in rows.keys() - moving if not _is_deleted(self.job, relation.model, row))
        self.used.update((key, rows[row]) for row in staying)

    def problems(self, writes: Sequence[Action]) -> list[Problem]:
        """What one row's writes would be refused for."""
        if not self.old:
            return []
        new = [target for write in writes for target in self._links(write).items()]
        old = (item for write in writes for item in self.old.get(write.claims[0], {}).items())
        in_use = (problem for target, problem in old if target in self.used or target in new)
        return [*in_use, *(self.gone[target] for target in new if target in self.gone)][:1]

    def accept(self, writes: Sequence[Action]) -> None:
        for write in writes:
            self.gone |= self.old.get(write.claims[0], {})
            for key, value in self._links(write).items():
                self.used.add((key, value))
                self.job.resolver.cache.pointers[key][write.record] = value

    def _links(self, write: Action) -> dict[Any, Any]:
        given = (key for key in self.keys if key.name in write.values)
        return {key: write.values[key.name] for key in given if issubclass(write.level.model, key.model)}
