"""Filing questions, each once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from linking import db
from linking.keyset import KeySet
from linking.rules.matching import NOBODY, New, Record, Reference
from linking.models import Question
from linking.review.memory import BY_LINK, About, Memory
from linking.values import Values, dump_values


@dataclass(frozen=True, slots=True, eq=False)
class Ask:
    """A question that may or may not be on file already."""

    keys: KeySet
    about: About
    kind: str
    reference: Reference
    values: Values
    candidates: frozenset[Record] = NOBODY
    reason: str = ""
    detail: dict[str, Any] = field(default_factory=dict)

    def as_question(self) -> Question:
        """Unsaved, and without its candidates."""
        return Question(kind=self.kind, reason=self.reason, detail=self.detail, **self.topic())

    def topic(self) -> dict[str, Any]:
        """The columns that a question and an answer share, but for the candidates."""
        given = {name: value for name, value in self.values.items() if value is not None}
        return {
            "entity": self.keys.entity.label,
            "scope": self.keys.scope,
            "cover": self.about.subject.cover,
            "values": dump_values(self.keys.entity.model, given),
            "keys": self.keys.names(self.reference) if self.reference else [],
            "anchor": self.keys.anchor(self.reference) if self.reference else self.keys.common_anchor,
            "content": self.about.content,
        }


def ask(asks: Iterable[Ask], memory: Memory, made: Mapping[New, Any]) -> dict[About, Question]:
    """File one entity's questions, under the lock. ``made`` names the records created meanwhile."""
    questions: dict[About, Question] = {}
    grown = {}
    for one in asks:
        if one.about not in questions:
            questions[one.about] = memory.questions.get(one.about) or one.as_question()
        question = questions[one.about]
        records = (made.get(record) if isinstance(record, New) else record for record in one.candidates)
        known = {*question.candidates, *(str(memory.now.get(record)) for record in question.candidates)}
        if more := {str(record) for record in records if record is not None} - known:
            question.candidates = [*question.candidates, *sorted(more)]
            grown[one.about] = question
        if _note_expected(question, (r for r in one.candidates if isinstance(r, New) and r not in made)):
            grown[one.about] = question
        if BY_LINK in question.detail and BY_LINK not in one.detail:
            question.detail = {name: value for name, value in question.detail.items() if name != BY_LINK}
            grown[one.about] = question
    filed = [question for question in grown.values() if question.pk]
    db.rows_of(Question).bulk_update(filed, ["candidates", "detail"], batch_size=1000)
    db.rows_of(Question).bulk_create([q for q in questions.values() if not q.pk], batch_size=1000)
    return questions


def _note_expected(question: Question, records: Iterable[New]) -> bool:
    """Candidates that do not exist yet are part of the question, so they must not make its answer lapse."""
    known = {(key, value) for key, value in question.detail.get("expected", ())}
    if more := {(record.key, record.value) for record in records} - known:
        question.detail = question.detail | {"expected": sorted(known | more)}
    return bool(more)
