"""An upload's way to a run: it is sampled, previewed and confirmed. Workers do the reading."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from django.core.files import File
from django.db import transaction
from django.db.models import QuerySet

from importer.compat.base import BaseResource
from importer.models import OUTCOMES, Draft, Note, Run, Source
from importer.options import Options
from importer.reading import ReadOptions, Table, limits
from importer.runs import inputs, mappings
from importer.runs.arguments import resource_of
from importer.runs.starting import create_run
from linking import db, jobs, lock, messages, review
from linking.errors import Refused
from linking.messages import msg
from linking.models import Question
from linking.resolving.problems import TOO_MANY
from linking.sealing import SecretDict
from linking.words import shorten, storable

State = Run.State

ROWS_SAMPLED = 200
VALUES_SHOWN = 3
LONGEST_VALUE = 80
SHAPING = ("sheet", "header_row", "delimiter", "quotes", "encoding")  # these decide what the columns are


def start(
    resource: BaseResource, files: "Sequence[File[bytes]]", scope: Any, by: str, access: Mapping[str, Any]
) -> Run:
    """Store the files, and return their preview, which waits to be sampled."""
    for file in files:
        limits.check("MAX_FILE_SIZE", file.size)
    with transaction.atomic(db.alias()):
        options, names = Options(dry_run=True, scope=scope), [file.name or "upload" for file in files]
        run = create_run(resource, options, names, by=by, access=access)
        db.rows_of(Draft).create(preview=run)
        for source, file in zip(db.rows_of(Source).filter(run=run), files, strict=True):
            source.upload.save("upload", file)
    return run


def _with_same_files(run: Run, options: Options) -> Run:
    """A new run of the same resource and person, which shares the uploads."""
    sources = list(db.rows_of(Source).filter(run=run))
    names = [source.name for source in sources]
    new = create_run(resource_of(run), options, names, by=run.started_by, access=run.access)
    for source in sources:
        db.rows_of(Source).filter(run=new, position=source.position).update(upload=source.upload.name)
    return new


def may_reopen(run: Run) -> bool:
    has_file = db.rows_of(Source).filter(run=run).exclude(upload="").exists()
    return run.state in (State.FAILED, State.STOPPED) and not (run.dry_run or run.pruned_at) and has_file


def reopen(run: Run) -> Run:
    """A new draft with the file and the options of a run that did not finish. That run stays as it is."""
    options = replace(
        Options.load(run.options, run.scope), dry_run=True, map={}, max_retire=Options.max_retire
    )
    with transaction.atomic(db.alias()):
        again = _with_same_files(run, options)
        db.rows_of(Draft).create(preview=again, by_header={})
    return again


def needs_sample(run: Run) -> bool:
    return db.rows_of(Draft).filter(preview=run, sample__isnull=True).exists()


def take_sample(run: Run) -> None:
    """A worker's job, since opening a workbook or a JSON file reads all of it."""
    if not jobs.claim(run):
        return
    with jobs.Heartbeat(run), jobs.noting_failure(run):
        options = Options.load(run.options, run.scope)
        is_first = db.rows_of(Draft).filter(preview=run, by_header__isnull=True).exists()
        options, sample = _as_remembered(run, options) if is_first else (options, _read(run, options))
        jobs.check_still_ours(run)
        jobs.change(jobs.while_ours(run), options=options.dump())
        db.rows_of(Draft).filter(preview=run).update(sample=sample)
        jobs.end(run, State.DRAFT)


