"""Merges of different models share rows, and may be undone in any order."""

import random

import pytest

from importer.crm.models import Company, Contact, Tag
from linking.merging import merge, unmerge
from linking.models import Merge
from linking.survivorship import Policies
from tests.linking.merging.support import everything

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("tags_go", [1, -1])
def test_both_contacts_keep_a_tag_that_was_merged_since(tags_go):
    contacts, tags = [Contact.objects.create() for _ in "ab"], [Tag.objects.create(name="news") for _ in "ab"]
    for contact, tag in zip(contacts, tags, strict=True):
        contact.tags.add(tag)
    first = merge(Contact, contacts[0], contacts[1:])
    kept, lost = tags[::tags_go]
    merge(Tag, kept, [lost])
    assert unmerge(first).kept == []
    assert [list(contact.tags.all()) for contact in contacts] == [[kept], [kept]]


def test_a_contact_that_was_merged_since_goes_back_to_its_company_later():
    companies = [Company.objects.create() for _ in "ab"]
    contacts = [Contact.objects.create(company=company) for company in companies]
    first, second = merge(Company, companies[0], companies[1:]), merge(Contact, contacts[0], contacts[1:])
    [kept] = unmerge(first).kept
    assert (kept.rows, kept.reason.startswith("merged since")) == ([str(contacts[1].pk)], True)
    assert Contact.objects.count() == 1
    unmerge(second)
    assert [contact.company for contact in Contact.objects.order_by("pk")] == companies


# The last four tangle three or more merges in one row.
@pytest.mark.parametrize("seed", [*range(6), 23, 28, 65, 137])
def test_undoing_all_in_any_order_restores_the_start(seed):
    rng = random.Random(seed)
    companies = [Company.objects.create(name=f"company {n}") for n in range(3)]
    tags = [Tag.objects.create(name=f"tag {n}") for n in range(3)]
    for _ in range(4):
        contact = Contact.objects.create(company=rng.choice([*companies, None]))
        contact.tags.add(*rng.sample(tags, rng.randrange(4)))
    before = everything()
    for model in rng.sample([Company, Contact, Tag] * 2, rng.randint(2, 6)):
        survivor, loser = rng.sample(list(model.objects.order_by("pk")), 2)
        merge(model, survivor, [loser], policies=Policies.parse([rng.choice(["first", "last"])]))
    while standing := list(Merge.objects.filter(undone_at=None).order_by("pk")):
        unmerge(rng.choice(standing))
    assert everything() == before
