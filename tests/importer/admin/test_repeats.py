"""The options for rows that are one record."""

import pytest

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
