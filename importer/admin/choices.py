"""What the Columns step offers, in plain words."""

from collections.abc import Iterable
from typing import Any

from django.utils.translation import gettext_lazy as _

from importer.admin import pages
from importer.fields import Path
from importer.schema import Schema
from linking.admin.records import field_label
from linking.messages import in_quotes, msg
from linking.values import verbose_name

MOST_POLICIES = 60  # fields, and columns to find the newest row by
LONGEST_NAME = 80

AUTOMATIC = {"": _("Work it out from the file")}
ON_EXISTING = {
    "update": _("Update it with the file's values"),
    "fill": _("Only fill its blank fields"),
    "skip": _("Leave it as it is"),
    "create": _("Add a second record anyway"),
}
ON_NEW = {"create": _("Create it"), "skip": _("Skip the row"), "reject": _("Reject the row")}
ON_DUPLICATE = {
    "merge": _("Combine them, and ask if they disagree"),
    "first": _("Use the first row"),
    "last": _("Use the last row"),
}
BLANK = {"keep": _("Keep the stored value"), "clear": _("Clear the stored value")}
MISSING = {
    "create": _("Create it"),
    "hold": _("Ask me"),
    "reject": _("Reject the row"),
    "blank": _("Import the row without it"),
}
READING: dict[str, dict[str, Any]] = {
    "date_order": {
        "dmy": _("Day first (31/12/2027)"),
        "mdy": _("Month first (12/31/2027)"),
        "ymd": _("Year first (27/12/31)"),
    },
    "decimal": {".": _("Point (1,234.50)"), ",": _("Comma (1.234,50)")},
    "century": {"past": _("Never in the future (64 is 1964)"), "future": _("From 2000 on (64 is 2064)")},
    "duration": {"h:mm": _("1:30 is hours and minutes"), "m:ss": _("1:30 is minutes and seconds")},
    "quotes": {"none": _("Quotes are part of the text"), "strict": _("Quotes always enclose one cell")},
    "delimiter": {
        "comma": _("Comma"),
        "semicolon": _("Semicolon"),
        "tab": _("Tab"),
        "pipe": _("Pipe"),
        "space": _("Space"),
    },
    "encoding": {
        "utf-8": "Unicode (UTF-8)",
        "utf-16": "Unicode (UTF-16)",
        "cp1252": _("Western European (Windows)"),
        "mac-roman": _("Western European (Mac)"),
        "cp1250": _("Central European"),
        "cp1257": _("Baltic"),
        "cp1251": _("Cyrillic"),
        "cp1253": _("Greek"),
        "cp1254": _("Turkish"),
        "cp1255": _("Hebrew"),
        "cp1256": _("Arabic"),
        "cp874": _("Thai"),
        "cp932": _("Japanese"),
        "cp949": _("Korean"),
        "gb18030": _("Simplified Chinese"),
        "cp950": _("Traditional Chinese"),
    },
}


def target_labels(schema: Schema) -> dict[str, str]:
    """Each column that the resource reads, as a person knows it: "Company: website"."""
    labels = {column: column for column in schema.targets}
    if schema.feed and schema.feed.id:
        labels[schema.feed.id] = msg("Id in %(name)s", name=schema.feed.name)
    for name in schema.columns:
        labels[schema.column_of(name)] = field_label(schema.model, name)
    for path, relation in schema.links.items():
        label, columns = pages.path_label(schema.model, path), relation.columns
        for place, (field, column) in enumerate(columns, 1):
            part = msg("level %(place)s", place=place) if isinstance(relation.link, Path) else msg("id")
            if field in relation.level.columns and not isinstance(relation.link, Path):
                part = verbose_name(relation.entity.model, field)
            labels[column] = f"{label}: {part}" if len(columns) > 1 or relation.nested else label
    return labels


def policies(names: list[str]) -> dict[str, Any]:
    newest = {f"newest:{name}": msg("Newest by “%(name)s”", name=name) for name in names}
    best = {f"priority:{n}": msg("Best source in “%(name)s”", name=n) for n in names if "=" not in n}
    groups = {
        msg("Prefer the row with the latest date"): newest,
        msg("Prefer the row from the best source"): best,
    }
    return ON_DUPLICATE | {title: group for title, group in groups.items() if group}


def field_policies(names: list[str]) -> dict[str, Any]:
    newest = {f"newest:{n}": msg("Use the newest by “%(name)s”", name=n) for n in names[:MOST_POLICIES]}
    return {"": msg("As for the other fields"), **ON_DUPLICATE, "merge": msg("Ask me"), **newest}


def orders(names: list[str]) -> dict[str, str]:
    ways = {"asc": msg("lowest or earliest first"), "desc": msg("highest or latest first")}
    by_column = {f"{name}:{way}": f"{in_quotes(name)}, {ways[way]}" for name in names for way in ways}
    return {"": msg("The file's own order"), **by_column}


def column_names(header: Iterable[str]) -> list[str]:
    return [name for name in map(str.strip, header) if 0 < len(name) <= LONGEST_NAME]
