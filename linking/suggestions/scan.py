"""Finding likely duplicates: in a whole table, or around a few records. It takes no lock and writes nothing.

``scoring`` loads NumPy, RapidFuzz and cleanco, so it is imported only when a search begins.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

from django.db.models import Func, Model, QuerySet, TextField

from linking import db
from linking.aliases import survivors
from linking.entities import Entity, entity_for
from linking.errors import Refused
from linking.garbage import collecting_rarely
from linking.keys import as_text
from linking.keyset import KeySet
from linking.messages import msg
from linking.models import Alias, KeyEntry, Pair
from linking.reasons import Reason
from linking.suggestions.decisions import dismissed, followed, merged_values
from linking.values import Values, concrete, is_blank

if TYPE_CHECKING:
    from linking.suggestions.scoring.search import Found, Search

KINDS = ("name", "person", "address", "place", "postcode", "date", "phone", "website", "email", "text")
"""What ``Entity.lookalikes`` may call a field."""

MIN_SCORE = 0.5


@dataclass(frozen=True, slots=True)
class Suggestion:
    """Records that may be one: their primary keys, a score up to 1, and the reasons for and against."""

    records: tuple[Any, ...]
    score: float
    reasons: tuple[Reason, ...]


def find_duplicates(
    model: type[Model],
    *,
    min_score: float = MIN_SCORE,
    scope: Any = None,
    queryset: QuerySet[Any] | None = None,
    groups: bool = False,
) -> list[Suggestion]:
    """The pairs of records that may be one, best first. With no ``scope``, each scope is scanned by itself.

    >>> find_duplicates(Company)
    [Suggestion(records=(4, 9), score=0.98, reasons=('similar name', 'same phone'))]

    With ``groups``, each record is in one suggestion at most, together with all of its duplicates.
    """
    entity = entity_for(model)
    scanner = Scanner(entity, min_score)
    found = [
        one
        for result in scanner.scan(listable(entity, scope, queryset))
        for one in (result.groups() if groups else result.pairs())
    ]
    return best_first(one for one in found if frozenset(one.records) not in scanner.dismissed)


def best_first(found: Iterable[Suggestion]) -> list[Suggestion]:
    return sorted(found, key=lambda one: (-one.score, one.records))


def listable(entity: Entity, scope: Any = None, queryset: QuerySet[Any] | None = None) -> QuerySet[Any]:
    """The records that the entity does not hide, once each, within ``scope`` and ``queryset`` if given."""
    label, records = entity.model._meta.label, db.rows_of(entity.model).order_by()
    for part in (entity.get_queryset(), *([] if queryset is None else [queryset])):
        if not issubclass(concrete(part.model), entity.model):
            raise Refused(
                msg(
                    "The queryset is of %(model)s, not of %(label)s.",
                    model=part.model._meta.label,
                    label=label,
                )
            )
        query = part.query
        if query.where or query.is_sliced or query.combinator or concrete(part.model) is not entity.model:
            records = records.filter(pk__in=part.using(db.alias()).values("pk"))
    if scope is None:
        return records
    if not entity.scope:
        raise Refused(msg("%(label)s has no scope.", label=label))
    return records.filter(entity.in_scope(entity.scope_text(scope)))


def compared_fields(entity: Entity) -> list[str]:
    return list(dict.fromkeys([*entity.key_fields, *entity.lookalikes]))


def read_compared(entity: Entity, records: QuerySet[Any]) -> QuerySet[Any, Values]:
    """With their primary keys and scopes."""
    return records.values(*dict.fromkeys(["pk", *compared_fields(entity), entity.scope or "pk"]))


@dataclass
class Result:
    """What a search found in one scope, by primary key."""

    search: "Search"
    pks: list[Any]

    def pairs(self) -> Iterator[Suggestion]:
        """Dismissed ones too."""
        return map(self._named, self.search.pairs())

    def groups(self) -> Iterator[Suggestion]:
        return map(self._named, self.search.groups())

    def share_a_key(self, a: Any, b: Any) -> bool:
        one, other = (self.search.records[self.search.place[self.pks.index(pk)]].keys for pk in (a, b))
        return any(value and value == its for value, its in zip(one, other, strict=True))

    def _named(self, found: "Found") -> Suggestion:
        return Suggestion(tuple([self.pks[n] for n in found.records]), found.score, _reasons(found.reasons))


@lru_cache(4096)
def _reasons(findings: tuple[tuple[str, str, int], ...]) -> tuple[Reason, ...]:
    return tuple(Reason(*one) for one in findings)


class Scanner:
    """Searches an entity's records, in the light of what imports have noticed and people have decided."""

    def __init__(self, entity: Entity, min_score: float = MIN_SCORE) -> None:
        _check(entity, min_score)
        self.entity, self.min_score = entity, min_score
        self.dismissed = dismissed(entity)
        self.noticed: dict[Any, dict[Any, str]] = defaultdict(dict)  # for each record, others with the key
        pairs = db.rows_of(Pair).filter(entity=entity.label).exclude(key="").order_by("pk")
        for (a, b), pair in followed(entity, pairs):
            self.noticed[a][b] = self.noticed[b][a] = pair.key
        self.heirs: dict[str, list[Any]] = defaultdict(list)  # by the digest of a merged-away record's key
        merged = db.rows_of(Alias).filter(entity=entity.label, kind=Alias.Kind.MERGE)
        aliases = list(merged.values_list("digest", "record"))
        now = survivors(entity, {record for _, record in aliases})
        for digest, record in aliases:
            if record in now:
                self.heirs[digest.hex].append(now[record])

    def scan(self, records: QuerySet[Any]) -> Iterator[Result]:
        """A result for each scope among ``records``."""
        entity = self.entity
        order = [entity.model._meta.pk.attname]
        if entity.scope:  # by its column, not by the ordering of the tenants' model
            order.insert(0, entity.scope.removesuffix(entity.scope_field.name) + entity.scope_field.attname)
        rows = read_compared(entity, records.order_by(*order)).iterator()
        for scope, own in groupby(rows, entity.scope_of):
            yield self.search(scope, own)

    def search(self, scope: str, rows: Iterable[Values], only: Collection[Any] | None = None) -> Result:
        """``rows`` have a ``pk``. With ``only``, they are the surroundings of the records that it names."""
        from linking.suggestions.scoring.search import Known, Search
        from linking.suggestions.scoring.table import Record
        from linking.suggestions.scoring.words import Finding

        keys, kinds = KeySet(self.entity, scope), self.entity.lookalikes

        def read(row: Values) -> Record:
            texts = ["" if is_blank(value := row.get(field)) else as_text(value) for field in kinds]
            # Worked out afresh: the index lags until a writer syncs it.
            return Record(tuple(texts), tuple([value or "" for value in keys.reference(row)]))

        at: dict[Any, int] = {}
        records: list[Record] = []
        ties = []
        for row in rows:
            at[row["pk"]] = len(records)
            records.append(read(row))
            ties += [(row["pk"], *tie) for tie in self.ties(row["pk"], keys, records[-1].keys)]
        known = Known(
            # Sharing a key adds nothing if its fields are weighed as look-alikes already.
            keys={k.name: 0 if kinds.keys() >= set(k.fields) else 7 if k.weak else 9 for k in keys.keys},
            noticed={(at[a], at[b]): Finding(code, key) for a, b, code, key in ties if b in at and a != b},
            dismissed=[(at[a], at[b]) for a, b in self.dismissed if a in at and b in at],
            merged=[] if only else [(read(a), read(b)) for a, b in merged_values(self.entity, scope)],
        )
        among = None if only is None else [at[pk] for pk in only if pk in at]
        return Result(Search(records, kinds, known, self.min_score, among), list(at))

    def ties(self, pk: Any, keys: KeySet, reference: Iterable[str | None]) -> Iterator[tuple[Any, str, str]]:
        """The records that belong with this one whatever their values, each with a reason's code and key."""
        yield from ((other, "fitted_both", key) for other, key in self.noticed.get(pk, {}).items())
        for n, value in enumerate(reference if self.heirs else ()):
            for heir in self.heirs.get(keys.digest(n, value), ()) if value else ():
                yield heir, "merged_key", keys.keys[n].name


