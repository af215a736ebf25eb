"""Long texts, as messages give them."""


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def one_line(text: str, most: int | None = None) -> str:
    line = " ".join(text.split())
    return shorten(line, most) if most else line


def storable(text: str) -> str:
    """Any text as PostgreSQL can hold it."""
    return text.encode(errors="replace").decode().replace("\0", "\\0")
