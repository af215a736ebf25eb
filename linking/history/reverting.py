"""Taking back a cause: the one service behind undo and unmerge.

A change is taken back only if nothing stands on it. What has to wait is remembered, and is tried again when
a cause that may have been in its way is reverted. So reverting everything, in any order, restores the start.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from itertools import islice
from typing import Any

from django.db import models
from django.db.models import Max, Min, Q, signals
from django.dispatch import Signal

from linking import bindings, db, index, trees
from linking.entities import entity_or_plain
from linking.garbage import collecting_rarely
from linking.history import auditing, journal
from linking.history.dangling import follow
from linking.history.deleting import Doomed
from linking.history.journal import Entry, Kind, pk_reader
from linking.history.records import Batch
from linking.history.work import NO_MODEL, Kept, Outcome, Work, checked, is_merge
from linking.models import Alias, JournalPage, Leftover

BATCH = 10_000  # records

PARTS = """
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
"""Sent by ``drop_traces`` with its ``cause`` and ``kept``, for what other apps store under a cause."""

Todo = dict[type[models.Model], set[str]]


def revert(cause: str, *, quietly: bool = False) -> dict[str, Outcome]:
    """Take back what a cause did, and go on with the earlier reverts that it may have held up.

    Returns the outcome for the cause, and for each earlier one that got further. The caller holds the lock,
    and rolls back if ``Refused`` is raised. ``quietly`` sends no model signals.
    """
    work = Work(*_causes_with(cause), quietly=quietly)
    reason = f"un{cause.replace(':', ' ')}" if is_merge(cause) else ""
    todo: Todo = defaultdict(set)
    for label, model in journal.models_of(journal.pages_of(cause).exclude(kind=Kind.POINTING)).items():
        if model:
            todo[model] = set()
        else:
            work.outcomes[cause].lost.append(Kept(label, "", "", NO_MODEL()))
    leftovers = db.rows_of(Leftover).filter(cause__in=work.causes)
    known = journal.models_of(leftovers)
    for label, records in leftovers.values_list("entity", "records"):
        if model := known[label]:
            todo[model].update(records)

    with (
        collecting_rarely(),
        nullcontext() if quietly else auditing.noting_changes(reason),
        checked(),
    ):
        for (rule,) in db.execute(DEFERRED_RULES):  # so that an objection stops only the row that causes it
            db.execute(f"SET CONSTRAINTS {rule} IMMEDIATE")
        waiting = _round(work, todo, whole=cause)
        work.has_progressed = True
        while waiting and work.has_progressed:
            waiting = _round(work, waiting)
        follow(work)
        trees.mend(todo)

    leftovers.delete()
    _remember_leftovers(work)
    index.sync(*(entity for entity in map(entity_or_plain, todo) if entity.keys))
    outcomes = {one: work.outcomes[one] for one in sorted(work.causes)}
    for one, outcome in outcomes.items():
        drop_traces(one, outcome.kept)
        if not (quietly or is_merge(one)):
            _announce_changes(outcome)
    return {
        c: outcome for c, outcome in outcomes.items() if c == cause or outcome.deleted or outcome.restored
    }


def prune(causes: Collection[str]) -> None:
    """Drop these causes from the journal. They can no longer be reverted, and what was kept of them stays."""
    for model in (Leftover, JournalPage):
        db.having(db.rows_of(model), "cause", causes).delete()


def drop_traces(cause: str, kept: Collection[Kept]) -> None:
    """Drop what a reverted cause has left beside the records. It is called again whenever it gets further.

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
    db.having(made, "pk", needless).delete()
    bindings.forget(cause, [record for record, fields in left.items() if "" in fields])
    dropping_traces.send(None, cause=cause, kept=kept)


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


def _round(work: Work, todo: Todo, whole: str = "") -> Todo:
    """Go once through these records, and through all those of the cause ``whole``. Returns those that wait.

    The first round deletes batch by batch, to keep little in memory. Later ones delete all together, since
    the row that points at a record may go with another batch.
    """
    work.has_progressed = False
    for outcome in work.outcomes.values():
        outcome.waiting.clear()
        outcome.reasons.clear()
    doomed = Doomed(work)
    for model in _pointing_first(todo):
        is_symmetrical = any(field.remote_field.symmetrical for field in model._meta.many_to_many)
        for entries in _batches(work, model, todo[model], whole):
            Batch(work, model, entries).revert(doomed)
            if whole and not is_symmetrical:
                doomed.delete()
    doomed.delete()
    waiting: Todo = defaultdict(set)
    for outcome in work.outcomes.values():
        for model, records in outcome.waiting.items():
            waiting[model] |= records
    return waiting


def _pointing_first(among: Collection[type[models.Model]]) -> list[type[models.Model]]:
    """Each model comes before those that it points at, unless they form a circle."""
    order: dict[type[models.Model], bool] = {}

    def visit(model: type[models.Model]) -> None:
        if model not in order:
            order[model] = False
            for other in among:
                fields: Any = (*other._meta.concrete_fields, *other._meta.many_to_many)
                if any(
                    f.is_relation and issubclass(model, f.related_model._meta.concrete_model) for f in fields
                ):
                    visit(other)
            del order[model]
            order[model] = True

    for model in sorted(among, key=lambda model: model._meta.label):
        visit(model)
    return list(order)


def _batches(work: Work, model: type[models.Model], records: set[str], whole: str) -> Iterator[list[Entry]]:
    """The entries of some records at a time, the latest records first."""
    pages = journal.pages_about(model) if whole else journal.mentioning(model, records)
    listed = pages.filter(pk__gte=work.since, reverts=None).values_list("pk", "cause", "records")
    query, params = listed.query.get_compiler(db.alias()).as_sql()
    for packed, ids in db.execute(PARTS.format(pages=query), [*params, whole, db.array(records), BATCH]):
        found = db.rows_of(JournalPage).filter(Q(pk__in=ids) | Q(reverts__in=ids))
        yield journal.read(model, found, set(json.loads(packed)))


def _remember_leftovers(work: Work) -> None:
    last_page = db.rows_of(JournalPage).aggregate(last=Max("pk"))["last"]
    tried = {"last_page": last_page, "feed_runs": sorted(work.feed_runs)}
    db.rows_of(Leftover).bulk_create(
        Leftover(cause=cause, entity=model._meta.label_lower, records=sorted(records), **tried)
        for cause in work.causes
        for model, records in work.outcomes[cause].waiting.items()
    )


def _announce_changes(outcome: Outcome) -> None:
    for model, restored in outcome.restored.items():
        to_pk, columns, rest = (
            pk_reader(model),
            {f.name for f in model._meta.fields},
            iter(restored),
        )
        is_heard = signals.post_save.has_listeners(model) and not model._meta.auto_created
        while is_heard and (names := {to_pk(record): restored[record] for record in islice(rest, BATCH)}):
            for instance in db.rows_of(model).filter(pk__in=list(names)):
                signals.post_save.send(
                    model,
                    instance=instance,
                    created=not names[instance.pk],
                    update_fields=frozenset(columns.intersection(names[instance.pk])) or None,
                    raw=False,
                    using=db.alias(),
                )
