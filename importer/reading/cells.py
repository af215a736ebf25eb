"""Cells. Each is the text that a person sees; some also carry what the file knew about it."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, Self, TypeGuard

from linking import messages
from linking.messages import msg, noop
from linking.words import storable as storable

GOOGLE = " ::: "  # between the values of one cell in a Google Contacts export
DIGITS_LOST = noop("a spreadsheet shortened this number, and its last digits are lost")

_MOST_ZEROS = 400  # 1e999999999 must not be written out
_ERROR = (  # as Excel words them in English and the larger European languages
    r"#(?:N/[ABD]|NV|I/T|PUUTTUU!|Н/Д|¿?(?:NAME|NOME?|NOMBRE|NAAM|NAMN|NAVN|NAZWA|NIMI|ИМЯ)\?"
    r"|¡?(?:REF|BEZUG|RIF|VERW|REFERENS|REFERENCE|ADR|VIITTAUS|ССЫЛКА|VALUE|WERT|VALEUR|VALORE?|WAARDE|VÄRDEFEL"
    r"|VÆRDI|VERDI|ARG|ARVO|ЗНАЧ|(?:DIV|DEEL|DIVISION|DZIEL|JAKO|ДЕЛ)/0|NUM|NÚM|ZAHL|NOMBRE|GETAL|LICZBA|ЧИСЛО"
    r"|NULL?|NULO|LEEG|SAKNAS|SPILL|ÜBERLAUF|CALC|KALK|ERROR)!)"
)
# A barcode, id or phone number: Excel keeps six digits at most, and LibreOffice fifteen.
_SHORTENED = r"\d(?:[.,]\d{1,5})?E\+[1-3]\d|\d(?:[.,]\d{1,14})?E\+0[1-3]\d"
# These words are part of the written format: one more would take the apostrophe off other people's text.
# So they are fixed, and fewer than those that a date or a boolean is read by.
SHEET_TRUE, SHEET_FALSE = ("true", "wahr", "vrai", "verdadero"), ("false", "falsch", "faux", "falso")
_MONTH = (  # as a spreadsheet knows them in English, German, French and Spanish
    r"(?:jan(?:uary?|v|vier)?|ene(?:ro)?|feb(?:ruary?|rero)?|févr(?:ier)?|mar(?:ch|s|zo)?|märz?|mrz|a[pbv]r(?:il)?"
    r"|ma[iy]|mayo|ju[nl](?:[eiy]|io)?|juin|juil(?:let)?|aug(?:ust)?|ago(?:sto)?|août|sept?(?:i?emb(?:er|re))?"
    r"|o[ck]t(?:[ou]b(?:er|re))?|(?:nov|d[eéi][cz])(?:i?emb(?:er|re))?)\.?"
)
_DAY = (
    r"(?:\d\d?[-/.]\d{1,4}|\d{4}[-/.]\d\d?)(?:[-/.]\d{1,4}|\.)?"
    rf"|(?:[0-3]?\d\.?[- /]?{_MONTH}|{_MONTH}[- /]?\d{{1,4}})(?:,?[- /]\d{{2,4}})?"
)
_CLOCK = r"\d{1,3}(?::\d{1,4}){1,2}(?:[.,]\d+)?(?: ?[ap]m)?|\d\d? ?[ap]m"
_BOOLEAN = "|".join((*SHEET_TRUE, *SHEET_FALSE))
# What a spreadsheet in some country takes for a value, and saves in another spelling.
_RESPELT = (
    r"(?i:\d{12,}|-?(?:\d*[.,]\d+|\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d{1,3}(?:\.\d{3})+(?:,\d+)?)"
    r"|-?[\d.,]*\d(?:e[+-]?\d+|\s?[%$€£]|[-.,])|-?[$€£]\s?[\d.,]*\d|\([\d.,]*\d\)|-0\d*|\d+ \d\d?/\d\d?"
    r"|(?:\d\d?[-/.:]\d{1,4}|\d{4}[-/.]\d\d?)[-/.:]\d{1,4}"
    rf"|(?:{_DAY})(?:[ t](?:{_CLOCK}))?|{_CLOCK}|{_BOOLEAN})"
)
_DAMAGE = rf"\s*(?:{_ERROR}|{_SHORTENED})\s*"
_NOT_TEXT = re.compile(rf"'*(?:[=+\-@\t\r]|{_DAMAGE}\Z)|'+(?:0[0-9]+|{_RESPELT})\Z")
_NUMBER_OR_PHONE = re.compile(r"[+-][.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?|\+ ?\(?[0-9][0-9 ().\-/]*")
_LOOKS_LIKE_A_NUMBER = re.compile(
    r"0[0-9]+|\+[0-9][0-9().\-/]*|\+[0-9]{1,3}(?: [0-9]{3})+|-?[0-9]+[.,][0-9]{3}"
)
_SEPARATORS = r"[,;|]| ::: "
_NEEDS_QUOTES = re.compile(r'[,;|"\\]|:::|^[\s\[]|\s\Z')

is_error = re.compile(_ERROR).fullmatch
is_shortened = re.compile(_SHORTENED).fullmatch
# Much quicker than ``guard``.
may_need_guard = re.compile(rf"[=+\-@'#\s\d(.,$€£]|(?i:{_MONTH}[- /]?\d|{_BOOLEAN})").match
_is_respelt = re.compile(_RESPELT).fullmatch
_is_damage = re.compile(_DAMAGE).fullmatch


class Typed(str):
    """A cell with a native ``value``, which needs no decimal mark or date order to be understood."""

    __slots__ = ("value",)
    value: Any

    def __new__(cls, text: str, value: Any) -> Self:
        cell = str.__new__(cls, text)
        cell.value = value
        return cell

    def __reduce__(self) -> tuple[Any, ...]:
        return Typed, (str(self), self.value)

    def strip(self, chars: str | None = None, /) -> "Typed":
        """Trimming keeps the value."""
        text = str.strip(self, chars)
        return self if text == self else Typed(text, self.value)


class Broken(str):
    """A cell that holds no usable value, for ``cause``. It rejects its row if its column is used."""

    cause: str

    def __new__(cls, text: str, cause: str) -> Self:
        cell = super().__new__(cls, text)
        cell.cause = cause
        return cell

    def __reduce__(self) -> tuple[Any, ...]:
        return Broken, (str(self), self.cause)

    def strip(self, chars: str | None = None, /) -> "Broken":
        """Trimming keeps the cause."""
        return Broken(super().strip(chars), self.cause)


class Verbatim(str):
    """A cell to write whose very spelling counts, though it may look like a number or a date."""


class Absent(str):
    """The blank cell of a row that lacks the column. It clears nothing, and JSON leaves its key out."""


class Null(str):
    """The blank cell of a JSON ``null``, which JSON output restores."""


ABSENT, NULL = Absent(), Null()
_BLANKS = {"absent": ABSENT, "null": NULL}


def is_nested(cell: str) -> TypeGuard[Typed]:
    """Whether the cell is a JSON object or list."""
    return isinstance(cell, Typed) and isinstance(cell.value, dict | list)


def unlisted(cell: str) -> str:
    """The value in a JSON list of one. Any other cell stays as it is."""
    if isinstance(cell, Typed) and isinstance(cell.value, list) and len(cell.value) == 1:
        return to_cell(cell.value[0])
    return cell


def to_cell(value: Any) -> str:
    """The cell for any Python value: ``None`` is blank, and ``4821.0`` is ``4821``."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value if type(value) in (str, Typed, Broken, Absent, Null) else str(value)
    if isinstance(value, bool):
        return Typed("true" if value else "false", value)
    if isinstance(value, int):
        return Typed(str(int(value)), int(value))
    if isinstance(value, float | Decimal):
        return _fraction_cell(value)
    if isinstance(value, date | time):
        return Typed(str(value), value)
    if isinstance(value, list | tuple | dict):
        return Typed(json_text(value), list(value) if isinstance(value, tuple) else value)
    return str(value)


