"""Files through the ``import_file`` command, and its rejected rows out again."""

import csv
import gc
import gzip
import io
import json
import shlex
import sys
import tracemalloc
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.db.models import (
    BooleanField,
    CharField,
    CheckConstraint,
    DecimalField,
    FloatField,
    IntegerField,
    JSONField,
    Q,
    TextField,
)
from openpyxl import Workbook
from tablib import Dataset

from importer import Link, import_file
from importer.crm.models import Company, Contact, Product, Tag
from importer.crm.resources import ProductResource
from importer.models import HeldRow
from importer.reading import to_cell
from importer.reading.cells import marked
from importer.runs.cleaning import Cleaner
from linking.errors import Refused
from tests.compatapp.models import Book
from tests.importer.compat.both import resource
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


def rows_of(name, separator=","):
    with open(name, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=separator))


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


@pytest.mark.parametrize("out", ["out.csv", "my rejects.xlsx", "out.json"])
@pytest.mark.parametrize(
    ("top", "options"),
    [
        ("Art no;Title;name;Stock\n", ["--map=Art no=sku", "--map=name=", "--map=Stock=qty"]),
        ("Stock list\nA;B;C;D\n", ["--header-row=2", "--map=column 1=sku", "--map=column 4=qty"]),
        ("", ["--header-row=0", "--map=column 1=sku", "--map=column 4=qty"]),
    ],
)
def test_the_summary_gives_the_command_for_the_rejected_rows(out, top, options):
    file = save("in.csv", f"{top}A;Tea;x;1\nBé;-;x;many\nEnd\n".encode("cp1252"))
    shape = ["--encoding=cp1252", "--delimiter=;", "--skip-last=1", "--feed=shop", "--snapshot"]
    text, _ = command(
        "products", file, *options, *shape, "--map=column 2=name", "--empty=-", "--rejects", out
    )
    again = shlex.split(text.rpartition("manage.py import_file")[2])
    summary = run(*again)
    assert [(error["value"], summary["feed"]) for error in summary["errors"]] == [("many", "shop")]
    if out == "out.csv":
        save(out, Path(mend(out, "many", "2")).read_bytes())
        assert counts(*again) == {"created": 1}
        assert list(Product.objects.values_list("sku", "name", "qty").order_by("sku")) == [
            ("A", "Tea", 1),
            ("Bé", "", 2),
        ]


def test_that_command_keeps_the_site_the_author_and_a_path_that_begins_with_a_dash():
    kept = ["--by=Ann", "--settings=shop.live"]
    text, _ = command(
        "products", save("in.csv", "sku,qty\nB,many\n"), "--rejects=-x.csv", "--set=name=Tea", *kept
    )
    again = shlex.split(text.rpartition("manage.py import_file")[2])
    save("-x.csv", Path(mend("-x.csv", "many", "2")).read_bytes())
    assert (again[2:], counts(*again), stored(Product, "name")) == (kept, {"created": 1}, ["Tea"])


@pytest.mark.parametrize("option", ["--dry-run", "--atomic", "--on-existing=create"])
def test_there_is_no_such_command_if_the_other_rows_were_not_stored(option):
    text, _ = command("products", save("in.csv", "sku,qty\nA,1\nB,many\n"), "--rejects=out.csv", option)
    assert ("out.csv" in text, "manage.py import_file" in text) == (True, False)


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
    assert [row[0] for row in rows_of("out.csv", ";")[1:]] == ["4,00638E+12"] * 2
    assert "digits are lost" in rows_of("out.csv", ";")[1][-1]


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
    assert rows_of("out.csv", ";")[1][:4] == ["B", "many", "'1.234", "'01/02/2026"]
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
        {"company": {"label": "Acme"}},
        {"company": ["Acme", "Brio"]},
        {"company": [{"name": "Acme"}]},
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
    assert Cleaner(JSONField()).clean(to_cell([1])) == [1]
    assert Cleaner(JSONField()).clean(to_cell({"a": [1]})) == {"a": [1]}


@pytest.mark.parametrize(("price", "cause"), [(10 / 3, "2 decimal places"), (10**14 + 0.0, "14 digits")])
def test_the_cause_of_an_amount_that_does_not_fit(price, cause):
    text, _ = command("products", save("in.xlsx", workbook(["sku", "price"], ["A", price])))
    assert cause in text


@pytest.mark.parametrize(
    "last", ["Total,,7\n", "A Total,,1\n", "sku,name,qty\n", "C,Fi", 'C,"Mug,1\nD,Pan 12",2\n'], ids=range(5)
)
def test_a_line_that_is_no_whole_record_is_rejected_and_stays_so(last):
    file = save("in.csv", f"sku,name,qty\nA,a,1\n{last}")
    assert counts("products", file, "--rejects", "out.csv") == {"created": 1, "rejected": 1}
    assert counts("products", "out.csv") == {"rejected": 1}


