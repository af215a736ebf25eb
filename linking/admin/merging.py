"""The merge page: what a person chooses, the side-by-side table, and the account of what will happen."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from math import ceil
from typing import Any

from django.contrib.admin.models import DELETION
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.text import capfirst

from linking import db, lock, tasks
from linking.admin import answering, records, tenants, visible
from linking.admin.access import Viewer
from linking.admin.base import ButtonField, ListField, TextField, given, next_url, page_is_outdated, read
from linking.admin.records import WITHHELD, counted
from linking.entities import Entity, find_entity
from linking.errors import Refused
from linking.lookup import not_hidden
from linking.merging import Clash, MergePlan, merge, plan_merge
from linking.merging.plans import name_with_id
from linking.merging.rewiring import DROPPED, IDENTICAL
from linking.messages import joined, msg
from linking.suggestions.batches import fingerprint
from linking.suggestions.decisions import overruled
from linking.values import is_blank


def may_merge(viewer: Viewer, entity: Entity, record: Any = None) -> bool:
    is_known = find_entity(entity.model) is not None and viewer.model_admin(entity.model) is not None
    return is_known and viewer.may_all(entity.model, "change", "delete", record=record)


class PendingMerge:
    """A merge as a person has it so far.

    ``choices`` are the page's fields: ``survivor``, the record for each ``take:FIELD``, and the row to keep
    for each clash.
    """

    def __init__(
        self, viewer: Viewer, entity: Entity, ids: list[str], choices: Mapping[str, Any] = {}
    ) -> None:
        viewer.require(entity.model, "change", "delete")
        if problem := records.count_problem(len(set(ids))):
            raise Refused(problem)
        self.viewer, self.entity, self.choices = viewer, entity, choices
        self.records = records.get_or_refuse(viewer, entity, ids)
        if not all(may_merge(viewer, entity, record) for record in self.records):
            raise PermissionDenied
        tenants.require_one(entity, self.records)
        self.pks, by_id = [r.pk for r in self.records], {str(r.pk): r for r in self.records}
        self.uses = records.uses(viewer, entity, self.records)
        self.survivor = by_id.get(choices.get("survivor", "")) or self._most_used()
        self.losers = [record for record in self.records if record is not self.survivor]
        self.first_plan = self._plan()  # before any choice
        self.fingerprint = fingerprint(self.first_plan)  # changes if the records do, or what would be deleted
        donors = {f.name: choices.get(f"take:{f.name}") for f in self.first_plan.fields if f.is_open}
        self.takes = {name: by_id[pk].pk for name, pk in donors.items() if pk in by_id}
        self.clashes: dict[str, Clash] = {}
        self.drops: set[str] = set()
        self.plan = self._settle()
        self.overruled = overruled(entity, self.pks)  # the dismissals that it goes against

    def _most_used(self) -> Any:
        shown = not_hidden(self.entity, self.pks)
        return max(self.records, key=lambda r: (r.pk in shown, sum(u.rows for u in self.uses.get(r.pk, ()))))

    def _plan(self, **choices: Any) -> MergePlan:
        return plan_merge(self.entity.model, self.survivor.pk, [one.pk for one in self.losers], **choices)

    def _settle(self) -> MergePlan:
        """Dropping a row moves what points at it, which may clash in turn."""
        plan = self._plan(takes=self.takes) if self.takes else self.first_plan
        while True:
            before = len(self.drops)
            for clash in plan.clashes:
                self.clashes[name := f"keep:{'+'.join(sorted(clash.rows))}"] = clash
                kept = self.choices.get(name)
                if kept == "none" if len(clash.rows) == 1 else kept in clash.rows:
                    self.drops |= set(clash.rows) - {kept}
            if len(self.drops) == before:
                return plan
            plan = self._plan(takes=self.takes, drops=self.drops)

    def refusal(self, plan: MergePlan) -> str:
        """Why this viewer may not do it, or "". The plan is then not theirs to see."""
        if records.used_by_others(self.viewer, self.entity, self.records):
            return msg(
                "Records that you cannot see point at these, so someone with wider access must merge them."
            )
        return self.viewer.missing_permissions(
            [*product(["change"], plan.changes), *product(["delete"], plan.deletes)]
        )

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to choose, and no related row of any substance is deleted."""
        folds = [fold for fold in self.plan.folds if not fold.model._meta.auto_created]
        return not (self.plan.obstacles or folds or self.overruled or self.refusal(self.plan))

    def apply(self, shown: str) -> None:
        """``shown`` is the fingerprint of what the person saw."""

        def approve(plan: MergePlan) -> None:
            if self.refusal(plan):
                raise PermissionDenied
            if fingerprint(self._plan()) != shown:
                raise page_is_outdated()
            if plan.obstacles:
                raise Refused(" ".join(plan.blockers) or msg("Make a choice wherever the records differ."))

        def work() -> None:
            choices: dict[str, Any] = {"takes": self.takes, "drops": self.drops, "by": self.viewer.name}
            losers = [loser.pk for loser in self.losers]
            done = merge(self.entity.model, self.survivor.pk, losers, approve=approve, sweep=False, **choices)
            self.survivor.refresh_from_db(using=db.alias())
            self._announce(done.pk)
            answering.after_merge(self.viewer, self.entity.label, self.pks)

        lock.write(f"a merge of {self.entity.label}", work)
        tasks.request_sweep()

    def _announce(self, number: int) -> None:
        viewer, model, stays = self.viewer, self.entity.model, self.survivor
        text = msg("Merged into %(name)s (merge %(number)s).", name=name_with_id(stays), number=number)
        viewer.log_records(self.losers, text, DELETION)
        names = joined(", ", map(name_with_id, self.losers))
        viewer.log_records(
            [stays], msg("Merged %(names)s into it (merge %(number)s).", names=names, number=number)
        )
        offer = msg('You can <a href="{url}">look at this merge</a>.')
        if viewer.may_all(model, "add", "change"):
            offer = msg('You can <a href="{url}">undo this merge</a>.')
        html = format_html(
            " ".join([msg("Merged {records} into “{survivor}”."), offer]),
            records=counted(len(self.records), model),
            survivor=format_html('<a href="{url}">{record}</a>', **viewer.link(stays)),
            url=viewer.url("linking_merge_change", number),
        )
        viewer.tell(html)


