"""The sheets of an XLSX, ODS or XLS workbook, as records.

The two XML formats are streamed. openpyxl and calamine would both show a formula that was never
calculated as a blank. The one is also slow, and the other drops the format that makes 501 into 00501.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from zipfile import ZipFile

from importer.reading import limits
from importer.reading.sheets.base import Merged, Sheet
from importer.reading.sheets.ods import Ods
from importer.reading.sheets.xls import xls_sheets
from importer.reading.sheets.xlsx import Xlsx
from importer.reading.source import ZIP, Content
from linking.errors import Refused
from linking.messages import msg

__all__ = ["Merged", "Sheet", "refusing_damage", "sheets_of"]


def sheets_of(content: Content, stack: ExitStack) -> tuple[str, list[Sheet]]:
    """The format's name, and the sheets. Call it, and read them, inside ``refusing_damage``."""
    if content.read(0, 4) != ZIP:
        return "XLS", xls_sheets(content)
    archive = ZipFile(content.file)
    limits.check("MAX_UNPACKED_SIZE", sum(part.file_size for part in archive.infolist()))
    if "content.xml" in archive.namelist():
        return "ODS", Ods(archive, stack).sheets
    return "XLSX", Xlsx(archive).sheets


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except (Refused, MemoryError):
        raise
    except Exception as error:  # a damaged file can make a parser raise nearly anything
        if isinstance(error, OSError) and error.errno:
            raise
        raise Refused(
            msg(
                "This is not an XLSX, XLS or ODS workbook, or it is damaged or has a password. Save it as "
                "XLSX or CSV."
            )
        ) from error