def _check(entity: Entity, min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise Refused(
            msg(
                "A score is between 0 and 1, so the least score cannot be %(min_score)s.", min_score=min_score
            )
        )
    for name, kind in entity.lookalikes.items():
        if kind not in KINDS:
            where = f"{type(entity).__name__}.lookalikes['{name}']"
            raise Refused(
                msg(
                    "%(where)s is '%(kind)s', which is no kind. Choose from: %(kinds)s.",
                    where=where,
                    kind=kind,
                    kinds=", ".join(KINDS),
                )
            )


# Around a few records: new rows, an add form, and changes to a stored list

FEW = 100  # rows
SPELLING = ("name", "website", "email")  # the kinds of which one may spell another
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
    reasons: tuple[Reason, ...]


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
    return isinstance(one.record, New), -one.score, _stored_first(one.record)


def with_lookalikes(entity: Entity, pks: Collection[Any]) -> set[Any]:
    """Those of these stored records that resemble another."""
    results = search_around(Scanner(entity), pks) if pks else ()
    return {pk for result in results for pair in result.pairs() for pk in pair.records}.intersection(pks)


def search_around(scanner: Scanner, pks: Collection[Any]) -> Iterator[Result]:
    """For each scope, the pairs that these stored records are in."""
    entity, by_scope = scanner.entity, defaultdict(list)
    for row in read_compared(entity, db.having(listable(entity), "pk", pks)):
        by_scope[entity.scope_of(row)].append(row)
    return (_search(scanner, scope, rows, None) for scope, rows in by_scope.items())


@collecting_rarely()
def _search(scanner: Scanner, scope: str, rows: list[Values], queryset: QuerySet[Any] | None) -> Result:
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
        entries = db.having(db.rows_of(KeyEntry), "digest", digests).values_list("record", flat=True)
        near.update(map(entity.to_pk, entries[: MOST_BY_KEY * len(rows)]))
    own = {row["pk"] for row in rows}
    stored = db.having(records, "pk", near - own).values("pk", *compared_fields(entity))
    every = [*stored, *(row for row in rows if row["pk"] in near)]
    return scanner.search(scope, sorted(every, key=lambda row: _stored_first(row["pk"])), only=own)


def _stored_first(record: Any) -> tuple[bool, Any]:
    return (True, record.position) if isinstance(record, New) else (False, record)


def _near(entity: Entity, records: QuerySet[Any], rows: list[Values], *, is_thorough: bool) -> set[Any]:
    """The ``pk`` of each record and row that has enough in common with one of ``rows`` to be compared."""
    from linking.suggestions.scoring import blocking

    searches = [one for one in _searches(entity) if is_thorough or one[0] not in ("address", "date", "text")]
    wanted = [(row, kind, names) for row in rows for kind, names in searches if _text(row, names)]
    columns = {name for _, _, names in wanted for name in names}
    if any(kind in SPELLING for _, kind, _ in wanted):
        columns.update(name for name, kind in entity.lookalikes.items() if kind in SPELLING)
    if not columns:
        return set()
    phones = {name for name in columns if entity.lookalikes.get(name) == "phone"}
    ids, text = _as_one_text(records, [*sorted(columns - phones), *map(_last_digits, sorted(phones))])
    new = [row for row in rows if isinstance(row["pk"], New)]
    lines = (blocking.line(_text(row, columns - phones), _text(row, phones)) for row in new)
    found = blocking.neighbours(
        blocking.SEPARATOR.join([*([text] if ids else []), *lines]),
        [(kind, _text(row, names)) for row, kind, names in wanted],
    )
    near = set()
    for (row, _, _), positions in zip(wanted, found, strict=True):
        pks = {entity.to_pk(ids[n]) if n < len(ids) else new[n - len(ids)]["pk"] for n in positions}
        if pks - {row["pk"]}:
            near |= pks | {row["pk"]}
    return near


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


def _as_one_text(records: QuerySet[Any], columns: list[Any]) -> tuple[list[str], str]:
    """The records' ids, and their columns as one text, which comes many times as fast as rows do."""
    line = Func(*columns, template="concat_ws(' ', %(expressions)s)", output_field=TextField())
    sql, params = records.values_list("pk", line).query.get_compiler(db.alias(), elide_empty=False).as_sql()
    joined = "string_agg(replace({}::text, chr(1), ''), chr(1))"
    [(ids, text)] = db.execute(
        f"SELECT {joined.format('id')}, {joined.format('line')} FROM ({sql}) AS record(id, line)", params
    )
    return ([], "") if ids is None else (ids.split(chr(1)), text)


def _text(row: Values, names: Iterable[str]) -> str:
    return " ".join(as_text(row[name]) for name in names if not is_blank(row.get(name)))


def _last_digits(name: str) -> Func:
    template = "right(translate(%(expressions)s::text, ' -().+/', ''), 7)"
    return Func(name, template=template, output_field=TextField())
