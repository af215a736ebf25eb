"""Deleting what a run created, except for whatever anything that stays points at."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db import models
from django.db.models import signals

from importer.undo.members import Memberships
from importer.undo.since import row_id
from importer.undo.work import Work
from linking import db
from linking.errors import Refused
from linking.merging.tables import Table
from linking.relations import lineage, pointing_at
from linking.values import concrete, load

Node = tuple[type[models.Model], Any]
"""A model and a primary key."""


class Deletion:
    """The records and through rows that could go. Each that must stay spares what it needs."""

    def __init__(self, works: list[Work], memberships: list[Memberships]) -> None:
        self.works, self.memberships = works, memberships
        self.doomed: dict[type[models.Model], set[Any]] = defaultdict(set)
        self.needs: dict[Node, list[Node]] = defaultdict(list)
        self.spared: dict[Node, Node] = {}  # and for whose sake
        for links in memberships:
            self._add_members(links)
        for work in works:
            created = (pk for pk, net in work.nets.items() if net.created and (pk, "") not in work.kept)
            self.doomed[work.model] |= (work.now.keys() & created) - work.deleted
        self._trace()
        self._spare()

    def _add_members(self, links: Memberships) -> None:
        """A new record that stays keeps its to-many links."""
        for pk, rows in links.added.items():
            self.doomed[links.through].update(rows)
            if links.work.nets[pk].created:
                self.needs[links.work.model, pk] += [(links.through, row) for row in rows]

    def _trace(self) -> None:
        # A row of a parent's table is part of its multi-table child.
        owners = {part: model for model in self.doomed for part in lineage(model)}
        owners |= {model: model for model in self.doomed}
        for model, pks in self.doomed.items():
            for relation, row, record in pointing_at(model, pks) if pks else ():
                self.needs[owners.get(relation.model, relation.model), row].append((model, record))
        for work in self.works:
            for pk in {pk for pk, _ in work.kept} - work.now.keys():
                self.needs[work.model, pk] += _targets_of_loser(work, pk)

    def _spare(self) -> None:
        staying = [node for node in self.needs if node[1] not in self.doomed.get(node[0], ())]
        while staying:
            node = staying.pop()
            for model, pk in self.needs.get(node, ()):
                if pk in self.doomed.get(model, ()):
                    self.doomed[model].remove(pk)
                    self.spared[model, pk] = node
                    staying.append((model, pk))

    def apply(self, *, quietly: bool) -> bool:
        """Returns whether anything was deleted. ``quietly`` sends no signals."""
        heard = [] if quietly else list(self._heard())
        _send(signals.pre_delete, heard)
        for model, pks in self.doomed.items():
            for part in lineage(model) if pks else ():
                _delete(Table(part), pks)
        _send(signals.post_delete, heard)
        for work in self.works:
            work.deleted |= self.doomed[work.model]
        for links in self.memberships:
            self._note_members(links)
        return any(self.doomed.values())

    def _heard(self) -> Iterator[models.Model]:
        for model, pks in self.doomed.items():
            listened_to = signals.pre_delete.has_listeners(model) or signals.post_delete.has_listeners(model)
            if listened_to and not model._meta.auto_created:
                yield from db.rows_of(model).filter(pk__in=pks)

    def _note_members(self, links: Memberships) -> None:
        gone = self.doomed[links.through]
        for pk, rows in links.added.items():
            if not links.work.nets[pk].created and not gone.isdisjoint(rows):
                links.work.restored[pk].add(links.name)
            rows[:] = [row for row in rows if row not in gone]

    def finish(self) -> None:
        for work in self.works:
            for (model, pk), cause in self.spared.items():
                if model is work.model:
                    work.keep(pk, "", _pointed_at_by(cause))
        for links in self.memberships:
            for pk, rows in links.added.items():
                if rows and not links.work.nets[pk].created:
                    links.keep(
                        pk, f"one of its links stays: {_pointed_at_by(self.spared[links.through, rows[0]])}"
                    )


def _targets_of_loser(work: Work, pk: Any) -> Iterator[Node]:
    """An unmerge would bring the record back with these links."""
    net = work.nets[pk]
    links = [(work.fields[name], value) for name, value in net.after.items()]
    links += [(work.to_many[name], v) for name, members in (net.members or {}).items() for v in members.added]
    for field, value in links:
        if (target := getattr(field, "target_field", None)) and target.primary_key:
            yield concrete(target.model), load(target, value)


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
