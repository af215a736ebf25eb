"""Taking back a cause: the one service behind undo and unmerge.

A change is taken back only if nothing stands on it. What has to wait is remembered, and is tried again when
a cause that may have been in its way is reverted. So reverting everything, in any order, restores the start.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from functools import cache
from itertools import islice
from typing import Any

from django.db.models import Min, Model, Q, QuerySet, signals
from django.dispatch import Signal

from linking import bindings, db, index, trees
from linking.causes import number_of
from linking.entities import entity_or_plain
from linking.garbage import collecting_rarely
from linking.history import auditing, journal, loops, reasons
from linking.history.batch import RecordBatch
from linking.history.journal import NO_ROW, Change, Entry, Kind, pk_reader, record_of
from linking.history.reasons import Kept, is_merge
from linking.history.records import revert_records
from linking.history.rows import checked, dangling, delete_rows, note_moves, try_all
from linking.history.state import DeletionQueue, Outcome, RevertState
from linking.models import Alias, JournalPage, Leftover
from linking.relations import kindred, links_to, relations_from
from linking.rules.graphs import needs_first
from linking.tables.text import Row, RowId
from linking.values import dump, load

BATCH = 10_000  # records

# For each batch, the latest first: its records, and the pages that mention them.
BATCHES = """
WITH mentions AS (
    SELECT record COLLATE "C", array_agg(id) AS pages, min(ARRAY[id, place]) AS first
    FROM ({pages}) AS page (id, cause, records),
         jsonb_array_elements_text(records) WITH ORDINALITY AS listed (record, place)
    GROUP BY 1 HAVING bool_or(cause = %s OR record = ANY(%s::text[]))
), parted AS (SELECT record, pages, (row_number() OVER (ORDER BY first) - 1) / %s AS part FROM mentions)
SELECT json_agg(DISTINCT record)::text, array_agg(DISTINCT page) FROM parted, unnest(pages) AS page
GROUP BY part ORDER BY part DESC
"""

DEFERRED_RULES = """
SELECT connamespace::regnamespace || '.' || quote_ident(conname) FROM pg_constraint
WHERE condeferred AND contype IN ('u', 'x') AND pg_table_is_visible(conrelid)
"""

dropping_traces = Signal()
"""Sent with a ``cause`` and what is ``kept`` of it whenever its revert gets further, for other apps."""

Todo = dict[type[Model], set[str]]


def revert(cause: str, *, quietly: bool = False, run: int = 0) -> dict[str, Outcome]:
    """Take back what a cause did, and go on with the earlier reverts that it may have held up.

    Returns the outcome for the cause, and for each earlier one that got further. The caller holds the lock,
    and rolls back if ``Refused`` is raised. ``quietly`` sends no model signals.
    For an answer's cause, ``run`` is the first run whose rows it has released.
    """
    state = RevertState(*_causes_with(cause), quietly=quietly)
    leftovers = db.rows_of(Leftover).filter(cause__in=state.causes)
    todo = _todo(state, cause, leftovers)
    reason = f"un{cause.replace(':', ' ')}" if is_merge(cause) else ""
    with collecting_rarely(), nullcontext() if quietly else auditing.noting_changes(reason), checked():
        for (rule,) in db.execute(DEFERRED_RULES):  # so that an objection stops only the row that causes it
            db.execute(f"SET CONSTRAINTS {rule} IMMEDIATE")
        waiting = _round(state, todo, whole=cause)
        state.has_progressed = True
        while waiting and state.has_progressed:
            waiting = _round(state, waiting)
        _follow_targets(state)
        trees.mend(todo)

    leftovers.delete()
    _remember_leftovers(state)
    index.sync(*(entity for entity in map(entity_or_plain, todo) if entity.keys))
    outcomes = {one: state.outcomes[one] for one in sorted(state.causes)}
    for one, outcome in outcomes.items():
        _drop_traces(one, outcome.kept)
        if one == cause:  # only now, since these links have gone back and need no trace
            outcome.lost += _closed_loops(state)
        dropping_traces.send(None, cause=one, kept=outcome.kept)
        _tell_feeds(number_of(one, "run") or (run if one == cause else 0), outcome)
        for model, restored in () if quietly or is_merge(one) else outcome.restored.items():
            _send_post_save(model, restored)
    return {c: done for c, done in outcomes.items() if c == cause or done.deleted or done.restored}


def prune(causes: Collection[str]) -> None:
    """Drop these causes from the journal. They can no longer be reverted, and what was kept of them stays.

    The pages that name what a merge relies on hold no values. They outlast all older pages, so that no undo
    deletes a survivor.
    """
    unmerged = db.rows_of(JournalPage).filter(kind=Kind.NEEDED, reverts__isnull=False).values("cause")
    writes = db.rows_of(JournalPage).filter(~Q(kind=Kind.NEEDED) | Q(cause__in=unmerged))
    for rows in (db.rows_of(Leftover), writes):
        db.filter_in(rows, "cause", causes).delete()
    oldest = writes.aggregate(first=Min("pk", default=journal.last_page() + 1))["first"]
    db.rows_of(JournalPage).filter(pk__lt=oldest).delete()


def _drop_traces(cause: str, kept: Collection[Kept]) -> None:
    """Drop what a reverted cause has left beside the records.

    A record that stays keeps its bindings, and a rename that stays keeps the old name.
    """
    left = defaultdict(set)
    for one in kept:
        left[one.model.lower(), one.record].add(one.field)
    made = db.rows_of(Alias).filter(cause=cause)
    found = made.values_list("pk", "entity", "record", "values").iterator(BATCH)
    needless = [
        pk for pk, *record, values in found if left.get(tuple(record), set()).isdisjoint(["", *values])
    ]
    db.filter_in(made, "pk", needless).delete()
    bindings.forget([cause], [record for record, fields in left.items() if "" in fields])


def _closed_loops(state: RevertState) -> Iterator[Kept]:
    """Those that a run's old links close. An unmerge lists its own, once all of its merges are undone."""
    runs = (outcome for cause, outcome in state.outcomes.items() if not is_merge(cause))
    links = loops.own_links(item for outcome in runs for item in outcome.restored.items())

    @cache
    def set_since(key: Any) -> set[str]:
        entries = (e for model in kindred(key.model) for e in state.standing(model, Kind.CHANGED, Kind.MOVED))
        return {entry.change.record for entry in entries if key.name in entry.change.after}

    def is_new(key: Any, loop: dict[Any, Any]) -> bool:
        written = (state.written[key.model].get(journal.row_id(pk)) for pk in loop)
        if any(one and not one.is_removable for one in written):  # it has followed its target into a merge
            return True
        others = {str(pk): parent for pk, parent in loop.items() if pk not in links[key]}
        # Nothing dates an edit by hand. So a pair is taken for partners, unless the journal says otherwise.
        return not set_since(key).isdisjoint(others) or (len(loop) > 2 and _has_edit(key, others))

    return loops.closed(links, is_new)


