"""For a preview: the constraints that are not unique ones, and what linked records would be refused for."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError, InternalError, ProgrammingError
from django.db.models import ForeignKey, Model, UniqueConstraint
from django.db.models.expressions import DatabaseDefault

from importer.compat.errors import guarded, null_problem, problems_of, rule_problem
from importer.runs.job import Job
from linking import db
from linking.relations import lineage
from linking.resolving import handovers
from linking.resolving.attempts import defaults_of
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import Action, Place, Plan
from linking.resolving.problems import Problem
from linking.resolving.storage import Storage
from linking.rules.matching import New
from linking.tables import supposing
from linking.tables.behaviour import has_clean, has_saving_code, is_expression
from linking.tables.saving import assign, clean, differences, instance_from, values_of
from linking.tables.text import Table
from linking.tables.uniques import constant_default
from linking.values import AnyField, Values

K = TypeVar("K")
Verdict = tuple[Sequence[Problem], set[str]]  # its problems, and the fields that ``clean()`` may change

# A value is unfit, a function in the condition raises, or the condition uses a column that has no field.
UNANSWERED = (
    DataError,
    IntegrityError,
    InternalError,
    ProgrammingError,
    TypeError,
    ValueError,
    ValidationError,
)


class Unwritten(NamedTuple):
    """A record as it would be written. A rule that uses an ``unknown`` field is not tried."""

    instance: Model
    unknown: Collection[str]


def of(model: type[Model]) -> list[tuple[type[Model], Any]]:
    """The constraints that are not unique ones, each with its model, in the database's order."""
    parts = reversed(lineage(model))
    rules = (
        (part, rule) for part in parts for rule in sorted(part._meta.constraints, key=attrgetter("name"))
    )
    return [(part, rule) for part, rule in rules if not isinstance(rule, UniqueConstraint)]


def broken(job: Job, model: type[Model], records: Mapping[K, Unwritten]) -> dict[K, Sequence[Problem]]:
    """For each record that breaks one of them, the problem of the first that the database would try."""
    found: dict[K, Sequence[Problem]] = {}
    for part, rule in of(model) if records else ():
        rest = {key: record for key, record in records.items() if key not in found}
        failing, singly = _ask_at_once(Table(part), rule.name, rest)
        for key in singly:
            try:
                rule.validate(part, rest[key].instance, exclude=set(rest[key].unknown), using=db.alias())
            except ValidationError:
                failing.append(key)
            except Exception as error:
                found[key] = problems_of(error, job.schema)
        if failing:
            found |= dict.fromkeys(failing, (rule_problem(job.schema, part, rule.name),))
    return found


def _ask_at_once(table: Table, rule: str, records: Mapping[K, Unwritten]) -> tuple[list[K], list[K]]:
    """The records that break a check constraint, and those that have to be asked about one by one."""
    fields = supposing.fields_in(table, condition := supposing.check_condition(table, rule))
    names = {field.name for field in fields}
    known = {key: one.instance for key, one in records.items() if names.isdisjoint(one.unknown)}
    if supposing.can_ask(table, fields):
        values = {key: {f.name: _value(one, f) for f in fields} for key, one in known.items()}
        plain = [key for key in values if not any(map(is_expression, values[key].values()))]
        with suppress(*UNANSWERED):
            places = supposing.failing(table, condition, [values[key] for key in plain])
            return [plain[place] for place in places], list(known.keys() - plain)
    return [], list(known)


def _value(instance: Model, field: AnyField) -> Any:
    value = getattr(instance, field.attname)
    return field.db_default if isinstance(value, DatabaseDefault) else value


def without_nulls(job: Job, plan: Plan) -> Plan:
    """Rejects the rows whose new record lacks a value that it needs, if no code could give it one."""
    level, meta = job.schema.level, job.schema.entity.model._meta
    has_code = job.hooks.see_instances or has_saving_code(level.model)
    if has_code or job.context.pending[level.entity.label].has_site_triggers or not meta.managed:
        return plan
    given = level.id_fields | level.keyset.scope_values().keys()
    fields = (f for f in meta.concrete_fields if not (f.null or f.generated or f.name in given))
    needed = {f.name: [null_problem(job.schema, f)] for f in fields if constant_default(f) is None}

    def checked(action: Action) -> Action:
        lacking = (name for name in needed if action.outcome == "created" and action.values.get(name) is None)
        return action.rejected(needed[name]) if (name := next(lacking, None)) else action

    return plan.revised(map(checked, plan.actions)) if needed else plan


