"""Questions: counting their rows, closing those that are settled, and pruning the closed ones."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any, cast

from django.apps import apps
from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.dispatch import Signal

from linking import aliases, bindings, db, index, lock
from linking.entities import Entity, entity_or_plain, installed_models
from linking.errors import Refused
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.models import Answer, Binding, Question
from linking.models.questions import Topic
from linking.relations import links_to
from linking.resolving.decisions import COUNT, About, about_each, is_settled
from linking.review.asking import MOST_CANDIDATES, NAMES
from linking.rules import matching
from linking.rules.matching import Cover

logger = logging.getLogger("linking")

MOST_PENDING = 1_000  # queued records that a page works into its look-up by itself
STALE = "stale"  # in the detail of an open question that a merge may have made pointless

closed = Signal()
"""Sent under the lock with ``questions``: ids that are open no longer, or None for any, ``STALE`` ones too.
A ``tenant`` limits them to its own.

Whoever holds rows for them releases those, and adds what became of them to ``released``.
If they were answered, ``answer`` is the id under which ``reopened`` may ask for the rows back.
"""

counting = Signal()
"""Sent with ``questions``: ids. Whoever holds rows for them returns how many, by id."""


@dataclass
class Released:
    """What became of held rows."""

    rows: Counter[str] = field(default_factory=Counter)  # by outcome
    kept: list[str] = field(default_factory=list)  # what they did not write, and why


def open_questions() -> QuerySet[Question]:
    """Without those about a model that the project has lost, which nobody can answer."""
    return db.rows_of(Question).filter(state=Question.State.OPEN, entity__in=list(installed_models()))


def entity_of(label: str) -> Entity:
    return entity_or_plain(apps.get_model(label))


def count_rows(questions: Iterable[Question]) -> Counter[int]:
    """How many rows wait for each question."""
    replies = counting.send(sender=Question, questions=[question.pk for question in questions])
    return sum((Counter(cast("dict[int, int]", reply)) for _, reply in replies), Counter())


def release(
    questions: list[int] | None, released: Released, answer: int | None = None, tenant: str | None = None
) -> None:
    closed.send(sender=Question, questions=questions, released=released, answer=answer, tenant=tenant)


def sweep(*about: Entity | type[Model], tenant: str | None = None) -> Released:
    """Close the questions that a merge, a deletion or a new record has settled, and release their rows.

    ``about`` are the models or entities whose questions to look at, and by default all.
    A ``tenant``'s are swept beside other tenants' imports. Those about shared records hold anyone's rows,
    so they are swept apart, and only if one has changed.
    """
    entities = [one if isinstance(one, Entity) else entity_or_plain(one) for one in about]
    labels = [entity.label for entity in entities]
    questions = open_questions().filter(entity__in=labels) if labels else open_questions()
    by_keys = questions.exclude(kind=Question.Kind.CONFLICT)

    def work() -> tuple[Released, bool]:
        released, created = Released(), -1
        while created != (created := released.rows["created"]):  # they may be what another question misses
            refresh(by_keys.filter(scope=tenant) if tenant else by_keys.all())  # read afresh
            release(None, released, tenant=tenant)
        stale = questions.filter(scope="", detail__has_key=STALE)
        return released, bool(tenant and (_changed(by_keys.filter(scope="")) or stale.exists()))

    released, shared_are_due = lock.write("the review queue", work, tenant)
    if shared_are_due:
        lock.when_alone(lambda: sweep_after("an import", *entities))
    return released


def sweep_after(cause: object, *entities: Entity) -> Released:
    """``sweep``, but a refusal is only logged: the merge or undo that is its ``cause`` has succeeded."""
    try:
        return sweep(*entities)
    except Refused as error:
        logger.warning("The questions that %s settles are still open: %s", cause, error)
        return Released()


def needless(*entities: Entity) -> list[int]:
    """The ids of the open questions that a ``sweep`` would close at once. The caller holds the lock."""
    asked = open_questions().exclude(kind=Question.Kind.CONFLICT)
    asked = asked.filter(entity__in=[entity.label for entity in entities]) if entities else asked
    return [question.pk for question in _changed(asked) if question.state == Question.State.SETTLED]


def note_merge(entity: Entity, records: Iterable[Any]) -> None:
    """Mark as ``STALE`` the questions that depend on these records' values, for the next sweep."""
    ids, installed = list(map(str, records)), installed_models()
    of_rows = Q(reason__in=["overwrite", "keys", "several"], cover=Cover.ROW)
    by_values = of_rows | Q(kind=Question.Kind.CONFLICT)
    stale = list(open_questions().filter(by_values, entity=entity.label, candidates__has_any_keys=ids))
    for label in installed.keys() & open_questions().values_list("entity", flat=True).distinct():
        links = links_to(entity.model, installed[label]._meta.concrete_fields)
        stale += open_questions().filter(entity=label, detail__fields__has_any_keys=links) if links else []
    for question in stale:
        question.detail[STALE] = True
    db.rows_of(Question).bulk_update(stale, ["detail"], batch_size=1000)


def settle_since(time: datetime, entity: Entity, records: list[str]) -> int:
    """Close the questions asked since then about these records, and return how many.

    The next sweep releases their rows, which ask again if they are still in doubt.
    """
    asked = open_questions().filter(entity=entity.label, asked_at__gte=time, candidates__has_any_keys=records)
    return asked.update(state=Question.State.SETTLED)


def wait_for_merge(entity: Entity, records: Iterable[Any]) -> bool:
    """Whether rows are held because they fit several of these records, and no other."""
    among = open_questions().filter(entity=entity.label, candidates__contained_by=list(map(str, records)))
    return any(len(candidates) > 1 for candidates in among.values_list("candidates", flat=True))


