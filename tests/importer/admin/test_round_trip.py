"""Export, edit in a spreadsheet, import."""

import csv
import io

import pytest
from django.contrib import admin
from django.urls import reverse

from importer.crm.models import Company, Contact, Tag
from linking import merging, review
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.admin.clerk import Clerk
from tests.imports import outcomes, stored
from tests.tenantapp.factories import CustomerFactory, StaffFactory, tenant_staff
from tests.tenantapp.models import Customer, Lead

pytestmark = pytest.mark.django_db


def export(clerk, model=Contact):
    path = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_export")
    form = clerk.open(path).form
    fields = {field.name: "on" for field in form if field.widget_type == "checkbox"}
    reply = clerk.client.post(path, {"format": 0, "resource": 0, **fields})
    return list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"))))[::-1]  # oldest first


def preview(clerk, rows, model=Contact, **options):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return clerk.upload(model, text.getvalue()).preview(**options)


def contact(email, name="Jo", **more):
    return ContactFactory(email=email, first_name=name, **{"company": None, **more})


def test_an_edited_key_and_a_record_without_one_are_updates(clerk):
    contact("jo@mail.example"), contact("", "Bo"), contact("jo@mail.example", "Twin")
    jo, bo, twin = export(clerk)
    run = preview(clerk, [jo | {"email": "joanna@mail.example"}, bo | {"city": "Oslo"}, twin]).confirm().run
    assert (outcomes(run), run.keyless) == ({"updated": 2, "unchanged": 1}, 0)
    assert "Not imported" not in clerk.text
    assert stored(Contact, "first_name", "email") == [
        ("Bo", ""),
        ("Jo", "joanna@mail.example"),
        ("Twin", "jo@mail.example"),
    ]


def test_a_key_can_be_put_back_and_respelt(clerk):
    contact("jo@mail.example")
    for email in ("typo@mail.example", "jo@mail.example", "Jo@Mail.example"):
        run = preview(clerk, [export(clerk)[0] | {"email": email}]).confirm().run
        assert (outcomes(run), stored(Contact, "email")) == ({"updated": 1}, [email])


def test_a_tag_that_is_taken_out_of_its_cell_is_reported(clerk):
    contact("jo@mail.example").tags.set(Tag.objects.create(name=name) for name in ("vip", "old"))
    preview(clerk, [export(clerk)[0] | {"tags": "vip"}]).confirm()
    assert "keeps 'old', since an import only adds" in clerk.text
    assert "'vip'" not in clerk.text


def test_a_copied_row_is_a_new_record(clerk):
    contact("jo@mail.example")
    [jo] = export(clerk)
    run = preview(clerk, [jo | {"email": "bo@mail.example", "first_name": "Bo"}, jo]).confirm().run
    assert outcomes(run) == {"created": 1, "unchanged": 1}


def test_another_records_key_is_left_out_and_reported(clerk):
    contact("jo@mail.example"), contact("bo@mail.example", "Bo")
    preview(clerk, [export(clerk)[0] | {"email": "bo@mail.example", "city": "Oslo"}]).confirm()
    assert "another contact has 'bo@mail.example'" in clerk.text
    assert Contact.objects.get(city="Oslo").email == "jo@mail.example"


def test_a_held_row_keeps_its_reference(clerk):
    contact("jo@mail.example")
    rows = [export(clerk)[0] | {"email": "new@mail.example", "company": "Acme"}]
    preview(clerk, rows, missing_company="hold").confirm()
    review.answer(review.open_questions().get().pk, "create")
    assert stored(Contact, "email", "company__name") == [("new@mail.example", "Acme")]


@pytest.mark.parametrize("change", ["site", "id", "deleted", "merged"])
def test_a_reference_that_does_not_hold_here_is_ignored(clerk, settings, change):
    jo, bo = contact("jo@mail.example"), contact("", "")
    row = export(clerk)[0] | {"email": "new@mail.example"}
    if change == "site":
        settings.SECRET_KEY = "another"
        clerk = Clerk(clerk.user)
    elif change == "id":
        row["record_reference"] = f"{row['record_reference'].partition('-')[0]}-{bo.pk}"
    elif change == "deleted":
        jo.delete()
    else:
        merging.merge(Contact, bo.pk, [jo.pk])
    assert outcomes(preview(clerk, [row]).confirm().run) == {"created": 1}


def test_another_tenant_ignores_a_reference():
    ours, theirs = Clerk(tenant_staff()), Clerk(tenant_staff())
    CustomerFactory(shop=ours.user.shops.get(), name="Ann")
    rows = [export(ours, Customer)[0] | {"name": "Bea"}]
    assert outcomes(preview(theirs, rows, Customer).confirm().run) == {"created": 1}
    assert stored(Customer, "name") == ["Ann", "Bea"]


def test_edits_that_are_not_applied_are_named_with_the_way_to_apply_them(clerk):
    jo = contact("jo@mail.example", city="Oslo", company=CompanyFactory(name="Acme", website="acme.example"))
    jo.tags.add(Tag.objects.create(name="vip"))
    rows = [export(clerk)[0] | {"city": "", "tags": "", "company": "Apex"}]
    assert "2 emptied cells will not be applied" in preview(clerk, rows).text
    assert "company Apex Acme" in clerk.follow("Not written").text
    assert "City is blank in the file and keeps its value" in clerk.follow("emptied cells").text
    assert "--blank" not in clerk.text
    assert "emptied" not in preview(clerk, rows, blank="clear").confirm().text
    assert (stored(Contact, "city", "tags"), stored(Company, "name")) == ([("", None)], ["Acme"])


def test_an_admin_can_leave_the_references_out(clerk, monkeypatch):
    contact("jo@mail.example")
    monkeypatch.setattr(admin.site.get_model_admin(Contact), "export_references", False)
    assert "record_reference" not in export(clerk)[0]


def test_a_reference_does_not_reach_past_the_admins_queryset(clerk):
    Lead.objects.create(name="Theirs", owner="other")
    rows = [export(clerk, Lead)[0] | {"name": "Mine"}]
    preview(Clerk(StaffFactory(may=["tenantapp"])), rows, Lead).confirm()
    assert stored(Lead, "name") == ["Mine", "Theirs"]


def test_an_exported_blank_record_is_found_but_a_remark_is_rejected(clerk):
    Contact.objects.create()
    [row] = export(clerk)
    rows = [row | {"Notes": ""}, dict.fromkeys(row, "") | {"Notes": "call later"}]
    assert outcomes(preview(clerk, rows).confirm().run) == {"unchanged": 1, "rejected": 1}
