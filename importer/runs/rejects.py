"""A run's rejected rows as a table, ready to mend and import again."""

from collections import Counter
from collections.abc import Iterator, Sequence

from importer.models import Note, Run, Source
from importer.reading import header_key, load_cells
from linking import db

ROW, CAUSE, FILE = "_row", "_cause", "_file"


def rejected_rows(run: Run) -> tuple[list[str], Iterator[list[str]]]:
    """The header and the rows. The cells come first, as they came; files are aligned by their columns."""
    sources = list(db.rows_of(Source).filter(run=run))
    columns: dict[tuple[str, int], str] = {}
    places = {source.position: _places(source, columns) for source in sources}
    names = {source.position: [source.name] if len(sources) > 1 else [] for source in sources}

    def rows() -> Iterator[list[str]]:
        for note in db.rows_of(Note).filter(run=run, kind=Note.Kind.REJECTED).iterator():
            cells, own = load_cells(note.cells), places[note.file]
            aligned = dict(zip(own, cells, strict=False))
            line = [aligned.get(column, "") for column in columns]
            # Surplus cells stay beyond the header, so the row is rejected again until it is mended.
            yield [*line, *names[note.file], str(note.number), _cause(note), *cells[len(own) :]]

    return [*columns.values(), *([FILE] if len(sources) > 1 else []), ROW, CAUSE], rows()


def _places(source: Source, columns: dict[tuple[str, int], str]) -> Sequence[tuple[str, int] | None]:
    """Two files may have two names for one field. A mended rejects file brings our own columns back."""
    fields = {at: name for name, at in source.columns.items()}
    seen: Counter[str] = Counter()
    places: list[tuple[str, int] | None] = []
    for at, cell in enumerate(source.header):
        name = header_key(fields.get(at, cell))
        seen[name] += 1
        places.append(None if cell in (ROW, CAUSE, FILE) else (name, seen[name]))
        if place := places[-1]:
            columns.setdefault(place, cell)
    return places


def _cause(note: Note) -> str:
    return " ".join(
        f"{e['column']}: {e['message']}" if e["column"] else e["message"] for e in note.data["errors"]
    )