def _fraction_cell(value: float | Decimal) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) >= 2**53:
            return Broken(repr(value), noop("the number is too long for a float to have kept its digits"))
        return to_cell(int(value) if value.is_integer() else Decimal(str(value)))
    if not value.is_finite():
        return Broken(str(value), noop("not a finite number"))
    if abs(value.adjusted()) > _MOST_ZEROS:
        return Broken(str(value), noop("the number is out of range"))
    return Typed(f"{value:f}", value)


def json_text(value: Any) -> str:
    """JSON in which decimals keep every digit, and what JSON has no type for is text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json_text(str(k))}: {json_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(json_text, value)) + "]"
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    return _encode(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode

# By the tag that is stored. datetime comes before date, which it subclasses.
_STORED_AS_TEXT: dict[str, Any] = {"decimal": Decimal, "datetime": datetime, "date": date, "time": time}


def dump_cells(cells: Iterable[str]) -> str:
    """Cells as ASCII JSON, which a PostgreSQL text column holds even if a cell has a NUL."""
    return json.dumps([cell if type(cell) is str else _dump(cell) for cell in cells], separators=(",", ":"))


def load_cells(text: str) -> list[str]:
    """The cells that ``dump_cells`` was given."""
    return [item if isinstance(item, str) else _load(*item) for item in json.loads(text)]


def _dump(cell: str) -> str | list[str]:
    if isinstance(cell, Broken):
        return [cell, "broken", messages.dump(cell.cause)]
    if isinstance(cell, Absent | Null):
        return ["", "absent" if isinstance(cell, Absent) else "null", ""]
    if not isinstance(cell, Typed):
        return cell
    for tag, kind in _STORED_AS_TEXT.items():
        if isinstance(cell.value, kind):
            return [cell, tag, str(cell.value)]
    return [cell, "json", json_text(cell.value)]


def _load(text: str, tag: str, stored: str) -> str:
    if tag == "broken":
        return Broken(text, messages.load(stored) if isinstance(stored, dict) else stored)
    if tag in _BLANKS:
        return _BLANKS[tag]
    if tag == "json":
        return Typed(text, json.loads(stored, parse_float=Decimal))
    return Typed(text, Decimal(stored) if tag == "decimal" else _STORED_AS_TEXT[tag].fromisoformat(stored))


def quoted(text: str) -> str:
    """A file's text as a one-line message shows it."""
    return repr(text[:60] + "…" if len(text) > 60 else str(text))


