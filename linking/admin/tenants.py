"""Tenants as the pages speak of them."""

from django.db.models import ForeignKey, Model
from django.utils.text import capfirst

from linking import db
from linking.admin.access import Viewer, once_per_request
from linking.entities import Entity, entity_or_plain, registry
from linking.errors import Refused
from linking.merging.planning import scopes_of
from linking.messages import msg, noop
from linking.values import is_readable


@once_per_request
def name(viewer: Viewer, model: type[Model], scope: str) -> str:
    """The name of the tenant that a scoped model stores as ``scope``, or else that text."""
    field = entity_or_plain(model).scope_field
    if not (isinstance(field, ForeignKey) and is_readable(field.target_field, scope)):
        return scope
    return str(db.rows_of(field.related_model).filter(**{field.target_field.name: scope}).first() or scope)


def whose(viewer: Viewer, entity: Entity, scope: str) -> str:
    """Such as "Shop: North". It is "" without a scope, and for a viewer who sees only one tenant."""
    if not (scope and entity.scope) or viewer.scope(entity.model) is not None:
        return ""
    kind = capfirst(entity.scope_field.verbose_name)
    return msg("%(kind)s: %(tenant)s", kind=kind, tenant=name(viewer, entity.model, scope))


def require_one(entity: Entity, records: list[Model]) -> None:
    """Raises ``Refused`` if the records that are to be merged have several tenants."""
    if len(scopes_of(entity, [record.pk for record in records])) > 1:
        text = noop("These belong to more than one %(kind)s, so they cannot be merged.")
        raise Refused(msg(text, kind=entity.scope_field.verbose_name))


def is_shared(entity: Entity) -> bool:
    """Whether the site has tenants, and they all use the same records of this entity."""
    return not entity.scope and any(other.scope for other in registry.values())
