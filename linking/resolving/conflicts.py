"""Claims that disagree about a record: the question, and what each answer to it means."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from linking import db
from linking.keyset import digest
from linking.models import Answer, Question
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Context
from linking.resolving.decisions import About, Ask
from linking.resolving.folding import is_link, singles
from linking.resolving.identities import Identities, Pin
from linking.resolving.naming import name_of_target
from linking.resolving.plans import NOTHING, Draft
from linking.resolving.rulings import Rulings
from linking.rules.matching import (
    NO_KEY,
    Cover,
    New,
    Record,
    Reference,
    Subject,
    about_value,
    strongest,
)
from linking.survivorship import Conflict
from linking.values import Values, load_or, load_values

MOST_ROWS = 100  # that a question lists for one value


def question(identities: Identities, draft: Draft, record: Record) -> Ask:
    """About a draft's open conflicts. Every run asks it alike, and so finds its answer."""
    level = draft.claims[0].level
    fields = {conflict.field: _options(identities, conflict) for conflict in draft.open}
    ids = {name: sorted(option["id"] for option in options) for name, options in fields.items()}
    sides = level.keyset.first_names.as_first(ids)
    topic = _by_keys(identities, draft.claims) or _without_keys(draft.claims[0], record, fields)
    content = [*topic.content, sides] if topic.content else sides
    about = About(Subject(Cover.ROWS, topic.reference), digest(json.dumps(content, sort_keys=True)))
    return Ask(
        level.keyset,
        about,
        Question.Kind.CONFLICT,
        topic.reference,
        dict(topic.values),
        candidates=frozenset(() if type(record) is New else [record]),
        detail={"fields": fields} | ({"name": topic.name} if topic.name else {}),
        is_between_links=bool(level.path),
    )


class _Topic(NamedTuple):
    """The record that a conflict is about: a key's value, or else a name and ``content`` to tell it by."""

    reference: Reference = ()
    values: Mapping[str, Any] = NOTHING
    name: str = ""
    content: Sequence[Any] = ()


def _by_keys(identities: Identities, claims: Sequence[Claim]) -> _Topic | None:
    keyed = [(strongest(identities.reference(claim)), claim) for claim in claims if claim.reference]
    if not keyed:
        return None
    (key, value), claim = min(keyed, key=lambda pair: pair[0])
    keys, context = claim.level.keyset.keys, identities.context
    parts = keys[key].fields
    if any(claim.links.get(name) for name in parts):
        # A linked record may not exist before the answer, so what the cells say stands in for its id.
        spelling = min(_spelling(context, other, parts) for (by, _), other in keyed if by == key)
        scope = max(one.scope for one in context.keysets.values())
        return _Topic(name=claim.words(parts), content=[scope, spelling])
    given = identities.key_values(claim)
    reference = about_value(key, value, len(keys)).reference
    name = claim.words() if keys[key].is_feed_id and claim.words() != value else ""  # an id says little
    return _Topic(reference, {part: given[part] for part in parts if part in given}, name)


def _without_keys(claim: Claim, record: Record, disputed: Collection[str]) -> _Topic:
    name = claim.words([name for name in claim.values if name not in disputed][:3])
    return _Topic(name=name or f"{claim.level.noun} {record}", content=[str(record)])


def donors(context: Context, draft: Draft, chosen: Mapping[str, str]) -> dict[str, Claim]:
    """The claims that have the values which a person once chose."""
    return {
        conflict.field: claims[0]
        for conflict in draft.open
        for value, claims in conflict.options
        if _option_id(context, claims[0], conflict.field, value) == chosen.get(conflict.field)
    }


def absent_rivals(context: Context, questions: Collection[int]) -> Iterator[tuple[Claim, list[Claim]]]:
    """For the links of released rows: the other sides of an answered conflict, if they lack the chosen one.

    Its row is held or discarded, or its link was not followed. The person's choice is still written.
    """
    taken = db.rows_of(Answer).filter(question__in=questions, action=Answer.Action.TAKE, withdrawn_at=None)
    answers, by_value = list(taken.select_related("question")), defaultdict(list)
    for claim in context.claims if answers else ():
        for pair in enumerate(claim.reference or ()):
            by_value[claim.level.entity.label, *pair].append(claim)
    for answer in answers:
        keys = context.keysets.get(answer.entity)
        if keys and answer.keys and any(reference := keys.recall(answer)):
            claims = by_value[answer.entity, *strongest(reference)]
            if sides := list(_lacking(context, claims, answer)):
                named = load_values(keys.entity.model, answer.values)
                yield claims[0], [Claim(level, named | side, {}, reference) for level, side in sides]


def _lacking(context: Context, claims: Sequence[Claim], answer: Answer) -> Iterator[tuple[Level, Values]]:
    for name, options in answer.question.detail.get("fields", {}).items():
        givers = [claim for claim in claims if name in claim.values]
        given = {_option_id(context, claim, name, claim.values[name]) for claim in givers}
        if givers and answer.detail["takes"].get(name) not in given:
            for option in (option for option in options if option["id"] not in given):
                value = load_or(givers[0].level.entity.get_field(name), option["value"])
                if value is not None and _option_id(context, givers[0], name, value) == option["id"]:
                    yield givers[0].level, {name: value}


def are_corrected(rulings: Rulings, claims: Sequence[Claim], record: Record) -> bool:
    """Whether all that these held rows give has been set since. Kept apart, they would only double it."""
    level = claims[0].level
    given = {name for c in claims for name in (*singles(c), *filter(c.links.get, c.links))}
    return not level.path and given.issubset(rulings.meanwhile(level, record).fields)


def separate(rulings: Rulings, claims: Sequence[Claim], record: Record, answer: int) -> dict[Claim, Pin]:
    """Each different claim becomes a record. The one most like the stored record keeps it."""
    level, alike = claims[0].level, defaultdict(list)
    for claim in claims:
        alike[claim.bound_under()].append(claim)
    stored = rulings.identities.stored(level, record) or {}
    likeness = {n: sum(stored.get(f) == v for f, v in part[0].values.items()) for n, part in alike.items()}
    is_free = stored and not rulings.meanwhile(level, record).rest
    keeper = max(likeness, key=likeness.__getitem__) if is_free else None
    return {
        claim: Pin(record if name == keeper else New(NO_KEY, name, answer), answer)
        for name, part in alike.items()
        for claim in part
    }


def shown(identities: Identities, claim: Claim, name: str, value: Any) -> str:
    """One of a conflict's values, in words."""
    if is_link(value):
        return str(value[0].words([*value[0].level.key_links, *value[0].values]))
    link = claim.level.links.get(name)
    return name_of_target(identities, link, value) if link else str(value)


def _options(identities: Identities, conflict: Conflict) -> list[dict[str, Any]]:
    context = identities.context
    return [
        {
            "id": _option_id(context, claims[0], conflict.field, value),
            "value": shown(identities, claims[0], conflict.field, value),
            "rows": [
                [context.files.get(c.origin[0], ""), c.origin[1]] for c in dict.fromkeys(claims[:MOST_ROWS])
            ],
        }
        for value, claims in conflict.options
    ]


def _spelling(context: Context, claim: Claim, names: Sequence[str]) -> list[str]:
    given = singles(claim)
    return [_option_id(context, claim, name, given[name]) for name in names if name in given]


def _option_id(context: Context, claim: Claim, name: str, value: Any) -> str:
    if is_link(value):
        return claim.level.keyset.digest_of(value[0].name)
    comparable = context.comparable(claim.level.entity, name, value)
    return claim.level.keyset.digest_of(json.dumps(comparable, default=str))
