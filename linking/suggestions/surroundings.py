"""What a few records resemble, without a scan: for new rows, an add form, and changes to a stored list."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Func, QuerySet, TextField

from linking import db
from linking.entities import Entity
from linking.keys import as_text
from linking.keyset import KeySet
from linking.models import KeyEntry
from linking.suggestions.scan import MIN_SCORE, Result, Scanner, compared_fields, listable
from linking.values import Values, is_blank

MOST_BY_KEY = 20  # records for each row
MOST_SHOWN = 5  # of the records that one resembles


@dataclass(frozen=True)
class New:
    """A record that does not exist yet, by its position among the rows that were given."""

    position: int


@dataclass(frozen=True)
class Resemblance:
    """``record`` is a primary key, or a ``New``."""

    record: Any
    score: float
    reasons: tuple[str, ...]


def resembling(
    entity: Entity,
    scope: str,
    rows: Sequence[Values],
    queryset: QuerySet[Any] | None = None,
    *,
    same_key: bool = False,
) -> dict[int, list[Resemblance]]:
    """For each row that resembles a stored record or another row, by its position: those, best first.

    >>> resembling(entity, "", [{"name": "Quill Books"}, {"name": "Tern Freight"}])
    {1: [Resemblance(record=4, score=0.818, reasons=('same name apart from the legal form',))]}

    ``scope`` is as ``entity.scope_text`` gives it, and ``queryset`` narrows the stored records. With
    ``same_key``, a record that shares a key value is given however much else differs.
    """
    new = [{**row, "pk": New(n)} for n, row in enumerate(rows)]
    found = defaultdict(list)
    if not new:
        return {}
    result = _search(Scanner(entity, 0 if same_key else MIN_SCORE), scope, new, queryset)
    for pair in result.pairs():
        if pair.score < MIN_SCORE and not result.share_a_key(*pair.records):
            continue
        for one, other in (pair.records, pair.records[::-1]):
            if isinstance(one, New):
                found[one.position].append(Resemblance(other, pair.score, pair.reasons))
    return {n: sorted(found[n], key=_stored_and_best_first)[:MOST_SHOWN] for n in sorted(found)}


def _stored_and_best_first(one: Resemblance) -> tuple[Any, ...]:
    is_new = isinstance(one.record, New)
    return is_new, -one.score, one.record.position if is_new else one.record


def search_around(scanner: Scanner, pks: Collection[Any]) -> Iterator[Result]:
    """For each scope, the pairs that these stored records are in."""
    entity, by_scope = scanner.entity, defaultdict(list)
    for row in db.having(listable(entity), "pk", pks).values("pk", *compared_fields(entity)):
        by_scope[entity.scope_of(row)].append(row)
    return (_search(scanner, scope, rows, None) for scope, rows in by_scope.items())


def _search(scanner: Scanner, scope: str, rows: list[Values], queryset: QuerySet[Any] | None) -> Result:
    entity, keys = scanner.entity, KeySet(scanner.entity, scope)
    records = listable(entity, queryset=queryset)
    if entity.scope:
        is_null = not scope and entity.get_field(entity.scope).null
        records = records.filter(**{entity.scope: None if is_null else scope})
    own = {row["pk"] for row in rows}
    near = set(_near(entity, records, rows))
    digests: set[str] = set()
    for row in rows:
        reference = keys.reference(row)
        digests.update(keys.digest(n, value) for n, value in enumerate(reference) if value)
        near.update(pk for pk, _ in scanner.ties(row["pk"], keys, reference))
    # The index finds what only a site's own normaliser sees as equal. It may lag, which words do not.
    entries = db.having(db.rows_of(KeyEntry), "digest", digests).values_list("record", flat=True)
    near.update(map(entity.to_pk, entries[: MOST_BY_KEY * len(rows)]))
    stored = db.having(records, "pk", near - own).values("pk", *compared_fields(entity))
    every = [*stored, *rows]
    every.sort(
        key=lambda row: (True, row["pk"].position) if isinstance(row["pk"], New) else (False, row["pk"])
    )
    return scanner.search(scope, every, only=own)


def _near(entity: Entity, records: QuerySet[Any], rows: list[Values]) -> Iterator[Any]:
    """The primary keys of the records that are worth comparing with ``rows``."""
    from linking.suggestions.scoring import nearby

    # Fields that are looked for together, and all the fields that they are looked for in.
    by_kind = defaultdict(list)
    for name, kind in entity.lookalikes.items():
        by_kind[kind].append(name)
    searches = [
        (kind, names if kind in ("person", "address") else [name])
        for kind, names in by_kind.items()
        for name in (names[:1] if kind in ("person", "address") else names)
        if kind not in ("place", "postcode")
    ]
    ways = (list(parts) for key in entity.keys for parts in key.alternatives)
    searches += [("key", names) for names in ways if not entity.lookalikes.keys() >= set(names)]
    wanted = [(kind, names, text) for row in rows for kind, names in searches if (text := _text(row, names))]
    columns = {name for _, names, _ in wanted for name in names}
    if {"name", "website", "email"}.intersection(kind for kind, _, _ in wanted):  # a domain may spell a name
        columns.update(by_kind["name"], by_kind["website"], by_kind["email"])
    if not columns:
        return
    parts = [_last_digits(name) if name in by_kind["phone"] else name for name in sorted(columns)]
    line = Func(*parts, template="concat_ws(' ', %(expressions)s)", output_field=TextField())
    sql, params = records.values_list("pk", line).query.get_compiler(db.alias(), elide_empty=False).as_sql()
    # One text for the whole table comes many times as fast as its rows do.
    joined = "string_agg(replace({}::text, chr(1), ''), chr(1))"
    [(ids, texts)] = db.execute(
        f"SELECT {joined.format('id')}, {joined.format('line')} FROM ({sql}) AS record(id, line)", params
    )
    if ids is not None:
        found = nearby.positions(texts, [(kind, text) for kind, _, text in wanted])
        every = ids.split(nearby.SEPARATOR)
        yield from (entity.to_pk(every[n]) for n in found)


def _text(row: Values, names: list[str]) -> str:
    return " ".join(as_text(row[name]) for name in names if not is_blank(row.get(name)))


def _last_digits(name: str) -> Func:
    template = r"right(regexp_replace(%(expressions)s::text, '\D', '', 'g'), 7)"
    return Func(name, template=template, output_field=TextField())
