"""Questions and answers in plain words, and as JSON."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.db.models import Model

from linking import db, normalise
from linking.entities import Entity
from linking.lookup import not_hidden
from linking.messages import in_quotes, joined, msg, nmsg, noop, one_of
from linking.models import Answer, Question
from linking.resolving.decisions import COUNT
from linking.review.questions import Released, count_rows, entity_of
from linking.sealing import is_encrypted
from linking.values import verbose_name
from linking.words import one_line

Named = tuple[str, str]  # an entity's label, and an id as text

MOST_CANDIDATES = 10  # named in a text
MOST_DETAILS = 2  # of each
TITLES = {  # of a match in doubt, by its reason
    "overwrite": noop("%(name)s may be another %(noun)s of that name"),
    "contested": noop("%(name)s fits a %(noun)s that another row claims too"),
    "keys": noop("%(name)s has the keys of more than one %(noun)s"),
    "resembles": noop("%(name)s resembles another %(noun)s"),
    "hidden": noop("%(name)s matched only a hidden or deleted %(noun)s"),
}


def title(question: Question, candidates: int | None = None) -> str:
    """Such as: “Acme Corp” matched 3 companies. ``candidates`` is how many are left of those listed."""
    meta, name = entity_of(question.entity).model._meta, in_quotes(name_of(question))
    noun, nouns = meta.verbose_name, meta.verbose_name_plural
    if question.kind == Question.Kind.CONFLICT:
        fields = joined(", ", (verbose_name(meta.model, field) for field in fields_in_conflict(question)))
        return msg("The rows for %(name)s disagree on %(fields)s", name=name, fields=fields)
    if question.kind == Question.Kind.MISSING:
        return msg("There is no %(noun)s %(name)s", noun=noun, name=name)
    if question.reason in TITLES:
        return msg(TITLES[question.reason], name=name, noun=noun)
    count = question.detail.get(COUNT) or (len(question.candidates) if candidates is None else candidates)
    if count > 1:
        return msg("%(name)s matched %(count)s %(nouns)s", name=name, count=count, nouns=nouns)
    return msg("%(name)s also fits a %(noun)s whose own rows are not imported yet", name=name, noun=noun)


def fields_in_conflict(question: Question) -> list[str]:
    """In the model's order, since stored JSON keeps none."""
    places = {f.name: at for at, f in enumerate(entity_of(question.entity).model._meta.fields)}
    return sorted(question.detail["fields"], key=lambda name: places.get(name, len(places)))


def name_of(topic: Question | Answer) -> str:
    question = topic.question if isinstance(topic, Answer) else topic
    name = str(question.detail.get("name", ""))
    if other := question.detail.get("other_name"):
        return str(one_of([name, str(other)]))
    if topic.keys and question.kind == Question.Kind.CONFLICT:
        return " / ".join(filter(None, [name, _shared_value(topic) or _key_values(topic)]))
    return name if "name" in question.detail or not topic.keys else _key_values(topic)


def _key_values(topic: Question | Answer) -> str:
    fields = [name for name in reversed(entity_of(topic.entity).key_fields) if topic.values.get(name)]
    return " / ".join(str(topic.values[name]) for name in fields or topic.values)


def _shared_value(topic: Question | Answer) -> str:
    """What a conflict's rows share, if that is only a part of a cell, such as the domain of a URL."""
    spelt = {normalise.text(str(value)) for value in topic.values.values()}
    for key in entity_of(topic.entity).keys:
        if shared := key.value(topic.values):
            return shared if len(key.parts) == 1 and normalise.text(shared) not in spelt else ""
    return ""


def describe_questions(questions: Sequence[Question]) -> list[dict[str, Any]]:
    """Most rows first."""
    rows, (records, hidden) = count_rows(questions), _candidates(questions)
    return [
        {
            "id": question.pk,
            "kind": question.kind,
            "model": entity_of(question.entity).model._meta.label,
            "scope": question.scope,
            "title": title(question),
            "values": question.values,
            **_describe_candidates(question, records, hidden),
            "conflicts": question.detail.get("fields", {}),
            "rows": rows[question.pk],
        }
        for question in sorted(questions, key=lambda question: (-rows[question.pk], question.pk))
    ]


def _candidates(questions: Sequence[Question]) -> tuple[dict[Named, Model], set[Named]]:
    """The records, and which of them are hidden."""
    ids = defaultdict(set)
    for question in questions:
        ids[question.entity].update(question.candidates)
    records, hidden = {}, set()
    for label, some in ids.items():
        entity = entity_of(label)
        pks = list(map(entity.to_pk, some))
        shown = not_hidden(entity, pks)
        for record in db.filter_in(db.rows_of(entity.model), "pk", pks):
            records[label, str(record.pk)] = record
            if record.pk not in shown:
                hidden.add((label, str(record.pk)))
    return records, hidden


