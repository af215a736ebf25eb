"""Stored records as the pages show them: only the viewer's, and only the fields that their admin shows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.contrib.admin.utils import display_for_field, flatten_fieldsets
from django.core.exceptions import ValidationError
from django.db.models import BooleanField, Case, CharField, Count, Model, Q, QuerySet, TextField, When
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy

from linking import aliases, db
from linking.admin import tenants, visible
from linking.admin.access import Viewer, any_of, once_per_request
from linking.entities import Entity, entity_or_plain
from linking.errors import Refused
from linking.history import journal
from linking.keyset import KeySet
from linking.merging.plans import MergePlan, owner
from linking.messages import all_of, grouped, msg, nmsg, noop
from linking.models import JournalPage, Merge, MergedId
from linking.relations import Relation, relations_to
from linking.review.questions import entity_of
from linking.values import AnyField, is_blank, is_readable, load, load_or, verbose_name

SHOWN_DETAILS = 4  # values under a record's name
MOST_RANKED = 500  # of the records that a search finds
MOST_MERGED = 20  # side by side on one page
WITHHELD = gettext_lazy("(not shown in the admin)")


@dataclass(frozen=True)
class Use:
    """So many rows of a model point at a record."""

    model: type[Model]
    rows: int

    def __str__(self) -> str:
        return counted(self.rows, self.model)


def counted(count: int, model: type[Model]) -> str:
    """Such as "3 contacts", or for plain many-to-many rows "3 links between contacts and tags"."""
    meta = model._meta
    if meta.auto_created:
        ends = dict.fromkeys(str(end.related_model._meta.verbose_name_plural) for end in _ends(model))
        return nmsg(
            "%(count)s link between %(nouns)s", "%(count)s links between %(nouns)s", count, nouns=all_of(ends)
        )
    return f"{grouped(count)} {meta.verbose_name if count == 1 else meta.verbose_name_plural}"


def count_problem(count: int) -> str:
    """Why the merge page cannot take so many records, or ""."""
    text = msg("Select between 2 and %(most_merged)s records to merge.", most_merged=MOST_MERGED)
    return "" if 2 <= count <= MOST_MERGED else text


def _ends(through: type[Model]) -> list[Any]:
    return [field for field in through._meta.concrete_fields if field.is_relation]


def _far_end(relation: Relation) -> Any:
    """A plain many-to-many row goes with the record at its other end. None for any other row."""
    ends = _ends(relation.model) if relation.model._meta.auto_created else []
    return next((end for end in ends if end != relation.field), None)


def mirror_of(through: type[Model]) -> str | None:
    """The name of the far end, if each link has a second row in the other direction."""
    fields = (field for field in journal.fields_through(through) if field.remote_field.symmetrical)
    return next((journal.ends(field)[1].name for field in fields), None)


def moving(plan: MergePlan) -> list[str]:
    """What a merge moves, ``counted``."""
    return [counted(move.rows, move.model) for move in plan.moves if move.field != mirror_of(move.model)]


def plain_queryset(viewer: Viewer, model: type[Model]) -> QuerySet[Any]:
    """The viewer's records, free of whatever the admin's queryset joins, defers or annotates."""
    links = [field.name for field in model._meta.concrete_fields if field.is_relation]
    records = db.rows_of(model).filter(pk__in=viewer.records(model).order_by().values("pk"))
    return (records.select_related(*links) if links else records).order_by("pk")


def visible_pks(viewer: Viewer, entity: Entity, pks: Iterable[Any]) -> set[Any]:
    return set(db.filter_in(plain_queryset(viewer, entity.model), "pk", pks).values_list("pk", flat=True))


def fetch(viewer: Viewer, entity: Entity, ids: Iterable[Any]) -> dict[str, Any]:
    """By id as text. What is gone or out of reach is left out."""
    pks = [entity.to_pk(str(pk)) for pk in ids]
    return (
        {str(r.pk): r for r in db.filter_in(plain_queryset(viewer, entity.model), "pk", pks)} if pks else {}
    )


def fetch_current(viewer: Viewer, ids: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Any]:
    """As ``fetch``, for ids that each come with their entity's label. A merged one gives its survivor."""
    by_label, found = defaultdict(set), dict[tuple[str, str], Any]()
    for label, pk in ids:
        by_label[label].add(pk)
    for label, pks in by_label.items():
        now = aliases.survivors(entity_of(label), filter(None, pks))
        stored = fetch(viewer, entity_of(label), now.values())
        found |= {(label, old): stored[str(new)] for old, new in now.items() if str(new) in stored}
    return found


