"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER_OR_PHONE = re.compile(r"[+-][.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?|\+ ?\(?[0-9][0-9 ().\-/]*")


def guard(text: str) -> str:
    """``=1+1`` becomes ``'=1+1``; ``-5`` and ``+47 22 00 00 00`` stay.

    Text that only looks guarded gets one more apostrophe, so that ``unguard`` restores it too.
    """
    return "'" + text if _FORMULA.match(text) and not _NUMBER_OR_PHONE.fullmatch(text) else text


def unguard(text: str) -> str:
    """Undo ``guard``. The apostrophe of ``'t Hooft`` is no guard."""
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
