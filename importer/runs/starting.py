"""Creating a run."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import IO, Any, cast

from django.db import transaction

from importer.models import Run, Source
from importer.options import Options
from importer.pipeline.job import Job
from importer.pipeline.surveying.survey import Progress
from importer.reading.cells import storable
from importer.registry import name_of, resource_named
from importer.resources import LinkedResource
from importer.runs import arguments
from importer.runs.execution import execute
from importer.runs.inputs import open_file
from linking import db

File = str | os.PathLike[str] | IO[bytes]


def import_file(
    resource: str | type[LinkedResource] | LinkedResource,
    *files: File,
    by: str = "",
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Import files as one run, as the command of that name does, and return the run::

        run = importer.import_file("contacts", "leads.csv", on_existing="fill")
        print(run.created, run.held, run.rejected)

    ``options`` are those of ``Options``. Raises ``linking.Refused`` if the files cannot be imported.
    """
    resource = resource_named(resource) if isinstance(resource, str) else resource
    instance = cast("LinkedResource", resource() if isinstance(resource, type) else resource)
    chosen = Options(**options)
    with ExitStack() as stack:
        tables = [stack.enter_context(open_file(instance, chosen, file)) for file in files]
        run = create_run(instance, chosen, [table.name for table in tables], by=by)
        execute(run, instance, tables, progress)
    return run


def create_run(
    resource: LinkedResource,
    options: Options,
    names: Sequence[str],
    *,
    by: str = "",
    access: Mapping[str, Any] | None = None,
    state: str = Run.State.QUEUED,
) -> Run:
    """A run with a source for each file name. Options that do not fit the resource are refused first."""
    run = Run(
        resource=name_of(type(resource)),
        arguments=arguments.dump(resource.arguments),
        options=options.dump(),
        access=dict(access or {}),
        started_by=by,
        state=state,
    )
    job = Job(run, resource, options)
    run.entity = job.schema.entity.label
    run.scope = max(ledger.keys.scope for ledger in job.ledgers.values())
    for ledger in job.ledgers.values():
        ledger.keys.check_scope()
    run.links = {name: {"created": 0, "matched": 0} for name in job.schema.relations}
    with transaction.atomic(db.alias()):
        run.save(using=db.alias())
        db.rows_of(Source).bulk_create(
            Source(run=run, position=n, name=storable(name)) for n, name in enumerate(names)
        )
    return run
