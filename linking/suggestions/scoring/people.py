"""The names of people. Namesakes are common, so a name weighs less than an organisation's."""

from linking.suggestions.scoring.evidence import NOTHING, Evidence
from linking.suggestions.scoring.words import is_misspelt, is_shortened, words

SAME = Evidence(5.3, "same name")
SIMILAR = Evidence(3.5, "similar name")
PARTLY = Evidence(1.5, "partly the same name")
DIFFERENT = Evidence(-4.0, "different name")

_TITLES = frozenset({"dr", "miss", "mr", "mrs", "ms", "phd", "prof"})

Person = tuple[str, ...]


def read_person(value: str) -> Person:
    """The name's words, sorted: first and last names are often swapped."""
    return tuple(sorted(word for word in words(value) if word not in _TITLES))


def compare_people(a: Person, b: Person) -> Evidence:
    if not a or not b:
        return NOTHING
    short, long = sorted((a, b), key=lambda name: (len(name), name))
    if a == b:
        return SAME if len(a) > 1 else Evidence(PARTLY.weight, SAME.reason)
    rest = [word for word in long if word not in short]
    if not all(word in long or any(_is_variant(word, other) for other in rest) for word in short):
        return DIFFERENT
    return SIMILAR if len(short) > 1 and max(map(len, short)) > 1 else PARTLY


def _is_variant(a: str, b: str) -> bool:
    return a == b[0] or b == a[0] or is_misspelt(a, b) or is_shortened(a, b)
