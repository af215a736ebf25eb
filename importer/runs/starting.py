"""Creating a run."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, timedelta
from itertools import chain, count
from typing import IO, Any, cast

from django.db import transaction
from django.utils import timezone

from importer.compat.base import BaseResource
from importer.declarations import schema_of
from importer.models import Run, Source
from importer.models.runs import ZONE
from importer.options import Options
from importer.reading import Table
from importer.reading.cells import storable
from importer.registry import name_of, resource_named
from importer.runs import arguments
from importer.runs.execution import announcing, execute
from importer.runs.inputs import ROWS_NAME, open_file, table_of_dicts
from importer.runs.intake import Progress
from importer.runs.job import Job
from importer.runs.report import WAYS
from linking import db, jobs
from linking.sealing import SecretDict
from linking.spool import Spool

File = str | os.PathLike[str] | IO[bytes]


def import_file(
    resource: str | type[BaseResource] | BaseResource,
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
    instance, chosen = _instance(resource), Options(**options)
    with ExitStack() as stack:
        tables = open_files(stack, instance, chosen, files, by)
        run = create_run(instance, chosen, [table.name for table in tables], by=by)
        execute(run, instance, tables, progress)
    return run


def import_rows(
    resource: str | type[BaseResource] | BaseResource,
    rows: Iterable[Mapping[str, Any]],
    *,
    by: str = "",
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Like ``import_file``, for any iterable of dicts. It is read once, and may be of any length::

        run = importer.import_rows("contacts", [{"email": "jo@acme.example", "org": {"name": "Acme"}}])

    Numbers and dates are taken as they are. A nested dict gives dotted columns, such as ``org.name``.
    """
    instance, chosen = _instance(resource), Options(**options)
    with closing(Spool()) as spool:
        with _noting_refusal(instance, chosen, [ROWS_NAME], by):
            table = table_of_dicts(rows, spool)
        run = create_run(instance, chosen, [table.name], by=by)
        execute(run, instance, [table], progress)
    return run


def open_files(
    stack: ExitStack, resource: BaseResource, options: Options, files: Sequence[File], by: str
) -> list[Table]:
    """They stay open until ``stack`` closes."""
    names = [os.path.basename(str(getattr(file, "name", file))) for file in files]
    with _noting_refusal(resource, options, names, by):
        return [stack.enter_context(open_file(resource, options, file)) for file in files]


@contextmanager
def _noting_refusal(
    resource: BaseResource, options: Options, names: Sequence[str], by: str
) -> Iterator[None]:
    """A feed whose file is missing or unreadable leaves a failed run, so that someone notices."""
    try:
        yield
    except Exception as error:
        if (options.feed or getattr(resource._meta, "feed", None)) and not options.dry_run:
            run = create_run(resource, options, names, by=by)
            jobs.claim(run)
            with announcing(run), jobs.noting_failure(run):
                raise error
        raise


def _instance(resource: str | type[BaseResource] | BaseResource) -> BaseResource:
    resource = resource_named(resource) if isinstance(resource, str) else resource
    return cast("BaseResource", resource() if isinstance(resource, type) else resource)


def create_run(
    resource: BaseResource,
    options: Options,
    names: Sequence[str],
    *,
    by: str = "",
    access: Mapping[str, Any] | None = None,
    state: str = Run.State.QUEUED,
) -> Run:
    """A run with a source for each file name. Options that do not fit the resource are refused first."""
    schema = schema_of(resource)
    root, *links = schema.level.walk()
    run = Run(  # a job hands it to the site's hooks, which may read its scope
        resource=name_of(type(resource)),
        entity=schema.entity.label,
        scope=max(level.entity.scope_text(options.scope) for level in (*links, root)),
        arguments=arguments.dump(resource.arguments),
        options=options.dump(),
        access={ZONE: _active_zone(), **(access or {})},
        started_by=by,
        state=state,
    )
    job = Job(run, resource, options, schema)
    if options.set and job.schema.level.has_secrets:
        run.options["set"] = SecretDict(options.set)
    for keys in job.context.keysets.values():
        keys.check_scope()
    run.links = {path: dict.fromkeys(WAYS, 0) for path in job.schema.links}
    run.feed = job.feed.name if job.feed else ""
    with transaction.atomic(db.alias()):
        run.save(using=db.alias())
        db.rows_of(Source).bulk_create(
            Source(run=run, position=n, name=storable(name)) for n, name in enumerate(_distinct(names))
        )
    return run


def _distinct(names: Sequence[str]) -> list[str]:
    """Reports and questions name a row by its file, so a second ``a.csv`` becomes ``a (2).csv``."""
    taken: list[str] = []
    for name in names:
        stem, dot, suffixes = name.partition(".")
        ways = chain([name], (f"{stem} ({n}){dot}{suffixes}" for n in count(2)))
        taken.append(next(way for way in ways if way not in taken))
    return taken


def _active_zone() -> str | int:
    """As ``Run.local_time`` reads it."""
    now = datetime.now(timezone.get_current_timezone())
    return getattr(now.tzinfo, "key", None) or cast("timedelta", now.utcoffset()) // timedelta(minutes=1)
