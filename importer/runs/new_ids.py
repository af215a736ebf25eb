"""What the keys say of a feed's rows whose ids it does not know, before any row is planned."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from copy import copy
from typing import Any

from importer.rows import Batch, Row
from importer.runs.job import Job
from importer.runs.key_ids import key_of, known_ids, said_values
from importer.runs.links import LinkReader, Rows
from linking import aliases, bindings
from linking.bindings import Bound, Kind
from linking.causes import number_of
from linking.models import Alias
from linking.resolving.context import Cache
from linking.resolving.identifying import identify
from linking.resolving.identities import Identities
from linking.rules.matching import Doubt, Match
from linking.sealing import SecretText

RowIds = Mapping[int, str]
"""Rows' ids, by their positions in a batch."""


def fitting_records(job: Job, batch: Batch, ids: RowIds) -> Iterator[Any]:
    """The records that these rows may be by their keys. A row with a known id is no other record."""
    for _, row, found in _identified(job, batch, _new(job, ids)):
        holders = found.finder(row.level).found.holders
        yield from found.may_mean(row)
        for n, value in enumerate(found.reference(row)):
            yield from holders[n].get(value or "", ())


class KeyChanges:
    """For a feed with no id column, whose records' keys have been changed by others.

    A record keeps its id when a link in its key is renamed or merged. Any other value is a new id for it.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.keys = job, job.schema.level.keyset
        self._learnt: dict[str, Bound] = {}
        self._outdated: list[tuple[str, Any, Bound]] = []  # a new id, the record that stores it, and its id

    def first_ids(self, batch: Batch, ids: RowIds) -> RowIds:
        """For those of these rows that only spell an id in a new way, that id."""
        digests = {at: self._digest(name) for at, name in _new(self.job, ids).items()}
        earlier = {one.digest: one.name for one in bindings.look_up(set(digests.values()))}
        first = {at: earlier[digest] for at, digest in digests.items() if digest in earlier}
        as_text = SecretText if self.job.context.root.has_secrets else str
        for at, row, found in _identified(self.job, batch, {at: ids[at] for at in digests.keys() - first}):
            if _is_decided(row, found):
                continue
            if row.level.key_links and (one := _respelt_id(row, found)):
                first[at], cause = one.name, self.job.run.cause
                self._learnt[digests[at]] = Bound(
                    Kind.LINK.value, digests[at], one.record, cause=cause, name=one.name, said=as_text("{}")
                )
            else:
                self._outdated += ((ids[at], *pair) for pair in _outdated_ids(row, found))
        return first

    def free_records(self, present: Collection[int]) -> None:
        """A new id takes over the record that stores it, unless the file has that record's id too.

        ``present`` are the bindings of the file's ids. For released rows, those that their run has stored.
        """
        job, gone = self.job, set()
        given = {one.id for _, _, one in self._outdated}.intersection(present if self._outdated else ())
        for name, pk, one in self._outdated:
            if one.id in given or (job.releases and number_of(one.cause, "run") == job.run.pk):
                job.context.contested.setdefault(name, set()).add(pk)
            else:
                gone.add(one.digest)
        job.context.gone = gone

    def save(self) -> None:
        """After the next rename, keys would no longer lead from these spellings to their records."""
        if not self.job.preview:
            bindings.save(self.keys.entity, self._learnt.values())

    def _digest(self, name: str) -> str:
        return self.keys.fingerprint(f"{self.keys.keys[0].name} spelt {name}")


def _new(job: Job, ids: RowIds) -> RowIds:
    """An id is new again once its record is deleted, or has been taken over by another."""
    known = [one for one in known_ids(job.schema.level.keyset, ids.values()).values() if one.certain]
    stored = aliases.survivors(job.schema.entity, {one.record for one in known})
    names = {one.name for one in known if one.record in stored}
    return {at: name for at, name in ids.items() if name not in names}


def _identified(job: Job, batch: Batch, ids: RowIds) -> list[tuple[int, Row, Identities]]:
    """Each of these rows with its position. A rejected one is matched by the cells that could be read."""
    if not ids:
        return []
    level, rows = job.schema.level, list(batch.take(list(ids)).rows(job.context))
    if level.key_links and (rejected := [row for row in rows if row.problems]):
        _read_key_links(job, batch.file, rejected)
    for row, name in zip(rows, ids.values(), strict=True):
        links = {link: "?" if claims else None for link, claims in row.key_links()}
        row.reference = row.reference or (
            name,
            *level.keyset.reference(row.values | links, level.key_names)[1:],
        )
    found = identify(job.context, Cache(), rows, {})
    return [(at, row, found) for at, row in zip(ids, rows, strict=True)]


def _read_key_links(job: Job, file: int, rows: list[Row]) -> None:
    """Give rejected rows the links in their keys. The run must not see their claims, so a copy takes them."""
    source, aside = job.inputs[file].source, copy(job)
    aside.context, aside.left_out = copy(job.context), defaultdict(list)
    aside.context.claims = []
    aside.context.close()
    for name in job.schema.level.key_links:
        relation = job.schema.relations[name]
        keyed = {c for one in relation.walk() for field, c in one.columns if field in one.level.key_fields}
        reader = LinkReader(aside, relation, source.conventions, list(keyed & source.columns.keys()))
        if relation.custom or not reader.all_columns:
            continue
        given = Rows([row.origin for row in rows], ())
        reader.parse({c: [row.cells[source.columns[c]] for row in rows] for c in reader.all_columns}, given)
        for row, numbers in zip(rows, reader.enter(given), strict=True):
            if numbers is not None:
                row.links = {name: tuple(aside.context.claims[n] for n in numbers), **row.links}


def _is_decided(row: Row, found: Identities) -> bool:
    """Whether a question or an answer is about the row under the id that it has."""
    verdict = found.verdicts.get(row)
    if isinstance(verdict, Match):
        return verdict.vouched or row in found.bound
    return not isinstance(verdict, Doubt) or verdict.reason == "open"


def _holders(row: Row, found: Identities) -> tuple[int, dict[Any, list[Bound]]]:
    """The key that a row's id is made of, and the records that have its value, each with its ids."""
    keys, stored = row.level.keyset, found.finder(row.level).found
    n = key_of(keys, (row.reference or [""])[0] or "")
    return n, {
        pk: [one for one in stored.ids[pk] if one.certain and one.digest == keys.digest(0, one.name)]
        for pk in stored.holders[n].get(found.reference(row)[n] or "", ())
    }


