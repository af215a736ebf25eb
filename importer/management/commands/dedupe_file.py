from dataclasses import fields
from functools import partial
from typing import Any

from django.core.management.base import CommandParser

from importer.dedupe import Settings, dedupe_file
from importer.dedupe.results import summary
from importer.management.arguments import add_reading_arguments
from linking.management import base
from linking.messages import msg, noop
from linking.normalise import NAMES
from linking.survivorship import POLICIES


class Command(base.Command):
    help = noop("Find, explain and consolidate the duplicate rows of files. Needs no database.")
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        add, many = parser.add_argument, partial(parser.add_argument, action="append")
        switch = partial(base.add_switch, parser, default=None)  # so that --repeat may set it
        add("files", nargs="+", metavar="FILE", help=msg("CSV, a workbook or JSON; - is standard input."))
        text = msg("The columns that make rows the same; A|B falls back on B. Default: whole rows.")
        many("--key", metavar="COLUMN,…", help=text)
        text = msg("How cells are compared (default: text): %(rules)s.", rules=", ".join(NAMES))
        many("--rules", metavar="RULE,…", help=text)
        many("--normalise", metavar="COLUMN=RULE", help=msg("One column's own rules."))
        text = msg("What survives (default: merge): %(policies)s.", policies="; ".join(POLICIES))
        many("--on-duplicate", metavar="[FIELD=]POLICY", help=text)
        many("--sort", metavar="COLUMN[:desc]", help=msg("The order for first and last."))
        many("--empty", metavar="WORD,…", help=msg("Words that count as blank, such as N/A."))
        switch("--flag", msg("Keep every row, and add the columns duplicate_group and is_duplicate."))
        switch("--explain", msg("Count by whole row, raw key and normalised key, then by each rule alone."))
        switch("--raw", msg("Write CSV cells without the guard against spreadsheet formulas."))
        text = msg("Write the result as .csv, .tsv, .xlsx, .json or .jsonl, if no conflict is open.")
        add("--output", metavar="PATH", help=text)
        text = msg("Write the conflicts, provenance, unmerged rows and settings.")
        add("--reports", metavar="DIR", help=text)
        text = msg("A conflicts report, with take or separate in its column decision.")
        add("--decisions", metavar="PATH", help=text)
        add("--repeat", metavar="PATH", help=msg("An earlier job's settings.json. Other options outrank it."))
        add_reading_arguments(parser)

    def reply(self, **options: Any) -> base.Reply:
        names = ["output", "reports", "decisions", "repeat", "explain", *(f.name for f in fields(Settings))]
        result = dedupe_file(*options["files"], **{name: options[name] for name in names if name in options})
        status = base.LEFT_FOR_A_PERSON if result.open_conflicts or result.rejected else base.DONE
        if options["json"]:  # only one form is built, as each lists every group
            return base.Reply(result.as_json(), "", status)
        return base.Reply(None, summary(result), status)
