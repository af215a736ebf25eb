"""The limits on what is read, and the words for passing one."""

from collections.abc import Sequence

from importer.conf import setting
from linking.errors import Refused


class OverLimit(Refused):
    """A file passed the limit in a setting."""

    def __init__(self, what: str, limit: str, unit: str, hint: str = "") -> None:
        super().__init__(f"{what} the limit of {setting(limit):,} {unit} (IMPORTER_{limit}).{hint}")


def check_size(size: int) -> None:
    if size > setting("MAX_FILE_SIZE"):
        raise OverLimit("The file is larger than", "MAX_FILE_SIZE", "bytes")


def check_unpacked_size(size: int) -> None:
    if size > setting("MAX_UNPACKED_SIZE"):
        raise OverLimit("The file unpacks to more than", "MAX_UNPACKED_SIZE", "bytes")


def check_workbook_text(size: int) -> None:
    if size > setting("MAX_WORKBOOK_TEXT"):
        raise OverLimit("The workbook's text is more than", "MAX_WORKBOOK_TEXT", "bytes", " Save it as CSV.")


def check_columns(number: int, count: int) -> None:
    if count > setting("MAX_COLUMNS"):
        raise OverLimit(f"Row {number} goes past", "MAX_COLUMNS", "columns")


def check_row(number: int, cells: Sequence[str]) -> None:
    check_columns(number, len(cells))
    if max(map(len, cells), default=0) > setting("MAX_CELL_LENGTH"):
        raise long_cell(number)


def long_cell(number: int, hint: str = "") -> OverLimit:
    return OverLimit(f"Row {number} has a cell longer than", "MAX_CELL_LENGTH", "characters", hint)


def long_row(number: int) -> OverLimit:
    return OverLimit(f"Row {number} is longer than", "MAX_ROW_LENGTH", "characters")


def many_blank_rows(after: int) -> OverLimit:
    return OverLimit(f"The blank rows after row {after} go past", "MAX_BLANK_ROWS", "in a row")
