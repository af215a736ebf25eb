"""The forms of the upload, and of its columns and options in plain words."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from django import forms
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from importer import references
from importer.admin import choices, pages, visible
from importer.compat.hooks import Hooks
from importer.fields import Link
from importer.options import Options
from importer.ranking import find_column
from importer.reading import ReadOptions
from importer.runs import mappings
from importer.runs.drafts import SHAPING
from importer.schema import Relation, Schema
from linking.admin import Viewer
from linking.errors import Refused
from linking.messages import message_of, msg

MOST_COLUMNS = 500  # Django refuses a form of more than 1,000 fields
MOST_CONSTANTS = 200


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    """Cleans to a list of at least one file."""

    widget = FilesInput

    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        clean_one = super().clean
        return [clean_one(one) for one in data or [None]]


class UploadForm(forms.Form):
    file = FilesField(
        label=_("File"),
        help_text=_(
            "CSV, a spreadsheet or JSON, just as it is. Several files with the same columns are imported as "
            "one. You get a preview before anything is stored."
        ),
    )

    def __init__(self, *args: Any, schemas: Sequence[Schema], scope_field: forms.Field | None) -> None:
        super().__init__(*args)
        if len(schemas) > 1:
            kinds = [(n, schema.resource.get_display_name()) for n, schema in enumerate(schemas)]
            self.fields["resource"] = forms.TypedChoiceField(
                label=msg("Kind of file"), choices=kinds, coerce=int
            )
        if scope_field:
            self.fields["scope"] = scope_field


def _select(label: Any, offered: dict[str, Any], **more: Any) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=offered, required="" not in offered, **more)


class ColumnsForm(forms.Form):
    """``chosen`` has a field, or "", for each cell of ``header``. When valid, it has the new ``options``."""

    on_existing = _select(_("If a record exists already"), choices.ON_EXISTING)
    on_new = _select(_("If a record is new"), choices.ON_NEW)
    sources = forms.CharField(
        label=_("Sources, best first"),
        required=False,
        help_text=_("The values of that column, separated by commas, such as: sales, website"),
    )
    blank = _select(_("If a cell is blank"), choices.BLANK)
    empty = forms.CharField(
        label=_("Words that mean blank"),
        required=False,
        help_text=_("Separated by commas, such as: N/A, unknown"),
    )
    atomic = forms.BooleanField(
        label=_("Store nothing unless every row can be stored"),
        required=False,
    )

    date_order = _select(pages.LABELS["date_order"], choices.AUTOMATIC | choices.READING["date_order"])
    decimal = _select(pages.LABELS["decimal"], choices.AUTOMATIC | choices.READING["decimal"])
    century = _select(pages.LABELS["century"], choices.AUTOMATIC | choices.READING["century"])
    duration = _select(pages.LABELS["duration"], choices.AUTOMATIC | choices.READING["duration"])
    round = forms.BooleanField(label=pages.LABELS["round"], required=False)
    skip_last = forms.IntegerField(
        label=pages.LABELS["skip_last"], required=False, min_value=0, max_value=1000
    )
    quotes = _select(pages.LABELS["quotes"], choices.AUTOMATIC | choices.READING["quotes"])
    phone_region = forms.RegexField(
        r"^[A-Za-z]{2}\Z",
        label=pages.LABELS["phone_region"],
        required=False,
        strip=True,
        help_text=_("A country's two letters, such as GB. It helps to compare numbers with no country code."),
        error_messages={"invalid": _("Enter two letters, such as GB.")},
    )
    sheet = forms.CharField(label=pages.LABELS["sheet"], required=False, help_text=_("Its name or number."))
    header_row = forms.IntegerField(
        label=pages.LABELS["header_row"],
        required=False,
        min_value=0,
        max_value=10**6,
        help_text=_("The number of the row that names the columns, or 0 if there is none."),
    )
    delimiter = _select(pages.LABELS["delimiter"], choices.AUTOMATIC | choices.READING["delimiter"])
    encoding = _select(pages.LABELS["encoding"], choices.AUTOMATIC | choices.READING["encoding"])

    def __init__(
        self,
        data: Any,
        viewer: Viewer,
        schema: Schema,
        options: Options,
        header: Sequence[str],
        chosen: Sequence[str],
        declared_feeds: Collection[str] = (),
    ) -> None:
        """``declared_feeds`` are the names that other resources' feeds have taken."""
        super().__init__(data, initial=_initial(options), label_suffix=None)
        self.schema, self.options, self.header, self.chosen = schema, options, header, list(chosen)
        self.labels = choices.target_labels(schema)
        self.reference = references.position(header)
        listed = (at for at, field in enumerate(chosen) if field or at < MOST_COLUMNS)
        self.shown = [at for at in listed if at != self.reference]
        for at in self.shown:
            targets = {"": msg("Do not import"), **self.labels}
            self.fields[f"column_{at}"] = _select(self.name_of(at), targets, initial=chosen[at])
        self.links = {f"missing_{name}": r for name, r in schema.links.items() if not r.custom}
        for name, relation in self.links.items():
            self.fields[name] = self._missing(viewer, relation)
        names = [header[at] for at in self.shown]
        self.fields["on_duplicate"] = _select(msg("If several rows are one record"), choices.policies(names))
        self.fields["sort"] = _select(msg("First and last go by"), choices.orders(names))
        own = [*schema.columns, *schema.relations][: choices.MOST_POLICIES]
        self.policies = {f"policy_{name}": name for name in own}
        for name, field in self.policies.items():
            policy = str(options.policies.by_field.get(field, ""))
            self.fields[name] = _select(
                pages.field_label(schema.model, field), choices.field_policies(names), initial=policy
            )
        self.constants = {f"set_{n}": column for n, column in enumerate(_settable(schema)[:MOST_CONSTANTS])}
        for name, column in self.constants.items():
            initial = options.set.get(column)
            self.fields[name] = forms.CharField(label=self.labels[column], required=False, initial=initial)
        self.declared_feeds = declared_feeds
        self.feed = _feed_fields(schema, names) if visible.has_whole_feeds(viewer, schema.model) else {}
        self.fields |= self.feed

    def offer_sheets(self, names: Sequence[str]) -> None:
        """A list in place of the text field, if the workbook's sheets are known."""
        if names:
            listed = {name: name for name in (*names, self.options.reading.sheet) if name}
            self.fields["sheet"] = _select(pages.LABELS["sheet"], choices.AUTOMATIC | listed)

    def name_of(self, at: int) -> str:
        return Truncator(self.header[at].strip()).chars(80) or msg("Column %(number)s", number=at + 1)

    def _missing(self, viewer: Viewer, relation: Relation) -> forms.ChoiceField:
        offered = dict(choices.MISSING)
        if not (isinstance(relation.declared, Link) and viewer.may("add", relation.entity.model)):
            del offered["create"]
        if relation.level in self.schema.level.key_levels:
            del offered["blank"]
        choice = self.options.missing.get(relation.level.path, relation.link.missing)
        noun = (
            relation.entity.model._meta.verbose_name if relation.level.many else relation.field.verbose_name
        )
        above, _, _ = relation.level.path.rpartition(".")
        label = msg("If the %(noun)s is not found", noun=noun)
        return _select(
            f"{pages.path_label(self.schema.model, above)}: {label[0].lower()}{label[1:]}"
            if above
            else label,
            offered,
            initial=choice if choice in offered else "hold",
        )

    @property
    def reads_again(self) -> bool:
        """Whether the columns on the page may no longer be the file's."""
        return not self.header or "read_again" in self.data or bool(set(SHAPING) & set(self.changed_data))

    def clean(self) -> None:
        if self.errors:
            return
        for at in self.shown:
            self.chosen[at] = self.cleaned_data[f"column_{at}"]
        faults = [] if self.reads_again else [*self._faults(), *self._constant_faults()]
        for name, fault in (*faults, *self._feed_faults()):
            self.add_error(name, fault)
        if self.errors:
            return
        if _needs_sources(self.cleaned_data) and not _words(self.cleaned_data["sources"]):
            self.add_error("sources", msg("List at least one source."))
            return
        try:
            self.options = self._options(self.cleaned_data)
        except Refused as error:
            self.add_error(None, pages.plain(message_of(error)))

    def _faults(self) -> Iterator[tuple[str | None, str]]:
        hooks = Hooks(self.schema.resource, self.schema, {})
        if not (any(self.chosen) or hooks.edits_rows or hooks.has("before_import")):
            yield None, msg("Choose a field for at least one column.")
        for at, field in enumerate(self.chosen):
            if field and (first := self.chosen.index(field)) != at:
                yield (
                    f"column_{at}",
                    msg(
                        "“%(name)s” fills %(field)s already. Choose one of the two.",
                        name=self.name_of(first),
                        field=self.labels[field],
                    ),
                )

    def _given_constants(self) -> dict[str, str]:
        return {column: text for name, column in self.constants.items() if (text := self.cleaned_data[name])}

    def _constant_faults(self) -> Iterator[tuple[str, str]]:
        """A constant takes the place of the file's column of that name, whatever that is imported as."""
        for name, column in self.constants.items():
            if self.cleaned_data[name]:
                namesakes = (at for at, cell in enumerate(self.header) if find_column(column, [cell]) == 0)
                if others := [at for at in namesakes if self.chosen[at] not in ("", column)]:
                    yield (
                        name,
                        msg("Rename the file's column “%(name)s” to use this.", name=self.name_of(others[0])),
                    )
                elif column in self.chosen:
                    filler = self.name_of(self.chosen.index(column))
                    yield (
                        name,
                        msg(
                            "“%(filler)s” fills this already. Choose “Do not import” for that column.",
                            filler=filler,
                        ),
                    )

    def _feed_faults(self) -> Iterator[tuple[str, str]]:
        given, names = self.cleaned_data, dict(zip(self.chosen, map(str.strip, self.header), strict=True))
        if "feed" not in self.feed:
            return
        if not given["feed"] and (given["id"] or given["snapshot"]):
            yield "feed", msg("Name the system that the file comes from.")
        elif given["feed"] in self.declared_feeds:
            yield "feed", msg("Another kind of file has a feed of this name. Choose another name.")
        elif given["feed"] and not (given["id"] or self.schema.level.keys):
            yield "id", msg("These records have no key, so choose the column with their ids.")
        elif given["id"] and names.get(given["id"], given["id"]) != given["id"]:
            yield "id", msg("Another column is imported under this name. Rename this one in the file.")

    def _map(self, constants: Collection[str]) -> dict[str, str]:
        chosen = list(self.chosen)
        for column in constants:
            if (at := find_column(column, self.header)) is not None:
                chosen[at] = column
        return mappings.as_map(self.header, chosen, self.schema.targets)

    def _options(self, given: dict[str, Any]) -> Options:
        if given["on_existing"] == "create" and given["on_new"] != "create":
            raise Refused(msg("To add a second record anyway, new records have to be created."))
        constants = self._given_constants()
        by_field = {field: given[name] for name, field in self.policies.items() if given[name]}
        reading = {name: given[name] or None for name in pages.READING} | {"header_row": given["header_row"]}
        return replace(
            self.options,
            **{name: given[name] for name in ("on_existing", "on_new", "blank", "atomic")}
            | _repeat_options(given, by_field),
            empty=_words(given["empty"]),
            missing={relation.level.path: given[name] for name, relation in self.links.items()},
            map=self._map(constants),
            set=constants,
            feed=given.get("feed") or None,
            id=given.get("id") or None,
            snapshot=given.get("snapshot", False),
            phone_region=given["phone_region"].upper() or None,
            reading=ReadOptions(**reading),
        )


