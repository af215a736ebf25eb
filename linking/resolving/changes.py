"""What a draft changes on its record."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unicodedata import normalize

from linking.keys import as_text
from linking.messages import Message
from linking.resolving import problems, rewriting
from linking.resolving.claims import Claim, Level
from linking.resolving.decisions import Ask
from linking.resolving.differences import differing, is_rounded, is_stored_as
from linking.resolving.identities import Identities
from linking.resolving.members import Members
from linking.resolving.plans import Action, Draft
from linking.resolving.problems import Problem
from linking.resolving.rulings import Rulings
from linking.rules.matching import Record
from linking.rules.precedence import Offer, Ruling, decide
from linking.tables.behaviour import together, units
from linking.values import PLAIN, AnyField, Values, as_read, is_blank

NOTES = {
    Ruling.SET_SINCE: problems.SET_SINCE,
    Ruling.PASSED_OVER: problems.PASSED_OVER,
    Ruling.LOOPS: problems.LOOPS,
}


class Followed(NamedTuple):
    """Where the claims of one link lead."""

    pointers: Sequence[Any] = ()
    uses: tuple[Claim, ...] = ()
    asks: Sequence[Ask] = ()
    problems: Sequence[Problem] = ()


Follow = Callable[[tuple[Claim, ...], Collection[Any]], Followed]
"""Takes a link's claims, and the targets that the link has at present."""


class Overwrites(Exception):
    """Claims that may be another record's would replace these fields' values."""

    def __init__(self, names: list[str]) -> None:
        self.names = names


