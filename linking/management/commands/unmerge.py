import getpass
from typing import Any

from django.core.management.base import CommandParser

from linking import merging
from linking.management import base
from linking.merging import wording


class Command(base.Command):
    help = "Take a merge back, and first any later merge of the same records."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("merge", type=int, metavar="MERGE", help="The number that merge_records printed.")
        parser.add_argument("--dry-run", action="store_true", help="Only say what would happen.")
        parser.add_argument("--by", metavar="NAME", help="Who unmerges. Default: the system user.")

    def reply(self, **options: Any) -> base.Reply:
        by, dry_run = options["by"] or getpass.getuser(), options["dry_run"]
        report = merging.unmerge(options["merge"], by=by, dry_run=dry_run)
        title = f"{'Would undo' if dry_run else 'Undid'} merge {', then '.join(map(str, report.merges))}:"
        return base.Reply(
            wording.describe_unmerge(report),
            "\n".join([title, *wording.unmerge_lines(report)]),
            base.LEFT_FOR_A_PERSON if report.kept else base.DONE,
        )
