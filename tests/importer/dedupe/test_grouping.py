import io

import pytest

from importer.dedupe import Count, dedupe_file
from linking.errors import Refused


def grouped(path, **options):
    return [[origin.row for origin in group.rows] for group in dedupe_file(path, **options).details]


def test_a_group_is_described(desk):
    path = desk.file("id,name,city,n", "A,Ann,,1", "B,Bo,,1", " a,ANN,Oslo,2")
    (group,) = dedupe_file(path, key="ID").details
    assert (group.key, group.rows) == ("a", (("in.csv", 2), ("in.csv", 4)))
    assert (group.differ, group.open) == (("id", "name", "city", "n"), ("n",))


def test_key_parts_keep_their_boundaries_and_all_must_exist(desk):
    path = desk.file("a,b,c", "x y,z,1", "x,y z,1", "x,,1", "x, ,1", "x, ,1", "X,Y Z,1")
    assert grouped(path, key="a,b") == [[3, 7]]
    assert grouped(path, key=["a", "b"], rules="none") == []


def test_a_key_falls_back(desk):
    path = desk.file(
        "website,email",
        "https://www.acme.example/about,",
        "https://facebook.com/acme,sales@acme.example",
        ",info@acme.example",
        "other.example,bo@acme.example",
        ",ann@gmail.com",
        ",bob@gmail.com",
    )
    assert grouped(path, key="website|email", normalise=["website=domain", "email=email_domain"]) == [
        [2, 3, 4]
    ]
    (group,) = dedupe_file(path, key="website:domain|email:email_domain").details
    assert (len(group.rows), group.open) == (3, ("website", "email"))


def test_whole_rows_that_give_no_key_are_not_thereby_equal(desk):
    path = desk.file("n,site", "1,facebook.com/a", "1,facebook.com/b", "1,", "1,facebook.com/a")
    assert grouped(path, normalise="site=domain") == [[2, 5]]


def test_empty_words_are_blank(desk):
    path = desk.file("id,n", "n/a,1", "N/A,1", ",1", "7,-", "7,2")
    assert grouped(path, key="id") == [[2, 3], [5, 6]]
    assert grouped(path, empty="N/A") == [[2, 3, 4]]
    desk.run(path, key="id", empty="N/A,-")
    assert desk.lines() == ["id,n", "n/a,1", "N/A,1", ",1", "7,2"]


def test_spreadsheet_errors_are_no_key(desk):
    from openpyxl import Workbook

    book = Workbook()
    for row in (["id", "name"], ["#N/A", "Ann"], ["#N/A", "Bo"]):
        book.active.append(row)
    book.save(desk.folder / "in.xlsx")
    assert grouped(desk.folder / "in.xlsx", key="id") == []


def test_damaged_csv_cells_are_no_key_and_come_out_as_they_were(desk):
    lines = ["id,name", "#N/A,Ann", "#N/A,Bo", "6.01E+10,Cy", "6.01E+10,Di"]
    desk.run(desk.file(*lines), key="id")
    assert desk.lines() == lines


def test_numbers_follow_the_decimal_mark(desk):
    path = desk.file("id;n", "a;1.000", "a;1", "a;1000,0")
    assert grouped(path, rules="numeric", decimal=",") == [[2, 4]]
    assert grouped(path, rules="numeric") == [[2, 4]]
    by_other_column = desk.file("n;price", "1.000;2,50", "1;3,75", "1000;1")
    assert grouped(by_other_column, key="n:numeric") == [[2, 4]]
    assert grouped(desk.file("n;price", "1.000;2.50", "1;3.75", "1000;1"), key="n:numeric") == [[2, 3]]


def test_phone_region(desk):
    path = desk.file("phone,n", "+60 12-345 6789,1", "012-345 6789,1")
    assert grouped(path, normalise="phone=phone", phone_region="MY") == [[2, 3]]


