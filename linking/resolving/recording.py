"""What an applied plan leaves beside the records: journal, index entries, aliases, bindings and pairs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from linking import aliases, bindings, db, index
from linking.entities import Entity
from linking.history import journal
from linking.models import Alias, Pair
from linking.resolving import rewriting
from linking.resolving.applied import Applied, Written
from linking.resolving.binding import NewBindings
from linking.resolving.claims import Level
from linking.resolving.decisions import JOINED
from linking.resolving.plans import NOTHING, STORED
from linking.rules.matching import MOST_PAIRS, New
from linking.survivorship.consolidation import A_PERSON
from linking.tables.saving import differences, read_values
from linking.values import Values

CREATED_FOR = """
UPDATE linking_answer AS one SET record = made
FROM unnest(%s::bigint[], %s::text[]) AS new (answer, made)
JOIN linking_answer AS asking ON asking.id = answer
WHERE one.question_id = asking.question_id AND one.action = 'create' AND (one.id = answer OR one.detail ? %s)
"""


class Records:
    """Working them out takes no query if ``exact``: if what was written is known to be what is stored."""

    def __init__(self, applied: Applied, *, exact: bool) -> None:
        self.applied, self.plan, self.exact = applied, applied.plan, exact
        self.context, self.identities = applied.plan.context, applied.plan.identities
        self.levels = {level.entity.label: level for level in self.context.levels}
        self.pages: list[journal.Page] = []
        self.entries: list[tuple[str, ...]] = []
        self.bindings = NewBindings(applied)
        for label, written in applied.written.items():
            entity = self.levels[label].entity
            if exact:  # else the triggers have queued the records
                self.entries += index.entry_rows(
                    entity, {pk: w.values for pk, w in written.items() if w.created}
                )
            elif written:
                _read_back(entity, written, self._stored(label))
            if self.context.cause:
                self.pages += journal.to_pages(
                    self.context.cause, entity, _changes(written, self._stored(label))
                )

    def save(self) -> None:
        journal.save(self.pages)
        index.save_entries(self.entries)
        self.bindings.save()
        for label, level in self.levels.items():
            self._rekey(level)
            self._note_rewritten(level)
            self._note_pairs(level)
            # From now on, an answer leads to the record that it asked for.
            if asked := {r.answer: str(pk) for r, pk in self.applied.made[label].items() if r.answer}:
                db.execute(CREATED_FOR, [db.array(asked), db.array(asked.values()), JOINED])
        self._pass_over()

    def _stored(self, label: str) -> dict[Any, Values]:
        return self.identities.finders[label].found.records

    def _pass_over(self) -> None:
        linked = (self.plan.linked[claim] for claim in self.plan.used)
        marks: dict[str, dict[str, Any]] = defaultdict(dict)
        for action in (*self.plan.actions, *linked):
            if action.draft and action.draft.answer and action.outcome in STORED:
                pk, cause = self.applied.pk_of(action.level, action.record), f"answer:{action.draft.answer}"
                for name, mark in self._passed(action.level, action.draft.conflicts, action.draft.donors):
                    marks[action.level.entity.label][repr((pk, name, mark))] = pk, name, mark, cause
        for label, found in marks.items():
            bindings.pass_over(self.levels[label].entity, found.values())

    def _passed(
        self, level: Level, conflicts: Sequence[Any], donors: Any
    ) -> Iterator[tuple[str, bindings.Mark]]:
        for conflict in (one for one in conflicts if one.settled_by == A_PERSON and one.field in donors):
            name = conflict.field
            [chosen] = (value for value, claims in conflict.options if claims[0] in donors[name])
            for value, _ in (option for option in conflict.options if option[0] is not chosen):
                if type(value) is tuple:
                    ids, link = self.identities, value[0]
                    yield name, level.keyset.digest_of(link.name)  # a merge may lead it elsewhere
                    stored = [ids.pointer(link.level, r) for r in ids.may_mean(link) if type(r) is not New]
                    yield (
                        name,
                        bindings.mark(level.entity, name, stored[0], None) if stored else bindings.NEW_RECORD,
                    )
                else:
                    yield name, bindings.mark(level.entity, name, value, chosen)

    def _rekey(self, level: Level) -> None:
        """A key value that a record has lost, or that the site's code has respelt, still finds it."""
        entity, stored, found = level.entity, self._stored(level.entity.label), list[Alias]()
        lost = partial(aliases.lost_values, entity, kind=Alias.Kind.RENAME, cause=self.context.cause)
        for pk, written in self.applied.written[entity.label].items() if entity.keys else ():
            if not (written.created or written.values.keys().isdisjoint(entity.key_fields)):
                found += lost(pk, stored[pk], self.applied.current(level, pk))
            if written.planned and (keys := self.applied.rewritten(level, pk, entity.key_fields)):
                now = self.applied.current(level, pk)
                given = {
                    name: value for name, value in keys.items() if rewriting.is_respelt(value, now[name])
                }
                found += lost(pk, {entity.scope or "": level.keyset.scope} | now | given, now)
        if found:
            db.rows_of(Alias).bulk_create(found, batch_size=1000)

    def _note_rewritten(self, level: Level) -> None:
        """So that a rerun does not save a record again, only for ``save()`` to change the value back."""
        context, marks = self.context, []
        if context.cause and not (self.exact or context.site_writes):  # hooks have it saved anyway
            for pk, written in self.applied.written[level.entity.label].items():
                if given := self.applied.rewritten(level, pk, written.planned or ()):
                    now = self.applied.current(level, pk)
                    state = rewriting.state(level, now)
                    own = (rewriting.mark(level, name, value, now[name]) for name, value in given.items())
                    marks += [(pk, rewriting.FIELD, mark + state, context.cause) for mark in own]
        bindings.pass_over(level.entity, marks)

    def _note_pairs(self, level: Level) -> None:
        """The records that matching has passed over, for the duplicates list."""
        label, rows, counts = level.entity.label, {}, Counter[Any]()
        for *records, key in self.identities.pairs.get(label, ()):
            one, other = (self.applied.pk_of(level, record) for record in records)
            if one is not None and other is not None and one != other and counts[one] < MOST_PAIRS:
                counts[one] += 1
                rows[tuple(sorted([str(one), str(other)]))] = level.keyset.keys[key].name
        if rows:
            columns = [db.array(column) for column in (*zip(*rows, strict=True), rows.values())]
            db.execute(
                f'INSERT INTO {Pair._meta.db_table} (entity, dismissed_by, "left", "right", key)'
                " SELECT %s, '', * FROM unnest(%s::text[], %s::text[], %s::text[]) ON CONFLICT DO NOTHING",
                [label, *columns],
            )


def _read_back(entity: Entity, written: dict[Any, Written], stored: dict[Any, Values]) -> None:
    """``save()``, a signal or the database may have stored something else than was planned."""
    for pk, now in read_values(entity.model, written).items():
        one = written[pk]
        to_many = {name: v for name, v in one.values.items() if entity.get_field(name).many_to_many}
        one.values = (now if one.created else differences(entity.model, stored[pk], now)) | to_many


def _changes(written: dict[Any, Written], stored: dict[Any, Values]) -> Iterator[journal.Change]:
    for pk, one in written.items():
        if one.values:
            before = None
            if not one.created:
                old, removed = stored[pk], one.removed or NOTHING
                before = {name: old[name] if name in old else removed.get(name, []) for name in one.values}
            yield journal.Change(pk, one.origin, one.values, before, one.donors or NOTHING, one.link)
