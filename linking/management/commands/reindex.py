from typing import Any

from django.core.management.base import CommandParser

from linking import index
from linking.entities import registry
from linking.management import base
from linking.management.base import entity_named
from linking.messages import msg, nmsg, noop


class Command(base.Command):
    help = noop("Rebuild the key index, after a load that went round the triggers.")

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "models", nargs="*", metavar="MODEL", help=msg("Such as crm.Company. Default: all.")
        )
        parser.add_argument(
            "--check", action="store_true", help=msg("Only compare; exit 1 if the index is wrong.")
        )

    def reply(self, **options: Any) -> base.Reply:
        entities = [entity_named(label) for label in options["models"]] or list(registry.values())
        work = index.drift if options["check"] else index.rebuild
        counts = {e.model._meta.label: index.update(e, work) for e in entities if e.keys}
        text = "\n".join(
            nmsg("%(model)s: %(count)s wrong entry", "%(model)s: %(count)s wrong entries", count, model=label)
            if options["check"]
            else nmsg(
                "%(model)s: %(count)s record indexed",
                "%(model)s: %(count)s records indexed",
                count,
                model=label,
            )
            for label, count in counts.items()
        )
        if options["check"]:
            return base.Reply({"wrong": counts}, text, base.FAILED if any(counts.values()) else base.DONE)
        return base.Reply({"indexed": counts}, text)
