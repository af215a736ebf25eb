"""The options for rows that are one record, between the form's fields and ``Options``."""

from collections.abc import Iterable
from typing import Any

from importer.options import Options

PLAIN = {
    "merge": "Combine them, and ask if they disagree",
    "first": "Use the first row",
    "last": "Use the last row",
}
LONGEST_NAME = 80


def policies(header: Iterable[str]) -> dict[str, Any]:
    names = _names(header)
    groups = {
        "Prefer the row with the latest date": {f"newest:{name}": f"Newest by “{name}”" for name in names},
        "Prefer the row from the best source": {
            f"priority:{name}": f"Best source in “{name}”" for name in names if "=" not in name
        },
    }
    return PLAIN | {title: group for title, group in groups.items() if group}


def orders(header: Iterable[str]) -> dict[str, str]:
    ways = {"asc": "lowest or earliest first", "desc": "highest or latest first"}
    by_column = {
        f"{name}:{way}": f"“{name}”, {text}" for name in _names(header) for way, text in ways.items()
    }
    return {"": "The file's own order", **by_column}


def chosen(given: dict[str, Any]) -> dict[str, Any]:
    """``sort`` and ``sources`` count only with the policies that use them."""
    policy = given["on_duplicate"]
    if needs_sources(given):
        policy += "=" + ",".join(words(given["sources"]))
    is_sorted = given["sort"] and policy in ("first", "last")
    return {"on_duplicate": [policy], "sort": [given["sort"]] if is_sorted else []}


def needs_sources(given: dict[str, Any]) -> bool:
    return bool(given["on_duplicate"].startswith("priority:"))


def initial(options: Options) -> dict[str, str]:
    policy = options.policies.default
    return {
        "on_duplicate": f"{policy.name}:{policy.column}" if policy.column else policy.name,
        "sources": ", ".join(policy.sources),
        "sort": next(iter(options.sort), ""),
    }


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _names(header: Iterable[str]) -> list[str]:
    return [name for name in map(str.strip, header) if 0 < len(name) <= LONGEST_NAME]
