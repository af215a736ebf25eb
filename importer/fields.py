"""``Link`` and ``Path``: resource fields that find the related record by its keys."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

from django.conf import settings
from django.core.exceptions import FieldDoesNotExist
from django.db.models import NOT_PROVIDED, CharField, Manager, Model, TextField, prefetch_related_objects
from import_export import widgets
from import_export.fields import Field

from importer.reading import join_many
from importer.reading.values import plain_number
from linking import bindings, db
from linking.entities import entity_or_plain
from linking.models import FeedState
from linking.tables.behaviour import overrides
from linking.values import AnyField, get_field, is_blank

Cell = Callable[[Any], str]
MayFollow = Callable[[type[Model], type[Model]], bool]
"""Takes a model, and the model that one of its links leads to."""

# These widgets guess ("yes" becomes False, 1.9 becomes 1), so the model's field decides instead.
REPLACED_WIDGETS = (
    widgets.Widget,
    widgets.BooleanWidget,
    widgets.CharWidget,
    widgets.DecimalWidget,
    widgets.DurationWidget,
    widgets.FloatWidget,
    widgets.IntegerWidget,
    widgets.JSONWidget,
)
FORMAT_SETTINGS = {
    widgets.DateWidget: "DATE_INPUT_FORMATS",
    widgets.DateTimeWidget: "DATETIME_INPUT_FORMATS",
    widgets.TimeWidget: "TIME_INPUT_FORMATS",
}


class Link(Field):  # type: ignore[misc]
    """Maps fields of the related model to columns of the file, or to further links::

        company = Link(name="company", website="company_domain")
        tags = Link(name="tags", separator=";")
        owner = Link(pk="owner_id", email="owner", missing="hold")
        order = Link(number="Order", customer=Link(code="Customer", name="Name", on_existing="update"))
        manager = Link(feed={"payroll": "Manager No"})

    ``missing`` is what happens where no record is found: create, hold, reject or blank. A record that
    is found has its blanks filled, or with ``on_existing="update"`` its values replaced.
    ``defaults`` are further values for a record that the link creates. A to-many link adds to what
    is there unless it is to ``replace``. A field that is named like an option goes in a dict:
    ``Link({"missing": "column"})``.
    """

    def __init__(
        self,
        columns: "Mapping[str, str | Link] | None" = None,
        /,
        *,
        attribute: str | None = None,
        missing: str = "create",
        on_existing: str = "fill",
        feed: Mapping[str, str] | None = None,
        defaults: Mapping[str, Any] | None = None,
        separator: str | None = None,
        replace: bool = False,
        through_defaults: Mapping[str, Any] | None = None,
        **more: "str | Link",
    ) -> None:
        self.given = {**(columns or {}), **more}
        self.columns = {name: column for name, column in self.given.items() if not isinstance(column, Link)}
        self.links = {name: link for name, link in self.given.items() if isinstance(link, Link)}
        self.missing, self.on_existing = missing, on_existing
        self.feed = dict(feed or {})
        self.defaults = dict(defaults or {})
        self.separator = separator
        self.replace = replace
        self.through_defaults = dict(through_defaults or {})
        super().__init__(attribute=attribute, column_name=next((column for _, column in self.leaves()), None))

    def leaves(self) -> Iterator[tuple[Cell, str]]:
        """Each column at any depth, with the function that gives its text for a related record."""
        for name, given in self.given.items():
            if isinstance(given, Link):
                yield from ((partial(_through, name, given, cell), column) for cell, column in given.leaves())
            else:
                yield partial(_text, name), given
        yield from ((partial(_feed_id, feed), column) for feed, column in self.feed.items())

    def unseen(self, owner: Any, name: str, may_follow: MayFollow) -> set[str]:
        """The columns, at any depth, behind a relation that may not be followed. It fills ``owner.name``."""
        model: Any = get_field(owner, name).related_model
        if not may_follow(owner, model):
            return {column for _, column in self.leaves()}
        return set().union(*(link.unseen(model, name, may_follow) for name, link in self.links.items()))

    def text_columns(self, model: Any) -> set[str]:
        """The columns, at any depth, that hold a text field or a feed's id."""
        below = (link.text_columns(get_field(model, name).related_model) for name, link in self.links.items())
        own = {column for name, column in self.columns.items() if _is_text(get_field(model, name))}
        return own.union(self.feed.values(), *below)

    def read_ahead(self, records: list[Any]) -> None:
        """Read what an export follows from these related records, in one query for each relation."""
        for name, link in self.links.items():
            link.read_ahead(linked_records(records, name))
        if self.feed and records:
            for record, ids in zip(
                records, feed_ids_of(type(records[0]), [one.pk for one in records]), strict=True
            ):
                record._exported_feed_ids = ids

    def export(self, instance: Any, **kwargs: Any) -> str:
        return self.cell(instance, self.text_of)

    @cached_property
    def text_of(self) -> Cell:
        return next(self.leaves())[0]

    def cell(self, instance: Any, text_of: Cell) -> str:
        return self.cell_for(self.get_value(instance), text_of)

    def cell_for(self, related: Any, text_of: Cell) -> str:
        """The text of a related record, of a manager's records, or of None."""
        if isinstance(related, Manager):
            return join_many(map(text_of, members(related)), self.between_values)
        return "" if related is None else text_of(related)

    @property
    def between_values(self) -> str | None:
        """What separates the values of a to-many cell, if not any of the usual marks."""
        return self.separator


