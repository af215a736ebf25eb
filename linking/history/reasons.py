"""What a revert keeps, and why."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from linking.messages import Message, define, joined

EDITED = define("kept.edited", "edited since the import")
EDITED_AFTER_MERGE = define("kept.edited_after_merge", "edited since the merge")
SET_SINCE = define("kept.set_since", "set since by run %(number)s")
GIVEN = define("kept.given", "merge %(number)s gave it its value")
FIELD_EDITED = define("kept.field_edited", "%(field)s was edited since the import")
FIELD_SET = define("kept.field_set", "%(field)s was set since by run %(number)s")
IN_MERGE = define("kept.in_merge", "it takes part in merge %(number)s")
MERGED = define("kept.merged", "merged since: it goes back when merge %(number)s is undone")
DELETED_BY = define("kept.deleted_by", "deleted since by run %(number)s")
DELETED = define("kept.deleted", "deleted since the merge")
POINTED_AT = define("kept.pointed_at", "%(model)s %(record)s points at it")
IN_USE = define("kept.in_use", "it is among the %(field)s of a %(model)s")
IN_TREE = define("kept.in_tree", "it has a parent or children in its tree")
IN_FEED = define("kept.in_feed", "the feed of run %(number)s gives it too")
RUN_NEEDS = define("kept.run_needs", "undoing run %(number)s would need it")
MERGE_NEEDS = define("kept.merge_needs", "undoing merge %(number)s would need it")
LINK_EDITED = define("kept.link_edited", "its link to %(target)s was edited since the import")
LINK_IN_USE = define("kept.link_in_use", "one of its links is in use")
LINK_FOLDED = define("kept.link_folded", "a merged record was linked to %(target)s too")
NO_FIT = define("kept.no_fit", "its old value no longer fits the field")
VALUE_REFUSED = define("kept.value_refused", "its old value cannot come back: %(error)s")
ROW_REFUSED = define("kept.row_refused", "it cannot come back: %(error)s")
ID_TAKEN = define("kept.id_taken", "it cannot come back: another row has its id now")
OWN_ANCESTOR = define("kept.own_ancestor", "its old parent is below it now")
TARGET_GONE = define("kept.target_gone", "its old target is gone")
LEFT_BLANK = define("kept.left_blank", "left blank: its %(field)s, %(target)s, is gone")
NOT_RESTORED = define("kept.not_restored", "not restored: its %(field)s, %(target)s, is gone")
NO_MODEL = define("kept.no_model", "the model no longer exists")
NO_FIELD = define("kept.no_field", "the field no longer exists")
LOOP = define("kept.loop", "these links form a loop")
NEWCOMER = define("kept.newcomer", "has pointed at the survivor only since the merge")
FOLLOWS_LOSER = define(
    "kept.follows_loser",
    "has pointed at the survivor only since the merge, and now follows its %(field)s to the loser",
)


@dataclass(frozen=True, slots=True)
class Kept:
    """Something that is not as it was before. With no ``field``, it is the whole record."""

    model: str
    record: str
    field: str
    why: Message
    file: int = 0
    number: int = 0  # of the row that wrote it

    @property
    def reason(self) -> str:
        return str(self.why)

    def dump(self) -> dict[str, Any]:
        """As it is stored, with its reason still to be put into words."""
        return {"model": self.model, "record": self.record, "field": self.field, "reason": self.why.dump()}

    def __str__(self) -> str:
        return joined(": ", [f"{self.model} {self.record}{', ' if self.field else ''}{self.field}", self.why])


def as_clause(reason: object) -> str:
    """For use within a sentence. A reason that quotes the database ends with that one's full stop."""
    return str(reason).removesuffix(".")


def is_merge(cause: str) -> bool:
    return cause.startswith("merge:")


def because_of(
    cause: str, run: Callable[..., Message], merge: Callable[..., Message], **params: Any
) -> Message:
    """One of two reasons, as the cause is a run or a merge."""
    return (merge if is_merge(cause) else run)(number=cause.partition(":")[2], **params)
