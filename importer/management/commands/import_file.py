from typing import Any

from django.core.management.base import CommandParser

from importer import options as choices
from importer.management.arguments import add_reading_arguments, read_options
from importer.management.terminal import progress_bar, stopping_on_sigterm
from importer.models import Run
from importer.runs import import_file, summary
from importer.runs.rejects import rejected_rows
from importer.writing import check_writable, write_table
from linking.errors import Refused
from linking.management import base
from linking.management.arguments import pairs

PLAIN = (
    "dry_run",
    "atomic",
    "on_existing",
    "on_duplicate",
    "sort",
    "blank",
    "scope",
    "phone_region",
)


class Command(base.Command):
    help = "Import files as one run, and link each row to the right records."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument

        def repeatable(flag: str, metavar: str, text: str) -> None:
            add(flag, action="append", default=[], metavar=metavar, help=f"{text} May be repeated.")

        add("resource", metavar="RESOURCE", help="A registered name, such as contacts, or a dotted path.")
        add(
            "files",
            nargs="+",
            metavar="FILE",
            help="CSV, TSV, XLSX, JSON or JSON Lines; - is standard input.",
        )
        add("--dry-run", action="store_true", help="Show what would happen, and store nothing.")
        add("--atomic", action="store_true", help="Store nothing if any row is held or rejected.")
        add(
            "--on-existing",
            choices=choices.ON_EXISTING,
            default="update",
            help="For a row whose record exists.",
        )
        repeatable(
            "--on-duplicate", "[FIELD=]POLICY", "merge, newest:COLUMN, priority:COLUMN=a,b, first or last."
        )
        repeatable("--sort", "COLUMN[:desc]", "The order in which first and last see the rows.")
        add(
            "--blank", choices=choices.BLANK, default="keep", help="What a blank cell does to a stored value."
        )
        repeatable("--empty", "WORD,...", "Read these as blank cells, such as N/A.")
        repeatable("--missing", "LINK=CHOICE", f"Where a link finds no record: {', '.join(choices.MISSING)}.")
        repeatable("--map", "COLUMN=FIELD", "Read a column as this field, or with no field ignore it.")
        add("--scope", help="The tenant's id, for scoped models.")
        add("--rejects", metavar="PATH", help="Write the rejected rows here, to mend and import again.")
        add_reading_arguments(parser)

    def reply(self, **options: Any) -> base.Reply:
        if options["rejects"]:
            check_writable(options["rejects"], options["files"])
        run = self.run(options)
        data = summary.summarise(run)
        try:
            if options["rejects"]:
                write_table(options["rejects"], *rejected_rows(run))
        finally:
            if run.dry_run:
                run.delete()
                data["run"] = None
        if run.error:
            self.stderr.write(run.error)
        return base.Reply(data, summary.as_text(data), status_of(run, choices.Options.load(run.options)))

    def run(self, options: dict[str, Any]) -> Run:
        try:
            with stopping_on_sigterm(), progress_bar() as progress:
                return import_file(
                    options["resource"],
                    *options["files"],
                    by=base.system_user(),
                    progress=progress,
                    missing=pairs(options["missing"], "LINK=CHOICE"),
                    map=pairs(options["map"], "COLUMN=FIELD"),
                    empty=[word for words in options["empty"] for word in words.split(",")],
                    reading=read_options(options),
                    **{name: options[name] for name in PLAIN},
                )
        except KeyboardInterrupt:
            raise Refused(
                "Interrupted. No chunk is half stored: run the same command again to finish."
            ) from None


def status_of(run: Run, options: choices.Options) -> int:
    if not (run.held or run.rejected):
        return base.DONE
    return base.FAILED if options.all_or_nothing else base.LEFT_FOR_A_PERSON
