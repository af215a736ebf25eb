"""The command, ``import_rows``, ``import_data()``, the admin and the resolver store the same."""

import random
from contextlib import suppress

import pytest
import tablib
from django.db import transaction

import importer
import linking
from importer.crm.models import Company, Contact
from importer.crm.resources import ContactResource
from linking import review
from tests.factories import CompanyFactory, ContactFactory
from tests.faults.feeds import state
from tests.importer.admin.clerk import Clerk
from tests.importer.undo.support import command

HEADER = ("email", "city", "company", "company_domain", "tags")
NAMES = ["Acme", "ACME ", "Brio", "Tern", ""]
DOMAINS = ["a.example", "https://www.a.example/", "b.example", "c.example", "", "", ""]


def generate(seed):
    """Some stored records, and rows that collide with them and with each other."""
    dice = random.Random(seed)
    for _ in range(dice.randrange(4)):
        company = CompanyFactory(name=dice.choice(NAMES[:-1]), website=dice.choice(DOMAINS))
        ContactFactory(
            email=f"{company.name.strip()}@x.example", company=company, first_name="", last_name=""
        )
    emails = [f"{name}@x.example" for name in ("acme", "brio", "a", "b", "c", "d", "e")]
    columns = [[*emails, ""], ["Oslo", "Oslo", "Rome", ""], NAMES, DOMAINS, ["old", "NEW", "old;new", ""]]
    rows = [[dice.choice(values) for values in columns] for _ in range(dice.randint(2, 7))]
    return [row for row in rows if any(row)]


def after(way):
    with transaction.atomic():
        way()
        found = state() | {"held": None}  # their numbers and cells are those of the input's own format
        transaction.set_rollback(True)
    return found


@pytest.mark.parametrize("seed", range(12))
def test_each_way_to_import_stores_the_same(seed, admin_user, tmp_path, settings):
    settings.MEDIA_ROOT = tmp_path
    rows = generate(seed)
    lines = [",".join(row) for row in (HEADER, *rows)]
    (path := tmp_path / "rows.csv").write_text("".join(f"{line}\n" for line in lines))
    wanted = after(lambda: command("import_file", "contacts", path))
    assert wanted != after(lambda: None)
    assert after(lambda: ContactResource().import_data(tablib.Dataset(*rows, headers=HEADER))) == wanted
    assert (
        after(lambda: importer.import_rows("contacts", [dict(zip(HEADER, r, strict=True)) for r in rows]))
        == wanted
    )
    assert after(lambda: Clerk(admin_user).load(Contact, *lines)) == wanted


@pytest.mark.parametrize("seed", range(40))
def test_the_resolver_makes_the_links_of_a_file_or_doubts_with_it(seed, db):
    references = [(name, domain) for _, _, name, domain, _ in generate(seed) if name or domain]
    rows = [
        {"email": f"{n}@y.example", "company": name, "company_domain": site}
        for n, (name, site) in enumerate(references)
    ]
    results = []

    def by_file():
        importer.import_rows("contacts", rows)
        linked = Contact.objects.filter(email__endswith="@y.example").order_by("email")
        results.append(
            None if review.open_questions() else list(linked.values_list("company__name", "company__website"))
        )

    def by_resolver():
        results.append(None)
        with suppress(linking.InDoubt), linking.Resolver() as resolver:
            found = resolver.resolve_many(
                Company, [{"name": name.strip(), "website": site} for name, site in references]
            )
            results[-1] = [(company.name, company.website) for company in found]

    start, from_file, resolved = after(lambda: None), after(by_file), after(by_resolver)
    assert results[0] == results[1]
    assert resolved["companies"] == (from_file if results[0] else start)["companies"]
