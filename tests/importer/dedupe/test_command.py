import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

ROOT = Path(__file__).parents[3]


def test_the_report_in_words(desk, capsys):
    first = desk.file("Export of Monday", "", "id,a,b", "k,x,1", "K,y,1")
    with pytest.raises(SystemExit, match="3"):
        call_command("dedupe_file", first, desk.file("id,a", "k,x", name="b.csv"), "--key", "id", "--explain")
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == [
        "Group 1 (k): 3 rows: in.csv 4, 5; b.csv 2",
        "  differ in: id, a, b",
        "  to decide: a",
    ]
    assert "    joins rows in.csv 4, 5; b.csv 2" in lines
    assert "in.csv: left out as no record: Export of Monday" in lines
    assert "1 group for a person to decide." in lines


def test_options_outrank_repeated_settings_only_where_given(desk):
    path = desk.file("id,a", "1,x", "1,y")
    call_command("dedupe_file", path, "--key", "id", "--flag", "--reports", desk.reports)
    repeat = ["--repeat", desk.reports / "settings.json", "--output", desk.output]
    call_command("dedupe_file", path, *repeat, "--on-duplicate", "last")
    assert desk.lines()[1:] == ["1,x,1,true", "1,y,1,false"]


def test_a_mistake_is_one_line(desk):
    with pytest.raises(CommandError, match=r"\AThere is no column 'x'. Choose from: id, two lines.\Z"):
        call_command("dedupe_file", desk.file('id,"two\nlines"', "1,2"), "--key", "x")


def test_standard_input_with_no_database(tmp_path):
    nowhere = f"postgres:///none?host={tmp_path}"
    done = subprocess.run(
        [sys.executable, ROOT / "manage.py", "dedupe_file", "-", "--json", "--explain"],
        input=b"id\na\nA\n",
        env=os.environ | {"DJANGO_SETTINGS_MODULE": "config.settings", "DATABASE_URL": nowhere},
        capture_output=True,
        check=True,
    )
    found = json.loads(done.stdout)
    assert found["details"][0]["rows"] == [["standard input", 2], ["standard input", 3]]
    assert found["explain"]["raw_key"] == {"groups": 0, "duplicate_rows": 0}
