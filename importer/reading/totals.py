"""The lines among a file's rows that are no records: subtotals and rulers."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from importer.reading.table import Record, filled

_NAMES = "total|sum|summe|gesamt|totale|totaal"  # a company may be called so, too
_SUBTOTAL = r"(?:sub|sous)[-\ ]?tot(?:als?|ale|aal)|zwischensumme|gesamtsumme"
TOTAL = rf"{_SUBTOTAL}|(?:grand[ ])?totals?|{_NAMES}"
_LABEL = re.compile(rf"(?:{TOTAL}):?(?: \(.*\))?", re.IGNORECASE)
_OF_GROUP = re.compile(rf"(?:{TOTAL}):? (?:for )?(.+)|(.+?) (?:{TOTAL}):?", re.IGNORECASE)
_AMOUNT = re.compile(r"[-($€£ ]*\d[\d.,' \xa0]*+[)%$€£ ]*")
_STROKES = re.compile(r"---|===|___")
_SUSPECT = re.compile(r"tota|sum|gesamt|--|==|__").search
_COUNT = r"\(\d[\d,.]*(?: (?:rows?|records?|items?))?\)"

is_name = re.compile(rf"(?:{_NAMES})(?: (?!{_COUNT})\(.*\))?", re.IGNORECASE).fullmatch


class Sieve:
    """Tells subtotals and rulers from records, when shown the rows of ``records()`` in order.

    Only a label that could be a name costs a second pass, which adds up the rows above it.
    """

    def __init__(self, records: Callable[[], Iterator[Record]]) -> None:
        self.records = records
        self.behind: Iterator[Record] | None = None
        self.above: Sequence[str] = ()
        self.group, self.whole = Sums(), Sums()
        self.label = ""  # of the last row that was found to be a sum

    def drops(self, number: int, cells: Sequence[str]) -> bool:
        if not _SUSPECT((cells[0] if cells[0].strip() else "".join(cells)).lower()):
            return False
        if _is_no_record(cells):
            return True
        label, *amounts = filled(cells)
        has_label = is_name(label.strip()) or _group_of(label)
        return bool(has_label and _are_amounts(amounts)) and self._is_sum(number, cells)

    def add_up_to(self, number: int) -> None:
        """Bring ``whole`` and ``group``, the rows since the last subtotal, up to the row above that one."""
        self.behind = self.behind or self.records()
        for at, row in self.behind:
            if at == number:
                break
            if not _is_no_record(row):
                self._add(row)
            elif not is_ruler(row):
                self.group = Sums()

    def _is_sum(self, number: int, cells: Sequence[str]) -> bool:
        self.add_up_to(number)
        label = filled(cells)[0].strip()
        summed = self._rows_summed(label, cells)
        # Two records may well have the same figures, so one row alone is not enough.
        is_sum = summed > (1 if shape(cells) == shape(self.above) and label != self.label else 0)
        if is_sum:
            self.label = label
        else:
            self._add(cells)
        if summed:
            self.group = Sums()
        return is_sum

    def _rows_summed(self, label: str, cells: Sequence[str]) -> int:
        if not is_name(label) and _group_of(label) not in [cell.strip() for cell in self.above]:
            return 0
        return max((sums.count for sums in (self.group, self.whole) if sums.match_all(cells)), default=0)

    def _add(self, cells: Sequence[str]) -> None:
        self.above = cells
        self.group.add(cells)
        self.whole.add(cells)


class Sums:
    """The sum of each column, with either decimal mark."""

    def __init__(self) -> None:
        self.count = 0
        self.sums: dict[tuple[int, str], float] = {}

    def add(self, cells: Sequence[str]) -> None:
        self.count += 1
        for place, amount in _amounts(cells):
            self.sums[place] = self.sums.get(place, 0) + amount

    def match(self, total: Sequence[str]) -> bool:
        """Whether one of the row's numbers is its column's sum."""
        pairs = ((amount, self.sums.get(place)) for place, amount in _amounts(total))
        return any(added and math.isclose(amount, added, abs_tol=0.5) for amount, added in pairs)

    def match_all(self, total: Sequence[str]) -> bool:
        """Whether each of the row's numbers is its column's sum, and not all are zero."""
        amounts = dict(_amounts(total))
        right = {at for at, mark in amounts if abs(amounts[at, mark] - self.sums.get((at, mark), 0)) <= 0.05}
        return any(amounts.values()) and right == {at for at, _ in amounts}

    def is_counted_in(self, total: Sequence[str]) -> bool:
        return any(amount == self.count for _, amount in _amounts(total))


def is_total(cells: Sequence[str]) -> bool:
    """A label such as ``Total``, and otherwise only numbers."""
    label, *amounts = filled(cells)
    return bool(_LABEL.fullmatch(label.strip())) and _are_amounts(amounts)


def is_ruler(cells: Sequence[str]) -> bool:
    """``----,----`` or ``----+----``, as database clients draw them."""
    return not "".join(cells).strip("-=_+|: \t") and any(map(_STROKES.search, cells))


def shape(cells: Sequence[str]) -> list[int]:
    """The filled columns."""
    return [at for at, cell in enumerate(cells) if cell.strip()]


def _is_no_record(cells: Sequence[str]) -> bool:
    return is_ruler(cells) or (is_total(cells) and not is_name(filled(cells)[0].strip()))


def _group_of(label: str) -> str | None:
    """``North Total`` and ``Total for North`` both give ``North``."""
    found = _OF_GROUP.fullmatch(label.strip()) if len(label) < 300 else None
    return found[1] or found[2] if found else None


def _are_amounts(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(_AMOUNT.fullmatch, cells))


def _amounts(cells: Sequence[str]) -> Iterator[tuple[tuple[int, str], float]]:
    for at, cell in enumerate(cells):
        for mark in ".," if _AMOUNT.fullmatch(cell) else ():
            if cell.count(mark) < 2:
                size = float(re.sub(rf"[^\d{mark}]", "", cell).replace(mark, "."))
                yield (at, mark), -size if "-" in cell or "(" in cell else size
