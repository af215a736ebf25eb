"""A link's cells to mentions."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from django.db import models

from importer.pipeline.declarations.schema import Relation
from importer.pipeline.job import Job
from importer.pipeline.ledger import Mention
from importer.pipeline.rows import Problem, Rejected
from importer.pipeline.surveying.cleaning import Cleaner
from importer.reading import Broken, split_many, to_cell
from linking.values import Values

REMEMBERED = 300_000  # spellings of whole cells, at about 150 bytes each
REMEMBERED_ITEMS = 20_000  # of to-many values, which cost more and repeat more

Numbers: TypeAlias = tuple[int, ...]


class Unseen(NamedTuple):
    """The mentions in a spelling that the ledger has not met."""

    spelling: str | None
    mentions: list[Mention]


Found: TypeAlias = Numbers | Unseen | None
"""Blank cells give no mention, and cells that give no key give None."""


class MentionReader:
    def __init__(
        self, job: Job, relation: Relation, conventions: Mapping[str, str], present: Sequence[str]
    ) -> None:
        self.relation = relation
        self.ledger = job.ledger_of(relation.name)
        self.names = [name for name, column in relation.columns.items() if column in present]
        self.columns = [relation.columns[name] for name in self.names]
        self.cleaners = [
            Cleaner(relation.entity.get_field(name), conventions.get(column), job.options.empty)
            for name, column in zip(self.names, self.columns, strict=True)
        ]
        self.key_names = {key.name for key in relation.keys}
        self.creates = job.missing[relation.name] == "create"
        self.keeps_spellings = job.preview
        self._known: dict[str, Numbers] = {}
        self._items: dict[str, list[Mention] | None] = {}

    def read(self, columns: Sequence[Sequence[str]], problems: dict[int, list[Problem]]) -> list[Found]:
        rows = list(zip(*columns, strict=True))
        # No cell with a NUL gets as far as being known, so the joined text stands for its cells.
        spellings = list(map("\0".join, rows))
        is_sound = Broken not in set(map(type, chain(*columns)))
        found: list[Found] = list(map(self._known.get, spellings)) if is_sound else [None] * len(rows)
        for at in [at for at, numbers in enumerate(found) if numbers is None]:
            try:
                if (mentions := self._mentions(rows[at])) is not None:
                    found[at] = Unseen(spellings[at], mentions)
            except Rejected as error:
                problems[at] += error.problems
        return found

    def read_records(self, given: Any) -> Found:
        """For what the site's own widget has found: records, or their ids."""
        records = [] if given is None or given == "" else list(given) if self.relation.many else [given]
        ids = [record.pk if isinstance(record, models.Model) else record for record in records]
        if None in ids:
            raise Rejected(Problem(self.columns[0], "Its widget gave a record that is not saved."))
        return Unseen(None, [mention for pk in ids for mention in self._item(to_cell(pk)) or ()])

    def enter(self, found: list[Any]) -> list[Numbers | None]:
        """Number the new mentions, in the order of their rows."""
        known, enter = self._known, self.ledger.enter
        if len(known) > REMEMBERED:
            known.clear()
        for at in [at for at, one in enumerate(found) if type(one) is Unseen]:
            spelling, mentions = found[at]
            found[at] = tuple([one.number if one.number >= 0 else enter(one) for one in mentions])
            if spelling is not None:
                known[spelling] = found[at]
        return found

    def _mentions(self, cells: tuple[str, ...]) -> list[Mention] | None:
        if not self.relation.many or type(cells[0]) is Broken:
            return self._one(cells)
        items = list(map(self._item, split_many(cells[0], self.relation.link.separator)))
        mentions = [mention for item in items if item for mention in item]
        return mentions if mentions or None not in items else None

    def _item(self, text: str) -> list[Mention] | None:
        if text not in self._items:
            if len(self._items) > REMEMBERED_ITEMS:
                self._items.clear()
            self._items[text] = self._one((text,))
        return self._items[text]

    def _one(self, cells: tuple[str, ...]) -> list[Mention] | None:
        values = self._clean(cells)
        reference = self.ledger.keys.reference(values, self.key_names)
        if not any(reference):
            return None if values else []
        keyed: list[str] = []
        for key, value in zip(self.ledger.keys.keys, reference, strict=True):
            keyed += key.giving(values) if value is not None else ()
        spellings = [" / ".join(cell for cell in cells if cell.strip())] if self.keeps_spellings else None
        return [Mention(reference, values, _shared_set(*keyed), self.creates, spellings=spellings)]

    def _clean(self, cells: tuple[str, ...]) -> Values:
        values = {}
        for n, cell in enumerate(cells):
            try:
                if (value := self.cleaners[n].clean(cell)) is not None:
                    values[self.names[n]] = value
            except ValueError as error:
                raise Rejected(Problem(self.columns[n], str(error))) from error
        return values


@cache
def _shared_set(*names: str) -> frozenset[str]:
    """Thousands of mentions have the same few sets."""
    return frozenset(names)
