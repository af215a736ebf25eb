import io
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from importer.reading import Broken
from linking.errors import Refused
from tests.importer.reading.files import KNOWS, edited, read, saved, workbook, zipped

PEOPLE = [["name", "city"], ["Ann", "Oslo"]]
OTHERS = [["name", "city"], ["Bo", "Rome"]]


def cell_of(value, number_format=None):
    book = workbook([["a", "b"], [value, "x"]])
    if number_format:
        book.active["A2"].number_format = number_format
    return read(saved(book)).grid[1][0]


@pytest.mark.parametrize(
    ("value", "number_format", "shown", "native"),
    [
        (4821.0, None, "4821", 4821),
        (0.1 + 0.2, None, "0.3", Decimal("0.3")),
        (1e-7, None, "0.0000001", Decimal("1e-7")),
        (123456789012345, None, "123456789012345", 123456789012345),
        (501, "00000", "00501", 501),
        (5011234, "00000\\-0000", "00501-1234", 5011234),
        (7, '"SKU-"000', "SKU-007", 7),
        (4155550123, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(415) 555-0123", 4155550123),
        (12.5, "0.00", "12.50", Decimal("12.5")),
        (12.345, "0.00", "12.345", Decimal("12.345")),
        (-1234.5, '"$"#,##0.00_);[Red]("$"#,##0.00)', "-1234.50", Decimal("-1234.5")),
        (0.125, "0.0%", "12.5%", Decimal("0.125")),
        (True, None, "TRUE", True),
        (date(2026, 1, 2), "DD/MM/YYYY", "2026-01-02", date(2026, 1, 2)),
        (datetime(2026, 1, 2, 3, 4), None, "2026-01-02 03:04:00", datetime(2026, 1, 2, 3, 4)),
        (time(9, 30), None, "09:30:00", time(9, 30)),
    ],
)
def test_a_cell_gives_what_it_shows_and_keeps_its_value(value, number_format, shown, native):
    cell = cell_of(value, number_format)
    assert (cell, cell.value, type(cell.value)) == (shown, native, type(native))


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("007", "007"),
        ("'=1", "=1"),
        ("a_x2028_b_xD83D__xDE00_", "a\u2028b😀"),
        ("a_x000D_\nb", "a\r\nb"),
        (timedelta(hours=26, seconds=5), "26:00:05"),
    ],
)
def test_text_stays_text(value, shown):
    assert (cell_of(value), type(cell_of(value))) == (shown, str)


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        ("#DIV/0!", None, "error #DIV/0!"),
        (1.234567890123457e18, None, "15 digits"),
        (4111111111111110, "0", "15 digits"),
        ("=1+1", None, "no saved value"),
        (1e12, "yyyy-mm-dd", "as a date"),
    ],
)
def test_a_cell_with_no_usable_value_is_broken(value, number_format, cause):
    cell = cell_of(value, number_format)
    assert isinstance(cell, Broken)
    assert cause in cell.cause


def test_a_formula_gives_its_saved_value():
    xlsx = saved(workbook([["a", "b"], ["=1+1", "x"]]))
    assert read(edited(xlsx, b"</f><v />", b"</f><v>2</v>")).grid[1] == ["2", "x"]
    assert read(edited(xlsx, b'<c r="A2">', b'<c r="A2" t="str">')).grid[1] == ["", "x"]


def rewritten(xlsx, *pairs):
    """The workbook with each pair's first bytes replaced by its second, in all parts and their names."""
    with zipfile.ZipFile(io.BytesIO(xlsx)) as archive:
        parts = {name.encode(): archive.read(name) for name in archive.namelist()}
    for old, new in pairs:
        assert any(old in part for part in parts.values())
        parts = {name.replace(old, new): part.replace(old, new) for name, part in parts.items()}
    return zipped(**{name.decode(): part for name, part in parts.items()})


