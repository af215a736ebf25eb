"""The bulk statements that the ORM lacks."""

import pytest

from importer.crm.models import Company, Contact
from linking import db


@pytest.mark.django_db
@pytest.mark.parametrize(
    "wanted", [range(5, 300), [n for n in range(400) if n % 7], range(0, 400, 3), [3] * 200 + [150]]
)
def test_filter_in_gives_just_the_wanted_rows_however_close_their_ids_lie(wanted):
    companies = Company.objects.bulk_create(Company(name=str(n)) for n in range(400))
    Contact.objects.bulk_create([Contact(), *(Contact(company=company) for company in companies)])
    pks = [companies[n].pk for n in wanted]
    for model, field in ((Company, "pk"), (Contact, "company")):
        found = db.filter_in(model.objects.all(), field, pks).values_list(field, flat=True)
        assert sorted(found) == sorted(set(pks))