def _as_remembered(run: Run, options: Options) -> tuple[Options, dict[str, Any]]:
    """Prefer the sheet and header row that give a remembered header, and take its options."""
    outcomes: list[dict[str, Any] | Refused] = []

    def recalled(places: Iterable[dict[str, Any]]) -> Iterator[tuple[Options, dict[str, Any]]]:
        for place in places:
            reading = replace(options.reading, **place)
            try:
                outcomes.append(sample := _read(run, replace(options, reading=reading)))
            except Refused as error:
                outcomes.append(error)
                continue
            if mapping := mappings.recall(run, sample["header"]):
                yield _carried_over(Options.load(mapping.options, run.scope), reading), sample

    places = mappings.places(run)
    if found := next(recalled([{}, *places]), None):
        return found
    first = outcomes[0]
    sheets = (
        messages.message_of(first).params.get("names", []) if isinstance(first, Refused) else first["sheets"]
    )
    if len(renamed := list(recalled(mappings.on_other_sheets(places, sheets)))) == 1:
        return renamed[0]  # between several, a person chooses
    if isinstance(first, Refused):
        raise first
    return options, first


def _carried_over(before: Options, reading: ReadOptions) -> Options:
    """What was said of the last file itself need not hold for this one."""
    reading = replace(before.reading, **{name: getattr(reading, name) for name in (*SHAPING, "skip_last")})
    return replace(
        before, dry_run=True, map={}, set={}, snapshot=False, max_retire=Options.max_retire, reading=reading
    )


def _read(run: Run, options: Options) -> dict[str, Any]:
    sources = list(db.rows_of(Source).filter(run=run))
    with inputs.open_uploads(resource_of(run), options, sources) as (table, *others):
        for other in (other for other in others if not mappings.fits(table.header, other.header)):
            raise Refused(
                msg(
                    "%(name)s has other columns than %(other)s, or another order of them. Upload it by "
                    "itself.",
                    name=other.name,
                    other=table.name,
                )
            )
        return SecretDict(_sample(table)) if run.has_secrets else _sample(table)


def _sample(table: Table) -> dict[str, Any]:
    rows = [cells for _, cells, _ in islice(table.rows(), ROWS_SAMPLED)]
    columns = (dict.fromkeys(_short(row[at]) for row in rows) for at in range(len(table.header)))
    return {
        "header": [storable(cell) for cell in table.header],
        "values": [[value for value in column if value][:VALUES_SHOWN] for column in columns],
        "how": {name: messages.dump(text) for name, text in table.how.items()},
        "sheets": list(map(storable, table.sheets)),
        "titles": [_short(line) for line in table.titles[:VALUES_SHOWN]],
    }


def _short(cell: str) -> str:
    return storable(shorten(cell.strip(), LONGEST_VALUE))


def read_again(run: Run, options: Options, fields: Sequence[str], by_hand: Mapping[str, str]) -> None:
    """Queue a new sample. ``by_hand`` keeps a person's choices for the columns that it has too.

    Another encoding changes the columns' names and not their order, so then ``fields`` stay as they are.
    """
    before = Options.load(run.options).reading
    is_same = all(
        getattr(before, name) == getattr(options.reading, name) for name in SHAPING if name != "encoding"
    )
    _queue(
        run,
        replace(options, map={}),
        sample=None,
        fields=list(fields) if is_same else [],
        by_header=dict(by_hand),
    )


def preview(run: Run, options: Options, fields: Sequence[str], by_hand: Mapping[str, str]) -> None:
    """Queue a new preview. ``fields`` has a field, or "", for each column."""
    _queue(run, options, fields=list(fields), by_header=dict(by_hand))


@contextmanager
def previewing_again(run: Run) -> Iterator[None]:
    """Queue the same preview again, together with whatever the block changes."""
    with lock.writing(f"a change to the preview {run.pk}"), _idle(run):
        yield
        _queue(run, Options.load(run.options, run.scope))


def _queue(run: Run, options: Options, **changes: Any) -> None:
    if options.set and run.has_secrets:
        options = replace(options, set=SecretDict(options.set))
    with _idle(run) as draft:
        db.rows_of(Draft).filter(pk=draft.pk).update(preview=run, **changes)
        db.rows_of(Note).filter(run=run).delete()
        jobs.row_of(run).update(
            **dict.fromkeys((*OUTCOMES, "keyless", "retired", "restored"), 0),
            options=replace(options, dry_run=True).dump(),
            feed=options.feed or ("" if run.options.get("feed") else run.feed),
            state=State.QUEUED,
            worker=None,
            error="",
            cancel_requested=False,
            rolled_back=False,
            finished_at=None,
        )


