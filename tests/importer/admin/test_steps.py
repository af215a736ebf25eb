"""From upload to result, with the immediate backend."""

import io
from datetime import date
from decimal import Decimal

import pytest
from django.contrib.admin.models import LogEntry
from import_export.signals import post_import
from openpyxl import Workbook

from config.state import CHECKOUT
from importer.crm.admin import ProductAdmin
from importer.crm.models import Company, Contact, Product
from importer.crm.resources import ProductResource
from importer.models import Run, Source
from tests.factories import CompanyFactory, ContactFactory, ProductFactory
from tests.importer.admin.clerk import Clerk, downloaded, url
from tests.imports import crm_state, load, outcomes, stored
from tests.tenantapp.factories import StaffFactory

SAMPLE = (CHECKOUT / "importer/crm/samples/contacts.csv").read_text().splitlines()


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_the_template_maps_itself(clerk):
    assert b"/admin/crm/contact/import/" in clerk.open("/admin/crm/contact/").page.content
    clerk.open("/admin/crm/contact/import/").follow("Download a template")
    header = downloaded(clerk.page).strip()
    assert clerk.upload(Contact, header).mapping == header.split(",")
    assert "company_domain" in header


def test_columns_show_the_guess_the_values_and_how_the_file_was_read(clerk):
    clerk.upload(Contact, "Leads of May", "E-mail Address;Score", "a@mail.example;80", "b@mail.example;80")
    assert clerk.mapping == ["email", ""]
    assert [values for _, values in clerk.form.columns()] == [
        ["a@mail.example", "b@mail.example"],
        ["80"],
    ]
    assert "separator: semicolon · header row: 2" in clerk.text
    assert "Left out above the header: Leads of May" in clerk.text


def test_a_preview_stores_nothing_and_foretells_the_result(clerk):
    before = crm_state()
    foretold = outcomes(clerk.upload(Contact, *SAMPLE).preview().run)
    assert crm_state() == before
    assert "ACME CORP" in clerk.text
    assert "Phone: +44 20 7946 0103 row 16 +44 20 7946 0199 row 17" in clerk.follow("Repeated rows").text
    assert "18 E-mail Address no address given Enter a valid email" in clerk.follow("Errors").text
    assert "“Index” matched 2 companies" in clerk.follow("Rows to ask about").text
    assert (
        outcomes(clerk.confirm().run) == foretold == {"created": 12, "duplicate": 1, "held": 3, "rejected": 1}
    )
    assert Contact.objects.count() == 12
    assert f'?run={clerk.run.pk}">Answer 2 questions' in clerk.page.content.decode()


def test_a_preview_shows_old_and_new_values(clerk):
    ContactFactory(email="a@mail.example", city="Oslo")
    assert "City Oslo Ipoh" in clerk.upload(Contact, "email,city", "a@mail.example,Ipoh").preview().text


def test_a_mapping_is_remembered_for_the_same_headers_in_any_order(clerk):
    clerk.upload(Contact, "Who,Where,city", "a@mail.example,Oslo,no")
    assert "No column is imported as Email" in clerk.text
    clerk.preview(column_0="email", column_1="city", column_2="").confirm()
    assert stored(Contact, "email", "city") == [("a@mail.example", "Oslo")]
    assert clerk.upload(Contact, "City,where,Who", "no,Ipoh,b@mail.example").mapping == ["", "city", "email"]
    assert "remembered" in clerk.text
    assert clerk.upload(Contact, "Who,city", "b@mail.example,Ipoh").mapping == ["", "city"]
    assert clerk.upload(Company, "Who,Where,city", "a,b,c").mapping == ["", "", "city"]


def test_two_columns_for_one_field_must_be_settled(clerk):
    clerk.upload(
        Contact, "email,city,city,", "a@mail.example,Oslo,Ipoh,Ann", "b@mail.example,Oslo,Ipoh,Bo"
    ).preview()
    assert "fills City already" in clerk.text
    clerk.preview(column_1="", column_3="first_name").confirm()
    assert stored(Contact, "city", "first_name") == [("Ipoh", "Ann"), ("Ipoh", "Bo")]


