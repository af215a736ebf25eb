import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from importer.reading import Typed, to_cell
from importer.reading.cells import Broken, Verbatim, guard
from importer.writing import Style, check_writable, csv_lines, write_table, write_xlsx
from linking.errors import Refused
from tests.importer.reading.files import read

EXTENSIONS = ["csv", "tsv", "xlsx", "json", "jsonl"]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\tx", "\rx", "-", "+1+cmd|x", "'=1"])
def test_a_formula_is_guarded(text):
    assert guard(text) == "'" + text


@pytest.mark.parametrize("text", ["", "a=b", "-5", "-1.234,5", "-1e-3", "+1 (415) 555-0123", "'t Hooft"])
def test_numbers_phones_and_plain_text_are_not(text):
    assert guard(text) == text


@pytest.mark.parametrize("text", ["3.10", "-1,5", "1E5", "(5)", "12%", "1/2", "2026-01-31", "1:30", "4" * 12])
def test_text_that_a_spreadsheet_would_respell_is_guarded_and_a_number_is_not(text):
    assert [guard(cell, keep_digits=True) for cell in (Verbatim(text), text)] == ["'" + text, text]
    written = "".join(csv_lines(["a", "b"], [[Verbatim(text), "'" + text]], Style(for_spreadsheet=True)))
    assert read(written).grid[1] == [text, "'" + text]


@pytest.mark.parametrize(
    "text", ["12345", "-5", "415-555-0100", "415.555.0100", "12 Main St", "1a", "May", "Decor 2"]
)
def test_other_text_with_digits_is_not(text):
    assert guard(Verbatim(text), keep_digits=True) == text


@pytest.mark.parametrize("text", ["9.40011E+21", "1.23456789012346E+019", "1,2345E+019"])
def test_a_long_number_that_a_spreadsheet_has_shortened_is_damaged(text):
    assert type(read(f"a;b\nx;{text}\n").grid[1][1]) is Broken


@pytest.mark.parametrize("text", [" #N/A", "' #N/A", "\t#REF! ", "4.47911E+11\n"])
def test_padded_text_that_looks_damaged_reads_back_as_text(text):
    assert guard(text) == "'" + text
    cell = read("".join(csv_lines(["a", "b"], [["x", text]]))).grid[1][1]
    assert (type(cell), cell) == (str, text)


def test_csv_is_guarded_unless_raw(tmp_path):
    assert list(csv_lines(["=a", "b"], [["=1", "é,"]])) == ["'=a,b\r\n", '\'=1,"é,"\r\n']
    write_table(tmp_path / "raw.csv", ["a"], [["=1"]], raw=True)
    assert (tmp_path / "raw.csv").read_bytes() == b"a\r\n=1\r\n"


def test_xlsx_stores_text_as_text(tmp_path):
    write_table(tmp_path / "t.xlsx", list("abcd"), [["=1+1", "007", Typed("00501", 501), to_cell(12.5)]])
    cells = load_workbook(tmp_path / "t.xlsx").active[2]
    assert [(c.value, c.data_type) for c in cells] == [
        ("=1+1", "s"),
        ("007", "s"),
        ("00501", "s"),
        (12.5, "n"),
    ]


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        *((value, value) for value in (True, 0, -100, 1e-7, datetime(2026, 1, 31, 9, 30), time(9, 30))),
        *((text, text) for text in (" a ", '<b> & "c"', "a_b\nc", "Łódź 😀")),
        (Decimal("10.50"), 10.5),
        (date(2026, 1, 31), datetime(2026, 1, 31)),
        (date(1899, 1, 31), "1899-01-31"),
        (datetime(2026, 1, 31, tzinfo=UTC), "2026-01-31 00:00:00+00:00"),
        (10**15, "1000000000000000"),
        (Decimal("0.12345678901234560"), "0.1234567890123456"),
        (None, None),
    ],
)
def test_xlsx_has_as_text_what_a_sheet_cannot_hold(value, stored):
    write_xlsx(file := io.BytesIO(), ["a", "b"], [["x", value]])
    _, (_, found) = load_workbook(file, read_only=True).active.values
    assert (found, type(found)) == (stored, type(stored))


def test_xlsx_does_not_cut_a_long_cell(tmp_path):
    with pytest.raises(Refused, match=r"Row 2 .*32,767"):
        write_table(tmp_path / "t.xlsx", ["a"], [["x" * 40_000]])


def test_json_keeps_types_and_every_cell(tmp_path):
    cells = ["7", to_cell(Decimal("0.10000000000000000001")), to_cell([True]), to_cell(date(2026, 1, 31))]
    write_table(tmp_path / "t.json", ["a", "a", "b"], [cells])
    assert json.loads((tmp_path / "t.json").read_bytes(), parse_float=Decimal) == [
        {"a": "7", "a (column 2)": cells[1].value, "b": [True], "column 4": "2026-01-31"}
    ]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_native_number_keeps_its_text(tmp_path, extension):
    write_table(path := tmp_path / f"t.{extension}", ["a"], [[to_cell(Decimal("1.234"))]])
    assert read(path).grid[1][0] == "1.234"


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_failure_leaves_the_old_file(tmp_path, extension):
    def rows():
        yield ["1"]
        raise Refused("stopped")

    (path := tmp_path / f"t.{extension}").write_text("old")
    with pytest.raises(Refused, match="stopped"):
        write_table(path, ["a"], rows())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "t.csv").touch(0o600)
    write_table(path, ["a"], [])
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("t.pdf", "must end in"),
        ("gone/t.csv", "no folder"),
        ("in.csv", "being read"),
        ("link.csv", "being read"),
    ],
)
def test_a_path_is_checked_early(tmp_path, name, cause):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to("in.csv")
    with pytest.raises(Refused, match=cause):
        check_writable(tmp_path / name, ["-", tmp_path / "in.csv"])


@pytest.mark.parametrize(
    ("text", "value", "number_format"),
    [("12.50", "12.5", "0.00"), ("-2.000", "-2", "0.000"), ("19%", "0.19", "0%"), ("012.50", "12.5", "@")],
)
def test_xlsx_keeps_a_formatted_number_a_number(tmp_path, text, value, number_format):
    write_table(path := tmp_path / "t.xlsx", ["a"], [[Typed(text, Decimal(value))]])
    cell = load_workbook(path).active["A2"]
    assert (cell.value, cell.number_format) == (text if number_format == "@" else float(value), number_format)
    assert read(path).grid[1] == [text]


@pytest.mark.parametrize("text", ["3:16-18", "9:00-17", "10-12:30"])
def test_a_guard_that_an_earlier_release_wrote_is_taken_off(text):
    assert read(f"a,b\n'{text},x\n").grid[1] == [text, "x"]
