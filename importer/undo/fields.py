"""Giving the records that a run changed their old values back."""

from collections import defaultdict
from typing import Any, cast

from django.core.exceptions import ValidationError

from importer.undo.attempts import try_all
from importer.undo.since import row_id, targets_now, tell_merges
from importer.undo.work import Work, is_stamp
from linking.tables import BulkTable
from linking.values import Values, load


class Fields:
    """The old values that are still to be written to one model's records."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.waiting: dict[Any, Values] = defaultdict(dict)
        self.objections: dict[tuple[Any, str], str] = {}
        for pk, net in reversed(work.nets.items()):  # a later row may have taken an earlier one's value
            if not net.created and pk in work.now:
                self._plan(pk)
        for name, field in work.fields.items():
            if field.is_relation:
                self._follow(name)

    def _plan(self, pk: Any) -> None:
        work, net = self.work, self.work.nets[pk]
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
        count = sum(map(len, self.waiting.values()))
        refused = try_all([(pk, values) for pk, values in self.waiting.items() if values], self._write)
        singles = [(pk, {name: value}) for (pk, values), _ in refused for name, value in values.items()]
        self.objections = {
            (pk, name): why for (pk, one), why in try_all(singles, self._write) for name in one
        }
        tried, self.waiting = self.waiting, defaultdict(dict)
        for pk, name in self.objections:
            self.waiting[pk][name] = tried[pk].pop(name)
        self._note(tried)
        return len(self.objections) < count

    def _write(self, changes: list[tuple[Any, Values]]) -> None:
        """Round ``save()``, so that the values come back exactly."""
        by_table: dict[Any, dict[Any, Values]] = defaultdict(lambda: defaultdict(dict))
        for pk, values in changes:
            for name, value in values.items():
                by_table[self.work.fields[name].model][pk][name] = value
        for model, rows in by_table.items():
            table = BulkTable(model)
            table.auto_now = []
            table.update(rows)

    def _note(self, written: dict[Any, Values]) -> None:
        for pk, values in written.items():
            if values:
                self.work.restored[pk].update(values)
        for name, field in self.work.fields.items():
            if field.is_relation:
                hops = (self._hop(pk, name, values[name]) for pk, values in written.items() if name in values)
                tell_merges(cast("Any", field), (hop for hop in hops if hop[1:] != (None, None)))

    def _hop(self, pk: Any, name: str, written: Any) -> tuple[Any, Any, Any]:
        """The link's two targets in the journal, each only if it has been merged away."""
        field, net = self.work.fields[name], self.work.nets[pk]
        after, before = load(field, net.after[name]), load(field, net.before[name])
        left = after if self.work.now[pk][name] not in (None, after) else None
        return row_id(pk), left, before if written not in (None, before) else None

    def finish(self) -> None:
        """A record that nobody has saved since, and that is as it was, gets its old time stamps too."""
        work = self.work
        for (pk, name), why in self.objections.items():
            work.keep(pk, name, f"its old value cannot come back: {why}")
        whole = work.restored.keys() - {pk for pk, _ in work.kept}
        for name, field in work.fields.items():
            if is_stamp(field):
                nets = ((pk, work.nets[pk]) for pk in whole if name in work.nets[pk].before)
                unsaved = (
                    (pk, net) for pk, net in nets if load(field, net.after[name]) == work.now[pk][name]
                )
                self._write([(pk, {name: load(field, net.before[name])}) for pk, net in unsaved])
