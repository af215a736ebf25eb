"""Rewriting snapshots when a migration renames what they name, so that the merges can still be undone."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from linking import db
from linking.merging.steps import Step
from linking.models import Merge


def rename_model(app: str, old: str, new: str) -> None:
    """Django names a many-to-many table and its columns after the models, and renames those too."""
    sides = {f"{side}{old.lower()}_id": f"{side}{new.lower()}_id" for side in ("", "from_", "to_")}

    def label(text: str) -> str:
        own, rest = text[: len(f"{app}.{old}")], text[len(f"{app}.{old}") :]
        return f"{app}.{new}{rest}" if own.lower() == f"{app}.{old}".lower() and rest[:1] in "._" else text

    _revise(label, lambda model: sides if "_" in model.partition(".")[2] else {})


def rename_field(model: str, old: str, new: str, columns: Mapping[str, str]) -> None:
    """``model`` is a label in lower case, and ``columns`` maps the old column to the new."""

    def label(text: str) -> str:
        is_named = text.lower() in (f"{model}.{old}".lower(), f"{model}_{old}".lower())
        return text[: -len(old)] + new if is_named else text

    _revise(label, lambda other: columns if other.lower() == model else {})


def _revise(label: Callable[[str], str], columns_of: Callable[[str], Mapping[str, str]]) -> None:
    merges = db.rows_of(Merge).filter(snapshot__isnull=False)
    for pk, snapshot in merges.values_list("pk", "snapshot").iterator(100):
        steps = [
            _renamed(s, columns_of(s["model"])) | {"model": label(s["model"])} for s in snapshot["steps"]
        ]
        pointing = {label(relation): rows for relation, rows in snapshot["pointing"].items()}
        if (revised := snapshot | {"steps": steps, "pointing": pointing}) != snapshot:
            merges.filter(pk=pk).update(snapshot=revised)


def _renamed(step: Step, columns: Mapping[str, str]) -> Step:
    row = partial(_row, columns)
    if step["do"] == "delete":
        return step | {"rows": list(map(row, step["rows"]))}
    if step["do"] == "set":
        return step | {"old": row(step["old"]), "new": row(step["new"])}
    return step | {"column": columns.get(step["column"], step["column"]), "only": row(step["only"])}


def _row(columns: Mapping[str, str], row: dict[str, Any]) -> dict[str, Any]:
    return {columns.get(column, column): text for column, text in row.items()}
