"""Which stored row gave which fields. A held row is released in the light of these."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from importer.models import HeldRow, RowTrace, Run
from importer.runs.job import Job
from importer.runs.ranking import best_ranks, followed, marks_of
from linking import db
from linking.keyset import KeySet
from linking.resolving.applied import Applied
from linking.resolving.claims import NO_ROW, Claim, Level, Origin
from linking.resolving.plans import Action
from linking.resolving.rulings import UNHEEDED, WHOLE
from linking.spool import Spool
from linking.values import concrete

PAGE = 1_000

Trace = tuple[Any, Origin, tuple[str, ...]]
"""A stored row's record, its origin, and the fields that it gave."""


class Traces:
    """Until some row is held, those of a run's chunks only wait on disk."""

    def __init__(self, job: Job, spool: Spool) -> None:
        self.job, self.spool = job, spool
        self._new: list[tuple[str, list[Trace]]] = []  # of the chunk at hand by entity, unless stored by now
        self._has_backlog = False

    def prepare(self, applied: Applied) -> None:
        """The part that needs no query. It comes first."""
        self._new = [(self.job.schema.entity.label, _traces(applied)), *_of_links(applied).items()]
        self._new += _of_ranks(self.job, applied).items() if self.job.releases else ()

    def save(self) -> None:
        """In the chunk's transaction, after its own held rows."""
        job, held = self.job, db.rows_of(HeldRow)
        written = (level.entity.model for level in (job.schema.level, *job.context.updating_links))
        if (held if job.context.clears else held.filter(entity__in=_linking_to(written))).exists():
            earlier = self.spool.items("traces") if self._has_backlog else ()
            pages = (
                page
                for label, traces in chain(earlier, self._new)
                for page in _trace_pages(job.run, job.context.keysets[label], traces)
            )
            db.copy(RowTrace._meta.db_table, ("run_id", "entity", "records", "entries"), pages)
            self._new = []

    def accept(self) -> None:
        """The chunk has committed."""
        if self._new:
            self.spool.add("traces", self._new)
        self._has_backlog, self._new = bool(self._new), []


def read_traces(
    level: Level, records: Collection[str], since: int
) -> Iterator[tuple[str, int, Origin, list[str]]]:
    """Those of these records, from that run on: each with its record, run, origin and fields."""
    pages = db.rows_of(RowTrace).filter(entity=level.entity.label, run__gte=since)
    for page in pages.filter(records__has_any_keys=list(records)).iterator(20):
        data = json.loads(page.entries)
        fields = [_renamed(names, level.keyset.first_names.present) for names in data["fields"]]
        for record, (file, number), shape in zip(page.records, data["origins"], data["shapes"], strict=True):
            if record in records:
                yield record, page.run_id, (file, number), fields[shape]


def _traces(applied: Applied) -> list[Trace]:
    level, traces = applied.plan.context.root, []
    made, shapes = applied.made[level.entity.label], dict[Any, tuple[str, ...]]()
    to_many = [name for name, link in level.links.items() if link.many]
    updates, clears = level.on_existing == "update", applied.plan.context.clears
    for action in applied.plan.stored:
        pk = made[action.record] if action.stored is None else action.record
        is_plain = action.draft is None and not action.notes and (updates or action.stored is None)
        for row in action.claims:
            names = (*row.values, *row.links) if is_plain else _heeded(action, row)
            if clears or (shape := shapes.get(names)) is None:
                whole = (n for n in to_many if n in names and (level.links[n].replace or not row.links[n]))
                shape = shapes[names] = (*names, *map(WHOLE.format, whole))
            traces.append((pk, row.origin, shape))
    return traces


def _of_links(applied: Applied) -> dict[str, list[Trace]]:
    """By entity, for the links that replace values. They have no origin, since they are no row's own."""
    plan, traces = applied.plan, defaultdict(list)
    for claim in plan.used if plan.context.updating_links else ():
        pk = applied.pk_of(claim.level, plan.linked[claim].record)
        if claim.level.on_existing == "update" and pk is not None:
            traces[claim.level.entity.label].append((pk, NO_ROW, _heeded(plan.linked[claim], claim)))
    return traces


def _of_ranks(job: Job, applied: Applied) -> dict[str, list[Trace]]:
    """By entity, the ranks that released rows have brought to their links' records."""
    ids, traces = applied.plan.identities, defaultdict(list)
    for action, row in ((one, row) for one in applied.plan.stored for row in one.claims if row.number >= 0):
        ranks = best_ranks([job.inputs[row.origin[0]].held[row.origin[1]]])
        for link in followed(row, action.uses):
            pk = applied.pk_of(link.level, ids.record_of(link))
            if pk is not None and (marks := marks_of(link, ranks)):
                traces[link.level.entity.label].append((pk, NO_ROW, marks))
    return traces


def _linking_to(models: Iterable[Any]) -> set[str]:
    """The labels of these models, and of all whose rows may have a link to one, at any depth."""
    found = set(models)
    waiting = list(found)
    while waiting:
        relations = (one for one in waiting.pop()._meta.get_fields(include_hidden=True) if one.auto_created)
        new = {concrete(one.related_model) for one in relations if one.related_model} - found
        found |= new
        waiting += new
    return {model._meta.label_lower for model in found}


def _heeded(action: Action, row: Claim) -> tuple[str, ...]:
    """The fields in which the record has this row's value. Those that it only offered are not emptied."""
    only_fills = action.level.on_existing != "update"
    left = {note.params.get("field") for note in action.notes}
    names = []
    for name in (*row.values, *row.links):
        is_lost = action.draft is not None and row not in action.draft.donors.get(name, ())
        if only_fills and action.stored and name not in action.values and name not in action.added:
            names += [UNHEEDED.format(name)] if row.values.get(name, row.links.get(name)) else []
        elif not is_lost and name not in left:
            names.append(name)
    return tuple(names)


def _trace_pages(run: Run, keys: KeySet, traces: list[Trace]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(traces), PAGE):
        pks, origins, names = zip(*traces[start : start + PAGE], strict=True)
        shapes = {shape: n for n, shape in enumerate(dict.fromkeys(names))}
        fields = [_renamed(shape, keys.first_names.first) for shape in shapes]
        entries = {"origins": origins, "fields": fields, "shapes": [shapes[one] for one in names]}
        yield run.pk, keys.entity.label, json.dumps(list(map(str, pks))), json.dumps(entries)


def _renamed(names: Iterable[str], rename: Callable[[str], str]) -> list[str]:
    """A trace is stored under the fields' first names, so that it outlasts a rename."""
    return [rename(name) + colon + mark for name, colon, mark in (one.partition(":") for one in names)]
