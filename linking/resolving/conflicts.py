"""Claims that disagree about a record: the question, and what each answer to it means."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from linking import db
from linking.keyset import digest
from linking.models import Answer, Question
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Context
from linking.resolving.decisions import PLAIN_SIDES, About, Ask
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
from linking.values import load_or

MOST_ROWS = 100  # that a question lists for one value

Fields = Mapping[str, list[dict[str, Any]]]  # the options that a question offers for each field


def question(identities: Identities, draft: Draft, record: Record) -> Ask:
    """About a draft's open conflicts. Every run asks it alike, and so finds its answer."""
    level = draft.claims[0].level
    fields = {conflict.field: _options(identities, conflict) for conflict in draft.open}
    topic = _by_keys(identities, draft.claims) or _without_keys(draft.claims[0], record, fields)
    detail: dict[str, Any] = {"fields": fields} | ({"name": topic.name} if topic.name else {})
    if level.path and _has_plain_sides(identities, draft.claims, topic, fields):
        detail[PLAIN_SIDES] = True
    return Ask(
        level.keyset,
        _about(level, topic, _ids(fields)),
        Question.Kind.CONFLICT,
        topic.reference,
        dict(topic.values),
        candidates=frozenset(() if type(record) is New else [record]),
        detail=detail,
        is_between_links=bool(level.path),
    )


class _Topic(NamedTuple):
    """The record that a conflict is about: a key's value, or else a name and ``content`` to tell it by."""

    reference: Reference = ()
    values: Mapping[str, Any] = NOTHING
    name: str = ""
    content: Sequence[Any] = ()


def _has_plain_sides(identities: Identities, links: Sequence[Claim], topic: _Topic, fields: Fields) -> bool:
    """Whether each link would find the conflict's answer by itself, and could write whatever is chosen."""
    if len(list(stand_ins(identities.context, links, fields))) < sum(map(len, fields.values())):
        return False
    return all(
        (own := _by_keys(identities, [link]))
        and (own.reference, own.content) == (topic.reference, topic.content)
        and singles(link).keys() >= set(link.level.required)
        for link in links
    )


def _ids(fields: Fields) -> dict[str, list[str]]:
    return {name: sorted(option["id"] for option in options) for name, options in fields.items()}


def _about(level: Level, topic: _Topic, ids: dict[str, list[str]]) -> About:
    sides = level.keyset.first_names.as_first(ids)
    content = [*topic.content, sides] if topic.content else sides
    return About(Subject(Cover.ROWS, topic.reference), digest(json.dumps(content, sort_keys=True)))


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


def settlement(
    identities: Identities, draft: Draft, record: Record, earlier: Sequence[Answer]
) -> tuple[Answer | None, dict[str, Claim]]:
    """An answer that settles some of a draft's open conflicts, and by field the claims that it has chosen.

    ``separate`` settles all or none. ``earlier`` are the ``answers_for`` the draft's links.
    """
    for answer, ids in _answered_fields(identities, draft, record, earlier):
        if answer.action == Answer.Action.SEPARATE and len(ids) == len(draft.open):
            return answer, {}
        takes = answer.detail.get("takes", {})
        donors = {
            one.field: one.options[ids[one.field].index(takes[one.field])][1][0]
            for one in draft.open
            if ids.get(one.field, []).count(takes.get(one.field)) == 1
        }
        if donors:
            return answer, donors
    return None, {}


def _answered_fields(
    identities: Identities, draft: Draft, record: Record, earlier: Sequence[Answer]
) -> Iterator[tuple[Answer, dict[str, list[str]]]]:
    """Answers, each with the ids of the options of those open fields that its question has covered."""
    context, level = identities.context, draft.claims[0].level
    memory = identities.memories[level.entity.label]
    if not memory.answers:
        return
    topic = _by_keys(identities, draft.claims) or _without_keys(draft.claims[0], record, ())
    apart = {one.field: _option_ids(context, one) for one in draft.open}
    # Links that have been kept separate since were one value to the person who answered.
    together = {
        one.field: [
            level.keyset.digest_of(value[0].identity) if is_link(value) else name
            for name, (value, _) in zip(apart[one.field], one.options, strict=True)
        ]
        for one in draft.open
    }
    for ids in (apart, together):
        for names in (ids, *filter(set(ids).issuperset, memory.taken_fields)):
            if answer := memory.answers.get(_about(level, topic, {n: sorted(set(ids[n])) for n in names})):
                yield answer, {name: ids[name] for name in names}
        for answer in earlier:
            sides = sides_of(answer)
            yield answer, {name: some for name, some in ids.items() if set(some) <= set(sides.get(name, ()))}


