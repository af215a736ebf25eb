"""A choice of field for each column of a header: guessed, remembered, and as ``Options.map``."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from django.utils import timezone

from importer.models import ColumnMapping, Run
from importer.reading import header_key, map_columns, recogniser
from importer.reading.headers import Targets
from linking import db
from linking.errors import Refused
from linking.keyset import digest

MOST_PLACES = 3  # each costs another reading of the file
MOST_SHEETS = 6  # likewise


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
    knows, names = recogniser(targets, {}), _names(header)
    return {names[at]: field for at, field in enumerate(fields) if field or knows(header[at])}


def fits(header: Sequence[str], other: Sequence[str]) -> bool:
    """Whether a map for one header holds for the other: it has the same columns, in any order."""
    return dict(zip(_names(header), header, strict=True)) == dict(zip(_names(other), other, strict=True))


def _names(header: Sequence[str]) -> list[str]:
    uses = Counter(cells := [cell.strip() for cell in header])
    certain = {
        one for one in cells if uses[one] == 1 and header_key(one) and "\0" not in one and len(one) < 200
    }
    return [cell if cell in certain else f"column {at}" for at, cell in enumerate(cells, 1)]


def changes(header: Sequence[str], offered: Sequence[str], chosen: Sequence[str]) -> dict[str, str]:
    """What a person has changed, in a form that ``apply`` puts on another header."""
    return {key: now for key, was, now in zip(_keys(header), offered, chosen, strict=True) if now != was}


def apply(choices: Mapping[str, str], header: Sequence[str], targets: Targets) -> list[str]:
    """A field for each column: as chosen for its name, or else as guessed, unless that field is taken."""
    keys = _keys(header)
    chosen = {key: choices[key] if choices[key] in targets else "" for key in keys if key in choices}
    guessed = ("" if field in chosen.values() else field for field in guess(header, targets))
    return [chosen.get(key, field) for key, field in zip(keys, guessed, strict=True)]


def remember(run: Run, header: Sequence[str], fields: Sequence[str]) -> None:
    chosen = dict(zip(_keys(header), fields, strict=False))
    defaults = {"fields": chosen, "options": run.options, "confirmed_at": timezone.now()}
    db.rows_of(ColumnMapping).update_or_create(**_identity(run, header), defaults=defaults)


def recall(run: Run, header: Sequence[str]) -> ColumnMapping | None:
    """What was last confirmed for this resource, scope and header."""
    return db.rows_of(ColumnMapping).filter(**_identity(run, header)).first()


def places(run: Run) -> list[dict[str, Any]]:
    """The sheets and header rows that people had to name for this resource and scope, the latest first."""
    known = db.rows_of(ColumnMapping).filter(resource=run.resource, scope=run.scope).order_by("-confirmed_at")
    readings = (options.get("reading", {}) for options in known.values_list("options", flat=True))
    named = [(reading.get("sheet"), reading.get("header_row")) for reading in readings]
    found = [
        {"sheet": sheet, "header_row": row} for sheet, row in dict.fromkeys(named) if sheet or row is not None
    ]
    return found[:MOST_PLACES]


def on_other_sheets(known: Sequence[dict[str, Any]], sheets: Sequence[str]) -> list[dict[str, Any]]:
    """The latest place's header row on each sheet, since a monthly workbook renames its sheet."""
    moved = (place | {"sheet": sheet} for place in known[:1] for sheet in sheets)
    return [place for place in moved if place not in known] if len(sheets) <= MOST_SHEETS else []


def _identity(run: Run, header: Sequence[str]) -> dict[str, Any]:
    return {"resource": run.resource, "scope": run.scope, "header": digest(json.dumps(sorted(_keys(header))))}


def _keys(header: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    keys = []
    for cell in header:
        seen[key := header_key(cell) or cell.strip()] += 1
        keys.append(f"{key}#{seen[key]}")
    return keys
