"""What an applied plan leaves beside the records: journal, index entries, aliases, bindings and pairs."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from linking import aliases, bindings, db, index
from linking.bindings import Bound
from linking.entities import Entity
from linking.history import journal
from linking.models import Alias, Binding, Pair
from linking.resolving.applied import Applied, Written
from linking.resolving.claims import Claim, Level
from linking.resolving.decisions import JOINED
from linking.resolving.plans import NOTHING, STORED, Action
from linking.rules.matching import MOST_PAIRS, New
from linking.sealing import SecretText
from linking.survivorship.consolidation import A_PERSON
from linking.tables.saving import own_fields
from linking.values import Values, is_same

ROW, LINK, FEED = (Binding.Kind[name].value for name in ("ROW", "LINK", "FEED"))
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
        self.bindings: dict[str, dict[Any, Bound]] = defaultdict(dict)
        self.replaced: list[int] = []  # the bindings that were waiting for their record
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
        if self.context.cause:
            if self.context.feed:
                ids = self._feed_ids(self.context.feed.pk)
                self.bindings[self.context.root.entity.label].update((one.digest, one) for one in ids)
            else:
                self._bind_rows()
            self._bind_links()
            self._bind_answered()

    def save(self) -> None:
        journal.save(self.pages)
        index.save_entries(self.entries)
        if self.replaced:
            db.filter_in(db.rows_of(Binding), "pk", self.replaced).delete()
        for label, level in self.levels.items():
            bindings.save(level.entity, self.bindings[label].values())
            self._rekey(level)
            self._note_pairs(level)
            # From now on, an answer leads to the record that it asked for.
            if asked := {r.answer: str(pk) for r, pk in self.applied.made[label].items() if r.answer}:
                db.execute(CREATED_FOR, [db.array(asked), db.array(asked.values()), JOINED])
        self._pass_over()

    def _stored(self, label: str) -> dict[Any, Values]:
        return self.identities.finders[label].found.records

    def _placed(self) -> Iterator[tuple[Action, str]]:
        """The actions of rows that have their record, each with its id."""
        made = self.applied.made[self.context.root.entity.label]
        for action in self.plan.actions:
            pk = made.get(action.record) if type(action.record) is New else action.record
            if pk is not None and action.outcome != "held":
                yield action, str(pk)

    def _bind_rows(self) -> None:
        ids, found = self.identities, self.bindings[self.context.root.entity.label]
        held = (row for action in self.plan.actions if action.outcome == "held" for row in action.claims)
        held_now = {value for row in held for values in ids.identifiers(row).values() for value in values}
        held_values = [values for values in (self.context.held_values, held_now) if values]
        for action, pk in self._placed():
            for row in action.claims:
                # An answer about other rows, of its file or with its key, may give its record a namesake.
                is_needed = (
                    self.plan.rulings.is_release
                    or (action.draft and action.draft.conflicts)
                    or (held_values and any(ids.gives_any(row, values) for values in held_values))
                    or _leaves_a_link(action, row)
                    or ids.needs_binding(row)
                )
                if is_needed and row not in ids.bound and row not in ids.pins:
                    certain = action.outcome == "created" or ids.is_certain(row, action.record)
                    one = Bound(ROW, row.bound_under(), pk, certain, self.context.cause)
                    found.setdefault(one.digest, one)

    def _feed_ids(self, feed: int) -> Iterator[Bound]:
        """A new binding for each id whose row has changed."""
        cause, digest, rulings = self.context.cause, self.context.root.keyset.digest, self.plan.rulings
        as_text = SecretText if self.context.root.has_secrets else str
        for action, pk in self._placed():
            row = action.claims[0]
            if not row.reference:
                continue
            if action.stored is None and len(action.claims) == 1:
                name, text = row.reference[0] or "", as_text(_json(row.says()))
                yield Bound(FEED, digest(0, name), pk, True, cause, feed, name, text, row.hash)
                continue
            by_id = {row.reference[0] or "": row for row in action.claims if row.reference}
            for name, row in by_id.items():
                old = rulings.binding_of(row, action.record) if action.stored else None
                if old and action.outcome not in STORED:
                    continue
                said = _said(action, row, is_alone=len(by_id) == 1)
                text = _json(json.loads(old.said) | said if old else said)
                cells = row.hash if len(action.claims) == len(by_id) else None
                if not old or (old.said, old.cells, old.retired) != (text, cells, ""):
                    # An id stays with the record that it was given to, so that an unmerge takes it along.
                    record = old.record if old else pk
                    yield Bound(FEED, digest(0, name), record, True, cause, feed, name, as_text(text), cells)
            if action.stored and action.outcome in STORED:
                yield from self._former_ids(
                    [one for one in rulings.ids_of(action.record) if one.feed == feed], by_id
                )

    def _former_ids(self, ids: list[Bound], present: Collection[str]) -> Iterator[Bound]:
        """A record's other ids no longer keep it retired. If a new id has replaced them, they say so."""
        is_replaced = not any(one.certain for one in ids if one.name in present)
        for one in (one for one in ids if one.name not in present):
            if is_replaced and one.certain and (one.retired or one.digest in self.context.gone):
                yield one._replace(retired="{}", said="{}", certain=False, cause=self.context.cause)
            elif one.retired not in ("", "{}"):
                yield one._replace(retired="{}", cause=self.context.cause)

    def _bind_links(self) -> None:
        ids = self.identities
        used = (
            claim
            for claim in self.plan.used.intersection(ids.links)
            if ids.needs_binding(claim) or _leaves_a_link(self.plan.linked[claim], claim)
        )
        leading = [(claim, self.plan.linked[claim].record) for claim in used]
        leading += [(claim, record) for claim, records in self.plan.kept.items() for record in records]
        for claim, record in leading:
            pk = self.applied.pk_of(claim.level, record)
            if pk is not None and record not in ids.led_to.get(claim, ()):
                one = Bound(LINK, claim.bound_under(), str(pk), True, self.context.cause)
                self.bindings[claim.level.entity.label][one.digest, pk] = one

    def _bind_answered(self) -> None:
        """What a person has said of a claim holds even while its record is yet to be created."""
        ids = self.identities
        for claim, pin in ids.pins.items():
            if pin.answer:
                pk = self.applied.pk_of(claim.level, pin.record)
                one = Bound(
                    ROW, claim.bound_under(), "" if pk is None else str(pk), True, f"answer:{pin.answer}"
                )
                self.bindings[claim.level.entity.label][one.digest] = one
        for claim, one in ids.bound.items():
            if not one.record and (pk := self.applied.pk_of(claim.level, ids.record_of(claim))) is not None:
                self.replaced.append(one.id)
                self.bindings[claim.level.entity.label][one.digest] = one._replace(record=str(pk))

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
                    stored = [ids.pointer(link.level, r) for r in ids.may_mean(link) if type(r) is not New]
                    yield (
                        name,
                        bindings.mark(level.entity, name, stored[0], None) if stored else bindings.NEW_RECORD,
                    )
                else:
                    yield name, bindings.mark(level.entity, name, value, chosen)

    def _rekey(self, level: Level) -> None:
        entity, stored = level.entity, self._stored(level.entity.label)
        now = {
            pk: self.applied.current(level, pk)
            for pk, written in self.applied.written[entity.label].items()
            if not written.created and entity.keys and not written.values.keys().isdisjoint(entity.key_fields)
        }
        lost = partial(aliases.lost_values, entity, kind=Alias.Kind.RENAME, cause=self.context.cause)
        if found := [alias for pk, new in now.items() for alias in lost(pk, stored[pk], new)]:
            db.rows_of(Alias).bulk_create(found, batch_size=1000)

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


