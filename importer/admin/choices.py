"""What the Columns step offers, in plain words."""

from collections.abc import Iterable
from typing import Any

from importer.admin import pages
from importer.fields import Path
from importer.schema import Schema

MOST_POLICIES = 60  # fields, and columns to find the newest row by
LONGEST_NAME = 80

AUTOMATIC = {"": "Work it out from the file"}
ON_EXISTING = {
    "update": "Update it with the file's values",
    "fill": "Only fill its blank fields",
    "skip": "Leave it as it is",
    "create": "Add a second record anyway",
}
ON_NEW = {"create": "Create it", "skip": "Skip the row", "reject": "Reject the row"}
ON_DUPLICATE = {
    "merge": "Combine them, and ask if they disagree",
    "first": "Use the first row",
    "last": "Use the last row",
}
BLANK = {"keep": "Keep the stored value", "clear": "Clear the stored value"}
MISSING = {
    "create": "Create it",
    "hold": "Ask me",
    "reject": "Reject the row",
    "blank": "Import the row without it",
}
READING = {
    "date_order": {
        "dmy": "Day first (31/12/2027)",
        "mdy": "Month first (12/31/2027)",
        "ymd": "Year first (27/12/31)",
    },
    "decimal": {".": "Point (1,234.50)", ",": "Comma (1.234,50)"},
    "century": {"past": "Never in the future (64 is 1964)", "future": "From 2000 on (64 is 2064)"},
    "duration": {"h:mm": "1:30 is hours and minutes", "m:ss": "1:30 is minutes and seconds"},
    "quotes": {"none": "Quotes are part of the text", "strict": "Quotes always enclose one cell"},
    "delimiter": {name: name.capitalize() for name in ("comma", "semicolon", "tab", "pipe", "space")},
    "encoding": {
        "utf-8": "Unicode (UTF-8)",
        "utf-16": "Unicode (UTF-16)",
        "cp1252": "Western European (Windows)",
        "mac-roman": "Western European (Mac)",
        "cp1250": "Central European",
        "cp1257": "Baltic",
        "cp1251": "Cyrillic",
        "cp1253": "Greek",
        "cp1254": "Turkish",
        "cp1255": "Hebrew",
        "cp1256": "Arabic",
        "cp874": "Thai",
        "cp932": "Japanese",
        "cp949": "Korean",
        "gb18030": "Simplified Chinese",
        "cp950": "Traditional Chinese",
    },
}


def target_labels(schema: Schema) -> dict[str, str]:
    """Each column that the resource reads, as a person knows it: "Company: website"."""
    labels = {column: column for column in schema.targets}
    if schema.feed and schema.feed.id:
        labels[schema.feed.id] = f"Id in {schema.feed.name}"
    for name in schema.columns:
        labels[schema.column_of(name)] = pages.field_label(schema.model, name)
    for path, relation in schema.links.items():
        label, columns = pages.path_label(schema.model, path), relation.columns
        for place, (field, column) in enumerate(columns, 1):
            part = relation.entity.get_field(field).verbose_name if field in relation.level.columns else "id"
            part = f"level {place}" if isinstance(relation.link, Path) else part
            labels[column] = f"{label}: {part}" if len(columns) > 1 or relation.nested else label
    return labels


def policies(header: Iterable[str]) -> dict[str, Any]:
    names = column_names(header)
    groups = {
        "Prefer the row with the latest date": {f"newest:{name}": f"Newest by “{name}”" for name in names},
        "Prefer the row from the best source": {
            f"priority:{name}": f"Best source in “{name}”" for name in names if "=" not in name
        },
    }
    return ON_DUPLICATE | {title: group for title, group in groups.items() if group}


def field_policies(header: Iterable[str]) -> dict[str, Any]:
    newest = {
        f"newest:{name}": f"Use the newest by “{name}”" for name in column_names(header)[:MOST_POLICIES]
    }
    return {"": "As for the other fields", **ON_DUPLICATE, "merge": "Ask me", **newest}


def orders(header: Iterable[str]) -> dict[str, str]:
    ways = {"asc": "lowest or earliest first", "desc": "highest or latest first"}
    by_column = {
        f"{name}:{way}": f"“{name}”, {text}" for name in column_names(header) for way, text in ways.items()
    }
    return {"": "The file's own order", **by_column}


def column_names(header: Iterable[str]) -> list[str]:
    return [name for name in map(str.strip, header) if 0 < len(name) <= LONGEST_NAME]
