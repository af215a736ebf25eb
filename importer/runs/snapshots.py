"""Retiring what a snapshot lacks."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from django.db.models import QuerySet

from importer.compat.errors import problems_of
from importer.models import HeldRow
from importer.runs import clashes, deletions, notes
from importer.runs.job import Job
from importer.runs.report import Retired
from linking import aliases, db
from linking.bindings import Bound
from linking.errors import Refused
from linking.history.rows import deletable
from linking.messages import nmsg
from linking.resolving import handovers, problems, retiring
from linking.resolving.claims import NO_ROW, Claim
from linking.resolving.identities import Pin
from linking.resolving.plans import STORED, Plan
from linking.resolving.storage import Storage


class Snapshot:
    """``missing`` are the feed's ids that the file lacks. ``spared`` are records that stay all the same."""

    def __init__(self, job: Job, missing: list[Bound], spared: Iterable[Any]) -> None:
        self.job, self.entity, self.missing = job, job.schema.entity, missing
        self.deletes = job.feed is not None and job.feed.retire == "delete"
        self.staying = set(spared)  # records that have a new id, or may have
        if job.run.held:  # it is resumed
            self.spare(db.rows_of(HeldRow).filter(HeldRow.of_run(job.run.pk)))

    def spare(self, held: QuerySet[HeldRow]) -> None:
        """The records that these rows may be stay."""
        candidates = set().union(*held.values_list("baseline", flat=True))
        now = aliases.survivors(self.entity, {one.record for one in self.missing})
        family = aliases.family(self.entity, now.values())
        self.staying.update(family[record] for record in candidates & family.keys())

    def count(self) -> int:
        """How many records it would retire, as things stand."""
        going = self.leaving()
        if self.deletes:
            return sum(map(len, deletable(self.entity.model, set(going.records) - going.shared)))
        return len(going.records)

    def check_permission(self, count: int) -> None:
        if not count or self.job.access.may("delete" if self.deletes else "change", self.entity.model):
            return
        to_delete = nmsg(
            "Retiring %(count)s record takes permission to delete them.",
            "Retiring %(count)s records takes permission to delete them.",
            count,
        )
        to_change = nmsg(
            "Retiring %(count)s record takes permission to change them.",
            "Retiring %(count)s records takes permission to change them.",
            count,
        )
        raise Refused(to_delete if self.deletes else to_change)

    def see(self, plan: Plan) -> None:
        """The records that its rows are, or may be, stay."""
        for action in plan.actions:
            if action.outcome in ("held", "rejected"):
                self.staying.update(*map(plan.identities.may_mean, action.claims))
            elif action.stored:
                self.staying.add(action.record)

    def finish(self) -> Retired:
        """Retire the records whose ids are all missing."""
        going, root = self.leaving(), self.job.context.root
        of_rows, root.on_existing = root.on_existing, "update"
        retired = self._delete(going) if self.deletes else self._retire(going)
        root.on_existing = of_rows  # some may have waited for this
        return retired

    def leaving(self) -> retiring.Leaving:
        going = retiring.leaving(self.job.context, self.missing, self.staying)
        # That another feed keeps a record from being deleted is said once.
        said = {pk for pk in going.shared if self.deletes and all(one.retired for one in going.ids[pk])}
        said |= deletions.deleted_already(self.job, going.records) if self.deletes else set()
        return going._replace(records=[pk for pk in going.records if pk not in said])

    def _plan(self, records: Sequence[Any]) -> Plan:
        """A retirement is a claim of the feed's like any other, so ranks apply."""
        job, context = self.job, self.job.context
        claims = [Claim(context.root, dict(context.retire), {}, None, NO_ROW, n) for n in range(len(records))]
        return job.resolver.plan(context, claims, dict(zip(claims, map(Pin, records), strict=True)))

    def _retire(self, going: retiring.Leaving) -> Retired:
        job, storage = self.job, Storage(self.job.context)
        plan = handovers.with_wishes(self._plan(going.records), storage.unique_indexes)
        if job.preview:
            plan = clashes.as_if_written(job, plan)
        else:
            on_error = partial(problems_of, schema=job.schema)
            applied = job.resolver.apply(plan, storage, on_error=on_error)
            retiring.note_retired(applied, going)
            plan = applied.plan
        done = [action.record for action in plan.actions if action.outcome in STORED]
        names = deletions.names_of(job, going.records)
        lines = [deletions.retired_line(pk, names[pk], going.ids[pk][0].name) for pk in done]
        for action in (action for action in plan.actions if action.problems):
            name, cause = names[going.records[action.claims[0].number]], str(action.problems[0].message)
            lines.append(notes.left_out(NO_ROW, problems.NOT_RETIRED(name=name, cause=cause)))
        return Retired(len(done), lines=lines)

    def _delete(self, going: retiring.Leaving) -> Retired:
        ids = {pk: some[0].name for pk, some in going.ids.items()}
        deleted, lines = deletions.delete(self.job, going.records, going.shared, ids, {})
        if not self.job.preview:  # what could not be deleted keeps its id, and is tried again next time
            left = set(going.records) - deleted.done - going.shared
            gone = {pk: ids for pk, ids in going.ids.items() if pk not in left}
            retired = {pk: retiring.as_retirement(self.entity, one) for pk, one in deleted.changes.items()}
            retiring.mark_gone(self.entity, gone, self.job.context.cause, retired)
        return Retired(len(deleted.done), lines=lines)
