"""Retiring what a snapshot lacks, and deleting what a resource's ``for_delete`` picks."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from django.db.models import Model, QuerySet

from importer.compat.errors import problems_of
from importer.models import HeldRow, Note
from importer.rows import Row
from importer.runs import checking, notes
from importer.runs.job import Job
from importer.runs.notes import Line
from importer.runs.report import Retired
from linking import aliases, bindings, db, history
from linking.bindings import Bound
from linking.errors import Refused
from linking.history.rows import deletable
from linking.messages import nmsg
from linking.resolving import deleting, handovers, problems, retiring
from linking.resolving.claims import NO_ROW, Claim
from linking.resolving.deleting import Deletions
from linking.resolving.identities import Pin
from linking.resolving.plans import STORED, Plan
from linking.resolving.storage import Storage
from linking.tables.behaviour import has_own_delete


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
            return len(deletable(self.entity.model, set(going.records) - going.shared))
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
        said |= _deleted_already(self.job, going.records) if self.deletes else set()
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
            plan = checking.without_clashes(job, plan)
        else:
            on_error = partial(problems_of, schema=job.schema)
            applied = job.resolver.apply(plan, storage, on_error=on_error)
            retiring.note_retired(applied, going)
            plan = applied.plan
        done = [action.record for action in plan.actions if action.outcome in STORED]
        names = _names(job, going.records)
        lines = [_retired(pk, names[pk], going.ids[pk][0].name) for pk in done]
        for action in (action for action in plan.actions if action.problems):
            name, cause = names[going.records[action.claims[0].number]], str(action.problems[0].message)
            lines.append(notes.left_out(NO_ROW, problems.NOT_RETIRED(name=name, cause=cause)))
        return Retired(len(done), lines=lines)

    def _delete(self, going: retiring.Leaving) -> Retired:
        ids = {pk: some[0].name for pk, some in going.ids.items()}
        deleted, lines = _delete(self.job, going.records, going.shared, ids, {})
        if not self.job.preview:  # what could not be deleted keeps its id, and is tried again next time
            left = set(going.records) - deleted.done - going.shared
            gone = {pk: ids for pk, ids in going.ids.items() if pk not in left}
            retired = {pk: retiring.as_retirement(self.entity, one) for pk, one in deleted.changes.items()}
            retiring.mark_gone(self.entity, gone, self.job.context.cause, retired)
        return Retired(len(deleted.done), lines=lines)


def delete_records(job: Job, rows: Mapping[Any, Row]) -> Retired:
    """For ``for_delete``: ``rows`` are by record."""
    if not rows:
        return Retired()
    feed, already = job.context.feed, _deleted_already(job, list(rows))
    shared = {
        pk
        for pk, ids in bindings.feed_ids(job.schema.entity, rows).items()
        if any(not one.retired and not (feed and one.feed == feed.pk) for one in ids)
    }
    deleted, lines = _delete(job, [pk for pk in rows if pk not in already], shared, {}, rows)
    return Retired(len(deleted.done), {rows[pk] for pk in deleted.done}, lines)


def _deleted_already(job: Job, pks: list[Any]) -> set[Any]:
    return deleting.deleted_softly(job.schema.level, pks) if has_own_delete(job.schema.model) else set()


def _delete(
    job: Job, pks: list[Any], shared: set[Any], ids: Mapping[Any, str], rows: Mapping[Any, Row]
) -> tuple[Deletions, list[Line]]:
    """Only what is not in use, and what no other feed gives. The rest is listed."""
    names, origins = _names(job, pks), {pk: row.origin for pk, row in rows.items()}
    allowed = set(pks) - shared if job.access.may("delete", job.schema.entity.model) else set()
    going = deletable(job.schema.entity.model, allowed)
    deleted = Deletions(going) if job.preview or not going else _really_delete(job, going, rows)
    job.resolver.cache.deleted |= deleted.done
    lines = [
        _retired(pk, names[pk], ids.get(pk, ""), origins.get(pk, NO_ROW)) for pk in pks if pk in deleted.done
    ]
    whys: dict[Any, Any] = dict.fromkeys(shared, problems.OTHER_FEED) | dict.fromkeys(
        allowed, problems.IN_USE
    )
    whys |= {pk: partial(problems.NOT_RETIRED, cause=cause) for pk, cause in deleted.errors.items()}
    for pk in (pk for pk in pks if pk not in deleted.done):
        why = whys.get(pk, problems.MAY_NOT_DELETE)
        lines.append(notes.left_out(origins.get(pk, NO_ROW), why(name=names[pk])))
    return deleted, lines


def _really_delete(job: Job, pks: set[Any], rows: Mapping[Any, Row]) -> Deletions:
    """The resource's hooks are told of the records that ``rows`` have asked to delete."""
    schema, cause, instances = job.schema, job.context.cause, dict[Any, Model]()
    is_hooked = bool(rows) and job.hooks.has("before_delete_instance", "after_delete_instance")
    if is_hooked or has_own_delete(schema.model):
        unjoined = db.rows_of(schema.model).select_related(None).order_by("pk")  # no outer join can be locked
        instances = unjoined.select_for_update().in_bulk(list(pks))
    for pk in instances if is_hooked else ():
        job.hooks.tell("before_delete_instance", instances[pk], rows[pk])
    if has_own_delete(schema.model):
        deleted = deleting.delete(
            cause, schema.level, instances, lambda error: str(problems_of(error, schema)[0].message)
        )
    else:
        deleted = Deletions()
        while (left := pks - deleted.done) and (gone := history.delete(cause, schema.entity, left)):
            deleted.done |= gone  # children make way for their parent
    for pk in filter(deleted.done.__contains__, instances if is_hooked else ()):
        job.hooks.tell("after_delete_instance", instances[pk], rows[pk])
    return deleted


def _names(job: Job, pks: Sequence[Any]) -> dict[Any, str]:
    return {
        record.pk: str(record)
        for record in db.filter_in(db.rows_of(job.schema.entity.model), "pk", pks).iterator()
    }


def _retired(pk: Any, name: str, feed_id: str, origin: tuple[int, int] = NO_ROW) -> Line:
    return Line(Note.Kind.RETIRED, *origin, {"record": str(pk), "name": name, "id": feed_id})
