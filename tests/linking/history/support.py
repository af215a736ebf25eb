"""Writing records as an import does, with their journal, but with no file."""

from linking import db
from linking.entities import entity_or_plain
from linking.history import journal
from linking.history.journal import Change
from linking.tables.saving import values_of

ROW = (0, 2)


def note(cause, record, after, before):
    entity = entity_or_plain(type(record))
    journal.save(list(journal.to_pages(cause, entity, [Change(record.pk, ROW, after, before)])))


def create(cause, model, members=None, **values):
    """``members`` has a list of ids for each to-many field."""
    record = model.objects.create(**{model._meta.get_field(name).attname: v for name, v in values.items()})
    for name, ids in (members or {}).items():
        getattr(record, name).add(*ids)
    record.refresh_from_db()
    note(cause, record, values_of(record) | (members or {}), None)
    return record


def change(cause, record, **values):
    rows = db.rows_of(type(record)).filter(pk=record.pk)
    before = rows.values(*values).get()
    if before != values:
        rows.update(**values)
        note(cause, record, values, before)


def toggle(cause, record, name, *ids):
    """Add these members, or remove those that are there."""
    manager, field = getattr(record, name), record._meta.get_field(name)
    target, removed = journal.ends(field)[1], journal.through_rows(field, {record.pk: ids})[record.pk]
    added = sorted(set(ids) - {row[target.name] for row in removed})
    manager.remove(*(row[target.name] for row in removed))
    manager.add(*added)
    note(cause, record, {name: added}, {name: removed})