def test_a_column_may_have_a_separator_in_its_name(desk):
    path = desk.file('"Name, full",a:b|c,n', "x,1,1", "x,2,1", "y,2,1")
    assert grouped(path, key="Name, full") == [[2, 3]]
    assert grouped(path, key="a:b|c,n") == [[3, 4]]


def test_files_are_aligned_by_header(desk):
    first = desk.file("E-mail,name", "a@x.example,Ann", "b@x.example,Bo")
    second = io.BytesIO(b'[{"city": "Oslo", "email": "A@x.example"}, {"email": "c@x.example"}]')
    desk.run(first, second, key="email")
    assert desk.lines() == ["E-mail,name,city", "a@x.example,Ann,Oslo", "b@x.example,Bo,", "c@x.example,,"]


def test_repeated_and_blank_headers_lose_nothing(desk):
    result = desk.run(desk.file("id,tel,tel,,C,C#", "1,a,,x,p,", "1,,b,,,q"), key="id")
    assert desk.lines() == ["id,tel,tel,,C,C#", "1,a,b,x,p,q"]
    assert result.details[0].differ == ("tel", "tel (column 3)", "column 4", "C", "C#")


def test_files_of_one_name_go_by_their_paths(desk):
    old, new = desk.file("id,n", "1,a", name="old/x.csv"), desk.file("id,n", "1,b", name="new/x.csv")
    desk.run(old, new, key="id", on_duplicate=f"priority:_file={new},{old}")
    assert desk.lines() == ["id,n", "1,b"]
    with pytest.raises(Refused, match="given twice"):
        dedupe_file(old, old)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "sku"}, "no column 'sku'. Choose from: id, n"),
        ({"key": "id|sku"}, "no column 'sku'"),
        ({"key": "id:upper"}, "'upper'. Choose from: text"),
        ({"rules": "trim,upper"}, "'upper'. Choose from: text"),
        ({"normalise": "sku=trim"}, "no column 'sku'. Choose from: id, n"),
        ({"normalise": "id=upper"}, "'upper'. Choose from: text"),
        ({"normalise": "trim"}, "COLUMN=RULE"),
        ({"on_duplicate": "oldest"}, "Valid policies"),
        ({"on_duplicate": "sku=first"}, "no column 'sku'. Choose from: id, n"),
        ({"on_duplicate": "newest:seen"}, "no column 'seen'. Choose from: id, n, _file"),
        ({"on_duplicate": "first", "sort": "qty"}, "no column 'qty'"),
        ({"phone_region": "Atlantis"}, "no phone region"),
        ({"keys": "id"}, "no setting 'keys'. Choose from: .*key"),
    ],
)
def test_mistakes_are_refused_even_with_no_duplicates(desk, options, message):
    with pytest.raises(Refused, match=message):
        dedupe_file(desk.file("id,n", "1,a"), **options)


def test_explain(desk):
    path = desk.file("id,n", "a,1", "a,1", "a,2", "A,1", "b ,1", "b,1", "1.0,1", "1,1", "B ,1")
    explanation = dedupe_file(path, key="id", explain=True).explanation
    assert (explanation.whole_row, explanation.raw_key) == (Count(1, 1), Count(1, 2))
    assert explanation.normalised_key == Count(2, 5)
    joins = {
        (effect.rule, effect.in_use): [[origin.row for origin in rows] for rows in effect.joins]
        for effect in explanation.rules
        if effect.joins
    }
    assert joins == {
        ("trim", True): [[6, 7]],
        ("casefold", True): [[2, 3, 4, 5], [6, 10]],
        ("numeric", False): [[8, 9]],
    }


def test_explain_tries_a_columns_own_rule_on_that_column(desk):
    path = desk.file("site,note", "a.example,b.example", "www.a.example,b.example", "a.example,www.b.example")
    effects = dedupe_file(path, rules="none", normalise="site=domain", explain=True).explanation.rules
    assert (effects[0].rule, effects[0].joins) == ("domain", [(("in.csv", 2), ("in.csv", 3))])
