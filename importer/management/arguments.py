"""The options of every command that reads files."""

from argparse import ArgumentParser
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from importer.reading.options import DATE_ORDERS, DECIMAL_MARKS, ReadOptions


def add_reading_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading", "Needed only where the file leaves it open.").add_argument
    add("--encoding", help="The text encoding, such as utf-8 or cp1252.")
    add("--delimiter", help="The separator: one character, or 'tab'.")
    add("--sheet", help="The workbook's sheet, by name or by number from 1.")
    add("--header-row", type=int, metavar="N", help="The header's row number, as a spreadsheet shows it.")
    add("--date-order", choices=DATE_ORDERS, help="The order of day, month and year in 01/02/2026.")
    add("--decimal", choices=DECIMAL_MARKS, metavar="MARK", help="The decimal mark: '.' or ','.")
    add("--phone-region", metavar="REGION", help="The country of phone numbers without a +, such as US.")


def read_options(options: Mapping[str, Any]) -> ReadOptions:
    """The ``ReadOptions`` among a command's parsed options."""
    return ReadOptions(**{field.name: options.get(field.name) for field in fields(ReadOptions)})
