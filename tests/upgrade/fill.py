"""Fills a database with commit 9732448, and freezes it as ``format1.sql`` and ``format1.json``.

It runs against that commit, not against today's code. From the root of a checkout of it, with
``pg_dump`` on the path::

    DATABASE_URL=postgres:///an_empty_database python path/to/this/fill.py

The JSON has each imported file with its run, and the numbers of the questions, merges and records.
Every story has names of its own, so that a test can go on with one and leave the others alone.
"""

import io
import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import django
from django.conf import settings

sys.path[0] = os.getcwd()
HERE = Path(__file__).parent

from config import settings as site  # noqa: E402

settings.configure(
    **{name: value for name, value in vars(site).items() if name.isupper()}
    | {
        "INSTALLED_APPS": [*site.INSTALLED_APPS, "tests.tenantapp"],
        "MIGRATION_MODULES": {"auth": None, "contenttypes": None},
        "TASKS": {"default": {"BACKEND": "django_tasks.backends.immediate.ImmediateBackend"}},
        "IMPORTER_STORAGE": None,
    }
)
django.setup()

from django.contrib.auth.models import Permission, User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.test.utils import override_settings, setup_test_environment  # noqa: E402
from django.urls import reverse  # noqa: E402
from django.utils import timezone  # noqa: E402
from tablib import Dataset  # noqa: E402

from importer import import_file, runs  # noqa: E402
from importer.crm.models import Company, Contact, Product  # noqa: E402
from importer.crm.resources import ProductResource  # noqa: E402
from importer.models import Run  # noqa: E402
from importer.pruning import prune_imports  # noqa: E402
from importer.undo import undo_import  # noqa: E402
from linking import merging, review, suggestions, tasks  # noqa: E402
from linking.models import Question  # noqa: E402
from tests.importer.admin.clerk import Clerk, url  # noqa: E402
from tests.tenantapp.models import Customer, Lead, Shop  # noqa: E402

