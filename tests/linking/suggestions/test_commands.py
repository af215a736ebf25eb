import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from config.state import CHECKOUT
from importer import import_file
from importer.crm.models import Company
from linking import review
from linking.suggestions import batches, find_duplicates, stored_duplicates
from tests.importer.undo.support import command
from tests.imports import load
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


def test_groups(companies):
    group = companies("Acme", "Acme Inc", "ACME")
    expected = [{"records": group, "score": 0.818, "reasons": ["same name apart from the legal form"]}]
    assert run("find_duplicates", "crm.Company", "--groups", "--json") == expected
    assert run("find_duplicates", "crm.Company", "--groups", "--store", "--json") == expected


def test_the_merge_of_a_dismissed_pair_says_so_first(companies):
    a, b = companies("Acme", "Acme")
    run("not_duplicates", "crm.Company", a, b)
    assert "not duplicates" in run("merge_records", "crm.Company", a, b, "--dry-run").splitlines()[0]


def test_merges_raise_the_scores_of_pairs_like_them(companies):
    names = ("Acme", "Tern", "Kopi", "Roti", "Quill")
    *merged, _ = (companies(f"{name}|a{n}.example", f"{name}|b{n}.example") for n, name in enumerate(names))
    before = run("find_duplicates", "crm.Company", "--json")[-1]["score"]
    for a, b in merged:
        run("merge_records", "crm.Company", a, b, "--take", f"website={b}")
    [left] = run("find_duplicates", "crm.Company", "--json")
    assert left["score"] > before + 0.05


def test_namesakes_are_told_apart(companies):
    one, other = companies("Tern|tern.example|||Ipoh", "Tern|tern.example|||Oslo")
    assert f"{one}  Tern  Ipoh\n      {other}  Tern  Oslo" in run(
        "find_duplicates", "crm.Company", "--groups"
    )


class TestMergingMany:
    @pytest.fixture
    def ids(self, companies):
        return companies("Acme|acme.example", "Acme Inc|acme.example|||Ipoh", *["Tern|tern.example"] * 3)

    def plan(self, *options):
        return run("merge_duplicates", "crm.Company", "--on-duplicate", "name=first", *options, "--json")

    def test_plan_apply_and_undo(self, ids):
        before, plan = list(Company.objects.order_by("pk").values()), self.plan()
        assert [group["conflicts"] for group in plan["groups"] if group["survivor"] == ids[0]] == [
            {"name": {"kept": "Acme", "dropped": ["Acme Inc"]}}
        ]
        assert Company.objects.count() == 5
        assert "has merged 2 groups" in run("merge_duplicates", "--apply", plan["batch"])
        assert sorted(Company.objects.values_list("name", "city")) == [("Acme", "Ipoh"), ("Tern", "")]
        with pytest.raises(CommandError, match="which is merged"):
            run("merge_duplicates", "--apply", plan["batch"])
        run("merge_duplicates", "--undo", plan["batch"])
        assert list(Company.objects.order_by("pk").values()) == before

    def test_a_group_that_has_changed_or_is_dismissed_since_the_plan_is_left_out(self, ids):
        batch = self.plan()["batch"]
        Company.objects.filter(pk=ids[1]).update(city="Melaka")
        run("not_duplicates", "crm.Company", *ids[-2:])
        with pytest.raises(SystemExit, match="3"):
            run("merge_duplicates", "--apply", batch)
        assert Company.objects.count() == 5

    def test_a_group_that_has_been_merged_by_hand_needs_nobody(self, ids):
        batch = self.plan()["batch"]
        run("merge_records", "crm.Company", *ids[-3:])
        assert "Nothing is left to merge" in run("merge_duplicates", "--apply", batch)

    @pytest.mark.parametrize("action", ["separate", "create"])
    def test_records_that_an_answer_has_kept_apart_are_left_to_a_person(self, action):
        rows = ["Tern,tern.example,1", "Tern,tern.example,2"] if action == "separate" else ["Tern,,1"]
        load("companies", "name,website,phone", *rows)
        if action == "create":
            load("companies", "name,website,phone", "Tern,,2")
        review.answer(review.open_questions().get().pk, action)
        status, plan = command(
            "merge_duplicates", "crm.Company", "--on-duplicate", "first", "--min-score", "0.1", "--json"
        )
        assert (status, "are different" in plan["groups"][0]["problem"]) == (3, True)
        pks = Company.objects.values_list("pk", flat=True)
        assert "are different" in run(
            "merge_records", "crm.Company", *pks, "--on-duplicate", "first", "--dry-run"
        )

    def test_undo_leaves_a_later_merge_alone(self, ids, companies):
        batch = self.plan()["batch"]
        run("merge_duplicates", "--apply", batch)
        later = run("merge_records", "crm.Company", ids[0], *companies("Acme"), "--json")["merge"]
        with pytest.raises(SystemExit, match="3"):
            run("merge_duplicates", "--undo", batch)
        assert Company.objects.count() == 4
        run("unmerge", later)
        run("merge_duplicates", "--undo", batch)
        assert Company.objects.count() == 6

    def test_an_unknown_field_in_a_policy_is_refused(self, ids):
        with pytest.raises(CommandError, match="'nmae' is no merged field"):
            self.plan("--on-duplicate", "nmae=last")


