"""Reading an entity's records and listing their likely duplicates. It takes no lock and writes nothing."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from django.db.models import Model, QuerySet

from linking import db
from linking.aliases import survivors
from linking.entities import Entity, entity_for
from linking.errors import Refused
from linking.keys import Key, as_text
from linking.keyset import KeySet
from linking.rules.matching import Reference
from linking.models import Alias, Pair
from linking.suggestions.dismissals import dismissed, followed
from linking.suggestions.records import listable
from linking.suggestions.scoring.evidence import Evidence
from linking.values import Values, is_blank

KINDS = ("name", "person", "address", "place", "phone", "website", "email", "text")
"""What ``Entity.lookalikes`` may call a field."""

MIN_SCORE = 0.5


@dataclass(frozen=True, slots=True)
class Suggestion:
    """Two records that may be one: their primary keys, a score up to 1, and the reasons for and against."""

    records: tuple[Any, Any]
    score: float
    reasons: tuple[str, ...]


def find_duplicates(
    model: type[Model],
    *,
    min_score: float = MIN_SCORE,
    scope: Any = None,
    queryset: QuerySet[Any] | None = None,
) -> list[Suggestion]:
    """The pairs of records that may be one, best first. With no ``scope``, each scope is scanned by itself.

    >>> find_duplicates(Company)
    [Suggestion(records=(4, 9), score=0.98, reasons=('similar name', 'same phone'))]
    """
    entity = entity_for(model)
    found = scan(entity, listable(entity, scope, queryset), min_score)
    hidden = dismissed(entity)
    return [one for one in found if frozenset(one.records) not in hidden]


def scan(entity: Entity, records: QuerySet[Any], min_score: float) -> list[Suggestion]:
    """The suggestions among ``records``, dismissed ones included."""
    _check(entity, min_score)
    known = _Known.read(entity)
    fields = list(dict.fromkeys([*entity.key_fields, *entity.lookalikes]))
    order = [entity.get_field(name).attname for name in (entity.scope, "pk") if name]
    rows = records.order_by(*order).values("pk", *fields).iterator()
    found = [
        suggestion
        for scope, own in groupby(rows, entity.scope_of)
        for suggestion in _scan_scope(KeySet(entity, scope), own, known, min_score)
    ]
    return sorted(found, key=lambda one: (-one.score, one.records))


def _check(entity: Entity, min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise Refused(f"A score is between 0 and 1, so the least score cannot be {min_score}.")
    for name, kind in entity.lookalikes.items():
        if kind not in KINDS:
            where = f"{type(entity).__name__}.lookalikes['{name}']"
            raise Refused(f"{where} is '{kind}', which is no kind. Choose from: {', '.join(KINDS)}.")


@dataclass
class _Known:
    """What ties records together although their own values do not show it."""

    partners: dict[Any, dict[Any, str]] = field(default_factory=lambda: defaultdict(dict))
    heirs: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))  # by a loser's key digest

    @classmethod
    def read(cls, entity: Entity) -> "_Known":
        known = cls()
        pairs = db.rows_of(Pair).filter(entity=entity.label).exclude(key="").order_by("pk")
        for (a, b), pair in followed(entity, pairs):
            known.partners[a][b] = f"an imported {_label(pair.key)} fitted both"
        aliases = list(
            db.rows_of(Alias)
            .filter(entity=entity.label, kind=Alias.Kind.MERGE)
            .values_list("digest", "record")
        )
        now = survivors(entity, {record for _, record in aliases})
        for digest, record in aliases:
            if record in now:
                known.heirs[digest.hex].append(now[record])
        return known

    def ties(self, pk: Any, keys: KeySet, reference: Reference) -> Iterator[tuple[Any, str]]:
        yield from self.partners.get(pk, {}).items()
        for n, value in enumerate(reference if self.heirs else ()):
            for heir in self.heirs.get(keys.digest(n, value), ()) if value else ():
                yield heir, f"one has the {_label(keys.keys[n].name)} of a record merged into the other"


def _scan_scope(
    keys: KeySet, rows: Iterator[Values], known: _Known, min_score: float
) -> Iterator[Suggestion]:
    # Imported here, since they load RapidFuzz and cleanco.
    from linking.suggestions.scoring.profiles import read_profile
    from linking.suggestions.scoring.search import search

    kinds = keys.entity.lookalikes
    sharing = [_sharing(keys.entity, key) for key in keys.keys]
    pks, profiles, key_values, ties = [], [], [], []
    for n, row in enumerate(rows):
        reference = keys.reference(row)  # worked out afresh: the index lags until a writer syncs it
        pks.append(row["pk"])
        profiles.append(read_profile({f: as_text(row[f]) for f in kinds if not is_blank(row[f])}, kinds))
        key_values.append(
            {evidence: value for evidence, value in zip(sharing, reference, strict=True) if value}
        )
        ties += [(n, other, reason) for other, reason in known.ties(row["pk"], keys, reference)]
    at = {pk: n for n, pk in enumerate(pks)}
    noticed = {(min(n, m), max(n, m)): reason for n, other, reason in ties if (m := at.get(other, n)) != n}
    for found in search(profiles, key_values, noticed, min_score):
        yield Suggestion((pks[found.left], pks[found.right]), found.score, found.reasons)


def _sharing(entity: Entity, key: Key) -> Evidence:
    """What sharing a key adds: nothing, if its fields are weighed as look-alikes already."""
    weighed = all(name in entity.lookalikes for name in key.fields)
    return Evidence(0.0 if weighed else 7.0 if key.weak else 9.0, f"same {_label(key.name)}")


def _label(key: str) -> str:
    return key.replace("_", " ")
