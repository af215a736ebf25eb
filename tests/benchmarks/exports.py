"""What the benchmark of exports runs: ``python -m tests.benchmarks.exports admin``, or ``multiply TIMES``."""

import sys

import django

django.setup()

from django.contrib import admin  # noqa: E402
from django.contrib.auth import get_user_model  # noqa: E402
from django.db import connection  # noqa: E402
from django.test import RequestFactory  # noqa: E402

from importer.crm.models import Contact  # noqa: E402
from importer.crm.resources import ContactResource  # noqa: E402

COPIES = """
SET session_replication_role = replica;
CREATE TEMP TABLE steps AS SELECT n * (SELECT max(id) FROM crm_contact) AS step FROM generate_series(1, %s) n;
INSERT INTO crm_contact (id, email, first_name, last_name, phone, city, company_id)
    SELECT id + step, step || email, first_name, last_name, phone, city, company_id FROM crm_contact, steps;
INSERT INTO crm_contact_tags (contact_id, tag_id)
    SELECT contact_id + step, tag_id FROM crm_contact_tags, steps
"""


class Dehydrated(ContactResource):
    def dehydrate_city(self, contact):
        return contact.city.upper()


def multiply(times):
    with connection.cursor() as cursor:
        cursor.execute(COPIES, [int(times) - 1])


def download():
    """Prints the number of lines that the admin sends."""
    ticked = {f"contactresource_{name}": "on" for name in ContactResource().fields}
    request = RequestFactory().post("/", {"format": 0, "resource": 0, **ticked})
    request.user = get_user_model()(pk=1, is_staff=True, is_superuser=True)
    print(sum(block.count(b"\n") for block in admin.site.get_model_admin(Contact).export_action(request)))


if __name__ == "__main__":
    {"admin": download, "multiply": multiply}[sys.argv[1]](*sys.argv[2:])
