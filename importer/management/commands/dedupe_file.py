from dataclasses import fields
from typing import Any

from django.core.management.base import CommandParser
from django.utils.translation import gettext_lazy as _

from importer.dedupe import Settings, dedupe_file
from importer.dedupe.results import summary
from importer.management.arguments import add_reading_arguments
from linking.management import base
from linking.messages import msg, noop
from linking.normalise import NAMES
from linking.survivorship import POLICIES

_LISTS = {
    "--key": (
        "COLUMN,…",
        _("The columns that make rows the same; A|B falls back on B. Default: whole rows."),
    ),
    "--rules": ("RULE,…", _("How cells are compared (default: text): %(rules)s.")),
    "--normalise": ("COLUMN=RULE", _("One column's own rules.")),
    "--on-duplicate": ("[FIELD=]POLICY", _("What survives (default: merge): %(policies)s.")),
    "--sort": ("COLUMN[:desc]", _("The order for first and last.")),
    "--empty": ("WORD,…", _("Words that count as blank, such as N/A.")),
}
_SWITCHES = {
    "--flag": _("Keep every row, and add the columns duplicate_group and is_duplicate."),
    "--explain": _("Count by whole row, raw key and normalised key, then by each rule alone."),
    "--raw": _("Write CSV cells without the guard against spreadsheet formulas."),
}
_PATHS = {
    "--output": (
        "PATH",
        _("Write the result as .csv, .tsv, .xlsx, .json or .jsonl, if no conflict is open."),
    ),
    "--reports": ("DIR", _("Write the conflicts, provenance, unmerged rows and settings.")),
    "--decisions": ("PATH", _("A conflicts report, with take or separate in its column decision.")),
    "--repeat": ("PATH", _("An earlier job's settings.json. Other options outrank it.")),
}


class Command(base.Command):
    help = noop("Find, explain and consolidate the duplicate rows of files. Needs no database.")
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "files", nargs="+", metavar="FILE", help=msg("CSV, a workbook or JSON; - is standard input.")
        )
        names = {"rules": ", ".join(NAMES), "policies": "; ".join(POLICIES)}
        for name, (metavar, text) in _LISTS.items():
            parser.add_argument(name, action="append", metavar=metavar, help=text % names)
        for name, text in _SWITCHES.items():
            parser.add_argument(name, action="store_true", default=None, help=str(text))
        for name, (metavar, text) in _PATHS.items():
            parser.add_argument(name, metavar=metavar, help=str(text))
        add_reading_arguments(parser)

    def reply(self, **options: Any) -> base.Reply:
        names = ["output", "reports", "decisions", "repeat", "explain", *(f.name for f in fields(Settings))]
        result = dedupe_file(*options["files"], **{name: options[name] for name in names if name in options})
        status = base.LEFT_FOR_A_PERSON if result.open_conflicts or result.rejected else base.DONE
        if options["json"]:  # only one form is built, as each lists every group
            return base.Reply(result.as_json(), "", status)
        return base.Reply(None, summary(result), status)
