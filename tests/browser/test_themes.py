"""The pages under each admin theme, light and dark, on a desk and on a phone."""

import socket
import subprocess
import time

import pytest

from config.state import CHECKOUT
from importer.crm.models import Company, Contact
from linking import suggestions
from linking.models import Question
from tests.browser import themed
from tests.browser.hands import csv
from tests.factories import CompanyFactory
from tests.importer.admin.clerk import Clerk
from tests.processes import free_port, manage

# A canvas turns any CSS colour into numbers, and lays see-through ones over each other.
FAULTS = """async () => {
  await document.fonts.ready;
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const brightness = (colours) => {
    for (const colour of ["#fff", ...colours]) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const ground = (e) => (e ? [...ground(e.parentElement), getComputedStyle(e).backgroundColor] : []);
  const faults = document.documentElement.scrollWidth > innerWidth + 1 ? ["the page is too wide"] : [];
  for (const e of document.querySelectorAll(".importer-scroll, .scroll, .results")) {
    if (innerWidth > 767 && e.querySelector(".sheet")) continue;  // a file may have any number of columns
    if (e.scrollWidth > e.clientWidth + 1) faults.push(`scrolls sideways: ${e.outerHTML.slice(0, 90)}`);
  }
  for (const e of document.querySelectorAll("#content-main :is(a, .button, input, td, p, table, fieldset)")) {
    const style = getComputedStyle(e), name = e.outerHTML.slice(0, 90);
    const hasBorder = parseFloat(style.borderTopWidth) > 0;
    const hasGround = ground(e).pop() !== "rgba(0, 0, 0, 0)";
    const isShown = e.checkVisibility({visibilityProperty: true});
    if (e.matches("fieldset:not([hidden])") && !isShown) faults.push(`hidden: ${name}`);
    if (!e.offsetWidth || e.matches("[type=checkbox], [type=radio], .visually-hidden")) continue;
    if (e.matches("#searchbar")) continue;  // the theme's own
    const contrast = brightness([...ground(e), style.color]) / brightness(ground(e));
    if (Math.max(contrast, 1 / contrast) < 3) faults.push(`unreadable: ${name}`);
    if (e.matches(".button, [type=submit]") && !hasGround) faults.push(`bare: ${name}`);
    if (e.matches("[type=text], [type=search], [type=number]") && !hasBorder) faults.push(`unseen: ${name}`);
    if (e.matches("table") && style.display === "grid") faults.push(`no table: ${name}`);
  }
  return faults;
}"""


@pytest.fixture
def site(request, transactional_db):
    """The address of a server under the theme ``request.param``."""
    address = "127.0.0.1", free_port()
    env = {"DJANGO_SETTINGS_MODULE": themed.__name__, "TEST_THEME": request.param}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = manage("runserver", "--noreload", "--skip-checks", "{}:{}".format(*address), env=env, **quiet)
    while server.poll() is None:
        with socket.socket() as client:
            if client.connect_ex(address) == 0:
                break
        time.sleep(0.1)
    yield f"http://localhost:{address[1]}/admin"
    server.kill()
    server.wait()


@pytest.fixture
def paths(admin_user, transactional_db):
    clerk, sample = Clerk(admin_user), (CHECKOUT / "importer/crm/samples/contacts.csv").read_text()
    run, preview = clerk.load(Contact, sample).pk, clerk.upload(Contact, sample).preview().run.pk
    clerk.load(Contact, "email", "jo@mail.example", feed="sales", snapshot="on")
    twins = "&".join(f"record={company.pk}" for company in Company.objects.filter(name="Index"))
    many = [one.pk for one in CompanyFactory.create_batch(3, name="Tern", website="tern.example")]
    suggestions.refresh(Company)
    return [
        *(
            f"importer/run/{page}"
            for page in ("", "feeds/", f"{preview}/columns/", f"{preview}/", f"{run}/", f"{run}/undo/")
        ),
        *(f"linking/question/{question.pk}/" for question in Question.objects.all()),
        "linking/question/",
        f"linking/storedsuggestion/crm.company/merge/?{twins}",
        f"linking/storedsuggestion/crm.company/merge/?record={many[0]}&record={many[1]}&record={many[2]}",
        f"linking/storedsuggestion/crm.company/group/?record={many[0]}",
    ]


@pytest.mark.parametrize("site", ["", "unfold", "jazzmin"], indirect=True)
def test_pages_are_readable_and_fit(admin_page, paths, site):
    page, faults = admin_page, {}
    for scheme, width, language in (("light", 1280, "en"), ("dark", 390, "de")):  # German has the long words
        page.context.add_cookies([{"name": "django_language", "value": language, "url": site}])
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        for path in paths:
            assert page.goto(f"{site}/{path}").ok
            page.add_style_tag(content="* { transition: none !important }")
            page.evaluate("scheme => document.documentElement.dataset.bsTheme = scheme", scheme)
            page.locator("#content-main").wait_for()
            faults |= {(scheme, path): found} if (found := page.evaluate(FAULTS)) else {}
    assert not faults
    page.goto(f"{site}/crm/company/import/")
    page.locator("[type=file]").set_input_files(csv("name", "Acme"))  # a theme's script must not fail on it