NO_WORKER = override_settings(TASKS={"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}})
made = {"files": {}, "runs": {}, "questions": {}, "merges": {}, "records": {}}


def keep(name, run, resource, lines, options):
    made["files"][name] = {"resource": resource, "lines": lines, "options": options}
    made["runs"][name] = run.pk
    for question in Question.objects.filter(state="open", held_rows__run=run).order_by("-pk"):
        made["questions"][name] = question.pk
    return run


def load(name, resource, *lines, **options):
    file = io.BytesIO("".join(f"{line}\n" for line in lines).encode())
    file.name = f"{name}.csv"
    return keep(name, import_file(resource, file, by="cron", **options), resource, lines, options)


def company(label, name, **values):
    made["records"][label] = (record := Company.objects.create(name=name, **values)).pk
    return record


def namesakes(name):
    return [company(f"{name} {city}", name, city=city) for city in ("Ipoh", "Oslo")]


def answer(name, action, **choice):
    review.answer(made["questions"][name], action, by="mei", **choice)


def merge(name, survivor, loser, /, **takes):
    made["merges"][name] = merging.merge(Company, survivor.pk, [loser.pk], takes=takes, by="mei").pk


def pruned():
    load("pruned", "contacts", "email,city,company", "pia@pruned.example,Ipoh,Pruned Ltd", "bad,,")
    namesakes("Ancient")
    load("pruned answer", "contacts", "email,company", "al@ancient.example,Ancient")
    answer("pruned answer", "record", record=made["records"]["Ancient Oslo"])
    namesakes("Patient")
    load("pruned held", "contacts", "email,company", "pat@patient.example,Patient")
    load("pruned merge", "companies", "name,website", "Elder,elder.example", "Elder Inc,elder-inc.example")
    elder, inc = Company.objects.filter(name__startswith="Elder").order_by("name")
    merge("pruned", elder, inc, name=elder.pk, website=elder.pk)
    prune_imports(timezone.now())


def journals():
    header = "email,first_name,city,company,company_domain,tags"
    rows = ('ann@first.example,Ann,Ipoh,First,first.example,"red,blue"', "bo@first.example,Bo,,First,,red")
    load("created", "contacts", header, *rows, "no address,Cy,,,,", rows[1])
    home = company("Home", "Home")
    Contact.objects.create(email="di@home.example", city="Ipoh", company=home).tags.create(name="old")
    row = "di@home.example,Di,Oslo,Away,away.example,new"
    load("updated", "contacts", header, row)
    company("Blank", "Blank")
    load("filled", "contacts", "email,company,company_domain", "fi@blank.example,Blank,blank.example")
    load("keyless", "contacts", "first_name,last_name,city", "Kim,Keyless,Ipoh", "Kai,Keyless,Oslo")
    company("Old Name", "Old Name", website="renamed.example")
    load("renamed", "companies", "name,website", "New Name,renamed.example")
    load("parents", "companies", "name,parent", "Child Co,Parent Co", "Parent Co,")
    load("policy", "products", "sku,qty", "POL-1,1", "POL-1,2", on_duplicate=["last"])
    lines = ["sku,price,available_on", "DATA-1,1.50,2024-02-03"]
    data = Dataset(lines[1].split(","), headers=lines[0].split(","))
    keep("import_data", ProductResource().import_data(data).run, "products", lines, {})
    load("rolled back", "products", "sku,qty", "ATOM-1,1", "ATOM-2,many", atomic=True)
    load("dry run", "products", "sku,qty", "DRY-1,1", dry_run=True)
    undo_import(load("undone", "products", "sku,qty", "GONE-1,1"), by="mei")
    run = load("undone but kept", "contacts", "email,company", "ke@kept.example,Kept", "go@kept.example,")
    load("keeper", "contacts", "email,company", "keeper@kept.example,Kept")
    undo_import(run, by="mei")


def open_questions():
    namesakes("Several")
    for name in ("several", "several again"):
        load(name, "contacts", "email,company", "a@several.example,Several", "b@several.example,Several")
    company("Contested", "Contested")
    rows = ("a@con.example,Contested,con-a.example", "b@con.example,Contested,con-b.example")
    load("contested", "contacts", "email,company,company_domain", *rows)
    company("Weak", "Weak", city="Ipoh")
    load("overwrite", "companies", "name,city", "Weak,Oslo")
    load("missing", "contacts", "email,company", "mi@missing.example,Missing", missing={"company": "hold"})
    load("conflict", "products", "sku,name,qty", "CON-1,Bolt,1", "CON-1,Bolt,2")
    namesakes("Twice")
    rows = ("tw@twice.example,Ipoh,Twice", "tw@twice.example,Oslo,Twice")
    load("two questions", "contacts", "email,city,company", *rows)

    namesakes("Late")
    Contact.objects.create(email="ed@late.example", city="Ipoh")
    header = "email,first_name,city,company"
    load("late", "contacts", header, "ed@late.example,Ed,Oslo,Late", "su@late.example,Su,Oslo,Late")
    Contact.objects.filter(email="ed@late.example").update(city="Edited")
    load("later", "contacts", "email,city", "su@late.example,Newer")

    company("Tied", "Tied Corp", website="tied.example")
    rows = ("a@tied.example,Tied Inc,tied.example,", "b@tied.example,Tied Inc,,unknown")
    load("tied", "contacts", "email,company,company_domain,tags", *rows, missing={"tags": "hold"})


def answers():
    for name in ("record", "create", "discard", "withdrawn"):
        _, oslo = namesakes(title := name.title())
        load(name, "contacts", "email,company", f"a@{name}.example,{title}")
        if name in ("record", "withdrawn"):
            answer(name, "record", record=oslo.pk)
        else:
            answer(name, name)
    review.withdraw(made["questions"]["withdrawn"], by="mei")
    load("take", "products", "sku,qty", "TAKE-1,1", "TAKE-1,2")
    answer("take", "take", takes={"qty": "3"})
    load("separate", "products", "sku,name", "SEP-1,Nut", "SEP-1,Washer")
    answer("separate", "separate")
    load("discarded conflict", "products", "sku,qty", "DIS-1,1", "DIS-1,2")
    answer("discarded conflict", "discard")
    _, oslo = namesakes("Own")
    load("own record", "companies", "name,phone", "Own,555-0101")
    answer("own record", "record", record=oslo.pk)
    company("Other", "Other", city="Ipoh")
    load("own create", "companies", "name,city", "Other,Oslo")
    answer("own create", "create")
    load("found", "contacts", "email,company", "fo@found.example,Founded", missing={"company": "hold"})
    answer("found", "record", record=company("Found", "Found").pk)
    ipoh, oslo = namesakes("Settled")
    load("settled", "contacts", "email,company", "se@settled.example,Settled")
    merge("settling", ipoh, oslo, city=ipoh.pk)


def merges():
    def three(name):
        rows = (f"{name} {n},{name.lower()}-{n}.example,City {n}" for n in (1, 2, 3))
        load(name.lower(), "companies", "name,website,city", *rows)
        rows = (f"p{n}@{name.lower()}.example,{name} {n}" for n in (1, 2, 3))
        load(f"{name.lower()} staff", "contacts", "email,company", *rows)
        return Company.objects.filter(name__startswith=name).order_by("name")

    def join(name, survivor, loser):
        merge(name, survivor, loser, name=survivor.pk, website=survivor.pk, city=survivor.pk)

    one, two, _ = three("Standing")
    Company.objects.filter(pk=two.pk).update(phone="555-0102")
    join("standing", one, two)
    one, two, last = three("Chained")
    join("chained first", two, last)
    join("chained second", one, two)
    one, two, _ = three("Unmerged")
    join("undone", one, two)
    merging.unmerge(made["merges"]["undone"], by="mei")
    twins = [Contact.objects.create(email=f"{n}@twins.example") for n in "ab"]
    twins[1].tags.set([twins[0].tags.create(name="both"), twins[1].tags.create(name="one")])
    takes = {"email": twins[0].pk}
    made["merges"]["to-many"] = merging.merge(Contact, twins[0].pk, [twins[1].pk], takes=takes).pk

    same = {"phone": "+44 20 7946 0958", "address": "1 High Street", "city": "Leeds"}
    a, b = company("Dismissed a", "Zebra Works", **same), company("Dismissed b", "Zebra Works Ltd", **same)
    suggestions.not_duplicates(Company, a.pk, b.pk, by="mei")
    suggestions.refresh(Company)


def tenants():
    shop, other = (Shop.objects.create(name=name) for name in ("North", "South"))
    made["records"] |= {"North": shop.pk, "South": other.pk}
    for place in (shop, shop, other):
        made["records"][f"Lee {place}"] = Customer.objects.create(shop=place, name="Lee").pk
    load("scoped", "shop-orders", "number,customer", "N-1,Lee", scope=shop.pk)
    load("scoped done", "shop-orders", "number,customer", "N-1,Lee", scope=other.pk)
    user = User.objects.create_user("rep", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__endswith="_lead"))
    Lead.objects.create(name="Hidden", owner="another")
    lines = ("name,owner", "Hidden,rep")
    keep("hidden", Clerk(user).load(Lead, *lines, name="hidden.csv"), "shop-leads", lines, {})


def products(prefix):
    return ["sku,qty", *(f"{prefix}-{n},{n}" for n in range(1, 7))]


def halfway(clerk, name, end):
    """An upload whose first chunk is stored when ``end`` is called."""
    lines = products(name.upper())
    clerk.upload(Product, *lines, name=f"{name}.csv").preview()
    clerk.works = False
    with NO_WORKER:
        run = clerk.confirm().run
    connection.cursor().execute("DELETE FROM django_tasks_database_dbtaskresult")
    connection.close()

    def progress(stage, share):
        if stage == "writing" and share > 0:
            end(run)

    if not os.fork():
        with override_settings(IMPORTER_CHUNK_SIZE=2), suppress(Exception):
            runs.execute(Run.objects.get(pk=run.pk), progress=progress)
        os._exit(0)
    os.wait()
    clerk.works = True
    keep(name, run, "products", lines, {})


def fail(run):
    raise RuntimeError("The disk is full.")


def uploads(clerk):
    lines = ("Artikel,Menge", "MAP-1,4")
    run = clerk.load(Product, *lines, name="mapped.csv", column_0="sku", column_1="qty")
    keep("mapped", run, "products", lines, {"map": {"Artikel": "sku", "Menge": "qty"}})
    namesakes("Uploaded")
    lines = ("email,company", "up@uploaded.example,Uploaded", "ok@uploaded.example,", "wrong,")
    keep("uploaded", clerk.load(Contact, *lines, name="uploaded.csv"), "contacts", lines, {})
    made["runs"]["draft"] = clerk.upload(Product, *products("DRAFT"), name="draft.csv").run.pk
    Product.objects.create(sku="PREVIEW-1", qty=9)
    lines = (*products("PREVIEW"), "PREVIEW-7,many")
    made["runs"]["preview"] = clerk.upload(Product, *lines, name="preview.csv").preview().run.pk
    lines = ("sku,available_on", "REFUSED-1,01/02/2024")
    made["runs"]["refused"] = clerk.upload(Product, *lines, name="refused.csv").preview().run.pk
    halfway(clerk, "stopped", runs.cancel)
    halfway(clerk, "failed", fail)
    halfway(clerk, "stalled", lambda run: os._exit(0))


def waiting_for_a_worker(clerk):
    clerk.post(url("undo", Run(pk=made["runs"]["keeper"])), rehearse="1")
    doomed = load("undo queued", "products", "sku", "DOOMED-1")
    load("answer queued", "products", "sku,qty", "WAIT-1,1", "WAIT-1,2")
    load("answer failed", "products", "sku,qty", "FAIL-1,1", "FAIL-1,2")
    tasks.request_answers([made["questions"]["answer failed"]], "take", {"takes": {"qty": "99"}}, "mei")
    lines = products("QUEUED")
    clerk.upload(Product, *lines, name="queued.csv").preview()
    with NO_WORKER:
        keep("queued", clerk.confirm().run, "products", lines, {})
        made["runs"]["unread"] = clerk.upload(Product, *products("UNREAD"), name="unread.csv").run.pk
        clerk.post(url("undo", doomed))
        with override_settings(LINKING_ROWS_IN_REQUEST=0):
            page = reverse("admin:linking_question_answer", args=[made["questions"]["answer queued"]])
            clerk.post(page, action="separate")
        tasks.request_scan(tasks.registry["crm.contact"])
        tasks.request_sweep()


def freeze():
    """The times are put back by some years, so that they are past on any machine."""
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM django_session")
        cursor.execute(
            "SELECT table_name, column_name FROM information_schema.columns"
            " WHERE table_schema = 'public' AND data_type = 'timestamp with time zone'"
        )
        age = timezone.now() - timezone.now().replace(year=2024, month=6, day=1)
        for table, column in cursor.fetchall():
            cursor.execute(f"UPDATE {table} SET {column} = {column} - %s WHERE {column} < now()", [age])
    words = ["pg_dump", "--no-owner", "--no-privileges", "--rows-per-insert=500", os.environ["DATABASE_URL"]]
    dump = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    dump = re.sub(r"^(--.*|\\\w+ .*|SET (?!check_function_bodies).*|)\n", "", dump, flags=re.MULTILINE)
    (HERE / "format1.sql").write_text(f"-- A database as commit 9732448 left it. See fill.py.\n{dump}")
    made["counts"] = {name: Run.objects.get(pk=pk).counts for name, pk in made["runs"].items()}
    made["states"] = {name: Run.objects.get(pk=pk).state for name, pk in made["runs"].items()}
    parts = (
        f' "{part}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in items.items()) + "\n }"
        for part, items in made.items()
    )
    (HERE / "format1.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")


setup_test_environment()
call_command("migrate", run_syncdb=True, verbosity=0)
for story in (pruned, journals, answers, merges, open_questions, tenants):
    story()
staff = Clerk(User.objects.create_superuser("mei"))
uploads(staff)
waiting_for_a_worker(staff)
freeze()
