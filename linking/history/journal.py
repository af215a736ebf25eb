"""The journal: what each import, merge and revert changed. Pages are added to it, and never edited."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from itertools import chain
from operator import itemgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.expressions import RawSQL
from django.utils import timezone

from linking import db
from linking.entities import Entity, entity_or_plain
from linking.models import JournalPage
from linking.relations import lineage
from linking.sealing import has_secrets, seal, unseal
from linking.tables.text import RowId
from linking.values import PLAIN, AnyField, Values, dump, dump_values, is_readable, is_same, load

Kind = JournalPage.Kind
REVERTING: dict[str, str] = {Kind.CREATED: "delete", Kind.DELETED: "add"}
"""The permission that taking back a kind of page needs, if it is not "change"."""
OPPOSITE: dict[str, str] = {Kind.CREATED: Kind.DELETED, Kind.DELETED: Kind.CREATED, Kind.FOLDED: Kind.CREATED}

MANY_PAGES = 10
PAGE = 500
FEW = 100  # records. For more, reading each page's ids once is quicker than asking the index for each.

Page = tuple[Any, ...]
"""A ``JournalPage``, ready to be saved."""

Origin = tuple[int, int]
"""A file's position in its run, and a row's number."""

NO_ROW: Origin = (0, 0)

MIRROR = "mirror row"
"""In a removed row of a symmetrical link: the id of the row for the other direction."""

JSON_NULL = {"linking": "null"}
"""A JSON field held JSON's own null, which Django reads as None and would write back as SQL's."""

COLUMNS = ("cause", "entity", "kind", "link", "fields", "records", "entries", "written_at", "reverts")


class Change(NamedTuple):
    """One record's change.

    For a to-many field, ``after`` lists the ids that were added, and ``before`` the through rows that
    were removed. Read from the journal, ``record`` is text and values are still JSON: see
    ``linking.values.load``. A deleted row is all in ``before``, as the database's own text.
    """

    record: Any
    origin: Origin
    after: Values
    before: Values | None  # None: the record was created
    donors: Mapping[str, Origin] = MappingProxyType({})  # for the values that another row gave
    link: str = ""  # such as "order.customer"
    heir: str = ""  # of a deleted row: the row that stands for it


class Entry(NamedTuple):
    """A change in the journal. One that was partly taken back is read as two, of which one stands.

    Taking back is an entry too, whose cause is such as ``revert:run:7``.
    """

    cause: str
    at: datetime
    change: Change
    stands: bool
    kind: str
    entity: str
    page: int

    @property
    def is_revert(self) -> bool:
        return self.cause.startswith("revert:")

    def part(self, after: Values, before: Values | None) -> "Entry":
        """The entry with only these of its values."""
        return self._replace(change=self.change._replace(after=after, before=before))


def row_id(pk: Any) -> RowId:
    return tuple(map(str, pk)) if isinstance(pk, tuple) else (str(pk),)


def pk_reader(model: type[models.Model]) -> Callable[[str], Any]:
    """Turns the journal's name for a row into its primary key."""
    to_pk = entity_or_plain(model).to_pk
    return to_pk if model._meta.pk.column else lambda record: tuple(to_pk(record))


def record_of(key: Sequence[str] | None) -> str:
    """How the journal names a row."""
    return "" if key is None else key[0] if len(key) == 1 else json.dumps(list(key))


def member_name(field: str, pointer: Any) -> str:
    """Stands for one value of a to-many field among a change's ``donors``."""
    return f"{field}:{pointer}"


