"""When two cells are the same, which rows share a key, and how much that depends on each rule."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from importer.dedupe.inputs import Rows, Settings
from importer.dedupe.results import Count, Explanation, RuleEffect
from importer.reading.cells import Broken, unlisted
from importer.reading.values import currency_of, read_number
from linking import normalise
from linking.errors import Refused
from linking.messages import msg, noop

Key = list[str | tuple[str]]
Groups = Sequence[Sequence[int]]

_TEXT = ("unicode", "trim", "collapse", "casefold")
_FOR_ANY_COLUMN = (*_TEXT, "numeric", "nullish", "punctuation", "accents")


@dataclass(frozen=True)
class Comparer:
    """Compares the cells of the column at ``place`` by its rules."""

    place: int
    rules: tuple[str, ...]
    empty: frozenset[str] = frozenset()
    phone_region: str | None = None
    decimal: str | None = None

    @cached_property
    def normaliser(self) -> normalise.Normaliser:
        named = normalise.named(self.rules or ["none"], self.phone_region)
        has_decimal_comma = self.decimal == "," and "numeric" in self.rules
        return normalise.chain(_with_decimal_point, named) if has_decimal_comma else named

    def is_blank(self, cell: str) -> bool:
        """Whether the cell holds no value: it shows nothing, or a word that stands for nothing."""
        word = normalise.text(cell)
        return word is None or word in self.empty or (word == "null" and "nullish" in self.rules)

    def value(self, cell: str) -> str:
        """What the cell gives a folded row: no space at the ends, unless the rules count it."""
        if self.is_blank(cell):
            return ""
        trimmed = cell.strip()
        return trimmed if trimmed != cell and self.normaliser(trimmed) == self.normaliser(cell) else cell

    def key_part(self, cell: str) -> str | None:
        """``None`` for a blank, a spreadsheet's error, and whatever the rules give no key for."""
        cell = unlisted(cell)
        return None if isinstance(cell, Broken) or self.is_blank(cell) else self.normaliser(cell)

    def whole(self, cell: str) -> str | tuple[str]:
        """For comparing whole rows: blanks are equal, and a value with no key equals only itself."""
        if self.empty and normalise.text(cell) in self.empty:
            return ""
        return self.normaliser(cell) or ("" if self.is_blank(cell) else (cell.strip(),))


@dataclass(frozen=True)
class Comparison:
    """A comparer for each column, and the key: its parts, each with its comparers in fallback order."""

    fields: list[Comparer]
    parts: list[list[Comparer]]

    @classmethod
    def of(cls, rows: Rows, settings: Settings) -> "Comparison":
        empty = frozenset(filter(None, map(normalise.text, _split(settings.empty))))
        plain = Comparer(0, _rules(settings.rules), empty, settings.phone_region, settings.decimal)
        own = _own_rules(rows, settings.normalise)
        fields = [replace(plain, place=at, rules=own.get(at, plain.rules)) for at in range(len(rows.names))]
        parts = [part for item in settings.key for part in _unless_a_column(item, ",", rows)]
        made = cls(
            fields, [[_comparer(one, rows, fields) for one in _unless_a_column(p, "|", rows)] for p in parts]
        )
        if settings.decimal or not any("numeric" in comparer.rules for comparer in (*fields, *made.deciding)):
            return made
        return made.changed(lambda one: replace(one, decimal=",") if one.place in rows.marks.commas else one)

    @property
    def deciding(self) -> list[Comparer]:
        """The comparers that decide which rows belong together."""
        return [comparer for part in self.parts for comparer in part] or self.fields

    def changed(self, change: Callable[[Comparer], Comparer]) -> "Comparison":
        return Comparison(list(map(change, self.fields)), [list(map(change, part)) for part in self.parts])

    def key(self, cells: Sequence[str]) -> Key | None:
        """The row's key; the whole row where no key was named. ``None`` if a part is missing."""
        if not self.parts:
            return [comparer.whole(cell) for comparer, cell in zip(self.fields, cells, strict=True)]
        key: Key = []
        for part in self.parts:
            found = next(filter(None, (comparer.key_part(cells[comparer.place]) for comparer in part)), None)
            if found is None:
                return None
            key.append(found)
        return key

    def groups(self, rows: Iterable[Sequence[str]]) -> list[list[int]]:
        """The indexes of the rows that share a key, by first row. Only digests are kept in memory."""
        firsts: dict[bytes, int] = {}
        groups: dict[int, list[int]] = {}
        for index, key in enumerate(map(self.key, rows)):
            if key is not None:
                digest = hashlib.blake2b(repr(key).encode(), digest_size=15).digest()
                if (first := firsts.setdefault(digest, index)) != index:
                    groups.setdefault(first, [first]).append(index)
        return sorted(groups.values())


