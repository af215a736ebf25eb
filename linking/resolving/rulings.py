"""Gathers what is known of a field's past, for ``rules.precedence`` to decide by."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from linking import aliases, bindings, db
from linking.bindings import Bound, Choices, Kind
from linking.causes import number_of
from linking.models import FeedState
from linking.resolving import rewriting
from linking.resolving.claims import Claim, Level
from linking.resolving.identities import Identities
from linking.resolving.sayings import Sayings
from linking.rules.matching import New, Record
from linking.rules.precedence import Offer, Ruling, decide
from linking.values import Values, is_same

WHOLE, UNHEEDED = "{}:whole", "{}:unheeded"
"""Among set fields: a to-many link that was replaced, and a field that must only not be emptied."""


class Meanwhile(NamedTuple):
    """What has happened to a record since rows were held for it."""

    fields: Collection[str] = ()  # that a later row or an edit has set
    rest: Sequence[Claim] = ()  # what the other rows of their file have said of it
    is_ours: bool = False  # their own run has created it
    won: Collection[str] = ()  # the fields in which a policy puts their link before what their run wrote


Past = Callable[[Identities, Level, Mapping[Any, list[Claim]]], Mapping[Any, Meanwhile]]
"""Given where held rows are released. It takes stored records, each with the claims that lead to it."""


class Rulings:
    def __init__(
        self,
        identities: Identities,
        claims: Mapping[tuple[Level, Record], list[Claim]],
        past: Past | None,
        afresh: Collection[Claim],
    ):
        """``claims`` are all that lead to each stored record. Nothing counts as left of those ``afresh``."""
        self.afresh = afresh
        self.identities, self.context, self.is_release = identities, identities.context, past is not None
        by_level: dict[Level, dict[Any, list[Claim]]] = defaultdict(dict)
        for (level, record), group in claims.items():
            by_level[level][record] = group
        self._records = by_level
        self._choices: dict[Level, dict[Any, dict[str, Choices]]] = {}
        self._past = (
            {level: past(identities, level, found) for level, found in by_level.items()} if past else {}
        )
        self.sayings = Sayings(identities)
        self._feeds: dict[int | None, FeedState] = {}
        self._said: dict[Claim, tuple[Values, Values]] = {}

    def of(self, claim: Claim, record: Record, name: str, value: Any, *, replaces: bool) -> Ruling:
        """For a value that differs from the stored one. A link's value is the targets that it may mean."""
        level, context = claim.level, self.context
        if type(record) is New:  # a preview's earlier rows would have made it
            return decide(Offer(replaces, only_fills=True))
        if level.path and not self._may_change(level, record):
            return Ruling.ONLY_FILLS
        meanwhile, is_fed = self.meanwhile(level, record), bool(context.feed) and not level.path
        is_emptied = value is None and UNHEEDED.format(name) in meanwhile.fields
        only_fills = level.on_existing != "update"
        # A link that has led to the record before has had its say.
        is_said = only_fills and record in self.identities.led_to.get(claim, ())
        if name in meanwhile.won:
            replaces = is_said = False
        # A feed knows for itself what it repeats.
        is_told = is_fed and (name in context.retire or name in self.said(claim, record)[0])
        is_passed_over = not is_told and self._is_passed_over(claim, record, name, value, replaces=replaces)
        is_news = not is_fed or self.is_news(claim, record, name)
        if context.feed and level in context.updating_links and not is_passed_over:
            is_fed, is_news = True, name in meanwhile.won or self.sayings.is_news(level, record, name)
        return decide(
            Offer(
                replaces=replaces or is_said,
                only_fills=only_fills,
                is_certain=only_fills or meanwhile.is_ours or self.identities.is_certain(claim, record),
                is_set_since=name in meanwhile.fields or is_emptied,
                is_passed_over=is_passed_over,
                is_outranked=is_fed and self.is_outranked(level, record, name),
                is_news=is_news,
                loops=name in level.parents and self.loops(claim, record, name, value or ()),
                was_left=name in self.left(claim),
            )
        )

    def left(self, claim: Claim) -> list[str]:
        """The fields that an earlier run of the same input has left unwritten."""
        context, noted = self.context, self.identities.left.get(claim)
        if not noted or self.is_release or claim in self.afresh:
            return []
        earlier = [one for one in noted if one.name == context.input and one.cause != context.cause]
        names = json.loads(earlier[-1].said) if earlier else ()
        return [name for name in names if not self._is_set_free(claim, name, earlier[-1].cause)]

    def _is_set_free(self, claim: Claim, name: str, cause: str) -> bool:
        """Whether an edit or a later run has taken a key value off the record that had it at ``cause``.

        If a run that is no later has done so, an answer has released its row, and that revives no cell.
        """
        level = claim.level
        if name not in level.key_fields or name in self.identities.withheld.get(claim, ()):
            return False
        keys = ((n, key) for n, key in enumerate(level.keyset.keys) if name in key.fields)
        digests = [level.keyset.digest(n, value) for n, key in keys for value in key.values(claim.values)]
        return not 0 < aliases.last_renaming_run(digests) <= (number_of(cause, "run") or 0)

    def loops(self, claim: Claim, record: Any, name: str, parents: Collection[Any]) -> bool:
        """Only a merge's doing counts. Other loops are stored as the input gives them."""
        ids, finder = self.identities, self.identities.finder(claim.level)
        named = [(claim, record), *((link, pk) for link in claim.links.get(name, ()) for pk in parents)]
        if not any(ids.outdated(one, pk)[1] for one, pk in named):
            return False
        seen, above = set[Any](), {pk for pk in parents if type(pk) is not New and pk is not ...}
        while above := above - seen - {None}:
            seen |= above
            above = {finder.found.records[pk].get(name) for pk in finder.fetch(above).values()}
        return record in seen

    def of_additions(self, claim: Claim, record: Record, name: str) -> Ruling:
        """For members that a to-many link lacks. They replace nothing."""
        if claim.level.path and type(record) is not New and not self._may_change(claim.level, record):
            return Ruling.ONLY_FILLS
        is_fed = bool(self.context.feed) and not claim.level.path
        return decide(
            Offer(
                replaces=False,
                is_set_since=WHOLE.format(name) in self.meanwhile(claim.level, record).fields,
                is_outranked=is_fed and self.is_outranked(claim.level, record, name),
                is_news=not is_fed or self.is_news(claim, record, name),
                was_left=name in self.left(claim),
            )
        )

    def meanwhile(self, level: Level, record: Record) -> Meanwhile:
        return self._past.get(level, {}).get(record) or _NOTHING_NEW

    def choices(self, level: Level, record: Record) -> Mapping[str, Choices]:
        if level not in self._choices:
            self._choices[level] = bindings.choices(level.entity, self._records[level])
        return self._choices[level].get(record, {})

    def rewritten(self, level: Level, record: Record) -> Collection[Any]:
        """What is remembered of the record's values that the site's own code has rewritten."""
        known = type(record) is not New and self.choices(level, record).get(rewriting.FIELD)
        return known.marks if known else ()

    def _may_change(self, level: Level, record: Record) -> bool:
        is_ours = record in self.identities.cache.created[level.entity.label]
        return is_ours or self.context.may("change", level.entity.model)

    def _is_passed_over(self, claim: Claim, record: Any, name: str, value: Any, *, replaces: bool) -> bool:
        """Whether a person has chosen another value over this one, in an answer or a merge."""
        level, ids = claim.level, self.identities
        outdated, is_losers = ids.outdated(claim, record)
        choices = self.choices(level, record)
        is_one_of_several = any(key.further and name in key.fields for key in level.keys)
        if name in outdated and (replaces or is_one_of_several):
            return True
        # Format 1 kept no values of a merge, so there a loser's row may only fill blanks, and give no parent.
        if (
            is_losers
            and "" in choices
            and (replaces or getattr(level.links.get(name), "keyset", 0) is level.keyset)
        ):
            return True
        if name not in choices:
            return False
        binding = ids.bound[claim].id if claim in ids.bound else ids.led_to.get(claim, {}).get(record)
        if binding and binding <= choices[name].last_binding and not self.is_release:
            return True  # the person chose among all that such rows had said
        if name not in level.links:
            return choices[name].covers(level.entity, name, value)
        # By what the cells say too: a link that was not chosen has created no record.
        names = (text for link in claim.links.get(name, ()) for text in (link.name, link.identity))
        if not choices[name].marks.isdisjoint(map(level.keyset.digest_of, names)):
            return True
        ways = (
            [frozenset(value or ())]
            if level.links[name].many or not value
            else [frozenset([v]) for v in value]
        )
        return not choices[name].marks.isdisjoint(ways)

    def has_lost(self, claim: Claim, record: Any, name: str, value: Any, *, replaces: bool) -> bool:
        """Whether a person has passed over this value of one of the several rows of a feed's id."""
        choices = self.choices(claim.level, record).get(name)
        if choices and bindings.NEW_RECORD in choices.marks and New in map(type, value):
            return True
        return self._is_passed_over(claim, record, name, value, replaces=replaces)

    def ids_of(self, record: Record) -> list[Bound]:
        """The record's ids in all feeds."""
        return (
            self.identities.finder(self.context.root).found.ids.get(record, []) if self.context.feed else []
        )

    def binding_of(self, claim: Claim, record: Record) -> Bound | None:
        """What the feed last said under this row's id."""
        feed, name = self.context.feed, (claim.reference or (None,))[0]
        return next(
            (one for one in self.ids_of(record) if feed and (one.feed, one.name) == (feed.pk, name)), None
        )

    def said(self, claim: Claim, record: Record) -> tuple[Values, Values]:
        """What the feed has said before, but for the fields that a retirement has set since, and says now."""
        if not self.context.feed:
            return {}, {}
        if claim not in self._said:
            binding = self.binding_of(claim, record)
            before = json.loads(binding.said) if binding else {}
            was_apart = self._is_merged_in(claim, record, binding) if binding else self.is_apart(claim)
            if was_apart and not self.is_release:  # it is placed by all that it says
                before = claim.says()
            retired = self.retirement(record)
            self._said[claim] = {n: value for n, value in before.items() if n not in retired}, claim.says()
        return self._said[claim]

    def is_apart(self, row: Claim) -> bool:
        """Whether an answer has placed a feed's row elsewhere than at the record of its id."""
        ids, name = self.identities, (row.reference or [""])[0] or ""
        if not (row in ids.bound or (row in ids.pins and ids.pins[row].answer)):
            return False
        holders = ids.finder(row.level).found.holders[0].get(name)
        return bool(holders and ids.record_of(row) not in holders)

    def _is_merged_in(self, row: Claim, record: Record, binding: Bound) -> bool:
        """Whether a row that was apart has come to its id's record by a merge, since that id last spoke."""
        if (own := self.identities.bound.get(row)) is None or own.record == binding.record:
            return False
        merged = self.choices(row.level, record).get(bindings.MERGED_AWAY)
        return merged is not None and binding.id <= merged.last_binding

    def is_news(self, claim: Claim, record: Record, name: str) -> bool:
        before, now = self.said(claim, record)
        if (
            name in before
            and name in claim.level.links
            and not claim.level.links[name].many
            and now.get(name)
        ):
            return now[name][0] not in before[name]  # rows of one id may name its target in several ways
        return name not in before or not is_same(before[name], now.get(name))

    def is_outranked(self, level: Level, record: Record, name: str) -> bool:
        """``ranks`` are about a feed's own records, so what its links say has its plain rank."""
        if not (feed := self.context.feed):
            return False
        others = self._ranked(self.sayings.others(level, record, name), name)
        others += [] if level.path else self.other_feeds(record, name)
        return any(rank > (feed.rank if level.path else feed.rank_of(name)) for rank, _ in others)

    def other_feeds(self, record: Record, name: str) -> list[tuple[int, Bound]]:
        """Those that give the field, each with its rank for it."""
        feed = self.context.feed
        others = [one for one in self.ids_of(record) if feed and one.feed != feed.pk and name in one.gives]
        return self._ranked(others, name)

    def _ranked(self, others: list[Bound], name: str) -> list[tuple[int, Bound]]:
        if unread := {one.feed for one in others} - self._feeds.keys():
            self._feeds |= db.rows_of(FeedState).in_bulk(unread)
        feeds = ((self._feeds[one.feed], one) for one in others)
        return [(feed.rank_of(name) if one.kind == Kind.FEED else feed.rank, one) for feed, one in feeds]

    def retirement(self, record: Record) -> dict[str, list[Any]]:
        """The fields that this feed has set on retiring the record, each with its value before and after."""
        ours = self._retired_ids(record)
        return {name: sides for one in ours for name, sides in json.loads(one.retired).items()}

    def retired_at(self, record: Record) -> int:
        """The id of the binding that notes this feed's retirement of the record."""
        return max((one.id for one in self._retired_ids(record)), default=0)

    def _retired_ids(self, record: Record) -> list[Bound]:
        feed = self.context.feed
        ours = (one for one in self.ids_of(record) if one.retired and feed and one.feed == feed.pk)
        return [one for one in ours if not self.is_later(one)]

    def is_later(self, binding: Bound) -> bool:
        """Whether a run after that of these released rows has stored it."""
        if not self.is_release:
            return False
        return (number_of(binding.cause, "run") or 0) > (number_of(self.context.cause, "run") or 0)


_NOTHING_NEW = Meanwhile()
