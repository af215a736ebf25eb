import json
from decimal import Decimal

import pytest

from importer.reading import Broken
from importer.reading.cells import Absent, Null
from linking.errors import Refused
from tests.importer.reading.files import KNOWS, read


@pytest.fixture(params=["array", "lines"])
def save(request):
    return lambda *items: f"[{','.join(items)}]" if request.param == "array" else "\n".join(items)


def test_the_header_is_every_key(save):
    found = read(save('{"a": "1"}', "{}", '{"b": "2", "a": null}'))
    assert (found.grid, found.numbers) == ([["a", "b"], ["1", ""], ["", "2"]], [1, 3])


def test_values_keep_their_type_and_digits(save):
    cells = read(save('{"a": 1234567890123456789012, "b": 1.10, "c": false, "d": ["é", {"e": 0.1}]}')).grid[1]
    assert cells == ["1234567890123456789012", "1.10", "false", '["é", {"e": 0.1}]']
    assert [cell.value for cell in cells[1:]] == [Decimal("1.1"), False, ["é", {"e": Decimal("0.1")}]]


@pytest.mark.parametrize("value", ["NaN", "-Infinity", "1e999999", "1.234567890123457e18", r'"\ud800"'])
def test_unusable_values_are_broken(save, value):
    assert isinstance(read(save(f'{{"a": {value}}}')).grid[1][0], Broken)


def test_a_bad_item_is_its_own_problem(save):
    found = read(save('{"a": 1}', "7", '{"b": 0, "a": 1, "a": 2}'))
    assert found.problems == {2: "not a JSON object", 3: 'the key "a" is there twice'}


def test_a_bad_line_is_its_own_problem():
    assert list(read('{"a": \n{"a": 1}\n\n{oops\n').problems) == [1, 4]


def test_an_array_inside_an_object():
    assert read('{"count": 1,\n"data": [{"name": "Ann"}]}', KNOWS).grid == [["name"], ["Ann"]]
    assert read('{"name": "Ann", "pets": [{"a": 1}]}', KNOWS).table.header == ["name", "pets"]


@pytest.mark.parametrize(
    ("wrapper", "footer"),
    [
        ({"name": "March", "data": ...}, ["name: March"]),
        ({"company": ...}, []),
        ({"warnings": [{"code": 7}], "data": ...}, []),
    ],
)
def test_the_rows_are_in_the_list_with_most_known_columns(wrapper, footer):
    rows = [{"name": "Ann"}, {"name": "Bo"}]
    found = read(json.dumps({key: rows if one is ... else one for key, one in wrapper.items()}), KNOWS)
    assert (found.grid, found.table.footer) == ([["name"], ["Ann"], ["Bo"]], footer)


@pytest.mark.parametrize(
    "wrapper",
    [
        '{"data": {"items": %s}}',
        '{"errors": [], "result": {"page": {"next": null, "rows": %s}}}',
        '{"data": %s, "meta": {"links": [{"url": null}]}}',
        '{"name": "March", "data": {"items": %s}}',
        '{"data": %s, "includes": {"staff": [{"name": "Cy", "city": "Rome", "phone": "1"}]}}',
    ],
)
def test_rows_inside_nested_wrappers_read_like_the_plain_list(wrapper):
    rows = '[{"name": "Ann", "city": "Oslo"}, {"name": "Bo"}]'
    assert read(wrapper % rows, KNOWS).rows == read(rows, KNOWS).rows


@pytest.mark.parametrize(
    ("content", "footer"),
    [
        ('{"count": 0, "results": []}', ["count: 0"]),
        ('{"data": {"items": [], "errors": []}}', []),
        ('{"error": "No access", "results": []}', ["error: No access"]),
    ],
)
def test_a_wrapped_empty_list_has_no_rows(content, footer):
    found = read(content, KNOWS)
    assert (found.grid, found.table.footer) == ([[]], footer)


