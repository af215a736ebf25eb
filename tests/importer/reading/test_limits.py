import gzip
import io
import subprocess
import sys
import zipfile

import pytest

from importer.reading import open_table
from linking.errors import Refused
from tests.importer.reading.files import FORMATS, edited, read, saved, workbook

ROWS = [["a", "b", "c"], ["x" * 500, "y" * 500, "z"]]
CAPPED = """
import pathlib, resource, sys
from importer.reading import open_table, workbook
from linking.errors import Refused
# On top of what the libraries reserve when they load, which depends on the release and the processors.
loaded = int(pathlib.Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (loaded + (100 << 20),) * 2)
try:
    with open_table(sys.argv[1]) as table:
        print(sum(1 for _ in table.rows()), "rows")
except Refused as error:
    print(error)
"""


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("limit", "enough"), [("COLUMNS", 3), ("CELL_LENGTH", 500)])
def test_a_file_at_a_limit_is_read_and_one_past_it_refused(settings, form, limit, enough):
    setattr(settings, f"IMPORTER_MAX_{limit}", enough)
    assert read(FORMATS[form](ROWS)).grid == ROWS
    setattr(settings, f"IMPORTER_MAX_{limit}", enough - 1)
    with pytest.raises(Refused, match=f"IMPORTER_MAX_{limit}"):
        read(FORMATS[form](ROWS))


@pytest.mark.parametrize("form", FORMATS)
def test_file_size(settings, form):
    settings.IMPORTER_MAX_FILE_SIZE = 20
    with pytest.raises(Refused, match="IMPORTER_MAX_FILE_SIZE"):
        read(FORMATS[form](ROWS))


def test_standard_input_is_not_read_to_its_end(settings, monkeypatch):
    settings.IMPORTER_MAX_FILE_SIZE = 20
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a\n" * 5_000_000)))
    with pytest.raises(Refused, match="IMPORTER_MAX_FILE_SIZE"), open_table("-"):
        pass
    assert sys.stdin.buffer.read(1)


@pytest.mark.parametrize("form", ["gzip", "zip", "gzipped json", "xlsx"])
def test_unpacked_size(settings, form):
    settings.IMPORTER_MAX_UNPACKED_SIZE = 1000
    with pytest.raises(Refused, match="IMPORTER_MAX_UNPACKED_SIZE"):
        read(FORMATS[form](ROWS))


@pytest.mark.parametrize("shape", ['[{"a": %s}]', '{"a": 1}\n{"a": %s}'])
@pytest.mark.parametrize("depth", [50, 100_000])
def test_json_depth(shape, depth):
    assert read(shape % ("[" * 49 + "]" * 49)).rows
    with pytest.raises(Refused, match="IMPORTER_MAX_JSON_DEPTH"):
        read(shape % ("[" * depth + "]" * depth))


@pytest.mark.parametrize("line", ["a,b\n", '{"a": 1}\n'])
def test_blank_rows(settings, line):
    settings.IMPORTER_MAX_BLANK_ROWS = 10
    with pytest.raises(Refused, match="IMPORTER_MAX_BLANK_ROWS"):
        read(line + "\n" * 11 + line)


def with_shared_strings(*strings):
    """As Excel stores text. openpyxl writes it into the sheet."""
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/sharedStrings"
    xlsx = edited(saved(workbook([["a"], [0], [1]])), b't="n"', b't="s"')
    entry = f'<Relationship Id="text" Target="text.xml" Type="{kind}"/></Relationships>'.encode()
    out = io.BytesIO(edited(xlsx, b"</Relationships>", entry, "xl/_rels/workbook.xml.rels"))
    with zipfile.ZipFile(out, "a") as archive:
        items = "".join(f"<si>{string}</si>" for string in strings)
        space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
        archive.writestr("xl/text.xml", f'<sst xmlns="{space}">{items}</sst>')
    return out.getvalue()


def test_workbook_text(settings):
    xlsx = with_shared_strings("<t>a_x005F_x000D_</t>", "<r><t>b</t></r><r><t>c</t></r><rPh><t>d</t></rPh>")
    assert read(xlsx).grid == [["a"], ["a_x000D_"], ["bc"]]
    settings.IMPORTER_MAX_WORKBOOK_TEXT = 50
    with pytest.raises(Refused, match="IMPORTER_MAX_WORKBOOK_TEXT"):
        read(xlsx)


def under_a_memory_cap(path):
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True, check=False)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize(
    ("start", "piece", "outcome"),
    [
        (b"a,b\n", b"x", "MAX_ROW_LENGTH"),
        (b"a,b\n", b",", "MAX_ROW_LENGTH"),
        (b"a,b\n", b'"x\n",', "MAX_ROW_LENGTH"),
        (b'[{"a": "', b"x", "MAX_ROW_LENGTH"),
        (b'{"a": 1}\n{"a": "', b"x", "MAX_ROW_LENGTH"),
        (b"a,b\n", b"x" * 9997 + b",y\n", "25000 rows"),
    ],
    ids=range(6),
)
def test_250_megabytes_under_a_memory_cap(tmp_path, start, piece, outcome):
    path = tmp_path / "large.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(piece * (1_000_000 // len(piece))) * 250)
    assert outcome in under_a_memory_cap(path)


def test_a_sheet_with_two_far_corners_under_a_memory_cap(tmp_path):
    book = workbook(ROWS)
    book.active["XFD1048576"] = "far"
    book.save(tmp_path / "far.xlsx")
    assert "Row 1048576 goes past the limit of 2,000 columns" in under_a_memory_cap(tmp_path / "far.xlsx")


def test_a_sheet_with_an_endless_cell_under_a_memory_cap(tmp_path):
    (tmp_path / "long.xlsx").write_bytes(
        edited(saved(workbook(ROWS)), b">z<", b">" + b"z" * 110_000_000 + b"<")
    )
    assert "MAX_ROW_LENGTH" in under_a_memory_cap(tmp_path / "long.xlsx")
