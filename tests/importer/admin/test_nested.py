"""One file that fills several tables, through the import pages."""

import pytest
from django.urls import reverse

from linking.models import Question
from tests.importer.admin.clerk import Clerk, downloaded, url
from tests.imports import load, outcomes, stored
from tests.orderapp.imports import HEADER, Lines, sizes
from tests.orderapp.models import Buyer, Desk, Employee, Land, SaleLine, State
from tests.tenantapp.factories import CustomerFactory, StaffFactory, tenant_staff
from tests.tenantapp.models import Customer, Parcel

pytestmark = pytest.mark.django_db

FIRST = "S-1,2027-01-05,C1,Ann Lee,Oslo,Norway,T1,Intro,Accept,Live,1"
SECOND = "S-2,2027-01-06,C2,Bo Ek,Lund,Sweden,T2,Outro,Accept,Live,2"
RENAMED = FIRST.replace("Ann Lee", "Ann Berg")


def upload(clerk, *lines, resource=0):
    return clerk.upload(SaleLine, *lines, resource=resource)


def links(clerk):
    ways = ("matched", "created", "updated", "differing")
    return {link["label"]: tuple(link[way] for way in ways) for link in clerk.page.context["links"]}


def url_of(clerk, label, way):
    return next(link["urls"][way] for link in clerk.page.context["links"] if link["label"] == label)


def constant(clerk, label):
    return next(field.name for field in clerk.form if field.label == label and field.name.startswith("set_"))


def staff_without(*lacking):
    user = StaffFactory(may=["orderapp"])
    user.user_permissions.remove(*user.user_permissions.filter(codename__in=lacking))
    return Clerk(user)


def test_the_template_and_the_columns_have_every_level(clerk):
    template = downloaded(clerk.client.get(reverse("admin:orderapp_saleline_import_template")))
    assert sorted(template.strip().split(",")) == sorted(HEADER.split(","))
    upload(clerk, HEADER, FIRST)
    assert clerk.mapping == HEADER.split(",")
    for label in ("Sale › Buyer: code", "Sale › Ship to › Land", "Article › Shelf: level 2"):
        assert label in clerk.text
    assert "Sale › Ship to: if the land is not found" in clerk.text
    assert "No column is imported" not in clerk.text


def test_the_preview_and_the_result_count_every_level_and_lead_to_its_records(clerk):
    load(Lines, HEADER, FIRST)
    expected = {
        "Article": (1, 1, 0, 0),
        "Article › Shelf": (2, 0, 0, 0),
        "Sale": (1, 1, 0, 0),
        "Sale › Buyer": (1, 1, 1, 0),
        "Sale › Ship to": (1, 1, 0, 0),
        "Sale › Ship to › Land": (1, 1, 0, 0),
    }
    assert links(upload(clerk, HEADER, RENAMED, SECOND, resource=1).preview()) == expected
    assert "Bo Ek" in clerk.follow("Sale › Buyer").text
    assert links(clerk.confirm()) == expected
    created, updated = (url_of(clerk, "Sale › Buyer", way) for way in ("created", "updated"))
    assert list(map(str, clerk.open(created).listed)) == ["Bo Ek"]
    assert "as Sale › Buyer" in clerk.text
    assert list(map(str, clerk.open(updated).listed)) == ["Ann Berg"]
    assert "rows.csv, row 2, as its Sale › Buyer" in clerk.follow("Ann Berg").text
    assert clerk.open(created.replace("sale.buyer", "sale")).listed == []


def test_a_link_cell_that_is_not_written_is_listed_and_never_called_the_same(clerk):
    load(Lines, HEADER, FIRST)
    for step in (upload(clerk, HEADER, RENAMED).preview, clerk.confirm):
        assert links(step())["Sale › Buyer"] == (1, 0, 0, 1)
        assert "Same as the file" not in clerk.text
        assert "differ from what those records have" in clerk.text
        assert "customer_name Ann Berg Ann Lee" in clerk.follow("Not written").text


def test_what_a_linked_record_keeps_is_hidden_from_who_may_not_view_it():
    load(Lines, HEADER, FIRST)
    clerk = upload(staff_without("view_buyer", "change_buyer"), HEADER, RENAMED).preview()
    assert "Ann Berg another value" in clerk.follow("Not written").text
    assert "Ann Lee" not in clerk.text


@pytest.mark.parametrize(("choice", "outcome"), [("skip", "skipped"), ("reject", "rejected")])
def test_new_rows_can_be_left_out(clerk, choice, outcome):
    load(Lines, HEADER, FIRST)
    before = sizes()
    run = upload(clerk, HEADER, FIRST, SECOND).preview(on_new=choice).confirm().run
    assert outcomes(run) == {"unchanged": 1, outcome: 1}
    assert sizes() == before


