from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandParser

from linking import db, suggestions
from linking.entities import Entity
from linking.management import base
from linking.management.arguments import add_model, entity_named
from linking.models import StoredSuggestion
from linking.words import one_line, plural


class Command(base.Command):
    help = "List the pairs of records that may be duplicates, best first. It changes no record."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        add_model(parser)
        parser.add_argument(
            "--min-score",
            type=float,
            default=suggestions.MIN_SCORE,
            help="From 0 to 1 (default: %(default)s).",
        )
        only_one = parser.add_mutually_exclusive_group()
        only_one.add_argument("--scope", help="Scan only this scope. By default each is scanned by itself.")
        only_one.add_argument(
            "--store", action="store_true", help="Also replace the list that the admin shows."
        )

    def reply(self, **options: Any) -> base.Reply:
        entity, min_score = entity_named(options["model"]), options["min_score"]
        found: Sequence[suggestions.Suggestion | StoredSuggestion]
        if options["store"]:
            suggestions.refresh(entity.model, min_score=min_score)
            found = list(suggestions.stored_duplicates(entity.model))
        else:
            found = suggestions.find_duplicates(entity.model, min_score=min_score, scope=options["scope"])
        data = [{"records": one.records, "score": one.score, "reasons": one.reasons} for one in found]
        return base.Reply(data, "" if options["json"] else _text(entity, data))


def _text(entity: Entity, found: list[dict[str, Any]]) -> str:
    records = db.having(db.rows_of(entity.model), "pk", {pk for one in found for pk in one["records"]})
    names = {record.pk: one_line(str(record)) for record in records.iterator()}
    lines = []
    for one in found:
        lines.append(f"{one['score']:.2f}  {'; '.join(one['reasons'])}")
        lines += [f"      {pk}  {names.get(pk, '(deleted)')}" for pk in one["records"]]
    return "\n".join([*lines, f"{plural(len(found), 'likely pair')} of duplicates."])
