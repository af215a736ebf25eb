"""Reading and writing bindings, and the values that people have passed over."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from django.db.models import Exists, Max, OuterRef, Q

from linking import aliases, db
from linking.causes import number_of
from linking.entities import Entity, entity_or_plain
from linking.keys import as_text
from linking.keyset import digester
from linking.models import Binding, PassedOver
from linking.sealing import PREFIX, SecretText, seal, unseal
from linking.values import AnyField, Values, is_blank, stored_as

Kind = Binding.Kind
Mark: TypeAlias = str | list[str]
"""Stands for a value in ``PassedOver``."""

NEW_RECORD = "a new record"  # the mark of a link whose record did not exist
MERGED_AWAY = "@merged"  # a field in ``PassedOver``: the bindings after its last one may rest on the merge

# OFFSET 0 keeps the planner to one index probe for each digest, however stale its statistics are.
LOOK_UP = """
SELECT found.* FROM unnest(%s::uuid[]) AS wanted (digest), LATERAL (
    SELECT {columns} FROM linking_binding WHERE digest = wanted.digest OFFSET 0
) AS found ORDER BY id
"""
UNSAY = """
UPDATE linking_binding SET said = new.said, cells = NULL
FROM unnest(%s::bigint[], %s::text[]) AS new (pk, said) WHERE id = pk
"""
LATEST = "NOT EXISTS (SELECT FROM linking_binding AS later WHERE later.digest = b.digest AND later.id > b.id)"


class Bound(NamedTuple):
    """A ``Binding``, light enough to read and write by the hundred thousand."""

    kind: str
    digest: str
    record: str
    certain: bool = True
    cause: str = ""
    feed: int | None = None
    name: str = ""
    said: str = ""
    cells: int | None = None
    retired: str = ""
    id: int = 0

    @classmethod
    def read(cls, row: Iterable[Any]) -> "Bound":
        one = cls._make(row)
        return one._with_texts(lambda text: SecretText(unseal(text))) if one.said.startswith(PREFIX) else one

    def _with_texts(self, change: Callable[[str], str]) -> "Bound":
        return self._replace(
            name=change(self.name), said=change(self.said), retired=self.retired and change(self.retired)
        )

    @property
    def answer(self) -> int | None:
        return number_of(self.cause, "answer")

    @property
    def gives(self) -> Values:
        """What a feed says of each field, its retirement included."""
        retired = json.loads(self.retired or "{}")
        return {**json.loads(self.said or "{}"), **{name: after for name, (_, after) in retired.items()}}


COLUMNS = ", ".join(Bound._fields).replace("digest", "replace(digest::text, '-', '')")


def last_id() -> int:
    return int(db.rows_of(Binding).aggregate(last=Max("pk", default=0))["last"])


def look_up(digests: Collection[str]) -> list[Bound]:
    """The bindings of these digests, oldest first."""
    if not digests:
        return []
    rows = db.execute(LOOK_UP.format(columns=COLUMNS), ["{" + ",".join(digests) + "}"])
    return list(map(Bound.read, rows))


def feed_ids(
    entity: Entity, pks: Iterable[Any], kinds: Iterable[str] = (Kind.FEED,)
) -> dict[Any, list[Bound]]:
    """For each record, its ids in all feeds, with those of the records that were merged into it."""
    family, found = aliases.family(entity, pks), defaultdict(list)
    where = f"entity = %s AND kind = ANY(%s::text[]) AND record = ANY(%s::text[]) AND {LATEST}"
    query = f"SELECT {COLUMNS} FROM linking_binding AS b WHERE {where} ORDER BY id"
    if family:
        for row in db.execute(query, [entity.label, db.array(kinds), db.array(family)]):
            found[family[row[2]]].append(Bound.read(row))
    return found


def save(entity: Entity, bindings: Collection[Bound]) -> None:
    if bindings:
        stored = (
            one._with_texts(seal) if SecretText in (type(one.said), type(one.name)) else one
            for one in bindings
        )
        label = entity.label
        rows = ((label, *one[:-1]) for one in stored)
        db.copy(Binding._meta.db_table, ("entity", *Bound._fields[:-1]), rows)


def forget(causes: Collection[str], sparing: Iterable[tuple[str, str]] = ()) -> None:
    """Take back what runs, merges or answers had remembered, but for records named by entity and id."""
    spared = defaultdict(list)
    for label, record in sparing:
        spared[label].append(record)
    for model in (Binding, PassedOver):
        rows = db.filter_in(db.rows_of(model), "cause", causes)
        for label, records in spared.items():
            rows = rows.exclude(
                pk__in=db.filter_in(rows.filter(entity=label), "record", records).values("pk")
            )
        rows.delete()


def forget_since_merge(
    cause: str, entity: Entity, merged: Collection[str], children: Collection[str]
) -> None:
    """Drop what has been learnt of these records while a merge stood. Call it once they are apart again.

    A row, a link or a new id that has led to the survivor may be a loser's, and so may a value that an
    answer has passed over. What feeds have said of losers is news again. ``children`` have had the
    survivor in a key, so their rows may have been mixed up too.
    """
    if not (first := db.rows_of(PassedOver).filter(cause=cause).order_by("pk").first()):
        return
    passed, bound = (db.rows_of(model).filter(entity=entity.label) for model in (PassedOver, Binding))
    since, records = bound.filter(pk__gt=first.last_binding, cause__startswith="run:"), [*merged, *children]
    db.filter_in(passed.filter(pk__gt=first.pk, cause__startswith="answer:"), "record", records).delete()
    db.filter_in(since.filter(kind__in=[Kind.ROW, Kind.LINK]), "record", records).delete()
    db.filter_in(since.filter(kind=Kind.FEED), "record", children).update(cells=None)
    losers = passed.filter(cause=cause, field=MERGED_AWAY).values_list("record", flat=True)
    db.filter_in(since.filter(feed__isnull=False), "record", aliases.family(entity, losers)).delete()
    before = bound.filter(pk__lte=first.last_binding, digest=OuterRef("digest"), record=OuterRef("record"))
    # An id that is gone is marked "{}" while another id, perhaps a loser's, keeps its record present.
    doubtful = since.filter(~Exists(before) | Q(retired="{}"), kind=Kind.FEED)
    db.filter_in(doubtful, "record", merged).delete()


def unsay(entity: Entity, restored: Mapping[str, Collection[str]], run: int) -> None:
    """What feeds have said of these records' fields, from that run on, becomes news again."""
    of_entity = db.rows_of(Binding).filter(entity=entity.label, kind=Kind.FEED)
    if not of_entity.exists():
        return
    family = aliases.family(entity, restored)
    where = "entity = %s AND kind = 'feed' AND record = ANY(%s::text[])"
    query = f"SELECT {COLUMNS} FROM linking_binding WHERE {where} ORDER BY id"
    earlier, changed = dict[str, str](), []
    for one in map(Bound.read, db.execute(query, [entity.label, db.array(family)])):
        if (number_of(one.cause, "run") or 0) < run:
            earlier[one.digest] = one.said
            continue
        said, then = json.loads(one.said), json.loads(earlier.get(one.digest, "{}"))
        names = said.keys() & restored[family[one.record]]
        left = {n: v for n, v in said.items() if n not in names} | {n: then[n] for n in names & then.keys()}
        if left != said:
            text = json.dumps(left)
            changed.append((one.id, seal(text) if type(one.said) is SecretText else text))
    if changed:
        db.execute(UNSAY, [db.array(column) for column in zip(*changed, strict=True)])


