"""The loaders that the product is compared with: ``python -m tests.benchmarks.loaders NAME FILE``.

Each prints the seconds that it took, without Python's and Django's start-up.
"""

import csv
import io
import sys
import time
from pathlib import Path

import django

django.setup()

import tablib  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection, transaction  # noqa: E402
from django.db.models.signals import post_save  # noqa: E402
from import_export import fields, instance_loaders, resources, widgets  # noqa: E402

from importer import import_rows  # noqa: E402
from importer.crm.models import Company, Contact, Tag  # noqa: E402
from importer.crm.resources import ContactResource  # noqa: E402
from tests.orderapp.imports import TABLES  # noqa: E402

CONTACT_COLUMNS = """
email text, first_name text, last_name text, phone text, city text, company text, website text, tags text
"""
CONTACTS = r"""
CREATE TEMP TABLE keyed ON COMMIT DROP AS
    SELECT nextval('crm_contact_id_seq') AS id, *,
           lower(regexp_replace(trim(company), '\s+', ' ', 'g')) AS company_key
    FROM staged;
CREATE TEMP TABLE tagged ON COMMIT DROP AS
    SELECT id, trim(tag) AS tag, lower(regexp_replace(trim(tag), '\s+', ' ', 'g')) AS tag_key
    FROM keyed, unnest(string_to_array(tags, ',')) AS tag;
ANALYZE keyed, tagged;
INSERT INTO crm_company (name, website, email, phone, address, city)
    SELECT min(trim(company)), min(website), '', '', '', '' FROM keyed GROUP BY company_key;
INSERT INTO crm_tag (name) SELECT min(tag) FROM tagged GROUP BY tag_key;
INSERT INTO crm_contact (id, email, first_name, last_name, phone, city, company_id)
    SELECT k.id, k.email, k.first_name, k.last_name, k.phone, k.city, c.id
    FROM keyed k JOIN crm_company c ON lower(regexp_replace(c.name, '\s+', ' ', 'g')) = k.company_key;
INSERT INTO crm_contact_tags (contact_id, tag_id)
    SELECT g.id, t.id FROM tagged g
    JOIN crm_tag t ON lower(regexp_replace(t.name, '\s+', ' ', 'g')) = g.tag_key
"""
ORDER_COLUMNS = """
number text, day date, code text, buyer text, city text, country text, sku text, item text, artist text,
album text, qty int
"""
ORDERS = """
CREATE TEMP TABLE keyed ON COMMIT DROP AS SELECT *,
    lower(trim(number)) AS sale_key, lower(trim(code)) AS buyer_key, lower(trim(sku)) AS article_key,
    lower(trim(city)) AS city_key, lower(trim(country)) AS land_key,
    lower(trim(artist)) AS artist_key, lower(trim(album)) AS album_key
    FROM staged;
ANALYZE keyed;
INSERT INTO orderapp_land (name) SELECT min(country) FROM keyed GROUP BY land_key;
INSERT INTO orderapp_state (name, land_id)
    SELECT min(city), l.id FROM keyed JOIN orderapp_land l ON lower(l.name) = land_key
    GROUP BY city_key, l.id;
INSERT INTO orderapp_shelf (name) SELECT min(artist) FROM keyed GROUP BY artist_key;
INSERT INTO orderapp_shelf (name, parent_id) SELECT min(album), p.id
    FROM keyed JOIN orderapp_shelf p ON lower(p.name) = artist_key GROUP BY album_key, p.id;
INSERT INTO orderapp_buyer (code, name) SELECT min(code), min(buyer) FROM keyed GROUP BY buyer_key;
ANALYZE orderapp_land, orderapp_state, orderapp_shelf, orderapp_buyer;
INSERT INTO orderapp_article (sku, name, shelf_id)
    SELECT k.sku, k.item, s.id FROM (SELECT DISTINCT ON (article_key) * FROM keyed) k
    JOIN orderapp_shelf p ON lower(p.name) = artist_key
    JOIN orderapp_shelf s ON s.parent_id = p.id AND lower(s.name) = album_key;
INSERT INTO orderapp_sale (number, day, buyer_id, ship_to_id)
    SELECT k.number, k.day, b.id, s.id FROM (SELECT DISTINCT ON (sale_key) * FROM keyed) k
    JOIN orderapp_buyer b ON lower(b.code) = buyer_key JOIN orderapp_land l ON lower(l.name) = land_key
    JOIN orderapp_state s ON s.land_id = l.id AND lower(s.name) = city_key;
ANALYZE orderapp_article, orderapp_sale;
INSERT INTO orderapp_saleline (sale_id, article_id, qty)
    SELECT s.id, a.id, qty FROM keyed
    JOIN orderapp_sale s ON lower(s.number) = sale_key JOIN orderapp_article a ON lower(a.sku) = article_key
"""


