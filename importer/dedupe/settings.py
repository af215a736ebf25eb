"""The settings of a job, and the file that lets it be repeated."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from importer.reading import ReadOptions
from importer.writing import PathLike
from linking.errors import Refused

FORMAT = 1
_LARGEST = 1 << 20
_TYPES: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("flag", "raw", "round"), (bool, "true or false")),
    **dict.fromkeys(("header_row", "skip_last"), (int, "a number")),
}


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions):
    """Each is the command's option of the same name. None of them is about one input's rows."""

    key: tuple[str, ...] = ()
    rules: tuple[str, ...] = ("text",)
    normalise: tuple[str, ...] = ()
    on_duplicate: tuple[str, ...] = ()
    sort: tuple[str, ...] = ()
    empty: tuple[str, ...] = ()
    flag: bool = False
    raw: bool = False
    phone_region: str | None = None

    def with_options(self, options: Mapping[str, Any]) -> "Settings":
        """These settings, with every option that is not ``None`` in place of its setting."""
        return replace(self, **{name: _checked(name, v) for name, v in options.items() if v is not None})

    def as_text(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def load(cls, path: PathLike) -> "Settings":
        """Read what ``as_text`` wrote. A setting that is left out has its default."""
        try:
            return cls().with_options(_stored(Path(path)))
        except OSError as error:
            raise Refused(f"Cannot read {path}: {error.strerror or error}.") from error
        except Refused as error:
            raise Refused(f"{path}: {error}") from error


def _stored(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(_LARGEST)
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Refused(f"This is no settings file, since it is not JSON: {error}.") from error
    if not isinstance(stored, dict) or "format" not in stored:
        raise Refused("This is no settings file. Give the settings.json that --reports wrote.")
    if (found := stored.pop("format")) != FORMAT:
        raise Refused(f"These settings have format {found!r}, and this version reads format {FORMAT}.")
    return stored


def _checked(name: str, value: Any) -> Any:
    defaults = asdict(Settings())
    if name not in defaults:
        raise Refused(f"There is no setting {name!r}. Choose from: {', '.join(sorted(defaults))}.")
    if isinstance(defaults[name], tuple):
        items = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(isinstance(item, str) for item in items):
            raise Refused(f"The setting {name} takes text or a list of texts, not {value!r}.")
        return items
    kind, words = _TYPES.get(name, (str, "text"))
    if type(value) is not kind:
        raise Refused(f"The setting {name} takes {words}, not {value!r}.")
    return value
