"""The preview's new records beside what they resemble, joining them, and a result's links to duplicates."""

from collections.abc import Iterator
from typing import Any

from django.http import HttpResponse, HttpResponseRedirect
from django.utils.http import urlencode

from importer import tasks
from importer.admin import pages
from importer.models import Draft, Note, Run
from importer.runs import drafts, lookalikes
from linking import db, reasons, review
from linking.admin import Viewer, records, visible
from linking.admin.base import NumberField, read
from linking.entities import registry
from linking.errors import Refused
from linking.merging.plans import name_with_id
from linking.messages import in_quotes, msg
from linking.resolving.decisions import BY_LINK
from linking.review.wording import name_of


def in_words(viewer: Viewer, notes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The notes with the stored records that they name. Of one that is gone or hidden, they say only that."""
    for label in {note["entity"] for note in notes}:
        entity, own = registry[label], [note for note in notes if note["entity"] == label]
        ids = {other["record"] for note in own for other in note["others"] if "record" in other}
        stored = records.summaries(viewer, entity, ids) if viewer.may("view", entity.model) else {}
        for note in own:
            note["noun"] = entity.model._meta.verbose_name
            note["others"] = [
                other
                | stored.get(other.get("record"), {})
                | {"reasons": reasons.in_words(reasons.load(other["reasons"]), entity.model)}
                | {"replaces": [entity.get_field(name).verbose_name for name in other.get("replaces", ())]}
                | {"place": n, "may_join": review.may_join(_topics(note, other), to_stored="record" in other)}
                if "record" not in other or other["record"] in stored
                else {"is_gone": True}
                for n, other in enumerate(note["others"])
            ]
    return notes


def _topics(note: dict[str, Any], other: dict[str, Any]) -> list[dict[str, Any]]:
    if "record" in other:
        return list(note["topics"])
    return [*note["topics"], *other["topics"]] if note["topics"] and other["topics"] else []


def join(viewer: Viewer, run: Run) -> HttpResponse:
    """Remember that a new record is the one that it resembles, and work the preview out again."""
    pk, place = read(viewer, note=NumberField(), other=NumberField())  # its place among the note's others
    note = db.rows_of(Note).filter(run=run, kind=Note.Kind.RESEMBLING, pk=pk).first()
    if note is None or place >= len(note.data["others"]):
        raise Refused(msg("The preview has changed since you opened it. Look at this one."))
    entity, other = registry[note.data["entity"]], note.data["others"][place]
    topics, new = _topics(note.data, other), note.data["name"]
    if "record" in other and not records.fetch(viewer, entity, [other["record"]]):
        with drafts.previewing_again(run):
            viewer.warn(msg("The record that “%(name)s” resembled is gone. Here is a new preview.", name=new))
        tasks.enqueue(run)
        return pages.to_run(viewer, run)
    if "record" in other:
        [record] = records.get_or_refuse(viewer, entity, [other["record"]])
        name = name_with_id(record)
        # The answer lets a row overwrite the record. A link fills its blanks only as the run's access allows.
        if not all(topic[BY_LINK] for topic in topics):
            viewer.require(entity.model, "change", record=record)
    else:
        name = in_quotes(other["name"])
        viewer.require(entity.model, "add")
    with drafts.previewing_again(run):
        names = {"name": new, "other_name": "" if "record" in other else other["name"]}
        scope, pk = note.data["scope"], other.get("record")
        question = review.join(entity, scope, topics, **names, record=pk, by=viewer.name)
        db.rows_of(Draft).filter(preview=run).update(joins=[one.pk for one in (*drafts.joins(run), question)])
    tasks.enqueue(run)
    viewer.tell(msg("“%(name)s” is %(other)s, in this file and in later ones.", name=new, other=name))
    query = urlencode({"show": Note.Kind.RESEMBLING, **viewer.request.GET.dict()})  # the list's same page
    return HttpResponseRedirect(f"{pages.to_run(viewer, run).url}?{query}#details")


def joins(viewer: Viewer, run: Run) -> Iterator[tuple[int, str]]:
    """This preview's joins: each one's question, and what it has made one."""
    made = review.standing_answers().filter(question__in=drafts.joins(run)).select_related("question")
    answers = list(made.order_by("question").distinct("question"))
    stored = records.fetch_current(viewer, ((answer.entity, answer.record) for answer in answers))
    for answer in answers:
        record, name = stored.get((answer.entity, answer.record)), name_of(answer)
        yield answer.question_id, f"{name} → {name_with_id(record)}" if record else name


def take_back(viewer: Viewer, run: Run) -> None:
    """Withdraw one of this preview's joins, and work it out again."""
    [number] = read(viewer, question=NumberField())
    with drafts.previewing_again(run):
        if not drafts.joins(run).filter(pk=number).exists():
            raise Refused(msg("The preview has changed since you opened it. Look at this one."))
        review.withdraw(number, by=viewer.name)
    tasks.enqueue(run)


def duplicates_added(viewer: Viewer, run: Run) -> Iterator[dict[str, Any]]:
    """For each entity that a run has created records of, the link to the duplicates that they are in."""
    page = "linking_storedsuggestion_changelist"
    if not viewer.url(page) or run.rolled_back or run.undone_at or run.pruned_at:
        return
    for entity, paths in lookalikes.created_entities(run).items():
        if any(paths.values()) and entity in visible.entities(viewer):
            is_counted = paths.keys() <= run.resembling.keys()
            yield {
                "nouns": entity.model._meta.verbose_name_plural,
                "count": sum(run.resembling[path] for path in paths) if is_counted else None,
                "url": viewer.url(page, model=entity.label, run=run.pk),
            }
