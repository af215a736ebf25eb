import json

import pytest
from django.utils import translation

from importer.dedupe import dedupe_file
from linking.errors import Refused
from tests.importer.reading.files import read

LINES = ("id,a,b", "1,x,p", "1,y,q", "2,m,", "2,n,")


@pytest.fixture
def path(desk):
    path = desk.file(*LINES)
    desk.run(path, key="id")
    return path


def test_a_person_takes_donors_and_keeps_a_group_separate(desk, path):
    desk.mark({("a", 3): "Take", ("b", 2): "x", ("a", 4): "keep separate"}, delimiter=";")
    result = desk.run(path, key="id", decisions=desk.conflicts)
    assert desk.lines() == ["id,a,b", "1,y,p", "2,m,", "2,n,"]
    assert (result.groups, result.duplicate_rows, result.output_rows, result.open_conflicts) == (1, 1, 3, 0)
    assert desk.report("unmerged", "reason") == [("kept separate by a person",)] * 2
    assert ("a", "3", "chosen by a person") in desk.report("provenance", "field", "row", "reason")


@pytest.mark.parametrize("language", ["de", "es", "fr"])
def test_only_the_reasons_follow_the_language(desk, language):
    path = desk.file(*LINES, "3,s,", "3,t,", "4,u,", ",v,")

    def reports():
        desk.run(path, key="id", decisions=desk.conflicts)
        lines = [line for name in ("conflicts", "provenance", "unmerged") for line in desk.report(name)]
        return [line.pop("reason") for line in lines], lines

    with translation.override(language):
        desk.run(path, key="id")
        desk.mark({("a", 3): "take", ("b", 2): "take", ("a", 4): "separate"})
        translated, lines = reports()
    english, same_lines = reports()
    assert lines == same_lines
    assert {"open", "kept by a person", "dropped by a person"} < {line.get("status") for line in lines}
    assert not set(translated) & set(english)


def test_decisions_can_be_made_in_rounds(desk, path):
    for mark, left in [(("a", 2), 2), (("b", 3), 1), (("a", 5), 0)]:
        desk.mark({mark: "take"})
        result = desk.run(path, repeat=desk.reports / "settings.json", decisions=desk.conflicts)
        assert result.open_conflicts == left
    assert desk.lines() == ["id,a,b", "1,x,q", "2,n,"]


def test_a_rerun_does_not_wipe_the_marks(desk, path):
    desk.mark({("a", 2): "take"})
    with pytest.raises(Refused, match="holds decisions"):
        desk.run(path, key="id")
    assert desk.report("conflicts", "decision")[0] == ("take",)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ((*LINES, "3,z,"), {}, "another input"),
        (("id,a,b", "1,y,q", "1,x,p", "2,m,", "2,n,"), {}, "another input"),
        (LINES, {"rules": "none"}, "other rules"),
        (LINES, {"key": "id,a"}, "other rules"),
        (LINES, {"empty": "q"}, "other rules"),
        (LINES, {"on_duplicate": "last"}, "other rules"),
    ],
)
def test_a_decision_holds_only_for_the_same_input_and_rules(desk, path, lines, options, message):
    desk.mark({("a", 2): "take"})
    with pytest.raises(Refused, match=message):
        desk.run(desk.file(*lines), **{"key": "id"} | options, decisions=desk.conflicts)
    assert desk.report("conflicts", "decision")[0] == ("take",)


def test_a_renamed_input_is_the_same_input(desk, path):
    desk.mark({("a", 2): "separate"})
    result = dedupe_file(desk.file(*LINES, name="copy.csv"), key="ID", decisions=desk.conflicts)
    assert result.details[0].separate


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({("a", 2): "maybe"}, "Row 2 has the decision 'maybe'. Write take or separate"),
        ({("a", 2): "take", ("a", 3): "take"}, "Row 3 takes a second value for 'a'"),
        ({("a", 2): "take", ("b", 3): "separate"}, "both take and separate"),
    ],
)
def test_unclear_marks_are_refused(desk, path, marks, message):
    desk.mark(marks)
    with pytest.raises(Refused, match=message):
        desk.run(path, key="id", decisions=desk.conflicts)


@pytest.mark.parametrize(("column", "text"), [("row", "3"), ("line_id", ""), ("value", "mended")])
def test_a_marked_line_must_not_be_edited(desk, path, column, text):
    desk.mark({("a", 2): "take"})
    desk.mark({("a", 2): text}, column)
    with pytest.raises(Refused, match="Change only the column decision"):
        desk.run(path, key="id", decisions=desk.conflicts)


@pytest.mark.parametrize(
    ("value", "saved"),
    [
        ("0047220000000", "4.722E+10"),
        ("2026-01-31", "31 January 2026"),
        ("@acme", "''@acme"),  # read as '@acme, like a workbook's cell that kept the guard
        ("Müller", "MÃ¼ller"),
        ("Łódź", "?ód?"),
        ("+60 12-345 6789", "#NAME?"),
        ("true", "WAHR"),
    ],
)
def test_a_value_that_a_spreadsheet_rewrote_is_taken_from_the_input(desk, value, saved):
    path = desk.file("id,a", f"1,{value}", "1,y")
    desk.run(path, key="id")
    desk.mark({("a", 2): "take"})
    desk.mark({("a", 2): saved}, "value")
    desk.run(path, key="id", decisions=desk.conflicts)
    assert read(desk.output).grid[1] == ["1", value]


def test_another_file_is_no_conflicts_report(path):
    with pytest.raises(Refused, match="no conflicts report"):
        dedupe_file(path, decisions=path)


def test_the_settings_repeat_a_job_without_its_decisions(desk, path):
    desk.mark({("a", 2): "separate"})
    desk.run(path, key="id", decisions=desk.conflicts)
    other = desk.file(*LINES[:3], name="other.csv")
    assert dedupe_file(other, repeat=desk.reports / "settings.json").open_conflicts == 2
    assert dedupe_file(other, repeat=desk.reports / "settings.json", on_duplicate="last").open_conflicts == 0


def test_settings_of_format_1_stay_readable(desk):
    stored = {"format": 1, "key": ["id"], "on_duplicate": ["last"], "delimiter": ":", "header_row": 2}
    desk.run(desk.file("x:y", "id:a", "1:p", "1:q"), repeat=desk.file(json.dumps(stored), name="job.json"))
    assert desk.lines() == ["id,a", "1,q"]
    assert json.loads((desk.reports / "settings.json").read_text()).items() >= stored.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a", "not JSON"),
        ("[]", "no settings file"),
        ('{"format": 2}', "format 2, and this version reads format 1"),
        ('{"format": 1, "output": "x.csv"}', "no setting 'output'"),
        ('{"format": 1, "key": [1]}', "key takes text"),
        ('{"format": 1, "flag": "no"}', "flag takes true or false"),
    ],
)
def test_bad_settings_are_refused(desk, path, text, message):
    with pytest.raises(Refused, match=f"job.json: .*{message}"):
        dedupe_file(path, repeat=desk.file(text, name="job.json"))
