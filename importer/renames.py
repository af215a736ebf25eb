"""What a run has stored follows a renamed model."""

import re
from typing import Any

from importer.models.runs import RECORD, Run
from linking import db
from linking.index import catalogue

RELABEL = """
UPDATE importer_run SET {0} = regexp_replace({0}::text, %(old)s, %(new)s, 'gi')::jsonb
WHERE {0}::text ~* %(old)s
"""


def relabel(old: str, new: str, **_: Any) -> None:
    """Replace the label in the records among runs' arguments, and as the model of their admin."""
    pattern = rf'("model": |"{RECORD}": \[)"{re.escape(old)}"'
    for column in {"arguments", "access"} & catalogue.columns(Run):
        db.execute(RELABEL.format(column), {"old": pattern, "new": rf'\1"{new}"'})