_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def _leaves_a_link(action: Action, claim: Claim) -> bool:
    """Whether a claim that only fills blanks names another target than its record has."""
    if claim.level.on_existing != "fill":
        return False
    return any(links and links[0] not in action.uses for links in claim.links.values())


def _said(action: Action, row: Claim, *, is_alone: bool) -> Values:
    """What a feed's id has said. ``is_alone``: the record's rows have no other id."""
    if action.draft and is_alone:
        folded = Claim(row.level, action.draft.values, action.draft.links, None).says()
        said = {n: v for n, v in folded.items() if any(n in r.values or n in r.links for r in action.claims)}
    else:
        said = row.says()
    if action.stored and row.level.on_existing != "update":  # what it was not let to write is still news
        return {name: value for name, value in said.items() if name in action.values or name in action.added}
    return said


def _read_back(entity: Entity, written: dict[Any, Written], stored: dict[Any, Values]) -> None:
    """``save()``, a signal or the database may have stored something else than was planned."""
    names = [field.name for field in own_fields(entity.model) if not field.generated]
    for *row, pk in db.filter_in(db.rows_of(entity.model).order_by(), "pk", written).values_list(
        *names, "pk"
    ):
        one, now = written[pk], dict(zip(names, row, strict=True))
        to_many = {name: v for name, v in one.values.items() if entity.get_field(name).many_to_many}
        if not one.created:
            now = {
                name: value for name, value in now.items() if not is_same(value, stored[pk].get(name, value))
            }
        one.values = now | to_many


def _changes(written: dict[Any, Written], stored: dict[Any, Values]) -> Iterator[journal.Change]:
    for pk, one in written.items():
        if one.values:
            before = None
            if not one.created:
                old, removed = stored[pk], one.removed or NOTHING
                before = {name: old[name] if name in old else removed.get(name, []) for name in one.values}
            yield journal.Change(pk, one.origin, one.values, before, one.donors or NOTHING, one.link)
