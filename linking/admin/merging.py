"""The merge page: what a person chooses, the side-by-side table, and the account of what will happen."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.contrib.admin.models import DELETION
from django.core.exceptions import PermissionDenied
from django.utils.html import format_html
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from linking import db, lock, tasks
from linking.admin import answering, records
from linking.admin.access import Viewer
from linking.admin.base import ButtonField, ListField, PageForm, TextField
from linking.admin.mixins import MOST_MERGED
from linking.admin.unmerging import may_unmerge
from linking.entities import Entity, find_entity
from linking.errors import Refused
from linking.merging import Clash, FieldPlan, MergePlan, merge, plan_merge
from linking.merging.fields import visible as not_hidden
from linking.merging.rewiring import DROPPED, IDENTICAL
from linking.messages import Message, joined, msg
from linking.suggestions.batches import fingerprint
from linking.suggestions.decisions import overruled
from linking.values import is_blank

WITHHELD = _("(not shown in the admin)")


def may_merge(viewer: Viewer, entity: Entity, record: Any = None) -> bool:
    is_known = find_entity(entity.model) is not None and viewer.model_admin(entity.model) is not None
    return is_known and all(viewer.may(action, entity.model, record) for action in ("change", "delete"))


def clash_name(clash: Clash) -> str:
    """Its form field, whose value is the row to keep."""
    return f"keep:{'+'.join(sorted(clash.rows))}"


class RecordsForm(PageForm):
    record = ListField(TextField())


class MergeForm(RecordsForm):
    """The merge page. ``stays`` and ``without`` are the buttons that have it planned again."""

    survivor = TextField()
    stays = TextField()
    without = TextField()
    fingerprint = TextField()
    confirm = ButtonField()

    def merging(self, viewer: Viewer, entity: Entity) -> "Merging":
        data = self.values()
        choices = {name: self.data[name] for name in self.data if name.startswith(("take:", "keep:"))}
        ids = [pk for pk in data["record"] if pk != data["without"]]
        return Merging(viewer, entity, ids, choices | {"survivor": data["stays"] or data["survivor"]})


class Merging:
    """``choices`` are a form's fields: ``survivor``, ``take:FIELD`` and ``keep:CLASH``."""

    def __init__(
        self, viewer: Viewer, entity: Entity, ids: list[str], choices: Mapping[str, Any] | None = None
    ) -> None:
        viewer.require(entity.model, "change", "delete")
        if not 2 <= len(set(ids)) <= MOST_MERGED:
            raise Refused(
                msg("Select between 2 and %(most_merged)s records to merge.", most_merged=MOST_MERGED)
            )
        self.viewer, self.entity, self.choices = viewer, entity, choices or {}
        self.records = records.chosen(viewer, entity, ids)
        if not all(may_merge(viewer, entity, record) for record in self.records):
            raise PermissionDenied
        self.uses = records.uses(viewer, entity, self.records)
        self.survivor = self._record(self.choices.get("survivor")) or self._most_used()
        self.losers = [record for record in self.records if record is not self.survivor]
        self.offer = self._plan()  # before any choice
        donors = {
            f.name: self._record(self.choices.get(f"take:{f.name}")) for f in self.offer.fields if f.is_open
        }
        self.takes = {name: donor.pk for name, donor in donors.items() if donor}
        self.clashes: dict[str, Clash] = {}
        self.drops: set[str] = set()
        self.plan = self._settle()

    @cached_property
    def fingerprint(self) -> str:
        """Changes if the records do, or what the merge would delete."""
        return fingerprint(self.offer)

    @cached_property
    def barriers(self) -> list[str]:
        """Why this viewer may not do it. The plan is then not theirs to see."""
        return list(self._barriers(self.plan))

    @cached_property
    def overruled(self) -> list[Message]:
        """The dismissals that this merge goes against."""
        return overruled(self.entity, [record.pk for record in self.records])

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to choose, and no related row of any substance is deleted."""
        folds = [fold for fold in self.plan.folds if not fold.model._meta.auto_created]
        return not (self.plan.obstacles or folds or self.barriers or self.overruled)

    def apply(self, shown: str) -> None:
        """``shown`` is the fingerprint of what the person saw."""

        def approve(plan: MergePlan) -> None:
            if any(self._barriers(plan)):
                raise PermissionDenied
            if fingerprint(self._plan()) != shown:
                raise Refused(msg("The records have changed since you opened this page. Look at them again."))
            if plan.obstacles:
                raise Refused(" ".join(plan.blockers) or msg("Make a choice wherever the records differ."))

        choices: dict[str, Any] = {"takes": self.takes, "drops": self.drops, "by": self.viewer.name}

        def work() -> None:
            model, pks = self.entity.model, [record.pk for record in self.records]
            done = merge(model, self.survivor.pk, self._loser_pks, approve=approve, sweep=False, **choices)
            self.survivor.refresh_from_db(using=db.alias())
            self._announce(done.pk)
            answering.after_merge(self.viewer, self.entity.label, pks)

        lock.write(f"a merge of {self.entity.label}", work)
        tasks.request_sweep()

    def _announce(self, number: int) -> None:
        viewer, survivor = self.viewer, self.survivor
        names = joined(", ", map(records.name_of, self.losers))
        viewer.log_records(
            self.losers,
            msg(
                "Merged into “%(name)s” (%(id)s) (merge %(number)s).",
                name=survivor,
                id=survivor.pk,
                number=number,
            ),
            DELETION,
        )
        viewer.log_records(
            [survivor], msg("Merged %(names)s into it (merge %(number)s).", names=names, number=number)
        )
        may_undo = may_unmerge(viewer, self.entity.model)
        link = '<a href="{}">{}</a>'
        done = format_html(
            msg("Merged {records} into “{survivor}”."),
            records=records.counted(len(self.records), self.entity.model),
            survivor=format_html(link, viewer.record_url(self.entity.model, survivor.pk), survivor),
        )
        offer = (
            msg('You can <a href="{url}">undo this merge</a>.')
            if may_undo
            else msg('You can <a href="{url}">look at this merge</a>.')
        )
        text = format_html("{} {}", done, format_html(offer, url=viewer.url("linking_merge_change", number)))
        messages.success(viewer.request, text)

    @property
    def _loser_pks(self) -> list[Any]:
        return [loser.pk for loser in self.losers]

    def _record(self, pk: Any) -> Any:
        return next((record for record in self.records if str(record.pk) == pk), None)

    def _most_used(self) -> Any:
        shown = not_hidden(self.entity, [record.pk for record in self.records])
        return max(
            self.records, key=lambda r: (r.pk in shown, sum(use.rows for use in self.uses.get(r.pk, ())))
        )

    def _plan(self, **choices: Any) -> MergePlan:
        return plan_merge(self.entity.model, self.survivor.pk, self._loser_pks, **choices)

    def _settle(self) -> MergePlan:
        """Dropping a row moves what points at it, which may clash in turn."""
        plan = self._plan(takes=self.takes) if self.takes else self.offer
        while True:
            self.clashes |= {clash_name(clash): clash for clash in plan.clashes}
            drops = {row for clash in plan.clashes for row in self._dropped(clash)}
            if drops <= self.drops:
                return plan
            self.drops |= drops
            plan = self._plan(takes=self.takes, drops=self.drops)

    def _dropped(self, clash: Clash) -> set[str]:
        kept = self.choices.get(clash_name(clash))
        is_chosen = kept == "none" if len(clash.rows) == 1 else kept in clash.rows
        return set(clash.rows) - {kept} if is_chosen else set()

    def _barriers(self, plan: MergePlan) -> Iterator[str]:
        if records.used_by_others(self.viewer, self.entity, self.records):
            yield msg(
                "Records that you cannot see point at these, so someone with wider access must merge them."
            )
            return
        for action, models in (("change", plan.changes), ("delete", plan.deletes)):
            if lacking := self.viewer.lacks((action, model) for model in models):
                yield msg("This merge needs permission to %(permissions)s.", permissions=lacking)


def describe(merging: Merging) -> dict[str, Any]:
    viewer, model = merging.viewer, merging.entity.model
    columns = [
        {
            "record": record,
            "url": viewer.record_url(model, record.pk),
            "uses": merging.uses.get(record.pk, []),
            "no_use": records.no_use(viewer, merging.entity),
            "stays": record is merging.survivor,
        }
        for record in merging.records
    ]
    context = {
        "columns": columns,
        "fields": list(_fields(merging)),
        "has_conflicts": any(field.is_open for field in merging.offer.fields),
        "barriers": merging.barriers,
    }
    if merging.barriers:
        return context
    return context | {
        "clashes": [_clash(merging, name, clash) for name, clash in merging.clashes.items()],
        "effects": list(_effects(merging)),
        "blockers": merging.plan.blockers,
    }


def _fields(merging: Merging) -> Iterator[dict[str, Any]]:
    """A field that the admin does not show appears only if a person must choose, and without its values."""
    shown = records.shown_fields(merging.viewer, merging.entity, merging.survivor)
    order = {field.name: position for position, field in enumerate(shown)}
    for plan in sorted(merging.offer.fields, key=lambda plan: order.get(plan.name, len(order))):
        field = merging.entity.get_field(plan.name)
        texts = [
            records.cell(record, field)
            if field in shown or is_blank(field.value_from_object(record))
            else str(WITHHELD)
            for record in merging.records
        ]
        if plan.is_open or (field in shown and any(texts)):
            cells = [_cell(merging, plan, r.pk, text) for r, text in zip(merging.records, texts, strict=True)]
            yield {"name": plan.name, "label": records.label(field), "is_open": plan.is_open, "cells": cells}


def _cell(merging: Merging, plan: FieldPlan, pk: Any, text: str) -> dict[str, Any]:
    donors = [donor for _, donors in plan.conflict.options for donor in donors] if plan.conflict else []
    return {
        "pk": pk,
        "text": text,
        "is_option": plan.is_open and pk in donors,
        "is_chosen": merging.takes.get(plan.name) == pk,
        "is_kept": plan.donors[:1] == [pk],
    }


def _clash(merging: Merging, name: str, clash: Clash) -> dict[str, Any]:
    labels = {field.name: records.label(field) for field in clash.model._meta.concrete_fields}
    options = [
        {
            "row": row,
            "id": row.partition(":")[2],
            "values": [(labels.get(field, field), text) for field, text in values.items()],
        }
        for row, values in clash.rows.items()
    ]
    meta = clash.model._meta
    nouns = {"noun": meta.verbose_name, "nouns": meta.verbose_name_plural}
    return {"name": name, "options": options, "chosen": merging.choices.get(name), **nouns}


def _effects(merging: Merging) -> Iterator[str]:
    plan, entity = merging.plan, merging.entity
    stays = records.name_of(merging.survivor)
    for move in plan.moves:
        yield msg(
            "%(records)s will move to %(stays)s.", records=records.counted(move.rows, move.model), stays=stays
        )
    if not plan.moves:
        yield msg("No other records need to move.")
    folds = Counter((fold.model, fold.reason) for fold in plan.folds if fold.reason != DROPPED)
    for (model, reason), count in folds.items():
        why = msg("%(stays)s has the same", stays=stays) if reason == IDENTICAL else reason
        yield msg(
            "%(records)s will be deleted, since %(why)s.", records=records.counted(count, model), why=why
        )
    gone = ", ".join(map(records.name_of, merging.losers))
    noun = entity.model._meta.verbose_name
    yield msg(
        "%(gone)s will be deleted. Later files that name a deleted %(noun)s will link to the one that stays.",
        gone=gone,
        noun=noun,
    )
    yield from (str(capfirst(note)) for note in plan.notes)
