"""The lines that a chunk adds to its run's report."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from importer.models import Note
from importer.reading import dump_cells, to_cell
from importer.reading.cells import storable
from importer.rows import Row, rows_of
from importer.runs.job import Job
from linking import messages
from linking.messages import Message
from linking.resolving import problems, unwritten
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim, Origin
from linking.resolving.conflicts import shown
from linking.resolving.decisions import COUNT, Ask
from linking.resolving.naming import name_by_keys, name_of_target
from linking.resolving.plans import STORED, Action, Draft, Plan
from linking.resolving.problems import Problem
from linking.review import wording
from linking.values import is_blank

Kind = Note.Kind
MOST_SHOWN = 200  # characters of a bad cell, or rows of a group


class Line(NamedTuple):
    kind: str
    file: int
    number: int
    data: dict[str, Any]
    cells: str = ""


def left_out(origin: Origin, message: Message) -> Line:
    return Line(Kind.KEPT, *origin, {"message": message.dump()})


def lines_of(job: Job, applied: Applied, titles: Mapping[Claim, list[str]]) -> Iterator[Line]:
    plan, is_detailed = applied.plan, job.is_detailed
    may_miss = any(link.missing == "blank" for link in plan.context.root.links.values())
    if is_detailed:
        plan.read_old_links()
    for action in plan.actions:
        if action.outcome == "rejected":
            yield from (_rejected(job, row, action.problems) for row in rows_of(action))
        elif action.outcome == "held" and titles:
            yield from (
                Line(
                    Kind.HELD,
                    *r.origin,
                    {"questions": list(map(messages.dump, titles[r]))},
                    dump_cells(r.cells),
                )
                for r in rows_of(action)
            )
        if (action.draft and action.draft.conflicts) or (
            is_detailed and len(action.claims) > 1 and not action.problems
        ):
            yield _repeat(applied, action, action.claims, action.draft)
        is_folded = len(action.claims) > 1 and action.outcome in STORED
        # Of rows that are one record, a note may name the one that it is about.
        for message in (*action.notes, *unwritten.lost_members(plan, action)) if is_folded else action.notes:
            yield left_out(message.params.get("origin", action.claims[0].origin), message)
        if (job.left_out or may_miss) and action.outcome in STORED:
            for row in action.claims:
                found = (*job.left_out.get(row.origin, ()), *unwritten.missing_links(plan, row))
                yield from (left_out(row.origin, message) for message in found)
        if is_detailed and action.outcome == "updated":
            yield _update(applied, action)
    yield from _of_links(applied)
    yield from _replaced_edits_of_links(plan)
    yield from _unapplied_deletions(job, plan)


def _unapplied_deletions(job: Job, plan: Plan) -> Iterator[Line]:
    """An exported row had all its record's values, so one that it lacks may be meant as a deletion."""
    level, ids = job.schema.level, plan.identities
    if not (ids.pins and level.on_existing == "update"):
        return
    for action in plan.actions:
        row = action.claims[0]
        if not (action.stored and action.outcome in STORED and ids.is_exported(row)):
            continue
        for name in sorted(level.in_file - row.values.keys()):
            link, given = level.links.get(name), row.links.get(name)
            members = set[Any]()
            if link and link.many:
                members = plan.members.of(link)[action.record] - plan.members.unlisted(link)
            if given and link and not link.replace:
                named = ids.targets(given)
                for pointer in sorted(members - named):
                    member = name_of_target(ids, link, pointer)
                    yield left_out(row.origin, problems.STAYS(field=name, value=member))
            elif not (given or job.context.clears) and (members or not is_blank(action.stored.get(name))):
                yield left_out(row.origin, problems.EMPTIED(field=name, option="--blank clear"))


