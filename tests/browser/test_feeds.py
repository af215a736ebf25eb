"""An order file and a snapshot, in Chromium, with a real worker."""

from playwright.sync_api import expect

from tests.browser.hands import csv, follow, press, ready, sees
from tests.imports import load, stored
from tests.orderapp.imports import Payroll, sizes
from tests.orderapp.models import Employee, Land


def upload(page, model, *lines):
    page.goto(f"/admin/orderapp/{model}/import/")
    page.get_by_label("File", exact=False).first.set_input_files(csv(*lines))
    press(page, "Upload")


def test_an_order_file_fills_every_level(admin_page, worker):
    page = admin_page
    upload(
        page,
        "saleline",
        "order,date,customer,Client,city,sku,item,artist,album,qty",
        "S-1,2027-01-05,C1,Ann Lee,Oslo,T1,Intro,Accept,Live,1",
        "S-1,2027-01-05,C1,Ann Lee,Oslo,T2,Outro,Accept,Live,2",
    )
    ready(page.get_by_label("Client", exact=True)).select_option(label="Sale › Buyer: name")
    page.get_by_text("Give every row the same value").click()
    page.get_by_role("textbox", name="Sale › Ship to › Land").fill("Norway")
    press(page, "Preview")
    expect(page.get_by_role("row", name="Sale › Ship to › Land 0 1 0 0 0")).to_be_visible()
    press(page, "Confirm import")
    sees(page, "The import has finished with 2 rows")
    assert sizes() == {"Land": 1, "State": 1, "Shelf": 2, "Article": 2, "Buyer": 1, "Sale": 1, "SaleLine": 2}
    assert stored(Land, "name") == ["Norway"]
    ready(page.get_by_role("row", name="Sale › Buyer").get_by_role("link")).click()
    follow(page, "Ann Lee")
    sees(page, "rows.csv, row 2, as its Sale › Buyer")


def test_a_large_retirement_is_seen_and_then_allowed(admin_page, worker):
    page, lines = admin_page, ["no,name", *(f"E{n},Person {n}" for n in range(20))]
    load(Payroll, *lines)
    upload(page, "employee", *lines[:11])
    ready(page.get_by_label("The file is complete")).check()
    press(page, "Preview")
    expect(page.get_by_role("row", name="Person 19")).to_contain_text("The file lacks its id, E19")
    press(page, "Confirm import")
    expect(page.get_by_label("Retire these 10 records")).to_be_focused()
    page.get_by_label("Retire these 10 records").check()
    press(page, "Confirm import")
    sees(page, "The import has finished")
    assert Employee.objects.filter(active=False).count() == 10
    page.goto("/admin/importer/run/")
    follow(page, "Feeds")
    expect(page.get_by_role("row", name="Done 10 0 0 10 0 0 0")).to_be_visible()
