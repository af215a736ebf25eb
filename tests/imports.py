"""Short ways to import rows and to look at the result."""

import io
from contextlib import contextmanager

from django.db.models.signals import post_save

from importer import import_file
from importer.crm.models import Company, Contact, Product, Tag
from importer.runs.summary import summarise
from linking import index, lock
from linking.entities import entity_for, registry


def csv_file(lines, name="rows.csv"):
    file = io.BytesIO("".join(f"{line}\n" for line in lines).encode())
    file.name = name
    return file


def load(resource, *lines, **options):
    """Import CSV lines, the header first, and return the run."""
    return import_file(resource, csv_file(lines), **options)


def link(*references, **options):
    """Import a contact for each ``name/domain``."""
    rows = (f"c{n}@mail.example,{reference.replace('/', ',', 1)}" for n, reference in enumerate(references))
    return load("contacts", "email,company,company_domain", *rows, **options)


def outcomes(run):
    return {outcome: count for outcome, count in run.counts.items() if count}


def reached(run, link):
    """How many records a link has created and matched."""
    return run.links[link]["created"], run.links[link]["matched"]


def left_out(run):
    return [line["message"] for line in summarise(run)["left_out"]]


def errors(run):
    """Row, column and message of each cause of rejection."""
    notes = run.notes.filter(kind="rejected")
    return [
        (note.number, error["column"], error["message"]) for note in notes for error in note.worded["errors"]
    ]


def foreseen(resource, *lines, **options):
    """Import the lines, after a preview that has to agree."""
    runs = [load(resource, *lines, dry_run=dry_run, **options) for dry_run in (True, False)]
    preview, run = ((outcomes(r), errors(r), r.links, r.retired, left_out(r)) for r in runs)
    assert preview == run, (preview, run)
    return runs[1]


def stored(model, *fields):
    return list(model._base_manager.order_by(*fields).values_list(*fields, flat=len(fields) == 1))


def crm_state():
    """Everything in the crm tables, ids included."""
    tables = [list(model.objects.order_by("pk").values()) for model in (Company, Contact, Product, Tag)]
    return tables, set(Contact.tags.through.objects.values_list("contact_id", "tag_id"))


@contextmanager
def row_by_row(wanted=True):
    """A signal receiver makes every model one that has to be saved row by row."""

    def receiver(**kwargs):
        pass

    if wanted:
        post_save.connect(receiver)
    try:
        yield
    finally:
        post_save.disconnect(receiver)


def index_is_right(*models):
    entities = [entity_for(model) for model in models] or registry.values()
    return lock.write("a test", lambda: not any(index.drift(entity) for entity in entities))
