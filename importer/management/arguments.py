"""The options of every command that reads files."""

from argparse import ArgumentParser
from typing import Any

from importer.reading.options import CHOICES, flag
from linking.messages import msg


def add_reading_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading", msg("Needed only where the file leaves it open.")).add_argument

    def choice(name: str, text: str, **more: Any) -> None:
        add(flag(name), choices=CHOICES[name], help=text, **more)

    add("--encoding", help=msg("The text encoding, such as utf-8 or cp1252."))
    add("--delimiter", help=msg("The separator: one character, or 'tab'."))
    add("--sheet", help=msg("The workbook's sheet, by name or by number from 1."))
    choice("quotes", msg("Whether quotes are plain text, or always enclose a cell."))
    add("--header-row", type=int, metavar="N", help=msg("The header's row number, or 0 if there is none."))
    add("--skip-last", type=int, metavar="N", help=msg("Leave out the last N lines, such as a total."))
    choice("date_order", msg("The order of day, month and year in 01/02/2026."))
    choice("century", msg("Whether 23/10/64 is in 1964 or 2064."))
    choice("duration", msg("Whether 1:30 is 90 minutes or 90 seconds."))
    choice("decimal", msg("The decimal mark: '.' or ','."), metavar="MARK")
    add("--phone-region", metavar="REGION", help=msg("The country of phone numbers without a +, such as US."))
