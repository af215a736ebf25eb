import json
from pathlib import Path

import pytest

from linking.errors import Refused
from tests.importer.reading.files import KNOWS, objects, read

CLEAN = [["name", "city"], ["Ann", "Oslo"], ["Bo", "Rome"]]
SPECTRUM = Path(__file__).parents[4] / "shared" / "data" / "csv-spectrum"


@pytest.mark.parametrize(
    "content",
    [
        "name|city\rAnn|Oslo\rBo|Rome",
        "name\tcity\r\nAnn\tOslo\nBo\tRome\r",
        "name;city\nAnn;Oslo;\nBo;Rome;\n",
        "sep=^\nname^city\nAnn^Oslo\nBo^Rome\n",
        '\ufeff"sep=;"\r\nname;city\nAnn;Oslo\nBo;Rome\n',
        '"name", "city"\n"Ann", "Oslo"\nBo, Rome\n',
        "Staff, as of today\nname;city\nAnn;Oslo\nBo;Rome\n",
        "name,city\nAnn,Oslo\nBo,Rome\n\x1a",
        "```csv\nname,city\nAnn,Oslo\nBo,Rome\n```\n",
        "name,city\nAnn,Oslo\nBo,Rome\n\nThank you",
        'name,city\n="Ann",Oslo\nBo,Rome\n\nThank you for your custom\n',
        "".join(",".join(row) + "," * 16_382 + "\n" for row in CLEAN),
    ],
    ids=lambda content: repr(content[:30]),
)
@pytest.mark.parametrize("knows", [None, KNOWS])
def test_dialects(content, knows):
    assert read(content, knows).grid == CLEAN


def test_a_sep_line_has_no_row_number():
    assert read("sep=;\nname;city\nAnn;Oslo\n").numbers == [2]


def test_a_cell_with_line_breaks_is_in_one_row():
    assert read('name,city\n"a\nb\nc",x\nd,y\n').numbers == [2, 3]


def test_commas_in_a_semicolon_file():
    assert read("name, full;price, net\nAnn;1,5\nBo, Jr, III;2\n").grid[1] == ["Ann", "1,5"]


@pytest.mark.parametrize("delimiter", ["tab", "\\t", "\t"])
def test_the_separator_can_be_given(delimiter):
    assert read("a,b\tc\n1,2\t3\n", delimiter=delimiter).grid == [["a,b", "c"], ["1,2", "3"]]


def test_one_column_gets_no_invented_separator():
    found = read("name\nAcme, Inc.\nBeta, Ltd\n")
    assert found.grid == [["name"], ["Acme, Inc."], ["Beta, Ltd"]]
    assert found.table.how["separator"] == "none (one column)"
    assert list(read("email\na@x.example,Oslo\n").problems) == [2]


@pytest.mark.parametrize("others", ["", "Bo,Rome,1\n"])
def test_a_shift_into_a_blank_last_cell_is_seen(others):
    assert list(read("name,city,phone\nAcme, Inc,Oslo,\n" + others).problems) == [2]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ('name,city\na,b\nc,"Oslo\nd,Rome\n', 3),
        ('name;city\nc;"Oslo\nd;"Rome"\n', 2),
        ('name,"city\na,b\n', 1),
        ('"name"x,city\na,b\nc,d\n', 1),
        ('name\n"Ann\nBo\n', 2),
        ("name,city\n" + "a,b\n" * 500 + 'c,"Oslo\n' + "d,Rome\n" * 200_000, 502),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("knows", [None, KNOWS])
def test_an_unclosed_quote_names_its_row(content, row, knows):
    with pytest.raises(Refused, match=rf"Row {row} .*quote"):
        read(content, knows)


@pytest.mark.parametrize(
    "content",
    [
        'sku\tname\tqty\nA\t"Mug\t1\nB\tPlate\t2\nC\tPan 12"\t3\n',
        'sku,name,qty\r\nA,",1\r\n\r\nB,x,2\r\nC,",3\r\n',
        'sku,name,qty\rA,"Mug,1\rB,x,2\rC,Pan,3"\r',
        'sku,name,qty\nA,"1,1\nB,2\nC,3",3\n',
        'sku,name,qty\nA,"Mug\nB,Plate\nC,Pan 12",3\n',
        'sku;name;qty\nA;"Mug, red;1\nB\nC;Pan";3\n',
        'sku,name,qty\nA,"Mug\nB,Plate\nC,Pan"\n',
    ],
)
def test_stray_quotes_that_join_rows_reject_them(content):
    assert "--quotes" in read(content).problems[2]
    assert [cells[0] for cells in read(content, quotes="none").grid] == ["sku", "A", "B", "C"]
    assert len(read(content, quotes="strict").grid) == 2


@pytest.mark.parametrize(
    "cell",
    [
        "1 Main St\nFlat 2, left",
        "1 Main St,\nLeeds",
        "Paid\n1,200 so far",
        'a\n<b id=""1,2"">',
        "a\nb\nc\nd\ne,f",
    ],
)
def test_lines_that_are_not_rows_are_one_cell(cell):
    assert read(f'name,address,city\nAnn,"{cell}",Oslo\n').problems == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("above", [0, 50])
def test_a_short_last_row_is_cut_off_only_without_its_line_end(encoding, above):
    content = "name,phone,city\n" + "Bo,555-0177\n" * above + "Ann,555-0"
    assert read(content.encode(encoding)).problems == {
        above + 2: "cut off: the file ends after 2 of this row's 3 cells"
    }
    for end in ("\n", "\r\n ", "\n,,", ",Oslo"):
        assert read((content + end).encode(encoding)).problems == {}


def test_a_title_may_have_stray_quotes():
    assert read('"Acme" staff\nname,city\nAnn,Oslo\nBo,Rome\n', KNOWS).grid == CLEAN


def test_the_guard_comes_off_and_other_apostrophes_stay():
    assert read("a,b,c,d,e\n'007,'=1+1,'+47 22,'t Hooft,5\" nail\n").grid[1] == [
        "007",
        "=1+1",
        "+47 22",
        "'t Hooft",
        '5" nail',
    ]


@pytest.mark.parametrize("path", sorted(SPECTRUM.glob("*.csv")), ids=lambda path: path.stem)
def test_csv_spectrum(path):
    assert objects(read(path).grid) == json.loads(path.with_suffix(".json").read_bytes())
