"""A merge as a person sets it up on a page: the survivor, a donor for each conflict, a row for each clash."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.contrib.admin.models import DELETION
from django.core.exceptions import PermissionDenied
from django.utils.html import format_html

from linking.admin import answering, history, records
from linking.admin.access import Viewer
from linking.admin.mixins import MOST_MERGED
from linking.admin.unmerging import may_unmerge
from linking.entities import Entity, find_entity
from linking.errors import Refused
from linking.keyset import digest
from linking.merging import Clash, MergePlan, merge, plan_merge
from linking.merging.fields import visible as not_hidden


def may_merge(viewer: Viewer, entity: Entity, record: Any = None) -> bool:
    is_known = find_entity(entity.model) is not None and viewer.model_admin(entity.model) is not None
    return is_known and all(viewer.may(action, entity.model, record) for action in ("change", "delete"))


def clash_name(clash: Clash) -> str:
    """Its form field, whose value is the row to keep."""
    return f"keep:{'+'.join(sorted(clash.rows))}"


class Merging:
    """``choices`` are a form's fields: ``survivor``, ``take:FIELD`` and ``keep:CLASH``."""

    def __init__(
        self, viewer: Viewer, entity: Entity, ids: list[str], choices: Mapping[str, Any] | None = None
    ) -> None:
        viewer.require(entity.model, "change", "delete")
        if not 2 <= len(set(ids)) <= MOST_MERGED:
            raise Refused(f"Select between 2 and {MOST_MERGED} records to merge.")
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
        return _fingerprint(self.offer)

    @cached_property
    def barriers(self) -> list[str]:
        """Why this viewer may not do it. The plan is then not theirs to see."""
        return list(self._barriers(self.plan))

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to choose, and no related row of any substance is deleted."""
        folds = [fold for fold in self.plan.folds if not fold.model._meta.auto_created]
        return not (self.plan.obstacles or folds or self.barriers)

    def apply(self, shown: str) -> None:
        """``shown`` is the fingerprint of what the person saw."""

        def approve(plan: MergePlan) -> None:
            if any(self._barriers(plan)):
                raise PermissionDenied
            if _fingerprint(self._plan()) != shown:
                raise Refused("The records have changed since you opened this page. Look at them again.")
            if plan.obstacles:
                raise Refused(" ".join(plan.blockers) or "Make a choice wherever the records differ.")

        choices: dict[str, Any] = {"takes": self.takes, "drops": self.drops, "by": self.viewer.name}
        done = merge(
            self.entity.model, self.survivor.pk, self._loser_pks, approve=approve, sweep=False, **choices
        )
        self.survivor.refresh_from_db()
        self._announce(done.pk)
        answering.after_merge(self.viewer, self.entity.label, [record.pk for record in self.records])

    def _announce(self, number: int) -> None:
        viewer, survivor = self.viewer, self.survivor
        names = ", ".join(f"“{loser}” ({loser.pk})" for loser in self.losers)
        history.log_records(viewer, self.losers, f"Merged into {survivor.pk} (merge {number}).", DELETION)
        history.log_records(viewer, [survivor], f"Merged {names} into it (merge {number}).")
        may_undo = may_unmerge(viewer, self.entity.model)
        text = format_html(
            'Merged {} into “<a href="{}">{}</a>”. You can <a href="{}">{} this merge</a>.',
            records.counted(len(self.records), self.entity.model),
            viewer.record_url(self.entity.model, survivor.pk),
            survivor,
            viewer.url("linking_merge_change", number),
            "undo" if may_undo else "look at",
        )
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
            yield "Records that you cannot see point at these, so someone with wider access must merge them."
            return
        for action, models in (("change", plan.changes), ("delete", plan.deletes)):
            names = sorted(str(m._meta.verbose_name_plural) for m in models if not self.viewer.may(action, m))
            if names:
                yield f"This merge needs permission to {action} {', '.join(names)}."


def _fingerprint(plan: MergePlan) -> str:
    fields = [(f.name, f.value, f.conflict.options if f.conflict else None) for f in plan.fields]
    folds = sorted(fold.row for fold in plan.folds if not fold.model._meta.auto_created)
    return digest(repr([plan.survivor, fields, folds, [clash.rows for clash in plan.clashes]]))
