"""The order of an undo's writes.

All old values come back before anything is deleted, since restored links let go of new records. Deleted
records in turn let go of old unique values, so what the database has refused is then tried again.
"""

from contextlib import closing, suppress
from itertools import islice

from django.db.models import signals

from importer.models import Run
from importer.undo.batches import Batch, batches
from importer.undo.deleting import Deleter
from importer.undo.edits import find_edits
from importer.undo.fields import Fields, restore_stamps
from importer.undo.members import Memberships
from importer.undo.since import Merges
from importer.undo.work import BATCH, Work
from linking import db
from linking.errors import Refused
from linking.garbage import collecting_rarely
from linking.spool import Spool
from linking.values import Values

Restorer = Fields | Memberships


def take_back(run: Run, works: list[Work], *, quietly: bool) -> None:
    """``quietly`` sends no signals."""
    merges, refused = Merges(run), []
    with collecting_rarely(), closing(Spool()) as spool:
        deleter = Deleter(works, spool, quietly=quietly)
        for work in works:
            for batch in batches(work):
                refused += _restore(batch, merges, deleter)
        deleter.delete_batches()
        _try_again(refused, deleter)
    for work in works:
        restore_stamps(work)
    for work in () if quietly else works:
        _announce_changes(work)


def _restore(batch: Batch, merges: Merges, deleter: Deleter) -> list[Restorer]:
    """Returns those that still have something to write."""
    batch.read()
    find_edits(batch, merges)
    names = sorted({name for net in batch.nets.values() for name in net.members or ()})
    memberships = [Memberships(batch, n, _through_defaults(batch.work.run, n), merges) for n in names]
    deleter.plan(batch, memberships)
    fields = Fields(batch)
    restorers: list[Restorer] = [fields, *memberships]
    for restorer in restorers:
        restorer.restore()
    batch.narrow({*fields.waiting, *(pk for links in memberships for pk, _ in links.waiting)})
    return [restorer for restorer in restorers if restorer.objections]


def _try_again(refused: list[Restorer], deleter: Deleter) -> None:
    while True:
        restored = [restorer.restore() for restorer in refused]
        deleted = deleter.delete_left()
        if not (any(restorer.objections for restorer in refused) and (deleted or any(restored))):
            break
    deleter.finish()
    for restorer in reversed(refused):
        restorer.finish()


def _announce_changes(work: Work) -> None:
    waiting = iter(work.restored)
    while signals.post_save.has_listeners(work.model) and (pks := list(islice(waiting, BATCH))):
        for instance in db.having(db.rows_of(work.model), "pk", pks):
            names = frozenset(work.restored[instance.pk]).intersection(work.fields) or None
            signals.post_save.send(
                work.model, instance=instance, created=False, update_fields=names, raw=False, using=db.alias()
            )


def _through_defaults(run: Run, name: str) -> Values:
    """Without the resource, through rows that hold its defaults count as edited, and stay."""
    from importer.faults import schema_of
    from importer.runs.inputs import resource_of

    with suppress(Refused, KeyError):
        return dict(schema_of(resource_of(run)).relations[name].link.through_defaults or {})
    return {}
