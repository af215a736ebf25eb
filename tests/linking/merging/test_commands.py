import json

import pytest
from django.core.management import ManagementUtility

from importer.crm.models import Company, Contact
from linking.models import Merge
from tests.factories import CompanyFactory, ContactFactory
from tests.linking.merging.support import clubs, everything, row
from tests.mergeapp.models import Club, Player, Team

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def run(capsys):
    def run(*words):
        try:
            ManagementUtility(["manage.py", *map(str, words)]).execute()
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_from_plan_to_merge_to_unmerge(run):
    keep, lose = clubs("Ajax", "Brann\x1b[2J")
    ours, theirs = (Team.objects.create(club=club, name="A", colour=club.name) for club in (keep, lose))
    command = ("merge_records", "mergeapp.Club", keep.pk, lose.pk)
    before = everything()

    status, out, _ = run(*command, "--dry-run")
    assert status == 3
    assert f"  name: in conflict\n      'Ajax' in {keep.pk}\n      'Brann\\x1b[2J' in {lose.pk}" in out
    assert f"{row(ours)}  colour=Ajax" in out
    status, _, err = run(*command)
    assert (status, "--take" in err, "--drop" in err) == (1, True, True)
    command += ("--take", f"name={keep.pk}", "--drop", row(theirs))
    status, out, _ = run(*command, "--dry-run", "--json")
    assert (status, json.loads(out)["merge"], json.loads(out)["folds"][0]["into"]) == (0, None, row(ours))
    assert everything() == before

    status, out, _ = run(*command, "--by", "mei", "--json")
    number = json.loads(out)["merge"]
    assert (status, Merge.objects.get(pk=number).merged_by) == (0, "mei")
    assert run("unmerge", number, "--dry-run")[:2] == (
        0,
        f"Would undo merge {number}:\n  Restore mergeapp.Club {lose.pk}\n",
    )
    assert run("unmerge", number)[0] == 0
    assert everything() == before
    assert run("unmerge", number)[::2] == (1, f"CommandError: Merge {number} was undone already.\n")


def test_an_unmerge_that_keeps_something_exits_3(run):
    keep, lose = Player.objects.create(), Player.objects.create(name="Jo")
    number = json.loads(run("merge_records", "mergeapp.Player", keep.pk, lose.pk, "--json")[1])["merge"]
    Player.objects.update(name="Joanna")
    status, out, _ = run("unmerge", number, "--json")
    assert (status, json.loads(out)["restored"]) == (3, {"mergeapp.Player": [str(lose.pk)]})
    assert json.loads(out)["kept"][0]["field"] == "name"


def test_policies_on_the_command_line(run):
    keep, lose = clubs("Ajax", "Brann")
    options = ("--on-duplicate", "first", "--sort", "created:desc")
    assert run("merge_records", "mergeapp.Club", keep.pk, lose.pk, *options)[0] == 0
    assert Club.objects.values_list("pk", "name").get() == (keep.pk, "Brann")


def test_a_merge_releases_the_rows_that_it_settles(run, tmp_path):
    keep, lose = (Company.objects.create(name="Acme") for _ in "ab")
    (path := tmp_path / "contacts.csv").write_text("email,company\njo@mail.example,Acme\n")
    assert json.loads(run("import_file", "contacts", path, "--json")[1])["held"] == 1
    assert run("merge_records", "crm.Company", keep.pk, lose.pk)[0] == 0
    assert Contact.objects.get().company == keep


@pytest.mark.parametrize(("step", "order"), [(1, "id"), (-1, "the order given")])
def test_first_and_last_speak_of_records(run, step, order):
    pks = [club.pk for club in clubs("Ajax", "Brann")][::step]
    _, out, _ = run("merge_records", "mergeapp.Club", *pks, "--on-duplicate", "last", "--dry-run")
    assert f"(the last record by {order})" in out


def test_a_plan_names_linked_records(run):
    firms = CompanyFactory(name="Acme"), CompanyFactory(name="Tern")
    one, other = (ContactFactory(company=firm) for firm in firms)
    _, out, _ = run("merge_records", "crm.Contact", one.pk, other.pk, "--dry-run")
    assert f"'Tern #{firms[1].pk}' in {other.pk}" in out


def test_a_value_that_a_blank_replaces_is_listed_under_its_own_field(run):
    keep, lose = Club.objects.create(name="Ajax"), Club.objects.create(city="Oslo")
    _, out, _ = run("merge_records", "mergeapp.Club", keep.pk, lose.pk, "--on-duplicate", "first")
    assert f"  city: cleared\n      'Oslo' in {lose.pk}" in out
