"""Deleting what a run created, except for whatever anything that stays points at."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db import models
from django.db.models import signals

from importer.undo.batches import Batch
from importer.undo.doomed import Added, Doomed, Node, needs_of_losers
from importer.undo.members import Memberships
from importer.undo.since import row_id
from importer.undo.work import Work, ends
from linking import aliases, db
from linking.errors import Refused
from linking.relations import lineage, pointing_at
from linking.spool import Spool
from linking.tables.text import Table


class Deleter:
    """Deletes a batch at a time. What a batch has to spare is ``left``, and is tried again all together:
    the row that points at it may go with another batch. ``quietly`` sends no signals.
    """

    def __init__(self, works: list[Work], spool: Spool, *, quietly: bool) -> None:
        self.works = {work.label: work for work in works}
        self.spool, self.quietly = spool, quietly
        self.losers: dict[Node, list[Node]] = {}
        self.former: set[Node] = set()
        self.left = Doomed()
        self.spared: dict[Node, Node] = {}

    def plan(self, batch: Batch, memberships: list[Memberships]) -> None:
        doomed = Doomed()
        doomed.add_records(batch)
        for links in memberships:
            if links.is_symmetrical:  # the record at the other end has a say too, in whichever batch
                self.left.add_links(links)
                self.former.update((links.through, row) for row in links.former)
            else:
                doomed.add_links(links)
        self.losers |= needs_of_losers(batch)
        self.spool.add("doomed", [doomed])

    def delete_batches(self) -> None:
        for added in self.left.links:
            through = _through(self.works, added)
            for rows in added.rows.values():
                rows[:] = [row for row in rows if (through, row) not in self.former]
        for doomed in self.spool.items("doomed"):
            self._delete(doomed)

    def delete_left(self) -> bool:
        """Returns whether anything was deleted."""
        doomed, self.left = self.left, Doomed()
        deletion = self._delete(doomed)
        self.spared = deletion.spared
        return any(deletion.doomed.values())

    def _delete(self, doomed: Doomed) -> "Deletion":
        deletion = Deletion(self.works, doomed, self.losers)
        deletion.apply(quietly=self.quietly)
        for label, pks in doomed.records.items():
            self._note_records(self.works[label], pks, deletion.doomed[self.works[label].model])
        for added in doomed.links:
            self._note_links(added, deletion.doomed[_through(self.works, added)])
        return deletion

    def _note_records(self, work: Work, pks: set[Any], gone: set[Any]) -> None:
        work.deleted += len(gone)
        self.left.records[work.label] |= pks - gone
        if not work.entity.keys:  # else the index sees to it
            aliases.forget(work.entity, list(map(str, gone)))

    def _note_links(self, added: Added, gone: set[Any]) -> None:
        left = {}
        for pk, rows in added.rows.items():
            if not added.are_new and not gone.isdisjoint(rows):
                self.works[added.label].note_restored(pk, [added.name])
            if not gone.issuperset(rows):
                left[pk] = [row for row in rows if row not in gone]
        self.left.links.append(added._replace(rows=left))

    def finish(self) -> None:
        for (model, pk), cause in self.spared.items():
            if work := self.works.get(model._meta.label):
                work.keep(pk, "", _pointed_at_by(cause))
        for added in self.left.links:
            for pk, rows in () if added.are_new else added.rows.items():
                cause = self.spared[_through(self.works, added), rows[0]]
                self.works[added.label].keep(
                    pk, added.name, f"one of its links stays: {_pointed_at_by(cause)}"
                )


class Deletion:
    """Records and through rows that could go together. Each that must stay spares what it needs."""

    def __init__(self, works: dict[str, Work], doomed: Doomed, losers: dict[Node, list[Node]]) -> None:
        self.doomed: dict[type[models.Model], set[Any]] = defaultdict(set)
        self.needs: dict[Node, list[Node]] = defaultdict(list)
        self.spared: dict[Node, Node] = {}  # and for whose sake
        for added in doomed.links:
            self._add_links(added, works[added.label].model, _through(works, added))
        for work in works.values():
            self.doomed[work.model].update(doomed.records.get(work.label, ()))
        self._trace()
        for loser, targets in losers.items():
            self.needs[loser] += targets
        self._spare()

    def _add_links(self, added: Added, model: type[models.Model], through: type[models.Model]) -> None:
        """A new record that stays keeps its to-many links."""
        for pk, rows in added.rows.items():
            self.doomed[through].update(rows)
            if added.are_new:
                self.needs[model, pk] += [(through, row) for row in rows]

    def _trace(self) -> None:
        # A row of a parent's table is part of its multi-table child.
        owners = {part: model for model in self.doomed for part in lineage(model)}
        owners |= {model: model for model in self.doomed}
        for model, pks in self.doomed.items():
            for relation, row, record in pointing_at(model, pks) if pks else ():
                self.needs[owners.get(relation.model, relation.model), row].append((model, record))

    def _spare(self) -> None:
        staying = [node for node in self.needs if node[1] not in self.doomed.get(node[0], ())]
        while staying:
            node = staying.pop()
            for model, pk in self.needs.get(node, ()):
                if pk in self.doomed.get(model, ()):
                    self.doomed[model].remove(pk)
                    self.spared[model, pk] = node
                    staying.append((model, pk))

    def apply(self, *, quietly: bool) -> None:
        heard = [] if quietly else list(self._heard())
        _send(signals.pre_delete, heard)
        for model, pks in self.doomed.items():
            for part in lineage(model) if pks else ():
                _delete(Table(part), pks)
        _send(signals.post_delete, heard)

    def _heard(self) -> Iterator[models.Model]:
        for model, pks in self.doomed.items():
            listened_to = signals.pre_delete.has_listeners(model) or signals.post_delete.has_listeners(model)
            if listened_to and not model._meta.auto_created:
                yield from db.rows_of(model).filter(pk__in=pks)


def _through(works: dict[str, Work], added: Added) -> Any:
    return ends(works[added.label].to_many[added.name])[0].model


def _delete(table: Table, pks: set[Any]) -> None:
    """In SQL, so that no ``on_delete`` cascades and no ``delete()`` only hides the record."""
    ids = list(map(row_id, pks))
    if other := table.cascades_into(ids):
        raise Refused(f"Nothing was undone: the database would delete or change rows of {other} too.")
    db.execute(f"DELETE FROM {table.name} WHERE {table.having_ids(ids)}")


def _send(signal: signals.ModelSignal, instances: list[models.Model]) -> None:
    for instance in instances:
        signal.send(type(instance), instance=instance, using=db.alias(), origin=instance)


def _pointed_at_by(node: Node) -> str:
    meta = node[0]._meta
    if owner := getattr(meta.auto_created, "_meta", None):
        return f"it is in use by {owner.label}.{str(meta.object_name).removeprefix(f'{owner.object_name}_')}"
    return f"{meta.label} {','.join(row_id(node[1]))} points at it"
