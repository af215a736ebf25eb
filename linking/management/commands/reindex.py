from typing import Any

from django.core.management.base import CommandParser

from linking import index
from linking.entities import registry
from linking.management import base
from linking.messages import msg, nmsg, noop


class Command(base.Command):
    help = noop("Rebuild the key index, after a load that went round the triggers.")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "models", nargs="*", metavar="MODEL", help=msg("Such as crm.Company. Default: all.")
        )
        base.add_switch(parser, "--check", msg("Only compare; exit 1 if the index is wrong."))

    def reply(self, **options: Any) -> base.Reply:
        entities = [base.entity_named(label) for label in options["models"]] or list(registry.values())
        work = index.drift if options["check"] else index.rebuild
        counts = {e.model._meta.label: index.update(e, work) for e in entities if e.keys}
        if options["check"]:
            text = "\n".join(map(_wrong, counts, counts.values()))
            return base.Reply({"wrong": counts}, text, base.FAILED if any(counts.values()) else base.DONE)
        return base.Reply({"indexed": counts}, "\n".join(map(_indexed, counts, counts.values())))


def _wrong(model: str, n: int) -> str:
    return nmsg("%(model)s: %(count)s wrong entry", "%(model)s: %(count)s wrong entries", n, model=model)


def _indexed(model: str, n: int) -> str:
    return nmsg("%(model)s: %(count)s record indexed", "%(model)s: %(count)s records indexed", n, model=model)
