"""The methods of ``ModelResource`` that a run calls, and exports."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Self

from django.conf import settings
from django.core.exceptions import ValidationError
from import_export.fields import Field
from import_export.resources import ModelResource
from import_export.results import Result
from tablib import Dataset

from importer import exports, references
from importer.conf import setting
from importer.exports import records as exported
from importer.fields import Link, LinkColumn, MayFollow, feed_ids_of, text_columns
from importer.reading.cells import Absent
from linking import trees
from linking.entities import entity_or_plain
from linking.garbage import collecting_rarely
from linking.tables.behaviour import overrides

ROW_HOOKS = ("iter_queryset", "export_resource", "export_field")  # these are handed model instances

FurtherColumns = dict[str, Callable[[Sequence[Any]], Iterable[str]]]
"""An export's columns that are no fields. By header, the function from some primary keys to their cells."""


class BaseResource(ModelResource):  # type: ignore[misc]
    """``step`` is set while hooks run for a row: an ``instances.Step``."""

    arguments: dict[str, Any]
    step: Any = None
    _exported: tuple[Any, list[Field]] | None = None

    def __new__(cls, *_: Any, **kwargs: Any) -> Self:
        """A run makes the resource again from these, and a subclass's ``__init__`` may keep some back."""
        resource: Self = super().__new__(cls)
        resource.arguments = kwargs
        return resource

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name, link in list(self.fields.items()):
            if isinstance(link, Link):
                link.attribute = link.attribute or name
                for text_of, column in list(link.leaves())[1:]:
                    self.fields.setdefault(column, LinkColumn(link, text_of, column))

    def import_field(
        self, field: Field, instance: Any, row: Any, is_m2m: bool = False, **kwargs: Any
    ) -> None:
        """The value was cleaned, folded and linked in the plan already."""
        is_planned = self.step and self.step.apply(field, instance, row)
        if not is_planned and not isinstance(row.get(field.column_name), Absent):
            super().import_field(field, instance, row, is_m2m, **kwargs)

    def skip_row(self, instance: Any, original: Any, row: Any, import_validation_errors: Any = None) -> bool:
        """An unchanged row is never written, whatever ``skip_unchanged`` says."""
        return False

    def validate_instance(
        self, instance: Any, import_validation_errors: Any = None, validate_unique: bool = True
    ) -> None:
        errors = dict(import_validation_errors or {})
        if self._meta.clean_model_instances:
            try:
                unsaved = self.step.unsaved if self.step else ()
                instance.full_clean(exclude={*errors, *unsaved}, validate_unique=validate_unique)
            except ValidationError as error:
                errors = error.update_error_dict(errors)
        if errors:
            raise ValidationError(errors)

    def save_instance(self, instance: Any, is_create: bool, row: Any, **kwargs: Any) -> None:
        """``use_bulk`` has no say: a run writes in bulk wherever that loses nothing."""
        self.before_save_instance(instance, row, **kwargs)
        if not (self.step and self.step.is_unchanged(instance)):
            self.do_instance_save(instance, is_create)
        self.after_save_instance(instance, row, **kwargs)

    def do_instance_save(self, instance: Any, is_create: bool) -> None:
        if not (is_create and trees.add_node(instance)):
            super().do_instance_save(instance, is_create)

    def save_m2m(self, instance: Any, row: Any, **kwargs: Any) -> None:
        """The to-many links have been written when this is called, but not other to-many fields."""
        if self.step:
            for field in self.step.schema.loose_many:
                self.import_field(field, instance, row, True)

    def after_import(self, dataset: Dataset, result: Result, **kwargs: Any) -> None:
        """It must not reset the id sequence: another writer's next insert would collide."""

    def export(self, queryset: Any = None, **kwargs: Any) -> exports.Export:
        """As django-import-export's. With ``scope``, only that tenant's records are exported.

        The columns of links that ``may_follow`` refuses are left out.
        ``references`` adds a last column by which each row finds its record again.
        """
        queryset, headers, batches = self.export_in_batches(queryset, kwargs)
        with collecting_rarely():
            dataset = exports.Export(*chain.from_iterable(batches), headers=headers)
        dataset.text_columns = self.text_columns()
        self.after_export(queryset, dataset, **kwargs)
        return dataset

    def export_in_batches(
        self, queryset: Any, kwargs: dict[str, Any]
    ) -> tuple[Any, list[str], Iterator[Sequence[Sequence[Any]]]]:
        """``export()`` up to its dataset: the records, the headers, and the rows, made batch by batch."""
        unseen = self._unseen_columns(kwargs.pop("may_follow")) if "may_follow" in kwargs else ()
        further = self._feed_id_column() | (
            self._reference_column() if kwargs.pop("references", False) else {}
        )
        self.before_export(queryset, **kwargs)
        queryset = self.filter_export(self.get_queryset() if queryset is None else queryset, **kwargs)
        if "scope" in kwargs:
            queryset = exported.in_scope(queryset, self._meta.model, kwargs["scope"])
        selected = kwargs.get("export_fields")
        fields = [field for field in super().get_export_fields(selected) if field.column_name not in unseen]
        with self._exporting(selected, fields):
            headers = self.get_export_headers(selected_fields=selected)

        def batches() -> Iterator[Sequence[Sequence[Any]]]:
            with self._exporting(selected, fields):
                for pks, rows in self._export_rows(exported.in_order(queryset), selected, kwargs):
                    more = zip(*(cells(pks) for cells in further.values()), strict=True)
                    yield [[*row, *rest] for row, rest in zip(rows, more, strict=True)] if further else rows

        return queryset, [*headers, *further], batches()

    def text_columns(self) -> set[str]:
        """The names of the columns that a spreadsheet must not take for numbers or dates."""
        own = (text_columns(field, self._meta.model) for field in self.fields.values())
        return set(self._feed_id_column()).union(*own)

    @contextmanager
    def _exporting(self, selected: Any, fields: list[Field]) -> Iterator[None]:
        self._exported = selected, fields
        try:
            yield
        finally:
            self._exported = None

    def _export_rows(self, records: Any, selected: Any, kwargs: dict[str, Any]) -> Iterator[Any]:
        """For each batch, the primary keys and the rows."""
        fields, size = self.get_export_fields(selected), self.get_chunk_size()
        if exported.is_plain(records) and not any(overrides(type(self), BaseResource, n) for n in ROW_HOOKS):
            yield from exported.rows_in_batches(
                records, fields, list(map(self._dehydrate, fields)), kwargs, size
            )
            return
        for batch in exported.in_batches(self.iter_queryset(records), size):
            exported.read_ahead(batch, fields)
            rows = [self.export_resource(record, selected_fields=selected, **kwargs) for record in batch]
            yield [getattr(record, "pk", None) for record in batch], rows

    def _feed_id_column(self) -> FurtherColumns:
        """Without it, the export of a feed's resource could not be imported."""
        feed, model = getattr(self._meta, "feed", None), self._meta.model
        if not (feed and feed.id) or any(field.column_name == feed.id for field in self.fields.values()):
            return {}
        return {feed.id: lambda pks: [ids.get(feed.name, "") for ids in feed_ids_of(model, pks)]}

    def _reference_column(self) -> FurtherColumns:
        """A site's ``after_export`` counts on its own columns."""
        if overrides(type(self), BaseResource, "after_export") or self._meta.model._meta.is_composite_pk:
            return {}
        signer = references.References(entity_or_plain(self._meta.model))
        return {references.COLUMN: lambda pks: map(signer.of, pks)}

    def _unseen_columns(self, may_follow: MayFollow) -> set[str]:
        links = (link for link in self.fields.values() if isinstance(link, Link))
        return set().union(*(link.unseen(self._meta.model, link.attribute, may_follow) for link in links))

    def get_export_fields(self, selected_fields: Any = None) -> list[Field]:
        """It is called for every record, so an export works it out once."""
        if self._exported and self._exported[0] is selected_fields:
            return list(self._exported[1])
        return list(super().get_export_fields(selected_fields))

    def export_field(self, field: Field, instance: Any, **kwargs: Any) -> Any:
        return (self._dehydrate(field) or exported.cell_function(field, instance.__class__, kwargs))(instance)

    def _dehydrate(self, field: Field) -> Any:
        method = field.get_dehydrate_method(self.get_field_name(field))
        return method if callable(method) else getattr(self, method, None)

    def get_chunk_size(self) -> int:
        """Each chunk of an export costs a query for each link, so the usual 100 is too few."""
        is_set = self._meta.chunk_size or hasattr(settings, "IMPORT_EXPORT_CHUNK_SIZE")
        return int(super().get_chunk_size() if is_set else setting("CHUNK_SIZE"))

    def get_export_order(self) -> tuple[str, ...]:
        """A link's further columns follow its first."""
        further = {name: field for name, field in self.fields.items() if isinstance(field, LinkColumn)}
        order: list[str] = []
        for name in super().get_export_order():
            order += [
                name,
                *(other for other, column in further.items() if column.link is self.fields.get(name)),
            ]
        return tuple(dict.fromkeys(order))
