"""An upload's way to a run: it is sampled, previewed and confirmed. Workers do the reading."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from django.core.files import File
from django.db import transaction

from importer.models import OUTCOMES, Draft, Note, Run, Source
from importer.options import Options
from importer.reading import Table
from importer.reading.cells import storable
from importer.reading.limits import check_size
from importer.resources import LinkedResource
from importer.runs import inputs, mappings
from importer.runs.starting import create_run
from linking import db, jobs
from linking.errors import Refused
from linking.words import shorten

State = Run.State

ROWS_SAMPLED = 200
VALUES_SHOWN = 3
LONGEST_VALUE = 80


def start(
    resource: LinkedResource, file: "File[bytes]", scope: Any, by: str, access: Mapping[str, Any]
) -> Run:
    """Store the file, and return its preview, which waits to be sampled."""
    check_size(file.size)
    with transaction.atomic(db.alias()):
        options = Options(dry_run=True, scope=scope)
        run = create_run(resource, options, [file.name or "upload"], by=by, access=access)
        db.rows_of(Draft).create(preview=run)
        db.rows_of(Source).get(run=run).upload.save("upload", file)
    return run


def needs_sample(run: Run) -> bool:
    return db.rows_of(Draft).filter(preview=run, sample__isnull=True).exists()


def take_sample(run: Run) -> None:
    """A worker's job, since opening a workbook or a JSON file reads all of it."""
    if not jobs.claim(run):
        return
    with jobs.Heartbeat(run), jobs.noting_failure(run):
        options, sources = Options.load(run.options, run.scope), list(db.rows_of(Source).filter(run=run))
        with inputs.open_uploads(inputs.resource_of(run), options, sources) as (table,):
            sample = _sample(table)
        jobs.check_still_ours(run)
        db.rows_of(Draft).filter(preview=run).update(sample=sample)
        jobs.end(run, State.DRAFT)


def _sample(table: Table) -> dict[str, Any]:
    rows = [cells for _, cells, _ in islice(table.rows(), ROWS_SAMPLED)]
    columns = (dict.fromkeys(_short(row[at]) for row in rows) for at in range(len(table.header)))
    return {
        "header": [storable(cell) for cell in table.header],
        "values": [[value for value in column if value][:VALUES_SHOWN] for column in columns],
        "how": {name: storable(text) for name, text in table.how.items()},
        "titles": [_short(line) for line in table.titles[:VALUES_SHOWN]],
    }


def _short(cell: str) -> str:
    return storable(shorten(cell.strip(), LONGEST_VALUE))


def read_again(run: Run, options: Options) -> None:
    """Queue a new sample. The header may differ, so the chosen columns are forgotten."""
    _queue(run, replace(options, map={}), sample=None, fields=[])


def preview(run: Run, options: Options, fields: Sequence[str]) -> None:
    """Queue a new preview. ``fields`` has a field, or "", for each column."""
    _queue(run, options, fields=list(fields))


def _queue(run: Run, options: Options, **changes: Any) -> None:
    with _idle(run) as draft:
        db.rows_of(Draft).filter(pk=draft.pk).update(**changes)
        db.rows_of(Note).filter(run=run).delete()
        jobs.row_of(run).update(
            **dict.fromkeys((*OUTCOMES, "keyless"), 0),
            options=replace(options, dry_run=True).dump(),
            state=State.QUEUED,
            worker=None,
            error="",
            cancel_requested=False,
            rolled_back=False,
            finished_at=None,
        )


def confirm(preview: Run, seen: str) -> tuple[Run, bool]:
    """The queued run, and whether this call made it. ``seen`` is the ``token`` of the preview on screen."""
    with transaction.atomic(db.alias()):
        draft = _locked(preview)
        if draft.confirmed:
            return draft.confirmed, False
        if preview.state != State.DONE or seen != token(preview):
            raise Refused("The columns or options have changed since that preview. Look at this one first.")
        source = db.rows_of(Source).get(run=preview)
        options = replace(Options.load(preview.options, preview.scope), dry_run=False)
        resource = inputs.resource_of(preview)
        run = create_run(resource, options, [source.name], by=preview.started_by, access=preview.access)
        db.rows_of(Source).filter(run=run).update(upload=source.upload.name)
        db.rows_of(Source).filter(run=preview).update(upload="")
        db.rows_of(Note).filter(run=preview).delete()
        db.rows_of(Draft).filter(pk=draft.pk).update(confirmed=run, sample=None, fields=[])
        if draft.sample:
            mappings.remember(run, draft.sample["header"], draft.fields)
    return run, True


def token(preview: Run) -> str:
    """Differs each time the preview is worked out."""
    return str(preview.worker)


def discard(run: Run) -> None:
    """Delete the draft and its file."""
    with _idle(run):
        upload = db.rows_of(Source).get(run=run).upload
        jobs.row_of(run).delete()
        transaction.on_commit(lambda: upload.delete(save=False), db.alias())


@contextmanager
def _idle(run: Run) -> Iterator[Draft]:
    with transaction.atomic(db.alias()):
        draft = _locked(run)
        if draft.confirmed:
            raise Refused("This file has been confirmed already.")
        if run.state in Run.ACTIVE:
            raise Refused("This file is being read. Wait for that, or cancel it.")
        yield draft


def _locked(preview: Run) -> Draft:
    draft: Draft | None = db.rows_of(Draft).select_for_update().filter(preview=preview).first()
    if draft is None:
        raise Refused("This upload is gone. Upload the file again.")
    preview.refresh_from_db()
    return draft