def summaries(viewer: Viewer, entity: Entity, ids: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """As ``fetch``, but each ``record`` comes with its ``name``, its ``url`` and a few ``details``."""
    stored, found = fetch(viewer, entity, ids), {}
    fields = shown_fields(viewer, entity, next(iter(stored.values()), None))
    for pk, record in stored.items():
        texts = (cell(record, field) for field in fields)
        details = [text for text in texts if text and text != str(record)][:SHOWN_DETAILS]
        found[pk] = viewer.link(record) | {"name": str(record), "details": details}
    return found


def get_or_refuse(viewer: Viewer, entity: Entity, ids: Iterable[str]) -> list[Any]:
    """The records that a request names, in its order. A missing one and another's get the same refusal."""
    pks = list(dict.fromkeys(entity.parse_pk(text) for text in ids))
    found, noun = plain_queryset(viewer, entity.model).in_bulk(pks), entity.model._meta.verbose_name
    for pk in pks:
        if pk not in found or not viewer.may("view", entity.model, found[pk]):
            text = noop("There is no %(noun)s %(id)s. It may have been merged or deleted meanwhile.")
            raise Refused(msg(text, noun=noun, id=pk))
    return [found[pk] for pk in pks]


def linked_names(viewer: Viewer, field: Any, pointers: Collection[str]) -> dict[str, str]:
    """What to call the records that these values of a relation point at. One that is no id stays as it is."""
    model, target, found = field.related_model, field.target_field, {}
    unread = {text: text for text in pointers if not is_readable(target, text)}
    pointers = [text for text in pointers if text not in unread]
    if viewer.may("view", model) and target.primary_key:
        followed = fetch_current(viewer, ((model._meta.label, pk) for pk in pointers))
        found = {pk: record for (_, pk), record in followed.items()}
    elif viewer.may("view", model):
        rows = db.filter_in(plain_queryset(viewer, model), target.name, pointers)
        found = {str(getattr(row, target.attname)): row for row in rows}
    owner = entity_or_plain(field.model)
    if owner.scope == field.name and (own := viewer.scope_text(field.model)) in pointers:
        found[own] = tenants.name(viewer, owner.model, own)
    rest = [pointer for pointer in pointers if pointer not in found]
    gone = _gone(model, target, rest) if rest and viewer.may("view", model) else ()
    found |= dict.fromkeys(gone, msg("a %(noun)s that is gone", noun=model._meta.verbose_name))
    return {pointer: str(found.get(pointer) or out_of_view(model)) for pointer in pointers} | unread


def _gone(model: type[Model], target: Any, pointers: list[str]) -> set[str]:
    if target.primary_key:
        return set(pointers).difference(aliases.survivors(entity_or_plain(model), pointers))
    stored = db.filter_in(db.rows_of(model), target.name, pointers).values_list(target.attname, flat=True)
    return set(pointers).difference(map(str, stored))


def out_of_view(model: type[Model]) -> str:
    return msg("a %(noun)s that you may not view", noun=model._meta.verbose_name)


def names_of_losers(merges: Iterable[Merge]) -> dict[tuple[str, str], str]:
    """The names of merged-away records by cause and id, as the journal has them until it is pruned."""
    own = any_of(Q(cause=merge.cause, entity=merge.entity) for merge in merges)
    names = {}
    for page in db.rows_of(JournalPage).filter(own, kind=JournalPage.Kind.DELETED, reverts=None):
        model = entity_of(page.entity).model
        for change in (entry.change for entry in journal.entries_of(model, page)):
            texts, fields = change.before or {}, model._meta.concrete_fields
            with suppress(Exception):  # the site's __str__ may need what has gone, or been changed
                record = model(**{f.attname: load_or(f, texts[f.name]) for f in fields if f.name in texts})
                names[page.cause, str(change.record)] = str(record)
    return names


def merged_away(viewer: Viewer, ids: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """By entity label and id, the names of those records that the viewer's merges have removed."""
    moved = list(db.filter_in(db.rows_of(MergedId), "old", {pk for _, pk in ids})) if ids else []
    moved = [one for one in moved if (one.entity, one.old) in ids]
    numbers = {one.cause.partition(":")[2] for one in moved}
    names = names_of_losers(visible.merges(viewer).filter(pk__in=numbers)) if moved else {}
    return {(one.entity, one.old): names.get((one.cause, one.old), "") for one in moved}


def search(viewer: Viewer, entity: Entity, scope: str, text: str, like: str, limit: int) -> list[Any]:
    """What the admin's own search finds, with those that are most ``like`` a name first."""
    from rapidfuzz import fuzz

    fields = [entity.get_field(name) for name in entity.key_fields] or shown_fields(viewer, entity)
    names = [field.name for field in fields if isinstance(field, CharField | TextField)]
    found = _matching(viewer, entity, names, text).filter(KeySet(entity, scope).in_scope)
    starts = Case(When(_in_any(names, "istartswith", text), then=0), default=1)
    rows = found.order_by(starts, "pk").values_list("pk", *names)[:MOST_RANKED]

    def likeness(row: tuple[Any, ...]) -> float:
        return max((fuzz.ratio(like.casefold(), (value or "").casefold()) for value in row[1:]), default=0)

    pks = [row[0] for row in sorted(rows, key=likeness, reverse=True)[:limit]]
    stored = fetch(viewer, entity, pks)
    return [stored[str(pk)] for pk in pks if str(pk) in stored]


def _matching(viewer: Viewer, entity: Entity, names: list[str], text: str) -> QuerySet[Any]:
    """An admin without ``search_fields`` is searched in the fields ``names``."""
    records, its_admin = plain_queryset(viewer, entity.model), viewer.model_admin(entity.model)
    if its_admin and its_admin.get_search_fields(viewer.request):
        found, _ = its_admin.get_search_results(viewer.request, viewer.records(entity.model), text)
        return records.filter(pk__in=found.order_by().values("pk"))
    return records.filter(*(_in_any(names, "icontains", word) for word in text.split()))


def _in_any(names: list[str], lookup: str, text: str) -> Q:
    return any_of(Q((f"{name}__{lookup}", text)) for name in names)


def shown_names(viewer: Viewer, entity: Entity, record: Model | None = None) -> list[str]:
    """The fields that the record's own page has. Without such a page, those of its keys."""
    its_admin = viewer.model_admin(entity.model)
    names = (
        flatten_fieldsets(its_admin.get_fieldsets(viewer.request, record)) if its_admin else entity.key_fields
    )
    return [str(name) for name in dict.fromkeys(names) if name != "password"]


@once_per_request
def left_out(viewer: Viewer, model: type[Model] | None, record: Model | None) -> set[str]:
    """The fields that the change form of the record, or else of any record, lacks. With no admin, none do."""
    if model is None or viewer.model_admin(model) is None:
        return set()
    record = record or plain_queryset(viewer, model).first()
    names = {field.name for field in (*model._meta.concrete_fields, *model._meta.many_to_many)}
    return names.difference(shown_names(viewer, entity_or_plain(model), record))


def shown_fields(viewer: Viewer, entity: Entity, record: Model | None = None) -> list[AnyField]:
    fields = {field.name: field for field in entity.model._meta.concrete_fields}
    return [fields[name] for name in shown_names(viewer, entity, record) if name in fields]


def label(field: AnyField) -> str:
    return str(capfirst(field.verbose_name))


def field_label(model: type[Model] | None, name: str) -> str:
    return str(capfirst(verbose_name(model, name)))


def value_text(field: AnyField, value: Any) -> str:
    """A value as the admin words it, or "" if it is blank."""
    if is_blank(value):
        return ""
    if isinstance(field, BooleanField) and not field.choices:
        return msg("Yes") if value else msg("No")
    is_text = isinstance(value, str) and not field.choices
    return str(value if is_text else display_for_field(value, field, "", avoid_link=True))


def dumped_text(field: AnyField, data: Any) -> str:
    """The same for a value from JSON, which stays as it is if the field has another type by now."""
    try:
        return value_text(field, load(field, data))
    except (ValidationError, TypeError, ValueError):
        return str(data)


def cell(record: Model, field: AnyField) -> str:
    return value_text(field, getattr(record, field.name, None))


def uses(viewer: Viewer, entity: Entity, records: Collection[Model]) -> dict[Any, list[Use]]:
    """What points at each record, of what the viewer may see. One query for each relation."""
    found = defaultdict(list)
    for relation in _relations(entity) if records else ():
        if viewer.may("view", owner(relation.model)) and relation.field.name != mirror_of(relation.model):
            owners = {
                relation.held(getattr(record, relation.target.attname)): record.pk for record in records
            }
            rows, end = relation.rows(owners).filter(_among(relation, viewer.records)), _far_end(relation)
            for value, count in rows.values_list(relation.field.attname).annotate(linking_rows=Count("*")):
                found[owners[value]].append(Use(end.related_model if end else relation.model, count))
    return found


def no_use(viewer: Viewer, entity: Entity) -> str:
    """What to say of a record for which ``uses`` has nothing."""
    is_all = all(viewer.may("view", owner(relation.model)) for relation in _relations(entity))
    return msg("nothing") if is_all else msg("nothing that you may view")


def used_by_others(viewer: Viewer, entity: Entity, records: Collection[Model]) -> bool:
    """Whether rows that the viewer's querysets or scope leave out point at these records."""
    for relation in () if viewer.user.is_superuser and not viewer.is_tenant else _relations(entity):
        rows = relation.rows(getattr(record, relation.target.attname) for record in records)
        live = _among(relation, lambda model: model._default_manager.using(db.alias()))
        if rows.filter(live).exclude(_among(relation, viewer.records)).exists():
            return True
    return False


def _relations(entity: Entity) -> Iterator[Relation]:
    return (relation for relation in relations_to(entity.model) if relation.database == db.alias())


def _among(relation: Relation, records_of: Callable[[Any], QuerySet[Any]]) -> Q:
    if end := _far_end(relation):
        return Q(**{f"{end.name}__in": records_of(end.related_model).order_by().values("pk")})
    return Q(pk__in=records_of(relation.model).order_by().values("pk"))
