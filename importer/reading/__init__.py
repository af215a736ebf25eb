"""Bytes to numbered rows, header cells to columns, and cells to values. No database is involved.

with open_table("contacts.csv") as table:
    for number, cells, problem in table.rows():
        ...
"""

from importer.reading.cells import Broken, Typed, dump_cells, join_many, load_cells, split_many, to_cell
from importer.reading.conventions import describe_conventions, settle
from importer.reading.headers import Fallback, header_key, map_columns, recogniser
from importer.reading.opening import open_table
from importer.reading.options import ReadOptions
from importer.reading.table import Table
from importer.reading.values import Kind, choice_parser, parser

__all__ = [
    "Broken",
    "Fallback",
    "Kind",
    "ReadOptions",
    "Table",
    "Typed",
    "choice_parser",
    "describe_conventions",
    "dump_cells",
    "header_key",
    "join_many",
    "load_cells",
    "map_columns",
    "open_table",
    "parser",
    "recogniser",
    "settle",
    "split_many",
    "to_cell",
]
