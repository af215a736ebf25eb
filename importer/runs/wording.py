"""A run's summary in words, for the terminal."""

from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext

from importer.models import OUTCOMES
from linking.words import one_line, plural

MOST_PRINTED = 10
LOOKS_ALIKE = "resembling another"
MEANINGS = {"duplicate": " (folded into another row)", "held": " (for a person to decide)"}


def as_text(summary: dict[str, Any], rejects: str | None = None) -> str:
    """``rejects`` is where the rejected rows have been written."""
    parts = (
        _heading(summary),
        _counts(summary),
        _links(summary),
        _lookalikes(summary),
        _retirements(summary),
        _errors(summary, rejects),
        _settled(summary),
        _left_out(summary),
        _questions(summary),
    )
    return "\n\n".join(text for part in parts if (text := "\n".join(part)))


def _heading(summary: dict[str, Any]) -> Iterator[str]:
    what = f"Run {summary['run']}" if summary["run"] else "Dry run"
    yield f"{what}: {plural(summary['rows'], 'row')} for {summary['resource']}"
    for file in summary["files"]:
        yield f"  {_short(file['name'])}: " + "; ".join(_read_as(*pair) for pair in file["read_as"].items())
        if file["footer"]:
            yield f"  Left out as a ruler or footer: {_short(' | '.join(file['footer']))}"
    if summary["ignored_columns"]:
        yield f"  Ignored columns: {_short(', '.join(summary['ignored_columns']), 300)}"


def _read_as(what: str, how: str) -> str:
    return _short(how if what in ("format", "encoding") else f"{what} {how}")


def _counts(summary: dict[str, Any]) -> Iterator[str]:
    if not summary["stored"]:
        yield "Nothing was stored." + (" The rows would be:" if summary["rows"] else "")
    width = len(f"{summary['rows']:,}")
    for outcome in OUTCOMES:
        if summary[outcome]:
            yield f"  {summary[outcome]:>{width},}  {outcome}{MEANINGS.get(outcome, '')}"
    if summary.get("resembling"):
        yield f"  {plural(summary['resembling'], 'new record')} {LOOKS_ALIKE}."
    if summary["keyless"]:
        yield f"  {plural(summary['keyless'], 'row')} without a key: an edited one will arrive as new."


def _links(summary: dict[str, Any]) -> Iterator[str]:
    links = {name: counts for name, counts in sorted(summary["links"].items()) if any(counts.values())}
    if links:
        yield "Linked records:"
    for name, counts in links.items():
        words = {
            "created": "new",
            "resembling": f"of them {LOOKS_ALIKE}",
            "matched": "existing",
            "updated": "updated",
            "differing": "unlike the file",
        }
        amounts = ", ".join(f"{counts[what]:,} {word}" for what, word in words.items() if counts.get(what))
        yield f"  {name:<{max(map(len, links))}}  {amounts}"


def _retirements(summary: dict[str, Any]) -> Iterator[str]:
    if summary["restored"]:
        yield f"Restored: {plural(summary['restored'], 'record')}"
    if summary["retired"]:
        yield f"{'Retired' if summary['stored'] else 'To be retired'}: {plural(summary['retired'], 'record')}"
    for one in summary["retirements"][:MOST_PRINTED]:
        yield f"  {_short(one['name'], 60)}" + (f" ({_short(one['id'], 60)})" if one["id"] else "")
    if summary["retired"] > MOST_PRINTED:
        yield "  and more: see --json, or the run's page in the admin."


def _errors(summary: dict[str, Any], rejects: str | None) -> Iterator[str]:
    errors = summary["errors"][:MOST_PRINTED]
    if errors:
        yield f"Rejected, and written to {rejects}:" if rejects else "Rejected:"
    for error in errors:
        cell = f", {error['column']}" if error["column"] else ""
        value = f" “{_short(error['value'], 40)}”" if error["value"] else ""
        yield f"  {_place(summary, error)}{cell}{value}: {_short(error['message'])}"
    if (more := summary["rejected"] - len({(error["file"], error["row"]) for error in errors})) > 0:
        yield f"  and {plural(more, 'more row')}" + ("." if rejects else "; --rejects PATH writes them all.")


def _settled(summary: dict[str, Any]) -> Iterator[str]:
    settled = [conflict for conflict in summary["conflicts"] if conflict["settled_by"]]
    if settled:
        yield "Settled conflicts:"
    for conflict in settled[:MOST_PRINTED]:
        kept, lost = (_values(summary, conflict, kept=side) for side in (True, False))
        subject = f"{_short(conflict['name'], 40)}, {conflict['field']}"
        yield f"  {subject}: {kept or 'blank'} over {lost}, by {conflict['settled_by']}"
    if len(settled) > MOST_PRINTED:
        yield "  and more: see --json, or the run's page in the admin."


def _values(summary: dict[str, Any], conflict: dict[str, Any], *, kept: bool) -> str:
    values = [value for value in conflict["values"] if value["kept"] is kept][:4]
    return ", ".join(f"“{_short(v['value'], 40)}” ({_place(summary, v['rows'][0])})" for v in values)


def _lookalikes(summary: dict[str, Any]) -> Iterator[str]:
    if found := summary["lookalikes"]:
        yield "New records that resemble another:"
    for one in found[:MOST_PRINTED]:
        other = f"the stored record {one['record']}" if one["record"] else f"“{_short(one['other'])}”"
        yield f"  {_place(summary, one)}: “{_short(one['name'])}” and {other}"
    if len(found) > MOST_PRINTED:
        yield "  and more: see --json, or preview the file in the admin."
    for model in summary.get("lookalikes_unchecked", ()):
        yield gettext(
            "There are too many records to check for look-alikes during the run. "
            "After the import, this lists them: %(command)s"
        ) % {"command": f"find_duplicates {model} --groups"}


def _left_out(summary: dict[str, Any]) -> Iterator[str]:
    if left_out := summary["left_out"]:
        yield "Stored in part:"
        yield from (
            f"  {_place(summary, n) + ': ' if n['row'] else ''}{_short(n['message'])}"
            for n in left_out[:MOST_PRINTED]
        )
    if len(left_out) > MOST_PRINTED:
        yield "  and more: see --json, or the run's page in the admin."


def _questions(summary: dict[str, Any]) -> Iterator[str]:
    titles = summary["would_ask"] or [f"#{asked['id']} {asked['title']}" for asked in summary["asked"]]
    if summary["would_ask"]:
        yield "It would ask:"
    elif titles:
        yield f"{plural(summary['questions'], 'question')} to answer (manage.py review list):"
    yield from (f"  {_short(title)}" for title in titles[:MOST_PRINTED])
    if len(titles) > MOST_PRINTED:
        yield "  and more."


def _place(summary: dict[str, Any], row: dict[str, Any]) -> str:
    return f"{_short(row['file'])}, row {row['row']}" if len(summary["files"]) > 1 else f"row {row['row']}"


def _short(text: str, most: int = 160) -> str:
    return one_line(text, most)
