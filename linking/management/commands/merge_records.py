from typing import Any

from django.core.management.base import CommandParser

from linking import merging, review
from linking.management import base
from linking.merging import wording
from linking.messages import msg, noop
from linking.review.wording import released_lines
from linking.suggestions.decisions import overruled
from linking.survivorship import Policies


class Command(base.Command):
    help = noop("Merge duplicates into one record, with everything that points at them.")

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_model(parser)
        parser.add_argument("survivor", metavar="SURVIVOR", help=msg("The id of the record that stays."))
        parser.add_argument("losers", metavar="LOSER", nargs="+", help=msg("The ids of those that go."))
        base.add_repeated(parser, "--take", "FIELD=PK", msg("Take this field's value from this record."))
        base.add_repeated(
            parser, "--drop", "ROW", msg("Delete this clashing related row, named as in the plan.")
        )
        base.add_policies(parser)
        base.add_switch(parser, "--dry-run", msg("Only print the plan."))
        base.add_by(parser, msg("Who merges."))

    def reply(self, **options: Any) -> base.Reply:
        entity, survivor, losers = base.entity_named(options["model"]), options["survivor"], options["losers"]
        records = entity.model, survivor, losers
        choices: dict[str, Any] = {
            "takes": base.pairs(options["take"], "FIELD=PK"),
            "policies": Policies.parse(options["on_duplicate"], options["sort"]),
            "drops": options["drop"],
        }
        warnings = list(map(str, overruled(entity, map(entity.parse_pk, [survivor, *losers]))))
        number, released = None, review.Released()
        if options["dry_run"]:
            plan = merging.plan_merge(*records, **choices)
        else:
            plans: list[merging.MergePlan] = []
            done = merging.merge(*records, **choices, by=base.author(options), approve=plans.append)
            plan, number, released = plans[-1], done.pk, done.released
        losers = f"{entity.model._meta.label} {', '.join(map(str, plan.losers))}"
        would = noop("The plan to merge %(losers)s into %(survivor)s:")
        did = noop("Merged %(losers)s into %(survivor)s. To take it back: unmerge %(merge)s")
        title = msg(did if number else would, losers=losers, survivor=plan.survivor, merge=number)
        return base.Reply(
            {
                "merge": number,
                **wording.describe_plan(plan),
                "warnings": warnings,
                "released": vars(released),
            },
            "\n".join([*warnings, title, *wording.plan_lines(plan), *released_lines(released)]),
            base.LEFT_FOR_A_PERSON if plan.obstacles else base.DONE,
        )
