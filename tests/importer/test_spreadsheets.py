"""Files that a real spreadsheet has opened and saved: headless LibreOffice, under two countries' settings."""

import os
import shutil
import subprocess
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from importer import import_file
from importer.crm.models import Contact, Product
from importer.crm.resources import ContactResource, ProductResource
from importer.reading import Broken
from importer.runs.rejects import rejected_rows
from importer.writing import write_table
from linking.errors import Refused
from tests.compatapp.models import Book
from tests.factories import CompanyFactory, ContactFactory, ProductFactory
from tests.importer.compat.both import resource
from tests.importer.reading.files import edited, read, workbook
from tests.importer.test_files import counts, run
from tests.imports import stored

pytestmark = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice: make libreoffice")

# The locale, its id for the import dialog, and the separator that CSV is saved with.
COUNTRIES = {"German": ("de-DE", 1031, ";"), "US": ("en-US", 1033, ",")}
PROFILE = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/L10N">
<prop oor:name="ooSetupSystemLocale"><value>%s</value></prop></item>
</oor:items>"""
CODES = ["3.10", "1.000", "1,5", "1E5", "1/2", "(5)", "12%", "1.2.3", "12345678901234567890"]
CODES += [
    "$5",
    "5 €",
    "true",
    "wahr",
    "March 2026",
    "3. Mai",
    "5pm",
    "2026-01-02T10:00",
    "1 1/2",
    "5-",
    "-007",
]
CODES += ["two\r\nlines"]
PHONES = ["+4722000000", "+1-415-555-0100", "+47 22 00 00 00", "+1 (415) 555-0123", "0301234567"]


@pytest.fixture(scope="module")
def resave(tmp_path_factory):
    profiles = tmp_path_factory.mktemp("profiles")

    def convert(paths, form, country="US", separator=","):
        """Open the files, which are all text or all workbooks, and save them in a folder beside them."""
        locale, language, saved_separator = COUNTRIES[country]
        (profiles / locale / "user").mkdir(parents=True, exist_ok=True)
        (profiles / locale / "user/registrymodifications.xcu").write_text(PROFILE % locale)
        # The numbers say: quotes are ", the text is UTF-8, and dates and such are detected.
        opening = [f"--infilter=CSV:{ord(separator)},34,76,1,,{language},false,true"]
        saving = f"csv:Text - txt - csv (StarCalc):{ord(saved_separator)},34,76" if form == "csv" else form
        folder = paths[0].parent / "saved"
        command = ["soffice", "--headless", f"-env:UserInstallation={(profiles / locale).as_uri()}"]
        command += [
            *(opening if paths[0].suffix == ".csv" else ()),
            "--convert-to",
            saving,
            "--outdir",
            folder,
        ]
        subprocess.run(
            [*command, *paths], check=True, capture_output=True, env=os.environ | {"LC_ALL": "C.UTF-8"}
        )
        return [folder / f"{path.stem}.{form}" for path in paths]

    return convert


each_way = pytest.mark.parametrize(
    ("written", "saved"), [("csv", "csv"), ("csv", "xlsx"), ("xlsx", "csv"), ("xlsx", "ods")]
)


@pytest.mark.django_db
@pytest.mark.parametrize("country", COUNTRIES)
@each_way
def test_an_export_comes_back_unchanged(resave, tmp_path, country, written, saved):
    ProductFactory(sku="007", name="Crème brûlée", qty=1200, price="1234.50", available_on=date(2026, 2, 1))
    ProductFactory(sku="0501", name="=1+1", qty=3, price="12.05", available_on=date(2026, 12, 31))
    company = CompanyFactory(name="1.10")
    for number, code in enumerate(CODES):
        ProductFactory(sku=f"S{number}", name=code)
    for phone in PHONES:
        ContactFactory(first_name="Zoë", last_name="Łukasz 山田", phone=phone, company=company)
    paths = [tmp_path / f"{name}.{written}" for name in ("products", "contacts")]
    for path, kind in zip(paths, (ProductResource, ContactResource), strict=True):
        content = kind().export().export(written)
        path.write_bytes(content.encode() if written == "csv" else content)
    products, contacts = resave(paths, saved, country)
    assert counts("products", products) == {"unchanged": 2 + len(CODES)}
    assert counts("contacts", contacts) == {"unchanged": len(PHONES)}


@pytest.mark.django_db
@pytest.mark.parametrize("country", COUNTRIES)
@each_way
def test_a_mended_rejects_file_gives_what_was_meant(resave, tmp_path, monkeypatch, country, written, saved):
    monkeypatch.chdir(tmp_path)
    separator = COUNTRIES[country][2]
    price, day = ("1.234,50", "01.02.2026") if country == "German" else ('"1,234.50"', "02/01/2026")
    files = {
        "products": [["sku", "name", "price", "available_on", "qty"], ["007", "Crème", price, day, "n/a"]],
        "contacts": [["first_name", "phone", "email"], *(["Zoë", phone, "n/a"] for phone in PHONES)],
    }
    options = ["--date-order", "dmy", "--decimal", ","] if country == "German" else ["--date-order", "mdy"]
    for name, rows in files.items():
        Path("in.csv").write_text("".join(separator.join(row) + "\n" for row in rows), "utf-8")
        assert run(name, "in.csv", "--rejects", f"{name}.{written}", *options)["rejected"] == len(rows) - 1
    paths = resave([tmp_path / f"{name}.{written}" for name in files], saved, country, separator)
    for name, path in zip(files, paths, strict=True):
        assert list(counts(name, path, "--empty", "n/a")) == ["created"]
    assert stored(Product, "sku", "name", "price", "available_on") == [
        ("007", "Crème", Decimal("1234.5"), date(2026, 2, 1))
    ]
    assert sorted(stored(Contact, "first_name", "phone")) == [("Zoë", phone) for phone in sorted(PHONES)]


@pytest.mark.django_db
@pytest.mark.parametrize("saved", ["csv", "xlsx"])
def test_a_rejects_file_outlasts_another_countrys_settings(resave, tmp_path, saved):
    (tmp_path / "in.csv").write_text("sku;name;qty;available_on;price\nA;3.10;n/a;03/04/2027;1.000\n")
    options = ["--date-order", "dmy", "--decimal", ",", "--rejects", tmp_path / "rejects.csv"]
    assert run("products", tmp_path / "in.csv", *options)["rejected"] == 1
    [path] = resave([tmp_path / "rejects.csv"], saved, "US", ";")
    assert counts("products", path, "--empty", "n/a") == {"created": 1}
    assert stored(Product, "name", "available_on", "price") == [("3.10", date(2027, 4, 3), 1000)]


@pytest.mark.django_db
@pytest.mark.parametrize(("country", "half"), [("German", "0.500"), ("US", "0,500")])
def test_three_decimals_do_not_become_thousands(resave, tmp_path, country, half):
    books = resource(fields=("isbn", "weight", "copies"))
    (tmp_path / "in.csv").write_text(f"isbn;weight;copies\nA;{half};n/a\nB;1234{half[1:]};1\nC;{half};1\n")
    write_table(tmp_path / "rejects.csv", *rejected_rows(import_file(books, tmp_path / "in.csv")))
    (tmp_path / "export.csv").write_text(books.export().export("csv", delimiter=";"))
    for path in resave([tmp_path / "rejects.csv", tmp_path / "export.csv"], "xlsx", country, ";"):
        import_file(books, path, empty=["n/a"])
    assert dict(stored(Book, "isbn", "weight")) == {"A": 0.5, "B": 1234.5, "C": 0.5}


CELLS = [
    ("Zoë  & two\nlines", None),
    ("007", None),
    (4821.0, None),
    (501, "00000"),
    (7, '"SKU-"000'),
    (4155550123, "\\(###\\)\\ ###\\-####"),
    (12.5, "0.00"),
    (12.345, "0.00"),
    (1200, "#,##0"),
    (-1234.5, '"$"#,##0.00'),
    (0.125, "0.0%"),
    (date(2026, 1, 2), "DD/MM/YYYY"),
    (datetime(2026, 1, 2, 3, 4), None),
    (time(1, 30), "h:mm"),
    (timedelta(hours=26, seconds=5), None),
    (1.2345e18, None),
    ("=1/0", None),
    ("=1+1", None),
]


@pytest.fixture(scope="module")
def books(resave, tmp_path_factory):
    """One workbook in each format."""
    rows = [["value", "twice", "again", "merged"], *([value, "x", "x"] for value, _ in CELLS)]
    book = workbook(Hidden=rows, Table=[["Title"], [], *rows, [], ["a", "a"], ["a", "a"]])
    book["Hidden"].sheet_state, book.active = "hidden", 1
    for number, (_, number_format) in enumerate(CELLS, 4):
        if number_format:
            book["Table"].cell(number, 1).number_format = number_format
    book["Table"]["D4"] = "both"
    book["Table"].merge_cells("D4:D5")
    book.save(path := tmp_path_factory.mktemp("books") / "book.xlsx")
    return {form: resave([path], form, "German")[0] for form in ("xlsx", "xls", "ods")}


@pytest.mark.parametrize("form", ["xls", "ods"])
def test_every_kind_of_workbook_gives_the_same_cells(books, form):
    def cells(found):
        return [(n, [(c, type(c), getattr(c, "value", None)) for c in row]) for n, row, _ in found.rows]

    found, xlsx = read(books[form]), read(books["xlsx"])
    assert cells(found) == cells(xlsx)
    assert found.table.how == {"format": form.upper(), "sheet": "Table", "header row": "3"}
    assert [row[3] for row in found.grid[1:4]] == ["both", "both", ""]
    column = [row[0] for row in found.grid[1:]]
    assert (column[3], type(column[16]), column[17]) == ("00501", Broken, "2")


@pytest.mark.parametrize("form", ["xls", "ods"])
@pytest.mark.parametrize("limit", ["COLUMNS", "CELL_LENGTH", "FILE_SIZE"])
def test_the_limits_hold_for_every_kind_of_workbook(books, settings, form, limit):
    setattr(settings, f"IMPORTER_MAX_{limit}", 3)
    with pytest.raises(Refused, match=f"IMPORTER_MAX_{limit}"):
        read(books[form])


def test_an_ods_row_cannot_repeat_without_end(books):
    row = b'<table:table-row table:number-rows-repeated="2000000000"><table:table-cell><text:p>x</text:p>'
    row += b"</table:table-cell></table:table-row></table:table>"
    with pytest.raises(Refused, match="IMPORTER_MAX_UNPACKED_SIZE"):
        read(edited(books["ods"].read_bytes(), b"</table:table>", row, "content.xml"))