@pytest.mark.parametrize(
    "content",
    [
        '{"name": "Ann", "pets": []}',
        '{"com": {"pany": "Acme"}, "pets": []}',
        '{"data": {"7": {"name": "Ann", "pets": []}}}',
        '{"name": "Ann", "company": {"staff": [{"name": "Bo", "city": "Oslo", "phone": "1"}]}}',
        '{"name": "Ann", "city": "Oslo", "meta": {"history": [{"name": "Anne"}]}}',
        '{"name": "Ann", "meta": {"history": [{"name": "Anne"}]}}',
        '{"name": "Ann", "city": "Oslo", "meta": {"kin": [{"name": "Bo", "city": "Rome", "phone": "1"}]}}',
    ],
)
def test_an_object_with_known_names_is_not_taken_for_a_wrapper(content):
    found = read(content, KNOWS)
    assert (found.numbers, found.table.header[0]) == ([1], next(iter(json.loads(content))))


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('{"data": {"name": "Ann", "pets": [{"name": "Rex"}]}}', "'data.pets'"),
        ('{"data": {"new": [{"name": "Ann"}], "old": [{"name": "Bo"}]}}', "'data.new' or 'data.old'"),
        ('{"data": [], "meta": {"links": [{"url": null}]}}', "'data' or 'meta.links'"),
    ],
)
def test_nested_lists_that_may_hold_the_rows_are_named(content, names):
    with pytest.raises(Refused, match=f"have the rows in {names}"):
        read(content, KNOWS)


def test_an_object_that_may_be_a_row_or_hold_the_rows_is_refused():
    with pytest.raises(Refused, match="may be one row, or have the rows in 'staff'"):
        read('{"name": "Acme", "city": "Oslo", "staff": [{"name": "Ann"}]}', KNOWS)
    with pytest.raises(Refused, match="'new' or 'old'"):
        read('{"new": [{"name": "Ann"}], "old": [{"name": "Bo"}]}', KNOWS)
    assert read('{"name": "Ann", "company": [{"name": "Acme"}]}', KNOWS).table.header == ["name", "company"]


def test_values_may_lie_across_the_blocks_that_are_read():
    items = [{"a": "é\\" * (n % 50), "b": n * 1001, "c": True} for n in range(5000)] + [{"a": "x" * 300_000}]
    assert [cells[0] for cells in read(json.dumps(items)).grid[1:]] == [item["a"] for item in items]


def test_an_empty_array_has_no_rows():
    assert read("[\n]\n").grid == [[]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"a": 1}, {"a": }]', "Row 2 is not valid JSON"),
        ('[{"a": 1}', "cut short"),
        ('[{"a": 1}] [{"a": 2}]', "more text"),
        ("[[1, 2]]", "not a JSON object"),
        ('[{"a": ' + "1" * 5000 + "}]", "out of range"),
    ],
    ids=range(5),
)
def test_a_faulty_array_is_refused(content, cause):
    with pytest.raises(Refused, match=cause):
        read(content)


def test_a_nested_object_gives_dotted_columns_beside_its_own(save):
    items = '{"org": {"name": "Acme", "at": {"city": "Oslo"}}}', '{"org": {"name": "Brio"}}'
    found = read(save(*items, '{"org": null, "name": "Ann"}', '{"org": "Cato"}'), KNOWS)
    assert found.table.header == ["org", "org.name", "org.at", "org.at.city", "name"]
    whole, part, null, text = (cells for _, cells, _ in found.rows)
    assert (whole[0].value["name"], whole[1], whole[3]) == ("Acme", "Acme", "Oslo")
    assert [type(cells[3]) for cells in (part, null, text)] == [Absent, Null, Broken]


def test_an_object_that_is_keyed_by_ids_passes_no_limit(save):
    stock = json.dumps({"stock": {f"id{n}": n for n in range(3000)}, "com": {"pany": "Acme"}})
    header, cells = read(save(stock), KNOWS).grid
    assert (len(header), cells[header.index("com.pany")]) == (203, "Acme")