def test_a_batch_leaves_out_a_parent_with_its_child():
    import_file("companies", CHECKOUT / "importer/crm/samples/companies.csv")
    out = command("merge_duplicates", "crm.Company", "--on-duplicate", "first")[1]
    assert "Left out. One of these links to another as its parent" in out
    assert "would merge 0 groups" in out


def test_a_link_that_is_made_after_the_plan_stops_the_merge(companies):
    pair = companies("Kopi Sdn Bhd", "Kopi Sdn. Bhd.")
    batch = batches.create(Company, find_duplicates(Company, groups=True), on_duplicate=["first"])
    batches.plan(batch)
    Company.objects.filter(pk=pair[0]).update(parent=pair[1])
    batches.merge(batch)
    assert batches.groups_of(batch).get().problem["code"] == "batch.related"


def test_a_link_to_another_group_of_the_batch_is_no_change(companies):
    parents = companies("Kopi Sdn Bhd", "Kopi Sdn. Bhd.")
    branches = companies("Tern Freight Ltd", "Tern Freight Ltd.")
    Company.objects.filter(pk__in=branches).update(parent=parents[1])
    groups = sorted(find_duplicates(Company, groups=True), key=lambda group: group.records)
    batch = batches.create(Company, groups, on_duplicate=["first"])
    batches.plan(batch)
    batches.merge(batch)
    assert dict(Company.objects.values_list("pk", "parent")) == {parents[0]: None, branches[0]: parents[0]}


@pytest.fixture
def linked_batch(companies):
    """It is planned, and its first group links to the loser of its second."""
    branches = companies("Tern Freight Ltd", "Tern Freight Ltd.")
    parents = companies("Kopi Sdn Bhd", "Kopi Sdn. Bhd.")
    Company.objects.filter(pk=branches[0]).update(parent=parents[1])
    groups = sorted(find_duplicates(Company, groups=True), key=lambda group: group.records)
    batches.plan(batch := batches.create(Company, groups, on_duplicate=["first"]))
    return batch


def test_a_batch_that_an_earlier_release_has_planned_is_merged(linked_batch):
    for group in batches.groups_of(linked_batch):
        group.fingerprint = batches.fingerprint(batches.plan_group(linked_batch, group))
        group.save()
    batches.merge(linked_batch)
    assert [group.problem for group in batches.groups_of(linked_batch)] == [None, None]


def test_a_rival_link_that_is_made_after_the_plan_stops_the_merge(linked_batch):
    loser = batches.groups_of(linked_batch)[0].records[1]
    Company.objects.filter(pk=loser).update(parent=Company.objects.create(name="Other"))
    batches.merge(linked_batch)
    assert batches.groups_of(linked_batch)[0].problem["code"] == "batch.changed"


def test_the_admin_does_not_take_a_link_to_another_group_for_a_change(linked_batch, admin_client):
    page = admin_client.get(f"/admin/linking/storedsuggestion/batches/{linked_batch.pk}/")
    assert [group.get("problem") for group in page.context["groups"]] == [None, None]
