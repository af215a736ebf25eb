from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandParser

from linking import db, suggestions
from linking.entities import Entity
from linking.management import base
from linking.management.base import add_model, entity_named
from linking.messages import msg, nmsg, noop
from linking.models import StoredSuggestion
from linking.reasons import in_words
from linking.suggestions.stored import group_numbers, read_groups
from linking.words import one_line


class Command(base.Command):
    help = noop(
        "List the pairs or groups of records that may be duplicates, best first. It changes no record."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        add_model(parser)
        parser.add_argument(
            "--min-score",
            type=float,
            default=suggestions.MIN_SCORE,
            help=msg("From 0 to 1 (default: %(default)s)."),
        )
        parser.add_argument("--groups", action="store_true", help=msg("List groups, with each record once."))
        only_one = parser.add_mutually_exclusive_group()
        only_one.add_argument(
            "--scope", help=msg("Scan only this scope. By default each is scanned by itself.")
        )
        only_one.add_argument(
            "--store", action="store_true", help=msg("Also replace the list that the admin shows.")
        )

    def reply(self, **options: Any) -> base.Reply:
        entity, min_score, groups = entity_named(options["model"]), options["min_score"], options["groups"]
        found: Sequence[suggestions.Suggestion | StoredSuggestion]
        if options["store"]:
            suggestions.refresh(entity.model, min_score=min_score)
            pairs = suggestions.stored_duplicates(entity.model)
            found = list(read_groups(pairs, group_numbers(pairs)).values() if groups else pairs)
        else:
            found = suggestions.find_duplicates(
                entity.model, min_score=min_score, scope=options["scope"], groups=groups
            )
        data = [{"records": one.records, "score": one.score, "reasons": one.reasons} for one in found]
        return base.Reply(data, "" if options["json"] else _text(entity, data, "group" if groups else "pair"))


def _text(entity: Entity, found: list[dict[str, Any]], noun: str) -> str:
    records = db.having(db.rows_of(entity.model), "pk", {pk for one in found for pk in one["records"]})
    names = {record.pk: one_line(str(record)) for record in records.iterator()}
    lines = []
    gone = msg("(deleted)")
    for one in found:
        lines.append(f"{one['score']:.2f}  {'; '.join(in_words(one['reasons']))}")
        lines += [f"      {pk}  {names.get(pk, gone)}" for pk in one["records"]]
    pairs = nmsg("%(count)s likely pair of duplicates.", "%(count)s likely pairs of duplicates.", len(found))
    groups = nmsg(
        "%(count)s likely group of duplicates.", "%(count)s likely groups of duplicates.", len(found)
    )
    return "\n".join([*lines, groups if noun == "group" else pairs])