def _has_edit(key: Any, parents: dict[str, Any]) -> bool:
    """Whether one of these records has a parent that the journal does not account for."""
    writes = (e for e in journal.entries(entity_or_plain(key.model), parents) if e.stands)
    last = {e.change.record: e.change.after[key.name] for e in writes if key.name in e.change.after}
    return not all(journal.holds(key, parent, last.get(record)) for record, parent in parents.items())


def _tell_feeds(run: int, outcome: Outcome) -> None:
    """A later feed run that agreed with an undone value wrote nothing, and must write it next time."""
    for model, restored in outcome.restored.items():
        records = iter(restored.items())
        while run and (some := dict(islice(records, BATCH))):
            bindings.unsay(entity_or_plain(model), some, run)


def _causes_with(cause: str) -> tuple[set[str], int]:
    """The causes to take back, and their first page.

    One can be in another's way if it began before that was last tried, or if its feed has kept a record.
    """
    causes = {cause}
    while True:
        first = db.rows_of(JournalPage).filter(cause__in=causes).aggregate(first=Min("pk"))["first"]
        held_up = Q(feed_runs__has_key=cause) | (Q(last_page__gte=first) if first else Q())
        waiting = set(db.rows_of(Leftover).filter(held_up).values_list("cause", flat=True))
        if waiting <= causes:
            return causes, first or 0
        causes |= waiting