class Path(Link):
    """A link to a node of a tree, by the names from its root down::

        category = Path(name="category")  # Audio > Cables
        category = Path(name=["Category", "Sub-Category"])

    ``separator`` stands between the names of one cell. ``parent`` names the link to the node above,
    if the model has several to itself. The other options are those of ``Link``.
    """

    DEPTH = 8  # of the ancestors that an export reads in advance

    def __init__(self, *, separator: str = ">", parent: str | None = None, **given: Any) -> None:
        self.parent = parent
        options = {name: given.pop(name) for name in Link.__init__.__kwdefaults__ or () if name in given}
        self.field, columns = next(iter(given.items()), ("", []))
        self.levels: list[str] = [columns] if isinstance(columns, str) else list(columns)
        self.in_one_cell = isinstance(columns, str)
        first = {self.field: self.levels[0]} if self.levels else {}
        super().__init__({**given, **first}, separator=separator, **options)

    @property
    def between_values(self) -> None:
        return None

    def parent_field(self, model: type[Model]) -> Any:
        """None unless exactly one fits."""
        own = [
            f for f in model._meta.concrete_fields if f.related_model and issubclass(model, f.related_model)
        ]
        fitting = [f for f in own if self.parent in (None, f.name) and not f.primary_key]
        return fitting[0] if len(fitting) == 1 else None

    def leaves(self) -> Iterator[tuple[Cell, str]]:
        return ((partial(self._names, place), column) for place, column in enumerate(self.levels))

    def text_columns(self, model: Any) -> set[str]:
        return set(self.levels)

    def read_ahead(self, records: list[Any]) -> None:
        for _ in range(self.DEPTH):
            records = records and linked_records(records, self.parent_field(type(records[0])).name)

    def _names(self, place: int, node: Any) -> str:
        names, parent, separator = dict[Any, str](), self.parent_field(type(node)).name, self.separator or ">"
        while node is not None and node.pk not in names:
            names[node.pk], node = _text(self.field, node), getattr(node, parent)
        path = list(names.values())[::-1]
        if not self.in_one_cell:
            return path[place] if place < len(path) else ""
        quoted = (join_many([n], separator) if separator in n or n[:1] in '"[' else n for n in path)
        return (" > " if separator == ">" else separator).join(quoted)


class LinkColumn(Field):  # type: ignore[misc]
    """A link's second or later column, so that exports have it too."""

    def __init__(self, link: Link, text_of: Cell, column: str) -> None:
        super().__init__(column_name=column, readonly=True)
        self.link, self.text_of = link, text_of

    def export(self, instance: Any, **kwargs: Any) -> str:
        return self.link.cell(instance, self.text_of)


def is_stock(declared: Field) -> bool:
    """Whether the model's field reads and writes the values, in place of the widget."""
    kind = type(declared.widget)
    if overrides(type(declared), Field, "clean"):
        return False
    if kind in FORMAT_SETTINGS:
        return bool(list(declared.widget.formats) == list(getattr(settings, FORMAT_SETTINGS[kind])))
    return kind in REPLACED_WIDGETS or (
        kind is widgets.SimpleArrayWidget and declared.widget.separator == ","
    )


def own_default(declared: Field, field: AnyField) -> Callable[[], Any] | None:
    """A default that the resource declares stands in for a blank cell. The model's only fills new records."""
    default = declared.default
    if default is NOT_PROVIDED or default is field.default or is_blank(default):
        return None
    return default if callable(default) else lambda: default


def text_columns(declared: Field, model: Any) -> set[str]:
    """Those of a resource's field that hold text, even where it looks like a number."""
    try:
        field = get_field(model, declared.attribute)
        if isinstance(declared, Link):
            lists = {column for _, column in declared.leaves() if field.many_to_many}
            return lists | declared.text_columns(field.related_model)
    except FieldDoesNotExist:  # an export may follow any attribute
        return set()
    return {declared.column_name} if _is_text(field) else set()


def _is_text(field: Any) -> bool:
    """A linked record's name is text too, and so is the list ``1,200``."""
    return isinstance(field, CharField | TextField) or field.is_relation or hasattr(field, "base_field")


def members(related: Any) -> list[Any]:
    """The records of a to-many manager, in their own order or else by primary key."""
    if related is None:
        return []
    records = related.all()
    return list(records) if getattr(records, "ordered", True) else sorted(records, key=lambda one: one.pk)


def linked_records(records: list[Any], name: str) -> list[Any]:
    """What these records reach by the relation ``name``. It is read in one query, and they keep it."""
    prefetch_related_objects(records, name)
    found = {}
    for record in records:
        related = getattr(record, name, None)
        for one in related.all() if isinstance(related, Manager) else [related]:
            found[id(one)] = one
    return [one for one in found.values() if one is not None]


def _through(name: str, link: Link, text_of: Cell, record: Any) -> str:
    return link.cell_for(getattr(record, name), text_of)


def _feed_id(feed: str, record: Any) -> str:
    ids = getattr(record, "_exported_feed_ids", None)
    return (feed_ids_of(type(record), [record.pk])[0] if ids is None else ids).get(feed, "")


def feed_ids_of(model: type[Model], pks: Sequence[Any]) -> list[dict[str, str]]:
    """For each record, its id by the feed's name. A current id goes before a retired one."""
    entity = entity_or_plain(model)
    names = dict(db.rows_of(FeedState).filter(entity=entity.label).values_list("pk", "name"))
    bound = bindings.feed_ids(entity, pks)
    ranked = (sorted(bound[pk], key=lambda one: bool(one.retired)) for pk in pks)
    return [{names[one.feed]: one.name for one in reversed(ids) if one.feed in names} for ids in ranked]


def _text(field: str, record: Any) -> str:
    value = record.serializable_value(field)
    if isinstance(value, float | Decimal):
        return plain_number(value)
    return "" if value is None else str(value)
