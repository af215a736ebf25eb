"""Which row or merge gave each field of a record its present value."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any, Literal

from django.db import models
from django.db.models import Q

from importer import journal
from importer.models import JournalPage, Source
from importer.undo.report import kept_notes
from importer.undo.since import targets_now
from linking import aliases, db
from linking.entities import Entity, entity_or_plain
from linking.errors import Refused
from linking.models import Merge, MergePart
from linking.values import AnyField, is_blank, load

FAMILY = """
WITH RECURSIVE family (member) AS (
    SELECT %s::text COLLATE "C"
    UNION SELECT old FROM linking_mergedid JOIN family ON new = member WHERE entity = %s
) SELECT member FROM family
"""


@dataclass(frozen=True)
class FieldOrigin:
    """Where a value came from. A to-many field has one for each related record.

    With ``kind`` ``merge``, ``record`` is the loser that gave the value, and the run, file and row are
    those that gave it to the loser, if known. With ``edited``, they last set another value.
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
        row = f"run {self.run}, {self.file}, row {self.row}" + (f" (link {self.link})" if self.link else "")
        if self.kind == "merge":
            return f"merge {self.merge}, from record {self.record}" + (f": {row}" if self.run else "")
        return {"import": row, "edited": f"edited since {row}"}.get(self.kind, "unknown")


def provenance(model: type[models.Model], pk: Any) -> list[FieldOrigin]:
    """The origin of each field that has a value, or that an import or a merge has set::

    for origin in provenance(Contact, 7):
        print(origin.field, origin.value, origin)  # city Oslo run 3, leads.csv, row 12
    """
    entity = entity_or_plain(model)
    record = _record(entity, entity.parse_pk(pk))
    history = _History(entity, str(record["pk"]))
    origins = [history.of_field(f, record[f.name]) for f in _fields(entity)]
    for field in entity.model._meta.many_to_many:
        members = db.rows_of(entity.model).filter(pk=record["pk"]).values_list(field.name, flat=True)
        origins += history.of_members(field, sorted(set(members) - {None}))
    return [origin for origin in origins if origin.kind != "unknown" or not is_blank(origin.value)]


def _fields(entity: Entity) -> list[AnyField]:
    return [f for f in entity.model._meta.concrete_fields if not (f.generated or f.auto_created)]


def _record(entity: Entity, pk: Any) -> dict[str, Any]:
    record = db.rows_of(entity.model).filter(pk=pk).values("pk", *(f.name for f in _fields(entity))).first()
    if record is None:
        noun, survivor = entity.model._meta.verbose_name, aliases.survivors(entity, [pk]).get(pk)
        raise Refused(
            f"There is no {noun} {pk}."
            if survivor is None
            else f"The {noun} {pk} has been merged into {survivor}."
        )
    return dict(record)