def _has_said(one: Bound, row: Row, n: int) -> bool:
    """Whether an id's rows gave this row's value for a key, but for the links in it."""
    key, links = row.level.keyset.keys[n], dict.fromkeys(row.level.key_links, "?")
    return key.value(said_values(one) | links) == key.value(row.values | links)


def _respelt_id(row: Row, found: Identities) -> Bound | None:
    """The id, made of the same key, of the one record that has the row's strongest key value."""
    n, holders = _holders(row, found)
    if len(holders) != 1:
        return None
    [ours] = holders.values()
    # Only the links may differ: a key's own value that has been given up may come to name another record.
    alike = (one for one in ours if key_of(row.level.keyset, one.name) == n and _has_said(one, row, n))
    return max(alike, key=lambda one: (not one.retired, one.id), default=None)


def _outdated_ids(row: Row, found: Identities) -> Iterator[tuple[Any, Bound]]:
    """The records that have the row's id for a key value which the feed never gave them, and their ids."""
    n, holders = _holders(row, found)
    by_alias, value = found.finder(row.level).found.by_alias, found.reference(row)[n] or ""
    for pk, ours in holders.items():
        live = [one for one in ours if not one.retired]
        is_given_up = by_alias.get((n, value, pk)) == Alias.Kind.RENAME  # it may be another's by now
        if not (is_given_up or any(_has_said(one, row, n) for one in live)):
            yield from ((pk, one) for one in live)
