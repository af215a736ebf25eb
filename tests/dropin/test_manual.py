"""The how-to pages, followed to the letter."""

import json
import os
from pathlib import Path

import pytest

from tests.dropin.manual import blocks, follow
from tests.dropin.sites import Site


@pytest.fixture
def site(new_database, tmp_path):
    return Site(tmp_path, new_database())


def test_an_order_file(site):
    follow(site, "orders.md")
    assert site.sql("SELECT number FROM shop_order") == [("1004",)]


def test_a_feed(site):
    follow(site, "nightly.md")
    members = [("Ada Lund", True), ("Ben Cho", False), ("Cy Diaz", True)]
    assert site.sql("SELECT name, active FROM shop_member ORDER BY name") == members

    [script] = (code for language, _, code in blocks("nightly.md") if language == "sh")
    site.env["PATH"] = f"{Path(site.python).parent}{os.pathsep}{site.env['PATH']}"
    site.run("sh", "-c", script)
    assert json.loads((site.folder / "result.json").read_text())["unchanged"] == 2

    console = "django.core.mail.backends.console.EmailBackend"
    site.write("mysite/settings.py", "ADMINS = [('', 'ops@tern.example')]", "a")
    if "MAILERS" not in (site.folder / "mysite/settings.py").read_text():  # Django 6.1 sets the console
        site.write("mysite/settings.py", f"EMAIL_BACKEND = '{console}'", "a")
    (site.folder / "tuesday.csv").unlink()
    site.run("sh", "-c", script, status=1)
    assert "The feed payroll has failed" in (site.folder / "result.json").read_text()  # the console's mail
