"""What could be deleted, as bare ids: they wait on disk until all old values are back."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db import models

from importer.undo.batches import Batch
from importer.undo.members import Memberships
from linking.values import concrete, load

Node = tuple[type[models.Model], Any]
"""A model and a primary key."""


class Added(NamedTuple):
    """The through rows that the run added to one to-many field, by record."""

    label: str
    name: str
    are_new: bool  # the records
    rows: dict[Any, list[Any]]


@dataclass
class Doomed:
    """New records, by model label, and through rows. All are still as the run made them."""

    records: defaultdict[str, set[Any]] = field(default_factory=lambda: defaultdict(set))
    links: list[Added] = field(default_factory=list)

    def add_records(self, batch: Batch) -> None:
        created = (pk for pk in batch.now if batch.nets[pk].created)
        self.records[batch.work.label].update(pk for pk in created if (pk, "") not in batch.work.kept)

    def add_links(self, links: Memberships) -> None:
        for are_new in (True, False):
            rows = {pk: ids for pk, ids in links.added.items() if links.batch.nets[pk].created == are_new}
            self.links.append(Added(links.work.label, links.name, are_new, rows))


def needs_of_losers(batch: Batch) -> dict[Node, list[Node]]:
    """An unmerge would bring these records back, with their links."""
    losers = (pk for pk in batch.nets if pk not in batch.now and (pk, "") in batch.work.kept)
    return {(batch.work.model, pk): list(_targets(batch, pk)) for pk in losers}


def _targets(batch: Batch, pk: Any) -> Iterator[Node]:
    work, net = batch.work, batch.nets[pk]
    links = [(work.fields[name], value) for name, value in net.after.items()]
    links += [(work.to_many[name], v) for name, members in (net.members or {}).items() for v in members.added]
    for key, value in links:
        if (target := getattr(key, "target_field", None)) and target.primary_key:
            yield concrete(target.model), load(target, value)
