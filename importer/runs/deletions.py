"""Deleting the records that ``for_delete`` or a snapshot picks, and listing those that stay."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from django.db.models import Model

from importer.compat.errors import problems_of
from importer.models import Note
from importer.rows import Row
from importer.runs import notes, pointers
from importer.runs.job import Job
from importer.runs.notes import Line
from importer.runs.report import Retired
from linking import bindings, db, history
from linking.history.rows import deletable
from linking.resolving import deleting, problems
from linking.resolving.claims import NO_ROW
from linking.resolving.deleting import Deletions
from linking.tables.behaviour import has_own_delete


def for_rows(job: Job, rows: Mapping[Any, Row]) -> Retired:
    """For ``for_delete``: ``rows`` are by record."""
    if not rows:
        return Retired()
    feed, already = job.context.feed, deleted_already(job, list(rows))
    shared = {
        pk
        for pk, ids in bindings.feed_ids(job.schema.entity, rows).items()
        if any(not one.retired and not (feed and one.feed == feed.pk) for one in ids)
    }
    deleted, lines = delete(job, [pk for pk in rows if pk not in already], shared, {}, rows)
    return Retired(len(deleted.done), {rows[pk] for pk in deleted.done}, lines)


def deleted_already(job: Job, pks: list[Any]) -> set[Any]:
    """Those of the records that the model's own ``delete()`` has left in the table."""
    return deleting.deleted_softly(job.schema.level, pks) if has_own_delete(job.schema.model) else set()


def delete(
    job: Job, pks: list[Any], shared: set[Any], ids: Mapping[Any, str], rows: Mapping[Any, Row]
) -> tuple[Deletions, list[Line]]:
    """Only what is not in use, and what no other feed gives. The rest is listed."""
    names, origins = names_of(job, pks), {pk: row.origin for pk, row in rows.items()}
    allowed = set(pks) - shared if job.access.may("delete", job.schema.entity.model) else set()
    model = job.schema.entity.model
    if job.preview:
        turns = deletable(model, allowed, partial(pointers.as_previewed, job, model, allowed))
        # A model's own delete() is taken for a soft one, after which a child still keeps its parent.
        deleted = Deletions(set().union(*turns[: 1 if has_own_delete(job.schema.model) else None]))
    else:
        turns = deletable(model, allowed)
        deleted = _really_delete(job, turns, rows) if turns else Deletions()
    job.resolver.cache.deleted |= deleted.done
    lines = [
        retired_line(pk, names[pk], ids.get(pk, ""), origins.get(pk, NO_ROW))
        for pk in pks
        if pk in deleted.done
    ]
    whys: dict[Any, Any] = dict.fromkeys(shared, problems.OTHER_FEED)
    whys |= dict.fromkeys(allowed, problems.IN_USE)
    whys |= {pk: partial(problems.NOT_RETIRED, cause=cause) for pk, cause in deleted.errors.items()}
    for pk in (pk for pk in pks if pk not in deleted.done):
        why = whys.get(pk, problems.MAY_NOT_DELETE)
        lines.append(notes.left_out(origins.get(pk, NO_ROW), why(name=names[pk])))
    return deleted, lines


def _really_delete(job: Job, turns: list[set[Any]], rows: Mapping[Any, Row]) -> Deletions:
    """The resource's hooks are told of the records that ``rows`` have asked to delete."""
    schema, cause, instances = job.schema, job.context.cause, dict[Any, Model]()
    is_hooked = bool(rows) and job.hooks.has("before_delete_instance", "after_delete_instance")
    if is_hooked or has_own_delete(schema.model):
        unjoined = db.rows_of(schema.model).select_related(None).order_by("pk")  # no outer join can be locked
        instances = unjoined.select_for_update().in_bulk(set().union(*turns))
    for pk in instances if is_hooked else ():
        job.hooks.tell("before_delete_instance", instances[pk], rows[pk])
    if has_own_delete(schema.model):
        deleted = deleting.delete(
            cause, schema.level, instances, turns, lambda error: str(problems_of(error, schema)[0].message)
        )
    else:
        deleted = Deletions({pk for turn in turns for pk in history.delete(cause, schema.entity, turn)})
    for pk in filter(deleted.done.__contains__, instances if is_hooked else ()):
        job.hooks.tell("after_delete_instance", instances[pk], rows[pk])
    return deleted


def names_of(job: Job, pks: Sequence[Any]) -> dict[Any, str]:
    return {
        record.pk: str(record)
        for record in db.filter_in(db.rows_of(job.schema.entity.model), "pk", pks).iterator()
    }


def retired_line(pk: Any, name: str, feed_id: str, origin: tuple[int, int] = NO_ROW) -> Line:
    return Line(Note.Kind.RETIRED, *origin, {"record": str(pk), "name": name, "id": feed_id})
