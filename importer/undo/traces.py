"""Clearing what a run left beside the records, as far as its changes are undone."""

from collections import defaultdict
from collections.abc import Iterable

from django.db.models import F, Func, JSONField, Value

from importer import held
from importer.models import Checkpoint, HeldRow, Run
from importer.undo.batches import Net, batches
from importer.undo.report import Undone, left_by
from importer.undo.work import Work
from linking import db, index
from linking.models import Alias
from linking.values import Values


def clear_traces(run: Run, works: list[Work], undone: Undone) -> None:
    for work in works:
        index.sync(work.entity)
        _rebase_held_rows(work)
    _drop_aliases(run, undone)
    rows = db.rows_of(HeldRow).filter(run=run)
    undone.held = rows.count()
    held.remove(rows)
    without_run = Func(F("superseded"), Value(str(run.pk)), function="jsonb_delete", output_field=JSONField())
    db.rows_of(HeldRow).filter(superseded__has_key=str(run.pk)).update(superseded=without_run)
    db.rows_of(Checkpoint).filter(run=run).delete()


def _drop_aliases(run: Run, undone: Undone) -> None:
    """A record that stays keeps its fingerprint, and a rename that stays keeps the old name."""
    left, needless = left_by(undone.kept), []
    made = db.rows_of(Alias).filter(cause=run.cause)
    for pk, label, record, values in made.values_list("pk", "entity", "record", "values").iterator(10_000):
        if left.get((label, record), set()).isdisjoint(["", *values]):
            needless.append(pk)
    db.having(made, "pk", needless).delete()


def _rebase_held_rows(work: Work) -> None:
    """To the rows that other runs hold, a value that the undo put back must not look like an edit."""
    rows = db.rows_of(HeldRow).filter(entity=work.entity.label).only("baseline")
    holders = defaultdict(list)
    for row in rows.iterator(2000) if work.restored else ():
        for pk in work.restored.keys() & map(work.entity.to_pk, row.baseline):
            holders[pk].append(row)
    changed = {
        row
        for batch in batches(work, holders)
        for pk, net in batch.nets.items()
        for row in holders[pk]
        if _rebase(row.baseline[str(pk)], net, work.restored[pk])
    }
    db.rows_of(HeldRow).bulk_update(changed, ["baseline"], batch_size=500)


def _rebase(then: Values, net: Net, restored: Iterable[str]) -> bool:
    names = (then.keys() & net.before.keys()).intersection(restored)
    undone = {name: net.before[name] for name in names if then[name] == net.after[name]}
    then.update(undone)
    return bool(undone)
