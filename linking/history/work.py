"""What a revert remembers from start to end, and the reasons for which it keeps something."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from django.db import DatabaseError, DataError, IntegrityError, OperationalError, transaction
from django.db.models import Model
from django.utils.translation import gettext_noop

from linking import aliases, db
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.history import journal
from linking.history.journal import NO_ROW, Change, Entry, Kind
from linking.messages import Message, define, joined, msg
from linking.tables.text import RowId, Tables

T = TypeVar("T")

EDITED = define("kept.edited", gettext_noop("edited since the import"))
EDITED_AFTER_MERGE = define("kept.edited_after_merge", gettext_noop("edited since the merge"))
SET_SINCE = define("kept.set_since", gettext_noop("set since by run %(number)s"))
GIVEN = define("kept.given", gettext_noop("merge %(number)s gave it its value"))
FIELD_EDITED = define("kept.field_edited", gettext_noop("%(field)s was edited since the import"))
FIELD_SET = define("kept.field_set", gettext_noop("%(field)s was set since by run %(number)s"))
IN_MERGE = define("kept.in_merge", gettext_noop("it takes part in merge %(number)s"))
MERGED = define("kept.merged", gettext_noop("merged since: it goes back when merge %(number)s is undone"))
DELETED_BY = define("kept.deleted_by", gettext_noop("deleted since by run %(number)s"))
DELETED = define("kept.deleted", gettext_noop("deleted since the merge"))
POINTED_AT = define("kept.pointed_at", gettext_noop("%(model)s %(record)s points at it"))
IN_USE = define("kept.in_use", gettext_noop("it is among the %(field)s of a %(model)s"))
IN_TREE = define("kept.in_tree", gettext_noop("it has a parent or children in its tree"))
IN_FEED = define("kept.in_feed", gettext_noop("the feed of run %(number)s gives it too"))
RUN_NEEDS = define("kept.run_needs", gettext_noop("undoing run %(number)s would need it"))
MERGE_NEEDS = define("kept.merge_needs", gettext_noop("undoing merge %(number)s would need it"))
LINK_EDITED = define("kept.link_edited", gettext_noop("its link to %(target)s was edited since the import"))
LINK_IN_USE = define("kept.link_in_use", gettext_noop("one of its links is in use"))
LINK_FOLDED = define(
    "kept.link_folded", gettext_noop("a merge has folded another link into that to %(target)s")
)
NO_FIT = define("kept.no_fit", gettext_noop("its old value no longer fits the field"))
VALUE_REFUSED = define("kept.value_refused", gettext_noop("its old value cannot come back: %(error)s"))
ROW_REFUSED = define("kept.row_refused", gettext_noop("it cannot come back: %(error)s"))
ID_TAKEN = define("kept.id_taken", gettext_noop("it cannot come back: another row has its id now"))
OWN_ANCESTOR = define("kept.own_ancestor", gettext_noop("its old parent is below it now"))
TARGET_GONE = define("kept.target_gone", gettext_noop("its old target is gone"))
LEFT_BLANK = define("kept.left_blank", gettext_noop("left blank: its %(field)s, %(target)s, is gone"))
NOT_RESTORED = define("kept.not_restored", gettext_noop("not restored: its %(field)s, %(target)s, is gone"))
NO_MODEL = define("kept.no_model", gettext_noop("the model no longer exists"))
NO_FIELD = define("kept.no_field", gettext_noop("the field no longer exists"))
NEWCOMER = define("kept.newcomer", gettext_noop("has pointed at the survivor only since the merge"))
FOLLOWS_LOSER = define(
    "kept.follows_loser",
    gettext_noop(
        "has pointed at the survivor only since the merge, and now follows its %(field)s to the loser"
    ),
)

Reason = Callable[..., Message]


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


@dataclass
class Outcome:
    """What a revert has done with one cause's changes.

    ``restored`` has, by model and record, the fields that were written; none for a record that came back.
    ``waiting`` and ``reasons`` are of the latest round. ``lost`` is what no later round can mend.
    """

    deleted: Counter[str] = field(default_factory=Counter)
    restored: dict[type[Model], dict[str, tuple[str, ...]]] = field(default_factory=lambda: defaultdict(dict))
    waiting: dict[type[Model], set[str]] = field(default_factory=lambda: defaultdict(set))
    reasons: dict[tuple[str, str, str], Kept] = field(default_factory=dict)
    lost: list[Kept] = field(default_factory=list)

    @property
    def kept(self) -> list[Kept]:
        return [*self.lost, *self.reasons.values()]


class Loose(NamedTuple):
    """A row was written for this entry and field, and its links may lead nowhere now."""

    owner: type[Model]
    entry: Entry
    field: str
    is_removable: bool


class Work:
    """``causes`` are being taken back, and ``since`` is their first page. ``quietly`` sends no signals."""

    def __init__(self, causes: set[str], since: int, *, quietly: bool) -> None:
        self.causes, self.since, self.quietly = causes, since, quietly
        self.tables = Tables()
        self.outcomes: dict[str, Outcome] = defaultdict(Outcome)
        self.loose: dict[type[Model], dict[RowId, Loose]] = defaultdict(dict)
        self.lifted: dict[type[Model], set[str]] = defaultdict(set)
        self.feed_runs: set[str] = set()  # whose feeds keep a record
        self.has_progressed = False

    def takes(self, model: type[Model], entry: Entry) -> bool:
        """Whether the entry is to be taken back."""
        if entry.cause in self.causes:
            return True
        return entry.kind in (Kind.MOVED, Kind.FOLDED) and entry.change.record in self.lifted[model]

    def take_back(self, entries: Iterable[Entry]) -> None:
        """Add to the journal that these entries, or parts of entries, no longer stand."""
        alike: dict[tuple[Any, ...], list[Change]] = defaultdict(list)
        for entry in entries:
            has_values = entry.kind in (Kind.CHANGED, Kind.MOVED)
            change = entry.change if has_values else Change(entry.change.record, NO_ROW, {}, None)
            alike[entry.page, entry.cause, entry.entity, entry.kind, *change.after].append(change)
        latest_first = sorted(alike.items(), key=lambda item: -item[0][0])
        journal.save(
            [
                journal.page_of(cause, label, kind, names, changes, {}, reverts=page)
                for (page, cause, label, kind, *names), changes in latest_first
            ]
        )
        self.has_progressed |= bool(alike)

    def wait(self, model: type[Model], entry: Entry, name: str = "", why: Message | None = None) -> None:
        """The entry cannot be taken back now. With no reason, nothing shows of it that a person need know."""
        outcome, record = self.outcomes[entry.cause], entry.change.record
        outcome.waiting[model].add(record)
        if why:
            label = model._meta.label
            outcome.reasons.setdefault(
                (label, record, name), Kept(label, record, name, why, *entry.change.origin)
            )

    def lose(self, model: type[Model], entry: Entry, name: str, why: Message) -> None:
        kept = Kept(model._meta.label, entry.change.record, name, why, *entry.change.origin)
        self.outcomes[entry.cause].lost.append(kept)

    def note_restored(self, model: type[Model], entry: Entry, *names: str) -> None:
        restored = self.outcomes[entry.cause].restored[model]  # tuples: sets would be four times the size
        restored[entry.change.record] = (*restored.get(entry.change.record, ()), *names)


def is_merge(cause: str) -> bool:
    return cause.startswith("merge:")


def because_of(cause: str, run: Reason, merge: Reason, **params: Any) -> Message:
    """One of two reasons, as the cause is a run or a merge."""
    return (merge if is_merge(cause) else run)(number=cause.partition(":")[2], **params)


def part_of(entry: Entry, after: dict[str, Any], before: dict[str, Any]) -> Entry:
    return entry._replace(change=entry.change._replace(after=after, before=before))


def targets_now(key: Any, values: Iterable[Any]) -> dict[Any, Any]:
    """Where these values of a foreign key lead today, through merges. Deleted targets are left out."""
    target, wanted = key.target_field, {value for value in values if value is not None}
    if target.primary_key or not wanted:
        return aliases.survivors(entity_or_plain(target.model), wanted)
    stored = db.having(db.rows_of(target.model).order_by(), target.name, wanted)
    return {value: value for value in stored.values_list(target.attname, flat=True)}


def try_all(items: list[T], write: Callable[[list[T]], object]) -> list[tuple[T, str]]:
    """Write in bulk what can be written. Returns the rest, each with the database's objection."""
    try:
        if items:
            with transaction.atomic(db.alias()):
                write(items)
    except (IntegrityError, DataError) as error:
        if len(items) == 1:
            return [(items[0], _objection(error))]
        half = len(items) // 2
        return try_all(items[:half], write) + try_all(items[half:], write)
    return []


@contextmanager
def checked() -> Iterator[None]:
    """Check the deferred constraints at the end, and turn the database's objection into a refusal."""
    try:
        yield
        db.connection().check_constraints()
    except OperationalError:
        raise
    except DatabaseError as error:
        raise Refused(
            msg("The database refused it, and nothing was changed: %(cause)s", cause=_objection(error))
        ) from error


def _objection(error: DatabaseError) -> str:
    return " ".join(str(error).splitlines()[:2]).replace("DETAIL:  ", "- ")
