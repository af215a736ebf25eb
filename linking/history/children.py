"""Rows whose id is a one-to-one, such as a multi-table child's, as they go back to a merge's loser."""

from typing import Any

from django.db.models import Model

from linking.history import journal, reasons
from linking.history.journal import Entry, Kind, record_of, row_id
from linking.history.reasons import Kept, is_merge
from linking.history.rows import last_written, repoint
from linking.history.state import Record, RevertState
from linking.relations import relations_to


def hand_back(
    state: RevertState, model: type[Model], record: Record, history: list[Entry], move: Entry, new: Any
) -> None:
    """File the row's changes since the ``move`` under its ``new`` id. Inherited fields stay with the parent.

    What points at the row goes with it, unless the merge dropped a row that gets the old id again.
    """
    meta = model._meta
    own = {field.name for field in meta.local_concrete_fields}
    if not any(entry.kind == Kind.DELETED and entry.cause == move.cause for entry in history):
        own.update(field.name for field in meta.local_many_to_many)
        _take_pointers_along(state, model, move.cause, record.pk, new)
    since = (e for e in record.entries if e.page > move.page and e.entity == meta.label_lower)
    later = [e for e in since if e.kind in (Kind.CHANGED, Kind.MOVED) and not state.takes(model, e)]
    state.take_back(later)
    tables = {field.name: field.model for field in (*meta.concrete_fields, *meta.many_to_many)}
    for entry in later:
        for name in (name for name in entry.change.after if name in tables):
            part = entry.change._replace(after={name: entry.change.after[name]})
            part = part._replace(record=new) if name in own else part
            journal.add(entry.cause, tables[name], [part], entry.kind)


def _take_pointers_along(state: RevertState, model: type[Model], cause: str, old: Any, new: Any) -> None:
    """What has come to point at the row would lead nowhere. What the merge moved goes back by itself."""
    merges = set(filter(is_merge, state.causes))
    for relation in (one for one in relations_to(model) if one.target == model._meta.pk):
        written = last_written(relation, list(relation.rows([old]).values_list("pk", flat=True)))
        pks = [pk for pk, entry in written.items() if not (entry and entry.cause in merges)]
        pks = sorted(set(pks).difference(repoint(relation, pks, new)))
        label, why = relation.model._meta.label, reasons.FOLLOWS_LOSER(field=model._meta.model_name)
        lost = (Kept(label, record_of(row_id(pk)), relation.field.name, why) for pk in pks)
        state.outcomes[cause].lost.extend(lost)
        if pks and relation.field.primary_key:
            _take_pointers_along(state, relation.model, cause, old, new)