def _split(items: Iterable[str]) -> list[str]:
    return [word.strip() for item in items for word in item.split(",")]


def _rules(items: Iterable[str]) -> tuple[str, ...]:
    names = _split(items)
    normalise.named(names or ["none"])  # refuses an unknown name
    return tuple(name for name in names if name not in ("none", "exact"))


def _own_rules(rows: Rows, items: Iterable[str]) -> dict[int, tuple[str, ...]]:
    """Rules that are given twice for a column chain."""
    own: dict[int, tuple[str, ...]] = {}
    for item in items:
        name, equals, rules = item.rpartition("=")
        if not equals:
            text = noop("--normalise takes COLUMN=RULE, such as website=domain, not %(item)s.")
            raise Refused(msg(text, item=repr(item)))
        at = rows.place(name)
        own[at] = own.get(at, ()) + _rules([rules])
    return own


def _comparer(text: str, rows: Rows, fields: Sequence[Comparer]) -> Comparer:
    """Read ``website`` or ``email:email_domain``."""
    name, *rules = _unless_a_column(text, ":", rows)
    comparer = fields[rows.place(name)]
    return replace(comparer, rules=_rules(rules)) if rules else comparer


def _unless_a_column(text: str, separator: str, rows: Rows) -> list[str]:
    return [text] if text.strip() in rows.names else text.split(separator)


def _with_decimal_point(cell: str) -> str:
    """``1.000,50`` as the ``numeric`` rule knows it. A workbook's own numbers have a point already."""
    number = read_number(cell.strip(), ",") if type(cell) is str and not currency_of(cell) else None
    return cell if number is None else f"{number:f}"


def explanation(rows: Rows, comparison: Comparison, groups: Groups) -> Explanation:
    """``groups`` are those of ``comparison``. Each other count takes one more pass over the rows."""
    raw = comparison.changed(partial(_only, None, False))
    by_raw_key = raw.groups(rows.cells)
    by_whole_row = replace(raw, parts=[]).groups(rows.cells) if raw.parts else by_raw_key
    firsts = {index: group[0] for group in by_raw_key for index in group}
    used = [rule for comparer in comparison.deciding for rule in _steps(comparer)]
    has_empty = any(comparer.empty for comparer in comparison.deciding)
    effects = []
    for rule in dict.fromkeys([*used, *_FOR_ANY_COLUMN, *["empty"] * has_empty]):
        in_use = rule in used or rule == "empty"
        found = comparison.changed(partial(_only, rule, not in_use)).groups(rows.cells)
        new = (group for group in found if len({firsts.get(index, index) for index in group}) > 1)
        joins = [tuple(map(rows.origin, group)) for group in new]
        effects.append(RuleEffect(**vars(_count(found)), rule=rule, in_use=in_use, joins=joins))
    return Explanation(_count(by_whole_row), _count(by_raw_key), _count(groups), effects)


def _steps(comparer: Comparer) -> list[str]:
    return [step for rule in comparer.rules for step in (_TEXT if rule == "text" else [rule])]


def _only(rule: str | None, everywhere: bool, comparer: Comparer) -> Comparer:
    """A rule in use is tried on the columns that use it, and any other on every column."""
    rules = (rule,) if rule and (everywhere or rule in _steps(comparer)) else ()
    return replace(comparer, rules=rules, empty=comparer.empty if rule == "empty" else frozenset())


def _count(groups: Groups) -> Count:
    return Count(len(groups), sum(len(group) - 1 for group in groups))
