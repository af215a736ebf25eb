import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from importer.crm.models import Company
from linking.suggestions import stored_duplicates
from tests.suggestapp.models import Shop

pytestmark = pytest.mark.django_db


def run(*words):
    out = StringIO()
    call_command(*map(str, words), stdout=out)
    return json.loads(out.getvalue()) if "--json" in words else out.getvalue()


def test_find_dismiss_and_withdraw(companies):
    pair = companies("Kopi Sdn Bhd", "Kopi Sdn. Bhd.")
    expected = [{"records": pair, "score": 0.881, "reasons": ["same name"]}]
    assert run("find_duplicates", "crm.Company", "--json") == expected
    assert run("find_duplicates", "crm.Company", "--min-score", 0.9, "--json") == []
    run("not_duplicates", "crm.Company", *pair)
    assert run("find_duplicates", "crm.Company", "--json") == []
    run("not_duplicates", "crm.Company", *pair, "--withdraw")
    assert run("find_duplicates", "crm.Company", "--store", "--json") == expected
    assert stored_duplicates(Company).count() == 1


def test_the_text_names_the_records_and_cannot_drive_the_terminal(companies):
    a, b = companies("Acme\x1b", "Acme\n")
    assert run("find_duplicates", "crm.Company").splitlines() == [
        "0.88  same name",
        f"      {a}  Acme\\x1b",
        f"      {b}  Acme",
        "1 likely pair of duplicates.",
    ]


def test_uuids_and_scopes():
    pair = sorted(str(Shop.objects.create(name="Acme", tenant=2).pk) for _ in range(2))
    assert run("find_duplicates", "suggestapp.Shop", "--scope", 1, "--json") == []
    assert run("find_duplicates", "suggestapp.Shop", "--scope", 2, "--json")[0]["records"] == pair
    assert run("not_duplicates", "suggestapp.Shop", *pair, "--json") == {"records": pair, "dismissed": True}
    with pytest.raises(CommandError, match="'7' is no id"):
        run("not_duplicates", "suggestapp.Shop", 7, pair[0])


def test_a_dismissal_outlasts_a_merge_and_its_unmerge(companies):
    a, b, c = companies("Acme", "Acme", "Acme")
    run("not_duplicates", "crm.Company", a, b)
    merge = run("merge_records", "crm.Company", c, b, "--json")["merge"]
    assert run("find_duplicates", "crm.Company", "--json") == []
    run("unmerge", merge)
    assert [one["records"] for one in run("find_duplicates", "crm.Company", "--json")] == [[a, c], [b, c]]
