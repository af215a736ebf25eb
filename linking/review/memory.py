"""The open questions and standing answers that bear on some references."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from linking import db
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.rules.matching import Cover, Decision, New, Reference, Subject, about_value, strongest
from linking.models import Answer, Question
from linking.models.questions import Topic

BY_LINK = "by_link"  # in the detail of a question that only links have raised, and of its answer

ANY_FILED = """
SELECT EXISTS (SELECT FROM linking_question WHERE entity = %s AND state = 'open')
    OR EXISTS (SELECT FROM linking_answer WHERE entity = %s)
"""


class About(NamedTuple):
    """Two questions about the same thing are one question."""

    subject: Subject
    content: str = ""


def subject_of(cover: str, reference: Reference) -> Subject:
    if cover == Cover.VALUE:
        return about_value(*strongest(reference), len(reference))
    return Subject(Cover(cover), reference)


def is_settled(question: Question, now: Mapping[Any, Any]) -> bool:
    """Whether merges or deletions have left no choice. ``now`` maps a candidate to its present record."""
    left = {now[candidate] for candidate in question.candidates if candidate in now}
    return question.kind == Question.Kind.AMBIGUOUS and len(left) < min(len(question.candidates), 2)


class Memory:
    def __init__(self, finder: Finder, references: Collection[Reference]) -> None:
        self.questions: dict[About, Question] = {}
        self.answers: dict[About, Answer] = {}
        self.discards: dict[About, set[str]] = {}  # the contents of the rows that were discarded
        self.decisions: dict[Subject, Decision] = {}
        self.about_rows: set[Reference] = set()  # worth working out a row's content for
        self.now: dict[str, Any] = {}
        label = finder.entity.label
        if references and db.execute(ANY_FILED, [label, label]) == [(True,)]:
            self._load(finder, {finder.keys.common_anchor, *map(finder.keys.anchor, references)})

    def _load(self, finder: Finder, anchors: set[str]) -> None:
        questions = list(db.having(db.rows_of(Question).filter(state=Question.State.OPEN), "anchor", anchors))
        standing = db.rows_of(Answer).filter(withdrawn_at=None).order_by("pk")
        answers = list(db.having(standing, "anchor", anchors))
        ids = {record for topic in (*questions, *answers) for record in topic.candidates}
        pks = {text: finder.entity.to_pk(text) for text in ids | {a.record for a in answers if a.record}}
        now = finder.fetch(pks.values())
        self.now = {text: now[pk] for text, pk in pks.items() if pk in now}
        for question in questions:
            if (about := _about(finder.keys, question)) and not is_settled(question, self.now):
                self._note_question(about, question)
        for answer in answers:
            if about := _about(finder.keys, answer):
                self._note_answer(about, answer)

    def _note_question(self, about: About, question: Question) -> None:
        self.questions[about] = question
        if question.cover == Cover.ROW:
            self.about_rows.add(about.subject.reference)
        elif question.kind == Question.Kind.AMBIGUOUS:
            self.decisions[about.subject] = Decision(None, candidates=self._candidates(question))

    def _note_answer(self, about: About, answer: Answer) -> None:
        if answer.action == Answer.Action.DISCARD:
            self.discards.setdefault(about, set()).update(answer.detail.get("rows", ()))
        elif about not in self.questions and (not answer.record or answer.record in self.now):
            self.answers[about] = answer
            if answer.cover == Cover.ROW:
                self.about_rows.add(about.subject.reference)
            elif answer.cover != Cover.ROWS:
                record = self.now.get(answer.record)
                seen = self._candidates(answer) | {New(*pair) for pair in answer.detail.get("expected", ())}
                self.decisions[about.subject] = Decision(answer.pk, record, seen, BY_LINK in answer.detail)

    def _candidates(self, topic: Topic) -> frozenset[Any]:
        return frozenset(self.now[record] for record in topic.candidates if record in self.now)


def _about(keys: KeySet, topic: Topic) -> About | None:
    if not topic.keys:
        return About(Subject(Cover(topic.cover), ()), topic.content)
    reference = keys.recall(topic)
    return About(subject_of(topic.cover, reference), topic.content) if any(reference) else None


def note_created(made: Iterable[tuple[New, Any]]) -> None:
    """From now on, an answer that asked for a new record leads to that record."""
    for token, pk in made:
        if token.answer is not None:
            db.rows_of(Answer).filter(pk=token.answer).update(record=str(pk))