def _describe_candidates(
    question: Question, records: Mapping[Named, Model], hidden: set[Named]
) -> dict[str, Any]:
    """Their ``names``, and as ``details`` the values that tell them apart."""
    entity = entity_of(question.entity)
    pks = sorted(map(entity.to_pk, question.candidates))
    found = {str(pk): records[key] for pk in pks if (key := (question.entity, str(pk))) in records}
    return {
        "candidates": pks,
        "hidden": [pk for pk in pks if (question.entity, str(pk)) in hidden],
        "names": {str(pk): str(found.get(str(pk), "")) for pk in pks},
        "details": differences(entity, found.values()),
    }


def differences(entity: Entity, records: Collection[Model]) -> dict[str, list[str]]:
    """By id as text, a few values that tell each record from the others, and that its name does not show."""
    fields = (entity.get_field(name) for name in dict.fromkeys([*entity.key_fields, *entity.lookalikes]))
    plain = (field.name for field in fields if not (field.is_relation or is_encrypted(field)))
    differing = [name for name in plain if len({str(getattr(one, name)) for one in records}) > 1]

    def details(record: Model) -> list[str]:
        values = (str(getattr(record, name) or "") for name in differing)
        return [one_line(value, 60) for value in values if value not in str(record)][:MOST_DETAILS]

    return {str(record.pk): details(record) for record in records}


def question_text(question: dict[str, Any]) -> str:
    rows = nmsg("%(count)s row", "%(count)s rows", question["rows"])
    lines = [f"{question['id']}: {question['title']} ({rows})"]
    if question["kind"] != Question.Kind.CONFLICT:
        named, hidden = list(question["names"])[:MOST_CANDIDATES], set(map(str, question["hidden"]))
        restore = msg("Hidden: restore it first")
        for pk in named:
            about = "  ".join([pk, question["names"][pk], *question["details"].get(pk, ())])
            lines.append(f"    {about}  ({restore})" if pk in hidden else f"    --record {about}")
        last = msg("--create, or --record PK") if hidden.issuperset(named) else "--create"
        return "\n".join([*lines, f"    {last}"])
    for name, options in question["conflicts"].items():
        one_file = len({file for option in options for file, _ in option["rows"]}) == 1
        for option in options:
            file, number = option["rows"][0]
            row = number if one_file else f"{file}:{number}"
            lines.append(f"    --take {name}={row}  {option['value']}")
    return "\n".join([*lines, "    --separate"])


def outcome_counts(rows: Mapping[str, int]) -> list[str]:
    """Such as "12 created" and "3 held", for each outcome that has any rows."""
    return [outcome_count(outcome, count) for outcome, count in rows.items() if count]


def outcome_count(outcome: str, count: int) -> str:
    return {
        "created": nmsg("%(count)s created", "%(count)s created", count),
        "updated": nmsg("%(count)s updated", "%(count)s updated", count),
        "unchanged": nmsg("%(count)s unchanged", "%(count)s unchanged", count),
        "skipped": nmsg("%(count)s skipped", "%(count)s skipped", count),
        "duplicate": nmsg("%(count)s repeated", "%(count)s repeated", count),
        "held": nmsg("%(count)s held", "%(count)s held", count),
        "rejected": nmsg("%(count)s rejected", "%(count)s rejected", count),
        "retired": nmsg("%(count)s retired", "%(count)s retired", count),
        "restored": nmsg("%(count)s restored", "%(count)s restored", count),
    }[outcome]


def released_lines(released: Released, title: str = "") -> list[str]:
    counts = ", ".join(outcome_counts(released.rows))
    title = title or msg("Held rows that this has released")
    return [f"{title}: {counts}.", *released.kept] if counts else []


def would_settle_lines(count: int) -> list[str]:
    line = nmsg(
        "It would settle %(count)s question, and release its held rows.",
        "It would settle %(count)s questions, and release their held rows.",
        count,
    )
    return [line] if count else []


def answered_record(answer: Answer) -> Any:
    return entity_of(answer.entity).to_pk(answer.record) if answer.record else None


def describe_answer(answer: Answer) -> dict[str, Any]:
    return {
        "question": answer.question_id,
        "model": entity_of(answer.entity).model._meta.label,
        "name": name_of(answer),
        "action": answer.action,
        "record": answered_record(answer),
        "by": answer.answered_by,
        "at": answer.answered_at,
    }


def answer_text(answer: dict[str, Any]) -> str:
    record = "" if answer["record"] is None else f" {answer['record']}"
    by = answer["by"] or msg("unknown")
    who = f"{by}, {answer['at']:%Y-%m-%d}"
    about = f"{answer['model']} {in_quotes(answer['name'])}"
    return f"{answer['question']}: {about} → {answer['action']}{record} ({who})"
