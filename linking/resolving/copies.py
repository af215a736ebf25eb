"""Rows that are a copy of a stored record, as an export's are, where no key says which record they are.

Taking such a row for that record is no guess: it writes nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

from django.db import models
from django.db.models.functions import Cast, Trim

from linking import bindings, db
from linking.bindings import Choices
from linking.keys import as_text
from linking.models import Binding
from linking.resolving.claims import Claim
from linking.resolving.identities import Identities
from linking.resolving.members import Members
from linking.rules.matching import Match, New, Record, strongest
from linking.values import Values, is_blank, stored_as

TEXT = (models.CharField, models.TextField)
COMPARED = (models.IntegerField, models.DecimalField, models.DateField)


class Copies:
    def __init__(self, identities: Identities, members: Members) -> None:
        self.identities, self.members = identities, members
        self.level = identities.context.root
        self.finder = identities.finder(self.level)
        self._shelves: dict[Any, dict[tuple[Any, ...], list[Any]]] = {}

    def among_candidates(self, rows: Sequence[Claim]) -> dict[Claim, Any]:
        """For rows that several records fit. There must be no more equal records than rows like it."""
        copies: dict[Claim, Any] = {}
        for alike in _by_content(rows):
            row, verdict = alike[0], self.identities.verdicts[alike[0]]
            equal = self._equal(row, verdict.candidates, [n for n in self._fields() if self._gives(row, n)])
            if self.level.key_links:
                equal = equal or next(filter(None, self._alike(row, verdict.candidates)), [])
            elif len(equal) > len(alike):
                continue
            if equal and not (isinstance(verdict, Match) and equal == [verdict.record]):
                copies.update(zip(alike, equal + equal[:1] * len(alike), strict=False))
        return copies

    def _gives(self, row: Claim, name: str) -> bool:
        return name in row.values or name in row.links or name in self.level.in_file

    def _alike(self, row: Claim, records: frozenset[Record]) -> Iterator[list[Any]]:
        """The records to which a row has nothing to add, if a merge of their parents has made namesakes.

        They may spell the key in another way, have more than the row, or have passed its values over.
        """
        key, stored = self.level.keyset.keys[strongest(row.reference or ())[0]], self.finder.found.records
        names = [n for n in self._fields() if (n in row.values or n in row.links) and n not in key.fields]
        yield [pk for pk in self._equal(row, records, names, or_more=True) if key.value(stored[pk])]
        for pk in sorted(pk for pk in self._choices.keys() & records if key.value(stored[pk])):
            left = [name for name in names if not self._is_passed_over(row, name, self._choices[pk])]
            yield self._equal(row, frozenset([pk]), left, or_more=True)

    @cached_property
    def _choices(self) -> dict[Any, dict[str, Choices]]:
        return bindings.choices(self.level.entity, self.finder.found.records)

    def _is_passed_over(self, row: Claim, name: str, choices: dict[str, Choices]) -> bool:
        if name not in choices:
            return False
        if name not in row.links:
            return choices[name].covers(self.level.entity, name, row.values[name])
        return any(frozenset([one]) in choices[name].marks for one in self._named(row, name)[0])

    def of_keyless(self, rows: Sequence[Claim]) -> dict[Claim, Any]:
        """For rows with no key. A record stands for one row only, and is equal in every field and link."""
        verdicts = self.identities.verdicts
        rows = [row for row in rows if not any(_is_new(verdicts.get(one)) for one in row.below())]
        candidates = frozenset(self.finder.fetch(self._candidates(rows))) if rows else frozenset()
        copies: dict[Claim, Any] = {}
        taken = {verdicts[row].record for row in self.identities.bound if not row.reference}
        if candidates:
            for alike in _by_content(rows):
                equal = self._equal(alike[0], candidates, self._fields())
                free = [pk for pk in equal if pk not in taken and pk not in self.identities.cache.taken]
                copies.update(zip(alike, free, strict=False))
                taken.update(free[: len(alike)])
        return copies

    def _fields(self) -> list[str]:
        return list({**self.level.columns, **self.level.links})

    def _equal(
        self, row: Claim, records: frozenset[Record], names: list[str], or_more: bool = False
    ) -> list[Any]:
        links = self.level.links
        plain = [name for name in names if name not in links]
        to_one = [name for name in names if name in links and not links[name].many]
        if (key := (records, *names)) not in self._shelves:
            self._shelves[key] = shelves = defaultdict(list)
            found = self.finder.found
            pks = sorted(r for r in records if type(r) is not New and r not in found.hidden)
            pointers = (self._as_exported(name, [found.records[pk][name] for pk in pks]) for name in to_one)
            for pk, *targets in zip(pks, *pointers, strict=True):
                shelves[_texts(found.records[pk], plain), *targets].append(pk)
        choices = product(
            [_texts(row.values, plain)], *(next(iter(self._named(row, n)), {None}) for n in to_one)
        )
        equal = sorted(pk for choice in choices for pk in self._shelves[key].get(choice, ()))
        if equal:
            for name in (name for name in names if name in links and links[name].many):
                named, present = self._named(row, name), self.members.of(links[name])
                only_adds = or_more and bool(named) and not links[name].replace
                equal = [pk for pk in equal if _fits(present.get(pk, set()), named, only_adds)]
        return equal

    def _as_exported(self, name: str, pointers: list[Any]) -> list[Any]:
        """A link's stored targets, with None for each that has no key for a cell to give."""
        level = self.level.links[name]
        if level.target or not all(key.indexed for key in level.keys):
            return pointers
        finder = self.identities.finder(level)
        records = (pk for pk in finder.fetch(set(pointers) - {None}) if pk in finder.found.records)
        given = {
            pk: {n: finder.found.records[pk].get(n) for n in (*level.columns, *level.links)} for pk in records
        }
        keyless = {pk for pk, values in given.items() if not any(key.value(values) for key in level.keys)}
        return [None if pk in keyless else pk for pk in pointers]

    def _named(self, row: Claim, name: str) -> list[set[Any]]:
        """For each of a link's values, the records that it may mean."""
        ids, level = self.identities, self.level.links[name]
        return [
            {ids.pointer(level, record) for record in ids.may_mean(one)} for one in row.links.get(name, ())
        ]

    def _candidates(self, rows: Sequence[Claim]) -> list[Any]:
        """The records that this job has not made, and whose every value is some row's."""
        keys, level = self.finder.keys, self.level
        records = db.rows_of(keys.entity.model).filter(keys.in_scope).order_by()
        for name in self._fields():
            if name not in level.links:
                if isinstance(field := stored_as(level.entity.get_field(name)), TEXT + COMPARED):
                    given = {row.values.get(name) for row in rows}
                    records = records.filter(_among(name, given, is_text=isinstance(field, TEXT)))
            elif not level.links[name].many:
                given = {
                    p
                    for row in rows
                    for p in next(iter(self._named(row, name)), {None})
                    if type(p) is not New
                }
                if None not in given:  # a blank cell may stand for any target that has no key
                    records = records.filter(_among(name, given, is_text=False))
        ours = db.rows_of(Binding).filter(
            entity=keys.entity.label,
            record=Cast(models.OuterRef("pk"), models.TextField()),
            kind=Binding.Kind.ROW,
            cause=self.identities.context.cause,
        )
        # One index probe for each record. With stale statistics, NOT EXISTS reads all bindings for each.
        probe = models.Subquery(ours.order_by("entity", "record").values("pk")[:1])
        found = records.alias(binding=probe).filter(binding__isnull=True).values_list("pk", flat=True)
        return [pk for pk in found if pk not in self.identities.cache.taken]


def _by_content(rows: Iterable[Claim]) -> Iterable[list[Claim]]:
    alike = defaultdict(list)
    for row in rows:
        alike[row.content()].append(row)
    return alike.values()


def _is_new(verdict: Any) -> bool:
    return type(verdict) is Match and type(verdict.record) is New and not verdict.rivals


def _texts(values: Values, names: list[str]) -> tuple[str, ...]:
    return tuple("" if is_blank(values.get(name)) else as_text(values[name]).strip() for name in names)


def _fits(present: set[Any], named: list[set[Any]], or_more: bool) -> bool:
    return not any(map(present.isdisjoint, named)) and (or_more or not present.difference(*named))


def _among(name: str, given: set[Any], *, is_text: bool) -> models.Q:
    values = [value for value in given if value is not None] + ([""] if is_text and None in given else [])
    among = models.Q(db.AnyOf(Trim(name) if is_text else models.F(name), db.array(values)))
    return among | models.Q(**{f"{name}__isnull": True}) if None in given else among
