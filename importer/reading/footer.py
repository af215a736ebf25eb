"""Which of a file's last rows are notices and totals."""

import re
from collections.abc import Callable, Iterator, Sequence

from importer.reading.layout import is_prose, is_value
from importer.reading.table import Record, filled
from importer.reading.totals import TOTAL, Sieve, is_name, is_ruler, is_total, shape

LONGEST = 20

_NOTICE = re.compile(
    rf"""(?:{TOTAL})(?:\ (?:rows|records|count))?\ ?(?:[:(]|\d+$|\d+\ (?:rows|records))
    | grand\ totals?$ | \(?\d[\d,.]*\ (?:rows?|records?)\b | (?:rows|records|count|source|notes?):
    | © | copyright\ (?:©|\(c\)|\d{{4}}) | confidential(?:\ information|\ ?[-–:])
    | (?:report\ )?(?:generated|exported|printed|downloaded)(?::|\ (?:by|on|at|from|\d+)\b)
    | page\ \d+\ of\ \d+ | [-*=\ ]*end\ of\ (?:report|file|data|export|list)\b""",
    re.IGNORECASE | re.VERBOSE,
)


def footer_start(last: Sequence[Record], before: int, width: int) -> int:
    """Where the footer starts in ``last``, the rows after row ``before``; ``len(last)`` if there is none."""
    start = len(last)
    for at in reversed(range(len(last))):
        number, cells = last[at]
        if (
            is_total(cells)
            or _is_notice(cells)
            or is_ruler(cells)
            or (len(cells) < width and _is_rule(cells))
        ):
            start = at if start == at + 1 else start
        elif len(filled(cells)) > 1 and not (is_prose(cells) and len(cells) < width):
            break
        set_apart = number > (last[at - 1][0] if at else before) + 1
        if set_apart and _is_footer([cells for _, cells in last[at:start]], last[at:], width):
            start = at
    return start


def is_namesake(last: Sequence[Record], at: int, records: Callable[[], Iterator[Record]]) -> bool:
    """Whether ``last[at]`` is a record called Total: it is shaped like the rows above, and totals nothing.

    Only such a row costs further passes over ``records()``.
    """
    if not 0 < at < len(last):
        return False
    number, cells = last[at]
    if number != last[at - 1][0] + 1 or not is_total(cells) or not is_name(filled(cells)[0].strip()):
        return False
    if shape(cells) not in [shape(above) for _, above in last[:at] if not is_total(above)]:
        return False
    sieve = Sieve(records)
    for n, above in records():
        if n < number:
            sieve.drops(n, above)
    sieve.add_up_to(number)
    return not (sieve.whole.match(cells) or sieve.group.match(cells) or sieve.whole.is_counted_in(cells))


def _is_footer(lines: Sequence[list[str]], block: Sequence[Record], width: int) -> bool:
    """Short lines after a blank one are a footer if they lack the table's separators, or hold a notice."""
    texts = [filled(cells)[0].strip() for cells in lines]
    if any(is_value(text) and "@" in text for text in texts):
        return False
    if [text.casefold() for text in texts] == ["confidential"]:
        return True
    if any(_is_notice(cells) for _, cells in block) and not _is_notice_set_apart(len(lines), block):
        return True
    return all(len(cells) < width for cells in lines) and any(" " in text for text in texts)


def _is_notice_set_apart(start: int, block: Sequence[Record]) -> bool:
    """A footer that has a blank line of its own above it says nothing of the rows before that."""
    return 0 < start < len(block) and block[start][0] > block[start - 1][0] + 1


def _is_notice(cells: Sequence[str]) -> bool:
    words = filled(cells)
    is_label = len(words) == 2 and words[0].rstrip().endswith(":")
    return (is_prose(words) or is_label) and bool(_NOTICE.match(words[0].strip()))


def _is_rule(cells: Sequence[str]) -> bool:
    """A line of dashes or the like, or the end-of-file mark of DOS."""
    return not "".join(cells).strip("-=*_`~\x1a ")
