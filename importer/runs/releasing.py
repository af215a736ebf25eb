"""Takes held rows through the pipeline again, as part of their own run and with its options."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.db.models import F

from importer.compat.results import Results
from importer.models import OUTCOMES, HeldRow, Note, Run, Source
from importer.options import Options
from importer.reading import Table, load_cells
from importer.runs import pipeline
from importer.runs.arguments import resource_of
from importer.runs.feeding import ID_COLUMN
from importer.runs.holding import baseline_key
from importer.runs.job import Input, Job
from importer.runs.notes import Line
from importer.runs.ranking import best_ranks, marked_ranks, ranks_of
from importer.runs.report import Report
from importer.runs.traces import read_traces
from linking import aliases, db
from linking.causes import number_of
from linking.history import journal
from linking.messages import joined, msg
from linking.resolving import problems
from linking.resolving.claims import NO_ROW, Claim, Level, Origin
from linking.resolving.identities import Identities
from linking.resolving.plans import STORED
from linking.resolving.rulings import Meanwhile
from linking.rules.matching import Match
from linking.values import Values, is_blank


def import_again(
    run: Run, rows: Sequence[HeldRow], fellows: Collection[int]
) -> tuple[Counter[str], list[str]]:
    """Returns their outcomes, and what they left unwritten. The caller holds the lock.

    ``fellows`` are the ids of the rows that are only planned along. Those that stay held are not counted.
    """
    job = Job(run, resource_of(run), replace(Options.load(run.options, run.scope), atomic=False))
    pipeline.prepare(job)
    for source in db.rows_of(Source).filter(run=run):
        if held := {row.number: row for row in rows if row.file == source.position}:
            job.context.input = source.digest
            _follow_renames(job, source)
            cells = [(number, load_cells(row.cells)) for number, row in held.items()]
            _note_lost_columns(job, source, cells)
            job.inputs[source.position] = Input(
                source, Table.of(source.header, cells, source.name), held=held
            )
    report = Report(job)
    pipeline.Pipeline(job, report, Results(job.hooks) if job.reports else None, past=_Past(job, rows)).run()
    count_for_earlier_runs(rows, report.outcomes)
    kept: list[str] = [
        msg(
            "%(file)s, row %(number)s: %(why)s",
            file=job.inputs[line.file].source.name,
            number=line.number,
            why=_why(line),
        )
        for line in report.kept
    ]
    staying = sum(report.outcomes[row.file, row.number] == "held" for row in rows if row.pk in fellows)
    return Counter({outcome: report.counts[outcome] for outcome in OUTCOMES}) - Counter(held=staying), kept


def _follow_renames(job: Job, source: Source) -> None:
    """A column that is named after its field has been renamed along with it."""
    for level in job.context.levels:
        for name in {*level.columns, *level.links}.intersection(job.schema.targets) - source.columns.keys():
            if (first := level.keyset.first_names.first(name)) not in job.schema.targets:
                for by_column in (source.columns, source.conventions):
                    if first in by_column:
                        by_column[name] = by_column.pop(first)


def _note_lost_columns(job: Job, source: Source, rows: list[tuple[int, list[str]]]) -> None:
    """The resource may have lost a column, or renamed one, since the rows were held."""
    for at in sorted(
        at for name, at in source.columns.items() if name not in (*job.schema.targets, ID_COLUMN)
    ):
        for number, cells in rows:
            if cells[at].strip():
                note = problems.NO_COLUMN(column=source.header[at], value=cells[at])
                job.left_out[source.position, number].append(note)


def count_for_earlier_runs(rows: Sequence[HeldRow], outcomes: Mapping[Origin, str]) -> None:
    """To the other runs that held a row, it is now as if they had come after the one that stored it."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        outcome = outcomes[row.file, row.number]
        if outcome != "held":
            for run in row.earlier:
                counts[run].update({"held": -1, "unchanged" if outcome in STORED else outcome: 1})
    alike = defaultdict(list)
    for run, changes in counts.items():
        alike[tuple(changes.items())].append(run)
    for items, runs in alike.items():
        db.rows_of(Run).filter(pk__in=runs).update(**{name: F(name) + count for name, count in items})


def _why(line: Line) -> str:
    note = Note(data=line.data)
    if line.kind == Note.Kind.REJECTED:
        return msg("rejected. %(causes)s", causes=note.causes)
    return joined("", [note.worded["message"], "."])


