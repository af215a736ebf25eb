"""Answering a question, joining look-alikes before any is asked, and withdrawing an answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from linking import aliases, bindings, db, lock
from linking.entities import Entity, installed_models
from linking.errors import Refused
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.messages import msg, noop
from linking.models import Answer, Binding, Question
from linking.resolving.claims import Claim
from linking.resolving.decisions import BY_LINK, COUNT, JOINED, About, Ask
from linking.review import questions
from linking.review.asking import mark_secrets
from linking.review.reopening import forget, noting_writes
from linking.rules.matching import Cover, Subject, about_value, strongest
from linking.sealing import SecretDict, reaches_secrets

Action = Answer.Action
TOPIC = ("cover", "values", "keys", "anchor", "content")

ALLOWED: dict[str, tuple[str, ...]] = {
    Question.Kind.AMBIGUOUS: (Action.RECORD, Action.CREATE, Action.DISCARD),
    Question.Kind.MISSING: (Action.RECORD, Action.CREATE, Action.DISCARD),
    Question.Kind.CONFLICT: (Action.TAKE, Action.SEPARATE, Action.DISCARD),
}


@dataclass(kw_only=True)
class Answered(questions.Released):
    answer: Answer


def answer(
    question_id: int, action: str, *, record: Any = None, takes: Mapping[str, str] | None = None, by: str = ""
) -> Answered:
    """Answer a question and import its held rows, all or nothing.

    ``record`` goes with the action ``record``. ``takes`` goes with ``take``, and names for each
    field in conflict the row to take it from, as ``7`` or ``file.csv:7``. If that brings the record
    that another question misses, its rows are imported and counted too.
    """

    def work() -> Answered:
        missing = db.rows_of(Question).filter(kind=Question.Kind.MISSING)
        settled = missing.filter(pk=question_id, state=Question.State.SETTLED).first()
        if settled and action == Action.CREATE:  # an earlier answer of the caller's loop may have created it
            return Answered(answer=_answer_to(settled, action, by))
        done = answer_all([question_id], action, record=record, takes=takes, by=by)
        while action != Action.DISCARD and questions.refresh(missing.filter(state=Question.State.OPEN)):
            questions.release(None, done)
        return done

    return lock.write(f"the answer to question {question_id}", work)


def answer_all(
    question_ids: Sequence[int],
    action: str,
    *,
    record: Any = None,
    takes: Mapping[str, str] | None = None,
    by: str = "",
) -> Answered:
    """Give several questions one answer, all or nothing. Their rows are imported in one pass.

    The caller's ``sweep()`` then finds the other questions that their records have settled.
    """

    def work() -> Answered:
        asked = _open_questions(question_ids, action)
        answers = [_answer_to(question, action, by) for question in asked]
        for question, given in zip(asked, answers, strict=True):
            if action == Action.RECORD:
                given.record = str(chosen_record(question, record))
            elif action == Action.TAKE:
                given.detail = {"takes": _chosen_values(question, takes or {})}
        db.rows_of(Answer).bulk_create(answers)
        db.filter_in(db.rows_of(Question), "pk", question_ids).update(state=Question.State.ANSWERED)
        done = Answered(answer=answers[0])
        with noting_writes(answers):
            for question, given in zip(asked, answers, strict=True):
                if question.cover == Cover.ROW and action in (Action.RECORD, Action.CREATE):
                    keys = KeySet(questions.entity_of(question.entity), question.scope)
                    _bind_row(keys.entity, keys.fingerprint(question.content), given)
            questions.release(list(question_ids), done, answer=done.answer.pk)
        done.answer.refresh_from_db()
        if action == Action.CREATE and done.rows["rejected"]:
            _check_created(answers, done)
        return done

    return lock.write(f"the answer to question {question_ids[0]}", work)


def _check_created(answers: list[Answer], done: Answered) -> None:
    """Refuse a ``create`` that created nothing. Remembered, it would go on rejecting rows."""
    vain = db.filter_in(db.rows_of(Answer), "pk", [one.pk for one in answers]).filter(record="").first()
    if vain and (len(answers) > 1 or set(done.rows) == {"rejected"}):
        text = noop("Nothing could be created, so question %(question_id)s stays open. %(kept)s")
        raise Refused(msg(text, question_id=vain.question_id, kept=done.kept[0]))


def standing_answers() -> QuerySet[Answer]:
    return db.rows_of(Answer).filter(withdrawn_at=None)


def withdraw(question_id: int, *, by: str = "") -> None:
    """Forget a question's answer, so that the next file asks again. What it imported stays."""

    def work() -> int:
        return forget(standing_answers().filter(question__in=_with_later_joins(question_id)), by)

    if not lock.write("withdrawing an answer", work):
        raise Refused(msg("Question %(question)s has no remembered answer.", question=question_id))


def _with_later_joins(question_id: int) -> list[int]:
    """A later join of a joined record has repeated what this one said, so it cannot stand without it."""
    joins, questions = standing_answers().filter(detail__has_key=JOINED, cover=Cover.VALUE), [question_id]
    for earlier in questions:
        later = joins.filter(question__gt=earlier, anchor__in=joins.filter(question=earlier).values("anchor"))
        questions += set(later.values_list("question", flat=True)).difference(questions)
    return questions


def _open_questions(ids: Sequence[int], action: str) -> list[Question]:
    found, installed = db.rows_of(Question).in_bulk(ids), installed_models()
    for pk in ids:
        if (question := found.get(pk)) is None:
            raise Refused(msg("There is no question %(id)s.", id=pk))
        if question.state == Question.State.ANSWERED:
            raise Refused(msg("Question %(id)s is answered already.", id=pk))
        if question.state == Question.State.SETTLED or question.entity not in installed:
            raise Refused(msg("Question %(id)s is settled already.", id=pk))
        if action not in ALLOWED[question.kind]:
            kind, allowed = question.get_kind_display(), ", ".join(ALLOWED[question.kind])
            raise Refused(
                msg("Question %(id)s (%(kind)s) takes: %(allowed)s.", id=pk, kind=kind, allowed=allowed)
            )
    questions.refresh(found.values())
    return [found[pk] for pk in ids]


