"""The import journeys, in Chromium, with a real worker."""

import re
from contextlib import closing
from datetime import date

import pytest
from django.db import connection
from playwright.sync_api import expect

from config.state import CHECKOUT
from importer.crm.models import Company, Contact, Product
from importer.models import Run
from tests.browser import impatient
from tests.browser.hands import choose, csv, enter, follow, press, ready, sees, tab_to
from tests.factories import ProductFactory
from tests.faults.support import until, waiting
from tests.imports import outcomes, stored

SAMPLE = CHECKOUT / "importer/crm/samples/contacts.csv"


def upload(page, model, file):
    page.goto(f"/admin/crm/{model}/import/")
    page.get_by_label("File").set_input_files(file)
    press(page, "Upload")


def test_from_a_messy_file_to_linked_records_and_back(admin_page, start_worker):
    page = admin_page
    upload(page, "contact", SAMPLE)
    sees(page, "No worker has taken this yet")
    start_worker()
    expect(page.get_by_label("Company Domain", exact=True)).to_have_value("company_domain")
    page.get_by_label("City", exact=True).select_option(label="Do not import")
    press(page, "Preview")
    expect(page.get_by_role("row", name="Acme Inc")).to_contain_text("ACME CORP")
    assert not Company.objects.exists()
    ready(page.get_by_role("button", name="Confirm import")).dblclick()
    sees(page, "The import has finished with 17 rows")
    result = page.url
    assert stored(Contact, "city") == [""] * 12
    assert Run.objects.filter(options__dry_run=False).count() == 1

    with page.expect_download() as download:
        follow(page, "Download rejected rows")
    assert "no address given" in download.value.path().read_text()
    follow(page, "Answer 2 questions")
    sees(page, "Index")
    page.goto(result)
    follow(page, "See the created records")
    follow(page, "Sales Desk")
    expect(page.locator("#importer-origins")).to_contain_text("contacts.csv, row 2")

    page.goto(result)
    follow(page, "Undo this import")
    press(page, "Check what would be kept")
    sees(page, "nothing would be kept")
    page.reload()
    sees(page, "Whatever has been edited")
    press(page, "Yes, undo the import")
    sees(page, "This import was undone")
    assert not Contact.objects.exists()
    assert not Company.objects.exists()

    upload(page, "contact", SAMPLE)
    expect(page.get_by_label("City", exact=True)).to_have_value("")


def test_by_keyboard_alone_through_a_refusal_with_hostile_text(admin_page, worker):
    page, hostile = admin_page, "<img src=x onerror=missing()>"
    page.goto("/admin/")
    enter(page, "link", "Import products")
    tab_to(page, page.get_by_label("File"))
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(csv(f"sku,{hostile}", f"{hostile},02/03/2027", name=f"{hostile}.csv"))
    enter(page, "button", "Upload")
    tab_to(page, page.get_by_label(hostile, exact=True))
    choose(page, "Avail")
    enter(page, "button", "Preview")
    expect(page.get_by_label("Date order")).to_be_focused()
    choose(page, "Day")
    enter(page, "button", "Preview")
    enter(page, "button", "Confirm import")
    sees(page, "The import has finished")
    assert stored(Product, "sku", "available_on") == [(hostile, date(2027, 3, 2))]
    enter(page, "link", "Undo this import")
    enter(page, "button", "Yes, undo the import")
    sees(page, "This import was undone")


@pytest.fixture
def halfway(admin_page, start_worker):
    """A run of 50 rows that waits in its third chunk, until ``blocker`` lets go of a record."""
    page, worker = admin_page, start_worker(DJANGO_SETTINGS_MODULE=impatient.__name__)
    ProductFactory(sku="P-25")
    upload(page, "product", csv("sku,name", *(f"P-{n},Cable" for n in range(50))))
    press(page, "Preview")
    sees(page, "This is what importing it will do")
    with closing(connection.get_new_connection(connection.get_connection_params())) as blocker:
        blocker.execute("SELECT 1 FROM crm_product FOR UPDATE")
        press(page, "Confirm import")
        sees(page, re.compile(r"40%\s+20 created"))
        until(waiting)
        yield page, worker, blocker


def finishes_with_each_row_once(page):
    sees(page, "The import has finished with 50 rows")
    assert outcomes(Run.objects.latest("pk")) == {"created": 49, "updated": 1}
    assert stored(Product, "name") == ["Cable"] * 50


def test_cancel_stops_after_the_chunk_and_resume_does_the_rest(halfway):
    page, _, blocker = halfway
    press(page, "Cancel")
    sees(page, "Stopping after the present batch")
    blocker.rollback()
    sees(page, "The 30 rows counted below")
    assert Product.objects.count() == 30
    press(page, "Resume")
    finishes_with_each_row_once(page)


@pytest.mark.parametrize("by_button", [True, False], ids=["by the button", "by itself"])
def test_a_killed_workers_run_stalls_and_resumes(halfway, start_worker, settings, by_button):
    page, worker, blocker = halfway
    worker.kill()
    worker.wait()
    settings.IMPORTER_STALLED_AFTER = impatient.IMPORTER_STALLED_AFTER
    blocker.rollback()
    sees(page, "This run has stalled")
    assert Product.objects.count() == 21
    if by_button:
        press(page, "Resume")
        sees(page, "No worker has taken this yet")
    start_worker(DJANGO_SETTINGS_MODULE=impatient.__name__)
    finishes_with_each_row_once(page)


def test_look_alikes_are_joined_in_the_preview(admin_page, worker):
    page = admin_page
    Company.objects.create(name="Tern Freight Ltd", city="Oslo")
    lines = ("a@mail.example,Tern Freight,", "b@mail.example,Acme Corp,", "c@mail.example,,acme.example")
    upload(page, "contact", csv("email,company,company_domain", *lines))
    press(page, "Preview")
    sees(page, "3 new records resemble another")
    follow(page, "See the look-alikes")
    press(page, "Tern Freight is Tern Freight Ltd")
    sees(page, "2 new records resemble another")
    press(page, "Acme Corp is acme.example")
    expect(page.get_by_role("row", name="Company 1 1 0")).to_be_visible()  # found, to create, to update
    press(page, "Confirm import")
    sees(page, "The import has finished")
    assert stored(Company, "name", "website") == [("Acme Corp", "acme.example"), ("Tern Freight Ltd", "")]
