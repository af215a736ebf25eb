"""For a preview: the constraints that are not unique ones, and what linked records would be refused for."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model, UniqueConstraint

from importer.compat.errors import guarded, null_problem, problems_of, rule_problem
from importer.runs.job import Job
from linking import db
from linking.relations import lineage
from linking.resolving import handovers
from linking.resolving.attempts import defaults_of
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import Action, Place, Plan
from linking.resolving.problems import Problem, Rejected
from linking.resolving.storage import Storage
from linking.rules.matching import New
from linking.tables.behaviour import has_clean, has_saving_code
from linking.tables.saving import assign, clean, differences, instance_from, values_of
from linking.tables.uniques import constant_default
from linking.values import Values

Verdict = tuple[Sequence[Problem], set[str]]  # its problems, and the fields that ``clean()`` may change


def of(model: type[Model]) -> list[tuple[type[Model], Any]]:
    """The constraints that are not unique ones, each with its model."""
    rules = ((part, rule) for part in lineage(model) for rule in part._meta.constraints)
    return [(part, rule) for part, rule in rules if not isinstance(rule, UniqueConstraint)]


def check(job: Job, model: type[Model], instance: Model, unknown: Collection[str]) -> None:
    """Raises ``Rejected`` if the instance breaks one of them that uses no ``unknown`` field."""
    for part, rule in of(model):
        try:
            rule.validate(part, instance, exclude=set(unknown), using=db.alias())
        except ValidationError:
            raise Rejected(rule_problem(job.schema, part, rule.name)) from None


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
        for link in handovers.wishing(job.context, level, links, indexes):
            # A record is written with all that its links give. If that fails, they are tried one by one.
            values = whole[place := link.place]
            if place not in verdicts and values.keys() - own.get(place, {}).keys():
                verdicts[place] = _examine(job, storage, link, values)
            problems, unsure = verdicts.get(place, ((), set()))
            if problems and link.values != values:
                problems, unsure = _examine(job, storage, link, link.values)
            unsure = unsure | (values.keys() - link.values.keys())
            wishes = [wish for wish in link.wishes if unsure.isdisjoint(wish.unique.names)]
            checked[link.claims[0]] = link._replace(problems=problems, wishes=wishes)
    return checked


def _examine(job: Job, storage: Storage, link: Action, values: Mapping[str, Any]) -> Verdict:
    """Of the link's record with these values, as its table would write it."""
    level, table = link.level, storage.tables[link.level.entity.label]
    model = level.model if link.outcome == "created" else table.model
    cleans = has_clean(model)
    has_rules = bool(of(model)) and not has_saving_code(model)  # which may store other values
    if not (cleans or has_rules):
        return (), set()
    given = {**job.resolver.cache.foreseen.get(link.place, {}), **values}
    if is_new := type(link.record) is New:
        given = defaults_of(level) | level.keyset.scope_values() | given
    unsaved = {name for name, value in given.items() if type(value) is New}
    if unsaved and cleans:  # it would miss those records
        return (), {field.name for field in model._meta.concrete_fields}
    try:
        with guarded() if cleans else nullcontext():
            instance = model() if is_new else instance_from(model, link.stored or {})
            assign(instance, given | dict.fromkeys(unsaved))
            before = values_of(instance)
            if cleans:
                clean(instance, given)
            if has_rules:
                check(job, model, instance, unsaved)
    except Exception as error:
        return problems_of(error, job.schema), set()
    return (), set(differences(model, before, values_of(instance)))
