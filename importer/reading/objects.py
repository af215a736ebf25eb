"""A JSON array of objects, or JSON Lines. Both stream."""

import json
import re
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice
from typing import IO, Any

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import ABSENT, NULL, Absent, Broken, is_nested, json_text, quoted, to_cell
from importer.reading.source import BLOCK, Content, SpooledRows
from importer.reading.table import Knows, Row, Table, is_blank, line_of
from importer.reading.totals import rejecting_totals
from linking.errors import Refused
from linking.messages import msg, noop, one_of, verbatim

Items = Iterator[tuple[int, Any]]
Path = tuple[str, ...]  # the keys that lead to a value
_MOST_NAMED = 10
_MOST_DOTTED = 200  # an object that is keyed by ids would give a column for each id
_NO_SPACE = re.compile(r"\S")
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


def read_json(content: Content, skip_last: int, knows: Knows | None, dotted: Knows | None) -> Table:
    """The header is every key of every object, so the whole file is read here, once."""
    columns, last = _Columns(knows, dotted), deque[Row]()

    def rows(items: Items) -> Iterator[Row]:
        for row in filter(None, (columns.row(*item) for item in items)):
            last.append(row)
            if len(last) > skip_last:
                yield last.popleft()

    with content.text() as file:
        stream = _Stream(file)
        items = stream.items(content, knows)
        spool = SpooledRows(rows(items or _lines(content)), content.stack)
    if not columns.places and (first := next(spool.rows(), last[0] if last else None)):
        raise Refused(msg("Row %(number)s: %(problem)s.", number=first[0], problem=verbatim(str(first[2]))))
    header, how = [str(_cell(key)) for key in columns.places], {"format": "JSON" if items else "JSON Lines"}
    table = Table(content.name, header, partial(columns.completed, spool), spool.progress, how)
    table.footer = [*(line_of(cells) for _, cells, _ in last), *stream.left_out]
    return rejecting_totals(table)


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
            return number, [_cell(value)], getattr(value, "cause", noop("not a JSON object"))
        values, objects = dict(value), [value]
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

    def completed(self, spool: SpooledRows) -> Iterator[Row]:
        """With a cell for each column. In place of an object, null blanks its parts, and text spoils them."""
        places = self.places
        parts = [(places[name], places[outer]) for name, outer in self.outer.items() if outer in places]
        for number, cells, problem in spool.rows():
            cells += [ABSENT] * (len(places) - len(cells))
            for at, outer in parts:
                whole = cells[outer]
                if isinstance(cells[at], Absent) and not (is_nested(whole) and whole.startswith(("{", "[]"))):
                    cells[at] = Broken(whole, noop("other rows have an object here")) if whole else whole
            yield number, cells, problem


class _Stream:
    """JSON values one by one, with no more than a row's text in memory."""

    def __init__(self, file: IO[str]) -> None:
        self.file, self.text, self.at = file, "", 0
        self.longest = setting("MAX_ROW_LENGTH")
        self.left_out: list[str] = []  # what stands beside wrapped rows, and might have filled a column

    def items(self, content: Content, knows: Knows | None) -> Items | None:
        """The numbered rows. ``None`` if the file is JSON Lines."""
        if not self._peek():
            raise Refused(msg("The file is empty."))
        if self._take("["):
            return self._array()
        try:
            value = self._value(1)
        except Refused as error:  # unless only the first of the lines is bad
            first_lines = () if isinstance(error, limits.OverLimit) else islice(_lines(content), 3)
            if not any(isinstance(line, dict) for _, line in first_lines):
                raise
            return None
        if self._peek():
            return None
        knows = knows or (lambda _: False)
        members = _members(value, knows) if isinstance(value, dict) else {}
        if (path := _path_of_rows(members, knows)) is None:
            return enumerate([value], 1)
        others = (name for name in members if name != path[: len(name)])
        # Beside an empty list, an API may have said why.
        beside = (name for name in others if (knows(name[-1]) if members[path] else len(name) == 1))
        self.left_out = [line_of([f"{_cell('.'.join(name))}: {_cell(members[name])}"]) for name in beside]
        return enumerate(members[path], 1)

    def _array(self) -> Items:
        number = 0
        while not self._take("]"):
            if number and not self._take(","):
                text = noop("The JSON array is cut short, or lacks a comma, after row %(number)s.")
                raise Refused(msg(text, number=number))
            number += 1
            yield number, self._value(number)
        if self._peek():
            text = noop(
                "There is more text after the JSON array. Give one array, or one object on each line."
            )
            raise Refused(msg(text))

    def _peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while not (found := _NO_SPACE.search(self.text, self.at)):
            self.at = len(self.text)
            if not self._extend():
                return ""
        self.at = found.start()
        return found[0]

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self.at += found
        return found

    def _value(self, number: int) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self.text) - 20 or error.msg.startswith("Unterminated")
                limits.check("MAX_ROW_LENGTH", len(self.text) - self.at if is_cut else 0, number)
                if is_cut and self._extend():
                    continue
                near = quoted(self.text[max(error.pos - 20, self.at) : error.pos + 20])
                message = msg("Row %(number)s is not valid JSON near %(near)s.", number=number, near=near)
                raise Refused(message) from error
            except RecursionError:
                raise limits.over("MAX_JSON_DEPTH", number) from None
            except (ValueError, ArithmeticError) as error:
                message = msg("Row %(number)s has a number that is out of range.", number=number)
                raise Refused(message) from error
            if end - self.at > self.longest:
                raise limits.over("MAX_ROW_LENGTH", number)
            if end < len(self.text) - 2 or not self._extend():  # a number may go on
                self.at = end
                return value

    def _extend(self) -> bool:
        if more := self.file.read(max(BLOCK, len(self.text) - self.at)):
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)