def test_a_record_called_total_is_imported_once_its_cause_is_cleared():
    run("products", save("in.csv", "sku,qty\nTotal,7\n"), "--rejects", "out.csv")
    assert counts("products", mend("out.csv", rows_of("out.csv")[1][-1], "")) == {"created": 1}


def test_only_a_text_field_takes_lines_that_look_like_rows(monkeypatch):
    file = save("in.csv", 'sku,name\nA,"Figs\ndried, in a box"\n')
    assert counts("products", file) == counts("products", file, "--map", "name=") == {"rejected": 1}
    monkeypatch.setattr(Product._meta.get_field("name"), "__class__", TextField)
    assert counts("products", file) == {"created": 1}


@pytest.mark.parametrize("start", ["B,perhaps", ",yes"])
def test_a_row_that_is_rejected_for_another_cause_has_no_say(start):
    file = save("in.csv", f"sku,active,available_on\nA,yes,01/02/2026\n{start},01/13/2026\n")
    with pytest.raises(CommandError, match="--date-order"):
        run("products", file)
    assert counts("products", save("in.csv", "sku;qty;price\nA;1.000;3,50\nB;2.5;4.20\n"))["created"] == 1
    assert stored(Product, "qty") == [1000]


@pytest.mark.parametrize("out", ["out.csv", "out.json"])
def test_mended_cells_are_read_by_the_conventions_of_their_run(out):
    file = save("in.csv", "sku;price;available_on\nA;1,5;04/25/2027\nB;dear;soon\nC;2,5;\n")
    run("products", file, "--date-order", "dmy", "--rejects", out)
    mended = mend(mend(out, "dear", "1.234"), "soon", "03/04/2027")
    assert counts("products", mended) == {"created": 1, "rejected": 1}
    assert stored(Product, "sku", "price", "available_on")[0] == ("B", 1234, date(2027, 4, 3))
    assert counts("products", out, "--date-order", "mdy") == {"created": 1, "rejected": 1}


def test_a_rejects_file_has_a_byte_order_mark_only_if_it_needs_one():
    for name, start in (("Figs", b"sku"), ("Café", b"\xef\xbb\xbfsku")):
        run("products", save("in.csv", f"sku,name,qty\n007,{name},many\n"), "--rejects", "out.csv")
        assert Path("out.csv").read_bytes().startswith(start)
        assert rows_of("out.csv")[1][:2] == ["'007", name]


@pytest.mark.parametrize(
    "content",
    [
        "sku,price\nA,23.988\nB,1.5\nC,0.125\n",
        workbook(["sku", "price"], ["A", 23.988], ["B", 1.5], ["C", 0.125]),
        '[{"sku": "A", "price": 23.988}, {"sku": "B", "price": 1.5}, {"sku": "C", "price": 0.125}]',
    ],
    ids=["csv", "xlsx", "json"],
)
def test_an_amount_is_rounded_only_on_request(content):
    summary = run("products", save("in", content))
    assert (summary["created"], summary["rejected"]) == (1, 2)
    assert "--round" in summary["errors"][0]["message"]
    assert counts("products", "in", "--round") == {"created": 2, "unchanged": 1}
    assert sorted(stored(Product, "price")) == [Decimal("0.13"), Decimal("1.5"), Decimal("23.99")]


def test_a_map_by_position_does_not_lose_the_first_record():
    arguments = "companies", save("in.csv", "Acme\nBrio\n"), "--map", "column 1=name"
    with pytest.raises(CommandError, match=r"'Acme'.*--header-row"):
        run(*arguments)
    assert counts(*arguments, "--header-row", "0") == {"created": 2}


def test_nested_objects_and_lists_of_one_fill_fields():
    rows = [
        {"email": ["a@x.example"], "company": {"name": "Acme", "size": 9}},
        {"email": "b@x.example", "company": None},
        {"email": "c@x.example", "company": "Brio"},
        {"email": "mend-me", "city": ["Oslo"], "company": {"name": "Cato"}},
    ]
    summary = run("contacts", save("in.json", json.dumps(rows)), "--rejects", "out.csv")
    assert (summary["created"], summary["rejected"], summary["ignored_columns"]) == (2, 2, ["company.size"])
    assert counts("contacts", mend("out.csv", "mend-me", "d@x.example")) == {"created": 1, "rejected": 1}
    assert stored(Contact, "email", "city", "company__name") == [
        ("a@x.example", "", "Acme"),
        ("b@x.example", "", None),
        ("d@x.example", "Oslo", "Cato"),
    ]


def test_newest_says_that_its_dates_are_in_doubt():
    file = save("in.csv", "sku,qty,seen\nA,1,01/02/2026\nA,2,02/01/2026\n")
    text, status = command("products", file, "--on-duplicate", "newest:seen")
    assert (status, "give --date-order" in text) == (3, True)


