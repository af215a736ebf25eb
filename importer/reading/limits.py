"""The limits on what is read, each by the name of its setting, and the words for passing one."""

from collections.abc import Sequence

from importer.conf import setting
from linking.errors import Refused
from linking.messages import Message, noop

_TEXTS = {
    "MAX_FILE_SIZE": noop("The file is larger than the limit of %(total)s bytes (%(setting)s)."),
    "MAX_UNPACKED_SIZE": noop("The file unpacks to more than the limit of %(total)s bytes (%(setting)s)."),
    "MAX_WORKBOOK_TEXT": noop(
        "The workbook's text is more than the limit of %(total)s bytes (%(setting)s). Save it as CSV."
    ),
    "MAX_COLUMNS": noop("Row %(row)s goes past the limit of %(total)s columns (%(setting)s)."),
    "MAX_CELL_LENGTH": noop(
        "Row %(row)s has a cell longer than the limit of %(total)s characters (%(setting)s)."
    ),
    "MAX_ROW_LENGTH": noop("Row %(row)s is longer than the limit of %(total)s characters (%(setting)s)."),
    "MAX_BLANK_ROWS": noop(
        "The blank rows after row %(row)s go past the limit of %(total)s in a row (%(setting)s)."
    ),
    "MAX_JSON_DEPTH": noop("Row %(row)s is nested deeper than the limit of %(total)s levels (%(setting)s)."),
}


class OverLimit(Refused):
    """A file passed the limit in a setting."""


def over(limit: str, row: int | None = None, text: str = "") -> OverLimit:
    """``text`` stands in for the limit's usual words."""
    params = {"total": setting(limit), "setting": f"IMPORTER_{limit}", "row": row}
    return OverLimit(Message(text or _TEXTS[limit], params))


def check(limit: str, amount: int, row: int | None = None) -> None:
    if amount > setting(limit):
        raise over(limit, row)


def check_row(number: int, cells: Sequence[str]) -> None:
    check("MAX_COLUMNS", len(cells), number)
    check("MAX_CELL_LENGTH", max(map(len, cells), default=0), number)