def _todo(state: RevertState, cause: str, leftovers: QuerySet[Leftover]) -> Todo:
    """The models that the cause wrote, and the records that earlier reverts have left."""
    todo: Todo = defaultdict(set)
    for label, model in journal.models_of(journal.pages_of(cause).exclude(kind=Kind.POINTING)).items():
        if model:
            todo[model] = set()
        else:
            state.outcomes[cause].lost.append(Kept(label, "", "", reasons.NO_MODEL()))
    known = journal.models_of(leftovers)
    for label, records in leftovers.values_list("entity", "records"):
        if model := known[label]:
            todo[model].update(records)
    return todo


def _round(state: RevertState, todo: Todo, whole: str = "") -> Todo:
    """Go once through these records, and through all those of the cause ``whole``. Returns those that wait.

    The first round deletes batch by batch, to keep little in memory. Later ones delete all together, since
    the row that points at a record may go with another batch.
    """
    state.has_progressed = False
    for outcome in state.outcomes.values():
        outcome.waiting.clear()
        outcome.reasons.clear()
    queue = DeletionQueue(state)
    for model in _pointing_first(todo):
        is_symmetrical = any(field.remote_field.symmetrical for field in model._meta.many_to_many)
        for entries in _batches(state, model, todo[model], whole):
            revert_records(RecordBatch(state, model, entries), queue)
            if whole and not is_symmetrical:
                queue.delete()
    queue.delete()
    waiting: Todo = defaultdict(set)
    for outcome in state.outcomes.values():
        for model, records in outcome.waiting.items():
            waiting[model] |= records
    return waiting


def _pointing_first(among: Collection[type[Model]]) -> list[type[Model]]:
    """Each model comes before those that it points at, unless they form a circle."""

    def pointing(model: type[Model]) -> Iterator[type[Model]]:
        return (
            one for one in among if links_to(model, (*one._meta.concrete_fields, *one._meta.many_to_many))
        )

    starts, seen = sorted(among, key=lambda one: one._meta.label), set[type[Model]]()
    return [model for start in starts for model, _ in needs_first(start, pointing, seen)]


def _batches(state: RevertState, model: type[Model], records: set[str], whole: str) -> Iterator[list[Entry]]:
    """The entries of some records at a time, the latest records first."""
    pages = journal.pages_about(model) if whole else journal.mentioning(model, records)
    listed = pages.filter(pk__gte=state.since, reverts=None).values_list("pk", "cause", "records")
    query, params = listed.query.get_compiler(db.alias()).as_sql()
    for packed, ids in db.execute(BATCHES.format(pages=query), [*params, whole, db.array(records), BATCH]):
        found = db.rows_of(JournalPage).filter(Q(pk__in=ids) | Q(reverts__in=ids))
        yield journal.read(model, found, set(json.loads(packed)))


def _remember_leftovers(state: RevertState) -> None:
    tried = {"last_page": journal.last_page(), "feed_runs": sorted(state.feed_runs)}
    db.rows_of(Leftover).bulk_create(
        Leftover(cause=cause, entity=model._meta.label_lower, records=sorted(records), **tried)
        for cause in state.causes
        for model, records in state.outcomes[cause].waiting.items()
    )


def _send_post_save(model: type[Model], restored: dict[str, tuple[str, ...]]) -> None:
    if model._meta.auto_created or not signals.post_save.has_listeners(model):
        return
    to_pk, columns, rest = pk_reader(model), frozenset(f.name for f in model._meta.fields), iter(restored)
    while names := {to_pk(record): restored[record] for record in islice(rest, BATCH)}:
        for instance in db.rows_of(model).filter(pk__in=list(names)):
            written = names[instance.pk]
            how = {"created": not written, "update_fields": columns.intersection(written) or None}
            signals.post_save.send(model, instance=instance, raw=False, using=db.alias(), **how)


def _follow_targets(state: RevertState) -> None:
    """One step at a time: a target may have been merged again, and a row that goes may be a target too."""
    keys = [_Dangling(state, relation) for model in state.written for relation in relations_from(model)]
    while sum(key.follow() for key in keys):
        pass


