"""A JSON array of objects, or JSON Lines. Both stream."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice
from typing import IO, Any

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import ABSENT, NULL, Absent, Broken, is_nested, json_text, quoted, to_cell
from importer.reading.encoding import open_text
from importer.reading.source import BLOCK, Content, SpooledRows
from importer.reading.table import Knows, Row, Table, is_blank
from linking.errors import Refused
from linking.messages import msg, noop, verbatim

Item = tuple[int, Any]
_MOST_DOTTED = 200  # an object that is keyed by ids would give a column for each id
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Repeating(dict[str, Any]):
    """An object that gave ``key`` twice, of which a plain dict would keep one value unseen."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        found = _Repeating(found)
        found.key = next(a for (a, _), b in zip(pairs, [*found, None], strict=False) if a != b)
    return found


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=_object)


def read_json(
    content: Content, encoding: str, name: str, knows: Knows | None, dotted: Knows | None, stack: ExitStack
) -> Table:
    """The header is every key of every object, so the whole file is read here, once."""
    form, items = _items(partial(open_text, content, encoding), knows, stack)
    columns = _Columns(knows, dotted)
    spool = SpooledRows((row for item in items if (row := columns.row(*item))), stack)
    if not columns.places and (first := next(iter(spool), None)):
        raise Refused(msg("Row %(number)s: %(problem)s.", number=first[0], problem=verbatim(str(first[2]))))
    header = [str(_cell(key)) for key in columns.places]
    return Table(name, header, lambda: columns.completed(spool), spool.progress, {"format": form})


