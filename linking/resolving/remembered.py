"""Which kinds of things are remembered of an entity at all. Most look-ups are needless where none is."""

from collections.abc import Iterable
from typing import NamedTuple

from linking import db

# In order, or the planner may look for the first row by reading the table.
ANY_OF_EACH = """
SELECT label,
    (SELECT true FROM linking_binding WHERE entity = label ORDER BY entity, record LIMIT 1),
    (SELECT true FROM linking_binding WHERE entity = label AND kind IN ('row', 'discarded')
     ORDER BY entity, record LIMIT 1),
    (SELECT true FROM linking_question WHERE entity = label AND state = 'open' LIMIT 1)
        OR (SELECT true FROM linking_answer WHERE entity = label LIMIT 1),
    (SELECT true FROM linking_alias WHERE entity = label LIMIT 1),
    (SELECT true FROM linking_mergedid WHERE entity = label LIMIT 1)
FROM unnest(%s::text[]) AS label
"""


class Remembered(NamedTuple):
    bindings: bool
    bindings_of_rows: bool
    questions: bool  # open ones, or answers
    aliases: bool
    merges: bool


def remembered(labels: Iterable[str]) -> dict[str, Remembered]:
    """For each of these entities. It takes one query."""
    rows = db.execute(ANY_OF_EACH, [db.array(labels)])
    return {label: Remembered(*map(bool, flags)) for label, *flags in rows}
