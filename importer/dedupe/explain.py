"""How the count of duplicates depends on the key, and on each rule."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from importer.dedupe.comparison import Comparison, Lens
from importer.dedupe.results import Count, Explanation, RuleEffect
from importer.dedupe.rows import Rows

Groups = Sequence[Sequence[int]]

_TEXT = ("unicode", "trim", "collapse", "casefold")
_FOR_ANY_COLUMN = (*_TEXT, "numeric", "nullish", "punctuation", "accents")


def explain(rows: Rows, comparison: Comparison, groups: Groups) -> Explanation:
    """``groups`` are those of ``comparison``. Each other count takes one more pass over the rows."""
    raw = comparison.changed(_bare)
    by_raw_key = raw.groups(rows.cells)
    by_whole_row = replace(raw, parts=()).groups(rows.cells) if raw.parts else by_raw_key
    firsts = {index: group[0] for group in by_raw_key for index in group}
    effects = []
    for rule, in_use, change in _rules_alone(comparison):
        found = comparison.changed(change).groups(rows.cells)
        new = (group for group in found if len({firsts.get(index, index) for index in group}) > 1)
        joins = [tuple(map(rows.origin, group)) for group in new]
        effects.append(RuleEffect(**vars(_count(found)), rule=rule, in_use=in_use, joins=joins))
    return Explanation(_count(by_whole_row), _count(by_raw_key), _count(groups), effects)


def _rules_alone(comparison: Comparison) -> Iterator[tuple[str, bool, Callable[[Lens], Lens]]]:
    """A rule in use is tried on the columns that use it, and any other on every column."""
    used = [rule for lens in comparison.deciding for rule in _steps(lens)]
    for rule in dict.fromkeys([*used, *_FOR_ANY_COLUMN]):
        yield rule, rule in used, partial(_only, rule, rule not in used)
    if any(lens.empty for lens in comparison.deciding):
        yield "empty", True, lambda lens: replace(lens, rules=())


def _steps(lens: Lens) -> list[str]:
    return [step for rule in lens.rules for step in (_TEXT if rule == "text" else [rule])]


def _only(rule: str, everywhere: bool, lens: Lens) -> Lens:
    return replace(_bare(lens), rules=(rule,) if everywhere or rule in _steps(lens) else ())


def _bare(lens: Lens) -> Lens:
    return replace(lens, rules=(), empty=frozenset())


def _count(groups: Groups) -> Count:
    return Count(len(groups), sum(len(group) - 1 for group in groups))
