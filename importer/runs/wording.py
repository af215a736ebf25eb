"""A run's summary in words, for the terminal."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from importer.models import OUTCOMES
from linking.messages import grouped, in_quotes, msg, nmsg, verbatim
from linking.review import Released
from linking.review.wording import released_lines
from linking.words import one_line

MOST_PRINTED = 10
MEANINGS = {
    "created": _("created"),
    "updated": _("updated"),
    "unchanged": _("unchanged"),
    "skipped": _("skipped"),
    "duplicate": _("duplicate (folded into another row)"),
    "held": _("held (for a person to decide)"),
    "rejected": _("rejected"),
}


def as_text(summary: dict[str, Any], rejects: str | None = None) -> str:
    """``rejects`` is where the rejected rows have been written."""
    parts = (
        _heading(summary),
        _counts(summary),
        _links(summary),
        _lookalikes(summary),
        _retirements(summary),
        released_lines(Released(Counter(summary["released_rows"]))),
        _errors(summary, rejects),
        _settled(summary),
        _left_out(summary),
        _questions(summary),
    )
    return "\n\n".join(text for part in parts if (text := "\n".join(part)))


def _heading(summary: dict[str, Any]) -> Iterator[str]:
    what = msg("Run %(run)s", run=summary["run"]) if summary["run"] else msg("Dry run")
    yield nmsg(
        "%(what)s: %(count)s row for %(resource)s",
        "%(what)s: %(count)s rows for %(resource)s",
        summary["rows"],
        what=what,
        resource=summary["resource"],
    )
    for file in summary["files"]:
        yield f"  {_short(file['name'])}: " + "; ".join(_read_as(*pair) for pair in file["read_as"].items())
        if file["footer"]:
            yield "  " + msg(
                "Left out as a ruler or footer: %(footer)s", footer=_short(" | ".join(file["footer"]))
            )
    if summary["ignored_columns"]:
        yield "  " + msg(
            "Ignored columns: %(ignored_columns)s",
            ignored_columns=_short(", ".join(summary["ignored_columns"]), 300),
        )


def _read_as(what: str, how: str) -> str:
    return _short(how if what in ("format", "encoding") else f"{verbatim(what)} {how}")


def _counts(summary: dict[str, Any]) -> Iterator[str]:
    if not summary["stored"]:
        yield msg("Nothing was stored. The rows would be:") if summary["rows"] else msg("Nothing was stored.")
    width = len(grouped(summary["rows"]))
    for outcome in OUTCOMES:
        if summary[outcome]:
            yield f"  {grouped(summary[outcome]):>{width}}  {MEANINGS[outcome]}"
    if summary.get("resembling"):
        yield "  " + nmsg(
            "%(count)s new record resembling another.",
            "%(count)s new records resembling another.",
            summary["resembling"],
        )
    if summary["keyless"]:
        yield "  " + nmsg(
            "%(count)s row without a key: an edited one will arrive as new.",
            "%(count)s rows without a key: an edited one will arrive as new.",
            summary["keyless"],
        )


def _links(summary: dict[str, Any]) -> Iterator[str]:
    links = {name: counts for name, counts in sorted(summary["links"].items()) if any(counts.values())}
    if links:
        yield msg("Linked records:")
    for name, counts in links.items():
        ways = ("created", "resembling", "matched", "updated", "differing")
        amounts = ", ".join(_linked(way, counts[way]) for way in ways if counts.get(way))
        yield f"  {name:<{max(map(len, links))}}  {amounts}"


def _linked(way: str, count: int) -> str:
    return {
        "created": nmsg("%(count)s new", "%(count)s new", count),
        "resembling": nmsg(
            "%(count)s of them resembling another", "%(count)s of them resembling another", count
        ),
        "matched": nmsg("%(count)s existing", "%(count)s existing", count),
        "updated": nmsg("%(count)s updated", "%(count)s updated", count),
        "differing": nmsg("%(count)s unlike the file", "%(count)s unlike the file", count),
    }[way]


def _retirements(summary: dict[str, Any]) -> Iterator[str]:
    if summary["restored"]:
        yield nmsg("Restored: %(count)s record", "Restored: %(count)s records", summary["restored"])
    if summary["retired"]:
        count = summary["retired"]
        yield (
            nmsg("Retired: %(count)s record", "Retired: %(count)s records", count)
            if summary["stored"]
            else nmsg("To be retired: %(count)s record", "To be retired: %(count)s records", count)
        )
    for one in summary["retirements"][:MOST_PRINTED]:
        yield f"  {_short(one['name'], 60)}" + (f" ({_short(one['id'], 60)})" if one["id"] else "")
    if summary["retired"] > MOST_PRINTED:
        yield "  " + msg("and more: see --json, or the run's page in the admin.")


def _errors(summary: dict[str, Any], rejects: str | None) -> Iterator[str]:
    errors = summary["errors"][:MOST_PRINTED]
    if errors:
        yield msg("Rejected, and written to %(rejects)s:", rejects=rejects) if rejects else msg("Rejected:")
    for error in errors:
        cell = f", {error['column']}" if error["column"] else ""
        value = f" {in_quotes(_short(error['value'], 40))}" if error["value"] else ""
        yield f"  {_place(summary, error)}{cell}{value}: {_short(error['message'])}"
    if (more := summary["rejected"] - len({(error["file"], error["row"]) for error in errors})) > 0:
        yield (
            "  " + nmsg("and %(count)s more row.", "and %(count)s more rows.", more)
            if rejects
            else "  "
            + nmsg(
                "and %(count)s more row; --rejects PATH writes them all.",
                "and %(count)s more rows; --rejects PATH writes them all.",
                more,
            )
        )


def _settled(summary: dict[str, Any]) -> Iterator[str]:
    settled = [conflict for conflict in summary["conflicts"] if conflict["settled_by"]]
    if settled:
        yield msg("Settled conflicts:")
    for conflict in settled[:MOST_PRINTED]:
        kept, lost = (_values(summary, conflict, kept=side) for side in (True, False))
        subject = f"{_short(conflict['name'], 40)}, {conflict['field']}"
        kept = kept or msg("blank")
        yield "  " + msg(
            "%(subject)s: %(kept)s over %(lost)s, by %(policy)s",
            subject=subject,
            kept=kept,
            lost=lost,
            policy=verbatim(conflict["settled_by"]),
        )
    if len(settled) > MOST_PRINTED:
        yield "  " + msg("and more: see --json, or the run's page in the admin.")


def _values(summary: dict[str, Any], conflict: dict[str, Any], *, kept: bool) -> str:
    values = [value for value in conflict["values"] if value["kept"] is kept][:4]
    return ", ".join(f"{in_quotes(_short(v['value'], 40))} ({_place(summary, v['rows'][0])})" for v in values)


def _lookalikes(summary: dict[str, Any]) -> Iterator[str]:
    if found := summary["lookalikes"]:
        yield msg("New records that resemble another:")
    for one in found[:MOST_PRINTED]:
        other: str = in_quotes(_short(one["other"] or ""))
        if one["record"]:
            numbered = f"{other} #{one['record']}"
            other = msg("the stored record %(record)s", record=numbered)
        yield "  " + msg(
            "%(place)s: “%(name)s” and %(other)s",
            place=_place(summary, one),
            name=_short(one["name"]),
            other=other,
        )
    if len(found) > MOST_PRINTED:
        yield "  " + msg("and more: see --json, or preview the file in the admin.")
    for model in summary.get("lookalikes_unchecked", ()):
        yield gettext(
            "There are too many records to check for look-alikes during the run. "
            "After the import, this lists them: %(command)s"
        ) % {"command": f"find_duplicates {model} --groups"}


def _left_out(summary: dict[str, Any]) -> Iterator[str]:
    if left_out := summary["left_out"]:
        yield msg("Stored in part:")
        yield from (
            f"  {_place(summary, n) + ': ' if n['row'] else ''}{_short(n['message'])}"
            for n in left_out[:MOST_PRINTED]
        )
    if len(left_out) > MOST_PRINTED:
        yield "  " + msg("and more: see --json, or the run's page in the admin.")


def _questions(summary: dict[str, Any]) -> Iterator[str]:
    titles = summary["would_ask"] or [f"#{asked['id']} {asked['title']}" for asked in summary["asked"]]
    if summary["would_ask"]:
        yield msg("It would ask:")
    elif titles:
        yield nmsg(
            "%(count)s question to answer (manage.py review list):",
            "%(count)s questions to answer (manage.py review list):",
            summary["questions"],
        )
    yield from (f"  {_short(title)}" for title in titles[:MOST_PRINTED])
    if len(titles) > MOST_PRINTED:
        yield "  " + msg("and more.")


def _place(summary: dict[str, Any], row: dict[str, Any]) -> str:
    return (
        msg("%(file)s, row %(row)s", file=_short(row["file"]), row=row["row"])
        if len(summary["files"]) > 1
        else msg("row %(row)s", row=row["row"])
    )


def _short(text: str, most: int = 160) -> str:
    return one_line(text, most)
