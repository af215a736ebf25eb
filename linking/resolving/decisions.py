"""Questions that a plan raises, and the open questions and standing answers that bear on it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Min, Q

from linking import aliases, db
from linking.keys import FEED
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.models import Answer, Question
from linking.models.questions import Topic
from linking.rules.matching import (
    NO_KEY,
    NOBODY,
    Cover,
    Decision,
    New,
    Record,
    Reference,
    Subject,
    about_value,
    strongest,
)
from linking.values import Values, dump_values

# In the detail of a question, and of its answer:
BY_LINK = "by_link"  # only links have raised it
JOINED = "joined"  # all answers to its question mean one record
COUNT = "count"  # of the candidates, if there are more than it lists
PLAIN_SIDES = "plain_sides"  # of a conflict between links: each can heed a choice without the others


class About(NamedTuple):
    """Two questions about the same thing are one question."""

    subject: Subject
    content: str = ""


@dataclass(frozen=True, slots=True, eq=False)
class Ask:
    """A question that may or may not be on file already."""

    keys: KeySet
    about: About
    kind: str
    reference: Reference  # empty if it names a record that does not exist yet
    values: Values
    candidates: frozenset[Record] = NOBODY
    reason: str = ""
    detail: dict[str, Any] = field(default_factory=dict)
    is_between_links: bool = False  # their conflict, or a doubt about one of its sides

    def as_question(self) -> Question:
        """Unsaved, and without its candidates."""
        keys = self.keys
        given = {name: v for name, v in self.values.items() if v is not None or name in keys.fields}
        ids = {key.name: v for key, v in zip(keys.keys, self.reference, strict=False) if key.is_feed_id and v}
        return Question(
            kind=self.kind,
            reason=self.reason,
            detail=self.detail,
            entity=keys.entity.label,
            scope=keys.scope,
            cover=self.about.subject.cover,
            values=dump_values(keys.entity.model, {n: v for n, v in given.items() if n[0] != FEED}) | ids,
            keys=keys.names(self.reference) if self.reference else [],
            anchor=keys.anchor(self.reference) if self.reference else keys.common_anchor,
            content=self.about.content,
        )


def is_settled(question: Question, now: Mapping[Any, Any]) -> bool:
    """Whether merges or deletions have left no choice. ``now`` maps a candidate to its present record."""
    left = {now[candidate] for candidate in question.candidates if candidate in now}
    is_listed = question.kind == Question.Kind.AMBIGUOUS and COUNT not in question.detail
    return is_listed and len(left) < min(len(question.candidates), 2)


class Memory:
    """What is on file about some references of one entity."""

    def __init__(self, finder: Finder, references: Collection[Reference]) -> None:
        self.questions: dict[About, Question] = {}
        self.answers: dict[About, Answer] = {}  # to conflicts
        self.decisions: dict[Subject, Decision] = {}
        self.asked: set[tuple[int, str]] = set()  # the strongest values of the open questions
        self.joined: dict[tuple[int, str], int] = {}  # those joined to a look-alike, with the answer
        self.now: dict[str, Any] = {}  # the records that they name, through merges
        if references:
            self._load(finder, {finder.keys.common_anchor, *map(finder.keys.anchor, filter(any, references))})

    def _load(self, finder: Finder, anchors: set[str]) -> None:
        questions = list(
            db.filter_in(db.rows_of(Question).filter(state=Question.State.OPEN), "anchor", anchors)
        )
        # What an answer says of one row is in that row's binding.
        standing = db.rows_of(Answer).filter(withdrawn_at=None).exclude(cover=Cover.ROW)
        answers = list(
            db.filter_in(standing.exclude(action=Answer.Action.DISCARD), "anchor", anchors).order_by("pk")
        )
        ids = {record for topic in (*questions, *answers) for record in topic.candidates}
        pks = {text: finder.entity.to_pk(text) for text in ids | {a.record for a in answers if a.record}}
        now = finder.fetch(pks.values())
        self.now = {text: now[pk] for text, pk in pks.items() if pk in now}
        joined = {answer.question_id for answer in answers if JOINED in answer.detail and not answer.record}
        firsts = db.filter_in(standing, "question", joined).values_list("question").annotate(Min("pk"))
        self._firsts = dict(firsts) if joined else {}  # the answer that names the record of each
        for question, about in zip(questions, about_each(finder.keys, questions), strict=True):
            if about and not is_settled(question, self.now):
                self._note_question(about, question)
        latest: dict[About, dict[About | None, Answer]] = defaultdict(dict)  # by what they were first about
        for answer, about in zip(answers, about_each(finder.keys, answers), strict=True):
            if about and about not in self.questions and (not answer.record or answer.record in self.now):
                self._note_answer(about, answer)
                latest[about][_about(finder.keys, answer)] = answer
        for about, given in latest.items():
            if len(given) > 1 and about.subject.cover != Cover.ROWS:
                # A merge of parents has made one question of several. The record of each answer fits it.
                key, value = strongest(about.subject.reference)
                holders = finder.holdings([about.subject.reference]).holders[key]
                holders[value] = holders[value] | {self.now[a.record] for a in given.values() if a.record}

    @cached_property
    def taken_fields(self) -> list[tuple[str, ...]]:
        """The sets of fields that the answers have chosen values for, the largest first."""
        found = {tuple(sorted(one.detail["takes"])) for one in self.answers.values() if "takes" in one.detail}
        return sorted(found, key=lambda names: (-len(names), names))

    def _note_question(self, about: About, question: Question) -> None:
        self.questions[about] = question
        if about.subject.reference:
            self.asked.add(strongest(about.subject.reference))
        if question.kind == Question.Kind.AMBIGUOUS and question.cover != Cover.ROW:
            self.decisions[about.subject] = Decision(None, candidates=self._candidates(question))

    def _note_answer(self, about: About, answer: Answer) -> None:
        if answer.cover == Cover.ROWS:
            self.answers[about] = answer
        else:
            detail, record = answer.detail, self.now.get(answer.record)
            seen = self._candidates(answer) | {New(*pair) for pair in detail.get("expected", ())}
            if JOINED in detail and about.subject.reference:
                self.joined[strongest(about.subject.reference)] = answer.pk
            if JOINED in detail and record is None:
                record = New(NO_KEY, JOINED, self._firsts[answer.question_id])
            self.decisions[about.subject] = Decision(
                answer.pk, record, seen, BY_LINK in detail, COUNT in detail
            )

    def _candidates(self, topic: Topic) -> frozenset[Any]:
        return frozenset(self.now[record] for record in topic.candidates if record in self.now)


def answered_values(keys: KeySet) -> list[tuple[tuple[int, str], tuple[str, Any]]]:
    """The key values that people have led to a record, each with that record or a name for a new one."""
    answers = db.rows_of(Answer).filter(entity=keys.entity.label, scope=keys.scope, withdrawn_at=None)
    leading = answers.exclude(cover=Cover.ROW).filter(~Q(record="") | Q(detail__has_key=JOINED))
    return [
        (
            strongest(reference),
            ("record", keys.entity.to_pk(one.record)) if one.record else (JOINED, one.question_id),
        )
        for one in aliases.with_survivors(keys.entity, leading)
        if one.keys and any(reference := keys.recall(one))
    ]


def about_each(keys: KeySet, topics: Sequence[Topic]) -> list[About | None]:
    """What each is about under today's keys, and after any merges. None if it gives no key now."""
    return [_about(keys, topic) for topic in aliases.with_survivors(keys.entity, topics)]


def _about(keys: KeySet, topic: Topic) -> About | None:
    if not topic.keys:
        return About(Subject(Cover(topic.cover), ()), topic.content)
    if not any(reference := keys.recall(topic)):
        return None
    if topic.cover == Cover.VALUE:
        return About(about_value(*strongest(reference), len(reference)), topic.content)
    return About(Subject(Cover(topic.cover), reference), topic.content)
