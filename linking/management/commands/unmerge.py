from typing import Any

from django.core.management.base import CommandParser

from linking import merging
from linking.management import base
from linking.merging import wording
from linking.messages import msg, noop


class Command(base.Command):
    help = noop("Take a merge back, and first any later merge of the same records.")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "merge", type=int, metavar="MERGE", help=msg("The number that merge_records printed.")
        )
        base.add_dry_run(parser)
        base.add_by(parser, msg("Who unmerges."))

    def reply(self, **options: Any) -> base.Reply:
        by, dry_run = base.author(options), options["dry_run"]
        report = merging.unmerge(options["merge"], by=by, dry_run=dry_run)
        merges = msg(", then").join(f" {number}" for number in report.merges).strip()
        title = noop("Would undo merge %(merges)s:") if dry_run else noop("Undid merge %(merges)s:")
        text = "\n".join([msg(title, merges=merges), *wording.unmerge_lines(report)])
        status = base.LEFT_FOR_A_PERSON if report.kept else base.DONE
        return base.Reply(wording.describe_unmerge(report), text, status)
