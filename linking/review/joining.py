"""Joining look-alikes in a preview: an answer that is stored before any question is asked."""

from collections.abc import Iterable, Sequence
from typing import Any

from linking import bindings, db, lock
from linking.entities import Entity
from linking.errors import Refused
from linking.messages import msg
from linking.models import Answer, Binding, Question
from linking.resolving.claims import Claim
from linking.resolving.decisions import BY_LINK, JOINED, About, Ask
from linking.review.answers import chosen_record
from linking.rules.matching import Cover, Subject, about_value, strongest

TOPIC = ("cover", "values", "keys", "anchor", "content")


def topics_of(claims: Iterable[Claim]) -> list[dict[str, Any]]:
    """The key values or contents, as JSON, that answers need in order to cover these claims.

    Empty if a key includes a link, whose record may not exist yet.
    """
    found: dict[About, dict[str, Any]] = {}
    for claim in claims:
        if claim.level.key_links:
            return []
        reference = claim.reference or ()
        about = (
            About(about_value(*strongest(reference), len(reference)))
            if reference
            else About(Subject(Cover.ROW, ()), claim.content())
        )
        keys = claim.level.keyset
        values = {name: value for name, value in claim.values.items() if name in keys.fields}
        question = Ask(keys, about, Question.Kind.AMBIGUOUS, reference, values).as_question()
        topic = found.setdefault(about, {name: getattr(question, name) for name in TOPIC} | {BY_LINK: True})
        topic[BY_LINK] &= bool(claim.level.path)
        topic.setdefault("fingerprint", None if reference else claim.bound_under())
    return list(found.values())


def may_join(topics: Sequence[dict[str, Any]], *, to_stored: bool) -> bool:
    """Whether ``join`` accepts the topics. Keyless rows can join a stored record, but not a new one."""
    return bool(topics) and (to_stored or all(topic["cover"] == Cover.VALUE for topic in topics))


def join(
    entity: Entity,
    scope: str,
    topics: Sequence[dict[str, Any]],
    *,
    name: str,
    record: Any = None,
    by: str = "",
) -> Question:
    """Remember that all of ``topics`` mean ``record``, or else one new record. It imports nothing.

    Returns the answered question, which ``withdraw`` takes.
    """
    if not may_join(topics, to_stored=record is not None):
        raise Refused(msg("These cannot be joined before they are stored. Import them, and merge them then."))

    def work() -> Question:
        first, place = {name: topics[0][name] for name in TOPIC}, {"entity": entity.label, "scope": scope}
        question: Question = db.rows_of(Question).create(
            kind=Question.Kind.AMBIGUOUS,
            reason="resembles",
            state=Question.State.ANSWERED,
            detail={"name": name},
            **first | place,
        )
        pk = "" if record is None else str(chosen_record(question, record))
        for topic in topics:
            given = db.rows_of(Answer).create(
                question=question,
                action=Answer.Action.RECORD if pk else Answer.Action.CREATE,
                record=pk,
                detail={JOINED: True} | ({BY_LINK: True} if topic[BY_LINK] else {}),
                answered_by=by,
                **{name: topic[name] for name in TOPIC} | place,
            )
            if given.cover == Cover.ROW:
                bound = bindings.Bound(Binding.Kind.ROW.value, topic["fingerprint"], pk, cause=given.cause)
                bindings.save(entity, [bound])
        return question

    return lock.write(f"joining look-alikes of {entity.label}", work)
