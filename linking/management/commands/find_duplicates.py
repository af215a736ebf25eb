from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandParser

from linking import db, suggestions
from linking.entities import Entity
from linking.management import base
from linking.messages import msg, nmsg, noop
from linking.models import StoredSuggestion
from linking.reasons import in_words
from linking.review.wording import differences
from linking.suggestions.stored import group_numbers, read_groups
from linking.words import one_line


class Command(base.Command):
    help = noop(
        "List the pairs or groups of records that may be duplicates, best first. It changes no record."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_model(parser)
        text = msg("From 0 to 1 (default: %(default)s).")
        parser.add_argument("--min-score", type=float, default=suggestions.MIN_SCORE, help=text)
        base.add_switch(parser, "--groups", msg("List groups, with each record once."))
        either = parser.add_mutually_exclusive_group().add_argument
        either("--scope", help=msg("Scan only this scope. By default each is scanned by itself."))
        either("--store", action="store_true", help=msg("Also replace the list that the admin shows."))

    def reply(self, **options: Any) -> base.Reply:
        entity = base.entity_named(options["model"])
        min_score, scope, groups = options["min_score"], options["scope"], options["groups"]
        found: Sequence[suggestions.Suggestion | StoredSuggestion]
        if options["store"]:
            suggestions.refresh(entity.model, min_score=min_score)
            pairs = suggestions.stored_duplicates(entity.model)
            found = list(read_groups(pairs, group_numbers(pairs)).values() if groups else pairs)
        else:
            found = suggestions.find_duplicates(entity.model, min_score=min_score, scope=scope, groups=groups)
        data = [{"records": one.records, "score": one.score, "reasons": one.reasons} for one in found]
        return base.Reply(data, "" if options["json"] else _text(entity, data, groups))


def _text(entity: Entity, found: list[dict[str, Any]], is_grouped: bool) -> str:
    records = db.filter_in(db.rows_of(entity.model), "pk", {pk for one in found for pk in one["records"]})
    stored = {record.pk: record for record in records.iterator()}
    lines, gone = [], msg("(deleted)")
    for one in found:
        lines.append(f"{one['score']:.2f}  {'; '.join(in_words(one['reasons'], entity.model))}")
        details = differences(entity, [stored[pk] for pk in one["records"] if pk in stored])
        for pk in one["records"]:
            name = one_line(str(stored.get(pk, gone)))
            lines.append("  ".join([f"      {pk}", name, *details.get(str(pk), ())]))
    pairs = nmsg("%(count)s likely pair of duplicates.", "%(count)s likely pairs of duplicates.", len(found))
    groups = nmsg(
        "%(count)s likely group of duplicates.", "%(count)s likely groups of duplicates.", len(found)
    )
    return "\n".join([*lines, groups if is_grouped else pairs])
