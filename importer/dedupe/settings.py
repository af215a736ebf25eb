"""The settings of a job, and the file that lets it be repeated."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from importer.reading import ReadOptions
from importer.writing import PathLike
from linking.errors import Refused
from linking.messages import joined, message_of, msg, noop, verbatim

FORMAT = 1
_LARGEST = 1 << 20
_TYPES: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("flag", "raw", "round"), (bool, noop("true or false"))),
    **dict.fromkeys(("header_row", "skip_last"), (int, noop("a number"))),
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
            raise Refused(
                msg("Cannot read %(path)s: %(cause)s.", path=path, cause=error.strerror or error)
            ) from error
        except Refused as error:
            raise Refused(joined(": ", [path, message_of(error)])) from error


def _stored(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(_LARGEST)
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Refused(
            msg("This is no settings file, since it is not JSON: %(error)s.", error=error)
        ) from error
    if not isinstance(stored, dict) or "format" not in stored:
        raise Refused(msg("This is no settings file. Give the settings.json that --reports wrote."))
    if (found := stored.pop("format")) != FORMAT:
        raise Refused(
            msg(
                "These settings have format %(found)s, and this version reads format %(format)s.",
                found=repr(found),
                format=FORMAT,
            )
        )
    return stored


def _checked(name: str, value: Any) -> Any:
    defaults = asdict(Settings())
    if name not in defaults:
        raise Refused(
            msg(
                "There is no setting %(name)s. Choose from: %(defaults)s.",
                name=repr(name),
                defaults=", ".join(sorted(defaults)),
            )
        )
    if isinstance(defaults[name], tuple):
        items = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(isinstance(item, str) for item in items):
            raise Refused(
                msg(
                    "The setting %(name)s takes text or a list of texts, not %(value)s.",
                    name=name,
                    value=repr(value),
                )
            )
        return items
    kind, words = _TYPES.get(name, (str, noop("text")))
    if type(value) is not kind:
        raise Refused(
            msg(
                "The setting %(name)s takes %(kind)s, not %(value)s.",
                name=name,
                kind=verbatim(words),
                value=repr(value),
            )
        )
    return value
