"""Remembering the rows that an answer releases, and holding them again when it is changed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from django.db.models import F, QuerySet

from importer.models import OUTCOMES, HeldRow, Note, Release, RowTrace, Run, Waits
from linking import db
from linking.errors import Refused
from linking.messages import msg
from linking.models import Question
from linking.review import open_questions

MOST_REMEMBERED = 10_000  # rows of an answer that can be changed
ANY_ID = (0, math.inf)  # the span of the questions that a release has raised, if it has not noted one
COUNTED = (*OUTCOMES, "retired", "restored")


@contextmanager
def remembering(answer: int, due: QuerySet[Any]) -> Iterator[None]:
    """Store the ``due`` rows, which the block releases, and its changes to the counts, for ``hold_again``."""
    rows = list(due.values()[: MOST_REMEMBERED + 1])
    if len(rows) > MOST_REMEMBERED:
        yield
        return
    asked = _questions_of(row["id"] for row in rows)
    runs = db.rows_of(Run).filter(pk__in={run for row in rows for run in (row["run_id"], *row["earlier"])})
    counts = _counts(runs)
    with db.new_ids({"notes": Note, "traces": RowTrace, "held": HeldRow, "asked": Question}) as spans:
        yield
    held_again = db.rows_of(HeldRow).filter(run__in=runs, pk__gt=spans["held"][0])
    places = set(held_again.values_list("run", "file", "number"))
    for row in rows:
        row["questions"], row["is_held"] = (
            asked[row["id"]],
            (row["run_id"], row["file"], row["number"]) in places,
        )
    releases = (
        Release(
            run_id=run,
            answer=answer,
            data={
                "rows": [row for row in rows if row["run_id"] == run],
                "counts": {name: count - counts[run].get(name, 0) for name, count in now.items()},
                "runs": len(counts),
                **spans,
            },
        )
        for run, now in _counts(runs).items()
    )
    db.rows_of(Release).bulk_create(releases)


def _questions_of(rows: Iterable[int]) -> dict[int, list[int]]:
    """The ids of the questions that each of these held rows waits for."""
    asked = defaultdict(list)
    for row, question in db.filter_in(db.rows_of(Waits), "heldrow", rows).values_list("heldrow", "question"):
        asked[row].append(question)
    return asked


def hold_again(answer: int, questions: Sequence[int], **_: Any) -> None:
    """Put back the rows that an answer released, and take them out of their runs' reports."""
    releases = list(db.rows_of(Release).filter(answer=answer).select_related("run"))
    if not releases or len(releases) < releases[0].data["runs"] or any(one.run.pruned_at for one in releases):
        raise Refused(
            msg("Its rows are no longer kept, so this answer cannot be changed. You can withdraw it.")
        )
    if any(one.run.undone_at for one in releases):
        raise Refused(msg("Its import has been undone. Withdraw the answer, and import the file again."))
    for one in releases:
        run, data = one.run, one.data
        _put_back(run, data["rows"], questions, data.get("asked", ANY_ID))
        for name, model in (("notes", Note), ("traces", RowTrace)):
            db.rows_of(model).filter(run=run, pk__gt=data[name][0], pk__lte=data[name][1]).delete()
        for path, counts in run.links.items():
            counts["created"] -= data["counts"].get(f"links.{path}", 0)
        changes = {name: F(name) - data["counts"][name] for name in COUNTED}
        db.rows_of(Run).filter(pk=run.pk).update(**changes, links=run.links)
        one.delete()
    db.rows_of(Question).filter(state=Question.State.OPEN, held_rows=None).update(
        state=Question.State.SETTLED
    )


def _put_back(run: Run, rows: list[dict[str, Any]], reopened: Sequence[int], raised: Sequence[float]) -> None:
    """Store released rows as held again, in place of any copies that another question has held since.

    Each waits for its open questions, but for those that the answer has ``raised``: a span of ids.
    A row that has none left waits for the ``reopened`` ones.
    """
    held = db.rows_of(HeldRow).filter(run=run).values_list("file", "number", "pk", "conflicts")
    places = {(file, number): (pk, conflicts) for file, number, pk, conflicts in held}
    copies = {row["id"]: places.get((row["file"], row["number"])) for row in rows if row.pop("is_held")}
    if None in copies.values():
        raise Refused(msg("A later answer has imported some of its rows. Change that answer first."))
    again = [pk for pk, _ in filter(None, copies.values())]
    asked, waits = _questions_of(again), list[Any]()
    named = set(chain(*asked.values(), *(row["questions"] for row in rows)))
    left = set(db.filter_in(open_questions(), "pk", named).values_list("pk", flat=True))
    for row in rows:
        copy, conflicts = copies.get(row["id"]) or (0, [])
        row["conflicts"] = sorted({*row.get("conflicts", ()), *conflicts})
        later = (pk for pk in asked[copy] if not raised[0] < pk <= raised[1])
        own = left.intersection([*row.pop("questions"), *later]) or reopened
        waits += [Waits(heldrow_id=row["id"], question_id=pk) for pk in own]
    HeldRow.delete_all(again)
    db.rows_of(HeldRow).bulk_create((HeldRow(**row) for row in rows), batch_size=1000)
    db.rows_of(Waits).bulk_create(waits, batch_size=1000)


def _counts(runs: QuerySet[Run]) -> dict[int, dict[str, int]]:
    return {
        run["pk"]: {name: run[name] for name in COUNTED}
        | {f"links.{path}": counts["created"] for path, counts in run["links"].items()}
        for run in runs.values("pk", "links", *COUNTED)
    }