def page(viewer: Viewer, label: str) -> HttpResponse | None:
    """A POST that is no confirmation plans again: with another record that ``stays``, or ``without`` one."""
    entity, error, text = visible.entity_named(viewer, label), "", TextField()
    ids, without, stays, survivor = read(
        viewer, record=ListField(text), without=text, stays=text, survivor=text
    )
    is_confirmed, shown = read(viewer, confirm=ButtonField(), fingerprint=text)
    choices = given(viewer).dict() | {"survivor": stays or survivor}
    merging = PendingMerge(viewer, entity, [pk for pk in ids if pk != without], choices)
    if viewer.request.method == "POST" and is_confirmed:
        try:
            merging.apply(shown)
        except Refused as refused:
            error = str(refused)
        else:
            return HttpResponseRedirect(then) if (then := next_url(viewer, "then")) else None
    refusal = merging.refusal(merging.plan)
    return viewer.render(
        "admin/linking/merge.html",
        msg("Merge %(records)s", records=counted(len(merging.records), entity.model)),
        merging=merging,
        noun=entity.model._meta.verbose_name,
        error=error,
        next=next_url(viewer),
        then=next_url(viewer, "then"),
        columns=[viewer.link(one) | {"uses": merging.uses.get(one.pk, [])} for one in merging.records],
        no_use=records.no_use(viewer, entity),
        fields=list(_fields(merging)),
        has_conflicts=any(field.is_open for field in merging.first_plan.fields),
        blockers=[refusal] if refusal else merging.first_plan.blockers,  # leave room to choose again
        clashes=[] if refusal else list(_clashes(merging)),
        effects=[] if refusal else list(_effects(merging)),
    )


def _fields(merging: PendingMerge) -> Iterator[dict[str, Any]]:
    """A field that the admin does not show appears only if a person must choose, and without its values."""
    shown = records.shown_fields(merging.viewer, merging.entity, merging.survivor)
    order = {field.name: position for position, field in enumerate(shown)}
    for plan in sorted(merging.first_plan.fields, key=lambda plan: order.get(plan.name, len(order))):
        field = merging.entity.get_field(plan.name)
        options = [pk for _, pks in plan.conflict.options for pk in pks] if plan.conflict else []
        cells = [
            {
                "pk": r.pk,
                "text": records.cell(r, field)
                if field in shown or is_blank(field.value_from_object(r))
                else WITHHELD,
                "is_option": plan.is_open and r.pk in options,
                "is_chosen": merging.takes.get(plan.name) == r.pk,
                "is_kept": plan.donors[:1] == [r.pk],
            }
            for r in merging.records
        ]
        if plan.is_open or (field in shown and any(cell["text"] for cell in cells)):
            yield {"name": plan.name, "label": records.label(field), "is_open": plan.is_open, "cells": cells}


def _clashes(merging: PendingMerge) -> Iterator[dict[str, Any]]:
    for name, clash in merging.clashes.items():
        meta, options = clash.model._meta, []
        hidden = records.left_out(merging.viewer, clash.model, None)
        for row, texts in clash.rows.items():
            shown = texts | dict.fromkeys(hidden & texts.keys(), str(WITHHELD))
            values = [(records.field_label(clash.model, field), text) for field, text in shown.items()]
            options.append({"row": row, "id": row.partition(":")[2], "values": values})
        nouns = {"noun": meta.verbose_name, "nouns": meta.verbose_name_plural}
        yield {"name": name, "options": options, "chosen": merging.choices.get(name), **nouns}


def _effects(merging: PendingMerge) -> Iterator[str]:
    plan, stays = merging.plan, name_with_id(merging.survivor)
    for some in records.moving(plan):
        yield msg("%(records)s will move to %(stays)s.", records=some, stays=stays)
    if not plan.moves:
        yield msg("No other records need to move.")
    folds = Counter((fold.model, fold.reason) for fold in plan.folds if fold.reason != DROPPED)
    for (model, reason), rows in folds.items():
        count = ceil(rows / 2) if records.mirror_of(model) else rows
        why = msg("%(stays)s has the same", stays=stays) if reason == IDENTICAL else reason
        yield msg("%(records)s will be deleted, since %(why)s.", records=counted(count, model), why=why)
    yield msg(
        "%(gone)s will be deleted. Later files that name a deleted %(noun)s will link to the one that stays.",
        gone=", ".join(map(name_with_id, merging.losers)),
        noun=merging.entity.model._meta.verbose_name,
    )
    yield from (str(capfirst(note)) for note in plan.notes)
