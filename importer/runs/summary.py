"""What happened in a run, as JSON."""

from collections.abc import Iterator
from typing import Any

from importer.models import HeldRow, Note, Run, Source
from importer.runs.lookalikes import unchecked
from importer.runs.report import released_by
from linking import db, messages, review
from linking.review import wording

MOST_LISTED = 100


def summarise(run: Run) -> dict[str, Any]:
    sources = list(db.rows_of(Source).filter(run=run))
    names = {source.position: source.name for source in sources}
    questions = (
        review.open_questions().filter(HeldRow.of_run(run.pk, "held_rows__")).distinct().order_by("pk")
    )
    conflicts = [conflict for note in _repeats(run) for conflict in _conflicts(note, names)]
    titles = [
        messages.load(title) for note in _notes(run, Note.Kind.HELD) for title in note.data["questions"]
    ]
    return {
        "run": run.pk,
        "resource": run.resource,
        "stored": not run.rolled_back,
        "rows": run.rows,
        **run.counts,
        "keyless": run.keyless,
        "resembling": run.resembling.get(""),
        "lookalikes": [
            {"file": names[note.file], "row": note.number, **_lookalike(note.data)}
            for note in _notes(run, Note.Kind.RESEMBLING)
        ],
        "lookalikes_unchecked": [entity.model._meta.label for entity in unchecked(run)],
        "links": {path: one | {"resembling": run.resembling.get(path)} for path, one in run.links.items()},
        "feed": run.feed or None,
        "retired": run.retired,
        "restored": run.restored,
        "retirements": [note.data for note in _notes(run, Note.Kind.RETIRED)],
        "released_rows": dict(released_by(run)),
        "ignored_columns": list(dict.fromkeys(column for source in sources for column in source.ignored)),
        "files": [{"name": s.name, "read_as": facts(s.how), "footer": s.footer} for s in sources],
        "questions": questions.count() if run.held else 0,
        "asked": [
            {"id": q.pk, "title": wording.title(q)} for q in questions[: MOST_LISTED if run.held else 0]
        ],
        "errors": [
            {"file": names[note.file], "row": note.number, **error}
            for note in _notes(run, Note.Kind.REJECTED)
            for error in note.worded["errors"]
        ][:MOST_LISTED],
        "left_out": [
            {"file": names[note.file], "row": note.number, "message": note.worded["message"]}
            for note in _notes(run, Note.Kind.KEPT)
            if "message" in note.data  # the others are its undo's
        ],
        "would_ask": list(dict.fromkeys(titles)),
        "conflicts": conflicts[:MOST_LISTED],
    }


def facts(how: dict[str, Any]) -> dict[str, str]:
    """How a file was read, from what was stored. Only the separator and the header row are fixed words."""
    worded = {name for name, text in how.items() if isinstance(text, dict)} | {"separator", "header row"}
    return {name: messages.load(text) if name in worded else text for name, text in how.items()}


def _notes(run: Run, kind: str) -> list[Note]:
    return list(db.rows_of(Note).filter(run=run, kind=kind).defer("cells")[:MOST_LISTED])


def _lookalike(data: dict[str, Any]) -> dict[str, Any]:
    """The closest of what a new record resembles, by its name. A stored one has its ``record`` too."""
    other = data["others"][0]
    return {
        "link": data["link"],
        "name": data["name"],
        "record": other.get("record"),
        "other": other.get("name"),
    }


def _repeats(run: Run) -> list[Note]:
    repeats = db.rows_of(Note).filter(run=run, kind=Note.Kind.REPEAT)
    return list(repeats.exclude(data__conflicts=[])[:MOST_LISTED])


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