def recall_answers(context: Context, questions: Collection[int]) -> None:
    """Fill ``context.answers`` with those that stand for these questions. One about a doubt adds nothing."""
    standing = db.rows_of(Answer).filter(question__in=questions, withdrawn_at=None)
    for answer in standing.exclude(action=Answer.Action.DISCARD).select_related("question"):
        for name, ids in sides_of(answer).items():
            for one in ids:
                context.answers.setdefault((answer.entity, name, one), []).append(answer)


def sides_of(answer: Answer) -> dict[str, list[str]]:
    """By field, the ids of the values that its question offered."""
    return _ids(answer.question.detail.get("fields", {}))


def answers_for(identities: Identities, links: Sequence[Claim]) -> list[Answer]:
    """To the conflicts that these links of released rows were in, the latest first.

    Their other rows may be stored or discarded. A ``separate`` ends the choices before it.
    """
    context, level = identities.context, links[0].level
    if not context.answers or not (topic := _by_keys(identities, links)):
        return []
    given = ((n, _option_id(context, link, n, v)) for link in links for n, v in singles(link).items())
    possible = {one for side in given for one in context.answers.get((level.entity.label, *side), ())}
    known = identities.memories[level.entity.label].answers
    fitting = [one for one in possible if known.get(_about(level, topic, sides_of(one))) == one]
    fitting.sort(key=lambda one: -one.pk)
    return list(takewhile(lambda one: one.action == Answer.Action.TAKE, fitting)) or fitting[:1]


def stand_ins(context: Context, links: Sequence[Claim], fields: Fields) -> Iterator[Claim]:
    """A claim for each plain value among these options, so that a choice of it needs no row."""
    for name, link in {n: link for link in links for n in fields if n in link.level.columns}.items():
        for option in fields[name]:
            value = load_or(link.level.entity.get_field(name), option["value"])
            if value is not None and _option_id(context, link, name, value) == option["id"]:
                yield Claim(link.level, {name: value}, {}, None)


def lost_choices(
    identities: Identities, draft: Draft, record: Record, chosen: Mapping[str, str]
) -> Iterator[Conflict]:
    """An open conflict for each field that would get another value, since no row has the ``chosen`` one."""
    stored = identities.stored(draft.claims[0].level, record) or {}
    for name in sorted(chosen.keys() & draft.donors.keys() - {one.field for one in draft.conflicts}):
        givers = list(draft.donors[name])
        values = [singles(giver)[name] for giver in givers]
        ids = {_option_id(identities.context, givers[0], name, value) for value in values}
        meant = identities.targets(values[0][:1]) if is_link(values[0]) else values
        if chosen[name] not in ids and stored.get(name) not in meant:
            yield Conflict(name, [(values[0], givers)])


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
    # A later answer about an equal row of another file may have led a separated one back here.
    earlier = {name: rulings.identities.answered.get((part[0], answer)) for name, part in alike.items()}
    apart = {name: pk for name, pk in earlier.items() if pk not in (None, record)}
    return {
        claim: Pin(record if name == keeper else apart.get(name, New(NO_KEY, name, answer)), answer)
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
            "id": one,
            "value": shown(identities, claims[0], conflict.field, value),
            "rows": [
                [context.files.get(c.origin[0], ""), c.origin[1]] for c in dict.fromkeys(claims[:MOST_ROWS])
            ],
        }
        for one, (value, claims) in zip(_option_ids(context, conflict), conflict.options, strict=True)
    ]


def _option_ids(context: Context, conflict: Conflict) -> list[str]:
    """One for each value. Links that an answer has kept separate differ only in their further cells."""
    ids = [_option_id(context, claims[0], conflict.field, value) for value, claims in conflict.options]
    return [
        claims[0].level.keyset.digest_of(value[0].wording) if is_link(value) and ids.count(one) > 1 else one
        for one, (value, claims) in zip(ids, conflict.options, strict=True)
    ]


def _spelling(context: Context, claim: Claim, names: Sequence[str]) -> list[str]:
    given = singles(claim)
    return [_option_id(context, claim, name, given[name]) for name in names if name in given]


def _option_id(context: Context, claim: Claim, name: str, value: Any) -> str:
    if is_link(value):
        return claim.level.keyset.digest_of(value[0].name)
    comparable = context.comparable(claim.level.entity, name, value)
    return claim.level.keyset.digest_of(json.dumps(comparable, default=str))
