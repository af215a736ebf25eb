"""A live site, a real worker and the system's Chromium."""

import shutil
import threading

import pytest
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from tests.faults.support import until
from tests.processes import manage

QUEUE = "django_tasks_db.DatabaseBackend"
CHROMIUM = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
)
PATIENCE = 120_000  # milliseconds; only a failing test waits that long


@pytest.fixture(scope="package")
def browser(django_db_setup):
    """Per package, since Playwright's event loop stays on the main thread until it stops."""
    program = next(filter(None, map(shutil.which, CHROMIUM)), None)
    if not program:
        pytest.fail("Chromium is not on PATH. `make test` installs it.", pytrace=False)
    connection.close()  # within that loop Django makes another, and this one would count as a stray
    expect.set_options(timeout=PATIENCE)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # the ORM takes that loop for async code
        chromium = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield chromium
        chromium.close()
        connection.close()


@pytest.fixture
def page(browser, live_server, transactional_db):
    """A fresh visitor, for whom ``page.goto("/admin/")`` works. A script's error fails the test."""
    context = browser.new_context(base_url=live_server.url, viewport={"width": 1280, "height": 900})
    context.set_default_timeout(PATIENCE)
    tab, errors = context.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error))
    # The first listener turns interception on without waiting, so a key press could overtake a later one.
    tab.on("filechooser", lambda chooser: None)
    yield tab
    context.close()
    # A request that is still under way would write, log or raise in the next test.
    until(lambda: not any("process_request" in thread.name for thread in threading.enumerate()))
    assert not errors


@pytest.fixture
def log_in(page, client, live_server, settings):
    """``log_in(user)`` returns the page, with that user's session."""

    def as_user(user):
        client.force_login(user)
        name = settings.SESSION_COOKIE_NAME
        page.context.add_cookies(
            [{"name": name, "value": client.cookies[name].value, "url": live_server.url}]
        )
        return page

    return as_user


@pytest.fixture
def admin_page(log_in, admin_user):
    """The page of a superuser."""
    return log_in(admin_user)


@pytest.fixture
def queue(settings, transactional_db):
    """Tasks wait in the database, and nothing takes them."""
    settings.TASKS = {"default": {"BACKEND": QUEUE}}


@pytest.fixture
def start_worker(queue, tmp_path):
    """``start_worker(NAME="value")`` returns a ``db_worker`` process with that environment."""
    started = []

    def start(**env):
        with (tmp_path / f"worker-{len(started)}.log").open("w") as log:
            words = ("db_worker", "--no-reload", "--no-startup-delay", "--interval", "0.1")
            started.append(manage(*words, env={"TEST_TASKS": QUEUE, **env}, stdout=log, stderr=log))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
    for log in sorted(tmp_path.glob("worker-*.log")):
        print(log.read_text())  # shown when the test fails


@pytest.fixture
def worker(start_worker):
    return start_worker()
