"""Which version is ahead: by date, by source or by sort order."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from linking.survivorship.policies import Policy, Sort
from linking.survivorship.versions import Version, is_empty

# The lowest and highest rank that a fact can stand for; None if it has no rank.
Span = tuple[Any, Any] | None

_FURTHEST_ZONE = timedelta(hours=14)
_NUMBER = re.compile(r"((?:^-)?\d+(?:\.\d+)?)")


def leader(options: Sequence[Sequence[Version]], policy: Policy) -> Sequence[Version] | None:
    """The option with a version that is surely ahead of every version of the other options."""
    facts = [[version.facts.get(policy.column) for version in option] for option in options]
    spans = _date_spans(facts) if policy.name == "newest" else _source_spans(facts, policy.sources)
    ranked = [(span[0], index) for index, option in enumerate(spans) for span in option if span]
    if not ranked:
        return None
    best, winner = max(ranked)
    rivals = (span for index, option in enumerate(spans) if index != winner for span in option)
    return options[winner] if all(span and span[1] < best for span in rivals) else None


def pick(versions: Sequence[Version], policy: Policy, order: Sequence[Sort]) -> Version:
    """The first or last version. Whichever the direction, one with nothing to sort by loses."""
    last = policy.name == "last"
    for sort in order:
        keys = [_sort_key(version.facts.get(sort.column)) for version in versions]
        kind = min(kind for kind, _ in keys)
        best = (max if last != sort.descending else min)(key for key in keys if key[0] == kind)
        versions = [version for version, key in zip(versions, keys, strict=True) if key == best]
    return versions[-1 if last else 0]


def _source_spans(facts: list[list[Any]], sources: Sequence[str]) -> list[list[Span]]:
    listed = reversed(list(enumerate(sources)))
    spans = {source.casefold(): (-place, -place) for place, source in listed}
    return [
        [None if fact is None else spans.get(str(fact).strip().casefold()) for fact in option]
        for option in facts
    ]


def _date_spans(facts: list[list[Any]]) -> list[list[Span]]:
    """Beside a time with a zone, one without may be in any zone."""
    zoned = any(_is_zoned(fact) for option in facts for fact in option)
    doubt = _FURTHEST_ZONE if zoned else timedelta()
    return [[_date_span(fact, doubt) for fact in option] for option in facts]


def _date_span(fact: object, doubt: timedelta) -> Span:
    if not isinstance(fact, date):
        return None
    start = _moment(fact)
    if _is_zoned(fact):
        return start, start
    end = start if isinstance(fact, datetime) else start + timedelta(days=1, microseconds=-1)
    return start - doubt, end + doubt


def _is_zoned(fact: object) -> bool:
    return isinstance(fact, datetime) and fact.utcoffset() is not None


def _moment(fact: date) -> timedelta:
    """Time since the calendar began, which cannot overflow in the years 1 and 9999."""
    moment = fact if isinstance(fact, datetime) else datetime.combine(fact, time.min)
    return moment - (datetime.min.replace(tzinfo=UTC) if _is_zoned(moment) else datetime.min)


def _sort_key(fact: object) -> tuple[int, Any]:
    if is_empty(fact):
        return 3, 0
    if isinstance(fact, date):
        return 0, _moment(fact)
    if isinstance(fact, int | float | Decimal) and not Decimal(fact).is_nan():
        return 1, fact
    parts = _NUMBER.split(str(fact).strip().casefold())  # "7 kg" comes before "12 kg"
    return 2, [Decimal(part) if place % 2 else part for place, part in enumerate(parts)]
