"""Which row or merge gave each field of a record its present value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any, Literal

from django.db import models

from importer.models import Source
from linking import aliases, db
from linking.entities import Entity, entity_or_plain
from linking.history import is_merge, journal
from linking.history.journal import Kind
from linking.messages import msg
from linking.models import Merge, MergePart
from linking.relations import kindred
from linking.values import AnyField, is_blank, load, load_or


@dataclass(frozen=True)
class FieldOrigin:
    """Where a value came from. A to-many field has one for each related record.

    With ``kind`` ``merge``, ``record`` is the loser that gave the value, and the run, file and row are
    those that gave it to the loser, if known. With ``edited``, the run or the merge is the last to
    have set another value.
    """

    field: str
    value: Any
    kind: Literal["import", "merge", "edited", "unknown"] = "unknown"
    run: int | None = None
    file: str = ""
    row: int | None = None
    link: str = ""  # the row only referred to the record, through this link
    merge: int | None = None
    record: Any = None
    at: datetime | None = None
    by: str = ""

    def __str__(self) -> str:
        row: str = msg("run %(run)s, %(file)s, row %(row)s", run=self.run, file=self.file, row=self.row)
        if self.row is None:
            row = msg("run %(run)s, as its file no longer had the record", run=self.run)
        elif self.link:
            row += " " + msg("(link %(link)s)", link=self.link)
        if self.kind == "merge":
            merge = msg("merge %(merge)s, from record %(record)s", merge=self.merge, record=self.record)
            return f"{merge}: {row}" if self.run else merge
        if self.kind == "edited" and self.merge:
            return msg("edited since merge %(merge)s", merge=self.merge)
        return {"import": row, "edited": msg("edited since %(row)s", row=row)}.get(self.kind, msg("unknown"))


def provenance(model: type[models.Model], pk: Any) -> list[FieldOrigin]:
    """The origin of each field that has a value, or that an import or a merge has set::

    for origin in provenance(Contact, 7):
        print(origin.field, origin.value, origin)  # city Oslo run 3, leads.csv, row 12
    """
    entity = entity_or_plain(model)
    pk = entity.parse_pk(pk)
    values, history = _read(entity, pk), _History(entity, str(pk))
    origins = [history.of_field(field, value) for field, value in values.items()]
    for field in entity.model._meta.many_to_many:
        members = db.rows_of(entity.model).filter(pk=pk).values_list(field.name, flat=True)
        origins += history.of_members(field, sorted(set(members) - {None}))
    return [origin for origin in origins if origin.kind != "unknown" or not is_blank(origin.value)]


def _read(entity: Entity, pk: Any) -> dict[AnyField, Any]:
    fields = [f for f in entity.model._meta.concrete_fields if not (f.generated or f.auto_created)]
    row = db.rows_of(entity.model).filter(pk=pk).values_list("pk", *(field.name for field in fields)).first()
    if row is None:
        raise aliases.absence(entity, pk)
    return dict(zip(fields, row[1:], strict=True))


class _History:
    """All that runs and merges did to a record and to those that were merged into it."""

    def __init__(self, entity: Entity, record: str) -> None:
        self.entity, self.record = entity, record
        kin = {one.label: one for one in map(entity_or_plain, kindred(entity.model))}
        family = {member for one in kin.values() for member in aliases.family(one, [record])}
        parts = db.rows_of(MergePart).filter(entity__in=kin, record__in=family)
        merges = db.rows_of(Merge).filter(entity__in=kin, pk__in=parts.values("merge"))
        self.merges = list(merges.order_by("-pk"))
        pages = reduce(or_, (journal.mentioning(one.model, family) for one in kin.values()))
        found = journal.standing(
            entity.model, pages.filter(kind__in=[Kind.CREATED, Kind.CHANGED, Kind.MOVED]), family
        )
        self.moves = [entry for entry in found if entry.kind == Kind.MOVED]
        standing = [entry for entry in found if entry.kind != Kind.MOVED]
        self.entries = [entry for entry in standing if entry.cause.startswith("run:")]
        self.merged = {entry.cause: entry for entry in standing if is_merge(entry.cause)}
        sources = db.rows_of(Source).filter(run__in=set(map(_run, self.entries)))
        named = sources.values_list("run", "position", "name", "run__started_by")
        self.sources = {(run, position): (name, by) for run, position, name, by in named}

    def of_field(self, field: AnyField, value: Any, record: str = "") -> FieldOrigin:
        record = record or self.record
        entry = next((e for e in reversed(self.entries) if _sets(e.change, record, field.name)), None)
        merge = next((m for m in self.merges if _changes(m, record, field.name)), None)
        if merge and (entry is None or merge.merged_at > entry.at):
            return self._of_merged_field(merge, field, value)
        if entry is None:
            return FieldOrigin(field.name, value)
        origin = self._from_row(field.name, value, entry)
        return origin if self._stands(field, value, entry) else replace(origin, kind="edited")

    def _of_merged_field(self, merge: Merge, field: AnyField, value: Any) -> FieldOrigin:
        donor = merge.sources[field.name]["records"][0]
        given, written = self.of_field(field, value, donor), self.merged.get(merge.cause)
        if not written or field.name not in written.change.after:
            stands = given.kind != "edited"  # pruned, so only the loser's own row could show an edit
        else:
            stands = self._stands(field, value, written)
        in_donor = given if given.kind != "edited" else FieldOrigin(field.name, value)
        origin = self._through(merge, donor, in_donor)
        return origin if stands else replace(origin, kind="edited")

    def of_members(self, field: Any, members: list[Any]) -> Iterator[FieldOrigin]:
        """The record's own rows count before those of the records that were merged into it."""
        name, entries = field.name, sorted(self.entries, key=lambda entry: entry.change.record == self.record)
        added = [(load(field.target_field, p), e) for e in entries for p in e.change.after.get(name, ())]
        now = aliases.targets_now(field, (pointer for pointer, _ in added))
        latest = {now.get(pointer): (pointer, entry) for pointer, entry in added}
        for member in members:
            if member not in latest:
                yield FieldOrigin(name, member)
                continue
            pointer, entry = latest[member]
            origin = self._from_row(name, member, entry, journal.member_name(name, pointer))
            merge = next((merge for merge in self.merges if entry.change.record in merge.losers), None)
            yield self._through(merge, entry.change.record, origin) if merge else origin

    def _stands(self, field: AnyField, value: Any, entry: journal.Entry) -> bool:
        """Whether the field has the entry's value. A link that has followed its target counts as the same."""
        name, written = field.name, entry.change.after[field.name]
        for move in (move for move in self.moves if move.page > entry.page and name in move.change.after):
            if (move.change.before or {})[name] == written:
                written = move.change.after[name]
        if journal.holds(field, value, written):
            return True
        return field.is_relation and value in aliases.targets_now(field, [load_or(field, written)]).values()

    def _from_row(self, name: str, value: Any, entry: journal.Entry, member: str = "") -> FieldOrigin:
        change, run = entry.change, _run(entry)
        position, row = change.donors.get(member) or change.donors.get(name, change.origin)
        file, by = self.sources.get((run, position), ("", ""))
        origin = FieldOrigin(name, value, "import", run, link=change.link, at=entry.at, by=by)
        return replace(origin, file=file, row=row) if row else origin

    def _through(self, merge: Merge, donor: str, origin: FieldOrigin) -> FieldOrigin:
        record, at, by = self.entity.to_pk(donor), merge.merged_at, merge.merged_by
        return replace(origin, kind="merge", merge=merge.pk, record=record, at=at, by=by)


def _run(entry: journal.Entry) -> int:
    return int(entry.cause.removeprefix("run:"))


def _sets(change: journal.Change, record: str, name: str) -> bool:
    """Whether the change set this field of the record. A new record's blank fields do not count."""
    is_set = change.record == record and name in change.after
    return is_set and not (change.before is None and is_blank(change.after[name]))


def _changes(merge: Merge, record: str, name: str) -> bool:
    """Whether the merge gave this field of the record a loser's value."""
    source = merge.sources.get(name)
    return bool(merge.survivor == record and source and source["changed"] and source["records"][0] != record)