def _answer_to(question: Question, action: str, by: str) -> Answer:
    topic = {name: getattr(question, name) for name in ("entity", "scope", "candidates", *TOPIC)}
    names = (BY_LINK, COUNT, "expected") if action == Action.RECORD else (BY_LINK, COUNT)
    detail = {name: question.detail[name] for name in names if name in question.detail}
    given = Answer(question=question, action=action, detail=detail, answered_by=by, **topic)
    if (question.reason, question.cover, action) == ("overwrite", Cover.ROW, Action.RECORD) and question.keys:
        # "It is that record" holds for the name, not only for the one row that raised the question.
        given.cover, given.content = Cover.REFERENCE, ""
    return given


def _bind_row(entity: Entity, fingerprint: str, given: Answer) -> None:
    bindings.save(
        entity, [bindings.Bound(Binding.Kind.ROW.value, fingerprint, given.record, cause=given.cause)]
    )


def chosen_record(question: Question, record: Any) -> Any:
    """The primary key for the id that a person gave. Refuses a missing, merged or hidden record."""
    entity = questions.entity_of(question.entity)
    pk, noun = entity.parse_pk(record), entity.model._meta.verbose_name
    finder = Finder(KeySet(entity, question.scope))
    now = finder.fetch([pk]).get(pk)
    if now is None and entity.scope:
        raise Refused(msg("There is no %(noun)s %(id)s in this scope.", noun=noun, id=record))
    if now != pk:
        raise aliases.absence(entity, pk)
    if pk in finder.found.hidden:
        text = noop("The %(noun)s %(record)s is hidden: restore it first, or create a new one.")
        raise Refused(msg(text, noun=noun, record=record))
    return pk


def _chosen_values(question: Question, takes: Mapping[str, str]) -> dict[str, str]:
    """Map each field to the id of the chosen value. Rows would not do: another file has other rows."""
    fields = question.detail["fields"]
    if set(takes) != set(fields):
        text = noop("Take a row for each field in conflict, and no other: %(fields)s.")
        raise Refused(msg(text, fields=", ".join(fields)))
    return {name: _option_of(name, options, str(takes[name])) for name, options in fields.items()}


def _option_of(name: str, options: list[dict[str, Any]], row: str) -> str:
    """``row`` is an option's id, or one of its rows as ``7`` or ``file.csv:7``."""
    places = ((option, f"{file}:{n}", str(n)) for option in options for file, n in option["rows"])
    fitting = list({option["id"] for option, *names in places if row in (option["id"], *names)})
    if len(fitting) != 1:
        firsts = ", ".join("{}:{}".format(*option["rows"][0]) for option in options)
        raise Refused(msg("Take %(name)s from one of: %(options)s.", name=name, options=firsts))
    return str(fitting[0])


def topics_of(claims: Iterable[Claim]) -> list[dict[str, Any]]:
    """The key values or contents, as JSON, that answers need in order to cover these claims.

    Empty if a key includes a link, whose record may not exist yet.
    """
    found: dict[About, dict[str, Any]] = {}
    for claim in claims:
        if claim.level.key_links:
            return []
        reference = claim.reference or ()
        subject = about_value(*strongest(reference), len(reference)) if reference else None
        about = About(subject) if subject else About(Subject(Cover.ROW, ()), claim.content())
        keys = claim.level.keyset
        values = {name: value for name, value in claim.values.items() if name in keys.fields}
        question = Ask(keys, about, Question.Kind.AMBIGUOUS, reference, values).as_question()
        topic = found.setdefault(about, {name: getattr(question, name) for name in TOPIC} | {BY_LINK: True})
        topic[BY_LINK] &= bool(claim.level.path) and claim.level.on_existing != "update"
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
    other_name: str = "",
    record: Any = None,
    by: str = "",
) -> Question:
    """Remember that all of ``topics`` mean ``record``, or else one new record. It imports nothing.

    ``name`` is what the file calls it, and ``other_name`` what it calls a second new record.
    Returns the answered question, which ``withdraw`` takes.
    """
    if not may_join(topics, to_stored=record is not None):
        raise Refused(msg("These cannot be joined before they are stored. Import them, and merge them then."))

    def work() -> Question:
        first, place = {name: topics[0][name] for name in TOPIC}, {"entity": entity.label, "scope": scope}
        question = Question(
            kind=Question.Kind.AMBIGUOUS,
            reason="resembles",
            state=Question.State.ANSWERED,
            detail={"name": name, "other_name": other_name},
            **first | place,
        )
        if is_secret := reaches_secrets(entity.model):
            mark_secrets(question)
        question.save(using=db.alias())
        pk = "" if record is None else str(chosen_record(question, record))
        for topic in topics:
            about: dict[str, Any] = {name: topic[name] for name in TOPIC} | place
            if is_secret:
                about["values"] = SecretDict(about["values"])
            given = db.rows_of(Answer).create(
                question=question,
                action=Answer.Action.RECORD if pk else Answer.Action.CREATE,
                record=pk,
                detail={JOINED: True} | ({BY_LINK: True} if topic[BY_LINK] else {}),
                answered_by=by,
                **about,
            )
            if given.cover == Cover.ROW:
                _bind_row(entity, topic["fingerprint"], given)
        return question

    return lock.write(f"joining look-alikes of {entity.label}", work)
