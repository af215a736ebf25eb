"""The ids of a feed that has no column for them: each row's strongest key value."""

from collections.abc import Iterable, Sequence

from linking import bindings
from linking.bindings import Bound
from linking.keyset import KeySet
from linking.resolving.remembered import remembered
from linking.rules.matching import Reference, strongest
from linking.values import Values


def key_ids(keys: KeySet, references: Sequence[Reference]) -> list[str | None]:
    """A value of the entity's first key stands alone, and any other follows its key's name.

    Where a key has since been put in front or removed, a known id keeps its form.
    """
    found = [strongest(reference) if any(reference) else None for reference in references]
    forms = {one: _forms(keys, *one) for one in found if one}
    ids = {one: usual for one, (usual, _) in forms.items()}
    has_ids = remembered([label := keys.entity.label])[label].bindings
    if has_ids and (known := known_ids(keys, (other for _, other in forms.values()))):
        known |= known_ids(keys, ids.values())
        for one, (usual, other) in forms.items():
            if usual not in known and other in known and _is_about(keys, known[other], *one):
                ids[one] = other
    return [ids[one] if one else None for one in found]


def known_ids(keys: KeySet, ids: Iterable[str]) -> dict[str, Bound]:
    """The latest binding of each of these ids that has one."""
    return {one.name: one for one in bindings.look_up({keys.digest(0, name) for name in ids})}


def key_of(keys: KeySet, name: str) -> int:
    """The key whose value an id is."""
    return next((n for n, key in enumerate(keys.keys) if n and name.startswith(f"{key.name}: ")), 1)


def said_values(binding: Bound) -> Values:
    """What an id's rows have said, with each link as a row's id spells it."""
    return {name: one[0] if isinstance(one, list) and one else one for name, one in binding.gives.items()}


def _forms(keys: KeySet, key: int, value: str) -> tuple[str, str]:
    """The usual one comes first. Key 0 is the feed's own."""
    named = f"{keys.keys[key].name}: {value}"
    return (value, named) if key == 1 else (named, value)


def _is_about(keys: KeySet, binding: Bound, key: int, value: str) -> bool:
    """Whether the id's last row had this strongest value, and not the same text for another key."""
    reference = keys.reference(said_values(binding))
    return any(reference) and strongest(reference) == (key, value)