@dataclass(slots=True)
class Update:
    """Works out the action for a stored record. ``action()`` may raise ``Overwrites``."""

    draft: Draft
    record: Record
    stored: Values
    identities: Identities
    rulings: Rulings
    members: Members
    follow: Follow
    offered: Values = field(init=False)
    values: Values = field(default_factory=dict)
    added: dict[str, Sequence[Any]] = field(default_factory=dict)
    removed: dict[str, Sequence[Any]] = field(default_factory=dict)
    followed: list[Followed] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)
    unsure: list[str] = field(default_factory=list)
    unwritten: set[str] = field(default_factory=set)  # fields that are left alone with no note of their own

    def action(self) -> Action:
        draft, stored, level = self.draft, self.stored, self.draft.claims[0].level
        self.offered = self._with_units(level) if units(level.model) else draft.values
        for name in differing(level, self.offered, stored):
            amount = units(level.model).get(name)
            is_void = amount and stored.get(amount) is None and self.offered[name] is not None
            self._value(level, name, self.offered[name], None if is_void else stored.get(name))
        for name, links in draft.links.items():
            if level.links[name].many:
                self._many(level.links[name], name, links)
            else:
                self._one(level, name, links, stored.get(name))
        uses: tuple[Claim, ...] = ()
        asks: list[Ask] = []
        for one in self.followed:
            if one.problems:
                return Action(draft.claims, "rejected", problems=one.problems)
            uses += one.uses
            asks += one.asks
        self._spare_rewritten(level)
        if self.unsure:
            raise Overwrites(self.unsure)
        if asks:
            return Action(draft.claims, "held", self.record, stored, asks=asks)
        outcome = "updated" if self.values or self.added or self.removed else "unchanged"
        if not level.path and (self.unwritten or level.on_existing != "update"):
            self.notes += dict.fromkeys(self._unwritten_cells(level))
        notes = self.notes
        if draft.notes:  # but for those about the half of a price that is written after all
            rejoined = [
                problems.PASSED_OVER(field=name)
                for name in self.offered
                if name not in draft.values and name in self.values
            ]
            notes = [*(note for note in draft.notes if note not in rejoined), *notes]
        whole = draft if draft.donors else None
        return Action(
            draft.claims,
            outcome,
            self.record,
            stored,
            self.values,
            self.added,
            uses,
            self.removed,
            whole,
            notes=notes,
        )

    def _spare_rewritten(self, level: Level) -> None:
        """Write nothing if ``save()`` would only turn each value into the stored one again.

        A record that is saved anyway gets the given values, since rewriting twice may give another result.
        """
        names, stored = [*self.values, *self.unsure], self.stored
        is_saved = self.added or self.removed or self.identities.context.site_writes
        if names and not is_saved and (known := self.rulings.rewritten(level, self.record)):
            marks = (rewriting.mark(level, n, self.offered.get(n), stored.get(n)) for n in names)
            state = rewriting.state(level, stored)
            if all(mark + state in known for mark in marks):
                self.values, self.unsure = {}, []

    def _givers(self, name: str) -> list[Claim]:
        givers = [claim for claim in self.draft.donors.get(name, ()) if claim.number >= 0]
        return givers or list(self.draft.claims[:1])

    def _with_units(self, level: Level) -> Values:
        """The draft's values, with each amount and currency as a row has them: rows are folded by field."""
        values, chosen = dict(self.draft.values), {conflict.field for conflict in self.draft.conflicts}
        for unit, amount in units(level.model).items():
            if amount in values or unit in values:
                row = self._givers(amount if amount in values else unit)[0].values
                values |= {n: row[n] for n in (amount, unit) if row.get(n) is not None and n not in chosen}
            if amount in level.in_file and amount not in values and self.stored.get(amount) is not None:
                values.pop(unit, None)
                self.unwritten.add(unit)
        return values

    def _unwritten_cells(self, level: Level) -> Iterator[Message]:
        """Those of rows that only fill blanks, are outranked or were left. A link lists its own."""
        ids, stored = self.identities, self.stored
        names = self.unwritten if level.on_existing == "update" else {*level.columns, *level.links}
        names = names.difference(self.values, self.added, level.id_fields)
        for claim in self.draft.claims if names else ():
            row = {"noun": level.noun, "origin": list(claim.origin)}
            for name in (name for name in differing(level, claim.values, stored) if name in names):
                value, old = claim.values[name], stored.get(name)
                if value is None or (not is_blank(old) and self._is_alike(level, name, value, old)):
                    continue
                about = {"column": level.column_of(name), "value": as_text(value), **row}
                is_shown = ids.context.shows(level) and not level.entity.get_field(name).is_relation
                shown = {"stored": "" if old is None else as_text(old)}
                yield problems.DIFFERS(**about, **shown) if is_shown else problems.UNLIKE(**about)
            for name, link in ((n, link) for n in claim.links if n in names for link in claim.links[n]):
                present = self.members.of(link.level)[self.record] if link.level.many else {stored.get(name)}
                is_left = name in self.unwritten or not (link.level.many or None in present)
                if is_left and present.isdisjoint(ids.targets([link])):
                    yield problems.UNLIKE(column=level.column_of(name), value=link.words(), **row)

    def _ruling(self, claim: Claim, name: str, value: Any, *, replaces: bool) -> Ruling:
        """An amount and its currency get one ruling, which has the amount's rank."""
        rulings, record, parts = self.rulings, self.record, together(claim.level.model, name)
        if len(parts) == 1:
            return rulings.of(claim, record, name, value, replaces=replaces)
        amount, given = parts[0], {part: self.offered[part] for part in parts if part in self.offered}
        replaces = self.stored.get(amount) is not None
        each = {part: rulings.of(claim, record, part, given[part], replaces=replaces) for part in given}
        for ruling in (Ruling.ONLY_FILLS, Ruling.LEFT):
            if ruling in each.values():
                return ruling
        set_since = rulings.meanwhile(claim.level, record).fields
        return decide(
            Offer(
                replaces,
                is_certain=Ruling.ASK not in each.values(),
                is_set_since=each.get(amount) == Ruling.SET_SINCE
                or any(part in set_since for part in (parts if replaces else [amount])),
                is_passed_over=all(
                    each[part] == Ruling.PASSED_OVER for part in given if given[part] != self.stored.get(part)
                ),
                is_outranked=each.get(amount) != Ruling.WRITE
                and rulings.is_outranked(claim.level, record, amount),
                is_news=set(each.values()) != {Ruling.NO_NEWS},
            )
        )

    def _may(self, name: str, value: Any, old: Any) -> bool:
        """Whether to write a value that differs. If not, it notes why."""
        replaces = not is_blank(old)
        ruling = min(self._ruling(claim, name, value, replaces=replaces) for claim in self._givers(name))
        if ruling == Ruling.WRITE and replaces and self.identities.context.feed:
            self._note_replaced_edit(name, old)
        return self._heed(ruling, name)

    def _heed(self, ruling: Ruling, name: str) -> bool:
        claim = self.draft.claims[0]
        by_alias = name in claim.level.keyset.fields and not self.identities.is_exported(claim)
        is_expected = ruling == Ruling.PASSED_OVER and by_alias
        if ruling == Ruling.ASK:
            self.unsure.append(name)
        elif ruling in (Ruling.OUTRANKED, Ruling.LEFT):
            self.unwritten.add(name)
        elif ruling in NOTES and not is_expected and NOTES[ruling](field=name) not in self.notes:
            self.notes.append(NOTES[ruling](field=name, origin=list(self._givers(name)[0].origin)))
        return ruling == Ruling.WRITE

    def _value(self, level: Level, name: str, value: Any, old: Any) -> None:
        if value is None:
            if not is_blank(old):
                self._clear(level, name, old)
        elif (is_blank(old) or not self._is_same(level, name, value, old)) and self._may(name, value, old):
            if name in level.id_fields:  # save() would overwrite the record that has this id
                self.followed.append(
                    Followed(problems=[Problem(level.column_of(name), problems.CHANGED_PK())])
                )
            self.values[name] = value

    def _clear(self, level: Level, name: str, old: Any) -> None:
        cleared = _cleared(level.entity.get_field(name))
        if cleared != old and self._may(name, None, old):
            if cleared is ...:
                self.followed.append(Followed(problems=[blank(level, name)]))
            self.values[name] = cleared

    def _is_alike(self, level: Level, name: str, value: Any, old: Any) -> bool:
        spellings = (self.identities.context.comparable(level.entity, name, one) for one in (value, old))
        return len(set(spellings)) == 1 or self._is_same(level, name, value, old)

    def _is_same(self, level: Level, name: str, value: Any, old: Any) -> bool:
        """Another spelling is written, but not to a key that found the record, nor by a namesake's row."""
        context = self.identities.context
        # A cell loses its padding on the way in, and some programs save an accent apart from its letter.
        # A spreadsheet drops the CR of a line end that was typed into a form.
        if (
            isinstance(old, str)
            and isinstance(value, str)
            and normalize("NFC", old.strip()).replace("\r\n", "\n")
            == normalize("NFC", value).replace("\r\n", "\n")
        ):
            return True
        if is_rounded(value, old) or (
            name in level.sql_fields and is_stored_as(level.entity.get_field(name), value, old)
        ):
            return True
        if context.comparable(level.entity, name, value) != context.comparable(level.entity, name, old):
            return False
        is_by_keys = not (context.feed or any(map(self.identities.is_exported, self._givers(name))))
        if is_by_keys and any(name in parts for key in level.keys for parts in (key.parts, *key.further)):
            return True
        return level.on_existing != "update" or not any(
            self.identities.is_certain(claim, self.record) for claim in self._givers(name)
        )

    def _one(self, level: Level, name: str, links: tuple[Claim, ...], old: Any) -> None:
        if not links:
            if old is not None and self.identities.context.clears and not level.path:
                self._clear(level, name, old)
            return
        followed = self.follow(links, () if old is None else (old,))
        if followed.pointers and followed.pointers[0] == old:
            self.followed.append(followed)
        elif followed.pointers or followed.asks or followed.problems:
            # A link that is not written must not ask, create or fill either.
            meant = self.identities.targets(links[:1])
            if self._may(name, meant or {...}, old):
                self.followed.append(followed)
                if followed.pointers:
                    self.values[name] = followed.pointers[-1]

    def _many(self, level: Level, name: str, links: tuple[Claim, ...]) -> None:
        present = self.members.of(level).get(self.record, ())  # a preview may only have foreseen the record
        followed = self.follow(links, present)
        new = [pointer for pointer in followed.pointers if pointer not in present]
        if new and level.keyset is self.draft.claims[0].level.keyset:
            own = self.identities.pointer(level, self.record)
            if own in new and any(
                self.rulings.loops(c, self.record, name, [self.record]) for c in self._givers(name)
            ):
                new.remove(own)  # as the merge did
                self._heed(Ruling.PASSED_OVER, name)
        is_plain = not (new or followed.asks or followed.problems)
        if is_plain or self._heed(
            min(self.rulings.of_additions(c, self.record, name) for c in self._givers(name)), name
        ):
            self.followed.append(followed)
            self.added.update({name: new} if new else {})
        if level.replace or not links:
            meant = self.identities.targets(links)
            gone = [one for one in present if one not in meant and one not in self.members.unlisted(level)]
            if gone and self._may(name, followed.pointers or None, gone):
                self.removed[name] = gone

    def _note_replaced_edit(self, name: str, old: Any) -> None:
        """The stored value is an edit if it is none that a feed has given."""
        claim = self.draft.claims[0]
        if name in claim.level.links:
            return
        if claim.level.path:
            is_edit = self.rulings.sayings.is_edit(claim.level, self.record, name, old)
        else:
            given = [one.gives.get(name) for one in self.rulings.ids_of(self.record)]
            is_known = (old if type(old) in PLAIN else as_text(old)) in given or any(
                known.startswith(rewriting.mark(claim.level, name, value, old))
                for known in self.rulings.rewritten(claim.level, self.record)
                for value in given
            )
            is_edit = not is_known and name in self.rulings.said(claim, self.record)[0]
        if is_edit:
            origin = list(self._givers(name)[0].origin)
            self.notes.append(problems.EDIT_REPLACED(field=name, stored=as_text(old), origin=origin))


def _cleared(one: AnyField) -> Any:
    """What an emptied field holds, or ``...`` if it cannot be emptied."""
    if one.null and one.blank:
        return None
    if one.blank and one.empty_strings_allowed:
        return ""
    if one.has_default():
        return as_read(one, one.get_default())
    is_constant = one.has_db_default() and not hasattr(one.db_default, "resolve_expression")
    return as_read(one, one.db_default) if is_constant else ...


def blank(level: Level, name: str) -> Problem:
    return Problem(level.column_of(name), problems.BLANK())
