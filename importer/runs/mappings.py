"""A choice of field for each column of a header: guessed, remembered, and as ``Options.map``."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from importer.models import ColumnMapping, Run
from importer.reading import header_key, map_columns, recogniser
from importer.reading.headers import Targets
from linking import db
from linking.errors import Refused
from linking.keyset import digest


def guess(header: Sequence[str], targets: Targets) -> list[str]:
    """Where two columns would fill one field, both say so, and a person has to choose."""
    with suppress(Refused):
        fields = {at: field for field, at in map_columns(header, targets, {}).positions.items()}
        return [fields.get(at, "") for at in range(len(header))]
    knows = recogniser(targets, {})
    return [next(iter(map_columns([cell], targets, {}).positions)) if knows(cell) else "" for cell in header]


def as_map(header: Sequence[str], fields: Sequence[str], targets: Targets) -> dict[str, str]:
    """By name where that is certain, since the names also help to find the header row again."""
    if list(fields) == guess(header, targets):
        return {}  # as with the command, so a hook may still rename columns
    knows, uses = recogniser(targets, {}), Counter(cell.strip() for cell in header)

    def name(at: int) -> str:
        cell = header[at].strip()
        is_certain = uses[cell] == 1 and header_key(cell) and "\\0" not in cell and len(cell) < 200
        return cell if is_certain else f"column {at + 1}"

    return {name(at): field for at, field in enumerate(fields) if field or knows(header[at])}


def remember(run: Run, header: Sequence[str], fields: Sequence[str]) -> None:
    chosen = dict(zip(_keys(header), fields, strict=False))
    db.rows_of(ColumnMapping).update_or_create(**_identity(run, header), defaults={"fields": chosen})


def recall(run: Run, header: Sequence[str], targets: Targets) -> list[str] | None:
    """What was last confirmed for this resource, scope and header."""
    mapping = db.rows_of(ColumnMapping).filter(**_identity(run, header)).first()
    if mapping is None:
        return None
    fields = (mapping.fields.get(key, "") for key in _keys(header))
    return [field if field in targets else "" for field in fields]


def _identity(run: Run, header: Sequence[str]) -> dict[str, Any]:
    return {"resource": run.resource, "scope": run.scope, "header": digest(json.dumps(sorted(_keys(header))))}


def _keys(header: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    keys = []
    for cell in header:
        seen[key := header_key(cell) or cell.strip()] += 1
        keys.append(f"{key}#{seen[key]}")
    return keys
