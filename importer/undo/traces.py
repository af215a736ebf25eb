"""Clearing what a run left beside the records, as far as its changes are undone."""

from django.db.models import F, Func, JSONField, Value

from importer import held
from importer.models import Checkpoint, HeldRow, Run
from importer.undo.report import Undone, left_by
from importer.undo.work import Work
from linking import aliases, db, index
from linking.models import Alias


def clear_traces(run: Run, works: list[Work], undone: Undone) -> None:
    for work in works:
        index.sync(work.entity)
        if not work.entity.keys:  # else the index has seen to it
            aliases.forget(work.entity, list(map(str, work.deleted)))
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
    if not work.restored:
        return
    restored, changed = {str(pk): pk for pk in work.restored}, {}
    for row in db.rows_of(HeldRow).filter(entity=work.entity.label).only("baseline").iterator(2000):
        for record in restored.keys() & row.baseline.keys():
            net, then = work.nets[restored[record]], row.baseline[record]
            for name in work.restored[restored[record]].intersection(then, net.before):
                if then[name] == net.after[name]:
                    then[name], changed[row.pk] = net.before[name], row
    db.rows_of(HeldRow).bulk_update(changed.values(), ["baseline"], batch_size=500)
