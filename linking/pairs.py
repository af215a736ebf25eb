"""The pairs that matching passes over, kept for the duplicates list."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from linking import db
from linking.keyset import KeySet
from linking.rules.matching import New, Record
from linking.models import Pair

MOST_PER_RECORD = 20  # a name that thousands share says little, and would make millions of pairs


def note_pairs(keys: KeySet, pairs: Iterable[tuple[Record, Record, int]], made: Mapping[New, Any]) -> None:
    rows, counts = {}, Counter[Any]()
    for *records, key in pairs:
        one, other = (made.get(record) if isinstance(record, New) else record for record in records)
        if one is not None and other is not None and one != other and counts[one] < MOST_PER_RECORD:
            counts[one] += 1
            left, right = sorted([str(one), str(other)])
            name = keys.keys[key].name
            rows[left, right] = Pair(entity=keys.entity.label, left=left, right=right, key=name)
    db.rows_of(Pair).bulk_create(rows.values(), ignore_conflicts=True, batch_size=1000)
