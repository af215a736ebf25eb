"""Holding rows: filing their questions, and storing each row with what its release will need."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from importer.models import HeldRow, Waits
from importer.reading import dump_cells
from importer.rows import Row, rows_of
from importer.runs.job import Job
from importer.runs.notes import title_of
from importer.runs.ranking import best_ranks, keep_ranks
from importer.runs.waiting import Waiting
from linking import db, review
from linking.resolving import conflicts
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import Action
from linking.review import wording
from linking.review.asking import MOST_CANDIDATES
from linking.rules.matching import Match, New, strongest
from linking.sealing import SecretDict, SecretText, with_secrets_sealed
from linking.values import Values, dump_values, load_values

MOST_TIES = 5  # one is enough, unless it is in doubt itself


class Holding:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._ties: dict[Claim, list[Values]] = {}
        self._paths = dict(_first_paths(job.context.root))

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
            shared = {questions[ask.keys, ask.about].pk for ask in of_links}
            baseline = _baseline(applied, action)
            for row in rows_of(action):
                held, before = waiting.get(row, (None, []))
                if held and (not asked or asked.issuperset(question.pk for question in before)):
                    again.append(self._taken_over(held, row, baseline))
                else:
                    new.append(held := self._held_row(applied, row, baseline, seen))
                    held.conflicts = sorted(shared.union(held.conflicts))
                waits += [(held, question) for question in asked.difference(q.pk for q in before if held.pk)]
        if self.job.schema.level.has_secrets:
            for held in (*new, *again):
                held.cells, held.baseline = SecretText(held.cells), SecretDict(held.baseline)
                held.ties, held.identifiers = SecretDict(held.ties), SecretDict(held.identifiers)
        db.rows_of(HeldRow).bulk_create(new, batch_size=1000)
        if again:
            _take_over(again)
        if waits:
            db.copy(
                Waits._meta.db_table, ["heldrow_id", "question_id"], [(held.pk, pk) for held, pk in waits]
            )

    def _taken_over(self, held: HeldRow, row: Row, baseline: dict[str, Values]) -> HeldRow:
        """It is as new as this run, which says it again."""
        if held.run_id != self.job.run.pk:
            held.earlier[str(held.run_id)] = [held.file, held.number]
        held.run_id, (held.file, held.number), held.baseline = self.job.run.pk, row.origin, baseline
        keep_ranks(held, self.job.ranks.get(row.origin, {}))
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
        ties = ((self._paths[claim.level], self._ties_of(applied, claim)) for claim in row.below())
        for path, some in ties:
            held.ties |= {path: held.ties.get(path, []) + some} if some else {}
        if was := job.inputs[file].held.get(number):  # held again: it is still as old as it was
            held.superseded, held.earlier, held.ties = was.superseded, was.earlier, held.ties | was.ties
            held.conflicts, held.missed_by = was.conflicts, was.missed_by
            is_named = getattr(applied.plan.identities.verdicts.get(row), "vouched", False)
            is_merged = not was.baseline.keys() <= baseline.keys()
            held.baseline = (baseline if is_named or is_merged else {}) | was.baseline
        # A link that was in doubt has had no rank. The others keep those that they have in the whole file.
        keep_ranks(held, job.ranks.get(row.origin, {}) | best_ranks([held]))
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
            dumped = (dump_values(claim.level.entity.model, values) for values in keyed)
            self._ties[claim] = list(map(claim.level.keyset.first_names.as_first, dumped))
        return self._ties[claim]

    def recall_ties(self) -> None:
        """Released rows' links are settled together with the references that were kept for them."""
        context, groups = self.job.context, self.job.resolver.cache.groups
        if not (rows := [row for given in self.job.inputs.values() for row in given.held.values()]):
            return
        ties = {(path, json.dumps(v)) for row in rows for path, some in row.ties.items() for v in some}
        claims: dict[Any, Claim] = {
            (c.level, *strongest(c.reference or ())): c for c in context.claims if ties
        }
        levels = {path: level for level, path in self._paths.items()}
        for path, text in ties:
            if level := levels.get(path):
                stored = level.keyset.first_names.as_present(json.loads(text))
                values = load_values(level.entity.model, stored)
                tie = Claim(level, values, {}, reference := level.keyset.reference(values))
                for claim in filter(None, (claims.get((level, *pair)) for pair in enumerate(reference))):
                    groups.setdefault(claim, [claim]).append(tie)
        conflicts.recall_answers(context, {pk for row in rows for pk in row.conflicts})


def _first_paths(level: Level, above: str = "") -> Iterator[tuple[Level, str]]:
    """Each level below, with its path as it was before any rename."""
    for name, link in level.links.items():
        if link is not level:
            path = above + level.keyset.first_names.first(name)
            yield link, path
            yield from _first_paths(link, f"{path}.")


def _take_over(rows: Sequence[HeldRow]) -> None:
    """One statement: ``bulk_update`` takes time in the square of its batch."""
    columns = [
        (r.pk, r.run_id, r.file, r.number, json.dumps(r.earlier), _sealed(r.baseline), _sealed(r.ties))
        for r in rows
    ]
    db.execute(
        "UPDATE importer_heldrow SET run_id = r, file = f, number = n, earlier = e, baseline = b,"
        " ties = t, superseded = '{}', missed_by = NULL"
        " FROM unnest(%s::bigint[], %s::bigint[], %s::int[], %s::bigint[], %s::jsonb[], %s::jsonb[],"
        " %s::jsonb[]) AS new (pk, r, f, n, e, b, t) WHERE id = pk",
        [db.array(column) for column in zip(*columns, strict=True)],
    )


def _sealed(value: Any) -> str:
    return json.dumps(with_secrets_sealed(value))


def baseline_key(level: Level, record: Any) -> str:
    return f"{level.keyset.first_names.label}:{record}" if level.path else str(record)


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
            present = dump_values(level.model, {n: values[n] for n in names if n in values})
            found[baseline_key(level, record)] = level.keyset.first_names.as_first(present)
    return found
