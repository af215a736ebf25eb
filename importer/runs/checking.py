"""What a plan cannot know: the verdict of the site's own code, and of the database's rules."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

from django.db import models

from importer import references
from importer.compat.errors import guarded, problems_of, unique_problem
from importer.compat.instances import Examiner
from importer.rows import Row, lead, rows_of
from importer.runs.job import Job
from linking import db
from linking.lookup import Finder
from linking.resolving import handovers, problems
from linking.resolving.applying import Skipped
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Cache
from linking.resolving.identifying import Pin, own_record
from linking.resolving.plans import STORED, Action, Plan
from linking.resolving.problems import Problem
from linking.resolving.storage import Storage
from linking.rules.matching import New
from linking.tables import has_clean
from linking.tables.behaviour import unique_sets
from linking.tables.saving import assign, instance_from
from linking.values import Values, stored_as


class _Queried(BaseException):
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


def to_delete(job: Job, plan: Plan) -> tuple[Plan, list[Action]]:
    """The plan without the rows that ``for_delete`` picks, and the actions of those that have a record."""
    doomed: list[Action] = []

    def is_picked(row: Row, stored: Values | None) -> bool:
        instance = instance_from(job.schema.model, stored) if stored else job.hooks.new_instance(row)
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

    if job.hooks.deletes:
        # A row that only names a record to delete lacks whatever a new record would need.
        planned = (
            a.outcome in STORED or (a.outcome == "rejected" and not a.claims[0].problems)
            for a in plan.actions
        )
        plan = plan.revised(
            checked(a) if is_so else a for a, is_so in zip(plan.actions, planned, strict=True)
        )
    return plan, doomed


def checked(job: Job, plan: Plan, storage: Storage, examiner: Examiner) -> Plan:
    """For a preview, and before a bulk write. Row by row, ``save()`` and the database have the last word."""
    model = job.schema.model
    if storage.row_by_row and not job.preview:
        return plan
    for names in unique_sets(model):
        plan = _without_clashes(job, plan, names)
    has_rules = job.preview and len(model._meta.constraints) > len(model._meta.total_unique_constraints)
    if not (job.hooks.see_instances or has_clean(model) or has_rules):
        return plan

    def notice(*_: Any) -> None:
        raise _Queried

    try:  # a clean() that reads the database must see the earlier rows
        with nullcontext() if job.preview else db.connection().execute_wrapper(notice):
            return plan.revised(list(_examined(job, plan, examiner, has_rules=has_rules)))
    except _Queried:
        storage.go_row_by_row()
        return plan


def _examined(job: Job, plan: Plan, examiner: Examiner, *, has_rules: bool) -> Iterator[Action]:
    hooked = job.hooks.see_instances
    for action in plan.actions:
        if action.outcome in STORED and (hooked or action.outcome != "unchanged"):
            try:
                with guarded() if hooked else nullcontext():
                    action = _examine(job, plan, examiner, action, has_rules)
            except Skipped:
                action = action._replace(outcome="skipped")
            except Exception as error:
                action = action.rejected(problems_of(error, job.schema))
        yield action


def _examine(job: Job, plan: Plan, examiner: Examiner, action: Action, has_rules: bool) -> Action:
    unsaved = {name: value for name, value in action.values.items() if isinstance(value, New)}
    given = {**action.values, **({} if examiner.needs_related else dict.fromkeys(unsaved))}
    scope = action.level.keyset.scope_values() if action.stored is None else {}
    step = examiner.examine(action, given | scope, partial(_related, plan, action))
    if job.preview and job.hooks.has("before_save_instance") and examiner.is_to_save(step):
        examiner.resource.before_save_instance(
            step.instance, step.row, **job.hooks.for_row(lead(action).number)
        )
    if has_rules:
        step.instance.validate_constraints(exclude=set(unsaved))
    values = step.differences(step.instance)  # hooks and clean() may have changed values
    if action.stored is None:
        values.pop(job.schema.model._meta.pk.name, None)
        return action._replace(values={**action.values, **values, **unsaved})
    is_changed = values or unsaved or action.added or action.removed
    return action._replace(values=values | unsaved, outcome="updated" if is_changed else "unchanged")


def _related(plan: Plan, action: Action, level: Level, pointer: Any) -> models.Model | None:
    if not isinstance(pointer, New):
        known = plan.identities.finder(level).found.records.get(pointer) if level.target is None else None
        return instance_from(level.model, known) if known else None
    stand_in = level.model()
    for claim in action.uses:
        if claim.level is level:
            planned = plan.linked[claim].values if claim in plan.linked else {}
            assign(stand_in, claim.values | {n: v for n, v in planned.items() if type(v) is not New})
    if stand_in.pk is None and isinstance(stored_as(level.model._meta.pk), models.IntegerField):
        stand_in.pk = -1  # so that clean() finds the link set
    return stand_in


def _without_clashes(job: Job, plan: Plan, names: tuple[str, ...]) -> Plan:
    """A preview has no other way to know, and a bulk write that fails has to be halved again and again."""
    schema = job.schema
    if not any(name in schema.level.in_file for name in names):
        return plan
    given = ((action, handovers.taken(action, names)) for action in plan.stored)
    wanted = {action.claims[0]: unique[1] for action, unique in given if unique}
    if not wanted:
        return plan
    rows = db.rows_of(schema.model).order_by()
    for place, name in enumerate(names):
        rows = db.filter_in(rows, name, {v[place] for v in wanted.values() if not isinstance(v[place], New)})
    holders = {tuple(values): pk for pk, *values in rows.values_list("pk", *names)}
    clashing = set(_clashing(job, plan, names, wanted, holders))
    problem = unique_problem(schema.model, list(names), ", ".join(map(schema.column_of, names)))
    return plan.revised(a.rejected([problem]) if a.claims[0] in clashing else a for a in plan.actions)


def _clashing(
    job: Job, plan: Plan, names: tuple[str, ...], wanted: dict[Claim, Any], holders: dict[Any, Any]
) -> Iterator[Claim]:
    """The rows whose ``wanted`` values a record will still hold when their turn comes."""
    cache = job.resolver.cache if job.preview else Cache()  # else the table has what earlier chunks wrote
    foreseen, moved = cache.unique[names], cache.moved[names]
    if any(getattr(rule, "deferrable", None) for rule in job.schema.model._meta.constraints):
        moved.update(action.record for action in plan.stored if action.claims[0] in wanted)
    for action in (*handovers.giving_way(plan.stored), *plan.stored):
        if values := wanted.pop(action.claims[0], None):
            holder = holders.get(values, action.record)
            if values in foreseen or not (holder == action.record or holder in moved):
                yield action.claims[0]
                continue
            if job.preview:
                foreseen.add(values)
            if action.stored:
                moved.add(action.record)
