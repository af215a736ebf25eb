import pickle
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from importer.reading import Broken, dump_cells, load_cells, split_many, to_cell

VALUES = [None, " é\0", 7, 4821.0, 0.1, Decimal("1.50"), True, date(2026, 1, 31), time(9), ["a", {"b": 1}]]
CELLS = [*map(to_cell, VALUES), to_cell(datetime(2026, 1, 31, tzinfo=UTC)), Broken("#N/A", "an error")]


def whole(cells):
    return [(type(cell), cell, repr(getattr(cell, "__dict__", None))) for cell in cells]


def test_python_values_as_text():
    assert CELLS[:8] == ["", " é\0", "7", "4821", "0.1", "1.50", "true", "2026-01-31"]
    assert {type(to_cell(value)) for value in (float("nan"), float("inf"), 1e18)} == {Broken}


def test_cells_survive_storing_pickling_and_trimming():
    stored = dump_cells(CELLS)
    assert stored.isascii()
    assert "\0" not in stored
    assert whole(load_cells(stored)) == whole(pickle.loads(pickle.dumps(CELLS))) == whole(CELLS)
    assert whole(cell.strip() for cell in CELLS[2:]) == whole(CELLS[2:])


@pytest.mark.parametrize(
    ("cell", "separator", "values"),
    [
        ("a, b;c|d ::: e,,", None, ["a", "b", "c", "d", "e"]),
        ('"a, b" , "say ""hi""";c', None, ["a, b", 'say "hi"', "c"]),
        ('12" vinyl,"big" band', None, ['12" vinyl', '"big" band']),
        ('["a, b", 7, null]', None, ["a, b", "7"]),
        ("[old],new", None, ["[old]", "new"]),
        ("a, b/c", "/", ["a, b", "c"]),
    ],
)
def test_several_values_in_a_cell(cell, separator, values):
    assert split_many(cell, separator) == values


@pytest.mark.parametrize(
    ("cell", "separator", "values"),
    [
        (r"Bowls\, cups, Sale", None, ["Bowls, cups", "Sale"]),
        (r'a\;b; "c\, d"; C:\dir', None, ["a;b", r"c\, d", r"C:\dir"]),
        (r"a\|b|c\,d", "|", ["a|b", r"c\,d"]),
    ],
)
def test_a_backslash_keeps_a_separator_in_its_value(cell, separator, values):
    assert split_many(cell, separator) == values
