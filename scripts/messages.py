"""Brings the translation catalogues up to date with the source, and compiles them: ``make messages``.

Django's ``makemessages`` would miss the texts of ``linking.messages``, and needs GNU gettext.
"""

import io
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog, mofile, pofile
from babel.messages.extract import extract
from django.utils.translation.template import templatize

ROOT = Path(__file__).resolve().parent.parent
APPS = ("linking", "importer", "importer/crm")  # a site without crm must not get its word for "parent"
KEYWORDS = {
    **dict.fromkeys(("_", "gettext", "gettext_lazy", "gettext_noop", "msg", "noop")),
    **dict.fromkeys(("ngettext", "ngettext_lazy", "nmsg"), (1, 2)),
    **dict.fromkeys(("pgettext", "pgettext_lazy"), ((1, "c"), 2)),
    **dict.fromkeys(("define", "fault"), (2,)),
}


def texts_in(path: Path) -> Iterator[tuple[str | tuple[str, ...], str | None]]:
    """Each marked text of a module or a template, with its context."""
    source = path.read_text()
    if path.suffix == ".html":  # this gives calls among filler, whose indentation means nothing
        source = "\n".join(map(str.strip, templatize(source).splitlines()))
    for _, text, _, context in extract("python", io.BytesIO(source.encode()), KEYWORDS):
        yield text, context


def sources(app: str) -> list[Path]:
    paths = (path for kind in ("py", "html") for path in (ROOT / app).rglob(f"*.{kind}"))
    return sorted(p for p in paths if not {"migrations", "crm"} & set(p.relative_to(ROOT / app).parts))


def templates() -> dict[str, Catalog]:
    """The texts of each app. One that ``linking`` has is left to it, since that is always installed."""
    found = {app: Catalog() for app in APPS}
    for app in APPS:
        for path in sources(app):
            for text, context in texts_in(path):
                shared = found["linking"].get(text, context) if app != "linking" else None
                if not (shared and shared.id == text):
                    found[app].add(text, context=context)
    return found


def catalogues(app: str) -> list[Path]:
    return sorted((ROOT / app / "locale").glob("*/LC_MESSAGES/django.po"))


def read(path: Path) -> Catalog:
    with path.open("rb") as file:
        return pofile.read_po(file, abort_invalid=True)


def compiled(catalogue: Catalog) -> bytes:
    mofile.write_mo(file := io.BytesIO(), catalogue)
    return file.getvalue()


def write(path: Path, catalogue: Catalog) -> None:
    """Sorted and without line numbers, so that only a changed text changes the file."""
    with path.open("wb") as file:
        pofile.write_po(file, catalogue, width=None, no_location=True, sort_output=True, ignore_obsolete=True)
    path.with_suffix(".mo").write_bytes(compiled(read(path)))


def main() -> None:
    for app, template in templates().items():
        for path in catalogues(app):
            catalogue = read(path)
            catalogue.update(template, no_fuzzy_matching=True, update_creation_date=False)
            write(path, catalogue)
            missing = sum(not (text.string and all(text.string)) for text in catalogue)
            print(f"{path.relative_to(ROOT)}: {len(catalogue)} texts, {missing} to translate")


if __name__ == "__main__":
    main()
