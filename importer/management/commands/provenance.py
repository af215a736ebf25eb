from typing import Any

from django.apps import apps
from django.core.management.base import CommandParser

from importer.provenance import provenance
from linking.errors import Refused
from linking.management import base
from linking.merging.plans import record_name
from linking.messages import msg, noop
from linking.values import dump, get_field


class Command(base.Command):
    help = noop("Say which run, file and row, or which merge, gave each field of a record its value.")

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_model(parser)
        parser.add_argument("pk", metavar="PK", help=msg("The record's id."))

    def reply(self, **options: Any) -> base.Reply:
        try:
            model = apps.get_model(options["model"])
        except (LookupError, ValueError) as error:
            raise Refused(
                msg("'%(model)s' is no model. Name one like crm.Company.", model=options["model"])
            ) from error
        origins = provenance(model, options["pk"])
        data, lines = [], []
        for origin in origins:
            field = get_field(model, origin.field)
            value = origin.value if field.is_relation else dump(field, origin.value)
            data.append(vars(origin) | {"value": value})
            lines.append(f"{origin.field}: {_in_words(field, origin.value)}\n    {origin}")
        return base.Reply(data, "\n".join(lines) or msg("All of its fields are blank."))


def _in_words(field: Any, value: Any) -> Any:
    if value is None or not field.is_relation:
        return value
    return record_name(field.related_model, value, field.target_field.name)
