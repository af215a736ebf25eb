"""What a person does on a page."""

import pytest
from playwright.sync_api import expect


def csv(*lines, name="rows.csv"):
    return {"name": name, "mimeType": "text/csv", "buffer": "\n".join(lines).encode()}


def ready(locator):
    """The admin's sidebar script moves the page as it loads, and a click can land beside its target.

    The element comes first: until it is there, it may be the previous page that counts as loaded.
    A page that waits for background work is about to load again, which would undo the click.
    """
    locator.and_(locator.page.locator("body:not(:has([data-busy])) *")).wait_for()
    locator.page.wait_for_load_state()
    return locator


def press(page, name):
    ready(page.get_by_role("button", name=name).first).click()


def follow(page, name):
    ready(page.locator("main").get_by_role("link", name=name).first).click()


def sees(page, text):
    expect(page.locator("main")).to_contain_text(text)
    page.wait_for_load_state()


def tab_to(page, locator):
    """Fails if the keyboard cannot reach it."""
    ready(locator)
    for key in ("Tab", "Enter"):  # "Skip to main content"
        if page.evaluate("!document.activeElement.closest('main')"):
            page.keyboard.press(key)
    for _ in range(40):
        page.keyboard.press("Tab")
        if locator.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {locator}")


def choose(page, option):
    """In the focused list, by its first letter. A pause within a typed word would start a new search."""
    for _ in range(40):
        page.keyboard.press(option[0])
        if page.evaluate("document.activeElement.selectedOptions[0].text").startswith(option):
            return
    pytest.fail(f"The keyboard does not reach {option}")


def enter(page, role, name):
    tab_to(page, page.locator("main").get_by_role(role, name=name).first)
    with page.expect_navigation():
        page.keyboard.press("Enter")
