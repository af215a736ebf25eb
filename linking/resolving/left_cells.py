"""The cells that an input gave in vain: they lost a conflict or to the record's own row, their value was
another record's, or their link was not followed.

Answers and merges change which claims meet at a record. Without a note of what was left, the same
input would then write such a cell, or ask about it.
"""

from collections.abc import Iterable, Iterator, Mapping

from linking.resolving.applied import Applied
from linking.resolving.claims import Claim
from linking.resolving.plans import Action
from linking.survivorship.consolidation import A_PERSON


def left_fields(applied: Applied) -> dict[Claim, list[str]]:
    """Claims, each with the fields that it gave in vain. Most that have none are left out."""
    plan, ids = applied.plan, applied.plan.identities
    # A feed knows for itself what its rows have said.
    left = {c: set(names) for c, names in ids.withheld.items() if c.level.path or not plan.context.feed}
    for claim in ids.links if plan.context.input else ():
        if claim.number < 0 or claim in ids.cache.done:
            continue
        names = {*claim.values, *claim.links}
        if claim in plan.used:
            link, is_own = plan.linked[claim], claim.level.keyset is plan.context.root.keyset
            lost = set(_lost(link))
            names = {name for name in names if name in lost or (is_own and plan.reserves(link.record, name))}
        if names or claim in ids.left:
            unlike = {name for name in names - claim.level.key_fields if not _has(applied, claim, name)}
            left[claim] = unlike.union(left.get(claim, ()))
    return {claim: sorted(names.union(plan.rulings.left(claim))) for claim, names in left.items()}


def _lost(action: Action) -> Iterator[str]:
    """The fields in which a policy, or a write while its row was held, has beaten a claim."""
    for conflict in action.draft.conflicts if action.draft else ():
        if conflict.settled_by != A_PERSON:  # that is passed over, for as long as the answer stands
            yield conflict.field
    yield from (note.params["field"] for note in action.notes if note.code == "set_since")


def _has(applied: Applied, claim: Claim, name: str) -> bool:
    """Whether the claim's record has its value by now."""
    level, ids, comparable = claim.level, applied.plan.identities, applied.plan.context.comparable
    if (pk := applied.pk_of(level, ids.record_of(claim))) is None:
        return False
    stored = applied.current(level, pk).get(name)
    if name not in claim.links:
        return stored is not None and comparable(level.entity, name, stored) == comparable(
            level.entity, name, claim.values[name]
        )
    link = level.links[name]
    targets = {applied.pk_of(link, ids.record_of(one)) for one in claim.links[name]} - {None}
    return not link.many and stored in {
        applied.current(link, one).get(link.target) if link.target else one for one in targets
    }


def followed_anew(actions: Iterable[Action], linked: Mapping[Claim, Action]) -> Iterator[Claim]:
    """The claims of the links that these actions write, and all below them."""
    for action in actions:
        for claim in action.uses:
            if (name := claim.level.relation.name) in action.values or name in action.added:
                yield from (claim, *claim.below())
            elif claim in linked:
                yield from followed_anew([linked[claim]], linked)
