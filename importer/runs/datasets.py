"""``import_data``: a dataset through the pipeline, under django-import-export's transaction rules."""

from contextlib import nullcontext
from dataclasses import fields
from typing import Any

from django.db import transaction
from import_export import exceptions
from import_export.results import Result
from tablib import Dataset

from importer.models import Run, Source
from importer.options import Options
from importer.pipeline import engine
from importer.pipeline.books import Books
from importer.pipeline.errors import guarded
from importer.pipeline.job import Job
from importer.reading import Table
from importer.resources import LinkedResource
from importer.results import Results
from importer.runs import control, execution, inputs
from importer.runs.starting import create_run
from linking import db, lock

OPTIONS = {field.name for field in fields(Options)} - {"dry_run", "atomic"}


def import_dataset(
    resource: LinkedResource,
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
    options = Options(**{name: value for name, value in arguments.items() if name in OPTIONS})
    in_transaction = use_transactions or dry_run
    with lock.read_committed() if in_transaction else nullcontext():
        name = arguments.get("file_name") or dataset.title or "dataset"
        run = create_run(resource, options, [name], by=str(arguments.get("user") or ""))
        control.claim(run)
        job = Job(run, resource, options)
        job.hooks.arguments |= arguments | {"dry_run": dry_run, "using_transactions": in_transaction}
        job.reports = True
        results = Results(job, raise_errors=raise_errors, collect_failed=collect_failed_rows, lenient=True)
        with execution.noting_failure(run):
            result = _import(job, dataset, results)
        execution.end(run, Run.State.FAILED if result.base_errors else Run.State.DONE)
        failed = result.has_errors() or (rollback_on_validation_errors and result.has_validation_errors())
        rolls_back = in_transaction and (dry_run or failed)
        if rolls_back:
            transaction.set_rollback(True, db.alias())
    result.run = None if rolls_back else db.rows_of(Run).get(pk=run.pk)
    return result


def _import(job: Job, dataset: Dataset, results: Results) -> Result:
    resource, result = job.schema.resource, results.result
    try:
        with guarded():
            resource.before_import(dataset, **job.hooks.arguments)
            _add_dataset(job, dataset)
    except Exception as error:
        resource.handle_import_error(result, error, results.raise_errors)
        return result
    if results.collect_failed:
        result.add_dataset_headers(dataset.headers)
    execution.settle_questions(job)
    engine.prepare(job)
    engine.process(job, Books(job), results)
    execution.settle_questions(job)
    results.finish()
    try:
        with guarded():
            resource.after_import(dataset, result, **job.hooks.arguments)
    except exceptions.ImportError:
        raise
    except Exception as error:
        resource.handle_import_error(result, error, results.raise_errors)
    return result


def _add_dataset(job: Job, dataset: Dataset) -> None:
    """The header is row 1, as in a spreadsheet."""
    source = db.rows_of(Source).get(run=job.run)
    table = Table.of(dataset.headers or [], enumerate(dataset, 2), source.name)
    inputs.add_input(job, source, table, lambda number: dataset[number - 2])
