"""Files through the ``import_file`` command, and its rejected rows out again."""

import csv
import gzip
import io
import json
import sys
from datetime import date
from decimal import Decimal

import pytest
from django.core.management import call_command
from django.db.models import CharField, FloatField, JSONField
from openpyxl import Workbook

from importer.crm.models import Company, Contact, Product, Tag
from importer.reading import to_cell
from importer.reading.damage import marked
from importer.runs.cleaning import Cleaner
from tests.imports import stored

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def workbook(*rows):
    book, file = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def command(*args):
    out = io.StringIO()
    try:
        call_command("import_file", *args, stdout=out, stderr=io.StringIO())
    except SystemExit as error:
        return out.getvalue(), error.code
    return out.getvalue(), 0


def run(*args):
    text, status = command(*args, "--json")
    return json.loads(text) | {"status": status}


def counts(*args):
    summary = run(*args)
    return {name: summary[name] for name in ("created", "updated", "unchanged", "rejected") if summary[name]}


def rows_of(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def mend(name, old, new):
    with open(name, "rb") as file:
        content = file.read()
    return save("mended.csv", content.replace(old.encode(), new.encode(), 1))


ANN = {"email": "ann@mail.example", "first_name": "Ann", "last_name": "Lee"}
PHONE, ACME = {"phone": "555 0100"}, {"company__name": "Acme"}
LAYOUTS = {
    "linkedin": (
        (
            'Notes:\n"Some addresses may be missing, as members choose who sees them."\n\n'
            "First Name,Last Name,URL,Email Address,Company,Position,Connected On\n"
            "Ann,Lee,https://social.example/in/ann,ann@mail.example,Acme,Buyer,03 Feb 2026\n"
        ),
        ACME | {"company__website": ""},
    ),
    "google": (
        (
            "First Name,Last Name,Organization Name,Labels,Notes,E-mail 1 - Value,Phone 1 - Value\n"
            "Ann,Lee,Acme,vip ::: vip,Work,ann@mail.example,555 0100\n"
        ),
        ACME | PHONE | {"tags__name": "vip"},
    ),
    "older google": (
        (
            "Name,Given Name,Family Name,Group Membership,E-mail 1 - Value,E-mail 2 - Value\n"
            "Ann Lee,Ann,Lee,vip,ann@mail.example,other@mail.example\n"
        ),
        {"tags__name": "vip"},
    ),
    "outlook": (
        (
            "Title,First Name,Last Name,Company,Job Title,Business City,Home City,Business Phone,"
            "Mobile Phone,Categories,E-mail Address,E-mail 2 Address,Company Main Phone\n"
            "Dr,Ann,Lee,Acme,Buyer,Oslo,Rome,555 0100,555 0199,vip;,ann@mail.example,,\n"
        ),
        ACME | PHONE | {"city": "Oslo", "tags__name": "vip"},
    ),
    "hubspot": (
        (
            "Record ID,First Name,Last Name,Email,Phone Number,Associated Company,Company Domain Name\n"
            "901,Ann,Lee,ann@mail.example,555 0100,Acme,acme.example\n"
        ),
        ACME | PHONE | {"company__website": "acme.example"},
    ),
    "hubspot with both names": (
        "First Name,Last Name,Email,Company name,Associated Company\nAnn,Lee,ann@mail.example,Acme,Acme\n",
        ACME,
    ),
    "salesforce": (
        (
            '"FirstName","LastName","Email","Phone"\n"Ann","Lee","ann@mail.example","555 0100"\n\n'
            '"Grand Totals (1 record)"\n"Confidential Information - Do Not Distribute"\n'
            '"Copyright (c) 2000-2026 Example, inc. All rights reserved."\n'
        ),
        PHONE,
    ),
    "pipedrive": (
        (
            "Person - First name,Person - Last name,Person - Organization,Person - Email - Work,"
            "Person - Email - Home,Person - Phone - Work\nAnn,Lee,Acme,ann@mail.example,,555 0100\n"
        ),
        ACME | PHONE,
    ),
    "mailchimp": (
        'Email Address,First Name,Last Name,ID,ID,TAGS\nann@mail.example,Ann,Lee,a,b,"""big, loyal"""\n',
        {"tags__name": "big, loyal"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_layout_needs_no_map(layout):
    text, more = LAYOUTS[layout]
    assert counts("contacts", save("in.csv", text)) == {"created": 1}
    assert Contact.objects.values(*ANN, *more).get() == ANN | more


def test_further_addresses_in_a_cell_are_reported():
    file = save("in.csv", "First Name,E-mail 1 - Value\nAnn,ann@mail.example ::: lee@mail.example\n")
    text, status = command("contacts", file)
    assert (stored(Contact, "email"), status) == (["ann@mail.example"], 0)
    assert "row 2: email takes one address, so this was left out: lee@mail.example" in text


FORMATS = {
    "csv": b"sku,price,available_on\n007,1234.5,2026-01-31\n",
    "european": "Stock – March\n\nSKU;Price;Available on\r\n007;1.234,50;31.01.2026\r\n".encode("cp1252"),
    "tsv": "sku\tprice\tavailable_on\n007\t1,234.50\t1/31/2026\n".encode("utf-16"),
    "xlsx": workbook(["sku", "price", "available_on"], ["007", 1234.5, date(2026, 1, 31)]),
    "json": b'[{"sku": "007", "price": 1234.5, "available_on": "2026-01-31"}]',
    "jsonl": b'{"sku": "007", "price": 1234.5, "available_on": "2026-01-31"}\n',
}


@pytest.mark.parametrize("way", ["file", "gzip", "stdin"])
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_by_every_way(kind, way, monkeypatch):
    content = gzip.compress(FORMATS[kind]) if way == "gzip" else FORMATS[kind]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert counts("products", "-" if way == "stdin" else save("in", content)) == {"created": 1}
    assert stored(Product, "sku", "price", "available_on") == [("007", Decimal("1234.5"), date(2026, 1, 31))]


def test_accents_saved_apart_from_their_letters_change_nothing():
    run("products", save("in.csv", "sku,name\nA,Caf\u00e9\n"))
    assert counts("products", save("in.csv", "sku,name\nA,Cafe\u0301\n")) == {"unchanged": 1}


def test_several_files_are_one_run_and_each_is_read_in_its_own_way():
    summary = run("products", *(save(name, content) for name, content in FORMATS.items()))
    assert (summary["created"], summary["duplicate"]) == (1, len(FORMATS) - 1)


def test_the_summary_says_how_the_file_was_read():
    text, _ = command("products", save("in.csv", FORMATS["european"]))
    for words in ("Windows-125", "semicolon", "header row 3", "day first (Available on)", "comma (Price)"):
        assert words in text


@pytest.mark.parametrize(
    ("options", "kept", "status"), [([], 1, 3), (["--atomic"], 0, 1), (["--dry-run"], 0, 3)]
)
def test_rejected_rows_come_out_as_they_came(options, kept, status):
    file = save("in.csv", "Quantity,SKU,note\n1,A,x\nmany,=B, y \n")
    assert run("products", file, "--rejects", "out.csv", *options)["status"] == status
    assert Product.objects.count() == kept
    assert rows_of("out.csv") == [
        ["Quantity", "SKU", "note", "_row", "_cause"],
        ["many", "'=B", " y ", "3", "Quantity: not a number"],
    ]
    assert counts("products", mend("out.csv", "many", "2")) == {"created": 1}
    assert Product.objects.get(qty=2).sku == "=B"


def test_rejected_rows_rejected_again_have_our_columns_once():
    run("products", save("in.csv", "sku,qty\nA,1\nB,many\n"), "--rejects", "out.csv")
    assert run("products", "out.csv", "--rejects", "again.csv")["ignored_columns"] == []
    assert rows_of("again.csv") == [["sku", "qty", "_row", "_cause"], ["B", "many", "2", "qty: not a number"]]


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.json"])
@pytest.mark.parametrize("line", ["B,Nuts, salted,Oslo", "B,Nuts, salted,"])
def test_a_row_with_too_many_cells_stays_rejected(out, line):
    run("products", save("in.csv", f"sku,name,note\nA,Figs,x\n{line}\nC,Tea,x\n"), "--rejects", out)
    assert counts("products", out) == {"rejected": 1}


def test_a_row_with_too_many_cells_can_be_mended():
    run("products", save("in.csv", "sku,name\nA,Figs\nB,Nuts, salted\n"), "--rejects", "out.csv")
    header, row = rows_of("out.csv")
    assert row[:2] + row[4:] == ["B", "Nuts", " salted"]
    mended = workbook([*header, None], ["B", "Nuts, salted", *row[2:4], None])
    assert counts("products", save("mended.xlsx", mended)) == {"created": 1}


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.json"])
@pytest.mark.parametrize("cell", ["#N/A", 12345678901234567890, "=A1"])
def test_an_unusable_workbook_cell_does_not_come_back_as_text(out, cell):
    run("products", save("in.xlsx", workbook(["sku", "name"], ["A", cell])), "--rejects", out)
    assert counts("products", out, "--rejects", "again.csv") == {"rejected": 1}
    assert counts("products", "again.csv") == {"rejected": 1}
    assert counts("products", mend("again.csv", rows_of("again.csv")[1][1], "Figs")) == {"created": 1}


def test_an_error_saved_as_csv_is_no_company():
    file = save("in.csv", "email,company\na@x.example,#N/A\nb@x.example,#REF!\nc@x.example,#1 Tyres\n")
    assert [error["message"] for error in run("contacts", file)["errors"]] == [
        "the cell shows the error #N/A",
        "the cell shows the error #REF!",
    ]
    assert stored(Contact, "company__name") == ["#1 Tyres"]


@pytest.mark.parametrize(
    "content", ["sku,name\nA,#N/A\n", workbook(["sku", "name"], ["A", "#N/A"])], ids=["csv", "xlsx"]
)
def test_an_error_named_as_empty_keeps_the_stored_value(content):
    run("products", save("first.csv", "sku,name\nA,Figs\n"))
    assert counts("products", save("in", content)) == {"rejected": 1}
    assert counts("products", "in", "--empty", "#n/a") == {"unchanged": 1}


def test_barcodes_that_a_spreadsheet_shortened_are_not_one_product():
    file = save("in.csv", "sku;name;qty\n4,00638E+12;Pen;\n4,00638E+12;;5\n1E5;Ink;\n")
    assert counts("products", file, "--rejects", "out.csv") == {"created": 1, "rejected": 2}
    assert stored(Product, "sku") == ["1E5"]
    assert [row[0] for row in rows_of("out.csv")[1:]] == ["4,00638E+12"] * 2
    assert "digits are lost" in rows_of("out.csv")[1][-1]


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.json"])
@pytest.mark.parametrize("cell", [" #N/A", "#N/A\xa0", "\t#REF!", " 4.47911E+11"])
def test_a_space_does_not_hide_damage(cell, out):
    run("products", save("first.csv", "sku,name\nA,Figs\n"))
    file = save("in.csv", f"sku; name; qty\nA;{cell}; 7\n")
    assert counts("products", file, "--rejects", out) == counts("products", out) == {"rejected": 1}
    assert counts("products", file, "--empty", cell.strip()) == {"updated": 1}
    assert stored(Product, "name", "qty") == [("Figs", 7)]


def test_an_amount_may_have_an_exponent():
    amounts, barcodes = (Cleaner(field) for field in (FloatField(), CharField()))
    assert amounts.clean(marked("1.5E+12")) == 1.5e12
    with pytest.raises(ValueError, match="digits are lost"):
        barcodes.clean(marked("1.5E+12"))


def test_damage_is_text_behind_an_apostrophe_and_harmless_outside_the_imported_cells():
    assert counts("products", save("in.csv", "#REF!,sku,name\n#REF!,'6.01E+10,'#N/A\n")) == {"created": 1}
    assert stored(Product, "sku", "name") == [("6.01E+10", "#N/A")]


def test_what_the_first_file_settled_holds_for_its_rejected_rows():
    text = "sku;qty;price;available_on\nA;1;1,5;13/02/2026\nB;many;1.234;01/02/2026\n"
    run("products", save("in.csv", text), "--rejects", "out.csv")
    assert rows_of("out.csv")[1][:4] == ["B", "many", "1.234", "01/02/2026"]
    assert counts("products", mend("out.csv", "many", "2")) == {"created": 1}
    assert stored(Product, "price", "available_on")[1] == (Decimal(1234), date(2026, 2, 1))


def test_a_workbooks_fraction_does_not_come_back_as_thousands():
    run("products", save("in.xlsx", workbook(["sku", "price"], ["A", 1.234])), "--rejects", "out.csv")
    assert counts("products", "out.csv") == {"rejected": 1}


def test_rejected_rows_of_several_files_share_their_columns():
    files = save("a.csv", "sku,qty\nA,x\n"), save("b.csv", "Quantity,name,SKU\ny,Figs,B\n")
    run("products", *files, "--rejects", "out.csv")
    assert [row[:5] for row in rows_of("out.csv")] == [
        ["sku", "qty", "name", "_file", "_row"],
        ["A", "x", "", "a.csv", "2"],
        ["B", "y", "Figs", "b.csv", "2"],
    ]


def test_a_line_that_is_no_object_stays_rejected():
    run("products", save("in.jsonl", '{"sku": "A"}\n{"sku": "B", oops\n'), "--rejects", "out.csv")
    assert counts("products", "out.csv") == {"rejected": 1}


@pytest.mark.parametrize(
    "nested",
    [
        {"company": {"name": "Acme"}},
        {"company": ["Acme"]},
        {"city": {"name": "Ipoh"}},
        {"tags": {"a": 1, "b": 2}},
        {"tags": [{"name": "vip"}]},
    ],
)
def test_a_json_object_is_no_text(nested):
    rows = [{"email": "a@x.example"} | nested, {"email": "b@x.example", "company": {}, "tags": ["a", "b"]}]
    file = save("in.json", json.dumps(rows))
    assert counts("contacts", file, "--rejects", "rejects.csv") == {"created": 1, "rejected": 1}
    assert "this field takes one piece of text" in rows_of("rejects.csv")[1][-1]
    assert counts("contacts", "rejects.csv") == {"rejected": 1}
    assert (stored(Company, "name"), sorted(stored(Tag, "name"))) == ([], ["a", "b"])


def test_a_json_field_takes_an_object():
    assert Cleaner(JSONField()).clean(to_cell({"a": [1]})) == {"a": [1]}


@pytest.mark.parametrize(("price", "cause"), [(10 / 3, "2 decimal places"), (10**14 + 0.0, "14 digits")])
def test_the_cause_of_an_amount_that_does_not_fit(price, cause):
    text, _ = command("products", save("in.xlsx", workbook(["sku", "price"], ["A", price])))
    assert cause in text


def test_totals_are_reported_and_not_stored():
    file = save("in.csv", "sku,name,qty\nA,a,1\nB,b,2\nSubtotal,,3\nC,c,4\nTotal,,7\n")
    assert "Subtotal, 3 | Total, 7" in command("products", file)[0]
    assert sorted(stored(Product, "sku")) == ["A", "B", "C"]
