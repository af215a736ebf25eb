"""Text for people follows the reader's language. What programs read, and what is stored, does not."""

import ast
import io
import json
import re
import subprocess
import sys
from contextlib import contextmanager
from gettext import GNUTranslations
from html.parser import HTMLParser

import pytest
from django.apps import apps
from django.core.management import call_command, get_commands, load_command_class
from django.db import transaction
from django.utils import translation
from django.utils.translation import trans_real

from config.state import CHECKOUT
from importer.crm.models import Company, Contact, Product
from importer.models import Note, Run, Source
from linking import Refused
from linking.models import Merge, Question
from scripts import messages as catalogues
from tests.importer.admin.clerk import Clerk, url
from tests.imports import errors, load

SAMPLE = CHECKOUT / "importer/crm/samples/contacts.csv"
PRODUCTS = ["sku,qty,price,available_on", "A,x,1.50,31/12/2026", f"{'B' * 300},1,2,", "C,#N/A,3,", "D,4,5,"]
CATALOGUES = [(app, path) for app in catalogues.APPS for path in catalogues.catalogues(app)]
EACH_CATALOGUE = pytest.mark.parametrize(
    ("app", "path"), CATALOGUES, ids=[f"{app}-{path.parts[-3]}" for app, path in CATALOGUES]
)
MARKUP = re.compile(r"%\(\w+\)[sd]|%%|\{\w*\}|<[^>]*>|--[a-z][a-z-]*")


@pytest.fixture(scope="module")
def marked():
    return catalogues.templates()


def forms(text):
    return [text] if isinstance(text, str) else list(text)


def texts_of(compiled):
    """The header, which names Babel's release, is left out."""
    return GNUTranslations(io.BytesIO(compiled))._catalog | {"": ""}


def test_each_app_has_the_three_languages():
    assert [path.parts[-3] for _, path in CATALOGUES] == ["de", "es", "fr"] * 3


@EACH_CATALOGUE
def test_a_catalogue_translates_exactly_the_texts_of_the_source(app, path, marked):
    """If this fails, run ``make messages``, translate what it has added, and run it again."""
    catalogue = catalogues.read(path)
    assert {(one.context, one.id) for one in catalogue} == {(one.context, one.id) for one in marked[app]}
    assert [one.id for one in catalogue if one.fuzzy or not all(forms(one.string))] == []
    assert "Model-translated" in catalogue.header_comment


def test_no_refusal_is_plain_english():
    def is_prose(node):
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        return any(re.search("[a-z]{2}", str(p.value)) for p in parts if isinstance(p, ast.Constant))

    modules = (path for app in catalogues.APPS for path in catalogues.sources(app) if path.suffix == ".py")
    plain = [
        f"{path.relative_to(CHECKOUT)}:{node.lineno}"
        for path in modules
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "")
        in ("Refused", "Misused", "Busy", "InDoubt", "Stopped", "Error", "Warning")
        and any(map(is_prose, node.args))
    ]
    assert plain == [], "Use msg()."


@EACH_CATALOGUE
def test_a_catalogue_is_compiled_and_keeps_placeholders_tags_and_options(app, path):
    catalogue = catalogues.read(path)
    shipped, fresh = map(texts_of, (path.with_suffix(".mo").read_bytes(), catalogues.compiled(catalogue)))
    assert shipped == fresh, "Run make messages."
    for one in (one for one in catalogue if one.id):
        source = forms(one.id)[-1]
        for text in filter(None, forms(one.string)):
            assert set(MARKUP.findall(text)) == set(MARKUP.findall(source)), text
            # A template does not escape a translation, which may stand in an attribute.
            assert all(text.count(sign) == source.count(sign) for sign in '%"<&'), text


@pytest.mark.parametrize("language", ["de", "es", "fr"])
def test_every_commands_help_is_translated(language):
    for name, app in get_commands().items():
        if app in ("linking", "importer"):
            with translation.override(language):
                command = load_command_class(app, name)
                text = " ".join(command.create_parser("manage.py", name).format_help().split())
            assert command.help not in text
            assert "Print the result" not in text