class _Columns:
    """The keys met so far. ``{"org": {"name": "Acme"}}`` gives the columns ``org`` and ``org.name``."""

    def __init__(self, knows: Knows | None, dotted: Knows | None) -> None:
        self.knows, self.dotted = knows and lru_cache(knows), dotted and lru_cache(dotted)
        self.places: dict[str, int] = {}
        self.outer: dict[str, str] = {}  # for a dotted column, that of its object

    def row(self, number: int, value: Any) -> Row | None:
        if value is None:
            return None
        if not isinstance(value, dict):
            _check_depth(number, value)
            return (
                number,
                [_cell(value)],
                value.cause if isinstance(value, Broken) else noop("not a JSON object"),
            )
        values = dict(value)
        objects = [value]
        if any(isinstance(inner, dict | list) for inner in value.values()):
            _check_depth(number, value)
            objects += self._add_dotted(value, values)
        for key in values:
            self.places.setdefault(key, len(self.places))
        cells = [NULL if (given := values.get(key, ABSENT)) is None else _cell(given) for key in self.places]
        limits.check_row(number, cells)
        if twice := [one.key for one in objects if isinstance(one, _Repeating)]:
            return number, cells, msg("the key %(key)s is there twice", key=json_text(_cell(twice[0])))
        return None if is_blank(cells) else (number, cells, None)

    def _add_dotted(self, members: dict[str, Any], values: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Add to ``values`` what the objects among ``members`` hold, and yield those objects."""
        for outer, inner in members.items():
            if isinstance(inner, dict):
                yield inner
                named = {f"{outer}.{key}": value for key, value in inner.items()}
                for name, value in named.items():
                    if name in self.outer or self._is_wanted(name):
                        self.outer[name] = outer
                        values.setdefault(name, value)
                yield from self._add_dotted(named, values)

    def _is_wanted(self, name: str) -> bool:
        if self.dotted:
            return self.dotted(name)
        return bool(self.knows and (len(self.outer) < _MOST_DOTTED or self.knows(name)))

    def completed(self, rows: Iterable[Row]) -> Iterator[Row]:
        """With a cell for each column. In place of an object, null blanks its parts, and text spoils them."""
        places = self.places
        parts = [(places[name], places[outer]) for name, outer in self.outer.items() if outer in places]
        for number, cells, problem in rows:
            cells += [ABSENT] * (len(places) - len(cells))
            for at, outer in parts:
                whole = cells[outer]
                if isinstance(cells[at], Absent) and not (is_nested(whole) and whole.startswith(("{", "[]"))):
                    cells[at] = Broken(whole, noop("other rows have an object here")) if whole else whole
            yield number, cells, problem


def _items(
    reopen: Callable[[], IO[str]], knows: Knows | None, stack: ExitStack
) -> tuple[str, Iterator[Item]]:
    stream = _Stream(stack.enter_context(reopen()))
    if not stream.peek():
        raise Refused(msg("The file is empty."))
    if stream.peek() == "[":
        return "JSON", _array(stream)
    try:
        first = stream.value(1)
    except limits.OverLimit:
        raise
    except Refused:
        if not any(isinstance(value, dict) for _, value in islice(_lines(stack.enter_context(reopen())), 3)):
            raise
    else:
        if not stream.peek():
            return "JSON", enumerate(_unwrapped(first, knows), 1)
    return "JSON Lines", _lines(stack.enter_context(reopen()))


def _unwrapped(value: Any, knows: Knows | None) -> list[Any]:
    """The rows of ``{"contacts": [{…}, {…}]}``. Any other lone value is one row."""
    if not isinstance(value, dict) or (knows and any(map(knows, value))):
        return [value]
    lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    return lists[0] if len(lists) == 1 else [value]


class _Stream:
    """JSON values one by one, with no more than a row's text in memory."""

    def __init__(self, file: IO[str]) -> None:
        self.file, self.text, self.at = file, "", 0
        self.longest = setting("MAX_ROW_LENGTH")

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            if space := _SPACE.match(self.text, self.at):
                self.at = space.end()
            if self.at < len(self.text) or not self._extend():
                return self.text[self.at : self.at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def value(self, number: int) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                self._read_on(number, error)
            except RecursionError:
                raise limits.over("MAX_JSON_DEPTH", number) from None
            except (ValueError, ArithmeticError) as error:
                raise Refused(
                    msg("Row %(number)s has a number that is out of range.", number=number)
                ) from error
            else:
                if end - self.at > self.longest:
                    raise limits.over("MAX_ROW_LENGTH", number)
                if end < len(self.text) - 2 or not self._extend():  # a number may go on
                    self.at = end
                    return value

    def _read_on(self, number: int, error: json.JSONDecodeError) -> None:
        cut_short = error.pos > len(self.text) - 20 or error.msg.startswith("Unterminated")
        if cut_short and len(self.text) - self.at > self.longest:
            raise limits.over("MAX_ROW_LENGTH", number)
        if not cut_short or not self._extend():
            near = self.text[max(error.pos - 20, self.at) : error.pos + 20]
            raise Refused(
                msg("Row %(number)s is not valid JSON near %(near)s.", number=number, near=quoted(near))
            )

    def _extend(self) -> bool:
        more = self.file.read(max(BLOCK, len(self.text) - self.at))
        if more:
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)


def _array(stream: _Stream) -> Iterator[Item]:
    number = 0
    stream.take("[")
    while not stream.take("]"):
        if number and not stream.take(","):
            raise Refused(
                msg("The JSON array is cut short, or lacks a comma, after row %(number)s.", number=number)
            )
        number += 1
        yield number, stream.value(number)
    if stream.peek():
        raise Refused(
            msg("There is more text after the JSON array. Give one array, or one object on each line.")
        )


def _lines(file: IO[str]) -> Iterator[Item]:
    longest, most_blank, last = setting("MAX_ROW_LENGTH"), setting("MAX_BLANK_ROWS"), 0
    for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
        if len(line) > longest:
            raise limits.over("MAX_ROW_LENGTH", number)
        if line.isspace():
            if number - last > most_blank:
                raise limits.over("MAX_BLANK_ROWS", last)
            continue
        last = number
        try:
            yield number, _DECODER.decode(line)
        except RecursionError:
            raise limits.over("MAX_JSON_DEPTH", number) from None
        except (ValueError, ArithmeticError):
            yield number, Broken(line.strip(), noop("the line is not valid JSON"))


def _cell(value: Any) -> str:
    if isinstance(value, Decimal) and value.adjusted() >= 15 and "E" in str(value):
        return Broken(str(value), noop("the number was written as a float, and its last digits are lost"))
    cell = to_cell(value)
    if not cell.isascii() and _SURROGATE.search(cell):
        return Broken(cell.encode(errors="backslashreplace").decode(), noop("the text has half a character"))
    return cell


def _check_depth(number: int, value: Any) -> None:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        if depth > 1 and depth > setting("MAX_JSON_DEPTH"):
            raise limits.over("MAX_JSON_DEPTH", number)
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
