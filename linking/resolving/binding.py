"""Which of an applied plan's claims are bound to their record, so that a rerun finds it again."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from linking import bindings, db
from linking.bindings import Bound
from linking.models import Binding
from linking.resolving import left_cells
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import NOTHING, STORED, Action
from linking.rules.matching import Match, New
from linking.sealing import SecretText
from linking.values import Values, is_blank

ROW, LINK, FEED, LEFT = (Binding.Kind[name].value for name in ("ROW", "LINK", "FEED", "LEFT"))


class NewBindings:
    """Working them out takes no query."""

    def __init__(self, applied: Applied) -> None:
        self.applied, self.plan = applied, applied.plan
        self.context, self.identities = applied.plan.context, applied.plan.identities
        self.new: dict[str, dict[Any, Bound]] = defaultdict(dict)  # by entity
        self._replaced: list[int] = []  # bindings that waited for their record, or were about another input
        self._simple: set[tuple[Level, int]] = set()  # levels and keys that have proved to need no binding
        if not self.context.cause:
            return
        if self.context.feed:
            ids = self._feed_ids(self.context.feed.pk)
            self.new[self.context.root.entity.label].update((one.digest, one) for one in ids)
            for label, one in self.plan.rulings.sayings.to_store(self.plan.used, applied.pk_of):
                self.new[label][one.digest] = one
        else:
            self._bind_rows()
        self._bind_links()
        self._bind_answered()
        self._note_left_cells()

    def save(self) -> None:
        if self._replaced:
            db.filter_in(db.rows_of(Binding), "pk", self._replaced).delete()
        if waiting := self._held_ids():  # their next rows must be seen, even if they are as the stored ones
            db.filter_in(db.rows_of(Binding), "pk", waiting).update(cells=None)
        for entity in self.context.entities:
            bindings.save(entity, self.new[entity.label].values())

    def _held_ids(self) -> list[int]:
        """The bindings of the feed's ids whose rows are held."""
        if not self.context.feed:
            return []
        rows = (row for action in self.plan.actions if action.outcome == "held" for row in action.claims)
        found = (self.plan.rulings.binding_of(row, self.identities.record_of(row)) for row in rows)
        return [one.id for one in found if one and one.cells is not None]

    def _placed(self) -> Iterator[tuple[Action, Any]]:
        """The actions of rows that have their record, each with its id."""
        made = self.applied.made[self.context.root.entity.label]
        for action in self.plan.actions:
            pk = made.get(action.record) if type(action.record) is New else action.record
            if pk is not None and action.outcome != "held":
                yield action, pk

    def _bind_rows(self) -> None:
        ids, found = self.identities, self.new[self.context.root.entity.label]
        held = (row for action in self.plan.actions if action.outcome == "held" for row in action.claims)
        alike = (c for row in held for c in (row, *row.below()) if c.level.keyset is row.level.keyset)
        held_now = {value for one in alike for values in ids.identifiers(one).values() for value in values}
        held_values = [values for values in (self.context.held_values, held_now) if values]
        root, is_release = self.context.root, self.plan.rulings.is_release
        is_saved = any(written.planned for written in self.applied.written[root.entity.label].values())
        for action, pk in self._placed():
            for row in action.claims:
                # An answer about other rows, of its file or with its key, may give its record a namesake.
                is_needed = (
                    is_release
                    or (action.draft and action.draft.conflicts)
                    or (held_values and any(self._gives_any(row, values) for values in held_values))
                    or (is_saved and self.applied.rewritten(root, pk, root.key_fields))
                    or _leaves_a_link(action, row)
                    or (root.key_links and _is_unlike(action, row))
                    or self._needs_binding(row)
                )
                if is_needed and row not in ids.bound and row not in ids.pins:
                    certain = action.outcome == "created" or ids.is_certain(row, action.record)
                    one = Bound(ROW, row.bound_under(), str(pk), certain, self.context.cause)
                    found.setdefault(one.digest, one)

    def _needs_binding(self, claim: Claim) -> bool:
        """Whether its keys alone might not find its record again."""
        ids = self.identities
        match = ids.verdicts[claim]
        if type(match) is not Match or match.key < 0 or match.rivals or claim in ids.withheld:
            return True
        by_alias = ids.finder(claim.level).found.by_alias
        if by_alias and (match.key, ids.reference(claim)[match.key], match.record) in by_alias:
            return True  # another record may come to store that value
        if (claim.level, match.key) in self._simple:
            return False
        reference, level = ids.reference(claim), claim.level
        key = level.keyset.keys[match.key]
        if not key.identifies or any(reference[: match.key]) or (level.path and level.key_links):
            return True
        # A merge leaves no alias of a value that the index lacks, and an answer may make a namesake.
        is_exact = not (key.indexed or key.is_feed_id or key.fields == [level.entity.model._meta.pk.name])
        asked = ids.memories[level.entity.label].asked
        if is_exact and level.entity.keys:
            return True
        if not asked and match.key == 0:
            self._simple.add((level, 0))
        return (match.key, reference[match.key]) in asked

    def _gives_any(self, claim: Claim, values: set[str]) -> bool:
        """Whether one of its key values is among these."""
        own = self.identities.identifiers(claim).values() if claim.level.has_further_values else ()
        return not all(map(values.isdisjoint, (self.identities.reference(claim), *own)))

    def _feed_ids(self, feed: int) -> Iterator[Bound]:
        """A new binding for each id whose row has changed."""
        cause, digest, rulings = self.context.cause, self.context.root.keyset.digest, self.plan.rulings
        as_text = SecretText if self.context.root.has_secrets else str
        has_answers = self.identities.bound or self.identities.pins
        for action, placed in self._placed():
            row, pk = action.claims[0], str(placed)
            if not row.reference or (has_answers and all(map(rulings.is_apart, action.claims))):
                continue
            if action.stored is None and len(action.claims) == 1:
                name, text = row.reference[0] or "", as_text(_json(row.says()))
                yield Bound(FEED, digest(0, name), pk, True, cause, feed, name, text, row.hash)
                continue
            rows = (row for row in action.claims if not (has_answers and rulings.is_apart(row)))
            by_id = defaultdict[str, list[Claim]](list)
            for one in rows:
                by_id[(one.reference or [""])[0] or ""].append(one)
            by_id.pop("", None)
            ours = [one for one in rulings.ids_of(action.record) if one.feed == feed] if action.stored else []
            # Released rows are folded with the rest of their file, which may have given the record other ids.
            others = {one.name for one in ours if rulings.is_release and not one.retired}
            for name, own in by_id.items():
                old = rulings.binding_of(own[0], action.record) if action.stored else None
                if old and action.outcome not in STORED:
                    continue
                said = _said(action, own, old, is_alone=len(others.union(by_id)) == 1)
                if old and rulings.is_later(old):  # the id stays as that run left it, retired too
                    news = {n: value for n, value in said.items() if n in action.values or n not in old.gives}
                    yield old._replace(said=as_text(_json(json.loads(old.said) | news)), cells=None)
                    continue
                text = _json(json.loads(old.said) | said if old else said)
                cells = own[0].hash if len(action.claims) == len(by_id) else None
                if not old or (old.said, old.cells, old.retired) != (text, cells, ""):
                    # An id stays with the record that it was given to, so that an unmerge takes it along.
                    record = old.record if old else pk
                    yield Bound(FEED, digest(0, name), record, True, cause, feed, name, as_text(text), cells)
            if action.stored and action.outcome in STORED:
                yield from self._former_ids(ours, by_id)

    def _former_ids(self, ids: list[Bound], present: Collection[str]) -> Iterator[Bound]:
        """A record's other ids no longer keep it retired. If a new id has replaced them, they say so."""
        is_replaced = not any(one.certain for one in ids if one.name in present)
        for one in (one for one in ids if one.name not in present and not self.plan.rulings.is_later(one)):
            if is_replaced and one.certain and (one.retired or one.digest in self.context.gone):
                yield one._replace(retired="{}", said="{}", certain=False, cause=self.context.cause)
            elif one.retired not in ("", "{}"):
                yield one._replace(retired="{}", cause=self.context.cause)

    def _bind_links(self) -> None:
        ids = self.identities
        used = (
            claim
            for claim in self.plan.used.intersection(ids.links)
            if self._needs_binding(claim) or _leaves_a_link(self.plan.linked[claim], claim)
        )
        leading = [(claim, self.plan.linked[claim].record) for claim in used]
        leading += [(claim, record) for claim, records in self.plan.kept.items() for record in records]
        for claim, record in leading:
            pk = self.applied.pk_of(claim.level, record)
            if pk is not None and record not in ids.led_to.get(claim, ()):
                one = Bound(LINK, claim.bound_under(), str(pk), True, self.context.cause)
                self.new[claim.level.entity.label][one.digest, pk] = one

    def _note_left_cells(self) -> None:
        """Only the latest input's are kept, or a nightly file would add to them without end."""
        cause, name = self.context.cause, self.context.input
        for claim, fields in left_cells.left_fields(self.applied).items():
            noted, said = self.identities.left.get(claim, ()), _json(dict.fromkeys(fields))
            if said != next((one.said for one in reversed(noted) if one.name == name), "{}"):
                one = Bound(LEFT, claim.bound_under(), "", cause=cause, name=name, said=said)
                self.new[claim.level.entity.label][LEFT, one.digest] = one
            if not self.plan.rulings.is_release:
                self._replaced += (one.id for one in noted if one.name != name)

    def _bind_answered(self) -> None:
        """What a person has said of a claim holds even while its record is yet to be created."""
        ids = self.identities
        for claim, pin in ids.pins.items():
            if pin.answer:
                pk = self.applied.pk_of(claim.level, pin.record)
                one = Bound(
                    ROW, claim.bound_under(), "" if pk is None else str(pk), True, f"answer:{pin.answer}"
                )
                self.new[claim.level.entity.label][one.digest] = one
        for claim, one in ids.bound.items():
            if not one.record and (pk := self.applied.pk_of(claim.level, ids.record_of(claim))) is not None:
                self._replaced.append(one.id)
                self.new[claim.level.entity.label][one.digest] = one._replace(record=str(pk))


