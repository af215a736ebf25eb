"""A row's own cell that differs from its record and is not written is listed."""

import pytest

from tests.imports import left_out, load, outcomes
from tests.orderapp.imports import Directory, Payroll

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("rows", [1, 2])
def test_the_cells_that_may_only_fill_blanks(rows):
    header = "email,city,company,tags"
    load("contacts", header, "jo@x.example,Oslo,Acme,a")
    assert left_out(load("contacts", header, *["JO@x.example,OSLO,acme,b"] * rows, on_existing="fill")) == []
    run = load("contacts", header, *["jo@x.example,Rome,Tern,a"] * rows, on_existing="fill")
    assert outcomes(run)["unchanged"] == 1
    assert left_out(run) == [
        "city 'Rome' is not written: the contact has 'Oslo'",
        "company 'Tern' is not written: the contact has another",
    ]


def test_the_cells_of_a_feed_of_lower_rank():
    load(Payroll, "no,email,name", "1,jo@x.example,Joanna")
    run = load(Directory, "no,email,name", "j,jo@x.example,Jo")
    assert left_out(run) == ["name 'Jo' is not written: the employee has 'Joanna'"]