def refresh(questions: Iterable[Question]) -> int:
    """Bring the questions' candidates and states up to date, under the lock. Returns how many changed."""
    return db.rows_of(Question).bulk_update(_changed(questions), ["state", "candidates"], batch_size=1000)


def fitting_now(questions: Iterable[Question]) -> dict[int, list[Any]]:
    """By question, the records that fit today, if several did and still do.

    It is for pages, so it writes no question and never waits for the lock.
    """
    among = (q for q in questions if q.reason == "several" and COUNT not in q.detail)
    found = {}
    for entity, group in _alike(among):
        pending = index.pending([entity], MOST_PENDING, wait=False).get(entity.label)
        for question, verdict in _verdicts(entity, group, pending) if pending else ():
            if isinstance(verdict, matching.Doubt) and verdict.reason == "several":
                found[question.pk] = list(islice(verdict.candidates, MOST_CANDIDATES))
    return {pk: records for pk, records in found.items() if matching.New not in set(map(type, records))}


def _changed(questions: Iterable[Question]) -> list[Question]:
    """Those that are out of date, as they should be. It stores nothing."""
    changed = []
    for entity, group in _alike(questions):
        now = aliases.survivors(entity, {record for question in group for record in question.candidates})
        needless = _placed_since(entity, group) | _repeated(entity, group)
        for question, verdict in _verdicts(entity, group, index.sync(entity)[entity.label]):
            before = (question.state, question.candidates)
            if question in needless:
                question.state = Question.State.SETTLED
            else:
                _update(question, now, verdict)
            if before != (question.state, question.candidates):
                changed.append(question)
    return changed


def _placed_since(entity: Entity, questions: list[Question]) -> set[Question]:
    """Those that ask which record a row is, where another file's equal row has become a record since."""
    keys = KeySet.of(entity, questions[0])
    asking = {
        keys.fingerprint(q.content): q for q in questions if q.cover == Cover.ROW and q.reason == "several"
    }
    bound = [one for one in bindings.look_up(asking) if one.kind == Binding.Kind.ROW and one.record]
    alive = aliases.survivors(entity, {one.record for one in bound})
    return {asking[one.digest] for one in bound if one.record in alive}


def _repeated(entity: Entity, questions: list[Question]) -> set[Question]:
    """Those that an older one asks too, since a merge of the records in their keys."""
    pairs = zip(questions, about_each(KeySet.of(entity, questions[0]), questions), strict=True)
    oldest: dict[About, Question] = {}
    return {
        question
        for question, about in sorted(pairs, key=lambda pair: pair[0].pk)
        if about and oldest.setdefault(about, question) is not question
    }


def _alike(questions: Iterable[Question]) -> list[tuple[Entity, list[Question]]]:
    """In groups that one look-up serves."""
    alike = defaultdict(list)
    for question in questions:
        alike[question.entity, question.scope, *question.keys].append(question)
    installed = installed_models()
    return [(entity_of(label), group) for (label, *_), group in alike.items() if label in installed]


def _verdicts(
    entity: Entity, questions: list[Question], pending: index.Pending
) -> Iterator[tuple[Question, matching.Verdict | None]]:
    """What each question's values match today."""
    keys = KeySet.of(entity, questions[0])
    references = [keys.recall(question) for question in aliases.with_survivors(entity, questions)]
    holdings = Finder(keys, pending=pending).holdings(references)
    for question, reference in zip(questions, references, strict=True):
        yield question, matching.settle([reference], holdings).verdicts[reference] if any(reference) else None


def _update(question: Question, now: dict[Any, Any], verdict: matching.Verdict | None) -> None:
    """Set the question's state and candidates.

    ``now`` maps candidates to their present records, and ``verdict`` is what its values match today.
    """
    stored = (r for r in (verdict.candidates if verdict else ()) if not isinstance(r, matching.New))
    fitting = set(map(str, islice(stored, MOST_CANDIDATES)))
    is_by_first_key = isinstance(verdict, matching.Match) and verdict.key == 0
    if question.kind == Question.Kind.MISSING:
        is_over = bool(fitting)
    elif COUNT in question.detail:
        is_over = isinstance(verdict, matching.Match)
    else:  # a record that has come to hold the unknown value itself ends the search by weaker ones
        is_held = is_by_first_key and bool(fitting) and question.cover == Cover.VALUE
        is_over = is_settled(question, now) or (is_held and question.reason != "overwrite")
    if is_over:
        question.state = Question.State.SETTLED
    elif question.kind == Question.Kind.AMBIGUOUS:
        left = dict.fromkeys(str(now[record]) for record in question.candidates if record in now)
        question.candidates = [*left, *([] if COUNT in question.detail else sorted(fitting.difference(left)))]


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
            db.filter_in(db.rows_of(Question), "pk", needless).delete()
            db.rows_of(Question).bulk_update(trimmed, ["detail", "values"], batch_size=500)
            given = db.filter_in(db.rows_of(Answer), "question", [question.pk for question in trimmed])
            db.rows_of(Answer).bulk_update(filter(_trim_values, given), ["values"], batch_size=500)
        return len(needless) + len(trimmed)

    return lock.write("pruning questions", work)


def _trim_detail(question: Question) -> bool:
    """Drop all detail but the names that the title needs. True if a conflict's values went."""
    fields = question.detail.get("fields", {})
    named = {name: question.detail[name] for name in question.detail.keys() & NAMES}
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
