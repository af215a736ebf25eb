"""What a person can say about a file when the file does not say it."""

import codecs
import io
from dataclasses import dataclass

from linking.errors import Misused

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = (".", ",")
SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is ``None`` is worked out from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    date_order: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.encoding and not _is_encoding(self.encoding):
            raise Misused(f"--encoding {self.encoding!r} is unknown. Examples: utf-8, utf-16, cp1252.")
        if self.separator and (len(self.separator) != 1 or self.separator in '"\r\n\0'):
            raise Misused(f"--delimiter takes one character or 'tab', not {self.delimiter!r}.")
        if self.header_row is not None and self.header_row < 1:
            raise Misused("--header-row counts from 1.")
        if self.date_order and self.date_order not in DATE_ORDERS:
            raise Misused(f"--date-order takes dmy, mdy or ymd, not {self.date_order!r}.")
        if self.decimal and self.decimal not in DECIMAL_MARKS:
            raise Misused(f"--decimal takes '.' or ',', not {self.decimal!r}.")

    @property
    def separator(self) -> str | None:
        """The character that ``delimiter`` is or names."""
        named = {name: mark for mark, name in SEPARATOR_NAMES.items()} | {"\\t": "\t"}
        return named.get(self.delimiter.lower(), self.delimiter) if self.delimiter else None


def _is_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=codecs.lookup(name).name)
    except (LookupError, ValueError):
        return False
    return True
