"""Holding rows: filing their questions, storing each row once, and noting what its release will need."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from importer.models import HeldRow, RowTrace, Run, Source
from importer.options import Options
from importer.reading import dump_cells
from importer.rows import Batch, Row, rows_of
from importer.runs.job import Job
from importer.runs.notes import title_of
from linking import db, review
from linking.models import Question
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim, Level, Origin
from linking.resolving.plans import Action
from linking.resolving.rulings import UNHEEDED, WHOLE
from linking.review import wording
from linking.review.asking import MOST_CANDIDATES
from linking.rules.matching import Match, New, strongest
from linking.sealing import SecretDict, SecretText, with_secrets_sealed
from linking.spool import Spool
from linking.values import Values, dump_values, load_values

Waits = HeldRow.questions.through
TRACE_PAGE = 1_000
MOST_TIES = 5  # one is enough, unless it is in doubt itself
PASSING_OPTIONS = ("dry_run", "atomic", "snapshot", "max_retire")  # they do not change what a row does

Waiting = Mapping[Claim, tuple[HeldRow, list[Question]]]
"""Rows that an earlier run holds, each with its stored form and its open questions."""


class Holding:
    def __init__(self, job: Job, spool: Spool) -> None:
        self.job, self.spool = job, spool
        self._alike: dict[tuple[int, str], list[int]] = defaultdict(list)  # held rows by file and cells
        self._last_alike = 0
        held = db.rows_of(HeldRow).filter(entity=job.schema.entity.label, run__scope=job.run.scope)
        if identifiers := [] if job.releases else list(held.values_list("identifiers", flat=True)):
            job.context.held_values.update(*(values for one in identifiers for values in one.values()))
            self._read_alike()
        self._found: dict[int, int] = {}  # the id of the held row that each row repeats
        self._is_checked = self._has_rival = False
        self._traces: list[Any] = []  # of the chunk at hand, unless they have been stored
        self._has_backlog = self._will_have_backlog = False
        self._ties: dict[Claim, list[Values]] = {}

    def _read_alike(self) -> bool:
        """Add the rows that other runs have held since the last call. Returns whether there were any."""
        found = [] if self.job.releases else list(_held_alike(self.job, self._last_alike))
        for file, cells, pk in found:
            self._alike[file, cells].append(pk)
            self._last_alike = max(self._last_alike, pk)
        return bool(found)

    def recognise(self, batch: Batch) -> None:
        """Note the rows that are held already, cell for cell and with the same options."""
        for index, cells in zip(batch.indexes, batch.more["cells"], strict=True) if self._alike else ():
            self._recognise(index, batch.file, cells)

    def _recognise(self, index: int, file: int, cells: Any) -> None:
        if index not in self._found and (ids := self._alike.get((file, dump_cells(cells)))):
            self._found[index], self._is_checked = ids.pop(), False

    def waiting(self, rows: Sequence[Row]) -> Waiting:
        """Under the lock, so it also finds the rows that a simultaneous run has held."""
        self._has_rival |= self._read_alike()
        for row in rows if self._has_rival else ():
            self._recognise(row.number, row.origin[0], row.cells)
        if self._found and not self._is_checked:
            self._leave_parts_of_conflicts()
        wanted = (
            {self._found[row.number]: row for row in rows if row.number in self._found and not row.problems}
            if self._found
            else {}
        )
        if not wanted:
            return {}
        asked = defaultdict(list)
        waits = db.filter_in(db.rows_of(Waits), "heldrow", wanted).filter(question__state=Question.State.OPEN)
        pairs = list(waits.values_list("heldrow", "question"))
        questions = db.filter_in(db.rows_of(Question), "pk", {question for _, question in pairs}).in_bulk()
        for held, question in pairs:
            asked[held].append(questions[question])
        return {
            wanted[one.pk]: (one, asked[one.pk]) for one in db.filter_in(db.rows_of(HeldRow), "pk", asked)
        }

    def _leave_parts_of_conflicts(self) -> None:
        """A file that has only some of the rows in conflict may well have them right."""
        found, self._is_checked = set(self._found.values()), True
        conflicts = db.filter_in(db.rows_of(Waits), "heldrow", found).filter(
            question__kind=Question.Kind.CONFLICT
        )
        rows = defaultdict(set)
        waits = db.rows_of(Waits).filter(question__in=conflicts.values("question"))
        for held, run, question in waits.values_list("heldrow", "heldrow__run", "question"):
            rows[run, question].add(held)
        parts = set().union(*(some for some in rows.values() if not some <= found))
        self._found = {index: held for index, held in self._found.items() if held not in parts}

    def titles(self, applied: Applied, waiting: Waiting) -> dict[Claim, list[str]]:
        """Of each held row's questions."""
        titles = {}
        for action in (action for action in applied.plan.actions if action.outcome == "held"):
            asked = list(dict.fromkeys(map(title_of, action.asks)))
            titles.update({row: asked or list(map(wording.title, waiting[row][1])) for row in action.claims})
        return titles

    def hold(self, applied: Applied, waiting: Waiting) -> None:
        actions = [action for action in applied.plan.actions if action.outcome == "held"]
        questions = review.ask((ask for action in actions for ask in action.asks), applied) if actions else {}
        new, again, waits, seen = [], [], [], Counter[str]()
        for action in actions:
            asked = {questions[ask.keys, ask.about].pk for ask in action.asks}
            # A record's own rows are held together anyway.
            of_links = (ask for ask in action.asks if ask.is_between_links)
            conflicts, baseline = (
                {questions[a.keys, a.about].pk for a in of_links},
                _baseline(applied, action),
            )
            for row in rows_of(action):
                held, before = waiting.get(row, (None, []))
                if held and (not asked or asked.issuperset(question.pk for question in before)):
                    again.append(self._taken_over(held, row, baseline))
                else:
                    new.append(held := self._held_row(applied, row, baseline, seen))
                    held.conflicts = sorted(conflicts.union(held.conflicts))
                waits += [(held, question) for question in asked.difference(q.pk for q in before if held.pk)]
        for held in (*new, *again) if self.job.schema.level.has_secrets else ():
            held.cells, held.baseline = SecretText(held.cells), SecretDict(held.baseline)
            held.ties, held.identifiers = SecretDict(held.ties), SecretDict(held.identifiers)
        db.rows_of(HeldRow).bulk_create(new, batch_size=1000)
        if again:
            _take_over(again)
        if waits:
            db.copy(
                Waits._meta.db_table, ["heldrow_id", "question_id"], [(held.pk, pk) for held, pk in waits]
            )
        self._trace()

    def _taken_over(self, held: HeldRow, row: Row, baseline: dict[str, Values]) -> HeldRow:
        """It is as new as this run, which says it again."""
        if held.run_id != self.job.run.pk:
            held.earlier[str(held.run_id)] = [held.file, held.number]
        held.run_id, (held.file, held.number), held.baseline = self.job.run.pk, row.origin, baseline
        return held

    def _held_row(
        self, applied: Applied, row: Row, baseline: dict[str, Values], seen: Counter[str]
    ) -> HeldRow:
        job, (file, number), content = self.job, row.origin, row.content()
        seen[content] += 1
        held = HeldRow(run=job.run, file=file, number=number, cells=dump_cells(row.cells), baseline=baseline)
        held.entity, held.content = row.level.entity.label, row.content(whole=True)
        held.fingerprint = (not row.reference and row.fingerprint) or row.level.keyset.fingerprint(
            content, seen[content]
        )
        held.identifiers = applied.plan.identities.identifiers(row)
        ties = ((claim.level.path, self._ties_of(applied, claim)) for claim in row.below())
        for path, some in ties:
            held.ties |= {path: held.ties.get(path, []) + some} if some else {}
        if was := job.inputs[file].held.get(number):  # held again: it is still as old as it was
            held.superseded, held.earlier, held.ties = was.superseded, was.earlier, held.ties | was.ties
            held.conflicts = was.conflicts
            is_named = getattr(applied.plan.identities.verdicts.get(row), "vouched", False)
            is_merged = not was.baseline.keys() <= baseline.keys()
            held.baseline = (baseline if is_named or is_merged else {}) | was.baseline
        return held

    def _ties_of(self, applied: Applied, claim: Claim) -> list[Values]:
        """Other rows may be all that ties a link to its record, and they are gone by the release.

        ``Acme Inc`` finds the stored ``Acme Corp`` only while a row gives ``Acme Inc`` with its domain.
        """
        if claim not in self._ties:
            ids, (key, value) = applied.plan.identities, strongest(claim.reference or ())
            group = ids.cache.groups.get(claim, ()) if key and type(ids.verdicts.get(claim)) is Match else ()
            others = (other for other in group if other.reference and not other.level.key_links)
            givers = (
                o for o in others if o.reference and o.reference[key] == value and any(o.reference[:key])
            )
            keyed = ({name: one.values[name] for name in one.keyed()} for one in islice(givers, MOST_TIES))
            self._ties[claim] = [dump_values(claim.level.entity.model, values) for values in keyed]
        return self._ties[claim]

    def recall_ties(self) -> None:
        """Released rows' links are settled together with the references that were kept for them."""
        context, groups = self.job.context, self.job.resolver.cache.groups
        rows = (row for given in self.job.inputs.values() for row in given.held.values())
        ties = {(path, json.dumps(v)) for row in rows for path, some in row.ties.items() for v in some}
        claims: dict[Any, Claim] = {
            (c.level, *strongest(c.reference or ())): c for c in context.claims if ties
        }
        for path, text in ties:
            if path in self.job.schema.links:
                level = self.job.schema.links[path].level
                values = load_values(level.entity.model, json.loads(text))
                tie = Claim(level, values, {}, reference := level.keyset.reference(values))
                for claim in filter(None, (claims.get((level, *pair)) for pair in enumerate(reference))):
                    groups.setdefault(claim, [claim]).append(tie)

    def prepare(self, applied: Applied) -> None:
        """The part of ``hold`` that needs no query. It comes first."""
        self._traces = _traces(applied)

    def _trace(self) -> None:
        """Until some row is held, the traces of this run's chunks wait on disk."""
        job, level = self.job, self.job.schema.level
        held = (
            db.rows_of(HeldRow).all()
            if job.context.clears
            else db.rows_of(HeldRow).filter(entity=level.entity.label)
        )
        if held.exists():
            earlier = self.spool.pages("traces") if self._has_backlog else ()
            pages = (
                page for traces in (*earlier, self._traces) for page in _trace_pages(job.run, level, traces)
            )
            db.copy(RowTrace._meta.db_table, ("run_id", "entity", "records", "entries"), pages)
            self._traces = []
        self._will_have_backlog = bool(self._traces)

    def accept(self) -> None:
        """The chunk has committed."""
        if self._traces:
            self.spool.add("traces", self._traces)
        self._has_backlog, self._traces = self._will_have_backlog, []