_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def _leaves_a_link(action: Action, claim: Claim) -> bool:
    """Whether a claim that only fills blanks names another target than its record has."""
    if claim.level.on_existing != "fill":
        return False
    return any(links and links[0] not in action.uses for links in claim.links.values())


def _is_unlike(action: Action, row: Claim) -> bool:
    """Whether a row says more than its record has. Its values would not tell that from a namesake."""
    is_whole = action.outcome == "created" or (action.outcome == "unchanged" and action.values is NOTHING)
    if is_whole and len(action.claims) == 1:
        return False
    final, parts = {**(action.stored or {}), **action.values}, row.keyed()
    links = (one for name, some in row.links.items() if name not in parts for one in some)
    return any(one not in action.uses for one in links) or any(
        final.get(name) != value and not (value is None and is_blank(final.get(name)))
        for name, value in row.values.items()
        if name not in parts
    )


def _said(action: Action, rows: list[Claim], old: Bound | None, *, is_alone: bool) -> Values:
    """What the rows of a feed's id say. ``is_alone``: the record's rows have no other id."""
    if action.draft and is_alone:
        folded = Claim(action.level, action.draft.values, action.draft.links, None).says()
        said = {n: v for n, v in folded.items() if any(n in r.values or n in r.links for r in action.claims)}
    else:
        said = rows[0].says() if len(rows) == 1 else _said_together(action, rows, old)
    if action.stored and action.level.on_existing != "update":  # what it was not let to write is still news
        return {name: value for name, value in said.items() if name in action.values or name in action.added}
    return said


def _said_together(action: Action, rows: list[Claim], old: Bound | None) -> Values:
    """Of each field's values: the one that is written, or else the id's last, or else any but a blank."""
    before, donors = json.loads(old.said) if old else {}, action.draft.donors if action.draft else NOTHING
    ranked = defaultdict(list)
    for row in rows:
        for name, value in row.says().items():
            is_written = name in action.values and row in donors.get(name, ())
            rank = is_written, before.get(name, ...) == value, value not in (None, [])
            ranked[name].append((rank, value))
    return {name: max(values, key=lambda pair: pair[0])[1] for name, values in ranked.items()}
