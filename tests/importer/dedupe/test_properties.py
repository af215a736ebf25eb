import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.importer.dedupe.desk import Desk, read

HEADER = ("id", "a", "b", "seen")
VALUES = st.sampled_from(["", " ", "x", "X ", "y", "z"])
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["", "k", "K", "l", "m"]),
        VALUES,
        VALUES,
        st.sampled_from(["2026-01-01", "2026-01-02", "soon"]),
    ),
    max_size=8,
)
BY_FIELD = ["merge", "newest:seen", "priority:seen=soon,2026-01-01", "distinct"]
quick = settings(max_examples=100)


def run(folder, rows, **options):
    desk = Desk(Path(folder))
    return desk, desk.run(desk.file(*map(",".join, [HEADER, *rows])), key="id", **options)


@quick
@given(ROWS, st.sampled_from([*BY_FIELD, "first", "last"]), st.booleans())
def test_every_row_is_in_the_provenance_of_exactly_one_output_row(rows, policy, flag):
    with tempfile.TemporaryDirectory() as folder:
        desk, result = run(folder, rows, on_duplicate=policy, flag=flag)
        pairs = {(int(row), int(into)) for row, into in desk.report("provenance", "row", "output_row")}
        assert sorted(row for row, _ in pairs) == list(range(2, len(rows) + 2))
        assert {into for _, into in pairs} == set(range(2, result.output_rows + 2))
        assert result.open_conflicts or len(read(desk.output)) == result.output_rows


@quick
@given(ROWS, st.sampled_from([["distinct"], ["first"], ["last"], ["first", "a=distinct", "b=last"]]))
def test_no_value_vanishes_without_a_line_in_a_report(rows, policies):
    with tempfile.TemporaryDirectory() as folder:
        desk, _ = run(folder, rows, on_duplicate=policies)
        output, into = read(desk.output), dict(desk.report("provenance", "row", "output_row"))
        dropped = [
            line[:3]
            for line in desk.report("conflicts", "row", "field", "value", "status")
            if "dropped" in line[3]
        ]
        donated = desk.report("provenance", "row", "field", "source_value")
    for number, row in enumerate(rows, 2):
        for field, value in zip(HEADER, row, strict=True):
            cell, line = output[int(into[str(number)]) - 2][field], (str(number), field, value)
            kept = json.loads(cell.lower()) if cell.startswith("[") else [cell.lower()]
            is_kept = cell == value or (line in donated and value.strip().lower() in kept)
            assert is_kept or line in dropped or not value.strip()


@quick
@given(ROWS.flatmap(lambda rows: st.tuples(st.just(rows), st.permutations(rows))), st.sampled_from(BY_FIELD))
def test_field_by_field_policies_ignore_row_order(orders, policy):
    def outcome(rows):
        with tempfile.TemporaryDirectory() as folder:
            desk, result = run(folder, rows, on_duplicate=policy, reports=None)
            output = read(desk.output) if result.output else []
        cells = sorted([cell.strip().lower() for cell in row.values()] for row in output)
        return cells, {group.key: group.open for group in result.details}

    assert outcome(orders[0]) == outcome(orders[1])
