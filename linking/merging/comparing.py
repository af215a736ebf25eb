"""What counts when two rows are compared."""

from django.db import models

from linking.tables.text import Table
from linking.values import AnyField, concrete


def is_automatic(field: AnyField) -> bool:
    """Nobody chose its value, so it is no reason to tell two records apart."""
    stamped = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
    return bool(field.generated or stamped)


def telling_columns(table: Table) -> list[str]:
    """The columns in which identical rows agree. A primary key that a person typed is one of them."""
    meta = table.model._meta
    mute = {field.column for field in meta.local_concrete_fields if is_automatic(field) or _is_serial(field)}
    mute.update(link.column for link in meta.parents.values() if link)
    return [column for column in table.types if column not in mute and column not in table.generated]


def self_link_columns(table: Table) -> tuple[str, str] | None:
    """The two ends, if this is the through table of a many-to-many from a model to itself."""
    for key in table.model._meta.local_concrete_fields:
        if isinstance(key, models.ForeignKey):
            for field in key.related_model._meta.many_to_many:
                is_loop = concrete(field.related_model) is concrete(field.model)
                if is_loop and field.remote_field.through is table.model:
                    return field.m2m_column_name(), field.m2m_reverse_name()
    return None


def _is_serial(field: AnyField) -> bool:
    return field.primary_key and (
        isinstance(field, models.AutoField) or field.has_default() or field.has_db_default()
    )