class _Dangling:
    """One foreign key of the rows that the revert has written, whose targets may have gone since.

    Such a link is treated as the merge or the deletion would have treated it, and that is added to the
    journal under their cause. So taking them back later gives the link its target again.
    """

    def __init__(self, state: RevertState, relation: Any) -> None:
        self.state, self.relation, self.model, self.key = state, relation, relation.model, relation.field
        self.column, self.table = self.key.column, state.tables[self.model]
        self.written = state.written[self.model]

    def follow(self) -> bool:
        """Go one step. Returns whether any link led nowhere."""
        table, by_target = self.table, dangling(self.table, self.relation, self.written)
        successors = self.state.successors(self.relation.target, set(by_target))
        if not getattr(self.key, "db_constraint", False):  # it may have led nowhere all along
            by_target = {old: by_target[old] for old, (_, new) in successors.items() if new}
        for old, rows in by_target.items():
            cause, new = successors.get(old, ("", None))
            stuck = self._move(cause, rows, old, new) if new else list(rows)
            if new and self.model._meta.auto_created:
                twins = {row_id: self._twin(rows[row_id] | {self.column: new}) for row_id in stuck}
                delete_rows(cause, table, twins, Kind.FOLDED)
            elif stuck:
                self._give_up(cause, stuck, old)
        return bool(by_target)

    def _move(self, cause: str, rows: dict[RowId, Row], old: str, new: str) -> list[RowId]:
        """Returns the rows that cannot move: they would collide, or link a record to itself."""
        table, after = self.table, {self.column: new}
        ends = [str(f.column) for f in self.model._meta.local_concrete_fields if self._is_other_end(f)]
        circles = [row_id for row_id, row in rows.items() if any(row[column] == new for column in ends)]
        movable = [row_id for row_id in rows if row_id not in circles]
        refused = dict(try_all(movable, lambda ids: table.update(table.having_ids(ids), after)))
        moved = {
            table.id_of(rows[one] | after): self.written.pop(one) for one in movable if one not in refused
        }
        self.written.update(moved)
        note_moves(cause, table, moved, {self.column: new}, {self.column: old})
        return [*circles, *refused]

    def _is_other_end(self, field: Any) -> bool:
        """That of a plain many-to-many row, or the id of a record whose link to its like is optional."""
        if self.model._meta.auto_created:
            return bool(field != self.key and getattr(field, "target_field", None) == self.key.target_field)
        return bool(self.key.null and field == self.relation.target)

    def _twin(self, row: Row) -> RowId | None:
        ends = (self.table.among(column, [row[column]]) for column in row if column not in self.table.key)
        return next(iter(self.table.read(" AND ".join(ends))), None)

    def _give_up(self, cause: str, ids: list[RowId], old: str) -> None:
        """Blank the link, or else remove the row again. If it was there all along, the database refuses."""
        state, table, key = self.state, self.table, self.key
        if key.null:
            rows = {row_id: self.written[row_id] for row_id in ids}
            table.update(table.having_ids(rows), {self.column: None})
            note_moves(cause, table, rows if cause else [], {self.column: None}, {self.column: old})
        else:
            rows = {row_id: one for row_id in ids if (one := self.written.pop(row_id)).is_removable}
            delete_rows(cause, table, dict.fromkeys(rows))
        if cause in state.causes:  # the target's deletion is still to be taken back, and now this too
            state.outcomes[cause].waiting[self.model].update(map(record_of, rows))
        why = (reasons.LEFT_BLANK if key.null else reasons.NOT_RESTORED)(field=key.name, target=old)
        entity, pointer = entity_or_plain(self.model), dump(key, load(key, old))
        for row_id, (owner, entry, name, _) in rows.items():
            state.lose(owner, entry, name or (key.name if key.null else ""), why)
            if key.null and not cause:  # noted as the revert of no page, so that it is not taken for an edit
                link = Change(record_of(row_id), NO_ROW, {key.name: pointer}, {key.name: None})
                journal.save(list(journal.to_pages(entry.cause, entity, [link], Kind.MOVED, reverts=0)))
