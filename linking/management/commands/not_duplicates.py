from typing import Any

from django.core.management.base import CommandParser

from linking import suggestions
from linking.management import base
from linking.management.base import add_model, entity_named


class Command(base.Command):
    help = "Remember that two records are not duplicates, and keep the pair off the duplicates list."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        add_model(parser)
        parser.add_argument("records", metavar="PK", nargs=2)
        parser.add_argument("--by", default="", help="Who decided.")
        parser.add_argument("--withdraw", action="store_true", help="Let the pair be suggested again.")

    def reply(self, **options: Any) -> base.Reply:
        entity = entity_named(options["model"])
        a, b = map(entity.parse_pk, options["records"])
        if options["withdraw"]:
            suggestions.withdraw_dismissal(entity.model, a, b)
            return base.Reply({"records": [a, b], "dismissed": False}, f"{a} and {b} may be suggested again.")
        suggestions.not_duplicates(entity.model, a, b, by=options["by"])
        return base.Reply({"records": [a, b], "dismissed": True}, f"{a} and {b} will not be suggested again.")
