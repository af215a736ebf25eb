from typing import Any

from django.core.management.base import CommandParser

from linking import suggestions
from linking.management import base
from linking.management.base import add_by, add_model, author, entity_named
from linking.messages import msg, noop


class Command(base.Command):
    help = noop("Remember that two records are not duplicates, and keep the pair off the duplicates list.")

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        add_model(parser)
        parser.add_argument("records", metavar="PK", nargs=2)
        add_by(parser, msg("Who decides."))
        parser.add_argument("--withdraw", action="store_true", help=msg("Let the pair be suggested again."))

    def reply(self, **options: Any) -> base.Reply:
        entity = entity_named(options["model"])
        a, b = map(entity.parse_pk, options["records"])
        if options["withdraw"]:
            suggestions.withdraw_dismissal(entity.model, a, b)
            return base.Reply(
                {"records": [a, b], "dismissed": False},
                msg("%(one)s and %(other)s may be suggested again.", one=a, other=b),
            )
        suggestions.not_duplicates(entity.model, a, b, by=author(options))
        return base.Reply(
            {"records": [a, b], "dismissed": True},
            msg("%(one)s and %(other)s will not be suggested again.", one=a, other=b),
        )