def through_rows(field: Any, leaving: Mapping[Any, Collection[Any]]) -> dict[Any, list[Values]]:
    """For ``Change.before``: each record's through rows to these members, which are about to be removed."""
    source, target = ends(field)
    rows = db.rows_of(source.model).order_by("pk")
    mirrors = db.filter_in(rows, target.name, leaving) if field.remote_field.symmetrical else rows.none()
    ids = {(own, other): pk for own, other, pk in mirrors.values_list(target.attname, source.attname, "pk")}
    names, found = [f.name for f in source.model._meta.concrete_fields if not f.generated], defaultdict(list)
    for row in db.filter_in(rows, source.name, leaving).values(*names):
        if row[target.name] in leaving[row[source.name]]:
            mirror = ids.get((row[source.name], row[target.name]))
            values = dump_values(source.model, row)
            found[row[source.name]].append(values | {MIRROR: mirror} if mirror else values)
    return found


def add(cause: str, model: type[models.Model], changes: Iterable[Change], kind: str = "") -> None:
    """The caller holds the lock. Without a ``kind``, each record is created or changed."""
    save(list(to_pages(cause, entity_or_plain(model), changes, kind)))


def to_pages(
    cause: str, entity: Entity, changes: Iterable[Change], kind: str = "", reverts: int | None = None
) -> Iterator[Page]:
    """The part of ``add`` that takes no query. Changes that a page ``reverts`` are JSON already."""
    shapes: dict[tuple[Any, ...], list[Change]] = defaultdict(list)
    for change in changes:
        shapes[change.before is None, change.link, *(change.after or change.before or ())].append(change)
    fields = {field.name: field for field in entity.model._meta.concrete_fields if reverts is None}
    for (is_new, link, *names), alike in shapes.items():
        own_kind = str(kind or (Kind.CREATED if is_new else Kind.CHANGED))
        head = cause, entity.label, own_kind, link, json.dumps(names)
        for some in (alike[n : n + PAGE] for n in range(0, len(alike), PAGE)):
            text, records = _packed(some, own_kind, names, fields), json.dumps([str(c.record) for c in some])
            yield *head, records, seal(text) if has_secrets(entity.model) else text, timezone.now(), reverts


def _packed(changes: list[Change], kind: str, names: list[str], fields: Mapping[str, AnyField]) -> str:
    """Values are stored column by column, which is quicker to write and packs better."""
    data: dict[str, Any] = {
        "files": [change.origin[0] for change in changes],
        "rows": [change.origin[1] for change in changes],
        "donors": {n: dict(change.donors) for n, change in enumerate(changes) if change.donors},
    }
    if changes[0].after:
        data["after"] = _columns(fields, names, [change.after for change in changes])
    if changes[0].before is not None:
        data["before"] = _columns(fields, names, [change.before or {} for change in changes])
    if kind == Kind.FOLDED:
        data["heirs"] = [change.heir for change in changes]
    return json.dumps(data, default=str)


def _columns(fields: Mapping[str, AnyField], names: list[str], records: list[Values]) -> list[list[Any]]:
    columns = {name: list(map(itemgetter(name), records)) for name in names}
    return [
        [dump(fields[name], value) for value in values]
        if name in fields and not PLAIN.issuperset(map(type, values))
        else values
        for name, values in columns.items()
    ]


def save(pages: Collection[Page]) -> None:
    """The caller holds the lock."""
    if pages:
        with db.compressing_quickly() if len(pages) > MANY_PAGES else nullcontext():
            db.copy(JournalPage._meta.db_table, COLUMNS, pages)


def pages_of(cause: str) -> models.QuerySet[JournalPage]:
    """What a cause did, whether or not it has been taken back."""
    return db.rows_of(JournalPage).filter(cause=cause, reverts=None)


def writes_of(*causes: str) -> models.QuerySet[JournalPage]:
    """Their pages about rows that they wrote, without those about rows that they only rely on."""
    pages = db.rows_of(JournalPage).filter(cause__in=causes, reverts=None)
    return pages.exclude(kind__in=[Kind.NEEDED, Kind.POINTING])


def last_page() -> int:
    return int(db.rows_of(JournalPage).aggregate(last=models.Max("pk", default=0))["last"])


