"""What a spreadsheet leaves in a CSV cell in place of the value."""

import re

from importer.reading.cells import Broken

_ERROR = r"#(?:N/A|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!)"
_SHORTENED = r"\d(?:[.,]\d{1,5})?E\+1\d"  # a barcode, id or phone number, cut to six digits at most
DAMAGE = rf"\s*(?:{_ERROR}|{_SHORTENED})\s*"
DIGITS_LOST = "a spreadsheet shortened this number, and its last digits are lost"

is_damage = re.compile(DAMAGE).fullmatch
is_error = re.compile(_ERROR).fullmatch
is_shortened = re.compile(_SHORTENED).fullmatch


def marked(cell: str) -> str:
    """As text, these would overwrite good values, and link all the rows that have one to one record."""
    if not is_damage(cell):
        return cell
    return Broken(cell, DIGITS_LOST) if is_shortened(cell.strip()) else error_cell(cell)


def error_cell(text: str) -> Broken:
    return Broken(text, f"the cell shows the error {text.strip()}")
