"""The ``import_file`` command, as a person and a scheduler meet it."""

import errno
import io
import json
import os
import pty
import re
import signal
from contextlib import suppress

import pytest
from django.core.management import CommandError, call_command

from importer.crm.models import Company, Contact
from importer.crm.resources import ContactResource
from importer.management.terminal import Interrupts
from importer.models import Note, Run
from tests.processes import manage

GOOD = ["email,company,tags", "a@mail.example,Acme,vip", "b@mail.example,ACME,"]
BAD = [*GOOD, "nonsense,Tern,"]
HELD = [*GOOD, "a@mail.example,Tern,"]


class Buggy(ContactResource):
    def before_import(self, dataset, **kwargs):
        raise KeyError("oops")


@pytest.fixture
def save(tmp_path):
    def save(lines, name="rows.csv"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return str(tmp_path / name)

    return save


def command(*words):
    """Exit status, standard output and standard error."""
    out, err = io.StringIO(), io.StringIO()
    try:
        call_command("import_file", *words, stdout=out, stderr=err)
    except SystemExit as end:
        return end.code, out.getvalue(), err.getvalue()
    return 0, out.getvalue(), err.getvalue()


def refusal(*words):
    with pytest.raises(CommandError) as caught:
        command(*words)
    assert (caught.value.returncode, "\n" in str(caught.value)) == (1, False)
    return str(caught.value)


def test_a_set_value_and_a_mapped_column_may_hold_an_equals_sign(db, save):
    site = "https://acme.example/?page=1"
    command("companies", save(["a=b", "Acme"]), "--map", "a=b=name", "--set", f"website={site}")
    assert list(Company.objects.values_list("name", "website")) == [("Acme", site)]


@pytest.mark.parametrize(
    ("lines", "options", "status", "contacts"),
    [
        (GOOD, [], 0, 2),
        (GOOD[:1], [], 0, 0),
        (BAD, [], 3, 2),
        (HELD, [], 3, 1),
        (GOOD, ["--atomic"], 0, 2),
        (BAD, ["--atomic"], 1, 0),
        (HELD, ["--atomic"], 1, 0),
        (BAD, ["--on-existing", "create"], 1, 0),
        (GOOD, ["--dry-run"], 0, 0),
        (BAD, ["--dry-run"], 3, 0),
        (BAD, ["--dry-run", "--atomic"], 1, 0),
    ],
)
def test_exit_statuses(db, save, lines, options, status, contacts):
    code, out, _ = command("contacts", save(lines), "--json", *options)
    assert (code, Contact.objects.count(), json.loads(out)["rows"]) == (status, contacts, len(lines) - 1)


def test_the_summary(db, save):
    lines = [
        "email,company,tags,score",
        *(f"{line},1" for line in [*HELD[1:], BAD[-1], "c@mail.example,Acme,new", ",Acme,"]),
    ]
    _, out, err = command("contacts", save(lines))
    run = Run.objects.get()
    assert err == ""
    assert out.splitlines() == [
        f"Run {run.pk}: 6 rows for contacts",
        "  rows.csv: CSV; UTF-8; separator comma; header row 1",
        "  Ignored columns: score",
        "",
        "  3  created",
        "  2  held (for a person to decide)",
        "  1  rejected",
        "  1 row without a key: an edited one will arrive as new.",
        "",
        "Linked records:",
        "  company  1 new",
        "  tags     1 new",
        "",
        "Rejected:",
        "  row 5, email “nonsense”: Enter a valid email address.",
        "",
        "1 question to answer (manage.py review list):",
        f"  #{run.held_rows.first().questions.get().pk} The rows for “a@mail.example” disagree on company",
    ]


def test_a_dry_run_stores_no_run_and_says_so_before_its_counts(db, save):
    _, out, _ = command("contacts", save(BAD), "--dry-run")
    assert out.startswith("Dry run: 3 rows")
    assert "Nothing was stored. The rows would be:\n  2  created" in out
    assert json.loads(command("contacts", save(BAD), "--dry-run", "--json")[1])["run"] is None
    assert (Run.objects.count(), Note.objects.count()) == (0, 0)


def test_what_cannot_be_imported_is_one_line(db, save, tmp_path):
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    causes = {"none.csv": errno.ENOENT, ".": errno.EISDIR, "loop.csv": errno.ELOOP}
    if os.geteuid():  # root may read anything
        os.chmod(save(GOOD, "closed.csv"), 0)
        causes["closed.csv"] = errno.EACCES
    for name, number in causes.items():
        path = str(tmp_path / name)
        assert refusal("contacts", save(GOOD), path) == f"{path}: Cannot read it: {os.strerror(number)}."
    assert re.match("There is no resource 'people'.* contacts", refusal("people", save(GOOD)))
    assert (Run.objects.count(), Contact.objects.count()) == (0, 0)


def test_a_files_text_cannot_drive_the_terminal(db, save):
    evil = "\x1b]0;x\x07\x9b2J"
    lines = [f"email,city,{evil}", f"{evil},,", f"a@mail.example,{evil},", "a@mail.example,Oslo,"]
    path = save(lines, f"{evil}\nRun 9.csv")
    texts = [
        command("contacts", path, *option)[1] for option in ([], ["--json"], ["--on-duplicate", "first"])
    ]
    texts += [refusal("contacts", f"{evil}.csv"), refusal("contacts", path + "x")]
    assert texts[0].count(r"\x1b]0;x\x07\x9b2J") == 3
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f]|\nRun 9", "".join(texts))