class Choices:
    """What people have passed over for one field of one record."""

    def __init__(self) -> None:
        self.marks: set[str | frozenset[Any]] = set()
        self.last_binding = 0

    def covers(self, entity: Entity, name: str, value: Any) -> bool:
        """For a field that is no link."""
        return not self.marks.isdisjoint((digest_of(entity, value), digest_of(entity, value, name)))


def mark(entity: Entity, name: str, value: Any, chosen: Any) -> Mark:
    """Any spelling of the value counts, unless its spelling is all that tells it from the chosen one."""
    if entity.get_field(name).is_relation:
        pointers = value if isinstance(value, set | list | frozenset) else [] if value is None else [value]
        return sorted(map(str, pointers))
    loosely = digest_of(entity, value, name)
    return digest_of(entity, value) if loosely == digest_of(entity, chosen, name) else loosely


def pass_over(entity: Entity, marks: Iterable[tuple[Any, str, Mark, str]]) -> None:
    """Store marks, each with its record, field and cause."""
    if marks := list(marks):
        last = last_id()
        rows = ((entity.label, str(pk), name, json.dumps(one), last, cause) for pk, name, one, cause in marks)
        columns = ("entity", "record", "field", "value", "last_binding", "cause")
        db.copy(PassedOver._meta.db_table, columns, rows)