def test_one_column_at_least_must_be_chosen(clerk):
    assert "at least one column" in clerk.upload(Contact, "x,y", "1,2").preview().text


def test_a_file_may_have_more_columns_than_a_form_has_fields(clerk):
    filler = ",".join(f"x{n}" for n in range(1200))
    clerk.upload(Contact, f"{filler},email", f"{filler},a@mail.example")
    assert "700 more columns" in clerk.text
    assert outcomes(clerk.preview(**{f"column_{n}": "" for n in range(500)}).confirm().run) == {"created": 1}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"on_existing": "fill", "on_duplicate": "last"}, ("Old", "Oslo", "N/A")),
        ({"on_duplicate": "first", "blank": "clear"}, ("One", "", "N/A")),
        ({"on_duplicate": "newest:seen", "empty": "n/a, none"}, ("One", "Oslo", "")),
    ],
)
def test_the_options_reach_the_run(clerk, options, expected):
    ContactFactory(email="a@mail.example", first_name="Old", city="Oslo")
    rows = ("a@mail.example,One,,N/A,2027-02-01", "a@mail.example,Two,,N/A,2027-01-01")
    clerk.load(Contact, "email,first_name,city,last_name,seen", *rows, **options)
    assert stored(Contact, "first_name", "city", "last_name") == [expected]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["a@mail.example", "bad"], "nothing is stored unless"),
        ([], "has no rows"),
        (["bad"], "Every row would"),
    ],
)
def test_what_would_store_nothing_cannot_be_confirmed(clerk, rows, words):
    clerk.upload(Contact, "email", *rows).preview(atomic="on")
    assert words in clerk.text
    assert b"Confirm import" not in clerk.page.content
    assert b"Upload another file" in clerk.page.content
    assert clerk.confirm().run.dry_run
    assert Run.objects.count() == 1


@pytest.fixture
def failed(clerk):
    """Its company was deleted between the preview and the run."""
    CompanyFactory(name="Acme")
    clerk.upload(Contact, "Who,company", "a@mail.example,Acme")
    clerk.preview(column_0="email", atomic="on", missing_company="reject")
    Company.objects.all().delete()
    return clerk.confirm().run


def test_a_failed_run_leads_back_to_its_columns_and_options(clerk, failed):
    assert "Nothing was stored" in clerk.text
    assert "Undo this" not in clerk.text
    assert b"Change the options and try again" in clerk.page.content
    assert (clerk.do("retry").mapping, clerk.form["atomic"].value()) == (["email", "company"], True)
    assert outcomes(clerk.preview(missing_company="create").confirm().run) == {"created": 1}
    assert "has failed or was stopped" in clerk.do("retry").text


def test_discarding_a_second_try_leaves_the_file_to_its_run(clerk, failed):
    clerk.do("retry").do("discard")
    assert clerk.do("retry", failed).mapping == ["email", "company"]


def test_only_the_uploader_tries_again(failed):
    colleague = Clerk(StaffFactory(may=["crm"])).do("retry", failed)
    assert "Only who uploaded" in colleague.text
    assert b"Change the options" not in colleague.page.content


def test_another_encoding_keeps_the_columns_that_were_chosen(clerk):
    clerk.upload(Product, content="Größe,Nr\n3,A".encode())
    assert clerk.preview(column_0="qty", column_1="sku", encoding="cp1252").mapping == ["qty", "sku"]
    assert "GrÃ¶ÃŸe" in clerk.text


def test_another_sheet_keeps_the_choices_for_the_columns_that_it_has_too(clerk):
    content = workbook(
        North=[["sku", "Nr", "name"], ["x", "N", "y"]], South=[["name", "sku", "Nr"], ["y", "x", "S"]]
    )
    clerk.upload(Product, name="stock.xlsx", content=content).preview(sheet="North")
    clerk.preview(column_0="", column_1="sku").follow("Change columns")
    assert clerk.preview(sheet="South").mapping == ["name", "", "sku"]


