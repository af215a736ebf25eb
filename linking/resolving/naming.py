"""Records in words, for questions and reports. They are named by their keys."""

from typing import Any

from linking.resolving.claims import Level
from linking.resolving.identities import Identities
from linking.rules.matching import New
from linking.values import Values


def name_by_keys(level: Level, values: Values) -> str:
    """A record's key values, the weakest first. Links among them are left out."""
    names = dict.fromkeys(name for key in reversed(level.keyset.keys) for name in key.parts)
    plain = (name for name in names if values.get(name) and not level.entity.get_field(name).is_relation)
    return " / ".join(str(values[name]) for name in plain)


def name_of_target(identities: Identities, level: Level, pointer: Any, below: tuple[Any, ...] = ()) -> str:
    """What a link points at, after the records in its key. Whoever may not view it is given its id."""
    if type(pointer) is New:
        alike = (claim for claim in identities.links if claim.level.keyset is level.keyset)
        return next(
            (claim.words() for claim in alike if identities.record_of(claim) == pointer), pointer.value
        )
    if not identities.context.shows(level):
        return f"{level.noun} {pointer}"
    finder = identities.finder(level)
    if level.target is not None or finder.fetch([pointer]).get(pointer) != pointer:
        return str(pointer)
    values = finder.found.records[pointer]
    below = (*below, (level.keyset, pointer))  # a tree may have a loop
    above = [
        name_of_target(identities, level.links[name], values[name], below)
        for name in level.key_links
        if values.get(name) is not None and (level.links[name].keyset, values[name]) not in below
    ]
    return " / ".join(filter(None, [*above, name_by_keys(level, values)])) or str(pointer)
