"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re

from importer.reading.cells import Broken
from importer.reading.damage import DAMAGE, is_damage

_NOT_TEXT = re.compile(rf"'*(?:[=+\-@\t\r]|{DAMAGE}\Z)")
_NUMBER_OR_PHONE = re.compile(r"[+-][.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?|\+ ?\(?[0-9][0-9 ().\-/]*")


def guard(text: str) -> str:
    """``=1+1`` becomes ``'=1+1``; ``-5`` and ``+47 22 00 00 00`` stay.

    Text that only looks guarded gets one more apostrophe, so that ``unguard`` restores it too.
    The text ``#N/A`` gets one, which tells it from the error.
    """
    if not _NOT_TEXT.match(text) or _NUMBER_OR_PHONE.fullmatch(text):
        return text
    return text if isinstance(text, Broken) and is_damage(text) else "'" + text


def unguard(text: str) -> str:
    """Undo ``guard``. The apostrophe of ``'t Hooft`` is no guard."""
    return text[1:] if text[:1] == "'" and _NOT_TEXT.match(text) else text
