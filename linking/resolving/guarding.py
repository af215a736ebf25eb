"""No record is given an identifying value of another. A row asks, and a link leaves the value out."""

from collections import defaultdict

from linking.lookup import UNHELD, Finder
from linking.models import Alias
from linking.resolving.claims import Claim
from linking.resolving.identities import Identities
from linking.rules.matching import NO_KEY, Match, New, Record


def guard_keys(ids: Identities) -> None:
    """Turn such a row's verdict into a doubt, or note the fields in ``ids.withheld``."""
    if ids.context.contested:
        _guard_ids(ids)
    for label, finder in ids.finders.items():
        keys = finder.keys.keys
        if (
            len(keys) > 1
            or ids.bound
            or ids.pins
            or ids.memories[label].decisions
            or any(k.further for k in keys)
        ):
            for n, key in enumerate(keys):
                if key.identifies and not key.is_feed_id:
                    _guard_key(ids, finder, n)


def _guard_ids(ids: Identities) -> None:
    """A row that would be a new record asks, if its id is a key value of another row's record."""
    root = ids.context.root
    found = ids.finder(root).found
    for row in (row for row in ids.by_entity[root.entity.label] if row.reference and not row.level.path):
        record, name = ids.record_of(row), ids.reference(row)[0] or ""
        if type(record) is New and not record.answer:
            holders = ids.context.contested.get(name, set()) & found.records.keys()
            if holders:
                shown = holders - found.hidden
                ids.verdicts[row] = ids.doubt_about(row, shown or holders, "contested" if shown else "hidden")


def _guard_key(ids: Identities, finder: Finder, n: int) -> None:
    key, found = finder.keys.keys[n], finder.found
    givers: dict[str, list[tuple[Claim, Match]]] = defaultdict(list)
    for claim in ids.by_entity[finder.entity.label]:
        match = ids.verdicts.get(claim)
        if type(match) is not Match or claim in ids.discarded:
            continue
        if ids.context.feed and not claim.level.path and type(match.record) is New:
            continue  # two ids of a feed are two records, whatever they share
        if (reference := ids.reference(claim)) and (value := reference[n]):
            for one in key.values(claim.values) if key.further else (value,):
                givers[one].append((claim, match))
    for value, given in givers.items():
        holders = found.holders[n].get(value, UNHELD)
        if len(given) == 1 and (not holders or given[0][1].record in holders):
            continue
        stored = {pk for pk in holders if found.by_alias.get((n, value, pk)) != Alias.Kind.RENAME}
        owners = stored or {match.record for claim, match in given if not claim.level.path}
        owners = owners or {given[0][1].record}
        for claim, match in given:
            if match.record not in stored and owners != {match.record}:
                _guard_value(ids, claim, match, n, value, owners)


def _guard_value(
    ids: Identities, claim: Claim, match: Match, n: int, value: str, owners: set[Record]
) -> None:
    level, key = claim.level, claim.level.keyset.keys[n]
    is_decided = match.vouched or match.key == NO_KEY or getattr(match.record, "answer", None)
    if level.on_existing == "create":
        return
    if is_decided and type(match.record) is New and not any(ids.reference(claim)[:n]):
        return  # a person has asked for a namesake
    if feed := None if level.path else ids.context.feed:
        known = ids.finder(level).found.ids
        if all(type(pk) is New or any(one.feed == feed.pk for one in known[pk]) for pk in owners):
            return
    if level.path or is_decided or (feed and match.key == 0):
        ways = [
            parts for parts in key.further if value in key.values({f: claim.values.get(f) for f in parts})
        ]
        names = ways[0] if ways else key.parts if key.further else key.giving(claim.values)
        ids.withheld.setdefault(claim, {}).update(dict.fromkeys(names, value))
    else:
        ids.verdicts[claim] = ids.doubt_about(claim, {*owners, match.record}, "keys")
