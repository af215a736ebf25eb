"""Exports that are safe to open in a spreadsheet, and that import again as they are."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

from django.conf import settings
from django.utils.translation import gettext
from import_export.formats.base_formats import TablibFormat
from tablib import Dataset

from importer.reading.cells import Verbatim, guard, may_need_guard
from importer.writing import write_xlsx
from linking.garbage import collecting_rarely

_ILLEGAL = re.compile("[\0-\b\v\f\x0e-\x1f]")


class Export(Dataset):  # type: ignore[misc]
    """Holds the values as they are stored. Each format protects them in its own way."""

    text_columns: Collection[str] = ()

    @collecting_rarely()
    def export(self, format: str, **kwargs: Any) -> Any:
        if format not in ("csv", "tsv", "xlsx"):
            return super().export(format, **kwargs)
        lines = self._package(dicts=False)
        if format != "xlsx":
            return _csv_text(lines, format, _kinds(self.headers or [], self.text_columns), **kwargs)
        file = io.BytesIO()
        write(file, format, self.headers or [], [lines[1 if self.headers else 0 :]])
        return file.getvalue()

    def get_csv(self, **kwargs: Any) -> Any:
        return self.export("csv", **kwargs)

    def get_tsv(self, **kwargs: Any) -> Any:
        return self.export("tsv", **kwargs)

    def get_xlsx(self, **kwargs: Any) -> Any:
        return self.export("xlsx", **kwargs)

    csv, tsv, xlsx = property(get_csv), property(get_tsv), property(get_xlsx)


def _escape_formulae(
    self: TablibFormat, dataset: Dataset, theirs: Any = TablibFormat._escape_formulae
) -> None:
    if not isinstance(dataset, Export):
        theirs(self, dataset)


# IMPORT_EXPORT_ESCAPE_FORMULAE_ON_EXPORT drops each leading "=" and turns None into "None", in time that
# grows with the square of the rows. An Export guards its own cells, and has no other way to opt out.
TablibFormat._escape_formulae = _escape_formulae


def write(
    file: IO[bytes],
    format: str,
    headers: Sequence[str],
    batches: Iterable[Sequence[Sequence[Any]]],
    text_columns: Collection[str] = (),
    encoding: str | None = None,
) -> None:
    """Write what ``Export.export`` gives for CSV, TSV, JSON or XLSX, with one batch of rows in memory."""
    encoding = encoding or "utf-8"
    if format == "xlsx":
        write_xlsx(file, headers, map(_without_controls, chain.from_iterable(batches)))
    elif format == "json":
        file.writelines(codecs.iterencode(_json_parts(headers, batches), encoding))
    else:
        kinds = _kinds(headers, text_columns)
        parts = (_csv_text(batch, format, kinds) for batch in chain([[headers]], batches))
        file.writelines(codecs.iterencode(parts, encoding))


def _json_parts(headers: Sequence[str], batches: Iterable[Sequence[Sequence[Any]]]) -> Iterator[str]:
    yield "["
    for at, batch in enumerate(batches):
        yield (", " if at else "") + Dataset(*batch, headers=headers).export("json")[1:-1]
    yield "]"


def _kinds(headers: Sequence[str], text_columns: Collection[str]) -> dict[int, type[str]]:
    """What ``guard`` is to be given, for the text columns by position."""
    return {at: Verbatim for at, name in enumerate(headers) if name in text_columns}


def _csv_text(rows: Iterable[Sequence[Any]], format: str, kinds: dict[int, type[str]], **dialect: Any) -> str:
    text = io.StringIO()
    writer = csv.writer(text, **{"delimiter": "\t" if format == "tsv" else ",", **dialect})
    writer.writerows(
        [
            value if type(value) is str and not may_need_guard(value) else _guarded(value, kinds.get(at, str))
            for at, value in enumerate(row)
        ]
        for row in rows
    )
    return text.getvalue()


def _guarded(value: Any, kind: type[str]) -> str:
    return "" if value is None else guard(kind(value), keep_digits=True)


def _without_controls(row: Sequence[Any]) -> Sequence[Any]:
    """For XLSX, as django-import-export has it."""
    if not _ILLEGAL.search("".join([value for value in row if isinstance(value, str)])):
        return row
    setting = "IMPORT_EXPORT_ESCAPE_ILLEGAL_CHARS_ON_EXPORT"
    if not getattr(settings, setting, False):
        text = gettext("A cell has a control character (%(error)s). Export CSV, or turn on %(setting)s.")
        raise ValueError(text % {"error": "IllegalCharacterError", "setting": setting})
    return [_ILLEGAL.sub("\ufffd", value) if isinstance(value, str) else value for value in row]