def models_of(pages: models.QuerySet[Any]) -> dict[str, type[models.Model] | None]:
    """The models that the pages are about, by label. None for one that has been removed since."""
    known = {model._meta.label_lower: model for model in apps.get_models(include_auto_created=True)}
    return {label: known.get(label) for label in pages.values_list("entity", flat=True).distinct()}


def created_by(cause: str, entity: Entity) -> set[Any]:
    """The primary keys of the records that a cause created."""
    pages = pages_of(cause).filter(entity=entity.label, kind=Kind.CREATED).values_list("records", flat=True)
    return {entity.to_pk(record) for records in pages.iterator(20) for record in records}


def entries(entity: Entity, records: Iterable[Any], since: datetime | None = None) -> list[Entry]:
    """Every change to these records by an import, a merge or a revert, oldest first. It takes one query::

    for entry in entries(entity, [7, 9]):
        print(entry.cause, entry.change.record, entry.change.after)  # run:3 7 {'city': 'Oslo'}
    """
    wanted = set(map(str, records))
    pages = mentioning(entity.model, wanted).exclude(kind=Kind.NEEDED)
    return read(entity.model, pages.filter(written_at__gte=since) if since else pages, wanted)


def pages_about(model: type[models.Model]) -> models.QuerySet[JournalPage]:
    """A merge moves an inherited link in the parent model's table, and may rely on the record as a parent."""
    own, *parents = (part._meta.label_lower for part in lineage(model))
    about = models.Q(entity=own) | models.Q(entity__in=parents, kind__in=[Kind.MOVED, Kind.NEEDED])
    return db.rows_of(JournalPage).filter(about).exclude(kind=Kind.POINTING)


def mentioning(model: type[models.Model], records: Collection[str]) -> models.QuerySet[JournalPage]:
    if len(records) <= FEW:
        sql, values = "records @> ANY(%s::jsonb[])", [json.dumps([record]) for record in records]
    else:
        sql = "EXISTS (SELECT FROM jsonb_array_elements_text(records) AS r WHERE r = ANY(%s::text[]))"
        values = list(records)
    return pages_about(model).filter(RawSQL(sql, [db.array(values)], models.BooleanField()))


def read(
    model: type[models.Model], pages: models.QuerySet[JournalPage], records: Container[str] | None = None
) -> list[Entry]:
    """The entries of these records, or of all, oldest first. ``pages`` includes those that revert them."""
    to_many = {field.name: ends(field)[1].name for field in model._meta.many_to_many}
    in_order = pages.order_by("pk").iterator(20)
    found = [(page.reverts, entry) for page in in_order for entry in entries_of(model, page, records)]
    taken: dict[tuple[int, str], list[Change]] = defaultdict(list)
    for reverts, entry in found:
        if reverts:
            taken[reverts, entry.change.record].append(entry.change)
    result = []
    for reverts, entry in found:
        if reverts is not None:
            result.append(_reversed(entry, to_many))
        elif parts := taken.get((entry.page, entry.change.record)):
            result += _split(entry, parts, to_many)
        else:
            result.append(entry)
    return result


def standing(
    model: type[models.Model], pages: models.QuerySet[JournalPage], records: Container[str] | None = None
) -> list[Entry]:
    """Like ``read``, without the reverts and what they have taken back."""
    return [entry for entry in read(model, pages, records) if entry.stands and not entry.is_revert]


