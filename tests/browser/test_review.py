"""The review journeys, in Chromium."""

import pytest
from playwright.sync_api import expect

from importer.crm.models import Company, Contact
from linking import suggestions
from tests.browser.hands import enter, follow, press, ready, sees, tab_to
from tests.factories import CompanyFactory, ContactFactory
from tests.imports import link, load, stored

QUEUE = "/admin/linking/question/"
HOSTILE = "<img src=x onerror=document.title=1>"


def namesakes(name, *cities):
    return [CompanyFactory(name=name, city=city) for city in cities]


def test_questions_are_answered_one_after_another_and_an_answer_is_withdrawn(admin_page, worker):
    page, (_, penang), stone = (
        admin_page,
        namesakes("Acme", "Ipoh", "Penang"),
        CompanyFactory(name="Stone Co"),
    )
    namesakes("Twin", "Muar", "")
    link(*["Acme/"] * 5, *["Twin/"] * 4, *["Stone/"] * 3, f"{HOSTILE}/", missing={"company": "hold"})
    load("companies", "name,website,city", "Kopi,kopi.example,Ipoh", "Kopi Corner,kopi.example,Penang")
    page.goto(QUEUE)
    sees(page, "5 questions hold back 15 rows")
    follow(page, "Start answering")
    press(page, f"Link to #{penang.pk}")
    sees(page, "“Twin” matched 2 companies")
    press(page, "Merge these 2")
    sees(page, "There is no company “Stone”")
    page.get_by_role("searchbox", name="Search companies").fill("stone co")
    with page.expect_navigation():  # the page before offers the same record
        press(page, "Search")
    press(page, f"Link to #{stone.pk}")
    press(page, "Choose row 3")
    ready(page.get_by_label("City: Ipoh")).check()
    press(page, "Make one company")
    expect(page.locator("main h1")).to_have_text(f"There is no company “{HOSTILE}”")
    press(page, "Create new company")
    sees(page, "No questions are waiting")
    expect(page.locator("main img")).to_have_count(0)
    assert (penang.contacts.count(), stone.contacts.count(), Contact.objects.count()) == (5, 3, 13)
    assert Company.objects.get(name="Twin").contacts.count() == 4
    assert Company.objects.get(name="Kopi Corner").city == "Ipoh"

    page.get_by_role("link", name="Remembered answers").click()
    press(page, "Withdraw the answer about Acme")
    sees(page, "is withdrawn")
    assert load("contacts", "email,company", "new@mail.example,Acme").held == 1


def test_a_wrong_link_is_seen_coming_and_mended_on_a_phone(admin_page):
    page, (ipoh, penang) = admin_page, namesakes("Acme", "Ipoh", "Penang")
    load("companies", "name,city", "Acme,Muar")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(QUEUE)
    follow(page, "Start answering")
    expect(page.locator("main del", has_text="Ipoh")).to_be_in_viewport()
    expect(page.get_by_role("row", name=f"#{ipoh.pk}")).to_contain_text("Replaces its city")
    press(page, f"Link to #{ipoh.pk}")
    sees(page, "No questions are waiting")
    page.goto("/admin/linking/answer/")
    follow(page, "Acme")
    press(page, "Change")
    sees(page, "is taken back")
    press(page, f"Link to #{penang.pk}")
    sees(page, "No questions are waiting")
    assert stored(Company, "pk", "city") == [(ipoh.pk, "Ipoh"), (penang.pk, "Muar")]


def test_a_worker_carries_out_one_answer_for_many(admin_page, start_worker):
    page = admin_page
    link(*(f"Firm {n}/" for n in range(12)), missing={"company": "hold"})
    page.goto(QUEUE)
    page.get_by_label("Select all on this page").check()
    page.get_by_label("One answer for those selected").select_option("create")
    press(page, "Continue")
    press(page, "Yes, give this answer")
    sees(page, "A background task sees to the 12 rows")
    assert not Contact.objects.exists()
    start_worker()
    sees(page, "No questions are waiting")  # the page follows by itself
    assert Contact.objects.exclude(company=None).count() == 12


