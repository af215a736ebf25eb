"""Storing the questions of a plan, without asking any twice."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from itertools import chain, islice
from typing import Any

from linking import db
from linking.keyset import KeySet
from linking.models import Question
from linking.resolving.applied import Applied
from linking.resolving.decisions import BY_LINK, COUNT, PLAIN_SIDES, About, Ask
from linking.rules.matching import New, Record
from linking.sealing import SecretDict, SecretText
from linking.values import PLAIN, Values

MOST_CANDIDATES = 50  # that a question lists
NAMES = {"name", "other_name"}  # in a question's detail: what the file calls its subject


def ask(asks: Iterable[Ask], applied: Applied) -> dict[tuple[KeySet, About], Question]:
    """Create or update the questions of an applied plan, and return them by subject. Needs the lock."""
    ids, questions, changed = applied.plan.identities, dict[tuple[KeySet, About], Question](), {}
    shortlist = cache(lambda label, candidates: _Shortlist(candidates, ids.finders[label].found.records))
    for one in dict.fromkeys(asks):
        label, key = one.keys.entity.label, (one.keys, one.about)
        memory, made = ids.memories[label], applied.made[label]
        if key not in questions:
            questions[key] = memory.questions.get(one.about) or one.as_question()
        question = questions[key]
        detail = dict(question.detail)
        candidates: Collection[Record] = one.candidates
        if len(candidates) > MOST_CANDIDATES:
            detail[COUNT] = len(candidates)
            candidates = [] if question.candidates else shortlist(label, one.candidates).most_like(one.values)
        records = (made.get(record) if isinstance(record, New) else record for record in candidates)
        known = {*question.candidates, *(str(memory.now.get(record)) for record in question.candidates)}
        more = sorted({str(record) for record in records if record is not None} - known)
        # Candidates that do not exist yet are part of the question, so they must not make its answer lapse.
        if expected := {new[:2] for new in candidates if isinstance(new, New) and new not in made}:
            detail["expected"] = sorted(map(list, expected.union(map(tuple, detail.get("expected", ())))))
        for name in {BY_LINK, PLAIN_SIDES} - one.detail.keys():  # they must hold for all of its rows
            detail.pop(name, None)
        if "fields" in one.detail:  # the rows may have moved
            detail["fields"] = one.detail["fields"]
        if more or detail != question.detail:
            question.candidates, question.detail = [*question.candidates, *more], detail
            changed[key] = question
    for question in questions.values() if applied.plan.context.root.has_secrets else ():
        mark_secrets(question)
    stored = db.rows_of(Question)
    stored.bulk_update([q for q in changed.values() if q.pk], ["candidates", "detail"], batch_size=1000)
    stored.bulk_create([q for q in questions.values() if not q.pk], batch_size=1000)
    return questions


def mark_secrets(question: Question) -> None:
    """Have the question's values stored encrypted. ``detail`` keeps its shape, since queries look into it."""
    question.values = SecretDict(question.values)
    for name in question.detail.keys() & NAMES:
        question.detail[name] = SecretText(question.detail[name])
    for option in chain.from_iterable(question.detail.get("fields", {}).values()):
        option["value"] = SecretText(option["value"])


class _Shortlist:
    """Picks from many namesakes those that share a row's rarest values."""

    def __init__(self, candidates: frozenset[Record], records: dict[Any, Values]) -> None:
        self.candidates = candidates
        self.having: dict[tuple[str, Any], list[Record]] = defaultdict(list)
        for pk in sorted(record for record in candidates if record in records):
            for name, value in records[pk].items():
                if value and type(value) in PLAIN:
                    self.having[name, value].append(pk)

    def most_like(self, values: Values) -> list[Record]:
        given = (item for item in values.items() if type(item[1]) in PLAIN)
        groups = sorted((self.having[item] for item in given if item in self.having), key=len)
        some = (islice(group, MOST_CANDIDATES) for group in (*groups, self.candidates))
        return list(dict.fromkeys(chain(*some)))[:MOST_CANDIDATES]
