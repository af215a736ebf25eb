"""The package as its users get it: in a new environment and a new site, following docs/quickstart.md."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from config.state import CHECKOUT
from tests.dropin.manual import run_examples, start_project, write_files
from tests.dropin.sites import Site

pytestmark = pytest.mark.wheel

VISIT = Path(__file__).with_name("visit.py").read_text()
UNTRACKED = shutil.ignore_patterns(
    ".git", ".venv", ".local", ".*_cache", ".hypothesis", "__pycache__", "dist"
)


def run(*words):
    subprocess.run(words, check=True, timeout=900)


def pip(python, *words):
    run(python, "-m", "pip", "--quiet", "--disable-pip-version-check", *words)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it stands, committed or not."""
    folder = shutil.copytree(CHECKOUT, tmp_path_factory.mktemp("git") / "source", ignore=UNTRACKED)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@ci.example")
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=All")
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", folder, repository)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def python(request, environment, repository, wheel):
    python = environment / "bin/python"
    pip(python, "install", wheel if request.param == "wheel" else f"git+{repository.as_uri()}")
    yield python
    pip(python, "uninstall", "--yes", "django-import-linking")


@pytest.fixture
def site(python, new_database, tmp_path):
    site = Site(tmp_path, new_database(), python)
    start_project(site)
    return site


def import_file(site, *words, status=0):
    said = site.manage("import_file", *words, "--json", status=status)
    return json.JSONDecoder().raw_decode(said[said.index("{") :])[0]


def test_the_wheel_has_all_of_the_two_packages_and_nothing_else(wheel, repository):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = (path for package in ("linking", "importer") for path in (repository / package).rglob("*"))
    assert names == {str(path.relative_to(repository)) for path in sources if path.is_file()}
    for package in ("linking", "importer"):
        assert {f"{package}/py.typed", f"{package}/migrations/0001_initial.py"} <= names
        for folder in ("templates", "static"):
            assert any(name.startswith(f"{package}/{folder}/") for name in names)


def test_the_crm_app(site, environment):
    write_files(site, "quickstart.md", lambda code: "shop" not in code)
    [samples] = environment.glob("lib/*/site-packages/importer/crm/samples")
    site.manage("migrate")
    assert import_file(site, "contacts", samples / "contacts.csv", status=3)["links"]["company"]["created"]
    site.shell(VISIT, f"assert visit(Product, {str(samples / 'products.csv')!r}).counts['created']")
    site.manage("makemigrations", "--check", "--dry-run")


def test_the_sites_own_models(site):
    site.manage("startapp", "shop")
    write_files(site, "quickstart.md", lambda code: "importer.crm" not in code)
    site.manage("makemigrations", "shop")
    site.manage("migrate")
    run_examples(site, "quickstart.md")
    assert site.sql("SELECT count(*), count(DISTINCT supplier_id) FROM shop_part") == [(4, 2)]
    assert import_file(site, "parts", "parts.csv")["unchanged"] == 4
    site.write("more.csv", "SKU;Supplier\nX-1;globex")
    site.shell(VISIT, "assert visit(Part, 'more.csv').counts['created'] == 1")
    assert site.sql("SELECT count(*), count(DISTINCT supplier_id) FROM shop_part") == [(5, 2)]
    assert site.sql("SELECT relname FROM pg_class WHERE relname LIKE 'crm%'") == []