def test_the_sheet_and_the_options_are_remembered_with_the_columns(clerk):
    def upload(sku):
        content = workbook(
            Notes=[["sku", "name"], ["no", "no"]], Stock=[["sku", "available_on"], [sku, "02/03/2027"]]
        )
        return clerk.upload(Product, name="stock.xlsx", content=content)

    upload("A").preview(sheet="Stock").preview(date_order="dmy", on_existing="fill").confirm()
    assert [upload("B").form[name].value() for name in ("sheet", "on_existing")] == ["Stock", "fill"]
    clerk.preview().confirm()
    assert stored(Product, "sku", "available_on") == [(sku, date(2027, 3, 2)) for sku in "AB"]
    assert clerk.upload(Product, "name,sku", "x,C").form["on_existing"].value() == "update"
    assert "Several sheets" in upload("D").preview(sheet="").text


@pytest.mark.parametrize("cover", [[["Stock"]], [["Made", "by"], ["today", "Jo"], ["at", "noon"]]])
def test_a_remembered_header_is_found_on_a_sheet_of_another_name(clerk, cover):
    def upload(*months):
        sheets = dict.fromkeys(months, (["Report"], ["Nr", "Menge"], ["A", "1"]))
        return clerk.upload(Product, name="stock.xlsx", content=workbook(Cover=cover, **sheets))

    upload("Feb").preview(sheet="Feb", header_row=2).preview(column_0="sku", column_1="qty").confirm()
    assert (upload("Mar").form["sheet"].value(), clerk.mapping) == ("Mar", ["sku", "qty"])
    assert not upload("Apr", "May").form["sheet"].value()


def test_lines_to_leave_out_are_not_remembered(clerk):
    clerk.load(Product, "sku", "A", "the end", skip_last=1)
    assert outcomes(clerk.load(Product, "sku", "B", "C")) == {"created": 2}


def test_a_header_row_is_preferred_only_where_it_gives_the_remembered_header(clerk):
    rows = ("sku,name", "Nr,Menge", "A,1")
    clerk.upload(Product, *rows).preview(header_row=2).preview(column_0="sku", column_1="qty").confirm()
    clerk.upload(Product, "name,qty", *rows[1:])
    assert (clerk.form["header_row"].value(), clerk.mapping) == (2, ["sku", "qty"])
    assert clerk.upload(Product, "sku,name", "B,x", "C,y").form["header_row"].value() is None


@pytest.mark.parametrize(("encoding", "start"), [(None, b"\xef\xbb\xbfsku"), ("utf-8", b"sku")])
def test_a_csv_export_tells_excel_its_encoding(clerk, monkeypatch, encoding, start):
    ProductFactory(sku="Größe")
    monkeypatch.setattr(ProductAdmin, "to_encoding", encoding)
    form = {"format": 0, "resource": 0, "productresource_sku": "on"}
    content = clerk.post("/admin/crm/product/export/", **form).page.content
    assert [line.split(b",")[0] for line in content.split()] == [start, "Größe".encode()]
    assert outcomes(clerk.upload(Product, content=content).preview().run) == {"unchanged": 1}


def test_an_export_with_an_unknown_filter_says_so(clerk):
    assert "That filter does not exist" in clerk.open("/admin/crm/product/export/", foo=1).text


def test_who_may_only_view_is_not_told_that_no_row_is_held(db):
    load("contacts", "email,city", "a@mail.example,Oslo", "a@mail.example,Ipoh")
    assert "Only those who may import" in Clerk(StaffFactory(may=["view_contact"])).open("/admin/").text


def test_an_ambiguous_date_leads_back_to_its_option(clerk):
    clerk.upload(Product, "sku,Due", "A,02/03/2027").preview(column_1="available_on")
    assert clerk.page.context["refused_option"] == "date_order"
    assert "“Date order”" in clerk.text
    assert "--" not in clerk.text
    clerk.preview(date_order="dmy").confirm()
    assert stored(Product, "available_on") == [date(2027, 3, 2)]


