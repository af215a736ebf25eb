"""Rejecting the rows that a unique index would refuse, before anything is written."""

from collections import defaultdict

from importer.compat.errors import unique_problem
from importer.runs.job import Job
from linking.resolving import handovers
from linking.resolving.attempts import defaults_of
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import STORED, Action, Plan
from linking.resolving.problems import Problem
from linking.rules.matching import New, Record
from linking.tables import has_clean
from linking.tables.behaviour import has_saving_code
from linking.tables.uniques import unique_indexes
from linking.values import Values


def without_clashes(job: Job, plan: Plan) -> Plan:
    """A preview has no other way to know, and a bulk write that fails has to be halved again and again."""
    schema, clashes = job.schema, dict(handovers.clashing(plan))
    found = {
        names: [unique_problem(schema, list(map(schema.entity.get_field, names)))]
        for names in {*clashes.values()}
    }
    actions = (a.rejected(found[clashes[a.claims[0]]]) if a.claims[0] in clashes else a for a in plan.actions)
    return plan.revised(actions) if clashes else plan


def without_clashing_links(job: Job, plan: Plan) -> Plan:
    """Rejects the rows whose new linked record would get a unique value that a stored one has.

    Not where the run may free that value, or the model's code may change it.
    """
    changing = {
        level.keyset for level in plan.context.levels if not level.path or level.on_existing == "update"
    }
    new: dict[Level, dict[Claim, Values]] = defaultdict(dict)
    for claim in sorted(plan.used, key=lambda claim: claim.number):
        link = plan.linked[claim]
        if link.outcome == "created" and claim.level.keyset not in changing:
            new[claim.level][claim] = {name: ... if type(v) is New else v for name, v in link.values.items()}
    clashes: dict[Claim, Problem] = {}
    for level, given in new.items():
        if has_saving_code(level.model) or has_clean(level.model):
            continue
        fixed, whole = defaults_of(level) | level.keyset.scope_values(), dict[Record, Values]()
        for claim, values in reversed(given.items()):
            record = plan.linked[claim].record
            whole[record] = whole.get(record, fixed) | values
        for index in unique_indexes(level.model):
            if taken := set(index.taken(whole)):  # then its rows are written one by one
                alone = {c: fixed | values for c, values in given.items() if plan.linked[c].record in taken}
                clashes |= dict.fromkeys(index.taken(alone), unique_problem(job.schema, index.fields))

    def checked(action: Action) -> Action:
        found = map(clashes.get, plan.used_by([action])) if action.outcome in STORED else ()
        problem = next(filter(None, found), None)
        return action.rejected([problem]) if problem else action

    return plan.revised(map(checked, plan.actions)) if clashes else plan