def _of_links(applied: Applied) -> Iterator[Line]:
    plan, seen = applied.plan, set()
    for claim in sorted(plan.used.intersection(plan.identities.links), key=lambda claim: claim.number):
        action = plan.linked[claim]
        for message in applied.differing.get(claim, ()):
            record = str(action.record) if action.stored else None
            about = {"link": claim.level.path, "record": record, "name": claim.words()}
            yield Line(Kind.KEPT, *claim.origin, {"message": message.dump(), **about})
        if (
            action.draft
            and action.draft.conflicts
            and action.values
            and (claim.level.keyset, action.record) not in seen
        ):
            seen.add((claim.level.keyset, action.record))
            claims = {
                one for conflict in action.draft.conflicts for _, some in conflict.options for one in some
            }
            yield _repeat(applied, action, claims, action.draft)


def _replaced_edits_of_links(plan: Plan) -> Iterator[Line]:
    """Each is listed once, at the first row that has replaced it."""
    first: dict[tuple[Any, Message], Origin] = {}
    for claim in sorted(plan.used, key=lambda claim: claim.number) if plan.context.feed else ():
        action = plan.linked[claim]
        for note in (note for note in action.notes if note.code == "edit_replaced"):
            first.setdefault(((claim.level.keyset, action.record), note), claim.origin)
    return (left_out(origin, note) for (_, note), origin in first.items())


def _rejected(job: Job, row: Row, causes: Iterable[Problem]) -> Line:
    source, errors = job.inputs[row.origin[0]].source, []
    for problem in causes:
        at = source.columns.get(problem.column)
        column = problem.column if at is None else source.header[at].strip() or problem.column
        value = to_cell((row.data or {}).get(problem.column)) if at is None else row.cells[at]
        errors.append(
            {"column": column, "value": storable(value[:MOST_SHOWN]), "message": problem.message.dump()}
        )
    return Line(Kind.REJECTED, *row.origin, {"errors": errors}, dump_cells(row.cells))


def title_of(ask: Ask) -> str:
    question = ask.as_question()
    question.detail = {**ask.detail, COUNT: len(ask.candidates)}
    return wording.title(question)


def _repeat(applied: Applied, action: Action, claims: Iterable[Claim], draft: Draft | None) -> Line:
    origins = sorted(claim.origin for claim in claims)
    conflicts = []
    if draft:
        for conflict in draft.conflicts:
            donors = draft.donors.get(conflict.field, ()) if draft and conflict.settled_by else ()
            options = [
                {
                    "value": shown(applied.plan.identities, givers[0], conflict.field, value),
                    "rows": [claim.origin for claim in dict.fromkeys(givers[:MOST_SHOWN])],
                    "kept": givers[0] in donors,
                }
                for value, givers in conflict.options
            ]
            conflicts.append({"field": conflict.field, "settled_by": conflict.settled_by, "options": options})
    first = min(action.claims, key=lambda claim: claim.origin)
    data = {
        "name": first.words(),
        "outcome": action.outcome,
        "count": len(origins),
        "rows": origins[:MOST_SHOWN],
    }
    return Line(Kind.REPEAT, *origins[0], data | {"conflicts": conflicts})


def new_records(applied: Applied, most: int) -> list[Line]:
    """For a preview: the values of the first few."""
    created = (action for action in applied.plan.actions if action.outcome == "created")
    return [_update(applied, action)._replace(kind=Kind.CREATE) for action in islice(created, max(most, 0))]


def _update(applied: Applied, action: Action) -> Line:
    stored, describe = action.stored or {}, applied.describe
    changes = [
        {"field": name, "old": describe(name, stored.get(name)), "new": describe(name, value)}
        for name, value in action.values.items()
    ]
    for name in {**action.added, **action.removed}:
        old, new = (
            ", ".join(describe(name, p) for p in side.get(name, ()))
            for side in (action.removed, action.added)
        )
        changes.append({"field": name, "old": old, "new": new})
    name = name_by_keys(action.level, stored) or action.claims[0].words()
    return Line(
        Kind.UPDATE,
        *action.claims[0].origin,
        {"record": str(action.record), "name": name, "changes": changes},
    )