def test_duplicates_are_scanned_dismissed_merged_and_unmerged(admin_page, worker):
    page = admin_page
    ipoh, penang = (CompanyFactory(name="Acme", website="acme.example", city=c) for c in ("Ipoh", "Penang"))
    CompanyFactory.create_batch(2, name="Index", website="index.example")
    contacts = [ContactFactory(company=company) for company in (ipoh, ipoh, penang)]
    page.goto("/admin/linking/storedsuggestion/?model=crm.company")
    ready(page.get_by_role("row", name="Index").get_by_role("button", name="Not duplicates")).click()
    sees(page, "will not be suggested again")
    follow(page, "Merge…")
    sees(page, "1 contact will move")
    page.get_by_label("City: Ipoh").check()
    press(page, f"Keep #{penang.pk} instead")
    sees(page, "2 contacts will move")
    press(page, "Merge 2 companies")
    sees(page, "No duplicate companies were found")
    assert list(Company.objects.filter(name="Acme").values_list("pk", "city")) == [(penang.pk, "Ipoh")]

    follow(page, "undo this merge")
    press(page, "Unmerge…")
    sees(page, "Nothing has changed yet")
    press(page, "Yes, unmerge")
    sees(page, "is undone")
    assert stored(Contact, "pk", "company") == [(contact.pk, contact.company_id) for contact in contacts]


def test_merge_selected(admin_page):
    page = admin_page
    *_, other = [*namesakes("Acme", "Ipoh", ""), CompanyFactory(name="Other")]
    page.goto("/admin/crm/company/")
    page.locator("#action-toggle").check()
    page.locator("[name=action]").select_option("merge_selected")
    page.locator("[name=index]").click()
    press(page, f"Leave out #{other.pk}")
    press(page, "Merge 2 companies")
    sees(page, "Merged 2 companies")
    assert page.url.endswith("/admin/crm/company/")
    assert stored(Company, "name", "city") == [("Acme", "Ipoh"), ("Other", "")]


def test_the_keyboard_is_enough(admin_page):
    page, (_, penang) = admin_page, namesakes("Acme", "Ipoh", "Penang")
    namesakes("Twin", "Muar", "Kluang")
    link("Acme/", "Acme/", "Twin/")
    page.goto(QUEUE)
    enter(page, "link", "Start answering")
    enter(page, "button", f"Link to #{penang.pk}")
    enter(page, "button", "Merge these 2")
    tab_to(page, page.get_by_label("City: Muar"))
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")  # merges, and does not press "Keep … instead"
    sees(page, "No questions are waiting")
    assert stored(Contact, "company__city") == ["Kluang", "Penang", "Penang"]
    enter(page, "link", "undo this merge")
    enter(page, "button", "Unmerge…")
    enter(page, "button", "Yes, unmerge")
    assert Company.objects.filter(name="Twin").count() == 2


@pytest.mark.parametrize("path", [QUEUE, "/admin/linking/storedsuggestion/?model=crm.company"])
def test_a_list_is_readable_on_a_phone(admin_page, path):
    page = admin_page
    namesakes("Northern Freight", "Ipoh", "Penang")
    link("Northern Freight/")
    suggestions.refresh(Company)
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(path)
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert page.locator("main tbody").get_by_role("link").first.bounding_box()["height"] < 50


def test_many_groups_are_planned_merged_and_unmerged(admin_page, worker):
    page = admin_page
    for name in ("Acme", "Acme Inc", "ACME", "Tern", "Tern Ltd"):
        CompanyFactory(name=name, website=f"{name[:4]}.example")
    page.goto("/admin/linking/storedsuggestion/?model=crm.company")
    sees(page, "and up to date")
    press(page, "See the plan")
    press(page, "Merge 2 groups")
    sees(page, "2 groups are merged")
    assert stored(Company, "name") == ["Acme", "Tern"]
    press(page, "Unmerge all 2")
    sees(page, "Unmerge 2 groups?")
    assert Company.objects.count() == 2
    press(page, "Yes, unmerge")
    sees(page, "The batch is undone")
    assert Company.objects.count() == 5
