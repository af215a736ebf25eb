"""What a plan cannot know: the verdict of the site's own code, and of the database's rules."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import zip_longest
from typing import Any

from django.db import models

from importer import references
from importer.compat.errors import guarded, problems_of
from importer.compat.instances import Examiner
from importer.rows import Row, lead, rows_of
from importer.runs import rules
from importer.runs.clashes import as_if_written, without_clashes
from importer.runs.job import Job
from linking import db
from linking.lookup import Finder
from linking.resolving import handovers, problems
from linking.resolving.applying import Skipped
from linking.resolving.claims import Claim, Level
from linking.resolving.identities import Pin, own_record
from linking.resolving.plans import STORED, Action, Plan
from linking.resolving.problems import Problem
from linking.resolving.storage import Storage
from linking.rules.matching import New, Verdict
from linking.tables import has_clean
from linking.tables.behaviour import has_own_delete
from linking.tables.saving import assign, instance_from
from linking.values import Values, stored_as


class _RanQuery(BaseException):
    """Not an Exception, so that no handler in the site's ``clean()`` swallows it."""


def pins(job: Job, rows: list[Row]) -> dict[Claim, Pin]:
    """The records of rows that are not matched by keys: a plain insert's, a hook's and an export's."""
    if job.inserts:
        return {row: Pin(own_record(row)) for row in rows if not row.problems}
    if job.hooks.finds:
        return _found_by_hook(job, [row for row in rows if not row.problems])
    return {} if job.feed else _referenced(job, rows)


def _found_by_hook(job: Job, rows: list[Row]) -> dict[Claim, Pin]:
    found: dict[Claim, Pin] = {}
    job.hooks.found.clear()
    for row in rows:
        try:
            with guarded():
                instance, is_new = job.hooks.find(row)
            found[row] = Pin(own_record(row) if is_new or instance is None else instance.pk)
        except Exception as error:
            row.problems = problems_of(error, job.schema)
    return found


def _referenced(job: Job, rows: list[Row]) -> dict[Claim, Pin]:
    """A reference counts only for a record that the row could have matched by its keys too."""
    places = {file: references.position(given.source.header) for file, given in job.inputs.items()}
    if set(places.values()) == {None}:
        return {}
    level, signer = job.schema.level, references.References(job.schema.entity)
    pks = {
        row: signer.pk_in(row.cells[at])
        for row in rows
        if not row.problems and (at := places[row.origin[0]]) is not None
    }
    finder = Finder(level.keyset, visible=job.context.visible(level.entity))
    now = finder.fetch(pk for pk in pks.values() if pk is not None)
    usable = {pk for pk, record in now.items() if pk == record and pk not in finder.found.hidden}
    return {row: Pin(pk, by_reference=True) for row, pk in pks.items() if pk in usable}


def without_skipped(
    job: Job, rows: list[Row], planner: Callable[[list[Row]], Plan], examiner: Examiner
) -> Plan:
    """The rows' plan. Of several for one record, those that ``skip_row`` picks are not combined."""
    plan, skipped, verdicts = planner(rows), dict[Claim, Action](), dict[Claim, Verdict]()
    if not job.hooks.has("skip_row"):
        return plan
    # The hook judges one row at a time, so each is planned without the others of its record.
    for layer in zip_longest(*(rows_of(action) for action in plan.actions if len(action.claims) > 1)):
        alone = planner([row for row in layer if row])
        # A row that agrees with its record stays, or it and another would take turns from run to run.
        for action in (action for action in alone.stored if action.outcome != "unchanged"):
            try:
                with guarded():
                    examiner.ask_skip_row(action, _given(action), partial(_related, alone, action))
            except Skipped:
                row = lead(action)
                skipped[row], verdicts[row] = action, alone.identities.verdicts[row]
            except Exception as error:
                problems_of(error, job.schema)  # the row is rejected when it is examined
    if not skipped:
        return plan
    plan = planner([row for row in rows if row not in skipped])
    plan.identities.verdicts.update(verdicts)
    # A skipped row is bound to its stored record, but must not speak for a feed's id beside one that is not.
    spoken = {action.record for action in plan.actions} if job.feed else ()
    left = (
        Action(
            one.claims, "skipped", one.record if one.stored and one.record not in spoken else None, one.stored
        )
        for one in skipped.values()
    )
    return plan.revised(sorted([*plan.actions, *left], key=lambda action: lead(action).number))


