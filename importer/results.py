"""The pipeline's outcomes as django-import-export's ``Result``."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model
from import_export import exceptions
from import_export.resources import Diff
from import_export.results import Result, RowResult

from importer.pipeline import engine, notes
from importer.pipeline.chunk import Chunk
from importer.pipeline.errors import guarded
from importer.pipeline.job import Job
from importer.pipeline.rows import STORED, Row, Unit
from importer.pipeline.writing.instances import instance_from
from importer.reading import to_cell
from linking.rules.matching import New
from linking.tables.behaviour import overrides

TYPES = {
    "created": RowResult.IMPORT_TYPE_NEW,
    "updated": RowResult.IMPORT_TYPE_UPDATE,
    "held": RowResult.IMPORT_TYPE_INVALID,
    "rejected": RowResult.IMPORT_TYPE_INVALID,
}


class Results(engine.Watcher):
    """``lenient`` is for ``import_data``, which reports a failing ``after_import_row`` instead of raising."""

    def __init__(
        self, job: Job, *, raise_errors: bool = False, collect_failed: bool = False, lenient: bool = False
    ) -> None:
        self.job, self.resource = job, job.schema.resource
        self.raise_errors, self.collect_failed, self.lenient = raise_errors, collect_failed, lenient
        self.result: Result = self.resource.get_result_class()()
        self.result.diff_headers = self.resource.get_diff_headers()
        meta = self.resource._meta
        self.keeps_instances = meta.store_instance or job.hooks.arguments.get("retain_instance_in_row_result")
        self.diffs = not (meta.skip_diff or meta.skip_html_diff)
        # A run may be of any size, so it collects its rows only for a hook that is to get them.
        self.collects = lenient or job.hooks.has("after_import")
        self._related: dict[tuple[str, Any], Model] = {}
        self._rows: list[tuple[int, dict[str, Any], RowResult]] = []

    def after_chunk(self, chunk: Chunk) -> Callable[[], None]:
        self._related = {}
        notes.read_old_links(chunk)
        outcomes = [
            (row, unit, o) for unit in chunk.units for row, o in zip(unit.rows, unit.outcomes(), strict=True)
        ]
        rows = [self._report(chunk, *outcome) for outcome in sorted(outcomes, key=lambda o: o[0].index)]
        return lambda: self._rows.extend(rows if self.collects else ())

    def finish(self) -> Result:
        result = self.result
        for number, data, one in sorted(self._rows, key=lambda row: row[0]):
            result.increment_row_result_total(one)
            if one.errors:
                result.append_error_row(number, data, one.errors)
            elif one.validation_error:
                result.append_invalid_row(number, data, one.validation_error)
            if self.collect_failed and (failure := one.errors[0] if one.errors else one.validation_error):
                result.append_failed_row(
                    {name: data.get(name) for name in result.failed_dataset.headers[:-1]}, failure
                )
            if one.import_type != RowResult.IMPORT_TYPE_SKIP or self.resource._meta.report_skipped:
                result.append_row_result(one)
        result.total_rows += len(self._rows)
        self._rows = []
        return result

    def _report(
        self, chunk: Chunk, row: Row, unit: Unit, outcome: str
    ) -> tuple[int, dict[str, Any], RowResult]:
        data, number = row.data or {}, self.job.hooks.number(row.index)
        one = self.resource.get_row_result_class()()
        one.import_type = TYPES.get(outcome, RowResult.IMPORT_TYPE_SKIP)
        if self.resource._meta.store_row_values:
            one.row_values = data
        if crash := next((problem.crash for problem in unit.problems if problem.crash), None):
            self._fail(one, crash, row)
        elif one.import_type == RowResult.IMPORT_TYPE_INVALID:
            one.validation_error = _validation_error(chunk, unit)
        else:
            self._describe(chunk, unit, one)
            self._call_hook(row, one)
        if self.raise_errors and (error := one.errors[-1].error if one.errors else one.validation_error):
            raise exceptions.ImportError(error, number=number, row=data)
        return number, data, one

    def _call_hook(self, row: Row, one: RowResult) -> None:
        """A preview saves nothing, so it has no record to hand to the hook."""
        if self.job.preview or not self.job.hooks.has("after_import_row"):
            return
        self.job.hooks.turn_to(row)
        try:
            with guarded():
                self.resource.after_import_row(row.data, one, **self.job.hooks.for_row(row.index))
        except Exception as error:
            if not self.lenient:
                raise
            self._fail(one, error, row)

    def _fail(self, one: RowResult, error: BaseException, row: Row) -> None:
        one.import_type = RowResult.IMPORT_TYPE_ERROR
        number = self.job.hooks.number(row.index)
        one.errors.append(self.resource.get_error_result_class()(error, row=row.data, number=number))

    def _describe(self, chunk: Chunk, unit: Unit, one: RowResult) -> None:
        model, before = chunk.schema.model, unit.stored or {}
        after = before
        if unit.outcome in STORED:
            after = (
                before | unit.values if self.job.preview else chunk.own.current(chunk.own.pk_of(unit.record))
            )
        instance = unit.instance
        if instance is None and after:
            instance = instance_from(
                model, {name: None if isinstance(v, New) else v for name, v in after.items()}
            )
            self._attach_related(chunk, instance)
        one.add_instance_info(instance)
        one.instance = instance if self.keeps_instances else None
        if before and not self.resource._meta.skip_diff:
            one.original = instance_from(model, before)
        if self.diffs:
            one.diff = self._own_diff(instance, one) or self._diff(chunk, unit, before, after)

    def _attach_related(self, chunk: Chunk, instance: Model) -> None:
        """A ``__str__`` or a hook that follows a link then costs no query for each row."""
        for name, relation in chunk.schema.relations.items():
            pk = None if relation.many or relation.target else vars(instance).get(relation.field.attname)
            if (name, pk) not in self._related and pk is not None:
                entity, values = relation.entity, chunk.desk_of[name].current(pk)
                values[entity.model._meta.pk.name] = pk
                self._related[name, pk] = instance_from(relation.field.related_model, values)
            if pk is not None:
                relation.field.set_cached_value(instance, self._related[name, pk])

    def _own_diff(self, instance: Model | None, one: RowResult) -> list[str] | None:
        """A diff class that reads the instances in its own way gets them."""
        kind = self.resource.get_diff_class()
        if not any(overrides(kind, Diff, name) for name in ("__init__", "compare_with")):
            return None
        diff = kind(self.resource, one.original or self.resource.init_instance(), one.original is None)
        diff.compare_with(self.resource, instance)
        return list(diff.as_html())

    def _diff(self, chunk: Chunk, unit: Unit, before: dict[str, Any], after: dict[str, Any]) -> list[str]:
        """The diff class would query each link of each row, so it is handed texts that are known already."""
        diff = object.__new__(self.resource.get_diff_class())
        diff.new, diff.left, diff.right = unit.stored is None, [], []
        for declared in self.resource.get_import_fields():
            part = chunk.schema.parts.get(id(declared))
            cell = to_cell((unit.rows[0].data or {}).get(declared.column_name))
            # What is no field of the record is shown as the row gives it, and as no change.
            old, new = _sides(chunk, unit, part.name, before, after) if part else ([cell], [cell])
            diff.left.append(", ".join(old))
            diff.right.append(", ".join(new))
        return list(diff.as_html())


def _sides(
    chunk: Chunk, unit: Unit, name: str, before: dict[str, Any], after: dict[str, Any]
) -> list[list[str]]:
    sides = [[before.get(name)], [after.get(name)]]
    if name in chunk.members:
        old = sorted(chunk.members[name].get(unit.record, ()))
        staying = [pointer for pointer in old if pointer not in (unit.removed or {}).get(name, ())]
        sides = [old, staying + (unit.added or {}).get(name, [])]
    return [[notes.describe(chunk, name, value) for value in side] for side in sides]


def _validation_error(chunk: Chunk, unit: Unit) -> ValidationError:
    fields = {str(part.declared.column_name): part.name for part in chunk.schema.parts.values()}
    messages = defaultdict(list)
    for problem in unit.problems:
        messages[fields.get(problem.column, problem.column or NON_FIELD_ERRORS)].append(problem.message)
    for ask in unit.asks:
        messages[NON_FIELD_ERRORS].append(f"Held for review: {notes.title_of(ask)}.")
    return ValidationError(dict(messages))
