"""Which of the records that a run creates resemble another. A score only shows them: a person joins them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.db.models import Model

from importer.models import Note, Run
from importer.runs.job import Job
from importer.runs.notes import Line
from linking import db, review, suggestions
from linking.entities import Entity, find_entity
from linking.history import journal
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import STORED
from linking.rules.matching import New
from linking.suggestions.nearby import Resemblance
from linking.values import Values, is_blank

MOST_PREVIEWED = 5000  # new records of one entity
# A run that stores its rows counts them only where that takes a moment.
MOST_ROWS = 1000
MOST_STORED = 20_000  # records of one entity

Resembling = dict[int, list[Resemblance]]  # by a new record's position, best first


@dataclass
class _NewRecord:
    """A record that a preview would create, with all that the rows say of it."""

    level: Level
    values: Values = field(default_factory=dict)
    claims: dict[Claim, None] = field(default_factory=dict)

    def describe(self) -> dict[str, Any]:
        claims, kinds = sorted(self.claims, key=lambda claim: claim.origin), self.level.entity.lookalikes
        name = self._name() or claims[0].words() or claims[0].words(list(kinds))
        entity = self.level.entity
        fields = [one for one in (*kinds, *entity.key_fields) if not entity.get_field(one).is_relation]
        texts = dict.fromkeys(str(self.values.get(one) or "") for one in fields)
        details = [text for text in texts if text not in name]
        return {"name": name, "details": details, "topics": review.topics_of(claims)}

    def _name(self) -> str:
        """As the admin will name it, or "" if that takes more than the rows say."""
        model = self.level.entity.model
        values = {
            f.attname: self.values[f.name] for f in model._meta.concrete_fields if f.name in self.values
        }
        with suppress(Exception):  # the site's __str__ may need a stored record
            name = str(model(**values)).strip()
            return "" if re.search(r"\bNone\b", name) or not re.search(r"\w", name) else name
        return ""

    def beside(self, record: Model | None) -> dict[str, Any]:
        """A stored record's name, and the fields whose value would go if this were that record."""
        entity = self.level.entity
        replaces = [
            field.name
            for field in (entity.model._meta.concrete_fields if self.level.on_existing == "update" else ())
            if not is_blank(old := getattr(record, field.attname, None))
            and not is_blank(new := self.values.get(field.name))
            and new != old
        ]
        return {"name": str(record or ""), "replaces": replaces}


class Lookalikes:
    """Is given each plan of a preview, and then gives the notes and the counts."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.new: dict[Entity, dict[New, _NewRecord]] = {
            level.entity: {} for level in job.context.levels if level.entity.lookalikes
        }

    def add(self, applied: Applied) -> None:
        plan = applied.plan
        fresh = sorted(plan.used, key=lambda claim: claim.number)
        own = plan.actions if plan.context.root.entity in self.new else ()
        for action in (*own, *map(plan.linked.__getitem__, fresh)) if self.new else ():
            new = self.new.get(action.level.entity)
            if new is not None and type(action.record) is New and action.outcome in STORED:
                one = new.setdefault(action.record, _NewRecord(action.level))
                one.values = {**{n: v for n, v in action.values.items() if type(v) is not New}, **one.values}
                one.claims |= dict.fromkeys(action.claims)
                if len(new) > MOST_PREVIEWED:
                    del self.new[action.level.entity]

    def finish(self) -> tuple[list[Line], dict[str, int]]:
        """Notes that list each pair once, and for each path that was looked at, how many resemble another."""
        lines, counts = list[Line](), Counter[str]()
        for entity, by_record in self.new.items():
            new = list(by_record.values())
            resembling = self._search(entity, new)
            counts.update(new[n].level.path for n in resembling)
            lines += self._lines(entity, new, _each_pair_once(resembling))
        return lines, {lv.path: counts[lv.path] for lv in self.job.context.levels if lv.entity in self.new}

    def _search(self, entity: Entity, new: list[_NewRecord]) -> Resembling:
        context = self.job.context
        scope, rows = context.keysets[entity.label].scope, [one.values for one in new]
        seen = (
            context.visible(entity) if context.may("view", entity.model) else db.rows_of(entity.model).none()
        )
        return suggestions.resembling(entity, scope, rows, seen)

    def _lines(self, entity: Entity, new: list[_NewRecord], resembling: Resembling) -> Iterator[Line]:
        scope = self.job.context.keysets[entity.label].scope
        pks = {one.record for found in resembling.values() for one in found}
        stored = db.rows_of(entity.model).in_bulk([pk for pk in pks if not isinstance(pk, suggestions.New)])
        for n, found in resembling.items():
            others = [
                {"score": one.score, "reasons": [reason.parts for reason in one.reasons]}
                | (
                    new[one.record.position].describe()
                    if isinstance(one.record, suggestions.New)
                    else {"record": str(one.record), **new[n].beside(stored.get(one.record))}
                )
                for one in found
            ]
            data = {"link": new[n].level.path, "entity": entity.label, "scope": scope, "others": others}
            origin = min(claim.origin for claim in new[n].claims)
            yield Line(Note.Kind.RESEMBLING, *origin, data | new[n].describe())


def _each_pair_once(resembling: Resembling) -> Resembling:
    """Two new records each list the other. The pair stays with the one that ranks it higher, or the first."""
    kept, listed = defaultdict(list), set()
    for rank, n in sorted((rank, n) for n, found in resembling.items() for rank in range(len(found))):
        other = resembling[n][rank]
        if (pair := frozenset([suggestions.New(n), other.record])) not in listed:
            listed.add(pair)
            kept[n].append(other)
    return dict(sorted(kept.items()))


def created_entities(run: Run) -> dict[Entity, dict[str, int]]:
    """The entities that a run has created records of, each with how many at each path."""
    found: dict[Entity, dict[str, int]] = defaultdict(dict)
    for path, count in {"": run.created, **{path: one["created"] for path, one in run.links.items()}}.items():
        with suppress(LookupError, FieldDoesNotExist):  # an old run's model or link may be gone
            model: Any = apps.get_model(run.entity)
            for name in filter(None, path.split(".")):
                model = model._meta.get_field(name).related_model
            if model and (entity := find_entity(model)) and entity.lookalikes:
                found[entity][path] = count
    return found


def unchecked(run: Run) -> list[Entity]:
    """The entities whose new records were too many, or among too many, to look for their look-alikes."""
    return [
        entity
        for entity, paths in created_entities(run).items()
        if any(count and path not in run.resembling for path, count in paths.items())
        and run.state == Run.State.DONE
    ]


def count_created(run: Run) -> None:
    """For a run that has stored its rows. An entity's count goes to the first path that created any."""
    counts: dict[str, int] = {}
    for entity, paths in created_entities(run).items() if run.rows <= MOST_ROWS else ():
        created = sum(paths.values())
        if created and db.rows_of(entity.model)[MOST_STORED:].exists():
            continue
        pks = journal.created_by(run.cause, entity) if created else set()
        counts |= dict.fromkeys(paths, 0)
        counts[max(paths, key=lambda path: bool(paths[path]))] = len(suggestions.with_lookalikes(entity, pks))
    if counts:
        db.rows_of(Run).filter(pk=run.pk).update(resembling=counts)
        run.resembling = counts
