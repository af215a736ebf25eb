"""The options for rows that are one record."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from importer.crm.models import Contact
from tests.importer.admin.clerk import url
from tests.imports import stored

ROWS = (
    "email,city,Via,Visits",
    *(f"a@mail.example,{r}" for r in ("Oslo,web,9", "Rome,fair,10", "Ipoh,ad,2")),
)


@pytest.mark.parametrize(
    ("options", "city"),
    [
        ({"on_duplicate": "first", "sort": "Visits:desc"}, "Rome"),
        ({"on_duplicate": "first", "sort": "Visits:asc"}, "Ipoh"),
        ({"on_duplicate": "priority:Via", "sources": "fair, web, ad"}, "Rome"),
        ({"on_duplicate": "priority:Via", "sources": "web, fair, ad", "sort": "Visits:desc"}, "Oslo"),
    ],
)
def test_an_order_or_a_list_of_sources_decides(clerk, options, city):
    clerk.load(Contact, *ROWS, **options)
    assert stored(Contact, "city") == [city]


def test_sources_are_required_and_come_back_with_the_form(clerk):
    assert (
        "List at least one source" in clerk.upload(Contact, *ROWS).preview(on_duplicate="priority:Via").text
    )
    form = clerk.preview(sources="fair,web").open(url("columns", clerk.run)).form
    assert (form["on_duplicate"].value(), form["sources"].value()) == ("priority:Via", "fair, web")


def test_one_field_can_have_a_policy_of_its_own(clerk):
    lines = (
        "email,city,phone,seen",
        "jo@mail.example,Oslo,111,2027-01-02",
        "jo@mail.example,Lund,222,2027-01-01",
    )
    clerk.load(Contact, *lines, on_duplicate="last", policy_city="newest:seen")
    assert stored(Contact, "city", "phone") == [("Oslo", "222")]
    assert clerk.upload(Contact, *lines).form["policy_city"].value() == "newest:seen"


def upload_all(clerk, **texts):
    files = [SimpleUploadedFile(f"{name}.csv", text.encode()) for name, text in texts.items()]
    return clerk.post("/admin/crm/contact/import/", file=files)


def test_several_files_are_one_run(clerk):
    upload_all(clerk, a="email,city\njo@mail.example,", b="email,city\njo@mail.example,Oslo\nbad,Lund")
    assert "a.csv, b.csv have 3 rows" in clerk.preview().text
    assert "Rows 2 (a.csv), 2 (b.csv)" in clerk.follow("Repeated rows").text
    assert "b.csv, 3" in clerk.confirm().text
    assert stored(Contact, "email", "city") == [("jo@mail.example", "Oslo")]


def test_several_files_may_order_their_columns_differently(clerk):
    upload_all(clerk, a="email,Ort\njo@mail.example,Oslo", b="Ort,email\nLund,li@mail.example")
    clerk.preview(column_1="city").confirm()
    assert stored(Contact, "email", "city") == [("jo@mail.example", "Oslo"), ("li@mail.example", "Lund")]
    assert (
        "another order"
        in upload_all(clerk, a="email,x,x\na@b.example,1,2", b="x,x,email\n1,2,c@d.example").text
    )


def test_files_with_other_columns_are_refused_and_all_discarded(clerk):
    assert (
        "b.csv has other columns than a.csv" in upload_all(clerk, a="email\na@b.example", b="city\nOslo").text
    )
    uploads = [source.upload for source in clerk.run.sources.all()]
    names = [upload.name for upload in uploads]
    clerk.do("discard")
    assert [uploads[0].storage.exists(name) for name in names] == [False, False]


def test_a_preview_names_a_new_company_by_all_that_is_said_of_it(clerk):
    lines = (
        "email,company,company_domain",
        "a@mail.example,,acme.example",
        "b@mail.example,Acme,acme.example",
    )
    [note] = clerk.upload(Contact, *lines).preview().page.context["notes"]
    assert note["name"] == "Acme / acme.example"


def test_a_shifted_row_has_one_error(clerk):
    clerk.upload(
        Contact, "city,email", "Oslo,a@mail.example", "Lund,Sweden,b@mail.example", "Rome,c@mail.example"
    )
    [note] = clerk.preview().follow("Errors").page.context["notes"]
    assert [error["column"] for error in note["errors"]] == [""]
