"""Follows a page of the manual in a site of its own."""

import re
import shlex

from config.state import CHECKOUT
from tests.dropin.sites import server


def blocks(page):
    """Each has its language, the file name after that, and its code."""
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", (CHECKOUT / "docs" / page).read_text(), re.M | re.S)


def start_project(site):
    site.run(site.python, "-m", "django", "startproject", "mysite", ".")
    site.write("mysite/settings.py", f"DATABASES = {{'default': {server() | {'NAME': site.database}}}}", "a")


def write_files(site, page, wanted=lambda code: True):
    """A Python block that starts with a file's name is added to that file."""
    for language, name, code in blocks(page):
        if language == "python" and (named := re.match(r"# (\S+\.py)\n", code)) and wanted(code):
            site.write(named[1], code, "a")
        elif name:
            (site.folder / name).write_text(code)


def follow(site, page):
    """Set up a site as the quick start does, with the page's own files, and run its examples."""
    start_project(site)
    site.write("shop/__init__.py", "")
    write_files(site, "quickstart.md", lambda code: "INSTALLED_APPS" in code and "crm" not in code)
    write_files(site, page)
    site.shell(
        "from django.core.management import call_command as c; c('makemigrations', 'shop'); c('migrate')"
    )
    run_examples(site, page)


def run_examples(site, page):
    """Each command must print what the page shows."""
    for language, _, code in blocks(page):
        if language == "console":
            for command, shown in re.findall(r"^\$ python manage.py (.*)\n((?:(?!\$ ).*\n)*)", code, re.M):
                status = 3 if " held " in shown else 0
                assert site.manage(*shlex.split(command), status=status).split() == shown.split()
        elif language == "python" and not code.startswith("#") and "assert" in code:
            site.shell(code)