def test_columns_that_are_not_imported_do_not_fill_the_memory():
    def peak(columns):
        lines = (f"{columns}-{n}" + f",value {n}" * columns for n in range(2000))
        file = save("in.csv", "\n".join(["sku" + "".join(f",c{n}" for n in range(columns)), *lines, ""]))
        gc.collect()  # or the earlier tests decide when the next collection comes
        tracemalloc.start()
        try:
            assert counts("products", file) == {"created": 2000}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    none, many = peak(0), peak(400)
    assert many < none + 5_000_000  # the first hundred rows are held to find the header; all would take 55 MB


def test_a_wide_row_is_rejected_and_held_whole():
    extra = [f"value {n}" for n in range(40)]
    header = ["email", "city", *(f"c{n}" for n in range(40))]
    rows = [header, ["bad", "Oslo", *extra], ["a@x.example", "Oslo", *extra], ["a@x.example", "Rome", *extra]]
    file = save("in.csv", "".join(",".join(row) + "\n" for row in rows))
    for _ in range(2):
        assert run("contacts", file, "--rejects", "out.csv")["held"] == 2
    assert Path("out.csv").read_text().splitlines()[1].split(",")[:42] == rows[1]
    assert [json.loads(row.cells) for row in HeldRow.objects.order_by("number")] == rows[2:]


@pytest.mark.parametrize("bad", ["Dune,5,x", "Dune,-5,1"])
def test_a_row_with_a_bad_to_many_cell_or_against_a_constraint_has_no_say(monkeypatch, bad):
    check = CheckConstraint(condition=Q(copies__gte=0), name="enough")
    monkeypatch.setattr(Book._meta, "constraints", [check])
    made = resource(type("Body", (), {"genres": Link(pk="genres")}))
    lines = "isbn,title,copies,genres,published\n1,Emma,5,,01/02/2026\n2,{},02/13/2026\n"
    with pytest.raises(Refused, match="does not settle the date order"):
        import_file(made, save("in.csv", lines.format(bad)))
    import_file(made, save("in.csv", lines.format("Dune,5,")))
    assert Book.objects.get(isbn="1").published == date(2026, 1, 2)


def test_a_json_field_takes_a_nested_object_whole():
    file = save("in.json", '[{"title": "Emma", "extra": {"size": {"cm": 20}}, "other": {"a": 1}}]')
    summary = run("tests.compatapp.resources.BookResource", file)
    assert (summary["errors"], summary["ignored_columns"]) == ([], ["other", "other.a"])
    assert Book.objects.get().extra == {"size": {"cm": 20}}


@pytest.mark.parametrize("error", ["#NV", "#WERT!", "#BEZUG!", "#VALEUR!", "#NOM?", "#¡VALOR!", "#N/B"])
def test_an_error_of_excel_in_another_language_is_no_value(error):
    assert counts("products", save("in.csv", f"sku;name\nA;{error}\nB;#1\n")) == {"created": 1, "rejected": 1}


def test_a_price_does_not_turn_two_thousand_into_two():
    with pytest.raises(CommandError, match=r"'2,000' in row 3.*--decimal"):
        command("products", save("in.csv", "sku;qty;price\nA;1,500;2,50\nB;2,000;3,75\n"))


def test_a_total_in_a_dataset_is_rejected():
    result = ProductResource().import_data(Dataset(["A", 1], ["Total", 1], headers=["sku", "qty"]))
    assert ([row.number for row in result.invalid_rows], stored(Product, "sku")) == ([2], ["A"])


def test_times_and_durations_as_programs_write_them():
    moment = Cleaner(Book._meta.get_field("sold_at")).clean("2026-01-01T10:00:00.123456789Z")
    assert moment.isoformat() == "2026-01-01T10:00:00.123456+00:00"
    for cell in ("1,500", "1:75:00"):
        with pytest.raises(ValueError, match="not a duration"):
            Cleaner(Book._meta.get_field("length")).clean(cell)


@pytest.mark.parametrize("moment", ["2026-03-08 02:30", "2026-11-01 01:30"])
def test_a_time_at_which_the_clocks_changed_is_not_guessed(settings, moment):
    settings.TIME_ZONE = "America/Chicago"
    clean = Cleaner(Book._meta.get_field("sold_at")).clean
    with pytest.raises(ValueError, match="clocks changed"):
        clean(moment)
    assert clean(f"{moment}-06:00").isoformat(" ", "minutes") == f"{moment}-06:00"


@pytest.mark.parametrize(
    ("field", "cells", "value"),
    [
        (DecimalField(choices={Decimal("7.50"): "Low"}), ["7,5", "7.5", to_cell(7.5)], Decimal("7.5")),
        (IntegerField(choices={2: "High"}), ["2.0", "02", "2,00"], 2),
        (BooleanField(choices={True: "Active", False: "Gone"}), ["0", "no", "gone"], False),
    ],
)
def test_a_choice_may_be_spelled_like_any_value_of_its_field(field, cells, value):
    assert [Cleaner(field).clean(cell) for cell in cells] == [value] * 3
    with pytest.raises(ValueError, match="not one of"):
        Cleaner(field).clean("2.000")