def confirm(preview: Run, seen: str, *, allows_retiring: bool = False) -> tuple[Run, bool]:
    """The queued run, and whether this call made it. ``seen`` is the ``token`` of the preview on screen.

    ``allows_retiring`` lets it retire as many records as the preview would, and no more.
    """
    with transaction.atomic(db.alias()):
        draft = _locked(preview)
        if draft.confirmed:
            return draft.confirmed, False
        if preview.state != State.DONE or seen != token(preview):
            raise Refused(
                msg("The columns or options have changed since that preview. Look at this one first.")
            )
        if reason := obstacle(preview):
            raise Refused(reason)
        options = replace(Options.load(preview.options, preview.scope), dry_run=False)
        if large := large_retirement(preview):
            if not allows_retiring:
                raise Refused(large)
            options = replace(options, max_retire=large.params["count"])
        run = _with_same_files(preview, options)
        db.rows_of(Source).filter(run=preview).update(upload="")
        db.rows_of(Note).filter(run=preview).delete()
        db.rows_of(Draft).filter(pk=draft.pk).update(confirmed=run, sample=None, fields=[])
        if draft.sample:
            mappings.remember(run, draft.sample["header"], draft.fields)
    return run, True


def obstacle(preview: Run) -> str:
    """Why confirming this preview would store nothing, or "" if it may be confirmed."""
    if not preview.rows:
        return msg("The file has no rows. Check the sheet and the header row, or upload another file.")
    if preview.rejected == preview.rows and not preview.retired:
        return msg("Every row would be rejected. Change the columns or options, or mend the file.")
    if (preview.held or preview.rejected) and Options.load(preview.options).all_or_nothing:
        return msg(
            "With these options nothing is stored unless every row can be. Change them, or mend the file."
        )
    return ""


def large_retirement(preview: Run) -> messages.Message | None:
    """What a run would be refused with, if the preview retires more than its options allow."""
    notes = db.rows_of(Note).filter(run=preview, kind=Note.Kind.KEPT, data__message__code=TOO_MANY().code)
    note = notes.first() if preview.options.get("snapshot") else None
    return messages.load(note.data["message"]) if note else None


def token(preview: Run) -> str:
    """Differs each time the preview is worked out."""
    return str(preview.worker)


def joins(preview: Run) -> QuerySet[Question]:
    """The look-alikes that were joined in this preview, as far as that still stands."""
    made = db.rows_of(Draft).filter(preview=preview).values_list("joins", flat=True).first() or []
    standing = review.standing_answers().filter(question__in=made).values("question")
    return db.rows_of(Question).filter(pk__in=standing).order_by("pk")


def discard(run: Run) -> None:
    """Delete the draft, and its file unless a run has that too. Its joins are withdrawn."""
    with lock.writing(f"discarding the preview {run.pk}") if joins(run) else nullcontext(), _idle(run):
        for question in joins(run).reverse():  # an earlier one would take later ones along
            review.withdraw(question.pk, by=run.started_by)
        uploads = [source.upload for source in db.rows_of(Source).filter(run=run)]
        jobs.row_of(run).delete()
        for upload in uploads:
            if not db.rows_of(Source).filter(upload=upload.name).exists():
                transaction.on_commit(partial(upload.delete, save=False), db.alias())


@contextmanager
def _idle(run: Run) -> Iterator[Draft]:
    with transaction.atomic(db.alias()):
        draft = _locked(run)
        if draft.confirmed:
            raise Refused(msg("This file has been confirmed already."))
        if run.state in Run.ACTIVE:
            raise Refused(msg("This file is being read. Wait for that, or cancel it."))
        yield draft


def _locked(preview: Run) -> Draft:
    draft: Draft | None = db.rows_of(Draft).select_for_update().filter(preview=preview).first()
    if draft is None:
        raise Refused(msg("This upload is gone. Upload the file again."))
    preview.refresh_from_db()
    return draft