STRICT = [
    (b"schemas.openxmlformats.org/spreadsheetml/2006/main", b"purl.oclc.org/ooxml/spreadsheetml/main"),
    (
        b"schemas.openxmlformats.org/officeDocument/2006/relationships",
        b"purl.oclc.org/ooxml/officeDocument/relationships",
    ),
    (b't="n"><v>46053</v>', b't="d"><v>2026-01-31</v>'),
]


@pytest.mark.parametrize(
    "changes",
    [
        STRICT,
        [(b"styles.xml", b"look/styles2.xml")],
        [(b'<c r="C2"', b'<c r="C2" s=""')],
        [(b'numFmtId="14"', b'numFmtId="31"')],
        [(b'numFmtId="14"', b'numFmtId="57"')],
        [(f' r="{place}"'.encode(), b"") for place in ("A2", "B2", "C2", "2")],
    ],
    ids=["strict", "styles elsewhere", "empty style", "Japanese date", "Chinese date", "no places"],
)
def test_workbooks_as_other_programs_write_them(changes):
    book = workbook([["a", "b", "c"], [date(2026, 1, 31), 501, 7]])
    book.active["A2"].number_format, book.active["B2"].number_format = "mm-dd-yy", "00000"
    assert read(rewritten(saved(book), *changes)).grid[1] == ["2026-01-31", "00501", "7"]


def test_dates_counted_from_1904():
    book = workbook([["a"], [date(2026, 1, 31)]])
    book.epoch = MAC_EPOCH
    assert read(saved(book)).grid[1] == ["2026-01-31"]


def test_a_wrong_stated_size_hides_no_row():
    assert read(edited(saved(workbook(PEOPLE)), b'ref="A1:B2"', b'ref="A1:A1"')).grid == PEOPLE


def test_a_cell_merged_down_belongs_to_each_row():
    book = workbook([["name", "company"], ["Ann", "Acme"], ["Bo"], ["Cy"]])
    book.active.merge_cells("B2:B3")
    assert read(saved(book)).grid[1:] == [["Ann", "Acme"], ["Bo", "Acme"], ["Cy", ""]]


def test_a_link_for_each_row_passes_no_limit(settings):
    settings.IMPORTER_MAX_ROW_LENGTH = 1000
    links = b"</sheetData><hyperlinks>" + b'<hyperlink ref="A1" location="B1"/>' * 5000 + b"</hyperlinks>"
    assert read(edited(saved(workbook(PEOPLE)), b"</sheetData>", links)).grid == PEOPLE


def test_rows_far_apart():
    book = workbook(PEOPLE)
    book.active["B1000000"] = "Rome"
    assert read(saved(book)).numbers == [2, 1_000_000]


@pytest.mark.parametrize("knows", [None, KNOWS])
def test_the_one_sheet_with_a_table_is_found(knows):
    book = workbook(Cover=[["Read me"], ["Some words"]], Empty=[], Old=OTHERS, People=PEOPLE)
    book["Old"].sheet_state = "hidden"
    found = read(saved(book), knows)
    assert (found.grid, found.table.how["sheet"]) == (PEOPLE, "People (not read: Cover)")


def test_between_two_tables_a_person_chooses():
    xlsx = saved(workbook(North=PEOPLE, South=OTHERS))
    with pytest.raises(Refused, match=r"'North', 'South'.*--sheet"):
        read(xlsx, KNOWS)
    assert read(xlsx, sheet="south").grid == read(xlsx, sheet="2").grid == OTHERS
    with pytest.raises(Refused, match=r"no sheet 'West'.*'North', 'South'"):
        read(xlsx, sheet="West")


@pytest.mark.parametrize(
    ("old", "new"), [(b"</sheetData>", b""), (b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet')]
)
def test_a_damaged_sheet_is_refused(old, new):
    with pytest.raises(Refused, match="damaged"):
        read(edited(saved(workbook(PEOPLE)), old, new))