class _History:
    """All that runs and merges did to a record and to those that were merged into it."""

    def __init__(self, entity: Entity, record: str) -> None:
        self.entity, self.record = entity, record
        family = [member for (member,) in db.execute(FAMILY, [record, entity.label])]
        parts = db.rows_of(MergePart).filter(entity=entity.label, record__in=family)
        merges = db.rows_of(Merge).filter(entity=entity.label, pk__in=parts.values("merge"))
        self.merges = list(merges.defer("snapshot").order_by("-pk"))
        self.entries: dict[str, list[journal.Entry]] = defaultdict(list)  # the latest first
        for entry in _standing_entries(entity, family):
            self.entries[entry.change.record].insert(0, entry)
        runs = {entry.run for entries in self.entries.values() for entry in entries}
        sources = (
            db.rows_of(Source).filter(run__in=runs).values_list("run", "position", "name", "run__started_by")
        )
        self.sources = {(run, position): (name, by) for run, position, name, by in sources}

    def of_field(self, field: AnyField, value: Any, record: str | None = None) -> FieldOrigin:
        record = record or self.record
        entry = next((e for e in self.entries[record] if _sets(e.change, field)), None)
        merge = next((m for m in self.merges if _changes(m, record, field.name)), None)
        if merge and (entry is None or merge.merged_at > entry.at):
            donor = merge.sources[field.name]["records"][0]
            return self._through(merge, donor, self.of_field(field, value, donor))
        if entry is None:
            return FieldOrigin(field.name, value)
        origin, written = self._from_row(field.name, value, entry), entry.change.after[field.name]
        if journal.holds(field, value, written):
            return origin
        target = load(field, written) if field.is_relation else None
        followed = (
            value is not None and targets_now(field, [target]).get(target) == value if target else False
        )
        return origin if followed else replace(origin, kind="edited")

    def of_members(self, field: Any, members: list[Any]) -> list[FieldOrigin]:
        added = [
            (load(field.target_field, pointer), entry)
            for entries in sorted(self.entries.values(), key=self._is_own)
            for entry in reversed(entries)
            for pointer in entry.change.after.get(field.name, ())
        ]
        now = targets_now(field, (pointer for pointer, _ in added))
        latest = {now.get(pointer): entry for pointer, entry in added}
        return [self._of_member(field.name, member, latest.get(member)) for member in members]

    def _is_own(self, entries: list[journal.Entry]) -> bool:
        return any(entry.change.record == self.record for entry in entries)

    def _of_member(self, name: str, member: Any, entry: journal.Entry | None) -> FieldOrigin:
        if entry is None:
            return FieldOrigin(name, member)
        origin, owner = self._from_row(name, member, entry), entry.change.record
        merge = next((merge for merge in self.merges if owner in merge.losers), None)
        return self._through(merge, owner, origin) if merge else origin

    def _from_row(self, name: str, value: Any, entry: journal.Entry) -> FieldOrigin:
        position, row = entry.change.donors.get(name, entry.change.origin)
        file, by = self.sources.get((entry.run, position), ("", ""))
        return FieldOrigin(name, value, "import", entry.run, file, row, entry.change.link, at=entry.at, by=by)

    def _through(self, merge: Merge, donor: str, origin: FieldOrigin) -> FieldOrigin:
        """A merge keeps no values once it is pruned, so only the loser's own row can show a later edit."""
        if origin.kind == "edited":
            return origin
        record = self.entity.to_pk(donor)
        return replace(
            origin, kind="merge", merge=merge.pk, record=record, at=merge.merged_at, by=merge.merged_by
        )


def _sets(change: journal.Change, field: AnyField) -> bool:
    """A new record's blank fields came from no row."""
    return field.name in change.after and not (change.before is None and is_blank(change.after[field.name]))


def _changes(merge: Merge, record: str, name: str) -> bool:
    source = merge.sources.get(name)
    return bool(merge.survivor == record and source and source["changed"] and source["records"][0] != record)


def _standing_entries(entity: Entity, records: Collection[str]) -> Iterator[journal.Entry]:
    """Oldest first. Of a run that was undone, only what the undo kept."""
    about = reduce(or_, (Q(records__contains=[record]) for record in records))
    pages = list(
        db.rows_of(JournalPage).filter(about, entity=entity.label).select_related("run").order_by("pk")
    )
    undone = {page.run_id for page in pages if page.run.undone_at}
    notes = kept_notes().filter(run__in=undone, data__model=entity.model._meta.label)
    kept = {
        (run, d["record"], d["field"])
        for run, d in notes.filter(
            reduce(or_, (Q(data__contains={"record": r}) for r in records))
        ).values_list("run", "data")
    }
    for entry in (entry for page in pages for entry in journal.entries_of(page)):
        change = entry.change
        if change.record not in records:
            continue
        if entry.run in undone and (entry.run, change.record, "") not in kept:
            after = {n: v for n, v in change.after.items() if (entry.run, change.record, n) in kept}
            entry = entry._replace(change=change._replace(after=after))
        yield entry
