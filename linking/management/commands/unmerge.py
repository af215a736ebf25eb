from typing import Any

from django.core.management.base import CommandParser

from linking import merging
from linking.management import base
from linking.management.base import add_by, add_dry_run, author
from linking.merging import wording
from linking.messages import msg, noop


class Command(base.Command):
    help = noop("Take a merge back, and first any later merge of the same records.")

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "merge", type=int, metavar="MERGE", help=msg("The number that merge_records printed.")
        )
        add_dry_run(parser)
        add_by(parser, msg("Who unmerges."))

    def reply(self, **options: Any) -> base.Reply:
        by, dry_run = author(options), options["dry_run"]
        report = merging.unmerge(options["merge"], by=by, dry_run=dry_run)
        merges = msg(", then").join(f" {number}" for number in report.merges).strip()
        title = (
            msg("Would undo merge %(merges)s:", merges=merges)
            if dry_run
            else msg("Undid merge %(merges)s:", merges=merges)
        )
        return base.Reply(
            wording.describe_unmerge(report),
            "\n".join([title, *wording.unmerge_lines(report)]),
            base.LEFT_FOR_A_PERSON if report.kept else base.DONE,
        )
