import pytest

from importer.crm.models import Company
from linking.models import MergedId


@pytest.fixture
def companies(db):
    """Makes companies from ``name|website|address|phone|city``, and returns their ids."""

    def make(*lines):
        fields = ("name", "website", "address", "phone", "city")
        made = (Company(**dict(zip(fields, line.split("|"), strict=False))) for line in lines)
        return [company.pk for company in Company.objects.bulk_create(made)]

    return make


@pytest.fixture
def merge_away(db):
    """Leaves what a merge does of a loser, and returns a function that undoes it."""

    def merge(loser, survivor):
        record = Company.objects.get(pk=loser)
        moved = MergedId.objects.create(entity="crm.company", old=loser, new=survivor, cause="merge:1")
        Company.objects.filter(pk=loser).delete()
        return lambda: (moved.delete(), record.save())

    return merge
