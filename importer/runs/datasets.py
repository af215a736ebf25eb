"""``import_data``: a dataset through the pipeline, under django-import-export's transaction rules."""

import logging
from contextlib import ExitStack, nullcontext
from dataclasses import fields
from pathlib import PurePath
from typing import Any

from django.conf import global_settings, settings
from django.db import transaction
from import_export import exceptions
from import_export.results import Result, RowResult
from tablib import Dataset

from importer.compat.base import BaseResource
from importer.compat.errors import guarded
from importer.compat.results import Results
from importer.declarations import IdFieldError, schema_of
from importer.exports import Export
from importer.models import Run, Source
from importer.options import Options
from importer.reading import ReadOptions, Table
from importer.reading.cells import marked, unguard
from importer.reading.totals import rejecting_totals
from importer.runs import execution, inputs, pipeline, rejects
from importer.runs.arguments import Caller
from importer.runs.job import Job
from importer.runs.report import Report
from importer.runs.starting import create_run
from linking import db, jobs, lock
from linking.garbage import collecting_rarely
from linking.history import auditing

logger = logging.getLogger("importer")

OPTIONS = {field.name for field in fields(Options)} - {"dry_run", "atomic"}


def import_dataset(
    resource: BaseResource,
    dataset: Dataset,
    *,
    dry_run: bool,
    raise_errors: bool,
    use_transactions: bool,
    collect_failed_rows: bool,
    rollback_on_validation_errors: bool,
    arguments: dict[str, Any],
) -> Result:
    """A dry run writes and rolls back, as django-import-export's does, so all hooks run."""
    try:
        schema_of(resource)
    except IdFieldError as error:
        result = resource.get_result_class()()
        result.run = None
        resource.handle_import_error(result, error, raise_errors)
        return result
    options = _options(arguments)
    in_transaction, is_nested = use_transactions or dry_run, db.is_in_transaction()
    with ExitStack() as stack, lock.read_committed() if in_transaction else nullcontext():
        name = arguments.get("file_name") or dataset.title or "dataset"
        by, access = str(arguments.get("user") or ""), Caller.describe(arguments)
        run = create_run(resource, options, [name], by=by, access=access)
        jobs.claim(run)
        stack.enter_context(execution.announcing(run))
        stack.enter_context(auditing.acting(by))
        job = Job(run, resource, options)
        job.hooks.arguments |= arguments | {"dry_run": dry_run, "using_transactions": in_transaction}
        job.reports = True
        results = Results(
            job.hooks, raise_errors=raise_errors, collect_failed=collect_failed_rows, lenient=True
        )
        with jobs.noting_failure(run), collecting_rarely():
            result = _import(job, dataset, results, is_nested=is_nested)
        jobs.end(run, Run.State.FAILED if result.base_errors else Run.State.DONE)
        failed = result.has_errors() or (rollback_on_validation_errors and result.has_validation_errors())
        rolls_back = in_transaction and (dry_run or failed)
        if rolls_back:
            transaction.set_rollback(True, db.alias())
    if rolls_back and not dry_run and arguments.get("retain_instance_in_row_result"):
        _disown(result)
    result.run = None if rolls_back else db.rows_of(Run).get(pk=run.pk)
    if result.run and (left := result.run.held + result.run.rejected):
        # django-import-export's own command says nothing of invalid rows.
        logger.warning("Run %s has held or rejected %s of its rows. Its report has the causes.", run.pk, left)
    return result


def _options(arguments: dict[str, Any]) -> Options:
    given = {name: value for name, value in arguments.items() if name in OPTIONS}
    return Options(**{"reading": ReadOptions(date_order=_date_order_of_site()), **given})


def _date_order_of_site() -> str | None:
    """The stock widgets follow ``DATE_INPUT_FORMATS``, so a site that has set it has settled the order."""
    if list(settings.DATE_INPUT_FORMATS) == global_settings.DATE_INPUT_FORMATS:
        return None
    orders = {"%d": "dmy", "%m": "mdy"}
    return next((orders[text[:2]] for text in settings.DATE_INPUT_FORMATS if text[:2] in orders), None)


def _disown(result: Result) -> None:
    """django-import-export's admin would announce and log the rows that have been rolled back."""
    for row in result.rows:
        if row.is_new() or row.is_update():
            result.totals[row.import_type] -= 1
            row.import_type = RowResult.IMPORT_TYPE_SKIP
            result.increment_row_result_total(row)


def _import(job: Job, dataset: Dataset, results: Results, *, is_nested: bool) -> Result:
    resource, result = job.schema.resource, results.result
    try:
        with guarded() if job.hooks.has("before_import") else nullcontext():
            resource.before_import(dataset, **job.hooks.arguments)
            _add_dataset(job, dataset)
    except Exception as error:
        resource.handle_import_error(result, error, results.raise_errors)
        return result
    if results.collect_failed:
        result.add_dataset_headers(dataset.headers)
    execution.settle_questions(job)
    pipeline.prepare(job)
    pipeline.Pipeline(job, Report(job), results, is_nested=is_nested).run()
    execution.settle_questions(job)
    results.finish()
    try:
        with guarded() if job.hooks.has("after_import") else nullcontext():
            resource.after_import(dataset, result, **job.hooks.arguments)
    except exceptions.ImportError:
        raise
    except Exception as error:
        resource.handle_import_error(result, error, results.raise_errors)
    return result


def _add_dataset(job: Job, dataset: Dataset) -> None:
    """The header is row 1, as in a spreadsheet."""
    source = db.rows_of(Source).get(run=job.run)
    rows = _without_escapes(dataset, source.name)
    job.hooks.dataset = dataset
    table = Table.of(dataset.headers or [], enumerate(rows, 2), source.name)
    table = rejects.read_back(table if isinstance(dataset, Export) else rejecting_totals(table))
    job.hooks.numbers = [number - 1 for number, _, _ in table.rows()]
    is_whole = len(table.header) == dataset.width
    inputs.add_input(job, source, table, (lambda number: rows[number - 2]) if is_whole else None)


def _without_escapes(dataset: Dataset, name: str) -> list[list[Any]]:
    """tablib leaves on a CSV cell's guard, and a workbook's ``_x000D_`` for a carriage return.

    A dataset does not know its format, so both come off unless the file's name tells it.
    """
    suffix = PurePath(name).suffix.lower()
    if isinstance(dataset, Export) or suffix in (".json", ".yaml"):
        return [list(row) for row in dataset]

    def text(cell: str) -> str:
        if suffix in (".csv", ".tsv"):
            return unguard(marked(cell))
        return (cell if suffix in (".xlsx", ".xls", ".ods") else unguard(cell)).replace("_x000D_", "\r")

    return [[text(cell) if type(cell) is str else cell for cell in row] for row in dataset]