@pytest.mark.django_db(transaction=True)
def test_a_failure_says_what_is_stored(save):
    assert refusal("contacts", save(["a,b", "1,2"]), "--dry-run").endswith(" Nothing was stored.")
    assert not Run.objects.exists()
    with pytest.raises(KeyError) as caught:  # its traceback is what the hook's author needs
        command(f"{__name__}.Buggy", save(GOOD))
    assert caught.value.__notes__ == ["Nothing was stored."]
    assert Run.objects.values_list("state", "error").get() == ("failed", "KeyError: 'oops'")


def test_an_interrupt_that_was_swallowed_is_raised_again():
    with Interrupts() as interrupts:
        interrupts.check()
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            interrupts.check()


def test_an_interrupt_can_be_put_off():
    reached = []

    def work(interrupts):
        with interrupts.put_off():
            signal.raise_signal(signal.SIGTERM)
            reached.append("the end")

    with Interrupts() as interrupts, pytest.raises(KeyboardInterrupt):
        work(interrupts)
    assert reached == ["the end"]


@pytest.mark.django_db(transaction=True)
def test_real_processes_on_a_terminal_and_piped(save):
    ours, theirs = pty.openpty()
    watched = manage("import_file", "contacts", save(BAD), "--json", stderr=theirs, env={"TERM": "xterm"})
    piped = manage(
        "import_file", "contacts", save(BAD, "b.csv"), "--json", "--atomic", env={"FORCE_COLOR": "1"}
    )
    misused = manage("import_file", "contacts")
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends a pty with an error
        while block := terminal.read(4096):
            screen += block
    assert (json.loads(watched.communicate()[0])["created"], watched.returncode) == (2, 3)
    assert re.search(rb"Reading .*Writing .*%", screen, re.DOTALL)
    assert screen.rindex(b"\x1b[?25h") > screen.rindex(b"\x1b[?25l")  # the cursor is back
    out, err = piped.communicate()
    assert (json.loads(out)["stored"], piped.returncode) == (False, 1)
    assert err == "Nothing was stored, since 1 of the rows would be held or rejected.\n"
    assert (misused.communicate()[0], misused.returncode) == ("", 2)


@pytest.mark.parametrize(
    "option", ["--missing=company=x", "--map=email", "--on-duplicate=best", "--header-row=-1", "--encoding=x"]
)
def test_an_option_that_no_file_could_make_right_is_wrong_usage(db, save, option):
    with pytest.raises(CommandError) as refusal:
        call_command("import_file", "contacts", save(GOOD), option)
    assert (refusal.value.returncode, Run.objects.count()) == (2, 0)


def test_leaving_out_every_row_is_an_error(db, save):
    assert "rows.csv: --skip-last leaves out every row" in refusal("contacts", save(GOOD), "--skip-last", "9")
