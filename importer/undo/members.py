"""Taking back what a run added to and removed from a to-many field."""

from collections import defaultdict
from typing import Any

from importer.undo.attempts import try_all
from importer.undo.batches import Batch
from importer.undo.edits import EDITED, is_untouched
from importer.undo.since import Merges, row_id, targets_now, tell_merges
from importer.undo.work import ends
from linking import db
from linking.tables import BulkTable
from linking.values import Values, load, load_values


class Memberships:
    """``added`` holds the ids of the through rows that are still as the run made them, by record."""

    def __init__(self, batch: Batch, name: str, defaults: Values, merges: Merges) -> None:
        self.batch, self.work, self.name, self.defaults = batch, batch.work, name, defaults
        self.source, self.target = ends(self.work.to_many[name])
        self.through = self.source.model
        self.is_symmetrical = bool(self.work.to_many[name].remote_field.symmetrical)
        self.extras = [f for f in self.through._meta.concrete_fields if f not in (self.source, self.target)]
        self.heirs = merges.heirs[self.through._meta.label]
        self.changes = {
            pk: net.members[name]
            for pk, net in batch.nets.items()
            if name in (net.members or ()) and net.members
        }
        self.added: dict[Any, list[Any]] = defaultdict(list)
        self.former: set[Any] = set()  # rows that stand for a link which the run removed, and so must stay
        self.waiting: list[tuple[Any, Values]] = []
        self.objections: list[tuple[tuple[Any, Values], str]] = []
        self._plan()

    def _plan(self) -> None:
        owners = [pk for pk in self.changes if pk in self.batch.now]
        pointers = {pointer for pk in owners for pointer in self._pointers(pk)}
        self.loaded = {pointer: load(self.target, pointer) for pointer in pointers}
        self.targets = targets_now(self.target, self.loaded.values())
        self.present = self._read([self._own(pk) for pk in owners])
        for pk in owners:
            for pointer in self.changes[pk].added:
                self._plan_removal(pk, self.targets.get(self.loaded[pointer]))
            for row in self.changes[pk].removed:
                self._plan_return(pk, load_values(self.through, row))

    def _pointers(self, pk: Any) -> list[Any]:
        return [*self.changes[pk].added, *(row[self.target.name] for row in self.changes[pk].removed)]

    def _own(self, pk: Any) -> Any:
        return (
            pk if self.source.target_field.primary_key else self.batch.now[pk][self.source.target_field.name]
        )

    def _read(self, owners: list[Any]) -> dict[tuple[Any, Any], tuple[Any, ...]]:
        """For each pair, its oldest row: the id, and then the extra fields."""
        names = [self.source.attname, self.target.attname, "pk", *(field.attname for field in self.extras)]
        rows = db.rows_of(self.through).order_by("-pk").select_for_update()
        return {
            row[:2]: row[2:]
            for end in (self.source, self.target)[: 1 + self.is_symmetrical]
            for row in db.having(rows, end.name, owners).values_list(*names)
        }

    def _rows(self, pk: Any, target: Any) -> list[tuple[Any, ...]]:
        """A symmetrical link has one for each direction."""
        pairs = [(self._own(pk), target)]
        if self.is_symmetrical and target != self._own(pk):
            pairs.append((target, self._own(pk)))
        return [self.present[pair] for pair in pairs if pair in self.present]

    def _plan_removal(self, pk: Any, target: Any) -> None:
        rows = self._rows(pk, target)
        if any(self._is_edited(row[1:]) for row in rows):
            self.keep(pk, f"its link to {target} was {EDITED}")
        elif self.heirs and any(row_id(row[0]) in self.heirs for row in rows):
            self.keep(pk, f"a merge has folded another link into its link to {target}")
        elif rows:
            self.added[pk] += [row[0] for row in rows]
        elif target is not None and self.batch.nets[pk].created:
            self.work.keep(pk, "", f"{self.name} was {EDITED}")

    def _is_edited(self, values: tuple[Any, ...]) -> bool:
        for field, value in zip(self.extras, values, strict=True):
            given = self.defaults.get(field.name, self.defaults.get(field.attname, self))
            if given is self:
                if not is_untouched(field, value):
                    return True
            elif not callable(given) and value != field.to_python(getattr(given, "pk", given)):
                return True
        return False

    def _plan_return(self, pk: Any, row: Values) -> None:
        target = self.targets.get(row[self.target.name])
        if target is None:
            self.keep(pk, f"its old target {row[self.target.name]} is gone")
        elif found := self.present.get((self._own(pk), target)):
            self.former.update(row[0] for row in self._rows(pk, target))
            if found[0] in self.added[pk]:  # removed and added again: it was there before the run
                self.added[pk].remove(found[0])
            elif setter := self.batch.setters.get((pk, self.name)):
                self.keep(pk, f"set since by run {setter}")
        else:
            self.present[self._own(pk), target] = (None,)
            self.waiting.append((pk, row))

    def keep(self, pk: Any, reason: str) -> None:
        self.work.keep(pk, "" if self.batch.nets[pk].created else self.name, reason)

    def restore(self) -> bool:
        """Put back the removed rows that the database accepts now. Returns whether there were any."""
        tried, self.objections = self.waiting, try_all(self.waiting, self._insert)
        self.waiting = [item for item, _ in self.objections]
        refused = {id(row) for _, row in self.waiting}
        done = [(pk, row) for pk, row in tried if id(row) not in refused]
        for pk, _ in done:
            self.work.note_restored(pk, [self.name])
        moved = (row for _, row in done if row[self.target.name] != self.targets[row[self.target.name]])
        tell_merges(self.target, ((self._id(row), None, row[self.target.name]) for row in moved))
        return bool(done)

    def _id(self, row: Values) -> tuple[str, ...]:
        now = self._followed(row)
        return tuple(str(now[field.name]) for field in self.through._meta.pk_fields)

    def _followed(self, row: Values) -> Values:
        return row | {self.target.name: self.targets[row[self.target.name]]}

    def _insert(self, items: list[tuple[Any, Values]]) -> None:
        rows, table = [self._followed(row) for _, row in items], BulkTable(self.through)
        source, target = self.source.name, self.target.name
        mirrors = [
            {n: v for n, v in row.items() if n != table.pk.name} | {source: row[target], target: row[source]}
            for row in rows
            if self.is_symmetrical and (row[target], row[source]) not in self.present
        ]
        table.stamped = []
        table.insert(rows + mirrors)

    def finish(self) -> None:
        for (pk, row), why in self.objections:
            self.keep(pk, f"its link to {row[self.target.name]} cannot come back: {why}")
