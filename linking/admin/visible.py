"""The questions, held rows, answers, merges and duplicates that a viewer may see."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.db.models import Aggregate, Max, Model, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast

from linking import db, review, suggestions
from linking.admin.access import Viewer, any_of, once_per_request
from linking.entities import Entity, entity_or_plain, find_entity, registry
from linking.models import Answer, Merge, MergeBatch, Question, StoredSuggestion
from linking.review.wording import name_of


class RowValues(NamedTuple):
    """One row's text for each field. A blank one clears. Unless it ``replaces``, it only fills blanks."""

    texts: dict[str, str]
    replaces: bool


class HeldRowsBase:
    """Holds no rows. The app that does puts a subclass in the place of ``held_rows``."""

    def visible(self, viewer: Viewer, questions: QuerySet[Question], run: int | None) -> QuerySet[Question]:
        """The questions of which the viewer may see every row, of all runs or of one."""
        return questions if viewer.user.is_superuser and run is None else questions.none()

    def row_count(self) -> Aggregate:
        """An aggregate over questions: how many rows wait for them."""
        return Max(Value(0), default=0)

    def models(self, questions: Collection[int]) -> set[type[Model]]:
        """The models that answering these questions imports."""
        return set()

    def samples(self, viewer: Viewer, question: Question) -> list[dict[str, Any]]:
        """Some of the rows that wait, by file: its ``file``, ``url``, ``header`` and numbered ``rows``."""
        return []

    def row_values(self, questions: Collection[Question]) -> list[RowValues]:
        """What the rows that wait for these questions would write to the record that they are about."""
        return []

    def waiting_rows(self, viewer: Viewer, run: int | None) -> int:
        """How many rows of the viewer's runs, or of one of them, wait for any open question."""
        return 0

    def settled_rows(self, viewer: Viewer) -> int:
        """How many rows still wait although their questions have closed. A sweep releases them."""
        return 0


held_rows = HeldRowsBase()


@once_per_request
def entities(viewer: Viewer) -> list[Entity]:
    """The registered entities that have an admin on this site, and that the viewer may view."""
    found = (e for e in registry.values() if viewer.model_admin(e.model) and viewer.may("view", e.model))
    return sorted(found, key=lambda entity: str(entity.model._meta.verbose_name))


def entity_named(viewer: Viewer, label: str, *actions: str) -> Entity:
    """Raises ``PermissionDenied`` unless the viewer may view its records, and do these ``actions``."""
    for entity in entities(viewer):
        if entity.label == label and viewer.may_all(entity.model, *actions):
            return entity
    raise PermissionDenied


@once_per_request
def may_review(viewer: Viewer, action: str = "view") -> bool:
    """Whether the viewer may do this to any model that questions can be about."""
    admins = viewer.site._registry.items()
    linked = (model for model, its in admins if find_entity(model) or hasattr(its, "get_linking_scope"))
    return any(viewer.may(action, model) for model in linked)


def questions(viewer: Viewer, run: int | None = None) -> QuerySet[Question]:
    """The open questions, of all runs or of one."""
    asked = review.open_questions()
    asked = asked.filter(any_of(viewer.in_scope(entity) for entity in _entities_in(viewer, asked)))
    return held_rows.visible(viewer, asked, run)


def ranked(asked: QuerySet[Question]) -> QuerySet[Any]:
    """Most rows first, each with its ``rows``."""
    return asked.annotate(rows=held_rows.row_count()).order_by("-rows", "pk")


def rows_held(asked: QuerySet[Question]) -> int:
    """A row that waits for several of the questions counts once."""
    return int(asked.aggregate(rows=held_rows.row_count())["rows"] or 0)


def answers(viewer: Viewer) -> QuerySet[Answer]:
    def own(entity: Entity) -> Q:
        return Q(answered_by=viewer.name) & (Q(record="") | Q(record__in=_ids(viewer, entity)))

    given = review.standing_answers()
    return given.filter(_decisions(viewer, _entities_in(viewer, given), own))


def shared_answers(viewer: Viewer, name: str) -> list[Answer]:
    """Others' answers about shared records, for just this value. A file with it would show them anyway."""
    given = review.standing_answers().filter(scope="", values__icontains=name)
    given = given.filter(action__in=[Answer.Action.RECORD, Answer.Action.CREATE, Answer.Action.DISCARD])
    labels = [e.label for e in _entities_in(viewer, given) if not e.scope and viewer.sees_all(e.model)]
    others = given.filter(entity__in=labels).exclude(pk__in=answers(viewer)).select_related("question")
    return [answer for answer in others.order_by("pk") if name_of(answer).casefold() == name.casefold()]


def merges(viewer: Viewer) -> QuerySet[Merge]:
    def own(entity: Entity) -> Q:
        return Q(merged_by=viewer.name, survivor__in=_ids(viewer, entity))

    return db.rows_of(Merge).filter(_decisions(viewer, entities(viewer), own))


def batches(viewer: Viewer) -> QuerySet[MergeBatch]:
    where = _decisions(viewer, entities(viewer), lambda entity: Q(created_by=viewer.name))
    return db.rows_of(MergeBatch).filter(where)


def _decisions(viewer: Viewer, about: list[Entity], own: Callable[[Entity], Q]) -> Q:
    """Who sees only part of a model, or shares it with other tenants, sees only their ``own``."""
    return any_of(viewer.in_scope(e) & (Q() if sees_others(viewer, e) else own(e)) for e in about)


def duplicates(viewer: Viewer, entity: Entity) -> QuerySet[StoredSuggestion]:
    return suggestions.stored_duplicates(entity.model, queryset=viewer.records(entity.model))


def sees_others(viewer: Viewer, entity: Entity) -> bool:
    """Whether the viewer may see what other people have decided about this entity's records."""
    is_shared = viewer.is_tenant and not entity.scope
    return bool(viewer.user.is_superuser) or (viewer.sees_all(entity.model) and not is_shared)


def _ids(viewer: Viewer, entity: Entity) -> QuerySet[Any, Any]:
    return viewer.records(entity.model).order_by().values(linking_id=Cast("pk", TextField()))


def _entities_in(viewer: Viewer, topics: QuerySet[Question] | QuerySet[Answer]) -> list[Entity]:
    """A link may also lead to a model that is no registered entity."""
    labels = set(topics.order_by().values_list("entity", flat=True).distinct())
    models = (model for model in apps.get_models() if model._meta.label_lower in labels)
    return [entity_or_plain(model) for model in models if viewer.may("view", model)]
