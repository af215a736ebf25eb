"""A link's cells to mentions."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import models

from importer.pipeline.cleaning import Cleaner
from importer.pipeline.job import Job
from importer.pipeline.ledger import Mention
from importer.pipeline.rows import Problem, Rejected
from importer.pipeline.schema import Relation
from importer.reading import Broken, split_many, to_cell
from linking.keys import Key
from linking.values import Values

REMEMBERED = 100_000  # spellings; most files repeat far fewer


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
        self._seen: dict[tuple[str, ...], list[Mention] | None] = {}

    def read(self, cells: tuple[str, ...]) -> list[Mention] | None:
        """Blank cells give no mention, and cells that give no key give None. Raises ``Rejected``."""
        if not self.relation.many or type(cells[0]) is Broken:
            return self._one(cells)
        items = [self._one((item,)) for item in split_many(cells[0], self.relation.link.separator)]
        mentions = [mention for item in items if item for mention in item]
        return mentions if mentions or None not in items else None

    def read_records(self, found: Any) -> list[Mention] | None:
        """For what the site's own widget has found: records, or their ids."""
        records = [] if found is None or found == "" else list(found) if self.relation.many else [found]
        ids = [record.pk if isinstance(record, models.Model) else record for record in records]
        if None in ids:
            raise Rejected(
                Problem(self.relation.declared.column_name, "Its widget gave a record that is not saved.")
            )
        return [mention for pk in ids for mention in self._one((to_cell(pk),)) or ()]

    def _one(self, cells: tuple[str, ...]) -> list[Mention] | None:
        if cells in self._seen and Broken not in map(type, cells):
            return self._seen[cells]
        if len(self._seen) >= REMEMBERED:
            self._seen.clear()
        values = self._clean(cells)
        reference = self.ledger.keys.reference(values, self.key_names)
        if any(reference):
            keyed = frozenset().union(*(_used_fields(key, values) for key in self.relation.keys))
            spellings = [" / ".join(cell for cell in cells if cell.strip())] if self.keeps_spellings else None
            self._seen[cells] = [
                Mention(reference, values, _shared(keyed), self.creates, spellings=spellings)
            ]
        else:
            self._seen[cells] = None if values else []
        return self._seen[cells]

    def _clean(self, cells: tuple[str, ...]) -> Values:
        values = {}
        for name, column, cleaner, cell in zip(self.names, self.columns, self.cleaners, cells, strict=True):
            try:
                if (value := cleaner.clean(cell)) is not None:
                    values[name] = value
            except ValueError as error:
                raise Rejected(Problem(column, str(error))) from error
        return values


def _used_fields(key: Key, values: Values) -> list[str]:
    if len(key.alternatives) == 1:
        return key.fields if key.value(values) is not None else []
    return next(
        (list(p) for p in key.alternatives if key.value({n: values.get(n) for n in p}) is not None), []
    )


_sets: dict[frozenset[str], frozenset[str]] = {}


def _shared(names: frozenset[str]) -> frozenset[str]:
    """Thousands of mentions have the same few sets."""
    return _sets.setdefault(names, names)