def _held_alike(job: Job, after: int) -> Iterator[tuple[int, str, int]]:
    """The rows past an id that were held from a file read like one of the job's: that file, cells and id."""
    run, held = job.run, db.rows_of(HeldRow).filter(entity=job.schema.entity.label, pk__gt=after)
    holding = held.values("run")
    runs = db.rows_of(Run).filter(pk__in=holding, resource=run.resource, scope=run.scope).exclude(pk=run.pk)
    alike = [other for other in runs if _way_of(other) == _way_of(run)]
    for source in db.rows_of(Source).filter(run__in=alike).order_by("run") if alike else ():
        for position, given in job.inputs.items():
            ours = given.source
            if (ours.header, ours.columns, ours.conventions) == (
                source.header,
                source.columns,
                source.conventions,
            ):
                rows = held.filter(run=source.run_id, file=source.position).order_by("-number")
                yield from ((position, cells, pk) for cells, pk in rows.values_list("cells", "pk"))
                if len(job.inputs) == 1 or ours.name == source.name:
                    break


def _way_of(run: Run) -> Any:
    options = {
        name: value for name, value in Options.load(run.options).dump().items() if name not in PASSING_OPTIONS
    }
    return json.dumps([run.arguments, run.access, options], sort_keys=True)


def _take_over(rows: Sequence[HeldRow]) -> None:
    """One statement: ``bulk_update`` takes time in the square of its batch."""
    columns = [
        (r.pk, r.run_id, r.file, r.number, json.dumps(r.earlier), json.dumps(with_secrets_sealed(r.baseline)))
        for r in rows
    ]
    db.execute(
        "UPDATE importer_heldrow SET run_id = r, file = f, number = n, earlier = e, baseline = b,"
        " superseded = '{}'"
        " FROM unnest(%s::bigint[], %s::bigint[], %s::int[], %s::bigint[], %s::jsonb[], %s::jsonb[])"
        " AS new (pk, r, f, n, e, b) WHERE id = pk",
        [db.array(column) for column in zip(*columns, strict=True)],
    )


