"""The form of the Columns step: what each column is, and the options in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from django import forms
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from importer import references
from importer.admin import access, choices, pages
from importer.compat.hooks import Hooks
from importer.fields import Link
from importer.models import Run
from importer.options import Options
from importer.ranking import find_column
from importer.reading import ReadOptions
from importer.runs import mappings
from importer.runs.drafts import SHAPING
from importer.schema import Relation, Schema
from linking import db
from linking.admin import Viewer
from linking.admin.records import field_label
from linking.errors import Refused
from linking.messages import all_of, message_of, msg, one_of

MOST_COLUMNS = 500  # Django refuses a form of more than 1,000 fields
MOST_CONSTANTS = 200
UNUSED_OPTIONS = {
    **dict.fromkeys(("XLSX", "XLS", "ODS"), ("delimiter", "quotes", "encoding")),
    **dict.fromkeys(("CSV", "TSV"), ("sheet",)),
}


def _select(label: Any, offered: dict[str, Any], **more: Any) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=offered, required="" not in offered, **more)


class ColumnsForm(forms.Form):
    """``chosen`` has a field, or "", for each cell of the header. When valid, it has the new ``options``."""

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
    atomic = forms.BooleanField(label=_("Store nothing unless every row can be stored"), required=False)
    round = forms.BooleanField(label=pages.LABELS["round"], required=False)
    skip_last = forms.IntegerField(
        label=pages.LABELS["skip_last"], required=False, min_value=0, max_value=1000
    )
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

    def __init__(
        self, viewer: Viewer, run: Run, schema: Schema, sample: dict[str, Any], chosen: Sequence[str]
    ) -> None:
        self.run, self.schema, self.sample, self.chosen = run, schema, sample, list(chosen)
        self.header, self.options = sample["header"], Options.load(run.options, run.scope)
        data = viewer.request.POST if viewer.request.method == "POST" else None
        super().__init__(data, initial=_initial(self.options))
        self.labels, self.reference = choices.target_labels(schema), references.position(self.header)
        listed = (at for at, field in enumerate(chosen) if field or at < MOST_COLUMNS)
        self.shown = [at for at in listed if at != self.reference]
        targets, names = (
            {"": msg("Do not import"), **self.labels},
            choices.column_names(self.header[at] for at in self.shown),
        )
        for at in self.shown:
            self.fields[f"column_{at}"] = _select(self.name_of(at), targets, initial=chosen[at])
        for name, offered in choices.READING.items():
            self.fields[name] = _select(pages.LABELS[name], choices.AUTOMATIC | offered)
        if sheets := sample.get("sheets") or run.error_message.params.get("names"):
            offered = {name: name for name in (*sheets, self.options.reading.sheet) if name}
            self.fields["sheet"] = _select(pages.LABELS["sheet"], choices.AUTOMATIC | offered)
        self.links = {f"missing_{name}": r for name, r in schema.links.items() if not r.custom}
        for name, relation in self.links.items():
            self.fields[name] = self._missing(viewer, relation)
        self.fields["on_duplicate"] = _select(msg("If several rows are one record"), choices.policies(names))
        self.fields["sort"] = _select(msg("First and last go by"), choices.orders(names))
        own = [*schema.columns, *schema.relations][: choices.MOST_POLICIES]
        self.policies, offered = {f"policy_{name}": name for name in own}, choices.field_policies(names)
        for name, field in self.policies.items():
            policy = str(self.options.policies.by_field.get(field, ""))
            self.fields[name] = _select(field_label(schema.model, field), offered, initial=policy)
        settable = [column for column in schema.targets if not (schema.feed and column == schema.feed.id)]
        self.constants = {f"set_{n}": column for n, column in enumerate(settable[:MOST_CONSTANTS])}
        for name, column in self.constants.items():
            initial = self.options.set.get(column)
            self.fields[name] = forms.CharField(label=self.labels[column], required=False, initial=initial)
        self.feed = _feed_fields(schema, names) if access.may_use_feeds(viewer, schema.model) else {}
        self.fields |= self.feed

    def name_of(self, at: int) -> str:
        return Truncator(self.header[at].strip()).chars(80) or msg("Column %(number)s", number=at + 1)

    def _missing(self, viewer: Viewer, relation: Relation) -> forms.ChoiceField:
        offered, level = dict(choices.MISSING), relation.level
        if not (isinstance(relation.declared, Link) and viewer.may("add", level.entity.model)):
            del offered["create"]
        if relation.level in self.schema.level.key_levels:
            del offered["blank"]
        noun = level.entity.model._meta.verbose_name if level.many else relation.field.verbose_name
        label: str = msg("If the %(noun)s is not found", noun=noun)
        if above := level.path.rpartition(".")[0]:
            label = f"{pages.path_label(self.schema.model, above)}: {label[0].lower()}{label[1:]}"
        choice = self.options.missing.get(level.path, relation.link.missing)
        return _select(label, offered, initial=choice if choice in offered else "hold")

    def columns(self) -> list[tuple[forms.BoundField, list[str]]]:
        """Each listed column's field, with its sample values."""
        return [(self[f"column_{at}"], self.sample["values"][at]) for at in self.shown]

    def unlisted(self) -> int:
        return len(self.header) - len(self.shown) - (self.reference is not None)

    def main_options(self) -> list[forms.BoundField]:
        first = ("on_existing", "on_new", "on_duplicate", "sort", "sources")
        return [self[name] for name in (*first, *self.links, "blank", "empty", "atomic")]

    def sections(self) -> Iterator[dict[str, Any]]:
        """The options that are folded away unless one of them is set."""
        unused = UNUSED_OPTIONS.get(self.sample["how"].get("format", ""), ())
        reading = ["date_order", "century", "decimal", "round", "duration", "phone_region", "skip_last"]
        reading += [name for name in SHAPING if name not in unused or self[name].value()]
        feed = msg("Another system sends this file again and again")
        if self.schema.feed:
            feed = msg("This file belongs to the feed “%(name)s”", name=self.schema.feed.name)
        for name, title, names, is_open in (
            ("policies", msg("If rows of one record disagree on a field"), self.policies, False),
            ("constants", msg("Give every row the same value"), self.constants, False),
            ("feed", feed, self.feed, self.schema.feed),
            (
                "reading",
                msg("How to read the file: dates, numbers, sheet and more"),
                reading,
                not self.header,
            ),
        ):
            if fields := [self[one] for one in names]:
                is_set = any(field.value() or field.errors for field in fields)
                yield {"name": name, "title": title, "fields": fields, "is_open": is_open or is_set}

    def lacks_required(self) -> list[str]:
        """The fields that a new record needs, and that no column fills. It is allowed, but seldom meant."""
        return [field_label(self.schema.model, n) for n in self.schema.level.required if not self._fills(n)]

    def lacks_key(self) -> str:
        """The keys in words, if nothing would match a row with a record."""
        schema, ways = self.schema, [parts for key in self.schema.level.keys for parts in key.alternatives]
        has_id = self.reference is not None or self.options.id or (schema.feed and schema.feed.id)
        if has_id or not ways or any(all(map(self._fills, parts)) for parts in ways):
            return ""
        return str(
            one_of(dict.fromkeys(all_of(field_label(schema.model, n) for n in parts) for parts in ways))
        )

    def _fills(self, name: str) -> bool:
        relation = self.schema.relations.get(name)
        columns = {c for _, c in relation.link.leaves()} if relation else {self.schema.column_of(name)}
        return not columns.isdisjoint((*self.chosen, *self.options.set))

    @property
    def reads_again(self) -> bool:
        """Whether the columns on the page may no longer be the file's."""
        return not self.header or "read_again" in self.data or bool(set(SHAPING) & set(self.changed_data))

    def clean(self) -> None:
        if self.errors:
            return
        for at in self.shown:
            self.chosen[at] = self.cleaned_data[f"column_{at}"]
        for name, fault in [*(() if self.reads_again else self._column_faults()), *self._option_faults()]:
            self.add_error(name, fault)
        try:
            self.options = self.options if self.errors else self._options(self.cleaned_data)
        except Refused as error:
            self.add_error(None, pages.for_page(message_of(error)))

    def _column_faults(self) -> Iterator[tuple[str | None, str]]:
        hooks = Hooks(self.schema.resource, self.schema, {})
        if not (any(self.chosen) or hooks.edits_rows or hooks.has("before_import")):
            yield None, msg("Choose a field for at least one column.")
        for at, field in enumerate(self.chosen):
            if field and (first := self.chosen.index(field)) != at:
                names = {"name": self.name_of(first), "field": self.labels[field]}
                yield (
                    f"column_{at}",
                    msg("“%(name)s” fills %(field)s already. Choose one of the two.", **names),
                )
        for name, column in self.constants.items():
            if self.cleaned_data[name] and (fault := self._constant_fault(column)):
                yield name, fault

    def _constant_fault(self, column: str) -> str:
        """A constant takes the place of the file's column of that name, whatever that is imported as."""
        for at, cell in enumerate(self.header):
            if find_column(column, [cell]) == 0 and self.chosen[at] not in ("", column):
                return msg("Rename the file's column “%(name)s” to use this.", name=self.name_of(at))
        if column not in self.chosen:
            return ""
        filler = self.name_of(self.chosen.index(column))
        return msg("“%(filler)s” fills this already. Choose “Do not import” for that column.", filler=filler)

    def _option_faults(self) -> Iterator[tuple[str | None, str]]:
        given, names = self.cleaned_data, dict(zip(self.chosen, map(str.strip, self.header), strict=True))
        if given["on_duplicate"].startswith("priority:") and not _words(given["sources"]):
            yield "sources", msg("List at least one source.")
        if given["on_existing"] == "create" and given["on_new"] != "create":
            yield None, msg("To add a second record anyway, new records have to be created.")
        if "feed" not in self.feed:
            return
        if not given["feed"] and (given["id"] or given["snapshot"]):
            yield "feed", msg("Name the system that the file comes from.")
        elif given["feed"] and _is_declared_elsewhere(self.run, given["feed"]):
            yield "feed", msg("Another kind of file has a feed of this name. Choose another name.")
        elif given["feed"] and not (given["id"] or self.schema.level.keys):
            yield "id", msg("These records have no key, so choose the column with their ids.")
        elif given["id"] and names.get(given["id"], given["id"]) != given["id"]:
            yield "id", msg("Another column is imported under this name. Rename this one in the file.")

    def _options(self, given: dict[str, Any]) -> Options:
        constants = {column: given[name] for name, column in self.constants.items() if given[name]}
        chosen = list(self.chosen)
        for column in constants:
            if (at := find_column(column, self.header)) is not None:
                chosen[at] = column
        by_field = {field: given[name] for name, field in self.policies.items() if given[name]}
        policy = given["on_duplicate"]
        if policy.startswith("priority:"):
            policy += "=" + ",".join(_words(given["sources"]))
        is_sorted = given["sort"] and not {"first", "last"}.isdisjoint([policy, *by_field.values()])
        reading = {name: given[name] or None for name in pages.READING} | {"header_row": given["header_row"]}
        return replace(
            self.options,
            **{name: given[name] for name in ("on_existing", "on_new", "blank", "atomic")},
            on_duplicate=[policy, *(f"{field}={its}" for field, its in by_field.items())],
            sort=[given["sort"]] if is_sorted else [],
            empty=_words(given["empty"]),
            missing={relation.level.path: given[name] for name, relation in self.links.items()},
            map=mappings.as_map(self.header, chosen, self.schema.targets),
            set=constants,
            feed=given.get("feed") or None,
            id=given.get("id") or None,
            snapshot=given.get("snapshot", False),
            phone_region=given["phone_region"].upper() or None,
            reading=ReadOptions(**reading),
        )


def _initial(options: Options) -> dict[str, Any]:
    same = ("on_existing", "on_new", "blank", "atomic", "phone_region", "feed", "id", "snapshot")
    policy = options.policies.default
    return {
        **{name: getattr(options, name) for name in same},
        **asdict(options.reading),
        "on_duplicate": f"{policy.name}:{policy.column}" if policy.column else policy.name,
        "sources": ", ".join(policy.sources),
        "sort": next(iter(options.sort), ""),
        "empty": ", ".join(options.empty),
    }


def _feed_fields(schema: Schema, names: list[str]) -> dict[str, forms.Field]:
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
        {"": msg("No column"), **{column: column for column in names}},
        help_text=msg("A row with a known id updates its record, even if its name or e-mail has changed."),
    )
    return {"feed": name, "id": ids, "snapshot": snapshot}


def _is_declared_elsewhere(run: Run, feed: str) -> bool:
    """A feed that is only named has no ranks, so it must not stand in for one that has."""
    runs = db.rows_of(Run).filter(entity=run.entity, scope=run.scope, options__contains={"feed": None})
    return runs.filter(feed=feed).exclude(resource=run.resource).exists()


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
