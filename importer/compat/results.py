"""A run's outcomes as django-import-export's ``Result``."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, cast

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model
from import_export import exceptions, results
from import_export.resources import Diff
from import_export.results import Result

from importer.compat.errors import guarded
from importer.compat.hooks import Hooks
from importer.compat.instances import Step
from importer.fields import Link
from importer.reading import to_cell
from importer.rows import Row, rows_of
from linking.messages import msg
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim
from linking.resolving.plans import STORED, Action
from linking.resolving.problems import Problem
from linking.rules.matching import New
from linking.tables.behaviour import overrides
from linking.tables.saving import instance_from
from linking.values import Values

Sides = tuple[Sequence[str] | None, Sequence[str]]
"""The text of each field before and after a row. A new record has nothing before."""


class RowResult(results.RowResult):  # type: ignore[misc]
    """Makes its ``diff`` when that is first read, since the HTML takes longer than the row's import."""

    def __init__(self) -> None:
        super().__init__()
        del self.diff
        self.sides: Sides | None = None

    @cached_property
    def diff(self) -> list[str] | None:
        return _as_html(Diff, self.sides) if self.sides else None


Reported = tuple[int, dict[str, Any], RowResult]
TYPES = {
    "created": RowResult.IMPORT_TYPE_NEW,
    "updated": RowResult.IMPORT_TYPE_UPDATE,
    "deleted": RowResult.IMPORT_TYPE_DELETE,
    "held": RowResult.IMPORT_TYPE_INVALID,
    "rejected": RowResult.IMPORT_TYPE_INVALID,
}


def _as_html(kind: type[Diff], sides: Sides) -> list[str]:
    """The diff class would query each link of each row, so it is handed texts that are known already."""
    diff = object.__new__(kind)
    old, new = sides
    diff.new, diff.left, diff.right = old is None, list(old or [""] * len(new)), list(new)
    return list(diff.as_html())


