"""Takes out of a run's notes the stored values that the viewer's own pages would not show them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django.db.models import Model

from importer.admin import access, pages
from importer.declarations import schema_of
from importer.models import Note, Run
from importer.runs.arguments import resource_of
from linking.admin import Viewer, records
from linking.admin.kept import QUOTED
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.resolving import problems
from linking.resolving.claims import Level
from linking.values import is_readable


class Withholding:
    """Changes the ``data`` of one run's notes in place."""

    def __init__(self, viewer: Viewer, run: Run) -> None:
        self.viewer, self.run, self.model = viewer, run, access.model_of(run)

    def apply(self, notes: list[Note]) -> None:
        found = self._records(notes)
        for note in notes:
            data, model = note.data, self._model_of(note.data)
            record = found.get((model._meta.label, data.get("record", ""))) if model else None
            if note.kind in (Note.Kind.UPDATE, Note.Kind.LINK) and data["record"]:
                data["name"] = self._name(data["name"], model, record)
            for change in data.get("changes", ()):
                self._change(change, record, is_new=note.kind == Note.Kind.CREATE)
            for conflict in data.get("conflicts", ()):
                if self._is_left_out_anywhere(conflict["field"]):
                    conflict["options"] = [one | {"value": records.WITHHELD} for one in conflict["options"]]
            if isinstance(data.get("message"), dict):
                self._message(data, record)

    def _name(self, by_keys: str, model: Any, record: Model | None) -> Any:
        """A note names a stored record by its keys, unless the uploader may not view it."""
        if model is None or not self.viewer.may("view", model) or self._shows_keys(model):
            return by_keys
        return str(record or records.WITHHELD)

    def _change(self, change: dict[str, Any], record: Model | None, *, is_new: bool) -> None:
        """A new record's values are those of the uploader's own file."""
        name = change["field"]
        if not is_new and name in records.left_out(self.viewer, self.model, record):
            change |= {"old": "", "new": "", "withheld": records.WITHHELD}
        elif stand_in := self._for_link(self.model, name):
            change |= {side: stand_in for side in ("old", "new") if change[side]}

    def _message(self, data: dict[str, Any], record: Model | None) -> None:
        code, params = data["message"]["code"], data["message"]["params"]
        if code == problems.DIFFERS().code:
            model, names = self._model_of(data), set(self._fields(data.get("link", ""), params["column"]))
            is_left_out = names & records.left_out(self.viewer, model, record)
            if not names or is_left_out or any(self._for_link(model, name) for name in names):
                params["stored"] = ""
        elif code in QUOTED:
            name = params["field"]
            if self._is_left_out_anywhere(name) or self._for_link(self.model, name):
                params[QUOTED[code]] = "…"

    def _for_link(self, model: Any, name: str) -> str:
        """What to say in place of the keys or id by which a note names the field's linked record, or ""."""
        related = pages.related_model(model, name)
        if related and not self.viewer.may("view", related):
            return records.out_of_view(related)
        return "" if self._shows_keys(related) else str(records.WITHHELD)

    def _shows_keys(self, model: Any) -> bool:
        names = {name for key in entity_or_plain(model).keys for name in key.fields} if model else set()
        hidden = names & records.left_out(self.viewer, model, None)
        return all(model._meta.get_field(name).is_relation for name in hidden)

    def _is_left_out_anywhere(self, name: str) -> bool:
        """For a note that does not say whether its field is a row's or a link's."""
        models = [self.model, *(pages.related_model(self.model, path) for path in self.run.links)]
        return any(name in records.left_out(self.viewer, model, None) for model in models)

    def _fields(self, path: str, column: str) -> Iterator[str]:
        """The fields that a column fills, of the rows' records or of a link's."""
        for level in (level for level in self._levels if level.path == path):
            yield from (name for name in (*level.columns, *level.links) if level.column_of(name) == column)

    @cached_property
    def _levels(self) -> list[Level]:
        try:
            return list(schema_of(resource_of(self.run)).level.walk())
        except Refused:  # the resource is gone
            return []

    def _model_of(self, data: dict[str, Any]) -> Any:
        return pages.related_model(self.model, data["link"]) if data.get("link") else self.model

    def _records(self, notes: list[Note]) -> dict[tuple[str, str], Model]:
        """By model label and id, the records that the notes are about. A form may depend on its record."""
        ids = []
        for data in (note.data for note in notes if "model" not in note.data and note.data.get("record")):
            meta = getattr(self._model_of(data), "_meta", None)
            if meta and not meta.is_composite_pk and is_readable(meta.pk, data["record"]):  # a new one is not
                ids.append((meta.label, data["record"]))
        return records.fetch_current(self.viewer, ids)
