"""Small files in every format, and what the reader makes of them."""

import csv
import gzip
import io
import json
import zipfile
from dataclasses import dataclass

from openpyxl import Workbook

from importer.reading import ReadOptions, Table, open_table, recogniser

KNOWS = recogniser({"name": (), "email": (), "city": (), "company": (), "phone": ()}, {})


@dataclass
class Read:
    table: Table
    rows: list

    @property
    def grid(self):
        assert self.problems == {}
        return [self.table.header, *(cells for _, cells, _ in self.rows)]

    @property
    def numbers(self):
        return [number for number, _, _ in self.rows]

    @property
    def problems(self):
        return {number: str(problem) for number, _, problem in self.rows if problem}


def read(content, knows=None, name=None, **options):
    content = content.encode() if isinstance(content, str) else content
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    with open_table(source, ReadOptions(**options), name=name, knows=knows) as table:
        return Read(table, list(table.rows()))


def text(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def padded(rows):
    """As a spreadsheet saves them."""
    width = max(map(len, rows))
    return [[*row, *[""] * (width - len(row))] for row in rows]


def saved(book):
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def workbook(rows=None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, grid in (sheets or {"Sheet": rows}).items():
        sheet = book.create_sheet(title)
        for row in grid:
            sheet.append([None if cell == "" else cell for cell in row])
    return book


def edited(xlsx, old, new, part="xl/worksheets/sheet1.xml"):
    """The workbook with a piece of its XML replaced."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(xlsx)) as source, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as copy:
        assert old in source.read(part)
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new) if name == part else source.read(name))
    return out.getvalue()


def zipped(**files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


GRIDS = {
    "csv": text,
    "padded csv": lambda rows: text(padded(rows)),
    "semicolons": lambda rows: text(rows, delimiter=";"),
    "unicode text": lambda rows: text(padded(rows), delimiter="\t").encode("utf-16"),
    "gzip": lambda rows: gzip.compress(text(rows).encode()),
    "zip": lambda rows: zipped(
        **{"data/": "", "data/t.csv": text(rows), "__MACOSX/._t.csv": "", "README": ""}
    ),
    "xlsx": lambda rows: saved(workbook(rows)),
}
FORMATS = GRIDS | {
    "json": lambda rows: json.dumps(objects(rows), indent=1),
    "json lines": lambda rows: "".join(json.dumps(item) + "\n" for item in objects(rows)),
    "gzipped json": lambda rows: gzip.compress(json.dumps(objects(rows)).encode()),
}
