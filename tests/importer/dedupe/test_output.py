import json

import pytest

from importer.dedupe import dedupe_file
from importer.reading import Broken, open_table
from linking.errors import Refused
from tests.importer.reading.files import read, workbook


def test_a_folded_row_takes_its_first_rows_place_and_the_rest_are_untouched(desk):
    result = desk.run(desk.file("id,a,b", " z , x ,", "1, Ann ,", "y,007,1.50", "1,ANN,Oslo"), key="id")
    assert desk.lines() == ["id,a,b", " z , x ,", "1,Ann,Oslo", "y,007,1.50"]
    assert (result.rows, result.duplicate_rows, result.output_rows) == (4, 1, 3)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".json"])
def test_every_format_reads_back(desk, suffix):
    output = desk.folder / f"out{suffix}"
    dedupe_file(desk.file("id,a", "001,=1+1", "001,", '2,"é\nx"'), key="id", output=output)
    with open_table(output) as table:
        assert [cells for _, cells, _ in table.rows()] == [["001", "=1+1"], ["2", "é\nx"]]


def test_json_values_keep_their_types(desk):
    path = desk.file('[{"id": 1, "ok": false}, {"id": 1, "n": 0, "tags": ["a"]}]', name="in.json")
    dedupe_file(path, key="id", output=desk.folder / "out.json")
    assert json.loads((desk.folder / "out.json").read_text()) == [
        {"id": 1, "ok": False, "n": 0, "tags": ["a"]}
    ]


def test_formulas_are_guarded_unless_raw(desk):
    path = desk.file("id,a", "1,=1+1", "1,=2")
    desk.run(path, key="id", on_duplicate="first")
    assert desk.lines()[1] == "1,'=1+1"
    assert desk.report("conflicts", "value") == [("'=1+1",), ("'=2",)]
    desk.run(path, key="id", on_duplicate="first", raw=True)
    assert desk.lines()[1] == "1,=1+1"


def test_policies_by_field(desk):
    path = desk.file("id,Seen,City,note,qty", "1,13/01/2026,Oslo,b,9", "1,02/02/2026,Bergen,a ,10")
    desk.run(path, key="id", on_duplicate=["newest:seen", "NOTE=distinct", "qty=first"], sort="qty")
    assert desk.lines()[1] == '1,02/02/2026,Bergen,"[""a"", ""b""]",9'


def test_an_open_conflict_leaves_an_older_output_alone(desk):
    desk.output.write_text("older")
    result = desk.run(desk.file("id,a,b", "1,x,x", "1,y,y"), key="id")
    assert (result.open_conflicts, result.open_groups, result.output) == (2, 1, None)
    assert desk.lines() == ["older"]


def test_a_date_in_doubt_is_named(desk):
    path = desk.file("id,a,seen", "1,x,2026-01-20", "1,y,01/02/2026")
    (hint,) = desk.run(path, key="id", on_duplicate="newest:seen").hints
    assert hint.startswith("in.csv: Row 3 has no clear date in seen.")
    assert desk.run(path, key="id", on_duplicate="newest:seen", date_order="dmy").hints == []
    assert desk.lines()[1] == "1,y,01/02/2026"


def test_flag_keeps_every_row_so_nothing_is_in_conflict(desk):
    path = desk.file("id,is_duplicate", "1,x", "2,x", "1, y")
    result = desk.run(path, key="id", flag=True)
    assert desk.lines() == [
        "id,is_duplicate,duplicate_group,is_duplicate_",
        "1,x,1,false",
        "2,x,,false",
        "1, y,1,true",
    ]
    assert (result.duplicate_rows, result.output_rows, result.open_conflicts) == (1, 3, 0)
    desk.run(path, key="id", flag=True, on_duplicate="last")
    assert [line.rpartition(",")[2] for line in desk.lines()[1:]] == ["true", "false", "false"]


def test_an_input_is_never_written_over(desk):
    path = desk.file("id", "1", "1", name="reports/unmerged.csv")
    (desk.folder / "alias.csv").symlink_to(path)
    for options in ({"output": path}, {"output": desk.folder / "alias.csv"}, {"reports": desk.reports}):
        with pytest.raises(Refused, match="being read"):
            dedupe_file(path, **options)
    with path.open("rb") as file, pytest.raises(Refused, match="being read"):
        dedupe_file(file, output=path)
    assert path.read_text() == "id\n1\n1\n"


