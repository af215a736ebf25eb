from typing import Any

from django.core.management.base import CommandParser

from linking import merging, review
from linking.management import base
from linking.management.base import add_by, add_dry_run, add_model, author, entity_named, pairs
from linking.merging import wording
from linking.messages import msg, noop
from linking.review.wording import released_lines
from linking.suggestions.decisions import overruled
from linking.survivorship import Policies


class Command(base.Command):
    help = noop("Merge duplicates into one record, with everything that points at them.")

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        add_model(parser)
        parser.add_argument("survivor", metavar="SURVIVOR", help=msg("The id of the record that stays."))
        parser.add_argument("losers", metavar="LOSER", nargs="+", help=msg("The ids of those that go."))
        base.add_repeated(parser, "--take", "FIELD=PK", msg("Take this field's value from this record."))
        base.add_repeated(
            parser, "--drop", "ROW", msg("Delete this clashing related row, named as in the plan.")
        )
        base.add_policies(parser)
        add_dry_run(parser, msg("Only print the plan."))
        add_by(parser, msg("Who merges."))

    def reply(self, **options: Any) -> base.Reply:
        entity, survivor, losers = entity_named(options["model"]), options["survivor"], options["losers"]
        records = entity.model, survivor, losers
        choices: dict[str, Any] = {
            "takes": pairs(options["take"], "FIELD=PK"),
            "policies": Policies.parse(options["on_duplicate"], options["sort"]),
            "drops": options["drop"],
        }
        warnings = list(map(str, overruled(entity, map(entity.parse_pk, [survivor, *losers]))))
        if options["dry_run"]:
            return _reply(merging.plan_merge(*records, **choices), warnings, None, review.Released())
        plans: list[merging.MergePlan] = []
        done = merging.merge(*records, **choices, by=author(options), approve=plans.append)
        return _reply(plans[-1], warnings, done.pk, done.released)


def _reply(
    plan: merging.MergePlan, warnings: list[str], merge: int | None, released: review.Released
) -> base.Reply:
    losers, survivor = f"{plan.entity.model._meta.label} {', '.join(map(str, plan.losers))}", plan.survivor
    title = (
        msg(
            "Merged %(losers)s into %(survivor)s. To take it back: unmerge %(merge)s",
            losers=losers,
            survivor=survivor,
            merge=merge,
        )
        if merge
        else msg("The plan to merge %(losers)s into %(survivor)s:", losers=losers, survivor=survivor)
    )
    return base.Reply(
        {"merge": merge, **wording.describe_plan(plan), "warnings": warnings, "released": vars(released)},
        "\n".join([*warnings, title, *wording.plan_lines(plan), *released_lines(released)]),
        base.LEFT_FOR_A_PERSON if plan.obstacles else base.DONE,
    )
