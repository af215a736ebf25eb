"""One resource body on ``ModelResource`` and on ``LinkedResource``."""

from types import SimpleNamespace

from django.db import transaction
from import_export.fields import Field
from import_export.resources import ModelResource
from tablib import Dataset

from importer import LinkedResource
from tests.compatapp.models import Book

PLAIN = [f.name for f in Book._meta.concrete_fields if f.name not in ("id", "added", "author")]


def dataset(*lines):
    return Dataset().load("\n".join(lines), "csv")


def resource(body=object, base=LinkedResource, **meta):
    """``body`` is a plain class with the fields and hooks."""
    members = {name: member for name, member in vars(body).items() if isinstance(member, Field)}
    members["Meta"] = type("Meta", (), {"model": Book, "import_id_fields": ["isbn"], **meta})
    return type(base)("Books", (base,) if body is object else (body, base), members)()


def books():
    return [
        {name: getattr(book, name) for name in PLAIN}
        | {"author": str(book.author), "genres": sorted(genre.name for genre in book.genres.all())}
        for book in Book.objects.order_by("isbn", "title", "shop")
    ]


def totals(result):
    return {kind: count for kind, count in result.totals.items() if count}


def on(base, lines, body=object, meta=None, **arguments):
    """What an import does, which is then rolled back."""
    with transaction.atomic():
        made = resource(body, base, **meta or {})
        result = made.import_data(dataset(*lines), **arguments)
        outcome = SimpleNamespace(books=books(), totals=totals(result), result=result, resource=made)
        transaction.set_rollback(True)
    return outcome


def both(*args, **kwargs):
    return on(ModelResource, *args, **kwargs), on(LinkedResource, *args, **kwargs)


def same(*args, **kwargs):
    """Asserts that both store and report the same, and returns ours."""
    theirs, ours = both(*args, **kwargs)
    assert (ours.books, ours.totals) == (theirs.books, theirs.totals)
    assert ours.result.has_errors() == theirs.result.has_errors()
    assert [row.import_type for row in ours.result] == [row.import_type for row in theirs.result]
    assert [row.number for row in ours.result.invalid_rows] == [r.number for r in theirs.result.invalid_rows]
    return ours