def test_a_file_with_no_header_and_a_doubtful_century_leads_to_each_option(clerk):
    clerk.upload(Product, "Crème,23.9881,23/10/64", "Tea,1.5,24/10/64")
    assert clerk.page.context["refused_option"] == "header_row"
    assert "non-ASCII words: Crème" in clerk.preview(header_row=0).text
    clerk.preview(header_row=0, column_0="sku", column_1="price", column_2="available_on")
    assert clerk.page.context["refused_option"] == "century"
    assert "“Round extra decimals”" in clerk.preview(header_row=0, century="past").text
    clerk.open(url("columns", clerk.run)).preview(header_row=0, round=True).confirm()
    assert stored(Product, "price", "available_on")[1] == (Decimal("23.99"), date(1964, 10, 23))


def test_a_workbook_with_two_tables_leads_to_the_sheet(clerk):
    content = workbook(North=[["sku", "name"], ["N", "x"]], South=[["name", "sku"], ["y", "S"]])
    clerk.upload(Product, name="stock.xlsx", content=content)
    assert "'North', 'South'. Choose one with “Sheet”." in clerk.text
    assert [name for name, _ in clerk.form.fields["sheet"].choices] == ["", "North", "South"]
    assert clerk.preview(sheet="South").mapping == ["name", "sku"]
    assert [name for name, _ in clerk.form.fields["sheet"].choices] == ["", "North", "South"]
    assert clerk.preview(sheet="North").mapping == ["sku", "name"]
    clerk.preview().confirm()
    assert stored(Product, "sku") == ["N"]


def test_a_rejected_row_names_an_option_by_its_label(clerk):
    clerk.upload(Product, "sku,price", "A,1.5", "B,2.12345").preview()
    assert "give “Round extra decimals”" in clerk.text
    assert "--round" not in clerk.text


def test_an_option_that_only_the_file_names_is_left_as_it_is(clerk):
    clerk.upload(Product, "sku,--sheet", "A,02/03/2027").preview(column_1="available_on")
    assert clerk.page.context["refused_option"] == "date_order"
    assert "'--sheet'" in clerk.page.context["refusal"]


def test_a_file_that_is_no_table_is_named_for_what_it_is_and_can_be_discarded(clerk):
    assert "This is a PDF" in clerk.upload(Contact, content=b"%PDF-1.7 ...").text
    assert b"Upload another file" in clerk.page.content
    upload = Source.objects.get().upload
    storage, name = upload.storage, upload.name
    assert storage.exists(name)
    clerk.do("discard")
    assert not storage.exists(name)
    assert not Run.objects.exists()


def test_a_file_past_the_limit_is_not_stored(clerk, settings):
    settings.IMPORTER_MAX_FILE_SIZE = 10
    assert "larger than the limit" in clerk.upload(Contact, "email", "a@mail.example").text
    assert not Run.objects.exists()


def test_confirming_twice_runs_once(clerk):
    preview = clerk.upload(Product, "sku", "A").preview(on_existing="create").run
    seen = clerk.page.context["token"]
    first, second = (clerk.post(url("confirm", preview), seen=seen).run for _ in range(2))
    assert first == second == clerk.open(url("columns", preview)).run
    assert Product.objects.count() == LogEntry.objects.count() == 1
    assert clerk.open(LogEntry.objects.get().get_admin_url()).run == first


def test_only_the_preview_that_was_seen_can_be_confirmed(clerk):
    ProductFactory(sku="A", name="Cable")
    preview = clerk.upload(Product, "sku,name", "A,").preview().run
    seen = clerk.page.context["token"]
    clerk.follow("Change columns").preview(blank="clear")
    assert outcomes(clerk.run) == {"updated": 1}
    assert "have changed since" in clerk.post(url("confirm", preview), seen=seen).text
    assert stored(Product, "name") == ["Cable"]