def _initial(options: Options) -> dict[str, Any]:
    names = ("on_existing", "on_new", "blank", "atomic", "phone_region", "feed", "id", "snapshot")
    same = {name: getattr(options, name) for name in names}
    return same | asdict(options.reading) | _repeat_initial(options) | {"empty": ", ".join(options.empty)}


def _settable(schema: Schema) -> list[str]:
    return [column for column in schema.targets if not (schema.feed and column == schema.feed.id)]


def _feed_fields(schema: Schema, header: Iterable[str]) -> dict[str, forms.Field]:
    """A resource that declares its feed leaves only the question whether the file is complete."""
    snapshot = forms.BooleanField(
        label=msg("The file is complete"),
        required=False,
        help_text=msg(
            "The records that this feed gave before, and that the file lacks, are retired. %(retiring)s The "
            "preview lists them.",
            retiring=pages.retiring(schema.model, schema.feed),
        ),
    )
    if schema.feed:
        return {"snapshot": snapshot}
    name = forms.CharField(
        label=msg("The system that sent the file"),
        required=False,
        max_length=choices.LONGEST_NAME,
        help_text=msg("A name of your choice, such as payroll. Give the same one each time."),
    )
    ids = _select(
        msg("The column with its ids"),
        {"": msg("No column"), **{column: column for column in choices.column_names(header)}},
        help_text=msg("A row with a known id updates its record, even if its name or e-mail has changed."),
    )
    return {"feed": name, "id": ids, "snapshot": snapshot}


def _repeat_options(given: dict[str, Any], by_field: dict[str, str]) -> dict[str, Any]:
    """``sort`` and ``sources`` count only with the policies that use them."""
    policy = given["on_duplicate"]
    if _needs_sources(given):
        policy += "=" + ",".join(_words(given["sources"]))
    is_sorted = given["sort"] and not {"first", "last"}.isdisjoint([policy, *by_field.values()])
    policies = [policy, *(f"{field}={its}" for field, its in by_field.items())]
    return {"on_duplicate": policies, "sort": [given["sort"]] if is_sorted else []}


def _needs_sources(given: dict[str, Any]) -> bool:
    return bool(given["on_duplicate"].startswith("priority:"))


def _repeat_initial(options: Options) -> dict[str, str]:
    policy = options.policies.default
    return {
        "on_duplicate": f"{policy.name}:{policy.column}" if policy.column else policy.name,
        "sources": ", ".join(policy.sources),
        "sort": next(iter(options.sort), ""),
    }


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
