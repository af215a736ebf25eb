"""The claims whose record needs no key: an earlier plan, a binding or the caller has placed them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from linking import bindings
from linking.bindings import Bound
from linking.lookup import Finder
from linking.models import Binding
from linking.resolving.claims import Claim
from linking.resolving.identities import Identities, own_record
from linking.rules.matching import NO_KEY, Match, New

Kind = Binding.Kind


def gather_links(ids: Identities, claims: Sequence[Claim], rows: list[Claim]) -> list[Claim]:
    """The claims of links that are not done yet, with all that must be settled along with them."""
    cells = {links for row in rows for links in row.links.values()}
    named = {claim for claim in claims if claim.level.path}.union(*cells)
    _recall(ids, named)
    done = ids.verdicts.keys() & ids.cache.done
    ids.done = {claim: ids.pointer(claim.level, ids.verdicts[claim].record) for claim in done}
    waiting = named - done
    waiting |= ids.cache.with_groups(rows) if ids.context.is_self_linked else set()
    gathered: set[Claim] = set()
    while waiting:
        gathered |= waiting
        _recall(ids, waiting - named)
        below = {one for claim in waiting for links in claim.links.values() for one in links}
        waiting = (below | ids.cache.with_groups(waiting)) - gathered
    return sorted(gathered.difference(rows), key=lambda claim: claim.number)


def _recall(ids: Identities, claims: Collection[Claim]) -> None:
    """Take over what earlier plans have settled, if its record is still there."""
    by_entity: dict[str, dict[Claim, Match]] = defaultdict(dict)
    for claim in ids.cache.known.keys() & claims:
        by_entity[claim.level.entity.label][claim] = ids.cache.known[claim]
    for label, known in by_entity.items():
        finder = ids.finders[label]
        records = {match.record for match in known.values()}.union(*(m.rivals for m in known.values()))
        now = finder.fetch(record for record in records if type(record) is not New)
        for claim, match in known.items():
            if type(match.record) is New or (now.get(match.record) == match.record and not match.rivals):
                ids.verdicts[claim] = match
            elif match.record in now:
                rivals = frozenset(now[rival] for rival in match.rivals if rival in now)
                ids.verdicts[claim] = match._replace(record=now[match.record], rivals=rivals)
            if finder.found.hidden and now.get(match.record) in finder.found.hidden:
                del ids.verdicts[claim]


def read_bindings(ids: Identities, finder: Finder, claims: list[Claim]) -> None:
    """Places the claims that are pinned, bound or without a key."""
    rows = [claim for claim in claims if not claim.level.path]
    wanted = _by_digest(ids, finder, rows, [claim for claim in claims if claim.level.path])
    found = bindings.look_up(wanted)
    pks = {one.record: finder.entity.to_pk(one.record) for one in found if one.record}
    pinned = {claim: ids.pins[claim] for claim in claims if claim in ids.pins} if ids.pins else {}
    now = finder.fetch([*pks.values(), *(p.record for p in pinned.values() if type(p.record) is not New)])
    for one in found:
        for claim in wanted[one.digest]:
            _bind(ids, claim, one, now.get(pks.get(one.record)), finder.found.hidden)
    if ids.context.feed and pinned:
        finder.read_ids(now.values())
    for claim, pin in pinned.items():
        ids.verdicts[claim] = Match(now.get(pin.record, pin.record), NO_KEY, vouched=True)
        ids.bound.pop(claim, None)
    for row in rows:
        if not row.reference and row not in ids.verdicts:
            ids.verdicts[row] = Match(own_record(row), NO_KEY, vouched=True)


def note_parted_links(ids: Identities) -> None:
    """Rows whose keys have links that an answer has kept separate are different rows too."""
    root = ids.context.root
    placed = (*ids.bound, *ids.pins) if root.key_links else ()
    if parted := [claim for claim in placed if claim.level in root.key_levels]:
        for claim in parted:
            claim.is_parted = True
        for row in (row for row in ids.by_entity[root.entity.label] if row.reference and not row.level.path):
            if row not in ids.bound and any(one.is_parted for _, some in row.key_links() for one in some):
                row.fingerprint = None  # it was worked out when the file was read


def _by_digest(
    ids: Identities, finder: Finder, rows: list[Claim], links: list[Claim]
) -> dict[str, list[Claim]]:
    """The claims, under each digest that they may be bound by."""
    wanted, known = defaultdict(list), ids.remembered[finder.entity.label]
    rows = rows if known.bindings_of_rows else []
    for row in rows:
        if ids.context.links_say_more or ids.context.feed or not row.reference:
            for one in row.discarded_under():
                wanted[one].append(row)
    for claim in (*(links if known.bindings else ()), *rows):
        wanted[claim.bound_under()].append(claim)
    return wanted


def _bind(ids: Identities, claim: Claim, binding: Bound, record: Any, hidden: Collection[Any]) -> None:
    if binding.kind == Kind.DISCARDED:
        ids.discarded.add(claim)
    elif binding.kind == Kind.LEFT:
        ids.left.setdefault(claim, []).append(binding)
    elif binding.kind == Kind.LINK:
        if record is not None:
            ids.led_to.setdefault(claim, {}).setdefault(record, binding.id)
    elif not _places(ids, binding, claim):
        return
    elif record in hidden and not claim.reference:  # it must be neither revived nor made again
        ids.discarded.add(claim)
    elif not binding.record or (record is not None and record not in hidden):
        record = record if binding.record else New(NO_KEY, binding.digest, binding.answer)
        ids.verdicts[claim], ids.bound[claim] = Match(record, NO_KEY, binding.certain), binding
        if binding.record and binding.answer:
            ids.answered[claim, binding.answer] = record


def _places(ids: Identities, binding: Bound, claim: Claim) -> bool:
    """A feed's row is found by its id, unless a person has placed it, even before there was a feed."""
    if not ids.context.feed:
        return binding.digest == claim.fingerprint
    return bool(binding.answer) and binding.digest in (
        claim.fingerprint,
        claim.level.keyset.fingerprint(claim.content(with_id=False)),
    )