def test_the_result_links_to_its_records(clerk):
    ContactFactory(), CompanyFactory()
    old = ContactFactory(email="a@mail.example")
    run = clerk.load(Contact, "email,company", "a@mail.example,Acme", "b@mail.example,Acme")
    assert [c.email for c in clerk.follow("See the created").listed] == ["b@mail.example"]
    assert clerk.open(url("change", run)).follow("See the updated").listed == [old]
    [company] = clerk.open(url("change", run)).page.context["links"]
    assert [c.name for c in clerk.open(company["urls"]["created"]).listed] == ["Acme"]
    assert len(clerk.open("/admin/crm/company/", imported="x").listed) == 2


def test_rejected_rows_can_be_mended_and_imported(clerk):
    clerk.load(Contact, "email,city", "a@mail.example,Oslo", "bad,Łódź")
    mended = downloaded(clerk.follow("Download rejected").page).replace("bad", "b@mail.example")
    assert outcomes(clerk.load(Contact, mended)) == {"created": 1}
    assert Contact.objects.get(email="b@mail.example").city == "Łódź"


def test_the_list_has_command_runs_and_unconfirmed_uploads(clerk):
    nightly = load("products", "sku", "A", by="cron")
    load("products", "sku", "A", dry_run=True)
    confirmed, draft = clerk.load(Product, "sku", "B"), clerk.upload(Product, "sku", "C").preview().run
    assert clerk.open("/admin/importer/run/").listed == [draft, confirmed, nightly]
    assert "cron, outside the admin" in clerk.text
    assert clerk.open("/admin/importer/run/", phase="done").listed == [confirmed, nightly]
    assert clerk.open("/admin/").follow("1 Upload").listed == [draft]
    assert "1 Created" in clerk.open(url("change", nightly)).text


def test_undo_says_what_it_will_do_and_then_what_it_kept(clerk):
    run = clerk.load(Contact, "email,company", "a@mail.example,Acme", "b@mail.example,")
    Contact.objects.filter(email="b@mail.example").update(city="Oslo")
    assert "Delete the 2 contacts that it created" in clerk.follow("Undo this").text
    assert "Delete the 1 company" in clerk.text
    assert Contact.objects.count() == 2
    assert "was undone" in clerk.do("undo").text
    assert stored(Contact, "email") == ["b@mail.example"]
    assert f"{Contact.objects.get()}: “City” was edited" in clerk.text
    assert "admin: Asked to undo" in clerk.text
    assert "undone already" in clerk.do("undo", run).text


def test_a_records_page_says_where_its_values_came_from(clerk):
    run = clerk.load(Contact, "email,city,company,tags", "a@mail.example,Oslo,Acme,vip", name="leads.csv")
    Contact.objects.update(city="Ipoh")
    clerk.open(f"/admin/crm/contact/{Contact.objects.get().pk}/change/")
    for line in ("Company Acme leads.csv, row 2", "Tags vip leads.csv", "City Ipoh Edited since leads.csv"):
        assert line in clerk.text
    assert clerk.follow("leads.csv").run == run
    assert "came from" not in clerk.open(f"/admin/crm/contact/{ContactFactory().pk}/change/").text


def test_the_dashboard_counts_what_waits(clerk):
    clerk.load(Contact, *SAMPLE)
    assert "2 Questions 3 rows are held" in clerk.open("/admin/").text


def test_a_hook_may_rename_the_columns_and_the_signal_is_sent(clerk, monkeypatch):
    def rename(resource, dataset, **_):
        dataset.headers = ["sku", "name"]

    def heard(model, **_):
        models.append(model)

    models = []
    monkeypatch.setattr(ProductResource, "before_import", rename)
    post_import.connect(heard)
    clerk.load(Product, "x,price", "A,Cable")
    post_import.disconnect(heard)
    assert stored(Product, "sku", "name") == [("A", "Cable")]
    assert models == [Product]


def test_leaving_out_every_row_leads_back_to_its_option(clerk):
    clerk.upload(Product, "sku", "A").preview(skip_last=2)
    assert "“Last lines to leave out” leaves out every row" in clerk.text
    assert clerk.preview(skip_last="").run.created == 1
