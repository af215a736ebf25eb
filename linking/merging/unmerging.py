"""Unmerge brings the losers back with their ids, fields and relations. Pruning makes a merge final."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Exists, Model, OuterRef
from django.utils import timezone

from linking import aliases, bindings, db, history, index, lock, review, signals
from linking.causes import number_of
from linking.entities import Entity, entity_or_plain, registry
from linking.errors import Refused
from linking.history import auditing, journal, loops
from linking.history.journal import Kind, record_of, row_id
from linking.history.reasons import FOLLOWS_LOSER, NEWCOMER, SET_SINCE, is_merge
from linking.history.rows import repoint
from linking.index.entries import refile_children
from linking.merging.plans import owner
from linking.merging.rewiring import is_automatic
from linking.messages import msg, noop
from linking.models import Alias, Merge, MergedId, MergePart
from linking.relations import Relation, lineage, pointing_at

RESTORING = (Kind.CHANGED, Kind.MOVED, Kind.DELETED, Kind.FOLDED)

Reasons = dict[tuple[str, str, str], str]
"""By model label, row and field, why that is listed. So nothing is listed twice."""


@dataclass(frozen=True)
class Kept:
    """Rows of a model that an unmerge left as they are, or could not bring back whole."""

    model: str
    rows: list[str]
    field: str
    reason: str


@dataclass
class Unmerged:
    """What an unmerge did. ``merges`` are the ids of those undone, the latest first.

    ``restored`` holds the losers' ids by model label, and ``models`` all that was written to.
    ``finished`` are the causes, such as ``run:7``, whose earlier undo or unmerge has got further.
    ``released`` is what became of the rows that only the merge had put in doubt.
    A dry run releases none, and counts their questions in ``would_settle``.
    ``needless`` are the ids of those that are about other records.
    """

    merges: list[int] = field(default_factory=list)
    restored: dict[str, list[Any]] = field(default_factory=dict)
    kept: list[Kept] = field(default_factory=list)
    models: set[type[Model]] = field(default_factory=set)
    finished: list[str] = field(default_factory=list)
    released: review.Released = field(default_factory=review.Released)
    would_settle: int = 0
    needless: list[int] = field(default_factory=list, compare=False)


def unmerge(merge: Merge | int, *, by: str = "", dry_run: bool = False, quietly: bool = False) -> Unmerged:
    """Undo a merge, after the later merges of the same records. All or nothing.

    What was edited since, or has come to point at the survivor, stays and is listed in ``kept``.
    A dry run does the same work and rolls it back. So may the caller, who then asks for it ``quietly``:
    an undo that this finishes sends no model signals, and releases no held rows.
    """
    number, quietly = merge.pk if isinstance(merge, Merge) else merge, quietly or dry_run

    def work() -> Unmerged:
        report, merges, listed = Unmerged(), _latest_first(number), Reasons()
        records = _by_entity(db.rows_of(MergePart).filter(merge__in=merges).values_list("entity", "record"))
        links = loops.own_links((entity.model, dict.fromkeys(ids, ())) for entity, ids in records.items())
        looping = loops.looping(links)
        settled = sum(_undo(each, by, report, listed, quietly=quietly) for each in merges)
        report.kept = _grouped(listed | _new_loops(links, looping, listed))
        if settled and not quietly:  # in one transaction, so that no row stays held if the process dies
            report.released = review.sweep_after(f"the unmerge of merge {number}")
        elif quietly and (settled or not all(map(is_merge, report.finished))):
            report.needless = review.needless()
            report.would_settle = settled + len(report.needless)
        transaction.set_rollback(dry_run, db.alias())
        return report

    with auditing.acting(by):
        report = lock.write(f"the unmerge of merge {number}", work)
    if not quietly and not all(map(is_merge, report.finished)):  # records have gone
        review.sweep_after(f"the unmerge of merge {number}")
    return report


def prune(before: datetime, dry_run: bool = False) -> int:
    """Drop older merges from the journal, and return how many. Their aliases and ids stay."""
    old = db.rows_of(Merge).filter(merged_at__lt=before, is_pruned=False)

    def work() -> int:
        history.prune([merge.cause for merge in old.only("pk")])
        return old.update(is_pruned=True)

    return old.count() if dry_run else lock.write("pruning merges", work)


def _latest_first(number: int) -> list[Merge]:
    merge = db.rows_of(Merge).filter(pk=number).first()
    if merge is None:
        raise Refused(msg("There is no merge %(merge)s.", merge=number))
    if merge.undone_at:
        raise Refused(msg("Merge %(number)s was undone already.", number=number))
    numbers, waiting = set(), {number}
    while waiting:
        numbers.add(earlier := waiting.pop())
        shared = MergePart.objects.filter(merge=earlier, entity=OuterRef("entity"), record=OuterRef("record"))
        later = db.rows_of(MergePart).filter(Exists(shared), merge__gt=earlier)
        waiting |= set(later.values_list("merge", flat=True)) - numbers
    return list(db.rows_of(Merge).filter(pk__in=numbers).order_by("-pk"))


def _undo(merge: Merge, by: str, report: Unmerged, listed: Reasons, *, quietly: bool) -> int:
    """Adds to ``report`` and ``listed``. Returns how many questions it has closed."""
    merged = _by_entity(merge.parts.values_list("entity", "record"))
    entity = _withdraw(merge, by)
    settled = _forget_meanwhile(merge, merged)
    newcomers = _newcomers(merge, entity)
    outcomes = history.revert(merge.cause, quietly=quietly)
    kept = outcomes.pop(merge.cause).kept
    essential = {model._meta.label for model in lineage(entity.model)}
    for one in kept:
        if one.model in essential and one.record in merge.losers and not one.field:
            text = noop("Merge %(merge)s cannot be undone because of the %(noun)s %(id)s: %(reason)s")
            noun = entity.model._meta.verbose_name
            raise Refused(msg(text, merge=merge.pk, noun=noun, id=one.record, reason=one.why))
    for related, records in merged.items():
        refile_children(related, records)
    _tell_feeds(merge, newcomers)
    if imported := _imported_since(merge, entity):
        bindings.unsay(entity, {merge.survivor: imported}, 0)
        named = {one.field for one in kept if one.model in essential and one.record == merge.survivor}
        kept += [
            history.Kept(entity.model._meta.label, merge.survivor, name, SET_SINCE(number=run))
            for name, run in imported.items()
            if name not in named
        ]
    report.merges.append(merge.pk)
    report.restored.setdefault(entity.model._meta.label, []).extend(map(entity.to_pk, merge.losers))
    kept.sort(key=lambda one: (one.model.lower() != entity.label, one.model, not one.field))
    reasons = Reasons()
    for one in (*kept, *_staying(merge, entity, newcomers)):
        reasons.setdefault((one.model, one.record, one.field), one.reason)
    listed |= reasons
    report.finished += [cause for cause in outcomes if cause not in report.finished]
    written = journal.models_of(journal.writes_of(merge.cause)).values()
    report.models |= {owner(model) for model in written if model and model is not MergedId}
    transaction.on_commit(partial(signals.unmerged.send, entity.model, merge=merge), db.alias())
    return settled


def _by_entity(records: Iterable[tuple[str, str]]) -> dict[Entity, list[str]]:
    found = defaultdict(list)
    for label, record in records:
        if label in registry:
            found[registry[label]].append(record)
    return found


def _forget_meanwhile(merge: Merge, merged: Mapping[Entity, list[str]]) -> int:
    """Drop the bindings, and close the questions, that may rest on the merge. Returns how many questions."""
    labels = [child.label for entity in merged for child in aliases.children(entity)]
    pages = journal.pages_of(merge.cause).filter(kind__in=[Kind.POINTING, Kind.MOVED], entity__in=labels)
    children = _by_entity(
        (label, one) for label, some in pages.values_list("entity", "records") for one in some
    )
    settled = 0
    for entity in merged.keys() | children.keys():
        own, below = merged.get(entity, []), children.get(entity, [])
        bindings.forget_since_merge(merge.cause, entity, own, below)
        settled += review.settle_since(merge.merged_at, entity, [*own, *below])
    return settled


def _withdraw(merge: Merge, by: str) -> Entity:
    """From here on, nothing leads from the losers to the survivor."""
    if merge.entity not in registry:
        text = noop("Merge %(merge)s cannot be undone: %(entity)s is no longer an entity.")
        raise Refused(msg(text, merge=merge.pk, entity=merge.entity))
    if merge.is_pruned:
        raise Refused(msg("Merge %(merge)s can no longer be undone: its journal was pruned.", merge=merge.pk))
    entity = registry[merge.entity]
    index.sync(entity)
    survivor = db.rows_of(entity.model).filter(pk=entity.to_pk(merge.survivor)).select_for_update()
    # After a TRUNCATE the id may be another record's, but then the merged ids are gone.
    merged_ids = db.rows_of(MergedId).filter(cause=merge.cause)
    if not survivor.exists() or not merged_ids.filter(entity=entity.label, old__in=merge.losers).exists():
        text = noop("Merge %(merge)s cannot be undone: the %(noun)s that stayed was deleted.")
        raise Refused(msg(text, merge=merge.pk, noun=entity.model._meta.verbose_name))
    merged_ids.delete()
    db.rows_of(Alias).filter(cause=merge.cause).delete()
    merge.parts.all().delete()
    merge.undone_by, merge.undone_at = by, timezone.now()
    merge.save(update_fields=["undone_by", "undone_at"])
    return entity


def _grouped(listed: Reasons) -> list[Kept]:
    alike = defaultdict(list)
    for (model, row, name), reason in listed.items():
        alike[model, name, reason].append(row)
    return [Kept(model, sorted(filter(None, rows)), name, why) for (model, name, why), rows in alike.items()]


def _new_loops(links: loops.Links, looping: set[tuple[Any, Any]], listed: Reasons) -> Reasons:
    """``links`` are those of the merged records, and ``looping`` were in a loop before the unmerge.

    A link from or to a merged record is as it was before the merge, unless it is ``listed``.
    """
    later = {(row, name) for _, row, name in listed}

    def is_new(key: Any, loop: dict[Any, Any]) -> bool:
        moved = (links[key].isdisjoint(link) or (str(link[0]), key.name) in later for link in loop.items())
        return any(moved) and looping.isdisjoint((key, pk) for pk in loop)

    return {(one.model, one.record, one.field): one.why for one in loops.closed(links, is_new)}


def _newcomers(merge: Merge, entity: Entity) -> dict[Relation, list[Any]]:
    """The rows that have come to point at the survivor. Only a person knows whose they are."""
    pages = journal.pages_of(merge.cause).filter(kind__in=[Kind.POINTING, Kind.MOVED])
    first = journal.pages_of(merge.cause).earliest("pk").pk
    listed = pages.values_list("entity", "fields", "records")
    known = {(label, names[0], record) for label, names, records in listed for record in records}
    found: dict[Relation, dict[str, Any]] = defaultdict(dict)
    for relation, row, _ in pointing_at(entity.model, [entity.to_pk(merge.survivor)]):
        record = record_of(row_id(row))
        if (relation.model._meta.label_lower, relation.field.name, record) not in known:
            found[relation][record] = row
    # A revert of something older has given these rows the links that they had before the merge.
    for relation, rows in found.items():
        pages = journal.mentioning(relation.model, rows).filter(pk__gt=first, reverts__lt=first)
        for names, records in pages.filter(kind__in=RESTORING).values_list("fields", "records"):
            for record in records if not names or relation.field.name in names else ():
                rows.pop(record, None)
    return {relation: list(rows.values()) for relation, rows in found.items() if rows}


def _imported_since(merge: Merge, entity: Entity) -> dict[str, int]:
    """The survivor's fields that hold what a later run wrote, with that run. The row may be a loser's."""
    written = {
        name: (run, value)
        for entry in journal.entries(entity, [merge.survivor], since=merge.merged_at)
        if entry.stands and not entry.is_revert and (run := number_of(entry.cause, "run"))
        for name, value in entry.change.after.items()
    }
    meta, survivor = entity.model._meta, db.rows_of(entity.model).filter(pk=entity.to_pk(merge.survivor))
    fields = [field for field in meta.concrete_fields if field.name in written and not is_automatic(field)]
    now = survivor.values(*(field.name for field in fields)).first() if fields else None
    holding = [f for f in fields if now and journal.holds(f, now[f.name], written[f.name][1])]
    return {f.name: written[f.name][0] for f in (*holding, *meta.many_to_many) if f.name in written}


def _tell_feeds(merge: Merge, newcomers: dict[Relation, list[Any]]) -> None:
    """A feed's link may have meant a loser, so the feed's next run has to follow it again."""
    for relation, pks in newcomers.items():
        entity, name = entity_or_plain(relation.model), relation.field.name
        entries = journal.entries(entity, pks, since=merge.merged_at)
        runs = [number_of(entry.cause, "run") for entry in entries if name in entry.change.after]
        if first := min(filter(None, runs), default=None):
            bindings.unsay(entity, dict.fromkeys(map(str, pks), (name,)), first)


def _staying(merge: Merge, entity: Entity, newcomers: dict[Relation, list[Any]]) -> Iterator[history.Kept]:
    """A ``to_field`` value may have gone back to a loser, and would take these rows with it."""
    survivor = db.rows_of(entity.model).filter(pk=entity.to_pk(merge.survivor))
    for relation, pks in newcomers.items():
        value, following = survivor.values_list(relation.target.attname, flat=True).first(), set()
        rows = relation.model._base_manager.using(relation.database)
        if relation.target.primary_key:
            rows = relation.rows([value])
        else:
            following = set(pks if value is None else repoint(relation, pks, value))
        for pk in rows.filter(pk__in=pks).values_list("pk", flat=True):
            why = FOLLOWS_LOSER(field=relation.target.name) if pk in following else NEWCOMER()
            yield history.Kept(relation.model._meta.label, str(pk), relation.field.name, why)