def test_the_output_is_not_a_report(desk):
    with pytest.raises(Refused, match="one of the reports"):
        desk.run(desk.file("id", "1"), output=desk.conflicts)


def test_a_shifted_row_is_refused_and_nothing_is_written(desk):
    with pytest.raises(Refused, match=r"in\.csv: Row 4: too many cells"):
        desk.run(desk.file("id,a", "1,x", "2,y", "3,y,z", "4,y"))
    assert not desk.output.exists()


def test_the_reports(desk):
    path = desk.file("id,a,b", "1,x,", ",k,", "1,X,p", "2,m,", "2,n,", "3,,")
    desk.run(path, key="id", on_duplicate="b=first")
    assert desk.report("conflicts", "group", "key", "field", "value", "file", "row", "status") == [
        ("2", "2", "a", "m", "in.csv", "5", "open"),
        ("2", "2", "a", "n", "in.csv", "6", "open"),
    ]
    assert desk.report("unmerged", "row", "reason") == [
        ("3", "it has no key"),
        ("5", "open conflict in a"),
        ("6", "open conflict in a"),
        ("7", "no other row has its key"),
    ]
    provenance = desk.report("provenance", "output_row", "field", "value", "row", "source_value", "reason")
    assert ("2", "a", "x", "4", "X", "the values agree") in provenance
    assert ("2", "b", "p", "4", "p", "the first row by file order") in provenance
    assert ("5", "", "", "7", "", "the whole row, untouched") in provenance


def test_a_settled_conflict_is_reported(desk):
    desk.run(desk.file("id,a,b", "1,x,", "1,y,z"), key="id", on_duplicate="first")
    assert desk.lines()[1:] == ["1,x,"]
    assert desk.report("conflicts", "value", "status") == [
        ("x", "kept by first"),
        ("y", "dropped by first"),
        ("z", "dropped by first"),
    ]


def test_json_rows_keep_their_nulls_and_gain_no_keys(desk):
    rows = [{"a": 1}, {"a": 2, "b": None}, {"a": 3, "b": "", "c": 1e20}]
    twins = [{"a": 4, "b": None, "c": None}, {"a": 4, "b": "x"}]
    path = desk.file(json.dumps(rows + twins), name="in.json")
    dedupe_file(path, key="a", output=desk.folder / "out.json")
    assert json.loads((desk.folder / "out.json").read_text()) == [*rows, {"a": 4, "b": "x", "c": None}]


def test_a_folded_row_keeps_a_null_that_its_first_row_lacks(desk):
    path = desk.file('{"id": 1}', '{"id": 1, "b": null}', '{"id": 2, "c": 3}', name="in.jsonl")
    dedupe_file(path, key="id", output=desk.folder / "out.json")
    assert json.loads((desk.folder / "out.json").read_text()) == [{"id": 1, "b": None}, {"id": 2, "c": 3}]


def test_a_workbooks_unusable_cells_stay_so(desk):
    book = workbook([["a", "b", "c", "d"], ["#N/A", "#SPILL!", 1234567890123450000, "#N/A"]])
    book.active["B2"].data_type, book.active["D2"].data_type = "e", "s"
    book.save(desk.folder / "in.xlsx")
    dedupe_file(desk.folder / "in.xlsx", output=desk.folder / "out.xlsx")
    before, after = (read(desk.folder / name).grid[1] for name in ("in.xlsx", "out.xlsx"))
    assert (after, list(map(type, after))) == (before, [Broken, Broken, Broken, str])


@pytest.mark.parametrize(("other", "written"), [("1.234,5", '"2,1250"'), ("1234.5", "2.125")])
def test_a_native_number_cannot_pass_for_thousands_beside_decimal_commas(desk, other, written):
    desk.run(desk.file('[{"id": "a", "kg": 2.125}]', name="in.json"), desk.file("id;kg", f"b;{other}"))
    assert desk.lines()[1] == f"a,{written}"
