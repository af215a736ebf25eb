"""Finding likely duplicates: in a whole table. It takes no lock and writes nothing.

``scoring`` loads NumPy, RapidFuzz and cleanco, so it is imported only when a search begins.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

from django.db.models import Model, QuerySet

from linking import db
from linking.aliases import survivors
from linking.entities import Entity, entity_for
from linking.errors import Refused
from linking.keys import Key, as_text
from linking.keyset import KeySet
from linking.messages import msg
from linking.models import Alias, Pair
from linking.reasons import Reason, load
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
    searches = scanner.scan(listable(entity, scope, queryset))
    found = (one for search in searches for one in (search.groups() if groups else search.pairs()))
    return best_first(one for one in found if frozenset(one.records) not in scanner.dismissed)


def best_first(found: Iterable["Found"]) -> list[Suggestion]:
    ordered = sorted(found, key=lambda one: (-one.score, one.records))
    return [Suggestion(one.records, one.score, tuple(load(one.reasons))) for one in ordered]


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
        self.survivors: dict[str, list[Any]] = defaultdict(list)  # by the digest of a merged-away key
        merged = db.rows_of(Alias).filter(entity=entity.label, kind=Alias.Kind.MERGE)
        aliases = list(merged.values_list("digest", "record"))
        now = survivors(entity, {record for _, record in aliases})
        for digest, record in aliases:
            if record in now:
                self.survivors[digest.hex].append(now[record])

    def scan(self, records: QuerySet[Any]) -> Iterator["Search"]:
        """A search of each scope among ``records``."""
        entity = self.entity
        order = [entity.model._meta.pk.attname]
        if entity.scope:  # by its column, not by the ordering of the tenants' model
            order.insert(0, entity.scope.removesuffix(entity.scope_field.name) + entity.scope_field.attname)
        rows = read_compared(entity, records.order_by(*order)).iterator()
        for scope, own in groupby(rows, entity.scope_of):
            yield self.search(scope, own)

    def search(self, scope: str, rows: Iterable[Values], only: Collection[Any] | None = None) -> "Search":
        """``rows`` have a ``pk``. With ``only``, they are the surroundings of the records that it names."""
        from linking.suggestions.scoring.search import Known, Search
        from linking.suggestions.scoring.table import Record
        from linking.suggestions.scoring.words import Finding

        keys, kinds = KeySet(self.entity, scope), self.entity.lookalikes

        def read(row: Values) -> Record:
            texts = ["" if is_blank(value := row.get(field)) else as_text(value) for field in kinds]
            # Worked out afresh: the index lags until a writer syncs it.
            return Record(tuple(texts), tuple([value or "" for value in keys.reference(row)]))

        records = {row["pk"]: read(row) for row in rows}
        ties = ((pk, *tie) for pk, record in records.items() for tie in self.ties(pk, keys, record.keys))
        known = Known(
            keys={key.name: _weight_of_sharing(key, kinds) for key in keys.keys},
            noticed={(a, b): Finding(code, key) for a, b, code, key in ties if b in records and a != b},
            dismissed=[(a, b) for a, b in self.dismissed if a in records and b in records],
            merged=[] if only else [(read(a), read(b)) for a, b in merged_values(self.entity, scope)],
        )
        return Search(records, kinds, known, self.min_score, only)

    def ties(self, pk: Any, keys: KeySet, reference: Iterable[str | None]) -> Iterator[tuple[Any, str, str]]:
        """The records that belong with this one whatever their values, each with a reason's code and key."""
        yield from ((other, "fitted_both", key) for other, key in self.noticed.get(pk, {}).items())
        for n, value in enumerate(reference if self.survivors else ()):
            if value:
                for survivor in self.survivors.get(keys.digest(n, value), ()):
                    yield survivor, "merged_key", keys.keys[n].name


def _weight_of_sharing(key: Key, compared: Collection[str]) -> float:
    if set(key.fields).issubset(compared):
        return 0  # its fields are weighed as look-alikes already
    return 7 if key.weak else 9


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