def test_options_that_contradict_each_other_are_refused_in_the_pages_words(clerk):
    upload(clerk, HEADER, FIRST).preview(on_new="skip", on_existing="create")
    assert "new records have to be created" in clerk.text


def test_a_constant_stands_for_a_column_and_is_not_remembered(clerk):
    clerk.upload(State, "name", "Oslo", "Bergen")
    assert "A new record needs Land" in clerk.text
    assert "land: Norway" in clerk.preview(**{constant(clerk, "Land"): "Norway"}).text
    clerk.confirm()
    assert stored(State, "name", "land__name") == [("Bergen", "Norway"), ("Oslo", "Norway")]
    clerk.upload(State, "name", "Lund")
    assert not clerk.form[constant(clerk, "Land")].value()


def test_a_constant_replaces_only_a_column_that_is_not_imported(clerk):
    clerk.upload(State, "name,land", "Oslo,Norge")
    norway = {constant(clerk, "Land"): "Norway"}
    assert "“land” fills this already" in clerk.preview(**norway).text
    assert "Rename the file's column “land”" in clerk.preview(**norway, column_0="", column_1="name").text
    clerk.preview(**norway, column_0="name", column_1="").confirm()
    assert stored(State, "name", "land__name") == [("Oslo", "Norway")]


def test_a_question_names_a_linked_key_part(clerk):
    norway = Land.objects.create(pk=98765, name="Norway")
    State.objects.bulk_create([State(name="Oslo", land=norway), State(name="Oslo", land=norway)])
    upload(clerk, HEADER, FIRST).preview().confirm().follow("Answer 1 question")
    queue = clerk.text
    page = clerk.open(reverse("admin:linking_question_change", args=[Question.objects.get().pk])).text
    for text in (queue, page):
        assert "“Norway / Oslo” matched 2 states" in text
        assert "98765" not in text


def test_a_nested_record_is_created_only_with_its_add_permission():
    clerk = upload(staff_without("add_land"), HEADER, FIRST)
    assert "create" not in dict(clerk.form.fields["missing_sale.ship_to.land"].choices)
    assert clerk.preview(**{"missing_sale.ship_to.land": "create"}).form.errors
    assert outcomes(clerk.preview(**{"missing_sale.ship_to.land": "hold"}).confirm().run) == {"held": 1}
    assert sizes() == {}


def test_a_nested_record_is_changed_only_with_its_change_permission():
    load(Lines, HEADER, FIRST)
    clerk = upload(staff_without("change_buyer"), HEADER, RENAMED, resource=1).preview().confirm()
    assert stored(Buyer, "name") == ["Ann Lee"]
    assert links(clerk)["Sale › Buyer"] == (1, 0, 0, 1)


def test_undo_takes_the_permission_of_every_level():
    run = upload(Clerk(StaffFactory(may=["orderapp"])), HEADER, FIRST).preview().confirm().run
    assert staff_without("delete_land").do("undo", run).page.status_code == 403
    staff_without().do("undo", run)
    assert sizes() == {}


def test_a_tenants_nested_records_and_runs_are_its_own():
    ours, theirs = Clerk(tenant_staff()), Clerk(tenant_staff())
    foreign = CustomerFactory(shop=theirs.user.shops.get(), email="jo@shop.example", name="Secret")
    run = ours.load(Parcel, "code,delivery,email,name", "P-1,D-1,jo@shop.example,Jo")
    assert outcomes(run) == {"created": 1}
    assert Parcel.objects.get().delivery.customer == Customer.objects.get(shop=ours.user.shops.get())
    assert stored(Customer, "name") == ["Jo", foreign.name]
    assert theirs.client.get(url("change", run)).status_code == 404


@pytest.mark.parametrize(("lacking", "lands"), [((), ["Norway", "Sweden"]), (["change_employee"], [])])
def test_a_linked_record_gains_members_only_from_who_may_change_it(lacking, lands):
    jo, clerk = Employee.objects.create(email="jo", name="Jo"), staff_without(*lacking)
    clerk.upload(Desk, "name,email,lands", "1,jo,Norway|Sweden")
    assert "User › Lands" in clerk.text
    assert links(clerk.preview()) == links(clerk.confirm())
    assert (stored(Land, "name"), sorted(map(str, jo.lands.all()))) == (lands, lands)
    if lands:
        assert list(map(str, clerk.open(url_of(clerk, "User", "updated")).listed)) == ["Jo"]
        assert "rows.csv, row 2, as its User" in clerk.follow("Jo").text
    else:
        assert links(clerk)["User"] == (1, 0, 0, 1)