class Results:
    """``lenient`` is for ``import_data``, which reports a failing ``after_import_row`` instead of raising."""

    def __init__(
        self, hooks: Hooks, *, raise_errors: bool = False, collect_failed: bool = False, lenient: bool = False
    ) -> None:
        self.hooks, self.resource, self.schema = hooks, hooks.resource, hooks.schema
        self.raise_errors, self.collect_failed, self.lenient = raise_errors, collect_failed, lenient
        self.result: Result = self.resource.get_result_class()()
        self.result.diff_headers = self.resource.get_diff_headers()
        meta = self.resource._meta
        self.keeps_instances = meta.store_instance or hooks.arguments.get("retain_instance_in_row_result")
        self.diffs = not (meta.skip_diff or meta.skip_html_diff)
        row_class, self.diff_class = self.resource.get_row_result_class(), self.resource.get_diff_class()
        self.is_lazy = row_class is results.RowResult and self.diff_class is Diff
        self.row_class = RowResult if self.is_lazy else row_class
        # A diff class that reads the instances in its own way gets them.
        self.has_own_diff = any(
            overrides(self.diff_class, Diff, name) for name in ("__init__", "compare_with")
        )
        parts = ((one, self.schema.parts.get(id(one))) for one in self.resource.get_import_fields())
        self.columns = [(declared.column_name, part.name if part else "") for declared, part in parts]
        self.calls_hook = hooks.has("after_import_row")
        # A run may be of any size, so it collects its rows only for a hook that is to get them.
        self.collects = lenient or hooks.has("after_import")
        self._rows: list[Reported] = []

    def report(
        self,
        applied: Applied,
        steps: Mapping[Claim, Step],
        titles: Mapping[Claim, list[str]],
        deleted: Collection[Claim],
    ) -> None:
        """Once in a chunk's transaction. ``titles`` are those of the held rows' questions."""
        self._applied, self._steps, self._titles, self._deleted = applied, steps, titles, deleted
        self._related: dict[tuple[str, Any], Model] = {}
        self._name = cache(applied.describe)
        applied.plan.read_old_links()
        actions = applied.plan.actions
        outcomes = [(row, a, o) for a in actions for row, o in zip(rows_of(a), a.outcomes(), strict=True)]
        self._chunk = [self._report(*outcome) for outcome in sorted(outcomes, key=lambda o: o[0].number)]

    def accept(self) -> None:
        """The chunk has committed."""
        self._rows += self._chunk if self.collects else ()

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

    def _report(self, row: Row, action: Action, outcome: str) -> Reported:
        data, number = row.data or {}, self.hooks.number(row.number)
        one = self.row_class()
        one.import_type = TYPES.get(
            "deleted" if row in self._deleted else outcome, RowResult.IMPORT_TYPE_SKIP
        )
        if self.resource._meta.store_row_values:
            one.row_values = data
        if action.problems and (crash := next(filter(None, map(self._exception, action.problems)), None)):
            self._fail(one, crash, row)
        elif one.import_type == RowResult.IMPORT_TYPE_INVALID:
            one.validation_error = self._validation_error(row, action)
        else:
            self._describe(action, one)
            self._call_hook(row, one)
        if self.raise_errors and (error := one.errors[-1].error if one.errors else one.validation_error):
            raise exceptions.ImportError(error, number=number, row=data)
        return number, data if one.errors or one.validation_error else {}, one

    def _exception(self, problem: Problem) -> BaseException | None:
        """Errors, as in django-import-export: a crash, and a ``ForeignKeyWidget``'s unknown value."""
        if problem.message.code == "not_found":
            for relation in self.schema.relations.values():
                is_stock = not (isinstance(relation.declared, Link) or relation.level.many)
                if is_stock and relation.declared.column_name == problem.column:
                    model: Any = relation.level.model
                    return cast("Exception", model.DoesNotExist(str(problem.message)))
        return problem.crash

    def _call_hook(self, row: Row, one: RowResult) -> None:
        """A preview saves nothing, so it has no record to hand to the hook."""
        if self._applied.plan.context.preview or not self.calls_hook:
            return
        self.hooks.turn_to(row)
        try:
            with guarded():
                self.resource.after_import_row(row.data, one, **self.hooks.for_row(row.number))
        except Exception as error:
            if not self.lenient:
                raise
            self._fail(one, error, row)

    def _fail(self, one: RowResult, error: BaseException, row: Row) -> None:
        one.import_type = RowResult.IMPORT_TYPE_ERROR
        number = self.hooks.number(row.number)
        one.errors.append(self.resource.get_error_result_class()(error, row=row.data, number=number))

    def _describe(self, action: Action, one: RowResult) -> None:
        model, level, before = self.schema.model, self.schema.level, action.stored or {}
        after = before
        if action.outcome in STORED:
            after = self._applied.current(level, self._applied.pk_of(level, action.record))
        step = self._steps.get(action.claims[0])
        instance = step.instance if step else None
        if instance is None and after:
            instance = instance_from(model, {n: None if isinstance(v, New) else v for n, v in after.items()})
            self._attach_related(instance)
        one.add_instance_info(instance)
        one.instance = instance if self.keeps_instances else None
        if before and not self.resource._meta.skip_diff:
            one.original = instance_from(model, before)
        if self.diffs and self.has_own_diff:
            diff = self.diff_class(
                self.resource, one.original or self.resource.init_instance(), not one.original
            )
            diff.compare_with(self.resource, instance)
            one.diff = list(diff.as_html())
        elif self.diffs and self.is_lazy:
            one.sides = self._sides(action, before, after)
        elif self.diffs:
            one.diff = _as_html(self.diff_class, self._sides(action, before, after))

    def _attach_related(self, instance: Model) -> None:
        """A ``__str__`` or a hook that follows a link then costs no query for each row."""
        for name, level in self.schema.level.links.items():
            pk = None if level.many or level.target else vars(instance).get(level.relation.attname)
            if (name, pk) not in self._related and pk is not None:
                values = self._applied.current(level, pk) | {level.entity.model._meta.pk.name: pk}
                self._related[name, pk] = instance_from(level.model, values)
            if pk is not None:
                level.relation.set_cached_value(instance, self._related[name, pk])

    def _sides(self, action: Action, before: Values, after: Values) -> Sides:
        old, new, members = dict(before), dict(after), self._applied.plan.members
        for name, level in self.schema.level.links.items():
            if level.many:
                had = sorted(members.of(level).get(action.record, ())) if before else []
                has = [pointer for pointer in had if pointer not in action.removed.get(name, ())]
                has += action.added.get(name, ())
            else:
                had, has = [before.get(name)], [after.get(name)]
            old[name], new[name] = (", ".join([self._name(name, one) for one in side]) for side in (had, has))
        data = rows_of(action)[0].data or {}
        return None if action.stored is None else self._texts(old, data), self._texts(new, data)

    def _texts(self, values: Values, data: Mapping[str, Any]) -> list[str]:
        """What is no field of the record is shown as the row gives it, and as no change."""
        given = [values.get(name) if name else to_cell(data.get(column)) for column, name in self.columns]
        return ["" if value is None else str(value) for value in given]

    def _validation_error(self, row: Row, action: Action) -> ValidationError:
        fields = {str(part.declared.column_name): part.name for part in self.schema.parts.values()}
        messages = defaultdict(list)
        for problem in action.problems:
            messages[fields.get(problem.column, problem.column or NON_FIELD_ERRORS)].append(
                str(problem.message)
            )
        for title in self._titles.get(row, ()):
            messages[NON_FIELD_ERRORS].append(msg("Held for review: %(title)s.", title=title))
        return ValidationError(dict(messages))
