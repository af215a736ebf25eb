"""The limits on what is read, and the words for passing one."""

from collections.abc import Sequence
from typing import Any

from importer.conf import setting
from linking.errors import Refused
from linking.messages import Message, joined, message_of, noop


class OverLimit(Refused):
    """A file passed the limit in a setting."""


def over(limit: str, text: str, **params: Any) -> OverLimit:
    """``text`` has the placeholders ``total``, for the setting's value, and ``setting``."""
    return OverLimit(Message(text, {"total": setting(limit), "setting": f"IMPORTER_{limit}", **params}))


def check_size(size: int) -> None:
    if size > setting("MAX_FILE_SIZE"):
        raise over(
            "MAX_FILE_SIZE", noop("The file is larger than the limit of %(total)s bytes (%(setting)s).")
        )


def check_unpacked_size(size: int) -> None:
    if size > setting("MAX_UNPACKED_SIZE"):
        raise over(
            "MAX_UNPACKED_SIZE",
            noop("The file unpacks to more than the limit of %(total)s bytes (%(setting)s)."),
        )


def check_workbook_text(size: int) -> None:
    if size > setting("MAX_WORKBOOK_TEXT"):
        raise over(
            "MAX_WORKBOOK_TEXT",
            noop(
                "The workbook's text is more than the limit of %(total)s bytes (%(setting)s). Save it as CSV."
            ),
        )


def check_columns(number: int, count: int) -> None:
    if count > setting("MAX_COLUMNS"):
        raise over(
            "MAX_COLUMNS",
            noop("Row %(row)s goes past the limit of %(total)s columns (%(setting)s)."),
            row=number,
        )


def check_row(number: int, cells: Sequence[str]) -> None:
    check_columns(number, len(cells))
    if max(map(len, cells), default=0) > setting("MAX_CELL_LENGTH"):
        raise long_cell(number)


def long_cell(number: int, hint: str = "") -> OverLimit:
    text = noop("Row %(row)s has a cell longer than the limit of %(total)s characters (%(setting)s).")
    error = over("MAX_CELL_LENGTH", text, row=number)
    return OverLimit(joined(" ", [message_of(error), hint])) if hint else error


def long_row(number: int) -> OverLimit:
    return over(
        "MAX_ROW_LENGTH",
        noop("Row %(row)s is longer than the limit of %(total)s characters (%(setting)s)."),
        row=number,
    )


def many_blank_rows(after: int) -> OverLimit:
    return over(
        "MAX_BLANK_ROWS",
        noop("The blank rows after row %(row)s go past the limit of %(total)s in a row (%(setting)s)."),
        row=after,
    )
