from argparse import ArgumentParser

from importer.management.arguments import add_reading_arguments, read_options
from importer.reading import ReadOptions


def test_flags_become_options():
    add_reading_arguments(parser := ArgumentParser())
    flags = "--encoding cp1252 --delimiter tab --sheet 2 --header-row 3 --date-order dmy --decimal ,"
    assert read_options(vars(parser.parse_args(flags.split()))) == ReadOptions(
        "cp1252", "tab", "2", 3, "dmy", ","
    )
    assert read_options(vars(parser.parse_args(["--phone-region", "MY"]))) == ReadOptions()
