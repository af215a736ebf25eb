"""Clearing what a run left beside the records, as far as its changes are undone."""

from importer import held
from importer.models import Checkpoint, Run
from importer.undo.report import Undone, left_by
from importer.undo.work import Work
from linking import bindings, db, index
from linking.models import Alias


def clear_traces(run: Run, works: list[Work], undone: Undone) -> None:
    for work in works:
        index.sync(work.entity)
    _drop_aliases(run, undone)
    bindings.forget(run.cause, [key for key, fields in left_by(undone.kept).items() if "" in fields])
    undone.held = held.leave(run)
    db.rows_of(Checkpoint).filter(run=run).delete()


def _drop_aliases(run: Run, undone: Undone) -> None:
    """A record that stays keeps its fingerprint, and a rename that stays keeps the old name."""
    left, needless = left_by(undone.kept), []
    made = db.rows_of(Alias).filter(cause=run.cause)
    for pk, label, record, values in made.values_list("pk", "entity", "record", "values").iterator(10_000):
        if left.get((label, record), set()).isdisjoint(["", *values]):
            needless.append(pk)
    db.having(made, "pk", needless).delete()
