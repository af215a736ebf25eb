from argparse import ArgumentTypeError
from datetime import timedelta
from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from importer.pruning import prune_imports
from linking.management import base
from linking.messages import msg, noop

MOST_DAYS = 36_500
TITLES = {
    "uploads": _("Uploaded files"),
    "journals": _("Journals of runs"),
    "notes": _("Lines of reports"),
    "previews": _("Previews and drafts"),
    "held_rows": _("Rows that a newer run holds too"),
    "snapshots": _("Journals of merges"),
    "questions": _("Details of closed questions"),
}


def days(text: str) -> timedelta:
    if not (text.isdecimal() and int(text) <= MOST_DAYS):
        raise ArgumentTypeError(
            msg("give a whole number of days from 0 to %(most_days)s", most_days=MOST_DAYS)
        )
    return timedelta(days=int(text))


class Command(base.Command):
    help = noop("Delete old uploads, journals and reports. Their runs and merges become final.")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--older-than", type=days, required=True, metavar="DAYS", help=msg("Such as 90."))
        base.add_switch(parser, "--dry-run", msg("Only say what would be deleted."))

    def reply(self, **options: Any) -> base.Reply:
        pruned = prune_imports(timezone.now() - options["older_than"], dry_run=options["dry_run"])
        counts = [
            f"  {title}: {count:,}" for name, title in TITLES.items() if (count := getattr(pruned, name))
        ]
        title = msg("Would delete:") if options["dry_run"] else msg("Deleted:")
        lines = [title, *counts] if counts else [msg("Nothing to delete.")]
        if pruned.unfinished:
            runs = ", ".join(map(str, pruned.unfinished))
            lines.append(msg("Unfinished runs stay until they are resumed or undone: %(runs)s.", runs=runs))
        return base.Reply(vars(pruned) | {"dry_run": options["dry_run"]}, "\n".join(lines))
