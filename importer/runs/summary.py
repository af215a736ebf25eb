"""What happened in a run, for a program and for a person."""

from collections.abc import Iterator
from typing import Any

from importer.models import HeldRow, Note, Run, Source
from linking import db, review

MOST_LISTED = 100
MOST_PRINTED = 10


def summarise(run: Run) -> dict[str, Any]:
    sources = list(db.rows_of(Source).filter(run=run))
    names = {source.position: source.name for source in sources}
    held = db.rows_of(HeldRow).filter(run=run)
    return {
        "run": run.pk,
        "resource": run.resource,
        "stored": not run.rolled_back,
        "rows": run.rows,
        **run.counts,
        "keyless": run.keyless,
        "links": run.links,
        "ignored_columns": list(dict.fromkeys(column for source in sources for column in source.ignored)),
        "files": [{"name": s.name, "read_as": s.how, "footer": s.footer} for s in sources],
        "questions": review.open_questions().filter(held_rows__in=held).distinct().count() if run.held else 0,
        "errors": [
            {"file": names[note.file], "row": note.number, **error}
            for note in _notes(run, Note.Kind.REJECTED)
            for error in note.data["errors"]
        ][:MOST_LISTED],
        "left_out": [
            {"file": names[note.file], "row": note.number, "message": note.data["message"]}
            for note in _notes(run, Note.Kind.KEPT)
        ],
        "would_ask": list(
            dict.fromkeys(q for note in _notes(run, Note.Kind.HELD) for q in note.data["questions"])
        ),
        "conflicts": [conflict for note in _repeats(run) for conflict in _conflicts(note, names)][
            :MOST_LISTED
        ],
    }


def _notes(run: Run, kind: str) -> list[Note]:
    return list(db.rows_of(Note).filter(run=run, kind=kind).defer("cells")[:MOST_LISTED])


def _repeats(run: Run) -> list[Note]:
    return list(
        db.rows_of(Note).filter(run=run, kind=Note.Kind.REPEAT).exclude(data__conflicts=[])[:MOST_LISTED]
    )


def _conflicts(note: Note, names: dict[int, str]) -> Iterator[dict[str, Any]]:
    for conflict in note.data["conflicts"]:
        values = [
            {
                "value": o["value"],
                "kept": o["kept"],
                "rows": [{"file": names[f], "row": n} for f, n in o["rows"]],
            }
            for o in conflict["options"]
        ]
        yield {
            "name": note.data["name"],
            "field": conflict["field"],
            "settled_by": conflict["settled_by"],
            "values": values,
        }


def as_text(summary: dict[str, Any], rejects: str | None = None) -> str:
    parts = (_heading(summary), _counts(summary), _errors(summary), _settled(summary), _next_steps(summary))
    return "\n\n".join(text for part in parts if (text := "\n".join(part)))


def _heading(summary: dict[str, Any]) -> Iterator[str]:
    what = f"Run {summary['run']}" if summary["run"] else "Dry run"
    yield f"{what}: {_plural(summary['rows'], 'row')} for {summary['resource']}"
    for file in summary["files"]:
        yield f"  {file['name']}: " + "; ".join(f"{what} {how}" for what, how in file["read_as"].items())
        if file["footer"]:
            yield f"  Left out as a footer: {_short(' | '.join(file['footer']))}"
    if summary["ignored_columns"]:
        yield f"  Ignored columns: {_short(', '.join(summary['ignored_columns']), 300)}"


def _counts(summary: dict[str, Any]) -> Iterator[str]:
    meanings = {"duplicate": " (folded into another row)", "held": " (for a person to decide)"}
    for outcome in Run().counts:
        if summary[outcome]:
            yield f"{summary[outcome]:>10,}  {outcome}{meanings.get(outcome, '')}"
    for name, counts in summary["links"].items():
        if any(counts.values()):
            yield f"  Link {name}: {counts['created']:,} created, {counts['matched']:,} matched"
    if summary["keyless"]:
        yield f"  {_plural(summary['keyless'], 'row')} without a key: an edited one will arrive as new."


def _errors(summary: dict[str, Any]) -> Iterator[str]:
    errors = summary["errors"][:MOST_PRINTED]
    if errors:
        yield "Rejected:"
    for error in errors:
        cell = f", {error['column']}" if error["column"] else ""
        value = f" “{_short(error['value'], 40)}”" if error["value"] else ""
        yield f"  {_place(summary, error)}{cell}{value}: {_short(error['message'])}"
    if (more := summary["rejected"] - len({(error["file"], error["row"]) for error in errors})) > 0:
        yield f"  and {_plural(more, 'more row')}; --rejects PATH writes them all."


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


def _next_steps(summary: dict[str, Any]) -> Iterator[str]:
    if left_out := summary["left_out"]:
        yield "Stored in part:"
        yield from (f"  {_place(summary, n)}: {_short(n['message'])}" for n in left_out[:MOST_PRINTED])
    if len(left_out) > MOST_PRINTED:
        yield "  and more: see --json, or the run's page in the admin."
    if summary["would_ask"]:
        yield "It would ask:"
        yield from (f"  {_short(title)}" for title in summary["would_ask"][:MOST_PRINTED])
    if summary["questions"]:
        yield f"{_plural(summary['questions'], 'question')} to answer: manage.py review list"
    if not summary["stored"]:
        yield "Nothing was stored."


def _place(summary: dict[str, Any], row: dict[str, Any]) -> str:
    return f"{row['file']}, row {row['row']}" if len(summary["files"]) > 1 else f"row {row['row']}"


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _short(text: str, most: int = 160) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"
