"""What happened in a run, for a program and for a person."""

from collections.abc import Iterator
from typing import Any

from importer.models import Note, Run, Source
from importer.models.runs import OUTCOMES
from linking import db, review
from linking.review import wording

MOST_LISTED = 100
MOST_PRINTED = 10
MEANINGS = {"duplicate": " (folded into another row)", "held": " (for a person to decide)"}


def summarise(run: Run) -> dict[str, Any]:
    sources = list(db.rows_of(Source).filter(run=run))
    names = {source.position: source.name for source in sources}
    questions = review.open_questions().filter(held_rows__run=run).distinct().order_by("pk")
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
        "questions": questions.count() if run.held else 0,
        "asked": [
            {"id": q.pk, "title": wording.title(q)} for q in questions[: MOST_LISTED if run.held else 0]
        ],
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
    """``rejects`` is where the rejected rows have been written."""
    parts = (
        _heading(summary),
        _counts(summary),
        _links(summary),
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
            yield f"  Left out as a footer: {_short(' | '.join(file['footer']))}"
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
    if summary["keyless"]:
        yield f"  {plural(summary['keyless'], 'row')} without a key: an edited one will arrive as new."


def _links(summary: dict[str, Any]) -> Iterator[str]:
    links = {name: counts for name, counts in sorted(summary["links"].items()) if any(counts.values())}
    if links:
        yield "Linked records:"
    for name, counts in links.items():
        words = {"created": "new", "matched": "existing"}
        amounts = ", ".join(f"{counts[what]:,} {word}" for what, word in words.items() if counts[what])
        yield f"  {name:<{max(map(len, links))}}  {amounts}"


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


def _left_out(summary: dict[str, Any]) -> Iterator[str]:
    if left_out := summary["left_out"]:
        yield "Stored in part:"
        yield from (f"  {_place(summary, n)}: {_short(n['message'])}" for n in left_out[:MOST_PRINTED])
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


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _short(text: str, most: int = 160) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"
