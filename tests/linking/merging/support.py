from contextlib import contextmanager

import pytest
from django.apps import apps
from django.db import connection

from linking import index, lock
from linking.entities import registry
from linking.errors import Refused
from linking.merging import merge, unmerge
from linking.models import Alias, MergedId, MergePart
from tests.mergeapp.models import Club


def clubs(*names, **fields):
    return [Club.objects.create(name=name, **fields) for name in names]


def everything():
    """Every row of the test models, as the database itself prints it."""
    models = [m for label in ("mergeapp", "crm") for m in apps.get_app_config(label).get_models(True)]
    rows = {}
    with connection.cursor() as cursor:
        for model in (*models, Alias, MergedId, MergePart):
            cursor.execute(
                f"SELECT t::text FROM {connection.ops.quote_name(model._meta.db_table)} t ORDER BY 1"
            )
            rows[model._meta.label] = cursor.fetchall()
    return rows


def assert_index_agrees():
    for label in ("mergeapp.club", "mergeapp.team", "mergeapp.player"):
        assert lock.write("a test", lambda label=label: index.drift(registry[label])) == 0


@contextmanager
def merged(survivor, *losers, **choices):
    """Merge for the length of the block. Unmerge must then restore every row."""
    before = everything()
    done = merge(type(survivor), survivor, losers, **choices)
    survivor.refresh_from_db()
    assert not type(survivor)._base_manager.filter(pk__in=[loser.pk for loser in losers]).exists()
    yield done
    assert unmerge(done).kept == []
    assert everything() == before
    assert_index_agrees()


@contextmanager
def refused(message):
    before = everything()
    with pytest.raises(Refused, match=message):
        yield
    assert everything() == before


def sql(statement):
    with connection.cursor() as cursor:
        connection.check_constraints()  # a table with pending checks cannot be altered
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def row(instance):
    return f"{instance._meta.label}:{instance.pk}"
