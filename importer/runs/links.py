"""A link's cells to claims. Each distinct spelling is cleaned once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import Any, TypeAlias

from django.db import models

from importer.fields import Path
from importer.reading import Broken, split_many, to_cell
from importer.runs.cleaning import Cleaner, IdCleaner
from importer.runs.job import Job
from importer.schema import Relation
from linking import db
from linking.messages import Message, message_of
from linking.resolving import problems
from linking.resolving.claims import Claim, Origin
from linking.resolving.problems import Problem, Rejected
from linking.values import Values

REMEMBERED = 200_000  # spellings of whole cells, at about 250 bytes each
DEEPEST = 100  # levels of a path

Numbers: TypeAlias = tuple[int, ...] | None
"""Of a link's claims. Blank cells give none, and cells that give no key give None."""

Item: TypeAlias = tuple[Values, ...]
"""What names one record: its values, after those of its ancestors in a path."""


@dataclass(slots=True)
class Parsed:
    """One spelling of a link's own cells."""

    items: list[Item] | None  # dropped once they are entered, if they cannot be entered in another way
    spelling: str = ""
    numbers: Numbers | Message = None


@dataclass
class Rows:
    """What the claims need to know of a batch's rows."""

    origins: Sequence[Origin]
    facts: Sequence[Any]
    problems: dict[int, list[Problem]] = field(default_factory=dict)


