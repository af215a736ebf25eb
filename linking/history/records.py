"""The order in which changes to some records go back: deletions, field values, links and creations."""

from linking.history import links
from linking.history.batch import RecordBatch
from linking.history.journal import Kind
from linking.history.reinserting import bring_back
from linking.history.restoring import lost_parts, restore
from linking.history.rewinding import why_kept
from linking.history.state import DeletionQueue, Record
from linking.messages import Message


def revert_records(batch: RecordBatch, queue: DeletionQueue) -> None:
    """Write what can be written now, and add to ``queue`` what could be deleted."""
    state, model = batch.state, batch.model
    if model._meta.auto_created:
        links.lift(state, model, links.merged_rows(state, model), batch.histories)
    bring_back(batch, [record for record in reversed(batch.histories) if record not in batch.stored])
    records = [batch.record(record) for record in reversed(batch.histories) if record in batch.stored]
    state.take_back(entry for record in records for entry in record.entries if batch.is_needless(entry))
    state.take_back(lost_parts(batch, records))
    plans = restore(batch, records, batch.fields.keys() - batch.stamps)
    waiting = dict.fromkeys(plan.record.id for plan in plans if any(one.entries for one in plan.values()))
    waiting |= _revert_links(batch, records, queue)
    settled = {plan.record.id for plan in plans if any(one.obstacle for one in plan.values())}
    for entry in (entry for record in records if record.id in settled for entry in record.entries):
        if batch.takes(entry) and entry.kind == Kind.CHANGED and batch.stamps & entry.change.after.keys():
            state.wait(model, entry)  # its stamp stays for now, perhaps for the field of another cause
    for record in (record for record in records if record.creation):
        why = why_kept(batch, record) or waiting.get(record.id)
        if why or record.id in waiting:
            state.wait(model, record.creation[0], "", why)
        else:
            queue.add(model, record.pk, record.entries)
            settled.add(record.id)
    if batch.stamps:  # they go back last, unless the record goes or some other field stays
        restore(batch, [record for record in records if record.id not in settled], batch.stamps)


def _revert_links(
    batch: RecordBatch, records: list[Record], queue: DeletionQueue
) -> dict[str, Message | None]:
    """Returns the records that their to-many fields keep from being deleted, and why."""
    staying: dict[str, Message | None] = {}
    for field in batch.model._meta.many_to_many:
        if any(field.name in entry.change.after for record in records for entry in record.entries):
            to_many = links.Links(batch.state, batch.model, field, queue)
            to_many.revert(records)
            staying |= to_many.staying
    return staying