def note_merge(entity: Entity, records: Iterable[tuple[Values, Values]], cause: str) -> None:
    """Given each record before and after a merge, pass over the values that it had and its survivor lacks."""
    fields = (*entity.model._meta.concrete_fields, *entity.model._meta.many_to_many)
    names = {field.name for field in fields if not (field.primary_key or field.generated)}

    def marks() -> Iterator[tuple[Any, str, Mark, str]]:
        for values, after in records:
            pk, survivor = (one[entity.model._meta.pk.name] for one in (values, after))
            if pk != survivor:
                yield pk, MERGED_AWAY, "", cause
            for name in sorted(names & after.keys()):
                value, chosen = values[name], after[name]
                if entity.get_field(name).many_to_many:
                    value, chosen = set(value), set(chosen)
                if value != chosen and not (is_blank(value) and is_blank(chosen)):
                    yield survivor, name, mark(entity, name, value, chosen), cause

    pass_over(entity, marks())


def choices(entity: Entity, pks: Collection[Any]) -> dict[Any, dict[str, Choices]]:
    """By record and field. A link's marks are sets of what its column would hold today."""
    rows = db.rows_of(PassedOver).filter(entity=entity.label)
    if not pks or not rows.exists():
        return {}
    family = aliases.family(entity, pks)
    found = list(db.filter_in(rows, "record", family).values_list("record", "field", "value", "last_binding"))
    fields = {
        field.name: field for field in (*entity.model._meta.concrete_fields, *entity.model._meta.many_to_many)
    }
    pointers: dict[str, set[str]] = defaultdict(set)
    for _, name, value, _ in found:
        if isinstance(value, list) and name in fields:
            pointers[name].update(value)
    now = {name: _followed(fields[name], some) for name, some in pointers.items()}
    result: dict[Any, dict[str, Choices]] = defaultdict(lambda: defaultdict(Choices))
    for record, name, value, last in found:
        one = result[family[record]][name]
        one.last_binding = max(one.last_binding, last)
        is_link = name in now and isinstance(value, list)
        one.marks.add(frozenset(now[name].get(p, p) for p in value) if is_link else str(value))
    return {pk: dict(by_field) for pk, by_field in result.items()}


def _followed(field: AnyField, pointers: set[str]) -> Mapping[str, Any]:
    target = getattr(field, "target_field", None)
    if target is None:
        return {}
    if target.primary_key:
        return aliases.survivors(entity_or_plain(target.model), pointers)
    return {text: stored_as(target).to_python(text) for text in pointers}


def digest_of(entity: Entity, value: Any, name: str = "") -> str:
    """Of the value as it is spelt, or with a field's ``name`` of what all its spellings share."""
    if is_blank(value):
        return ""
    text = json.dumps(["any", entity.comparable(name, value)]) if name else as_text(value).strip()
    return digester(entity)(text)