def entries_of(
    model: type[models.Model], page: JournalPage, records: Container[str] | None = None
) -> Iterator[Entry]:
    """Values that no relation of their name could have had are a dropped field's, and get another name."""
    data = json.loads(unseal(page.entries))
    names, relations = list(page.fields), (*model._meta.concrete_fields, *model._meta.many_to_many)
    for field in (field for field in relations if field.is_relation and field.name in page.fields):
        n = page.fields.index(field.name)
        if not _has_shape(field, *(data[side][n] if side in data else [] for side in ("after", "before"))):
            names[n] = f"({field.name})"
    rest = True, page.kind, page.entity, page.pk
    afters, befores = (list(zip(*data.get(side, ()), strict=True)) for side in ("after", "before"))
    for n, record in enumerate(page.records):
        if records is None or record in records:
            after = dict(zip(names, afters[n], strict=True)) if afters else {}
            before = dict(zip(names, befores[n], strict=True)) if befores else {}
            donors = {name: (file, row) for name, (file, row) in data["donors"].get(str(n), {}).items()}
            origin, heir = (data["files"][n], data["rows"][n]), data["heirs"][n] if "heirs" in data else ""
            old = before if "before" in data else None
            change = Change(record, origin, after, old, donors, page.link, heir)
            yield Entry(page.cause, page.written_at, change, *rest)


def _has_shape(relation: Any, afters: list[Any], befores: list[Any]) -> bool:
    if not relation.many_to_many:
        return {list, dict}.isdisjoint(map(type, chain(afters, befores)))
    if set(map(type, chain(afters, befores))) - {list}:
        return False
    source, target = ends(relation)
    rows = list(chain.from_iterable(befores))
    if not all(type(row) is dict and row.keys() >= {source.name, target.name} for row in rows):
        return False
    pointers = [*chain.from_iterable(afters), *(row[target.name] for row in rows)]
    return {list, dict}.isdisjoint(map(type, pointers)) and all(is_readable(target, p) for p in set(pointers))


def _split(entry: Entry, taken: list[Change], to_many: Container[str]) -> Iterator[Entry]:
    """The part that has been taken back, and the part that stands. A part with no fields means all."""
    if not all(part.after for part in taken):
        yield entry._replace(stands=False)
        return
    after, before = dict(entry.change.after), dict(entry.change.before or {})
    for part in taken:
        yield entry.part(part.after, part.before)._replace(stands=False)
        for name in part.after:
            if name in to_many and name in after:
                after[name] = [added for added in after[name] if added not in part.after[name]]
                before[name] = [row for row in before[name] if row not in (part.before or {})[name]]
            else:
                after.pop(name, None)
    if names := [name for name in after if name not in to_many or after[name] or before[name]]:
        yield entry.part({name: after[name] for name in names}, {name: before[name] for name in names})


def _reversed(entry: Entry, to_many: Mapping[str, str]) -> Entry:
    """A revert's page lists what it took back. This is the change that it made by that."""
    after, before = dict(entry.change.before or {}), dict(entry.change.after)
    for name in after.keys() & to_many.keys():
        after[name] = [row[to_many[name]] for row in after[name]]
        before[name] = [{to_many[name]: added} for added in before[name]]
    kind = OPPOSITE.get(entry.kind, entry.kind)
    change = Change(entry.change.record, NO_ROW, after, None if kind == Kind.CREATED else before)
    return entry._replace(cause=f"revert:{entry.cause}", change=change, kind=kind)


def ends(to_many: Any) -> tuple[Any, Any]:
    """The through model's foreign keys: to the field's own record, and to the related one."""
    meta = to_many.remote_field.through._meta
    return meta.get_field(to_many.m2m_field_name()), meta.get_field(to_many.m2m_reverse_field_name())


def fields_through(model: type[models.Model]) -> list[Any]:
    """The many-to-many fields that have this model for their through model."""
    linked: Any = (field.related_model for field in model._meta.concrete_fields if field.is_relation)
    return [f for end in linked for f in end._meta.many_to_many if f.remote_field.through is model]


def holds(field: AnyField, value: Any, written: Any) -> bool:
    """Whether a field's present value is the one that the journal has."""
    value, written = (None if one == JSON_NULL else one for one in (value, written))
    if field.get_internal_type() == "DateField" and isinstance(written, str):
        written = written[:10]  # ``default=timezone.now`` gives a date field a time
    try:
        return is_same(value, load(field, written)) or is_same(dump(field, value), written)
    except ValidationError:  # the field has another type by now
        return False