def test_a_file_is_refused_in_english_without_django():
    code = "import io; from importer.reading import open_table; open_table(io.BytesIO(b'%PDF-')).__enter__()"
    done = subprocess.run([sys.executable, "-c", code], env={}, cwd=CHECKOUT, capture_output=True, text=True)
    assert "This is a PDF. Save the table" in done.stderr


@contextmanager
def site_in(settings, language):
    """Whatever is stored in the block is rolled back."""
    settings.LANGUAGE_CODE = language
    with translation.override(language), transaction.atomic():
        yield
        transaction.set_rollback(True)


def run_command(*words):
    out = io.StringIO()
    try:
        call_command(*map(str, words), stdout=out, stderr=io.StringIO())
    except SystemExit as end:
        return end.code, out.getvalue()
    return 0, out.getvalue()


def every_command(products, *flags):
    """The exit status and output of each, with every number as 0, since ids differ."""
    said = []

    def run(*words):
        status, text = run_command(*words, *flags)
        said.append((status, re.sub(r"\d+", "0", text)))

    run("import_file", "contacts", SAMPLE, "--dry-run")
    run("import_file", "contacts", SAMPLE)
    contacts = Run.objects.get().pk
    run("import_file", "products", products)
    run("dedupe_file", SAMPLE, "--key", "E-mail Address", "--explain")
    run("review", "list")
    run("review", "answer", Question.objects.get(kind="conflict").pk, "--discard")
    run("find_duplicates", "crm.Company")
    one, other = Company.objects.filter(name="Index").order_by("website").values_list("pk", flat=True)
    run("merge_records", "crm.Company", one, other, "--dry-run")
    run("merge_records", "crm.Company", one, other, "--on-duplicate", "first")
    run("provenance", "crm.Company", one)
    said.append((0, re.sub(r"\d+", "0", json.dumps(Merge.objects.get().sources))))
    Contact.objects.create(company_id=one)
    run("unmerge", Merge.objects.get().pk)
    Contact.objects.filter(city="Oslo").update(city="Bergen")
    run("undo_import", contacts)
    stored = [*Note.objects.values_list("data", flat=True), *Source.objects.order_by("pk").values_list("how")]
    return [*said, (0, sorted(re.sub(r"\d+", "0", json.dumps(one)) for one in stored))]


@pytest.fixture
def products(tmp_path):
    (tmp_path / "rows.csv").write_text("\n".join(PRODUCTS))
    return tmp_path / "rows.csv"


def test_json_and_exit_codes_and_what_is_stored_are_the_same_on_a_german_site(db, settings, products):
    with site_in(settings, "en"):
        english = every_command(products, "--json")
    with site_in(settings, "de"):
        assert every_command(products, "--json") == english
    assert "not a number" in english[2][1]


def test_a_summary_is_in_the_sites_language(db, settings, products):
    with site_in(settings, "de"):
        status, text = run_command("import_file", "products", products)
    assert status == 3
    for words in ("4 Zeilen für products", "Trennzeichen Komma", "keine Zahl", "abgelehnt"):
        assert words in text


def test_what_one_person_stored_is_read_in_anothers_language(db):
    with translation.override("fr"):
        run = load("products", *PRODUCTS)
        with pytest.raises(Refused, match="Le fichier ne permet pas de trancher"):
            load("products", "sku,available_on", "A,01/02/2026")
    failed = Run.objects.latest("pk")
    assert "does not settle the date order" in failed.error
    with translation.override("es"):
        assert "El archivo no lo aclara (orden de las fechas)" in failed.error_message
        assert "'01/02/2026' en la fila 2" in failed.error_message
        number, long, broken = (message for _, _, message in errors(run))
    assert (number, broken) == ("no es un número", "la celda muestra el error #N/A")
    assert "255 caracteres" in long
    assert "B" * 300 not in json.dumps(
        [error["message"] for note in run.notes.all() for error in note.data["errors"]]
    )


def test_a_header_means_the_same_in_every_readers_language(db, settings):
    with translation.override("de"):
        assert load("products", "sku,quantity,Preis", "A,3,1").sources.get().ignored == ["Preis"]
    settings.LANGUAGE_CODE = "de"
    with translation.override("fr"):
        assert load("products", "sku,quantity,Preis", "B,3,1").sources.get().ignored == []
    assert list(Product.objects.values_list("qty", flat=True)) == [3, 3]


