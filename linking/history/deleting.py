"""Deleting records, for a cause or to take their creation back.

It is done in SQL, so that no ``on_delete`` cascades and no ``delete()`` only hides the record.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from django.db.models import ForeignKey, Model, Q, signals

from linking import aliases, db, lock, trees
from linking.entities import Entity, entity_or_plain
from linking.errors import Refused
from linking.history import journal
from linking.history import work as reasons
from linking.history.journal import NO_ROW, Change, Entry, Kind, record_of, row_id
from linking.history.work import Work, because_of
from linking.messages import Message, msg
from linking.models import Binding, JournalPage
from linking.relations import lineage, pointing_at
from linking.tables.text import RowId, Table
from linking.values import concrete, load

Node = tuple[type[Model], Any]
"""A model and a primary key."""


def delete(cause: str, entity: Entity, pks: Collection[Any]) -> set[Any]:
    """Delete those of the records that nothing points at, with their own many-to-many rows.

    Returns their primary keys. Reverting the cause brings them back. The caller holds the lock.
    """
    model = entity.model
    if trees.place_fields(model):  # all tenants share a tree's numbering
        lock.take_shared_records()
    own = [end for f in model._meta.many_to_many for end in journal.ends(f)[: 1 + f.remote_field.symmetrical]]
    stored = db.having(db.rows_of(model), "pk", pks).order_by("pk").select_for_update()
    doomed = set() if trees.is_positional(model) else set(stored.values_list("pk", flat=True))
    pointers = list(pointing_at(model, doomed))
    doomed -= {pointer.record for pointer in pointers if pointer.relation.field not in own}
    for through in {end.model for end in own}:
        owners = [(row, record) for relation, row, record in pointers if relation.model is through]
        used = {pointer.record for pointer in pointing_at(through, [row for row, _ in owners])}
        doomed -= {record for row, record in owners if row in used}
    with announcing_deletion({model: doomed}):
        for through in {end.model for end in own}:
            rows = {
                row for relation, row, record in pointers if relation.model is through and record in doomed
            }
            journal.save(delete_rows(cause, Table(through), dict.fromkeys(map(row_id, rows))))
        for part in lineage(model):
            journal.save(delete_rows(cause, Table(part), dict.fromkeys(map(row_id, doomed))))
    trees.mend([model] if doomed else [])
    return doomed


class Doomed:
    """New records and through rows that could be deleted together. Each that stays spares what it needs."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self._clear()

    def _clear(self) -> None:
        self.rows: dict[type[Model], dict[Any, list[Entry]]] = defaultdict(dict)  # with what goes with each
        self.needs: dict[Node, list[Node]] = defaultdict(list)
        self.owners: dict[type[Model], type[Model]] = {}  # of the to-many field, for each through model

    def add(self, model: type[Model], pk: Any, entries: list[Entry]) -> None:
        """A record, with its creation and all that happened to it since."""
        self.rows[model][pk] = [entry for entry in entries if entry.kind != Kind.NEEDED]

    def add_link(
        self, through: type[Model], rows: list[Any], new: list[Node], owner: type[Model], entries: list[Entry]
    ) -> None:
        """A link's one or two rows. They stay if one of the ``new`` records does."""
        self.owners[through] = owner
        nodes = [(through, row) for row in rows]
        for n, row in enumerate(rows):
            self.rows[through][row] = [] if n else entries
        for node in new if len(rows) == 1 else new + nodes:
            self.needs[node] += nodes

    def delete(self) -> None:
        self._trace()
        self._spare()
        doomed = {model: rows for model, rows in self.rows.items() if rows}
        with announcing_deletion({} if self.work.quietly else doomed):
            for model, rows in doomed.items():
                for table in map(self.work.tables.__getitem__, lineage(model)):
                    ids = list(map(row_id, rows))
                    refuse_cascades(table, ids)
                    db.execute(f"DELETE FROM {table.name} WHERE {table.having_ids(ids)}")
        for model, rows in doomed.items():
            self.work.take_back(entry for entries in rows.values() for entry in entries)
            self._count(model, [entries[0] for entries in rows.values() if entries])
        self._clear()

    def _count(self, model: type[Model], firsts: list[Entry]) -> None:
        for entry in firsts:
            if entry.kind == Kind.CREATED:
                self.work.outcomes[entry.cause].deleted[model._meta.label] += 1
            else:
                self.work.note_restored(self.owners[model], entry, *entry.change.after)
        if model not in self.owners and not (entity := entity_or_plain(model)).keys:  # else the index does
            aliases.forget(entity, [entry.change.record for entry in firsts])

    def _trace(self) -> None:
        # A row of a parent's table is part of its multi-table child.
        whole = {part: model for model in self.rows for part in lineage(model)} | {m: m for m in self.rows}
        for model, rows in self.rows.items():
            for relation, row, record in pointing_at(model, rows) if rows else ():
                self.needs[whole.get(relation.model, relation.model), row].append((model, record))

    def _spare(self) -> None:
        staying = [node for node in self.needs if node[1] not in self.rows.get(node[0], ())]
        for model, rows in self.rows.items():
            for pk in trees.placed(model, rows):
                self._keep(model, pk, reasons.IN_TREE())
                staying.append((model, pk))
            for part in lineage(model) if rows else ():
                for pk in rows.keys() & self._promised[part].keys():
                    cause = self._promised[part][pk]
                    self._keep(model, pk, because_of(cause, reasons.RUN_NEEDS, reasons.MERGE_NEEDS))
                    staying.append((model, pk))
                for pk, cause in _given_by_feeds(part, rows, self.work.causes).items():
                    self.work.feed_runs.add(cause)
                    self._keep(model, pk, reasons.IN_FEED(number=cause.removeprefix("run:")))
                    staying.append((model, pk))
        while staying:
            node = staying.pop()
            for model, pk in self.needs.get(node, ()):
                if pk in self.rows.get(model, ()):
                    self._keep(model, pk, _pointed_at_by(*node))
                    staying.append((model, pk))

    def _keep(self, model: type[Model], pk: Any, why: Message) -> None:
        entries = self.rows[model].pop(pk)
        if entries and entries[0].kind == Kind.CREATED:
            self.work.wait(model, entries[0], "", why)
            return
        for entry in entries:
            self.work.wait(self.owners[model], entry, next(iter(entry.change.after)), reasons.LINK_IN_USE())

    @cached_property
    def _promised(self) -> dict[type[Model], dict[Any, str]]:
        """What deleted rows point at, and survivors did before their merge, with the cause that needs it."""
        kinds = Q(kind__in=[Kind.DELETED, Kind.FOLDED]) | Q(kind=Kind.CHANGED, cause__startswith="merge:")
        pages = db.rows_of(JournalPage).filter(kinds, pk__gte=self.work.since)
        promised: dict[type[Model], dict[Any, str]] = defaultdict(dict)
        for model in filter(None, journal.models_of(pages).values()):
            keys = [
                f
                for f in model._meta.concrete_fields
                if isinstance(f, ForeignKey) and f.target_field.primary_key
            ]
            for entry in (
                journal.read(model, pages.filter(entity=model._meta.label_lower), None) if keys else ()
            ):
                is_undone = entry.kind == Kind.CHANGED and entry.cause in self.work.causes
                if entry.stands and not (is_undone or entry.is_revert):
                    for key in keys:
                        target = load(key, (entry.change.before or {}).get(key.name))
                        promised[concrete(key.target_field.model)][target] = entry.cause
        return promised


