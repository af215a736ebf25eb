"""A record's own rows win, so a link to it neither contradicts them nor asks about the fields they set."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from linking.resolving.claims import Claim
from linking.resolving.folding import singles
from linking.resolving.identities import Identities
from linking.resolving.plans import STORED, Action, Draft, reserved_by
from linking.rules.matching import Record
from linking.values import Values, is_blank


class OwnRows:
    """``rows`` are a plan's, by record. They are counted on to set what they give, until they are decided."""

    def __init__(self, identities: Identities, rows: Mapping[Record, list[Claim]]) -> None:
        self.identities, self.rows = identities, rows
        self._set: dict[Record, set[str]] = {}  # the fields that decided rows do set
        self._given_way: dict[Record, set[str]] = defaultdict(set)  # those that links have left to rows

    def leave_to_rows(self, draft: Draft, record: Record, stored: Values | None) -> Draft:
        """A link's draft, without the values and conflicts that its record's own rows settle."""
        claim, disputed, lost = draft.claims[0], {conflict.field for conflict in draft.conflicts}, set[str]()
        level, own = claim.level, self.rows.get(record, ())
        for name in {*singles(claim), *disputed}.difference(() if stored else level.key_fields):
            if stored and level.on_existing != "update" and not is_blank(stored.get(name)):
                continue
            rows = [row for row in own if name in row.values or name in row.links]
            is_reserved = (record, name) in self.identities.cache.reserved
            if not (is_reserved or (rows and name in self._set.get(record, [name]))):
                continue
            if self._yields(draft, name, rows, record, stored):
                lost.add(name)
            if not is_reserved and (name in lost or name in disputed):
                self._given_way[record].add(name)
            disputed.discard(name)
        return draft._replace(
            values={name: value for name, value in draft.values.items() if name not in lost},
            links={name: links for name, links in draft.links.items() if name not in lost},
            conflicts=[conflict for conflict in draft.conflicts if conflict.field in disputed],
        )

    def note_decided(self, record: Record, actions: Iterable[Action]) -> bool:
        """Takes the actions of a record's rows. Returns whether links have given way to them in vain."""
        stored = [action for action in actions if action.outcome in STORED]
        names = {name for _, name in reserved_by(self.identities.context, stored)}
        names.update(name for action in stored for name in action.values)
        names = self._set[record] = names & self._set.get(record, names)  # it only shrinks, so planning ends
        is_in_vain = not names.issuperset(self._given_way.get(record, ()))
        if is_in_vain:
            del self._given_way[record]
        return is_in_vain

    def _yields(
        self, draft: Draft, name: str, rows: list[Claim], record: Record, stored: Values | None
    ) -> bool:
        """Whether to drop a link's value. One that can do no harm stays, since the row may yet fail."""
        claim, ids = draft.claims[0], self.identities
        if not stored and name in claim.level.required:
            return False
        if name in draft.links:
            theirs = ids.targets(one for row in rows for one in row.links[name])
            return ids.targets(draft.links[name]).isdisjoint(theirs if rows else [(stored or {}).get(name)])
        given = [row.values.get(name) for row in rows]
        if not stored:  # the row creates the record first, and the link then only fills blanks
            return None in given
        would_ask = not is_blank(stored.get(name)) and not ids.is_certain(claim, record)
        return would_ask or not given or given.count(draft.values.get(name)) < len(given)
