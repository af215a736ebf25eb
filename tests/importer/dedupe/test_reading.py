"""The reader's rules, through ``dedupe_file``."""

import io
import json

import pytest

from importer.dedupe import dedupe_file
from linking.errors import Refused


def dedupe(content, **options):
    return dedupe_file(io.BytesIO(content.encode()), **options)


def test_totals_are_rejected_and_not_folded():
    content = "name,qty\nA,1\nTotal,1\nPrinted by Us,\nTotal,1\n"
    result = dedupe(content)
    assert (result.rows, result.groups, [row.row for row in result.rejected]) == (2, 0, [3, 5])
    assert len(dedupe(content, skip_last=1).rejected) == 1


@pytest.mark.parametrize(
    ("content", "cause", "options", "rows"),
    [
        ('a,b,c\nB,",2\nC,",3\n', "--quotes", {"quotes": "none"}, 2),
        ("a,b,c\nB,x,2\nC,y", "cut off", {"skip_last": 1}, 1),
        ("a@x.example\na@x.example\n", "--header-row", {"header_row": 0}, 2),
    ],
)
def test_doubt_is_refused_until_an_option_settles_it(content, cause, options, rows):
    with pytest.raises(Refused, match=cause):
        dedupe(content)
    assert dedupe(content, **options).rows == rows


def test_part_of_a_nested_object_is_a_column_only_if_it_is_named(tmp_path):
    rows = [{"id": 1, "org": {"name": "Acme", "size": 9}}, {"id": 2, "org": {"name": "ACME", "size": 9}}]
    assert dedupe(json.dumps(rows), key="org.name").groups == 1
    dedupe(json.dumps(rows), key="id", output=tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == rows


def test_a_list_of_one_value_is_that_value_in_a_key():
    assert dedupe('[{"site": ["tern.example"]}, {"site": "tern.example"}]', key="site").groups == 1


def test_newest_does_not_guess_a_century():
    content = "id,phone,seen\n1,123,23/10/64\n1,456,23/10/20\n"
    options = {"key": "id", "on_duplicate": "newest:seen"}
    assert "--century" in dedupe(content, **options).hints[0]
    assert dedupe(content, century="past", **options).open_conflicts == 0


def test_the_key_shows_which_row_is_the_header():
    content = "Details,,Values\nemail,name,spent\na@x.example,Ann,1\na@x.example,Ann,1\n"
    assert dedupe(content, key="email").groups == 1