def sql(path, models, columns, inserts):
    """No validation, matching or undo, and no trigger of ours: the limit."""
    with transaction.atomic(), connection.cursor() as cursor:
        for model in models:
            cursor.execute(f"ALTER TABLE {model._meta.db_table} DISABLE TRIGGER USER")
        cursor.execute(f"CREATE TEMP TABLE staged ({columns}) ON COMMIT DROP")
        with cursor.copy("COPY staged FROM STDIN (FORMAT csv, HEADER)") as stream:
            stream.write(path.read_bytes())
        cursor.execute(inserts)


class Finder:
    """``get_or_create`` by name, as projects write it: plain, or behind a cache of normalised names."""

    def __init__(self, model, cached):
        self.model, self.cache = model, {} if cached else None

    def __call__(self, name, **defaults):
        if self.cache is None:
            return self.model.objects.get_or_create(name=name, defaults=defaults)[0]
        key = " ".join(name.casefold().split())
        if key not in self.cache:
            self.cache[key] = self.model.objects.get_or_create(name=name.strip(), defaults=defaults)[0]
        return self.cache[key]


def dataset(path):
    return tablib.Dataset().load(path.read_text(), "csv")


def import_export(path, *, cached, **options):
    find_company, find_tag = Finder(Company, cached), Finder(Tag, cached)

    class CompanyWidget(widgets.ForeignKeyWidget):
        def clean(self, value, row=None, **kwargs):
            return find_company(value, website=row["company_domain"])

    class TagsWidget(widgets.ManyToManyWidget):
        def clean(self, value, row=None, **kwargs):
            return [find_tag(name) for name in value.split(",")]

    if cached:
        options |= {"instance_loader_class": instance_loaders.CachedInstanceLoader, "skip_diff": True}
    resource = resources.modelresource_factory(
        Contact,
        meta_options={"fields": ContactResource.Meta.fields, "import_id_fields": ["email"], **options},
        custom_fields={
            "company": fields.Field("company", widget=CompanyWidget(Company)),
            "tags": fields.Field("tags", widget=TagsWidget(Tag)),
        },
    )
    resource().import_data(dataset(path), raise_errors=True)


class SavedContact(Contact):
    class Meta:
        app_label = "crm"
        proxy = True

    def save(self, **kwargs):
        self.city = self.city.title()
        super().save(**kwargs)


class SavedContactResource(ContactResource):
    class Meta:
        model = SavedContact


def with_signals(path):
    seen = []

    def receiver(instance, **kwargs):
        seen.append(instance.pk)

    post_save.connect(receiver, SavedContact)
    call_command("import_file", "__main__.SavedContactResource", path, stdout=io.StringIO())
    assert len(seen) == Contact.objects.count()


LOADERS = {
    "sql": lambda path: sql(path, (Company, Contact, Tag), CONTACT_COLUMNS, CONTACTS),
    "orders": lambda path: sql(path, TABLES, ORDER_COLUMNS, ORDERS),
    "import_data": lambda path: ContactResource().import_data(dataset(path), raise_errors=True),
    "import_rows": lambda path: import_rows("contacts", csv.DictReader(path.open(newline=""))),
    "get_or_create": lambda path: import_export(path, cached=False),
    "cached": lambda path: import_export(path, cached=True),
    "use_bulk": lambda path: import_export(path, cached=True, use_bulk=True),
    "signals": with_signals,
}

if __name__ == "__main__":
    connection.ensure_connection()
    start = time.perf_counter()
    LOADERS[sys.argv[1]](Path(sys.argv[2]))
    print(time.perf_counter() - start)
