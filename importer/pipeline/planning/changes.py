"""What a draft changes on its record."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any
from unicodedata import normalize

from importer.pipeline.chunk import Chunk
from importer.pipeline.declarations.schema import Relation
from importer.pipeline.planning.folding import Draft
from importer.pipeline.planning.lateness import whole
from importer.pipeline.planning.links import Links
from importer.pipeline.rows import BLANK, Problem, Rejected, Unit
from linking.rules.matching import Record
from linking.review import Ask
from linking.values import AnyField, is_blank

LATE = "{} was set since the row was held, and keeps its value"


Followed = tuple[list[Any], list[tuple[str, int]]]  # where a cell leads, and by which mentions


class Overwrites(Exception):
    """Rows that only a weak key matched would replace these fields' values."""

    def __init__(self, names: list[str]) -> None:
        self.names = names


class Changes:
    def __init__(self, chunk: Chunk, links: Links) -> None:
        self.chunk, self.links, self.schema = chunk, links, chunk.schema
        self.comparable = chunk.job.comparable
        self.only_fills = chunk.job.options.on_existing == "fill"
        self.clears = chunk.job.options.blank == "clear"
        self.key_parts = {name for key in self.schema.keys for name in key.parts}
        self._followed: dict[str, dict[Sequence[int], Followed]] = defaultdict(dict)
        self.scope = chunk.own.keys.scope_values()

    def create(self, draft: Draft, record: Record) -> Unit:
        values = dict(draft.values)
        if self.clears:
            values = {name: value for name, value in values.items() if value is not None}
        unit = Unit(draft.rows, record, "created", None, values)
        for name, numbers in draft.links.items():
            relation = self.schema.relations[name]
            if found := self._follow(unit, relation, numbers, ()):
                self._set(unit, relation, found)
        if unit.asks:
            return unit
        values.update(self.scope)
        # Hooks may yet give the values.
        if self.schema.required and not self.chunk.ways.hooked and (lacking := self.schema.lacking(values)):
            raise Rejected(*(Problem(self.schema.column_of(name), BLANK) for name in lacking))
        return unit

    def update(self, draft: Draft, record: Any, weak: Collection[str], protected: Collection[str]) -> Unit:
        """``weak`` fields may only fill blanks. ``protected`` ones were set since the row was held."""
        stored = self.chunk.own.records[record]
        unit = Unit(draft.rows, record, "unchanged", stored)
        if not draft.values.items() <= stored.items():
            for name, value in draft.values.items():
                if value != stored[name]:
                    self._update_value(unit, name, value, stored[name], name in weak)
        self._update_links(unit, draft, weak, protected)
        if protected and (late := [name for name in protected if name in unit.values]):
            unit.kept = [*unit.kept, *map(LATE.format, late)]
            unit.values = {name: value for name, value in unit.values.items() if name not in late}
        if weak and (names := [name for name in unit.values if name in weak and not is_blank(stored[name])]):
            raise Overwrites(names)
        if unit.values or unit.added or unit.removed:
            unit.outcome = "updated"
        return unit

    def _update_links(
        self, unit: Unit, draft: Draft, weak: Collection[str], protected: Collection[str]
    ) -> None:
        stored = self.chunk.own.records[unit.record]
        for name, numbers in draft.links.items():
            relation = self.schema.relations[name]
            if protected and whole(name) in protected:
                self._leave_many(unit, relation, numbers)
            elif relation.many:
                may_remove = name not in weak and name not in protected
                self._update_many(unit, relation, numbers, may_remove=may_remove)
            elif not (self.only_fills and stored[name] is not None):
                self._update_one(unit, relation, numbers, stored[name], name in protected)

    def _update_value(self, unit: Unit, name: str, value: Any, old: Any, is_weak: bool) -> None:
        if is_blank(old):
            if value is not None:
                unit.values[name] = value
        elif self.only_fills:
            return
        elif value is None:
            if (cleared := self._cleared(self.schema.columns[name].field)) != old:
                unit.values[name] = cleared
        elif not self._is_same(name, value, old, loosely=is_weak or name in self.key_parts):
            unit.values[name] = value

    def _is_same(self, name: str, value: Any, old: Any, *, loosely: bool) -> bool:
        if loosely:
            return self.comparable(name, value) == self.comparable(name, old)
        if not (isinstance(old, str) and isinstance(value, str)):
            return False
        # A cell loses its padding on the way in, and some programs save an accent apart from its letter.
        return normalize("NFC", old.strip()) == normalize("NFC", value)

    def _cleared(self, field: AnyField) -> Any:
        if field.null and field.blank:
            return None
        if field.blank and field.empty_strings_allowed:
            return ""
        if field.has_default():
            return field.get_default()
        raise Rejected(Problem(self.schema.column_of(field.name), BLANK))

    def _update_one(
        self, unit: Unit, relation: Relation, numbers: Sequence[int], old: Any, protected: bool
    ) -> None:
        if not numbers:
            if old is not None:
                unit.values[relation.name] = self._cleared(relation.field)
            return
        # A link that will not be written must not ask, create or fill either.
        trial = Unit(unit.rows) if protected else unit
        found = self._follow(trial, relation, numbers, () if old is None else (old,))
        if (found and found[0] != old) or (protected and trial.asks):
            unit.values[relation.name] = found[0] if found else None

    def _update_many(
        self, unit: Unit, relation: Relation, numbers: Sequence[int], *, may_remove: bool
    ) -> None:
        present = self.chunk.members[relation.name].get(unit.record, ())
        found = self._follow(unit, relation, numbers, present)
        if new := [pointer for pointer in found if pointer not in present]:
            self._set(unit, relation, new)
        replaces = (relation.link.replace or not numbers) and may_remove and not self.only_fills
        if replaces and (gone := self._unnamed(relation, numbers, present, found)):
            unit.removed = (unit.removed or {}) | {relation.name: gone}

    def _leave_many(self, unit: Unit, relation: Relation, numbers: Sequence[int]) -> None:
        trial = Unit(unit.rows, unit.record)
        self._update_many(trial, relation, numbers, may_remove=True)
        if trial.added or trial.removed or trial.asks:
            unit.kept = [*unit.kept, LATE.format(relation.name)]

    def _unnamed(
        self, relation: Relation, numbers: Sequence[int], present: Collection[Any], found: list[Any]
    ) -> list[Any]:
        verdicts = [self.chunk.desk_of[relation.name].verdicts[number] for number in numbers]
        named = {*found, *(self.chunk.pointer(relation, r) for v in verdicts for r in v.candidates)}
        return [pointer for pointer in present if pointer not in named]

    def _follow(
        self, unit: Unit, relation: Relation, numbers: Sequence[int], present: Collection[Any]
    ) -> list[Any]:
        known = self._followed[relation.name].get(numbers)
        if known:
            unit.mentions += known[1]
            return known[0]
        found, mentions = [], []
        for number in numbers:
            if present and (result := self.links.kept(relation, number, present)) is not None:
                self.chunk.kept_links[relation.name].add(result)
                found.append(result)
            elif isinstance(result := self.links.follow(relation, number), Ask):
                unit.asks = [*unit.asks, result]
            elif result is not None:
                mentions.append((relation.name, number))
                found.append(result)
        found = list(dict.fromkeys(found))
        unit.mentions += mentions
        if not unit.asks and self.links.are_alike_for_all_rows(relation, numbers):
            self._followed[relation.name][numbers] = found, mentions
        return found

    def _set(self, unit: Unit, relation: Relation, found: list[Any]) -> None:
        if relation.many:
            unit.added = (unit.added or {}) | {relation.name: found}
        else:
            unit.values[relation.name] = found[0]
