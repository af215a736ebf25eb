from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from typing import Any

from django.core.management.base import CommandParser
from django.db import Error

from importer import options as choices
from importer.management.arguments import add_reading_arguments
from importer.management.terminal import Interrupts, progress_bar
from importer.models import Run
from importer.reading import ReadOptions
from importer.registry import resource_named
from importer.runs import control, create_run, execute, summary, wording
from importer.runs.rejects import command_for_rejects, rejected_rows
from importer.runs.starting import open_files
from importer.writing import check_writable, write_table
from linking import db
from linking.errors import Refused
from linking.failures import describe_error, is_interrupt
from linking.management import base
from linking.messages import msg, noop


class Command(base.Command):
    help = noop("Import files as one run, and link each row to the right records.")
    run: Run | None = None

    def add_arguments(self, parser: CommandParser) -> None:
        add, repeatable = parser.add_argument, partial(base.add_repeated, parser)
        switch = partial(base.add_switch, parser)

        def choice(flag: str, among: Sequence[str], default: str, text: str) -> None:
            add(flag, choices=among, default=default, help=text)

        add(
            "resource", metavar="RESOURCE", help=msg("A registered name, such as contacts, or a dotted path.")
        )
        text = msg("CSV, a workbook, JSON or JSON Lines; - is standard input.")
        add("files", nargs="+", metavar="FILE", help=text)
        switch("--dry-run", msg("Show what would happen, and store nothing."))
        switch("--atomic", msg("Store nothing if any row is held or rejected."))
        choice("--on-existing", choices.ON_EXISTING, "update", msg("For a row whose record exists."))
        choice("--on-new", choices.ON_NEW, "create", msg("For a row that has no record."))
        base.add_policies(parser)
        choice("--blank", choices.BLANK, "keep", msg("What a blank cell does to a stored value."))
        repeatable("--empty", "WORD,...", msg("Read these as blank cells, such as N/A."))
        text = msg("Where a link finds no record: %(missing)s.", missing=", ".join(choices.MISSING))
        repeatable("--missing", "LINK=CHOICE", text)
        repeatable("--map", "COLUMN=FIELD", msg("Read a column as this field, or with no field ignore it."))
        repeatable("--set", "COLUMN=VALUE", msg("Give every row this cell."))
        add("--feed", metavar="NAME", help=msg("The system that sends this file again and again."))
        add("--id", metavar="COLUMN", help=msg("The column with that system's own ids."))
        switch("--snapshot", msg("The file is complete: retire the records that it lacks."))
        text = msg("Refuse to retire more (default: 10%%).")
        add("--max-retire", default="10%", metavar="COUNT|SHARE", help=text)
        add("--scope", help=msg("The tenant, as the model's scope field stores it: usually its id."))
        add("--rejects", metavar="PATH", help=msg("Write the rejected rows here, to mend and import again."))
        switch("--round", msg("Round decimals to their field's places."), default=None)
        base.add_by(parser, msg("Who decides."))
        add_reading_arguments(parser)

    def reply(self, **options: Any) -> base.Reply:
        if options["rejects"]:
            check_writable(options["rejects"], options["files"])
        self.run, nested = None, db.is_in_transaction()
        with Interrupts() as interrupts:
            try:
                return self.report(self.load(options, interrupts), options)
            except (Exception, KeyboardInterrupt) as error:
                if self.run is None or nested:
                    raise
                stored = control.close_after(self.run, error)
                if not (isinstance(error, Refused | Error) or is_interrupt(error)):
                    error.add_note(stored)  # a bug in a hook keeps its traceback
                    raise
                raise base.failure(f"{describe_error(error)} {stored}") from error

    def load(self, options: dict[str, Any], interrupts: Interrupts) -> Run:
        resource, chosen = resource_named(options["resource"])(), chosen_in(options)
        with ExitStack() as stack:
            tables = open_files(stack, resource, chosen, options["files"], base.author(options))
            with interrupts.put_off():  # or a run that we do not know of could stay queued for ever
                self.run = create_run(resource, chosen, [t.name for t in tables], by=base.author(options))
            progress = stack.enter_context(progress_bar(interrupts.check))
            execute(self.run, resource, tables, progress, is_brief=True)
        return self.run

    def report(self, run: Run, options: dict[str, Any]) -> base.Reply:
        data, rejects = summary.summarise(run), options["rejects"]
        if rejects:
            write_table(rejects, *rejected_rows(run))
        if run.dry_run:
            run.delete()
            data["run"] = None
        if run.error:
            self.stderr.write(run.error_message)
        text = wording.as_text(data, rejects)
        # Where nothing was stored, the rejected rows alone would leave the others out.
        if rejects and run.rejected and not run.dry_run and status_of(run) != base.FAILED:
            command = command_for_rejects(options)
            text += "\n\n" + msg("Mend the rejected rows, and import them with: %(command)s", command=command)
        return base.Reply(data, text, status_of(run))


def chosen_in(options: dict[str, Any]) -> choices.Options:
    """The ``Options`` among the parsed arguments, which have the same names."""
    given: dict[str, Any] = {field.name: options.get(field.name) for field in fields(choices.Options)}
    given.update(
        missing=base.pairs(options["missing"], "LINK=CHOICE"),
        map=base.pairs(options["map"], "COLUMN=FIELD", at_last=True),
        set=base.pairs(options["set"], "COLUMN=VALUE"),
        empty=[word for words in options["empty"] for word in words.split(",")],
        reading=ReadOptions(**{field.name: options.get(field.name) for field in fields(ReadOptions)}),
    )
    return choices.Options(**given)


def status_of(run: Run) -> int:
    if not (run.held or run.rejected):
        return base.DONE
    return base.FAILED if choices.Options.load(run.options).all_or_nothing else base.LEFT_FOR_A_PERSON