def marked(cell: str) -> str:
    """``Broken`` for what a spreadsheet leaves in a CSV cell in place of its value, such as ``#N/A``."""
    if not _is_damage(cell):
        return cell
    return Broken(cell, DIGITS_LOST) if is_shortened(cell.strip()) else error_cell(cell)


def error_cell(text: str) -> Broken:
    return Broken(text, msg("the cell shows the error %(error)s", error=text.strip()))


def guard(text: str, *, keep_digits: bool = False) -> str:
    """The CSV cell that a spreadsheet takes for text: ``=1+1`` becomes ``'=1+1``, and ``-5`` stays.

    So does the text ``#N/A``, and text that only looks guarded, so that ``unguard`` restores every cell.
    With ``keep_digits``, ``007``, ``+4722000000`` and a ``Verbatim`` ``3.10`` get the apostrophe too, and
    ``0.500``, which is 500 in another country.
    """
    if keep_digits and (
        _LOOKS_LIKE_A_NUMBER.fullmatch(text) or (type(text) is Verbatim and _is_respelt(text))
    ):
        return "'" + text
    if not _NOT_TEXT.match(text) or _NUMBER_OR_PHONE.fullmatch(text):
        return text
    return text if isinstance(text, Broken) and _is_damage(text) else "'" + text


def unguard(text: str) -> str:
    """Undo ``guard``. The apostrophe of ``'t Hooft`` is no guard."""
    return text[1:] if text[:1] == "'" and _NOT_TEXT.match(text) else text


def split_many(cell: str, separator: str | None = None, *, blanks: bool = False) -> list[str]:
    r"""``a; "b, c"``, ``a, b\, c`` and ``["a", "b, c"]`` all give ``a`` and ``b, c``.

    With no ``separator``, any of ``,`` ``;`` ``|`` and `` ::: `` separates. A JSON object stays one cell.
    Blank values are left out, unless ``blanks``.
    """
    if is_nested(cell) and isinstance(cell.value, dict):
        return [cell]
    if "[" in cell:
        with suppress(ValueError, ArithmeticError, RecursionError):
            if isinstance(items := json.loads(cell, parse_float=Decimal), list):
                return [c if is_nested(c) else str(c) for c in map(to_cell, items) if blanks or c.strip()]
    between, escaped, one_value = _patterns(separator)
    if '"' not in cell and "\\" not in cell:
        return [value for part in between.split(cell) if (value := part.strip()) or blanks]
    pairs = one_value.findall(cell)
    values = (inner.replace('""', '"') or escaped.sub("", bare).strip() for inner, bare in pairs)
    return [value for value in values if blanks or value.strip()]


def join_many(values: Iterable[str], separator: str | None = None) -> str:
    """The cell that ``split_many`` turns back into ``values``."""
    return (separator or ",").join(member_of_many(value, separator or ",") for value in values)


def member_of_many(value: str, separator: str) -> str:
    """One value as ``join_many`` writes it."""
    if _NEEDS_QUOTES.search(value) or (value + separator).find(separator) < len(value):
        return '"' + value.replace('"', '""') + '"'
    return value


@lru_cache
def _patterns(separator: str | None) -> tuple[re.Pattern[str], ...]:
    """A separator, the backslash before one, and a value. The quote in ``12" vinyl`` is part of its value."""
    between = re.escape(separator) if separator else _SEPARATORS
    value = rf'(?s)\s*"((?:[^"]|"")*+)"\s*?(?:{between}|\Z)|(.*?)(?:(?<!\\)(?:{between})|\Z)'
    return tuple(map(re.compile, (between, rf"\\(?={between})", value)))


def empty_words(empty: Iterable[str]) -> set[str]:
    """The words of ``--empty``, in the form that a cell is compared with."""
    return {word.strip().casefold() for word in empty}
