from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandParser

from linking import messages, suggestions
from linking.errors import Misused
from linking.management import base
from linking.messages import grouped, msg, nmsg, noop, one_of
from linking.models import BatchGroup, MergeBatch
from linking.suggestions import batches
from linking.words import one_line


class Command(base.Command):
    help = noop("Plan to merge every group of duplicates, then apply that plan or undo it as one batch.")

    def add_arguments(self, parser: CommandParser) -> None:
        either = parser.add_mutually_exclusive_group(required=True).add_argument
        either("model", nargs="?", metavar="MODEL", help=msg("Plan a batch, such as for crm.Company."))
        either("--apply", type=int, metavar="BATCH", help=msg("Merge the groups of a planned batch."))
        either("--undo", type=int, metavar="BATCH", help=msg("Unmerge all of a batch."))
        parser.add_argument("--min-score", type=float, help=msg("From 0 to 1 (default: 0.9)."))
        parser.add_argument("--scope", help=msg("Only this scope."))
        base.add_policies(parser)
        base.add_by(parser, msg("Who merges."))

    def reply(self, **options: Any) -> base.Reply:
        by, kept = base.author(options), []
        if options["model"]:
            batch = _plan(options, by)
        elif any(options[name] not in (None, []) for name in ("min_score", "scope", "on_duplicate", "sort")):
            raise Misused(msg("A batch keeps the options of its plan. To change them, plan another."))
        elif options["undo"] is None:
            batches.merge(batch := batches.numbered(options["apply"]), by=by)
        else:
            kept = batches.unmerge(batch := batches.numbered(options["undo"]), by=by)
        finished = {group for group, has_two_left in batches.outdated(batch).items() if not has_two_left}
        groups = [_describe(batch, group, group.pk in finished) for group in batches.groups_of(batch)]
        stopped = batches.groups_of(batch).filter(problem__isnull=False).exclude(pk__in=finished)
        notes = [str(messages.load(one)) for one in batches.count_kept(kept)]
        is_left = notes or (batch.state != batch.State.UNMERGED and stopped.exists())
        return base.Reply(
            {"batch": batch.pk, "state": batch.state, "groups": groups, "kept": notes},
            "\n".join(
                [*("\n      ".join(_lines(group)) for group in groups), *notes, _summary(batch, groups)]
            ),
            base.LEFT_FOR_A_PERSON if is_left else base.DONE,
        )


def _plan(options: dict[str, Any], by: str) -> MergeBatch:
    model = base.entity_named(options["model"]).model
    least = batches.MIN_SCORE if options["min_score"] is None else options["min_score"]
    groups = suggestions.find_duplicates(model, min_score=least, scope=options["scope"], groups=True)
    batch = batches.create(model, groups, by=by, on_duplicate=options["on_duplicate"], sort=options["sort"])
    batches.plan(batch)
    return batch


def _describe(batch: MergeBatch, group: BatchGroup, is_finished: bool) -> dict[str, Any]:
    problem = batches.ONE_LEFT() if is_finished else group.problem and messages.load(group.problem)
    is_planned = batch.state == batch.State.PLANNED and not problem
    dropped = batches.dropped_values(batches.plan_group(batch, group)) if is_planned else {}
    survivor, *losers = map(base.entity_named(batch.entity).to_pk, group.records)
    return {
        "survivor": survivor,
        "losers": losers,
        "score": group.score,
        "merge": group.merge_id,
        "problem": problem,
        "conflicts": {name: {"kept": kept, "dropped": others} for name, (kept, others) in dropped.items()},
    }


def _lines(group: dict[str, Any]) -> Iterator[str]:
    losers, survivor = ", ".join(map(str, group["losers"])), group["survivor"]
    yield f"{group['score']:.2f}  " + msg("%(losers)s into %(survivor)s", losers=losers, survivor=survivor)
    for name, values in group["conflicts"].items():
        kept, dropped = values["kept"], one_of(values["dropped"] or [""])
        yield one_line(msg("%(field)s: %(kept)s, not %(dropped)s", field=name, kept=kept, dropped=dropped))
    if group["problem"]:
        yield msg("Left out. %(problem)s", problem=group["problem"])


def _summary(batch: MergeBatch, groups: list[dict[str, Any]]) -> str:
    left = sum(bool(group["problem"]) for group in groups)
    if batch.state == batch.State.MERGED and batches.standing(batch).filter(problem__isnull=False):
        return nmsg(
            "Batch %(batch)s is undone, except for %(count)s group.",
            "Batch %(batch)s is undone, except for %(count)s groups.",
            batches.standing(batch).count(),
            batch=batch.pk,
        )
    count = len(groups) - left
    if batch.state == batch.State.PLANNED:
        return nmsg(
            "Batch %(batch)s would merge %(count)s group, and leaves out %(left)s. To do it: "
            "merge_duplicates --apply %(batch)s",
            "Batch %(batch)s would merge %(count)s groups, and leaves out %(left)s. To do it: "
            "merge_duplicates --apply %(batch)s",
            count,
            batch=batch.pk,
            left=grouped(left),
        )
    if batch.state == batch.State.MERGED:
        return nmsg(
            "Batch %(batch)s has merged %(count)s group, and leaves out %(left)s. To take it back: "
            "merge_duplicates --undo %(batch)s",
            "Batch %(batch)s has merged %(count)s groups, and leaves out %(left)s. To take it back: "
            "merge_duplicates --undo %(batch)s",
            count,
            batch=batch.pk,
            left=grouped(left),
        )
    return msg("Batch %(batch)s is undone.", batch=batch.pk)
