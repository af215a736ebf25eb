"""Rows that are no record: a total, or the header again."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from importer.reading.table import Row, Table, filled
from importer.reading.values import bare_number
from linking.messages import msg, noop

_LABEL = (
    r"(?:(?:sub|sous)[- ]?|grand |eind)?tot(?:al(?:e?s|e|t)?|aal)|sum|summa|suma|razem|(?:ins)?gesamt"
    r"|(?:zwischen|gesamt)?summe|(?:teil|gesamt)?ergebnis|gesamtbetrag|rows?\)"
)
_AFTER_LABEL = r"g[eé]n[eé]ral|geral|complessivo|result|ht|ttc|for .+|(?:19|20)\d\d"
_TOTAL = re.compile(
    rf"(?:\(\d+ )?(?:{_LABEL})(?: (?:{_AFTER_LABEL}))?(?::[ \d.,]*)?(?: \(.*\))?", re.IGNORECASE
)
# A spreadsheet's subtotal is named after its group: "Oslo Total", "Oslo Ergebnis" or "Total Oslo".
_GROUP_WORDS = "Total|Totale|Totaal|Sum|Summe|Result|Ergebnis"
_SUBTOTAL = re.compile(rf"(.+) (?:{_GROUP_WORDS})|(?:{_GROUP_WORDS}) (.+)")
_AMOUNT = re.compile(r"[-( ]*\d[\d.,' ]*+[)% ]*|-")
# Every row is asked this, so it fails at the first letter of nearly all.
may_be_no_record = re.compile(rf"[\W\d]*+(?:{_LABEL})|[\W_]++\Z", re.IGNORECASE).match
may_end_group = re.compile(rf" (?:{_GROUP_WORDS})").search
_REPEATS_HEADER = noop("the row repeats the header")
_IS_TOTAL = noop("the row looks like a total; remove it, or give %(option)s if it is last")


def why_no_record(
    cells: Sequence[str], header: Sequence[str], before: Sequence[Sequence[str]] | None
) -> str | None:
    """The problem of a row that repeats the header, or whose only text is a total's label.

    ``before`` has the last two records above it, or is None for a row that is known to have ended a group.
    """
    words, names = ([cell.strip() for cell in filled(row)] for row in (cells, header))
    if len(words) > 1 and len(names) > 1 and [words[0].lstrip("\ufeff"), *words[1 : len(names)]] == names:
        return _REPEATS_HEADER
    labels = [word for word in words if not _is_amount(word)]
    has_numbers = any(map(str.isdigit, "".join(words)))
    label = labels[0] if len(labels) == 1 and has_numbers else ""
    if _TOTAL.fullmatch(label) or _ends_group(cells, label, before):
        return msg(_IS_TOTAL, option="--skip-last")
    return None


def _is_amount(word: str) -> bool:
    return len(word) < 100 and bool(_AMOUNT.fullmatch(bare_number(word)))


def is_no_record(problem: str) -> bool:
    """Whether ``why_no_record`` gave this problem."""
    return getattr(problem, "code", problem) in (_REPEATS_HEADER, _IS_TOTAL)


def _ends_group(cells: Sequence[str], label: str, before: Sequence[Sequence[str]] | None) -> bool:
    """A plan may be called Bronze Total. A subtotal follows several rows of Bronze, or repeats the one."""
    if not (named := _SUBTOTAL.fullmatch(label)) or not before:
        return bool(named) and before is None
    group = [named[1] or named[2] if cell == label else cell for cell in map(str.strip, cells)]
    at = [cell.strip() for cell in cells].index(label)
    is_repeat = all(cell in ("", above.strip()) for cell, above in zip(group, before[-1], strict=False))
    return is_repeat or [row[at].strip() for row in before] == [group[at]] * 2


def rejecting_totals(table: Table) -> Table:
    """For a table that is no ``Grid``: JSON, or a dataset."""
    header, read = table.header, table.read

    def rows() -> Iterator[Row]:
        before = deque[list[str]](maxlen=2)
        for number, cells, problem in read():
            text = "".join(cells)
            if not problem and (may_be_no_record(text) or may_end_group(text) or cells[-1:] == header[-1:]):
                problem = why_no_record(cells, header, before)
            if not problem:
                before.append(cells)
            yield number, cells, problem

    return replace(table, read=rows)