class LinkReader:
    def __init__(
        self, job: Job, relation: Relation, conventions: Mapping[str, str], present: Sequence[str]
    ) -> None:
        self.context, self.relation, self.level = job.context, relation, relation.level
        given = [(name, column) for name, column in relation.columns if column in present]
        self.names, self.columns = [name for name, _ in given], [column for _, column in given]
        self.cleaners = [
            Cleaner(self.level.entity.get_field(name), conventions.get(column), job.options.empty)
            if name in self.level.columns
            else IdCleaner(job.options.empty)
            for name, column in given
        ]
        nested = (LinkReader(job, one, conventions, present) for one in relation.nested.values())
        self.nested = [reader for reader in nested if reader.all_columns]
        self.all_columns: list[str] = [
            *self.columns,
            *(c for reader in self.nested for c in reader.all_columns),
        ]
        self.left_out, self.keeps_spellings = job.left_out, job.is_detailed
        self.is_path = isinstance(relation.link, Path)
        policies = job.context.policies
        self.ranks = any(policy.picks_row for policy in policies.all) or bool(policies.columns)
        self.ranks &= bool((self.level.columns.keys() | relation.nested.keys()) - self.level.key_fields)
        self._parsed: dict[str, Parsed] = {}
        self._items: dict[str, list[Item]] = {}
        self._members: dict[int, tuple[Item, Claim | None]] = {}  # by the item's id(), which it keeps in use
        self._entered: dict[Any, Numbers | Message] = {}
        self._found: list[Parsed | None] = []  # for each row of the batch at hand

    def parse(self, cells: Mapping[str, Sequence[str]], rows: Rows) -> None:
        """Clean a batch's cells, at every depth. A bad one adds to its row's problems."""
        for reader in self.nested:
            reader.parse(cells, rows)
        columns = [cells[column] for column in self.columns]
        given = list(zip(*columns, strict=True)) if columns else [()] * len(rows.origins)
        # No cell with a NUL gets as far as being remembered, so the joined text stands for its cells.
        spellings = list(map("\0".join, given))
        if len(self._parsed) > REMEMBERED:
            self._parsed, self._items, self._members, self._entered = {}, {}, {}, {}
        is_sound = Broken not in set(map(type, chain(*columns)))
        found = self._found = list(map(self._parsed.get, spellings)) if is_sound else [None] * len(given)
        for at in [at for at, one in enumerate(found) if one is None]:
            try:
                found[at] = (is_sound and self._parsed.get(spellings[at])) or self._parse(given[at])
                self._parsed[spellings[at]] = found[at]  # type: ignore[assignment]
            except Rejected as error:
                rows.problems.setdefault(at, []).extend(error.problems)

    def use(self, found: list[Parsed | None]) -> None:
        """In place of ``parse``, where the site's own widget finds the records."""
        self._found = found

    def parse_records(self, given: Any) -> Parsed:
        """For what such a widget has found: records, or their ids."""
        if given is None or given == "":
            return Parsed([])
        records = list(given) if self.level.many else [given]
        ids = [record.pk if isinstance(record, models.Model) else record for record in records]
        if None in ids:
            raise Rejected(Problem(self.columns[0], problems.UNSAVED()))
        return Parsed([item for pk in ids for item in self._item(to_cell(pk))])

    def enter(self, rows: Rows, *, even_rejected: bool = False) -> list[Numbers]:
        """Each row's claims. A rejected row has none, so that it gives no record its spelling."""
        found = self._found
        if not even_rejected:
            for at in rows.problems:
                found[at] = None
        below = [reader.enter(rows, even_rejected=even_rejected) for reader in self.nested]
        if not (below or self.ranks):
            for at in [at for at, one in enumerate(found) if one and one.items is not None]:
                if (one := found[at]) and one.items is not None:
                    one.numbers, one.items = self._claims(one, (), rows.origins[at], None), None
            return self._noting([one.numbers if one else None for one in found], rows)
        result: list[Any] = []
        for at, (one, links) in enumerate(
            zip(found, zip(*below, strict=True) if below else repeat(()), strict=False)
        ):
            facts = rows.facts[at] if self.ranks and rows.facts else None
            if one and (key := (one.spelling, links, *(facts or {}).values())) not in self._entered:
                self._entered[key] = self._claims(one, links, rows.origins[at], facts)
            result.append(self._entered[key] if one else None)
            if self.ranks and type(result[-1]) is tuple:
                for number in result[-1]:
                    self.context.claims[number].last = rows.origins[at]
        return self._noting(result, rows)

    def _noting(self, entered: list[Any], rows: Rows) -> list[Numbers]:
        """Each message among them becomes a note on its row, which then has no claims."""
        for at in [at for at, one in enumerate(entered) if type(one) is Message]:
            self.left_out[rows.origins[at]].append(entered[at])
            entered[at] = None
        return entered

    def _claims(
        self, parsed: Parsed, below: Sequence[Numbers], origin: Origin, facts: Any
    ) -> Numbers | Message:
        claims = self.context.claims
        links = {
            reader.relation.name: tuple([claims[number] for number in numbers])
            for reader, numbers in zip(self.nested, below, strict=True)
            if numbers or (numbers == () and reader.relation.name in self.level.key_fields)
        }
        items = parsed.items or ([({},)] if any(links.values()) else [])
        words = " / ".join(filter(str.strip, parsed.spelling.split("\0"))) if self.keeps_spellings else ""
        if self.level.many:  # its values repeat far more than its cells do
            for item in (item for item in items if id(item) not in self._members):
                self._members[id(item)] = item, self._claim(item, links, origin, facts, words)
            entered = [self._members[id(item)][1] for item in items]
        else:
            entered = [self._claim(item, links, origin, facts, words) for item in items]
        if items and not any(entered):
            return self._why_unlinked(items[0][-1], links)
        return tuple([claim.number for claim in entered if claim])

    def _why_unlinked(self, values: Values, links: Any) -> Message | None:
        """A lone value that its normaliser refuses, as a free mail domain is, says nothing of a record."""
        lone = {name for key in self.level.keys if len(key.parts) == 1 for name in key.fields}
        if not links and values.keys() <= lone:
            return None
        below = (one.words([*one.links, *one.values]) for some in links.values() for one in some)
        return problems.NO_KEY(cells=" / ".join([*below, *map(str, values.values())]), noun=self.level.noun)

    def _claim(self, item: Item, links: Any, origin: Origin, facts: Any, words: str) -> Claim | None:
        level, claim = self.level, None
        if level.many:
            words = words and " > ".join(str(value) for values in item for value in values.values())
        if not self.is_path:
            return self.context.enter(level, item[0], links, origin, facts, words)
        [(name, above)] = level.links.items()
        for values in item[:-1]:
            if not (claim := self.context.enter(above, values, {name: (claim,) if claim else ()}, origin)):
                return None
        return self.context.enter(level, item[-1], {name: (claim,) if claim else ()}, origin, facts, words)

    def _parse(self, cells: tuple[str, ...]) -> Parsed:
        spelling = "\0".join(cells) if self.keeps_spellings or self.nested or self.ranks else ""
        if not self.level.many or type(cells[0]) is Broken:
            return Parsed(self._one(cells), spelling)
        texts = split_many(cells[0], self.relation.link.between_values)
        if len(texts) > 1 and self._whole_names and self._key_of(cells[0].strip()) in self._whole_names:
            texts = [cells[0]]
        return Parsed([item for text in texts for item in self._item(text)], spelling)

    def _item(self, text: str) -> list[Item]:
        if text not in self._items:
            self._items[text] = self._one((text,))
        return self._items[text]

    def _one(self, cells: Sequence[str]) -> list[Item]:
        if self.is_path:
            return self._path(cells)
        cleaned = ((name, self._clean(n, cells[n])) for n, name in enumerate(self.names))
        values = {name: value for name, value in cleaned if value is not None}
        return [(values,)] if values else []

    def _path(self, cells: Sequence[str]) -> list[Item]:
        link: Any = self.relation.link
        if (
            link.in_one_cell
            and type(cells[0]) is not Broken
            and cells[0].strip().casefold() not in self.cleaners[0].empty
        ):
            names = [self._clean(0, text) for text in split_many(cells[0], link.separator)]
        else:
            names = [self._clean(n, cell) for n, cell in enumerate(cells)]
        while names and names[-1] is None:
            names.pop()
        lacking = [column for column in link.levels[: len(names)] if column not in self.columns]
        if None in names or lacking:
            column = lacking[0] if lacking else self.columns[min(names.index(None), len(self.columns) - 1)]
            raise Rejected(Problem(column, problems.PATH_GAP()))
        if len(names) > DEEPEST:
            raise Rejected(Problem(self.columns[0], problems.PATH_DEPTH(most=DEEPEST)))
        return [tuple({link.field: name} for name in names)] if names else []

    def _clean(self, n: int, cell: str) -> Any:
        try:
            return self.cleaners[n].clean(cell)
        except ValueError as error:
            raise Rejected(Problem(self.columns[n], message_of(error))) from error

    @cached_property
    def _whole_names(self) -> set[Any]:
        """The keys of the stored records whose name has a separator in it, as ``Bowls, cups`` has."""
        level, separator = self.level, self.relation.link.between_values
        name = self.names[0]
        if name not in level.columns or self.is_path or not self.cleaners[0].keeps_text:
            return set()
        has_one = {f"{name}__contains": separator} if separator else {f"{name}__regex": "[,;|]"}
        records = db.rows_of(level.entity.model).filter(level.keyset.in_scope, **has_one)
        return set(map(self._key_of, records.order_by().values_list(name, flat=True)))

    def _key_of(self, text: str) -> Any:
        return self.level.keyset.reference({self.names[0]: text}, self.level.key_names)
