"""Giving the records that a run changed their old values back."""

from collections import defaultdict
from functools import partial
from typing import Any, cast

from django.core.exceptions import ValidationError

from importer.undo.attempts import try_all
from importer.undo.batches import Batch, batches
from importer.undo.since import row_id, targets_now, tell_merges
from importer.undo.work import Work, is_stamp
from linking.tables import BulkTable
from linking.values import Values, load


class Fields:
    """The old values that are still to be written to one batch's records."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.work = batch, batch.work
        self.waiting: dict[Any, Values] = defaultdict(dict)
        self.objections: dict[tuple[Any, str], str] = {}
        for pk, net in reversed(batch.nets.items()):  # a later row may have taken an earlier one's value
            if not net.created and pk in batch.now:
                self._plan(pk)
        for name, field in self.work.fields.items():
            if field.is_relation:
                self._follow(name)

    def _plan(self, pk: Any) -> None:
        work, net = self.work, self.batch.nets[pk]
        for name in net.after:
            if (pk, name) not in work.kept and not is_stamp(work.fields[name]):
                try:
                    self.waiting[pk][name] = load(work.fields[name], net.before[name])
                except ValidationError:
                    work.keep(pk, name, "its old value no longer fits the field")

    def _follow(self, name: str) -> None:
        key = self.work.fields[name]
        links = {pk: old[name] for pk, old in self.waiting.items() if old.get(name) is not None}
        targets = targets_now(key, links.values())
        for pk, old in links.items():
            self.waiting[pk][name] = targets.get(old)
            if old not in targets:
                self.work.keep(pk, name, f"{'left blank: ' if key.null else ''}its old target is gone")
                if not key.null:
                    del self.waiting[pk][name]

    def restore(self) -> bool:
        """Write what the database accepts now. Returns whether that was anything."""
        write = partial(_write, self.work)
        count = sum(map(len, self.waiting.values()))
        refused = try_all([(pk, values) for pk, values in self.waiting.items() if values], write)
        singles = [(pk, {name: value}) for (pk, values), _ in refused for name, value in values.items()]
        self.objections = {(pk, name): why for (pk, one), why in try_all(singles, write) for name in one}
        tried, self.waiting = self.waiting, defaultdict(dict)
        for pk, name in self.objections:
            self.waiting[pk][name] = tried[pk].pop(name)
        self._note(tried)
        return len(self.objections) < count

    def _note(self, written: dict[Any, Values]) -> None:
        for pk, values in written.items():
            if values:
                self.work.note_restored(pk, values)
        for name, field in self.work.fields.items():
            if field.is_relation:
                hops = (self._hop(pk, name, values[name]) for pk, values in written.items() if name in values)
                tell_merges(cast("Any", field), (hop for hop in hops if hop[1:] != (None, None)))

    def _hop(self, pk: Any, name: str, written: Any) -> tuple[Any, Any, Any]:
        """The link's two targets in the journal, each only if it has been merged away."""
        field, net = self.work.fields[name], self.batch.nets[pk]
        after, before = load(field, net.after[name]), load(field, net.before[name])
        left = after if self.batch.now[pk][name] not in (None, after) else None
        return row_id(pk), left, before if written not in (None, before) else None

    def finish(self) -> None:
        for (pk, name), why in self.objections.items():
            self.work.keep(pk, name, f"its old value cannot come back: {why}")


def restore_stamps(work: Work) -> None:
    """A record that nobody has saved since, and that is as it was, gets its old time stamps too."""
    stamps = {name: field for name, field in work.fields.items() if is_stamp(field)}
    whole = work.restored.keys() - {pk for pk, _ in work.kept} if stamps else set()
    for batch in batches(work, whole):
        batch.read()
        for name, field in stamps.items():
            nets = ((pk, batch.nets[pk]) for pk in batch.now if name in batch.nets[pk].before)
            unsaved = ((pk, net) for pk, net in nets if load(field, net.after[name]) == batch.now[pk][name])
            _write(work, [(pk, {name: load(field, net.before[name])}) for pk, net in unsaved])


def _write(work: Work, changes: list[tuple[Any, Values]]) -> None:
    """Round ``save()``, so that the values come back exactly."""
    by_table: dict[Any, dict[Any, Values]] = defaultdict(lambda: defaultdict(dict))
    for pk, values in changes:
        for name, value in values.items():
            by_table[work.fields[name].model][pk][name] = value
    for model, rows in by_table.items():
        table = BulkTable(model)
        table.auto_now = []
        table.update(rows)
