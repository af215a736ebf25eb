"""What the keys say of a feed's rows whose ids it does not know, before any row is planned."""

from collections.abc import Iterator, Mapping
from typing import Any

from importer.rows import Batch, Row
from importer.runs.job import Job
from importer.runs.key_ids import key_of, known_ids, said_values
from linking import bindings
from linking.bindings import Bound, Kind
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


class Respellings:
    """For a feed with no id column. A record keeps its id when a link in its key is renamed or merged."""

    def __init__(self, job: Job) -> None:
        self.job, self.keys = job, job.schema.level.keyset
        self._learnt: dict[str, Bound] = {}

    def first_ids(self, batch: Batch, ids: RowIds) -> RowIds:
        """For those of these rows that only spell an id in a new way, that id."""
        digests = {at: self._digest(name) for at, name in _new(self.job, ids).items()}
        earlier = {one.digest: one.name for one in bindings.look_up(set(digests.values()))}
        first = {at: earlier[digest] for at, digest in digests.items() if digest in earlier}
        as_text = SecretText if self.job.context.root.has_secrets else str
        for at, row, found in _identified(self.job, batch, {at: ids[at] for at in digests.keys() - first}):
            if not _is_decided(row, found) and (one := _respelt_id(row, found)):
                first[at], cause = one.name, self.job.run.cause
                self._learnt[digests[at]] = Bound(
                    Kind.LINK.value, digests[at], one.record, cause=cause, name=one.name, said=as_text("{}")
                )
        return first

    def save(self) -> None:
        """After the next rename, keys would no longer lead from these spellings to their records."""
        if not self.job.preview:
            bindings.save(self.keys.entity, self._learnt.values())

    def _digest(self, name: str) -> str:
        return self.keys.fingerprint(f"{self.keys.keys[0].name} spelt {name}")


def _new(job: Job, ids: RowIds) -> RowIds:
    known = known_ids(job.schema.level.keyset, ids.values())
    return {at: name for at, name in ids.items() if name not in known}


def _identified(job: Job, batch: Batch, ids: RowIds) -> list[tuple[int, Row, Identities]]:
    """Each of these rows with its position. A rejected one is matched by the cells that could be read."""
    if not ids:
        return []
    level, rows = job.schema.level, list(batch.take(list(ids)).rows(job.context))
    for row, name in zip(rows, ids.values(), strict=True):
        links = {link: "?" if claims else None for link, claims in row.key_links()}
        row.reference = row.reference or (
            name,
            *level.keyset.reference(row.values | links, level.key_names)[1:],
        )
    found = identify(job.context, Cache(), rows, {})
    return [(at, row, found) for at, row in zip(ids, rows, strict=True)]


def _is_decided(row: Row, found: Identities) -> bool:
    """Whether a question or an answer is about the row under the id that it has."""
    verdict = found.verdicts.get(row)
    if isinstance(verdict, Match):
        return verdict.vouched or row in found.bound
    return not isinstance(verdict, Doubt) or verdict.reason == "open"


def _respelt_id(row: Row, found: Identities) -> Bound | None:
    """The id, made of the same key, of the one record that has the row's strongest key value."""
    keys, stored = row.level.keyset, found.finder(row.level).found
    n = key_of(keys, (row.reference or [""])[0] or "")
    value, key = found.reference(row)[n], keys.keys[n]
    if len(holders := stored.holders[n].get(value or "", set())) != 1:
        return None
    [pk] = holders
    ours = (one for one in stored.ids[pk] if one.certain and one.digest == keys.digest(0, one.name))
    # Only the links may differ: a key's own value that has been given up may come to name another record.
    links = dict.fromkeys(row.level.key_links, "?")
    ids = (one for one in ours if key_of(keys, one.name) == n)
    alike = (one for one in ids if key.value(said_values(one) | links) == key.value(row.values | links))
    return max(alike, key=lambda one: (not one.retired, one.id), default=None)