def _members(lone: dict[str, Any], knows: Knows) -> dict[Path, Any]:
    """An object's members, and those of the objects in it that are no column."""
    found: dict[Path, Any] = {}
    objects: list[tuple[Path, dict[str, Any]]] = [((), lone)]
    for path, one in objects:
        for key, value in one.items():
            found[*path, key] = value
            if isinstance(value, dict) and not knows(key):
                objects.append(((*path, key), value))
    return found


def _path_of_rows(members: dict[Path, Any], knows: Knows) -> Path | None:
    """Where a file's one object has the rows, as ``{"data": {"items": [{…}]}}`` has. None if it is a row.

    They are in the list with most known columns, unless the object itself has more.
    A list that is empty, or deeper down, has to beat all the known names around it. It is not
    looked at if the object has several columns, or a list of its own has any.
    """
    own = sum(len(path) == 1 and knows(path[0]) for path in members)
    around = len({path[-1] for path in members if knows(path[-1]) or knows(".".join(path))})
    lists = {
        path: sum(map(knows, {name for item in items if isinstance(item, dict) for name in item}))
        for path, items in members.items()
        if isinstance(items, list) and (not items or isinstance(items[0], dict))
    }
    columns, ranks = sum(knows(".".join(path)) for path in members), {}
    may_wrap = columns < 2 and not any(known for path, known in lists.items() if len(path) == 1)
    for path, known in lists.items():
        if (is_on_top := len(path) == 1 and bool(members[path])) or (may_wrap and known >= around + columns):
            ranks[path] = known, is_on_top
    if not ranks:
        return None
    most, is_on_top = top = max(ranks.values())
    best = [path for path, rank in ranks.items() if rank == top]
    is_clear = most >= own if is_on_top else most > around or not around
    if is_clear and (len(best) == 1 or not any(map(members.get, best))):
        return best[0]
    if not is_on_top or (most and not all(knows(path[0]) for path in best)):
        text = noop("The JSON object may be one row, or have the rows in %(keys)s. Save them as one array.")
        raise Refused(msg(text, keys=one_of(quoted(".".join(path)) for path in best[:_MOST_NAMED])))
    return None


def _lines(content: Content) -> Items:
    longest, most_blank, last = setting("MAX_ROW_LENGTH"), setting("MAX_BLANK_ROWS"), 0
    with content.text() as file:
        for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
            if len(line) > longest:
                raise limits.over("MAX_ROW_LENGTH", number)
            if not line.isspace():
                yield (last := number), _line(number, line)
            elif number - last > most_blank:
                raise limits.over("MAX_BLANK_ROWS", last)


def _line(number: int, line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except RecursionError:
        raise limits.over("MAX_JSON_DEPTH", number) from None
    except (ValueError, ArithmeticError):
        return Broken(line.strip(), noop("the line is not valid JSON"))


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
