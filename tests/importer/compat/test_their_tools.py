"""django-import-export's own admin mixin and commands, with a ``LinkedResource``."""

import io

import pytest
from django.contrib.admin.models import ADDITION, CHANGE, LogEntry
from django.core.management import call_command
from import_export.formats import base_formats
from openpyxl import load_workbook

from importer.crm.models import Company, Contact
from importer.crm.resources import ContactResource
from tests.factories import CompanyFactory, ContactFactory
from tests.imports import csv_file, stored

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.compatapp.urls")]

PAGES, RESOURCE = "/admin/crm/contact/", "importer.crm.resources.ContactResource"
ROWS = ["email,city,company", "a@x.example,<b>Oslo,Acme", "b@x.example,Rome,ACME"]


def upload(client, lines):
    return client.post(f"{PAGES}import/", {"format": "0", "resource": "0", "import_file": csv_file(lines)})


def confirm(client, page):
    return client.post(f"{PAGES}process_import/", page.context["confirm_form"].initial, follow=True)


def test_the_admin_previews_imports_and_logs(admin_client):
    old = ContactFactory(email="b@x.example")
    page = upload(admin_client, ROWS)
    assert "&lt;b&gt;Oslo" in page.text
    assert not Company.objects.exists()
    assert "1 new, 1 updated" in confirm(admin_client, page).text
    assert stored(Contact, "company__name") == ["Acme", "Acme"]
    new = Contact.objects.get(email="a@x.example")
    assert stored(LogEntry, "action_flag", "object_id") == [(ADDITION, str(new.pk)), (CHANGE, str(old.pk))]


def test_the_admin_shows_an_invalid_row_and_offers_no_confirmation(admin_client):
    page = upload(admin_client, ["email", "nobody"])
    assert "Enter a valid email address." in page.text
    assert "confirm_form" not in page.context


def test_the_admin_announces_and_logs_nothing_that_was_rolled_back(admin_client, monkeypatch):
    page = upload(admin_client, ROWS)
    monkeypatch.setattr(ContactResource, "after_import", lambda *args, **kwargs: 1 / 0, raising=False)
    assert "0 new, 0 updated" in confirm(admin_client, page).text
    assert (Contact.objects.count(), LogEntry.objects.count()) == (0, 0)


def download(client, kind):
    fields = {f"contactresource_{name}": "on" for name in ("city", "company", "company_domain")}
    choice = base_formats.DEFAULT_FORMATS.index(kind)
    return client.post(f"{PAGES}export/", {"format": choice, "resource": "0", **fields}).content


@pytest.mark.parametrize("escapes", [True, False])
def test_the_admin_exports_inert_files(admin_client, settings, escapes):
    settings.IMPORT_EXPORT_ESCAPE_FORMULAE_ON_EXPORT = escapes
    ContactFactory(city="=1+1", company=CompanyFactory(name="@Acme", website="acme.example"))
    lines = download(admin_client, base_formats.CSV).decode().splitlines()
    assert lines == ["city,company,company_domain", "'=1+1,'@Acme,acme.example"]
    cell = load_workbook(io.BytesIO(download(admin_client, base_formats.XLSX))).active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


@pytest.mark.parametrize("kind", ["csv", "xlsx", "json"])
def test_the_commands_export_and_import_again(tmp_path, kind):
    ContactFactory(city="=1+1", company=CompanyFactory(name="Acme"))
    path = tmp_path / f"contacts.{kind}"
    with path.open("w") as file:
        call_command("export", kind, RESOURCE, stdout=file)

    def load(*options):
        call_command("import", RESOURCE, str(path), "--noinput", *options, stderr=(said := io.StringIO()))
        return said.getvalue()

    assert "0 new, 0 updated, 0 deleted and 1 skipped" in load()
    Contact.objects.all().delete()
    assert "1 new" in load("--dry-run")
    assert "1 new" in load()
    assert stored(Contact, "city", "company__name") == [("=1+1", "Acme")]


def test_the_import_command_leaves_no_row_out_unsaid(tmp_path, caplog):
    (path := tmp_path / "contacts.csv").write_text("email\nnone\na@x.example\n")
    call_command("import", RESOURCE, str(path), "--noinput", stderr=io.StringIO())
    assert "has held or rejected 1 of its rows" in caplog.text
