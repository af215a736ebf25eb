from collections import Counter
from typing import Any

from django.core.management.base import CommandParser

from importer.undo import Kept, Undone, undo_import
from linking.management import base
from linking.merging.wording import finished_lines
from linking.messages import msg, noop
from linking.review.wording import released_lines, would_settle_lines

MOST_KEPT = 20  # listed in the text


class Command(base.Command):
    help = noop("Take an import back. What was edited or pointed at since is kept, and listed.")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("run", type=int, metavar="RUN", help=msg("The number that import_file printed."))
        base.add_dry_run(parser)
        base.add_switch(parser, "--again", msg("Retry what an earlier undo has kept."))
        base.add_by(parser, msg("Who undoes it."))

    def reply(self, **options: Any) -> base.Reply:
        by, dry_run = base.author(options), options["dry_run"]
        undone = undo_import(options["run"], by=by, dry_run=dry_run, again=options["again"])
        data = vars(undone) | {"dry_run": dry_run, "kept": list(map(describe_kept, undone.kept))}
        data["released"] = vars(undone.released)
        del data["needless"]
        title = noop("Would undo run %(run)s.") if dry_run else noop("Undid run %(run)s.")
        status = base.LEFT_FOR_A_PERSON if undone.kept else base.DONE
        return base.Reply(data, "\n".join([msg(title, run=undone.run), *lines_of(undone)]), status)


def describe_kept(kept: Kept) -> dict[str, Any]:
    return kept.dump() | {"code": kept.why.code, "reason": kept.reason, "message": str(kept)}


def lines_of(undone: Undone) -> list[str]:
    counts = {
        msg("Deleted"): listed(undone.deleted),
        msg("Restored"): listed(undone.restored),
        msg("Held rows discarded"): f"{undone.held:,}" if undone.held else "",
        msg("Kept"): f"{len(undone.kept):,}" if undone.kept else "",
    }
    lines = [f"{title}: {text}" for title, text in counts.items() if text]
    lines += [f"  {kept}" for kept in undone.kept[:MOST_KEPT]]
    if len(undone.kept) > MOST_KEPT:
        lines.append("  " + msg("and %(count)s more, which --json lists", count=len(undone.kept) - MOST_KEPT))
    if runs := ", ".join(map(str, undone.later_runs)):
        text = noop("Later runs found rows unchanged: %(runs)s. If those are missing now, import them again.")
        lines.append(msg(text, runs=runs))
    lines += finished_lines(undone.finished)
    return lines + released_lines(undone.released) + would_settle_lines(undone.would_settle)


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {label}" for label, count in counts.items())