def baseline_key(level: Level, record: Any) -> str:
    return f"{level.entity.label}:{record}" if level.path else str(record)


def _baseline(applied: Applied, action: Action) -> dict[str, Values]:
    """The present values of each stored record that the rows may turn out to replace values of."""
    ids, found = applied.plan.identities, {}
    updating = (
        claim for row in action.claims for claim in row.below() if claim.level.on_existing == "update"
    )
    for claim in (action.claims[0], *updating):
        level, verdict = claim.level, ids.verdicts.get(claim)
        names = [*level.columns, *(name for name, link in level.links.items() if not link.many)]
        records = verdict.candidates if verdict and len(verdict.candidates) <= MOST_CANDIDATES else ()
        for record in (record for record in records if type(record) is not New):
            values = applied.current(level, record)
            found[baseline_key(level, record)] = dump_values(
                level.model, {n: values[n] for n in names if n in values}
            )
    return found


def _traces(applied: Applied) -> list[tuple[Any, Origin, tuple[str, ...]]]:
    """For each stored row: its record, its origin, and the fields that it gave."""
    level, traces = applied.plan.context.root, []
    made, shapes = applied.made[level.entity.label], dict[Any, tuple[str, ...]]()
    to_many, updates = (
        [name for name, link in level.links.items() if link.many],
        level.on_existing == "update",
    )
    for action in applied.plan.stored:
        pk = made[action.record] if action.stored is None else action.record
        is_plain = action.draft is None and not action.notes and (updates or action.stored is None)
        for row in action.claims:
            names = (*row.values, *row.links) if is_plain else _heeded(action, row)
            if names not in shapes or applied.plan.context.clears:
                whole = (n for n in to_many if n in names and (level.links[n].replace or not row.links[n]))
                shapes[names] = (*names, *map(WHOLE.format, whole))
            traces.append((pk, row.origin, shapes[names]))
    return traces


def _heeded(action: Action, row: Claim) -> tuple[str, ...]:
    """The fields in which the record has this row's value. Those that it only offered are not emptied."""
    only_fills, left = (
        action.level.on_existing != "update",
        {note.params.get("field") for note in action.notes},
    )
    names = []
    for name in (*row.values, *row.links):
        is_lost = action.draft is not None and row not in action.draft.donors.get(name, ())
        if only_fills and action.stored and name not in action.values and name not in action.added:
            names += [UNHEEDED.format(name)] if row.values.get(name, row.links.get(name)) else []
        elif not is_lost and name not in left:
            names.append(name)
    return tuple(names)


def _trace_pages(run: Run, level: Level, traces: list[Any]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(traces), TRACE_PAGE):
        pks, origins, names = zip(*traces[start : start + TRACE_PAGE], strict=True)
        shapes = {shape: n for n, shape in enumerate(dict.fromkeys(names))}
        entries = {
            "origins": origins,
            "fields": list(shapes),
            "shapes": [shapes[one] for one in names],
        }
        yield run.pk, level.entity.label, json.dumps(list(map(str, pks))), json.dumps(entries)
