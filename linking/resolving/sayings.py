"""What feeds say of linked records, through links that replace values.

Many rows may name one record, so a feed's saying for a field is the set of all its rows' values, as digests.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

from linking import bindings, db
from linking.bindings import Bound, Kind
from linking.lookup import Finder
from linking.models import FeedState
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Context
from linking.resolving.identities import Identities
from linking.rules.matching import Match, New, Record

Saying = dict[str, set[str]]


class Sayings:
    """For one plan. Its queries are made at once, but for those of ``others``."""

    def __init__(self, identities: Identities) -> None:
        self.identities, self.context = identities, identities.context
        self.now: dict[tuple[str, Record], Saying] = defaultdict(lambda: defaultdict(set))
        self._found: dict[str, dict[Any, list[Bound]]] = {}
        levels = self.context.updating_links if self.context.feed else ()
        for claim in identities.heeded_links if levels else ():
            if claim.level in levels and type(match := identities.verdicts.get(claim)) is Match:
                for name, mark in _marks(claim).items():
                    self.now[claim.level.entity.label, match.record][name].add(mark)
        for level in levels:
            self._of_records(level)

    def _of_records(self, level: Level) -> dict[Any, list[Bound]]:
        if (label := level.entity.label) not in self._found:
            kinds = [Kind.SAYING, Kind.FEED] if level.path or self.context.is_self_linked else [Kind.SAYING]
            records = self.identities.finder(level).found.records
            self._found[label] = bindings.feed_ids(level.entity, records, kinds)
        return self._found[label]

    def is_news(self, level: Level, record: Record, name: str) -> bool:
        before = _last(self.context, self._of_records(level).get(record, ()))
        return before.get(name) != self.now[level.entity.label, record].get(name)

    def disputed(self) -> Iterator[Claim]:
        """The claims of links that give a field for which their record is given several values."""
        for claim in self.identities.heeded_links if self.now else ():
            said = self.now.get((claim.level.entity.label, self.identities.record_of(claim)), {})
            if any(len(said.get(name, ())) > 1 for name in (*claim.values, *claim.links)):
                yield claim

    def is_edit(self, level: Level, record: Record, name: str, value: Any) -> bool:
        """Whether the feed has given the field before, and no feed has given this stored value."""
        found = self._of_records(level).get(record, ())
        spellings = {bindings.digest_of(level.entity, value, loosely) for loosely in ("", name)}
        given = (
            one.gives[name]
            if one.kind == Kind.SAYING
            else [bindings.digest_of(level.entity, one.gives[name])]
            for one in found
            if name in one.gives
        )
        return name in _last(self.context, found) and all(map(spellings.isdisjoint, given))

    def others(self, level: Level, record: Record, name: str) -> list[Bound]:
        """The bindings by which other feeds give the field."""
        found = self._of_records(level).get(record, ()) if self._other_feeds else ()
        return [one for one in found if one.feed in self._other_feeds and name in one.gives]

    @cached_property
    def _other_feeds(self) -> set[int]:
        feed = self.context.feed
        return set(db.rows_of(FeedState).exclude(pk=feed.pk).values_list("pk", flat=True)) if feed else set()

    def to_store(self, used: Collection[Claim], pk_of: Any) -> Iterator[tuple[str, Bound]]:
        """By entity, the bindings for what the ``used`` claims have said anew."""
        context, given = self.context, defaultdict[tuple[str, Record], dict[str, Level]](dict)
        for claim in used if self.now else ():
            if claim.level in context.updating_links:
                place = claim.level.entity.label, self.identities.record_of(claim)
                given[place].update(dict.fromkeys(_marks(claim), claim.level))
        for (label, record), levels in given.items():
            level, feed = next(iter(levels.values()), None), context.feed
            if not (level and feed) or (pk := pk_of(level, record)) is None:
                continue
            found = () if type(record) is New else self._found[label].get(record, ())
            before = _last(context, found)
            after = before | {name: self.now[label, record][name] for name in levels}
            if after != before:
                digest = level.keyset.fingerprint(f"feed {feed.pk} of {pk}")
                said = json.dumps({name: sorted(marks) for name, marks in after.items()})
                new = Bound(Kind.SAYING.value, digest, str(pk), True, context.cause, feed.pk, said=said)
                # What it said of records that have been merged into this one is a part of that now.
                merged = (one for one in _own(context, found) if one.digest != digest and one.gives)
                yield from ((label, one._replace(said="{}", cause=context.cause)) for one in merged)
                yield label, new


def needs_all_rows(context: Context) -> bool:
    """Whether the links that are entered so far may disagree with those of a feed's unchanged rows."""
    for level in context.updating_links:
        claims = [claim for claim in context.claims if claim.level is level]
        if claims and level.key_links:  # which records they are is not known yet
            return True
        finder = Finder(level.keyset, pending=context.pending.get(level.entity.label))
        holders = finder.holdings({claim.reference or () for claim in claims}).holders
        found = bindings.feed_ids(level.entity, finder.found.records, [Kind.SAYING])
        now = defaultdict[tuple[Record, str], set[str]](set)
        for claim in claims:
            values = ((n, value) for n, value in enumerate(claim.reference or ()) if value)
            for record in set().union(*(holders[n][value] for n, value in values)):
                for name, mark in _marks(claim).items():
                    now[record, name].add(mark)
        if any(_last(context, found[record]).get(name) != marks for (record, name), marks in now.items()):
            return True
    return False


def _marks(claim: Claim) -> dict[str, str]:
    """A key's spelling makes no difference."""
    level = claim.level
    values = {
        name: bindings.digest_of(level.entity, value, name if name in level.key_fields else "")
        for name, value in claim.values.items()
    }
    to_one = ((name, one[0]) for name, one in claim.links.items() if one and not one[0].level.many)
    return values | {name: level.keyset.digest_of(link.identity) for name, link in to_one}


def _own(context: Context, found: Collection[Bound]) -> Iterator[Bound]:
    return (one for one in found if one.kind == Kind.SAYING and context.feed and one.feed == context.feed.pk)


def _last(context: Context, found: Collection[Bound]) -> Saying:
    """What the context's feed last said of a record, and of those that were merged into it."""
    said: Saying = {}
    for name, marks in (item for one in _own(context, found) for item in one.gives.items()):
        said.setdefault(name, set()).update(marks)
    return said
