"""The look-alikes of a few records: an import's new rows, an add form, or the changes since a scan."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from django.db.models import Aggregate, QuerySet, TextField
from django.db.models.functions import Left

from linking import db, sealing
from linking.entities import Entity
from linking.garbage import collecting_rarely
from linking.keys import as_text
from linking.keyset import KeySet
from linking.models import KeyEntry
from linking.reasons import Reason, load
from linking.suggestions.scan import MIN_SCORE, Scanner, compared_fields, listable, read_compared
from linking.values import Values

if TYPE_CHECKING:
    from linking.suggestions.scoring.search import Search

FEW = 100  # rows
DETAILS = ("address", "date", "text")  # a quick search goes by these only if it has nothing else
MOST_BY_KEY = 20  # records for each row
LONGEST = 300  # characters that are searched of a text field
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
    reasons: tuple[Reason, ...]


@collecting_rarely()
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
    search = _search(Scanner(entity, 0 if same_key else MIN_SCORE), scope, new, queryset)
    for pair in search.pairs():
        keys = zip(*(search.records[pk].keys for pk in pair.records), strict=True)
        if pair.score < MIN_SCORE and not any(a and a == b for a, b in keys):
            continue
        for one, other in (pair.records, pair.records[::-1]):
            if isinstance(one, New):
                found[one.position].append(Resemblance(other, pair.score, tuple(load(pair.reasons))))
    return {n: sorted(found[n], key=_stored_and_best_first)[:MOST_SHOWN] for n in sorted(found)}


def _stored_and_best_first(one: Resemblance) -> tuple[Any, ...]:
    return isinstance(one.record, New), -one.score, _stored_first(one.record)


@collecting_rarely()
def with_lookalikes(entity: Entity, pks: Collection[Any]) -> set[Any]:
    """Those of these stored records that resemble another."""
    searches = search_around(Scanner(entity), pks) if pks else ()
    return {pk for search in searches for pair in search.pairs() for pk in pair.records}.intersection(pks)


def search_around(scanner: Scanner, pks: Collection[Any]) -> Iterator["Search"]:
    """For each scope, the pairs that these stored records are in."""
    entity, by_scope = scanner.entity, defaultdict(list)
    for row in read_compared(entity, db.filter_in(listable(entity), "pk", pks)):
        by_scope[entity.scope_of(row)].append(row)
    return (_search(scanner, scope, rows, None) for scope, rows in by_scope.items())


def _search(scanner: Scanner, scope: str, rows: list[Values], queryset: QuerySet[Any] | None) -> "Search":
    entity, keys = scanner.entity, KeySet(scanner.entity, scope)
    records = listable(entity, queryset=queryset).filter(entity.in_scope(scope))
    # Rows that an import would create have no key in common with a record, and need to be quick.
    is_thorough = len(rows) <= FEW or not isinstance(rows[0]["pk"], New)
    near = _near(entity, records, rows, is_thorough=is_thorough)
    if is_thorough:
        references = {row["pk"]: keys.reference(row) for row in rows}
        near.update(
            references, (other for pk, its in references.items() for other, *_ in scanner.ties(pk, keys, its))
        )
        # The index finds what only a site's own normaliser sees as equal. It may lag, which words do not.
        digests = {
            keys.digest(n, value) for its in references.values() for n, value in enumerate(its) if value
        }
        entries = db.filter_in(db.rows_of(KeyEntry), "digest", digests).values_list("record", flat=True)
        near.update(map(entity.to_pk, entries[: MOST_BY_KEY * len(rows)]))
    own = {row["pk"] for row in rows}
    stored = db.filter_in(records, "pk", near - own).values("pk", *compared_fields(entity))
    every = [*stored, *(row for row in rows if row["pk"] in near)]
    return scanner.search(scope, sorted(every, key=lambda row: _stored_first(row["pk"])), only=own)


def _stored_first(record: Any) -> tuple[bool, Any]:
    return (True, record.position) if isinstance(record, New) else (False, record)


def _near(entity: Entity, records: QuerySet[Any], rows: list[Values], *, is_thorough: bool) -> set[Any]:
    """The ``pk`` of each record and row that has enough in common with one of ``rows`` to be compared."""
    from linking.suggestions.scoring.neighbours import Neighbours, read_values

    new, near = [row for row in rows if isinstance(row["pk"], New)], set[Any]()
    quick = [(kind, names) for kind, names in _searches(entity) if kind not in DETAILS]
    details = [(kind, names) for kind, names in _searches(entity) if kind in DETAILS]
    has_no_other = set(entity.lookalikes.values()) <= {*DETAILS, "place", "postcode"}
    for searches in (quick, details) if is_thorough or has_no_other else (quick,):
        wanted = [
            (row, kind, text) for row in rows for kind, names in searches if (text := _text(row, names))
        ]
        if not wanted:
            continue
        fields = sorted({name for _, names in searches for name in names})
        with ThreadPoolExecutor(1) as thread:  # while the database reads the table
            values = thread.submit(read_values, [one[1:] for one in wanted])
            ids, columns = _columns(entity, records, fields, new)
        phones = [columns.pop(name) for name in fields if entity.lookalikes.get(name) == "phone"]
        found = Neighbours(list(columns.values()), phones, len(ids)).of(values.result())
        for (row, *_), positions in zip(wanted, found, strict=True):
            pks = [ids[n] if isinstance(ids[n], New) else entity.to_pk(ids[n]) for n in positions]
            if pks and pks != [row["pk"]]:
                near.update(pks, [row["pk"]])
    return near


class _Joined(Aggregate):
    """A column as one text, which comes many times as fast as its rows do."""

    template = "string_agg(coalesce((%(expressions)s)::text, ''), chr(1))"
    output_field = TextField()


def _columns(
    entity: Entity, records: QuerySet[Any], fields: list[str], new: list[Values]
) -> tuple[list[Any], dict[str, str]]:
    """The ids of the ``records`` and ``new`` rows, and each field's values as ``_Joined`` has them."""
    from linking.suggestions.scoring.neighbours import END

    stored: list[str] = []
    if not any(sealing.is_encrypted(entity.get_field(name)) for name in fields):
        cut = (Left(one, LONGEST) if isinstance(entity.get_field(one), TextField) else one for one in fields)
        joined = {f"column_{n}": _Joined(one) for n, one in enumerate(["pk", *cut])}
        stored = [one for one in records.aggregate(**joined).values() if one is not None]
    if len({one.count(END) for one in stored}) != 1:  # they are encrypted, or a value holds the separator
        stored, new = [], [*records.values("pk", *fields), *new]
    columns = {
        name: END.join([*stored[n : n + 1], *(str(row.get(name) or "").replace(END, "") for row in new)])
        for n, name in enumerate(fields, 1)
    }
    return [*(stored[0].split(END) if stored else ()), *(row["pk"] for row in new)], columns


def _searches(entity: Entity) -> Iterator[tuple[str, list[str]]]:
    """Kinds, each with the fields whose words are looked for together."""
    by_kind = defaultdict(list)
    for name, kind in entity.lookalikes.items():
        by_kind[kind].append(name)
    for kind, names in by_kind.items():
        if kind in ("person", "address"):
            yield kind, names
        elif kind not in ("place", "postcode"):
            yield from ((kind, [name]) for name in names)
    ways = (list(parts) for key in entity.keys for parts in key.alternatives)
    yield from (("key", names) for names in ways if not entity.lookalikes.keys() >= set(names))


def _text(row: Values, names: Iterable[str]) -> str:
    return " ".join(
        [value if type(value) is str else as_text(value) for value in map(row.get, names) if value]
    )
