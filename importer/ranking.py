"""Reading the columns that conflict policies rank rows by: dates, sources and sort values."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from functools import partial
from typing import Any

from importer.reading import Broken, Kind, ReadOptions, Table, parser, settle
from importer.reading.conventions import decimal_marks
from importer.reading.headers import places_of
from linking.errors import Refused
from linking.messages import msg, noop
from linking.survivorship import FILE, Policies

Read = Callable[[str], Any]


def fact_reader(
    table: Table, policies: Policies, read_options: ReadOptions
) -> Callable[[list[str]], dict[str, Any]]:
    """A function from a row's cells to its facts, which are ``None`` for a column that the table lacks.

    To ``newest``, an invalid or ambiguous date is no date, and its conflict stays open. A sort
    has nothing to leave open, so a sort column that can be read in two ways is refused.
    """
    fixed: dict[str, Any] = {}
    readers: list[tuple[str, int, list[Read]]] = []
    for column in policies.columns:
        at = find_column(column, table.header)
        if at is None:
            fixed[column] = table.name if column == FILE else None
        else:
            readers.append((column, at, _readers(table, at, _uses(column, policies), read_options)))
    return lambda cells: fixed | {column: _fact(cells[at], read) for column, at, read in readers}


def date_doubts(table: Table, policies: Policies, options: ReadOptions) -> list[str]:
    """For each column of ``newest`` whose dates are in doubt, a sentence that names the option to give."""
    doubts: list[str] = []
    for column in policies.columns:
        if "newest" in _uses(column, policies) and (at := find_column(column, table.header)) is not None:
            try:
                _convention(table, at, "datetime", options)
            except Refused as error:
                text = noop("cannot use some dates in %(column)s; give %(option)s")
                doubts.append(msg(text, column=column, option=error.args[0].params["option"]))
    return doubts


def check_columns(tables: Iterable[Table], policies: Policies) -> None:
    """Refuse a column that the policies read and no table has."""
    headers = [table.header for table in tables]
    for column in policies.columns:
        if column != FILE and all(find_column(column, header) is None for header in headers):
            raise unknown_column(column, [*(name for header in headers for name in header), FILE])


def find_column(name: str, header: Sequence[str]) -> int | None:
    """The position of ``name`` in the header, or None. An exact spelling wins over any other."""
    places = places_of(name, header)
    if name == FILE:  # a column called "File" is not the file's name
        places = [at for at in places if header[at].strip() == FILE]
    if len(places) > 1:
        text = noop("%(name)s could be column %(one)s or %(other)s. Rename one of them.")
        raise Refused(msg(text, name=repr(name), one=places[0] + 1, other=places[1] + 1))
    return places[0] if places else None


def unknown_column(name: str, valid: Iterable[str]) -> Refused:
    names = ", ".join(dict.fromkeys(" ".join(one.split()) for one in valid if one.strip()))
    if not names:
        return Refused(msg("There is no column %(name)s. The input has none.", name=repr(name)))
    return Refused(msg("There is no column %(name)s. Choose from: %(names)s.", name=repr(name), names=names))


def _uses(column: str, policies: Policies) -> set[str]:
    sorts = {"sort" for sort in policies.sort if sort.column == column}
    return sorts | {policy.name for policy in policies.all if policy.column == column}


def _readers(table: Table, at: int, uses: set[str], options: ReadOptions) -> list[Read]:
    """The ways to read the column's cells, the best first."""
    if "priority" in uses:
        return [str]
    order = None
    try:
        order = _convention(table, at, "datetime", options)
    except Refused:
        if "sort" in uses:
            raise
    read_date = partial(day_or_moment, parser("datetime", order))
    if "newest" in uses:
        return [read_date]
    try:
        mark = _convention(table, at, "decimal", options)
    except Refused:
        if not (mark := decimal_marks(table).get(at)):
            raise
    return [parser("decimal", mark), read_date, str]


def _convention(table: Table, at: int, kind: Kind, options: ReadOptions) -> str | None:
    return settle(table, {at: kind}, options).get(at)


def day_or_moment(parse: Read, cell: str) -> date:
    moment: datetime = parse(cell)
    is_a_day = moment.time() == time.min and ":" not in cell  # which is not that day's midnight
    return moment.date() if is_a_day else moment


def _fact(cell: str, readers: Iterable[Read]) -> Any:
    if cell.strip() and not isinstance(cell, Broken):
        for read in readers:
            with suppress(ValueError):
                return read(cell.strip())
    return None
