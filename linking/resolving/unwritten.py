"""Notes about the cells of links that their records will not have."""

from collections.abc import Iterable, Iterator

from linking.messages import Message
from linking.resolving import problems
from linking.resolving.claims import Claim
from linking.resolving.naming import name_of_target
from linking.resolving.plans import Action, Place, Plan
from linking.values import Values, is_blank


def of_links(plan: Plan) -> dict[Claim, list[Message]]:
    """The notes of each link that has any. ``plan`` has its rows as they have turned out."""
    ids, written = plan.identities, dict[Place, Values]()
    links = {claim: plan.linked[claim] for claim in plan.used.intersection(ids.links)}
    for link in links.values():
        written.setdefault(link.place, {}).update(link.values)
    found = {}
    for claim, link in links.items():
        if claim not in ids.cache.done:  # such a link comes again where it lies below another
            own = plan.own.get(link.place)
            final = {**(link.stored or {}), **written[link.place], **(own.before_clean if own else {})}
            if notes := list(_differences(plan, claim, link, final)):
                found[claim] = notes
    return found


def missing_links(plan: Plan, claim: Claim) -> Iterator[Message]:
    """A note for each of the claim's links that ``missing="blank"`` leaves out."""
    for name, links in claim.links.items():
        for link in (link for link in links if _is_missing(plan, link)):
            yield problems.NO_SUCH(
                column=claim.level.column_of(name), value=link.words(), noun=link.level.noun
            )


def lost_members(plan: Plan, action: Action) -> Iterator[Message]:
    """The to-many values of the rows that a policy has passed over. They are in no conflict."""
    for name in (name for name, level in action.level.links.items() if level.many):
        givers = set(action.draft.donors.get(name, ())) if action.draft else set()
        others = (row for row in action.claims if row not in givers)
        yield from (note for note in _members(plan, action, name, others) if note not in action.notes)


def _differences(plan: Plan, claim: Claim, action: Action, final: Values) -> Iterator[Message]:
    """``final`` are the values that the link's record ends up with."""
    level, ids, comparable = claim.level, plan.identities, plan.context.comparable
    yield from (note for note in action.notes if note.code == "taken")
    yield from missing_links(plan, claim)
    for name, value in claim.values.items():
        old = final.get(name)
        if old == value or name in ids.withheld.get(claim, ()):
            continue
        if is_blank(old):
            yield _differs(plan, action, name, str(value), "")
        elif comparable(level.entity, name, old) != comparable(level.entity, name, value):
            yield _differs(plan, action, name, str(value), str(old))
    for name, links in claim.links.items():
        if level.links[name].many:
            yield from _members(plan, action, name, [claim])
        elif links and not _is_missing(plan, links[0]) and (old := final.get(name)) not in ids.targets(links):
            stored = "" if old is None else name_of_target(ids, links[0].level, old)
            yield _differs(plan, action, name, links[0].words(), stored)


def _members(plan: Plan, action: Action, name: str, claims: Iterable[Claim]) -> Iterator[Message]:
    """The values that these claims give the to-many link ``name``, and that the action leaves out."""
    owner, used = action.level, set(action.uses)
    given = ((claim, link) for claim in claims for link in dict.fromkeys(claim.links.get(name, ())))
    left = [(claim, link) for claim, link in given if not (link in used or _is_missing(plan, link))]
    if not left:
        return
    final = {*plan.members.of(owner.links[name]).get(action.record, ()), *action.added.get(name, ())}
    final.difference_update(action.removed.get(name, ()))
    for claim, link in left:
        if final.isdisjoint(plan.identities.targets([link])):
            about = {"column": owner.column_of(name), "origin": list(claim.origin)}
            yield problems.UNLIKE(**about, value=link.words(), noun=owner.noun)


def _differs(plan: Plan, action: Action, name: str, value: str, stored: str) -> Message:
    level, context = action.level, plan.context
    about = {"column": level.column_of(name), "value": value, "noun": level.noun}
    if action.stored and not stored and not context.may("change", level.entity.model):
        return problems.MAY_NOT_FILL(**about)
    return problems.DIFFERS(**about, stored=stored) if context.shows(level) else problems.UNLIKE(**about)


def _is_missing(plan: Plan, link: Claim) -> bool:
    return link in plan.linked and plan.linked[link].outcome == "skipped"