def checked_links(job: Job, plan: Plan, storage: Storage) -> dict[Claim, Action]:
    """The actions of the links that write to a record, each with its problems and its wishes."""
    by_level: dict[Level, list[Action]] = defaultdict(list)
    whole: dict[Place, Values] = defaultdict(dict)  # what the plan gives each record
    own = {place: action.values for place, action in plan.own.items()}
    for claim in sorted(plan.used, key=lambda claim: claim.number):
        link = plan.linked[claim]
        if claim.level.keyset is plan.context.root.keyset:
            values = {n: v for n, v in plan.values_of(link).items() if not plan.reserves(link.record, n)}
            link = link._replace(values=values, outcome="updated" if link.place in own else link.outcome)
        if link.values:
            by_level[claim.level].append(link)
            whole[link.place].update({**link.values, **own.get(link.place, {})})
    checked, verdicts = {}, dict[Place, Verdict]()
    for level, links in by_level.items():
        indexes = [] if has_saving_code(level.model) else storage.linked_indexes[level.model]
        links = handovers.wishing(job.context, level, links, indexes)
        # A record is written with all that its links give. If that fails, they are tried one by one.
        firsts = {link.place: link for link in reversed(links) if link.place not in verdicts}
        giving = (place for place in firsts if whole[place].keys() - own.get(place, {}).keys())
        verdicts |= _verdicts(job, storage, {p: firsts[p]._replace(values=whole[p]) for p in giving})
        failed = (link for link in links if link.place in verdicts and verdicts[link.place][0])
        alone = _verdicts(
            job, storage, {one.claims[0]: one for one in failed if one.values != whole[one.place]}
        )
        dangling = _dangling_defaults(job, level)
        for link in links:
            problems, unsure = alone.get(link.claims[0]) or verdicts.get(link.place, ((), set()))
            if dangling and link.outcome == "created" and not problems:
                problems = [dangling[name] for name in dangling if name not in whole[link.place]][:1]
            unsure = unsure | (whole[link.place].keys() - link.values.keys())
            wishes = [wish for wish in link.wishes if unsure.isdisjoint(wish.unique.names)]
            checked[link.claims[0]] = link._replace(problems=problems, wishes=wishes)
    return checked


def _dangling_defaults(job: Job, level: Level) -> dict[str, Problem]:
    """By field, the problems of the link's ``defaults`` that name a missing record."""
    found = {}
    for name, value in defaults_of(level).items():
        key = level.entity.get_field(name)
        if not isinstance(key, ForeignKey) or value is None:
            continue
        target = key.target_field
        may_come = any(
            issubclass(o.model, target.model) and target.name in o.columns for o in job.context.levels
        )
        if not (may_come or db.rows_of(target.model).filter(**{target.name: value}).exists()):
            for rule in supposing.foreign_keys(key):
                found[name] = rule_problem(job.schema, key.model, rule)
    return found


def _verdicts(job: Job, storage: Storage, links: Mapping[K, Action]) -> dict[K, Verdict]:
    """Of each link's record with its values, as its table would write it."""
    verdicts, by_model = {}, defaultdict[type[Model], dict[K, Unwritten]](dict)
    for key, link in links.items():
        model = link.level.model if link.outcome == "created" else storage.tables[link.place[0]].model
        verdicts[key], record = _cleaned(job, model, link)
        if record:
            by_model[model][key] = record
    for model, records in by_model.items():
        verdicts |= {key: (problems, set()) for key, problems in broken(job, model, records).items()}
    return verdicts


def _cleaned(job: Job, model: type[Model], link: Action) -> tuple[Verdict, Unwritten | None]:
    """The verdict of ``clean()``, and the record if constraints are still to judge it."""
    level, cleans = link.level, has_clean(model)
    has_rules = bool(of(model)) and not has_saving_code(model)  # which may store other values
    if not (cleans or has_rules):
        return ((), set()), None
    given = {**job.resolver.cache.foreseen.get(link.place, {}), **link.values}
    if is_new := type(link.record) is New:
        given = defaults_of(level) | level.keyset.scope_values() | given
    unsaved = {name for name, value in given.items() if type(value) is New}
    if unsaved and cleans:  # it would miss those records
        return ((), {field.name for field in model._meta.concrete_fields}), None
    try:
        with guarded() if cleans else nullcontext():
            instance = model() if is_new else instance_from(model, link.stored or {})
            assign(instance, given | dict.fromkeys(unsaved))
            before = values_of(instance)
            if cleans:
                clean(instance, given)
    except Exception as error:
        return (problems_of(error, job.schema), set()), None
    changed = set(differences(model, before, values_of(instance)))
    return ((), changed), Unwritten(instance, unsaved) if has_rules else None