class _Past:
    """A held row may wait for weeks. On release it must not undo what has been set since."""

    def __init__(self, job: Job, rows: Sequence[HeldRow]) -> None:
        self.job, self.run = job, job.run
        self.baselines: dict[str, Values] = {key: then for row in rows for key, then in row.baseline.items()}
        self.runs = {self.run.pk, *(int(run) for row in rows for run in row.earlier)}
        ours = db.rows_of(Run).filter(pk__in=self.runs)
        self.ranks = best_ranks(rows)
        self.ours = {run.cause: run.created_at for run in ours.only("created_at")}

    def __call__(
        self, ids: Identities, level: Level, claims: Mapping[Any, list[Claim]]
    ) -> dict[Any, Meanwhile]:
        family, entries = aliases.family(level.entity, claims), defaultdict(list)
        traces = defaultdict(list)
        for entry in journal.entries(level.entity, family, since=min(self.ours.values())):
            entries[family[entry.change.record]].append(entry)
        for record, run, origin, names in read_traces(level, family, since=min(self.runs)):
            traces[family[record]].append((run, origin, names))
        members = defaultdict(list)
        for old, record in family.items():
            members[record].append(old)
        result, as_present = {}, level.keyset.first_names.as_present
        for record, leading in claims.items():
            stored = ids.stored(level, record) or {}
            fields = {name for run, _, names in traces[record] if run > self.run.pk for name in names}
            own = [(at, names) for run, at, names in traces[record] if run == self.run.pk and at != NO_ROW]
            if level.path:  # a record's own row wins over links to it
                fields, own = fields.union(*(names for _, names in own)), []
            to_beat = marked_ranks(name for _, _, names in traces[record] for name in names)
            ahead, behind = self._ranked(leading, to_beat)
            won = {name for name in ahead - fields if self._is_ours(level, stored, name, entries[record])}
            fields.update(self._set_by_later_runs(level, entries[record]), self._superseded(leading))
            fields.update(n for n in behind if not is_blank(stored.get(n)))  # the winner may have failed
            keys = (baseline_key(level, old) for old in members[record])
            then = [as_present(self.baselines[key]) for key in keys if key in self.baselines]
            # A person who names a record that was no candidate has its present values before their eyes.
            matches = [one for claim in leading if type(one := ids.verdicts[claim]) is Match]
            is_named = any(one.vouched or (one.by_link and not level.path) for one in matches)
            # So has one who merges a candidate into such a record.
            is_merged_in = bool(then) and baseline_key(level, record) not in self.baselines
            # The values that an unmerge or an undo has brought a record back with are no edits.
            is_back = any(e.is_revert and e.kind == journal.Kind.CREATED for e in entries[record])
            if level.on_existing == "update" and (then or not (is_named or is_back)) and not is_merged_in:
                fields.update(_edited(level, stored, then, entries[record]))
            rest = [_as_said(level, stored, origin, set(names) - fields) for origin, names in own]
            is_ours = any(e.cause in self.ours and e.change.before is None for e in entries[record])
            result[record] = Meanwhile(fields - won, rest, is_ours, won)
        return result

    def _ranked(self, claims: Sequence[Claim], to_beat: Mapping[str, int]) -> tuple[set[str], set[str]]:
        """The fields in which a policy puts one of these links before the stored rows', and all behind."""
        links = (c for c in claims if c.level.path and c not in self.job.context.unstored_links)
        ranked = [pair for link in links for pair in ranks_of(link, self.ranks)]
        ahead = {name for name, rank in ranked if rank > to_beat.get(name, 0)}
        return ahead, {name for name, _ in ranked} - ahead

    def _is_ours(self, level: Level, stored: Values, name: str, entries: Sequence[journal.Entry]) -> bool:
        """Whether the field is as the rows' own run has written it."""
        field = level.entity.get_field(name)
        writes = [e for e in entries if e.stands and name in e.change.after]
        is_only_ours = bool(writes) and all(entry.cause in self.ours for entry in writes)
        return is_only_ours and any(journal.holds(field, stored[name], e.change.after[name]) for e in writes)

    def _set_by_later_runs(self, level: Level, entries: Sequence[journal.Entry]) -> Iterator[str]:
        """A link cannot be planned with the rest of its file, so what that has written counts as later."""
        for entry in entries:
            if entry.stands and (number_of(entry.cause, "run") or 0) >= self.run.pk + (not level.path):
                is_new = entry.change.before is None
                yield from (
                    n for n, v in entry.change.after.items() if not (is_new and _is_unset(level, n, v))
                )

    def _superseded(self, claims: Sequence[Claim]) -> Iterator[str]:
        rows = (self.job.inputs[c.origin[0]].held[c.origin[1]] for c in claims if not c.level.path)
        for by_run in (row.superseded for row in rows if row.superseded):
            standing = (
                db.rows_of(Run).filter(pk__in=list(by_run), undone_at=None).values_list("pk", flat=True)
            )
            yield from (name for run in standing for name in by_run[str(run)])


def _edited(
    level: Level, stored: Values, then: Sequence[Values], entries: Sequence[journal.Entry]
) -> Iterator[str]:
    """The fields whose value neither was there when the row was held, nor has been journalled since."""
    for name in stored.keys() & {*level.columns, *level.links}:
        field, value = level.entity.get_field(name), stored[name]
        known = [side[name] for side in (*then, *(entry.change.after for entry in entries)) if name in side]
        is_known = any(journal.holds(field, value, one) for one in known)
        if not is_known and (any(name in side for side in then) or not _is_unset(level, name, value)):
            yield name


def _is_unset(level: Level, name: str, value: Any) -> bool:
    fields = {field.name: field for field in level.model._meta.concrete_fields}
    return name in fields and (is_blank(value) or bool(fields[name].default == value))


def _as_said(level: Level, stored: Values, origin: Origin, names: set[str]) -> Claim:
    """A row that is stored already. The record has its values."""
    return Claim(
        level, {n: stored[n] for n in stored if n in names and not is_blank(stored[n])}, {}, None, origin
    )
