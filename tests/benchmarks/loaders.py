"""The loaders that the product is compared with: ``python -m tests.benchmarks.loaders NAME FILE``.

Each prints the seconds that it took, without Python's and Django's start-up.
"""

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

from importer.crm.models import Company, Contact, Tag  # noqa: E402
from importer.crm.resources import ContactResource  # noqa: E402

STAGE = """
CREATE TEMP TABLE staged (
    email text, first_name text, last_name text, phone text, city text, company text, website text, tags text
) ON COMMIT DROP
"""
INSERTS = r"""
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


def sql(path):
    """No validation, matching or undo, and no trigger of ours: the limit."""
    with transaction.atomic(), connection.cursor() as cursor:
        for table in ("crm_company", "crm_contact", "crm_tag"):
            cursor.execute(f"ALTER TABLE {table} DISABLE TRIGGER USER")
        cursor.execute(STAGE)
        with cursor.copy("COPY staged FROM STDIN (FORMAT csv, HEADER)") as stream:
            stream.write(path.read_bytes())
        cursor.execute(INSERTS)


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
    resource().import_data(tablib.Dataset().load(path.read_text(), "csv"), raise_errors=True)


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
    "sql": sql,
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