def to_delete(job: Job, plan: Plan) -> tuple[Plan, list[Action]]:
    """The plan without the rows that ``for_delete`` picks, and the actions of those that have a record."""
    doomed: list[Action] = []

    def is_picked(row: Row, stored: Values | None) -> bool:
        instance = job.hooks.instance(row, stored)
        job.hooks.turn_to(row)
        with guarded():
            return bool(job.schema.resource.for_delete(row.data, instance))

    def checked(action: Action) -> Action:
        try:
            picked = [is_picked(row, action.stored) for row in rows_of(action)]
        except Exception as error:
            return action.rejected(problems_of(error, job.schema))
        if not all(picked):
            return action.rejected([Problem("", problems.PARTLY_DELETED())]) if any(picked) else action
        doomed.extend([action] if action.stored else [])
        return Action(action.claims, "skipped", stored=action.stored)

    def is_to_ask(action: Action) -> bool:
        row = action.claims[0]
        if action.outcome == "held":  # a soft deletion hides the record from its own row
            is_hidden = getattr(plan.identities.verdicts.get(row), "reason", "") == "hidden"
            return is_hidden and bool(action.asks) and has_own_delete(job.schema.model)
        # A row that only names a record to delete lacks whatever a new record would need.
        return action.outcome in STORED or (action.outcome == "rejected" and not row.problems)

    if job.hooks.deletes:
        plan = plan.revised(checked(action) if is_to_ask(action) else action for action in plan.actions)
    return plan, doomed


def checked(job: Job, plan: Plan, storage: Storage, examiner: Examiner) -> Plan:
    """For a preview, and before a bulk write. Row by row, ``save()`` and the database have the last word."""
    model = job.schema.model
    if storage.row_by_row and not job.preview:
        return plan
    has_rules = bool(rules.of(model))

    def notice(*_: Any) -> None:
        raise _RanQuery

    if job.hooks.see_instances or has_clean(model) or (has_rules and job.preview):
        try:  # a clean() that reads the database must see the earlier rows
            with nullcontext() if job.preview else db.connection().execute_wrapper(notice):
                plan = plan.revised(_examined(job, plan, examiner, has_rules=has_rules and job.preview))
        except _RanQuery:
            storage.go_row_by_row()
            return plan
        if has_clean(model) and not storage.row_by_row:  # it may have changed a unique value
            plan = plan.revised(action._replace(wishes=()) for action in plan.actions)
            plan = handovers.with_wishes(plan, storage.unique_indexes)
    if job.preview:
        plan = rules.without_nulls(job, plan)
        return as_if_written(job, plan, rules.checked_links(job, plan, storage))
    # The database tries unique indexes last, so a row that breaks another rule too is rejected for that.
    return plan if has_rules else without_clashes(job, plan)


def _examined(job: Job, plan: Plan, examiner: Examiner, *, has_rules: bool) -> list[Action]:
    hooked, actions, records = job.hooks.see_instances, list(plan.actions), {}
    for n, action in enumerate(plan.actions):
        if action.outcome in STORED and (hooked or action.outcome != "unchanged"):
            try:
                with guarded() if hooked else nullcontext():
                    actions[n], record = _examine(job, plan, examiner, action)
                if has_rules:
                    records[n] = record
            except Skipped:
                actions[n] = action._replace(outcome="skipped")
            except Exception as error:
                actions[n] = action.rejected(problems_of(error, job.schema))
    for n, found in rules.broken(job, job.schema.model, records).items():
        actions[n] = actions[n].rejected(found)
    return actions


def _examine(job: Job, plan: Plan, examiner: Examiner, action: Action) -> tuple[Action, rules.Unwritten]:
    unsaved = {name: value for name, value in action.values.items() if isinstance(value, New)}
    given = _given(action) | ({} if examiner.needs_related else dict.fromkeys(unsaved))
    step = examiner.examine(action, given, partial(_related, plan, action))
    if job.preview and job.hooks.has("before_save_instance") and examiner.is_to_save(step):
        examiner.resource.before_save_instance(
            step.instance, step.row, **job.hooks.for_row(lead(action).number)
        )
    record = rules.Unwritten(step.instance, unsaved)
    values = step.differences(step.instance)  # hooks and clean() may have changed values
    action = action._replace(planned=action.values)
    if action.stored is None:
        return action._replace(values={**action.values, **values, **unsaved}), record
    is_changed = values or unsaved or action.added or action.removed
    return action._replace(values=values | unsaved, outcome="updated" if is_changed else "unchanged"), record


def _given(action: Action) -> Values:
    """Its values, with the scope of a new record."""
    return {**action.values, **(action.level.keyset.scope_values() if action.stored is None else {})}


def _related(plan: Plan, action: Action, level: Level, pointer: Any) -> models.Model | None:
    if not isinstance(pointer, New):
        known = plan.identities.finder(level).found.records.get(pointer) if level.target is None else None
        return instance_from(level.model, known) if known else None
    stand_in = level.model()
    for claim in action.uses:
        if claim.level is level:
            planned = plan.values_of(plan.linked[claim]) if claim in plan.linked else {}
            assign(stand_in, claim.values | {n: v for n, v in planned.items() if type(v) is not New})
    if stand_in.pk is None and isinstance(stored_as(level.model._meta.pk), models.IntegerField):
        stand_in.pk = -1  # so that clean() finds the link set
    return stand_in
