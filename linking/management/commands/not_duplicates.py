from typing import Any

from django.core.management.base import CommandParser

from linking import suggestions
from linking.management import base
from linking.messages import msg, noop


class Command(base.Command):
    help = noop("Remember that two records are not duplicates, and keep the pair off the duplicates list.")

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_model(parser)
        parser.add_argument("records", metavar="PK", nargs=2)
        base.add_by(parser, msg("Who decides."))
        base.add_switch(parser, "--withdraw", msg("Let the pair be suggested again."))

    def reply(self, **options: Any) -> base.Reply:
        entity = base.entity_named(options["model"])
        a, b = map(entity.parse_pk, options["records"])
        if options["withdraw"]:
            suggestions.withdraw_dismissal(entity.model, a, b)
            text = msg("%(one)s and %(other)s may be suggested again.", one=a, other=b)
        else:
            suggestions.not_duplicates(entity.model, a, b, by=base.author(options))
            text = msg("%(one)s and %(other)s will not be suggested again.", one=a, other=b)
        return base.Reply({"records": [a, b], "dismissed": not options["withdraw"]}, text)
