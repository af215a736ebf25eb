"""Everything that can point at a record: foreign keys, hidden or not, through rows and generic keys."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import models, router

from linking import db
from linking.values import AnyField, concrete, get_field, stored_as

FORBIDS_CHANGE = """
SELECT 1 FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
WHERE conrelid = to_regclass(%s) AND attname = %s AND contype = 'f' AND confupdtype IN ('a', 'r')
"""


@dataclass(frozen=True)
class Relation:
    """``field`` holds the value that a record has in ``target``.

    A generic key does so only in the rows whose ``type_field`` is among ``types``.
    """

    field: AnyField
    target: AnyField
    type_field: AnyField | None = None
    types: tuple[int, ...] = ()

    @property
    def model(self) -> type[models.Model]:
        """The model whose table has the pointing column."""
        return self.field.model

    @property
    def label(self) -> str:
        return f"{self.model._meta.label}.{self.field.name}"

    @property
    def database(self) -> str:
        return router.db_for_write(self.model)

    def forbids_change(self) -> bool:
        """Whether our database refuses to change a value that is pointed at."""
        return bool(db.execute(FORBIDS_CHANGE, [db.quote(self.model._meta.db_table), self.field.column]))

    def held(self, value: Any) -> Any:
        """A target's value in the pointing column's type. None if it does not fit, as a UUID an integer."""
        try:
            return None if value is None else self.field.to_python(str(value) if self.type_field else value)
        except ValidationError:
            return None

    def rows(self, values: Iterable[Any]) -> models.QuerySet[Any]:
        """The rows that point at any of these target values, whatever their manager hides."""
        rows = self.model._base_manager.using(self.database).order_by()
        held = [value for value in map(self.held, values) if value is not None]
        if self.type_field is None:
            return db.filter_in(rows, self.field.attname, held)
        wanted = {f"{self.type_field.attname}__in": self.types, f"{self.field.attname}__in": held}
        return rows.filter(**wanted)


class Pointer(NamedTuple):
    """The row of ``relation.model`` with primary key ``row`` points at ``record``."""

    relation: Relation
    row: Any
    record: Any


def pointing_at(model: type[models.Model], pks: Collection[Any]) -> Iterator[Pointer]:
    """All that points at some records, in one query for each relation::

    in_use = {pointer.record for pointer in pointing_at(Company, created)}
    """
    if not (relations := relations_to(model)):  # as for every model with a composite key
        return
    targets = list(dict.fromkeys(relation.target.attname for relation in relations))
    records = list(db.filter_in(db.rows_of(model).order_by(), "pk", pks).values("pk", *targets))
    for relation in relations:
        owners = {relation.held(record[relation.target.attname]): record["pk"] for record in records}
        rows = relation.rows(record[relation.target.attname] for record in records)
        for row, value in rows.values_list("pk", relation.field.attname):
            yield Pointer(relation, row, owners[value])


def lineage(model: type[models.Model]) -> list[type[models.Model]]:
    """The models whose tables hold a record: its own, then its multi-table parents'."""
    return [concrete(model), *(one for one in concrete(model)._meta.get_parent_list() if not one._meta.proxy)]


def kindred(model: type[models.Model]) -> list[type[models.Model]]:
    """The models that a record can be imported or merged as: its own, its parents and its children."""
    own, pk = lineage(model), stored_as(model._meta.pk)
    children = (one for one in apps.get_models() if not one._meta.proxy and own[0] in lineage(one)[1:])
    return [one for one in (*own, *children) if stored_as(one._meta.pk) is pk]


def links_to(model: type[models.Model], fields: Iterable[Any]) -> list[str]:
    """The names of those of the fields that can point at the model's records."""
    return [f.name for f in fields if f.related_model and issubclass(model, concrete(f.related_model))]


def relations_to(model: type[models.Model]) -> list[Relation]:
    """Every column that can point at the model, except in the admin's log and in audit tables."""
    family = lineage(model)
    found = [*_foreign_keys(family), *(relation for member in family for relation in _generic_keys(member))]
    found = [relation for relation in found if not _is_history(relation.model)]
    columns: dict[tuple[Any, ...], Relation] = {}
    # An unmanaged model may share another model's table, or a view that follows its tables by itself.
    for relation in sorted(found, key=lambda relation: not relation.model._meta.managed):
        if relation.model._meta.managed or relation.database != db.alias() or _is_table(relation.model):
            place = relation.model._meta.db_table, relation.field.column, relation.types
            columns.setdefault(place, relation)
    return list(columns.values())


def relations_from(model: type[models.Model]) -> list[Relation]:
    """The links of the model's own table within our database. A generic key is one for each model in use."""
    found = []
    for key in (field for field in model._meta.local_concrete_fields if isinstance(field, models.ForeignKey)):
        found.append(Relation(key, key.target_field))
        if key.related_model._meta.label == "contenttypes.ContentType":
            types: Any = db.rows_of(key.related_model).filter(pk__in=db.rows_of(model).values(key.name))
            targets = (concrete(target) for one in types if (target := one.model_class()))
            found += [one for target in targets for one in _generic_keys(target) if one.type_field == key]
    ours = (one for one in dict.fromkeys(found) if router.db_for_write(one.target.model) == db.alias())
    return [one for one in ours if getattr(one.field, "db_constraint", False) or _is_table(one.target.model)]


def _foreign_keys(family: list[type[models.Model]]) -> Iterator[Relation]:
    for model in apps.get_models(include_auto_created=True):
        for field in model._meta.local_concrete_fields:
            if not isinstance(field, models.ForeignKey) or field.target_field.model not in family:
                continue
            if not (field.remote_field.parent_link and model in family):
                yield Relation(field, field.target_field)


def _generic_keys(model: type[models.Model]) -> Iterator[Relation]:
    if len(model._meta.pk_fields) > 1 or not apps.is_installed("django.contrib.contenttypes"):
        return
    from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation

    proxies = [one for one in apps.get_models() if concrete(one) is model]
    keys: list[tuple[Any, str, str]] = []
    for owner in apps.get_models():
        for field in owner._meta.private_fields:
            if isinstance(field, GenericForeignKey):
                keys.append((owner, field.fk_field, field.ct_field))
            elif isinstance(field, GenericRelation) and owner in proxies:
                keys.append((field.related_model, field.object_id_field_name, field.content_type_field_name))
    if keys and (types := _content_types(proxies)):
        for owner, id_field, type_field in keys:
            yield Relation(get_field(owner, id_field), model._meta.pk, get_field(owner, type_field), types)


def _content_types(proxies: list[type[models.Model]]) -> tuple[int, ...]:
    """The ids of these models' content types. ``get_for_model`` would create missing ones."""
    names = {(one._meta.app_label, one._meta.model_name) for one in proxies}
    rows = db.rows_of(apps.get_model("contenttypes.ContentType")).filter(model__in=[n for _, n in names])
    return tuple(sorted(row.pk for row in rows if (row.app_label, row.model) in names))


def _is_history(model: type[models.Model]) -> bool:
    return any(base.__module__ in ("simple_history.models", "auditlog.models") for base in model.__mro__)


def _is_table(model: type[models.Model]) -> bool:
    query = "SELECT 1 FROM pg_class WHERE oid = to_regclass(%s) AND relkind IN ('r', 'p')"
    return bool(db.execute(query, [db.quote(model._meta.db_table)]))
