from collections.abc import Collection
from typing import Any

from django.db import models

from linking import db

# Never backwards: another writer may have taken ids that it has not committed yet.
ADVANCE = """
SELECT setval(name, %s) FROM (SELECT pg_get_serial_sequence(%s, %s)::regclass AS name) AS sequence
WHERE coalesce(pg_sequence_last_value(name), 0) < %s
"""


def keep_ahead(model: type[models.Model], ids: Collection[Any]) -> None:
    """After inserting these ids by hand, make sure that the sequence does not hand them out."""
    pk = model._meta.pk
    if ids and isinstance(pk, models.AutoField):
        db.execute(ADVANCE, [max(ids), db.quote(model._meta.db_table), pk.column, max(ids)])