def _given_by_feeds(model: type[Model], pks: Collection[Any], without: Collection[str]) -> dict[Any, str]:
    """For each of the records that a feed gives, the run that says so. Those in ``without`` do not count."""
    records = {str(pk): pk for pk in pks}
    ids = db.rows_of(Binding).filter(entity=model._meta.label_lower, kind=Binding.Kind.FEED)
    ids = db.having(ids, "record", records).exclude(cause__in=without).order_by("pk")
    latest = {digest: rest for digest, *rest in ids.values_list("digest", "record", "cause", "retired")}
    return {records[record]: cause for record, cause, retired in latest.values() if not retired}


def _pointed_at_by(model: type[Model], pk: Any) -> Message:
    if owner := getattr(model._meta.auto_created, "_meta", None):
        return reasons.IN_USE(model=owner.label, field=model.__name__.removeprefix(f"{owner.object_name}_"))
    return reasons.POINTED_AT(model=model._meta.label, record=",".join(row_id(pk)))


def delete_rows(
    cause: str, table: Table, heirs: Mapping[RowId, RowId | None], kind: str = Kind.DELETED
) -> list[journal.Page]:
    """Delete rows, each given with the row that stands for it from now on. Returns their pages."""
    if not heirs:
        return []
    refuse_cascades(table, heirs)
    rows = table.delete(heirs)
    if len(rows) < len(heirs):
        raise Refused(
            msg(
                "The database did not let a row of %(model)s be deleted: see its triggers.",
                model=table.model._meta.verbose_name_plural,
            )
        )
    names = [table.field_name(column) for column in table.types]
    changes = (
        Change(
            record_of(key),
            NO_ROW,
            {},
            dict(zip(names, row.values(), strict=True)),
            heir=record_of(heirs[key]),
        )
        for key, row in rows.items()
    )
    return list(journal.to_pages(cause, Entity(table.model), changes, kind))


def refuse_cascades(table: Table, ids: Collection[RowId]) -> None:
    if other := table.cascades_into(ids):
        raise Refused(
            msg(
                "Deleting from %(model)s would cascade into the table %(other)s: move its rows first.",
                model=table.model._meta.verbose_name_plural,
                other=other,
            )
        )


@contextmanager
def announcing_deletion(doomed: Mapping[type[Model], Collection[Any]]) -> Iterator[None]:
    """Send ``pre_delete`` before the block and ``post_delete`` after it."""
    instances = [
        instance
        for model, pks in doomed.items()
        if signals.pre_delete.has_listeners(model) or signals.post_delete.has_listeners(model)
        if not model._meta.auto_created
        for instance in db.rows_of(model).filter(pk__in=list(pks))
    ]
    for instance in instances:
        signals.pre_delete.send(type(instance), instance=instance, using=db.alias(), origin=instance)
    yield
    for instance in instances:
        signals.post_delete.send(type(instance), instance=instance, using=db.alias(), origin=instance)
