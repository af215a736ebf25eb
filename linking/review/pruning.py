"""Pruning the row values that closed questions still store."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q

from linking import db, lock
from linking.entities import installed_models
from linking.keyset import KeySet
from linking.models import Answer, Question
from linking.models.questions import Topic
from linking.review.questions import entity_of


def prune_questions(before: datetime, only: Q, *, dry_run: bool = False) -> int:
    """Delete old closed questions, or trim those with a remembered answer. Returns how many change."""

    def work() -> int:
        answers = Answer.objects.filter(question=OuterRef("pk"))
        recent = answers.filter(Q(answered_at__gte=before) | Q(withdrawn_at__gte=before))
        old = db.rows_of(Question).filter(only, asked_at__lt=before).exclude(state=Question.State.OPEN)
        old, is_remembered = old.exclude(Exists(recent)), Exists(answers.filter(withdrawn_at=None))
        needless = list(old.exclude(is_remembered).values_list("pk", flat=True))
        trimmed = [q for q in old.filter(is_remembered).iterator() if _trim_detail(q) | _trim_values(q)]
        if not dry_run:
            db.having(db.rows_of(Question), "pk", needless).delete()
            db.rows_of(Question).bulk_update(trimmed, ["detail", "values"], batch_size=500)
            given = db.having(db.rows_of(Answer), "question", [question.pk for question in trimmed])
            db.rows_of(Answer).bulk_update(filter(_trim_values, given), ["values"], batch_size=500)
        return len(needless) + len(trimmed)

    return lock.write("pruning questions", work)


def _trim_detail(question: Question) -> bool:
    """Drop all detail but the names that the title needs. True if a conflict's values went."""
    fields = question.detail.get("fields", {})
    named = {"name": question.detail["name"]} if "name" in question.detail else {}
    question.detail = {"fields": {name: [] for name in fields}, **named} if fields else named
    return any(fields.values())


def _trim_values(topic: Topic) -> bool:
    """Drop all values but those of the keys, by which the answer is found. True if any went."""
    if topic.entity not in installed_models():
        return False
    entity, count = entity_of(topic.entity), len(topic.values)
    needed = {*entity.key_fields, *KeySet.of(entity, topic).fields}
    for name in topic.values.keys() - needed:  # in place, so that secret values stay marked
        del topic.values[name]
    return len(topic.values) < count
