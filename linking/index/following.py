"""The steps that ``migrate`` adds to a site's migrations, so that what is stored here follows them.

As with Django's content types, such a step commits along with its migration.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from django.db import migrations, transaction
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState

from linking import db
from linking.index import catalogue, filled, triggers
from linking.index.moving import FollowMoves
from linking.index.renaming import rename_field, rename_in_links, rename_model, with_child_models
from linking.models import (
    Change,
    JournalPage,
    Question,
)

COMING_OR_GOING = (migrations.CreateModel, migrations.DeleteModel)


class Follow(Operation):
    """The step after ``operation``. It changes only this app's rows."""

    reduces_to_sql = False

    def __init__(self, operation: Operation, *, is_in_state_only: bool = False) -> None:
        self.operation, self.is_in_state_only = operation, is_in_state_only

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        pass

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: ProjectState) -> None:
        self._follow(app_label, after, order=1)

    def database_backwards(self, app_label: str, editor: Any, before: Any, after: ProjectState) -> None:
        self._follow(app_label, after, order=-1)

    def _follow(self, app: str, state: ProjectState, order: int) -> None:
        operation = self.operation
        if not catalogue.columns(Change):
            return
        if isinstance(operation, migrations.RenameModel):
            old, new = (operation.old_name_lower, operation.new_name_lower)[::order]
            label = f"{app}.{operation.new_name_lower}"
            ends = partial(rename_in_links, state, label, old, new, is_end=True)
            own = partial(rename_model, f"{app}.{old}", f"{app}.{new}")
            for step in (own, ends)[::order]:  # ``state`` has the new label
                step()
        elif isinstance(operation, migrations.RenameField):
            field = state.models[app, operation.model_name_lower].fields[operation.new_name]
            old, new = (operation.old_name, operation.new_name)[::order]
            rename_field(f"{app}.{operation.model_name_lower}", field, old, new)
            rename_in_links(state, f"{app}.{operation.model_name_lower}", old, new, is_end=False)
        elif isinstance(operation, migrations.AddField):
            field = operation.field
            if order > 0 and field.has_default() and not (field.many_to_many or self.is_in_state_only):
                _note_default(state, app, operation)
        elif isinstance(operation, COMING_OR_GOING):
            # A table that stays, as when its model moves to another app, may get an heir.
            (_settle_questions if self.is_in_state_only else forget_model)(f"{app}.{operation.name_lower}")


def before_migrate(using: str, plan: Sequence[tuple[migrations.Migration, bool]] = (), **_: Any) -> None:
    if using != db.alias() or db.connection().vendor != "postgresql":
        return
    sites = [(one, backwards) for one, backwards in plan or () if one.app_label != Change._meta.app_label]
    moves = FollowMoves(leaving=set())
    may_move = any(isinstance(part, COMING_OR_GOING) for one, _ in sites for part in _in_state_only(one))
    # Each step copies the state, which is slow, and a new database has nothing to follow.
    between = [moves] if may_move and catalogue.columns(Change) else []
    for migration, backwards in sites:
        dropping = migrations.CreateModel if backwards else migrations.DeleteModel
        dropped = (part for part in _in_state_only(migration) if isinstance(part, dropping))
        moves.leaving.update(f"{migration.app_label}.{part.name_lower}" for part in dropped)
        kinds = migrations.RenameModel, migrations.RenameField, migrations.AddField, dropping
        groups = (group for one in migration.operations for group in _followed(one, kinds))
        migration.operations = [*between, *(step for group in groups for step in (*group, *between))]


def _in_state_only(migration: migrations.Migration) -> Iterator[Any]:
    for operation in migration.operations:
        if type(operation) is migrations.SeparateDatabaseAndState:
            yield from operation.state_operations


def _followed(operation: Operation, kinds: tuple[type[Operation], ...]) -> Iterator[list[Operation]]:
    """The operation or each of its parts, with a ``Follow`` after it if it is of these kinds."""
    if type(operation) is migrations.SeparateDatabaseAndState:
        yield [migrations.SeparateDatabaseAndState(operation.database_operations, [])]
        for part in operation.state_operations:
            alone = migrations.SeparateDatabaseAndState([], [part])
            yield [alone, Follow(part, is_in_state_only=True)] if isinstance(part, kinds) else [alone]
    else:
        yield [operation, Follow(operation)] if isinstance(operation, kinds) else [operation]


def _note_default(state: ProjectState, app: str, operation: migrations.AddField) -> None:
    labels = with_child_models(f"{app}.{operation.model_name_lower}")
    if catalogue.columns(JournalPage) and db.rows_of(JournalPage).filter(entity__in=labels).exists():
        # It runs the field's own code. Without the note, an undo only keeps more.
        with suppress(Exception), transaction.atomic(db.alias()):
            model = state.apps.get_model(app, operation.model_name)
            if operation.allow_migrate_model(db.alias(), model):
                filled.note(model, operation.name)


def forget_model(label: str) -> None:
    """Its ids mean nothing now, even if a table of that name comes back."""
    for table, column in triggers.ENTITY_COLUMNS.items():
        if db.execute("SELECT to_regclass(%s)", [table]) != [(None,)]:
            db.execute(f"DELETE FROM {table} WHERE {column} = %s", [label])
    _settle_questions(label)


def _settle_questions(label: str) -> None:
    """The next sweep releases their rows, which ask again if they are still in doubt."""
    db.rows_of(Question).filter(entity=label, state=Question.State.OPEN).update(state=Question.State.SETTLED)
