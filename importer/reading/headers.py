"""Which column of a file feeds which field."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from importer.reading.cells import quoted
from linking.errors import Refused
from linking.messages import msg, noop

Targets = Mapping[str, Sequence[str]]


class Fallback(str):
    """An alias for a column that is second best, such as ``Fallback("Mobile Phone")`` for ``phone``.

    It is ignored when the file has the field's name, a plain alias or an earlier fallback.
    """


class Columns(NamedTuple):
    """Where each field is in a row, and the header cells that feed none."""

    positions: dict[str, int]
    ignored: list[str]


def header_key(text: str) -> str:
    """``E-mail Address`` and ``email_address`` both give ``emailaddress``."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] in "LNM")


def recogniser(targets: Targets, explicit: Mapping[str, str]) -> Callable[[str], bool]:
    """The ``knows`` for ``open_table``."""
    keys = {*_meanings(targets), *map(header_key, explicit)} - {""}
    return lambda cell: len(cell) < 500 and header_key(cell) in keys


def map_columns(header: Sequence[str], targets: Targets, explicit: Mapping[str, str]) -> Columns:
    """Match a header to ``targets``, which gives each field's other names.

    ``explicit`` maps a column to a field, or to "" to ignore it, and wins over matching by name.
    """
    if not header:  # an empty JSON array
        return Columns({}, [])
    labels = [cell.strip() or f"column {at}" for at, cell in enumerate(header, 1)]
    chosen = _chosen(labels, list(targets), explicit)
    meanings = _meanings(targets)
    claims: dict[str, list[tuple[int, int]]] = {}
    for at, cell in enumerate(header):
        field, rank = (chosen[at], -1) if at in chosen else meanings.get(header_key(cell), ("", 0))
        if field:
            claims.setdefault(field, []).append((rank, at))
    if not claims:
        text = noop(
            "No column is known. The header has %(header)s; the fields are %(fields)s. "
            "Use --map COLUMN=FIELD, or %(option)s if that is not the header."
        )
        raise Refused(msg(text, header=_listed(header), fields=", ".join(targets), option="--header-row"))
    positions = {field: _winner(field, ranked, header) for field, ranked in claims.items()}
    used = set(positions.values())
    objects = {header[at][:end] for at in used for end, char in enumerate(header[at]) if char == "."}
    unused = (at for at, cell in enumerate(header) if at not in used and cell not in objects)
    return Columns(positions, [labels[at] for at in unused])


def _meanings(targets: Targets) -> dict[str, tuple[str, int]]:
    """Each key's field and rank. A field's own name is never another's alias."""
    meanings = {header_key(field): (field, 0) for field in targets}
    for second_best in (False, True):
        for field, names in targets.items():
            for place, name in enumerate(names, 1):
                if isinstance(name, Fallback) == second_best:
                    meanings.setdefault(header_key(str(name)), (field, place if second_best else 0))
    meanings.pop("", None)
    return meanings


def _chosen(labels: Sequence[str], fields: Sequence[str], explicit: Mapping[str, str]) -> dict[int, str]:
    numbered = [f"column {at}" for at in range(1, len(labels) + 1)]
    chosen: dict[int, str] = {}
    for column, field in explicit.items():
        if not (places := places_of(column, labels) or places_of(column, numbered)):
            text = noop("--map names the column %(column)s, but the header has %(labels)s.")
            raise Refused(msg(text, column=quoted(column), labels=_listed(labels)))
        if field and not places_of(field, fields):
            text = noop("--map names the field %(name)s, but the fields are %(fields)s.")
            raise Refused(msg(text, name=quoted(field), fields=", ".join(fields)))
        chosen |= dict.fromkeys(places, field and fields[places_of(field, fields)[0]])
    return chosen


def places_of(name: str, names: Sequence[str]) -> list[int]:
    """Where ``name`` is as spelled, or failing that, in any spelling."""
    key = header_key(name)
    exact = [at for at, other in enumerate(names) if other.strip() == name.strip()]
    return exact or [at for at, other in enumerate(names) if key and header_key(other) == key]


def _winner(field: str, ranked: list[tuple[int, int]], header: Sequence[str]) -> int:
    """``company.name`` wins over ``company``, the object that it is part of, unless a map says otherwise."""
    ranked = [
        (rank, at)
        for rank, at in ranked
        if rank < 0 or not any(header[other].startswith(f"{header[at]}.") for _, other in ranked)
    ]
    best = [at for rank, at in ranked if rank == min(ranked)[0]]
    if len(best) == 1:
        return best[0]
    named = [msg("%(header)s (column %(number)s)", header=quoted(header[at]), number=at + 1) for at in best]
    text = noop(
        "Both %(first)s and %(second)s would fill %(field)s. Leave one out, for example with --map "
        '"column %(number)s=".'
    )
    raise Refused(msg(text, first=named[0], second=named[1], field=field, number=best[1] + 1))


def _listed(names: Sequence[str]) -> str:
    listed = ", ".join(map(quoted, names[:30]))
    return msg("%(listed)s and more", listed=listed) if len(names) > 30 else listed