class Words(HTMLParser):
    """The Latin words that a person sees or hears in a page's ``main``."""

    def __init__(self, html):
        super().__init__()
        self.found = set()
        self.feed(
            re.sub(r"<script.*?</script>", "", html[html.index("<main") : html.index("</main>")], flags=re.S)
        )

    def handle_starttag(self, tag, attrs):
        names = {"aria-label", "data-label", "data-busy", "label", *["value"] * (("type", "submit") in attrs)}
        for text in (text for name, text in attrs if name in names and text):
            self.handle_data(text)

    def handle_data(self, data):
        self.found.update(re.findall("[a-z]{2,}", data.lower()))


@pytest.fixture
def mask(monkeypatch, marked):
    """After ``mask()``, each letter of a marked text, or of one that Django translates, is a "ж"."""
    ours = {text for app in marked.values() for one in app for text in forms(one.id)}

    def masked(text):
        text = text.rpartition("\x04")[2]  # without its context
        return re.sub(f"({MARKUP.pattern}|&\\w+;|%[sd])|[A-Za-z]", lambda found: found[1] or "ж", text)

    def gettext(self, text):
        is_known = text.rpartition("\x04")[2] in ours or text in self._catalog or (text, 0) in self._catalog
        return masked(text) if is_known else text

    def start():
        monkeypatch.setattr(trans_real.DjangoTranslation, "gettext", gettext)
        monkeypatch.setattr(trans_real.DjangoTranslation, "ngettext", lambda self, one, many, n: masked(many))

    return start


def test_no_page_has_english_that_is_not_marked_for_translation(db, admin_user, mask):
    clerk, sample = Clerk(admin_user, headers={"accept-language": "de"}), SAMPLE.read_text()
    previews = [clerk.upload(Contact, sample).preview().run, clerk.upload(Product, *PRODUCTS).preview().run]
    run = clerk.load(Contact, sample)
    clerk.load(Contact, "email,city", "press@acme.example,Leeds", feed="sales", snapshot="on")
    one, other = Company.objects.filter(name__startswith="Kopi").values_list("pk", flat=True)
    run_command("merge_records", "crm.Company", one, other, "--on-duplicate", "first", "--by", "admin")
    run_command("find_duplicates", "crm.Company", "--store")
    twins = "&".join(f"record={company.pk}" for company in Company.objects.filter(name="Index"))
    paths = [
        *(url("change", each) for each in (*previews, run)),
        *(url(page, each) for page, each in (("columns", previews[0]), ("undo", run))),
        *(f"/admin/importer/run/{page}" for page in ("", "feeds/")),
        *(f"/admin/linking/{page}/" for page in ("question", "answer", "merge", "storedsuggestion")),
        *(f"/admin/linking/question/{question.pk}/" for question in Question.objects.all()),
        f"/admin/linking/merge/{Merge.objects.get().pk}/",
        f"/admin/linking/storedsuggestion/crm.company/merge/?{twins}",
        f"/admin/crm/company/{one}/change/",
        "/admin/crm/contact/import/",
    ]
    others = [model._meta.verbose_name_plural for model in apps.get_models() if "tests" in model.__module__]
    data = f"{sample} {PRODUCTS} {list(map(str, others))} {[field.name for field in Contact._meta.fields]}"
    names = set(re.findall("[a-z]{2,}", f"{data} rows.csv admin CRM UTF Unicode".lower()))
    mask()
    names |= Words(clerk.open("/admin/auth/user/").page.content.decode()).found  # what Django itself lacks
    left = {}
    for path in paths:
        html = clerk.open(path).page.content.decode()
        if "show=" not in path:
            paths += [f"{path}?show={tab}" for tab in set(re.findall(r'href="\?show=([^#]*)#', html))]
        assert clerk.page.status_code == 200
        left |= {path: words} if (words := {w for w in Words(html).found - names if "bbb" not in w}) else {}
    assert not left, left
