"""Fold several versions of one record into one survivor."""

import json
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from linking.errors import Refused
from linking.messages import msg, noop
from linking.survivorship.policies import Policies, Policy, Sort

A_PERSON = noop("a person")
_FURTHEST_ZONE = timedelta(hours=14)
_NUMBER = re.compile(r"((?:^-)?\d+(?:\.\d+)?)")


@dataclass(frozen=True, slots=True)
class Version:
    """One row or record. ``facts`` holds the typed values of the columns that the policies read."""

    origin: Hashable
    values: Mapping[str, Any]
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Conflict:
    """The rival values of one field, each with its origins.

    There is a single option where ``first`` or ``last`` kept a row that lacks the value.
    """

    field: str
    options: list[tuple[Any, list[Any]]]
    settled_by: str | None = None


@dataclass(slots=True)
class Survivor:
    """The kept values, with their provenance. A field with an open conflict has no value."""

    values: dict[str, Any] = field(default_factory=dict)
    donors: dict[str, list[Any]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    conflicts: list[Conflict] = field(default_factory=list)

    @property
    def open(self) -> list[Conflict]:
        """The conflicts that a person has to settle."""
        return [conflict for conflict in self.conflicts if conflict.settled_by is None]


Compare = Callable[[str, Any], Hashable]
Option = Sequence[Version]  # those that agree on one value of a field, in file order
Span = tuple[Any, Any] | None  # the lowest and highest rank that a fact can stand for, if it has one


class Choice(NamedTuple):
    value: Any
    donors: Option
    reason: str


def consolidate(
    versions: Sequence[Version],
    policies: Policies,
    compare: Compare,
    takes: Mapping[str, Hashable] | None = None,
) -> Survivor:
    """Decide each field of ``versions``, which are in file order.

    Two values are the same if ``compare(field, value)`` is. Where that gives None, only equal
    spellings are. ``takes`` names a person's donor for a field; a donor with no value is refused.

    >>> rows = [Version(2, {"phone": "123"}), Version(3, {"phone": "", "city": "Ipoh"})]
    >>> consolidate(rows, Policies(), lambda field, value: value).values
    {'phone': '123', 'city': 'Ipoh'}
    """
    takes, survivor = takes or {}, Survivor()
    row = pick(versions, policies.default, policies.sort) if versions and policies.default.picks_row else None
    for name in dict.fromkeys([*(name for version in versions for name in version.values), *takes]):
        givers = [version for version in versions if not _is_empty(version.values.get(name))]
        options, policy = _options(givers, name, compare), policies.of(name)
        if name in takes:
            choice: Choice | None = _taken(name, options, takes[name])
        elif not options:
            continue
        elif policy.picks_row:
            donor = row if row and name not in policies.by_field else pick(givers, policy, policies.sort)
            donors = next((option for option in options if any(one is donor for one in option)), ())
            choice = Choice(donor.values.get(name), donors, _row_reason(policy, policies.sort))
        else:
            choice = _decide(name, options, policy)
        if choice and choice.donors:
            survivor.values[name], survivor.reasons[name] = choice.value, choice.reason
            survivor.donors[name] = [version.origin for version in choice.donors]
        if len(options) > 1 or name not in survivor.values:  # a value is left out
            rivals = [(option[0].values[name], [version.origin for version in option]) for option in options]
            by = A_PERSON if name in takes else str(policy) if choice else None
            survivor.conflicts.append(Conflict(name, rivals, by))
    return survivor


def _is_empty(value: object) -> bool:
    """0 and False are values."""
    return value is None or value == ""


def _options(givers: list[Version], name: str, compare: Compare) -> list[Option]:
    values = [giver.values[name] for giver in givers]
    if len(values) == 1 or (values and type(values[0]) is str and values.count(values[0]) == len(values)):
        return [givers]  # the common case needs no normalising
    agreeing: dict[Hashable, list[Version]] = {}
    for version, value in zip(givers, values, strict=True):
        key = compare(name, value)
        # Two values that give no key (two pages on a shared host) are not thereby the same.
        agreeing.setdefault((None, str(value).strip()) if key is None else (key,), []).append(version)
    return list(agreeing.values())


def _decide(name: str, options: list[Option], policy: Policy) -> Choice | None:
    if len(options) == 1:
        (only,) = options
        reason = noop("the only value") if len(only) == 1 else noop("the values agree")
        return Choice(_spelling(name, only, policy), only, reason)
    if policy.name == "distinct":  # sorted, so that the order of the rows does not show
        values = sorted((one[0].values[name] for one in options), key=lambda v: (str(v).casefold(), str(v)))
        every = json.dumps(values, ensure_ascii=False, default=str)
        return Choice(every, [one for option in options for one in option], noop("every different value"))
    if policy.column and (winner := _leader(options, policy)):
        reason = (
            msg("latest date in %(column)s", column=policy.column)
            if policy.name == "newest"
            else msg("highest priority in %(column)s", column=policy.column)
        )
        return Choice(_spelling(name, winner, policy), winner, reason)
    return None


def _spelling(name: str, option: Option, policy: Policy) -> Any:
    """Of the ways to write one value: that of the version which the policy ranks highest, or the first."""
    spellings: dict[str, list[Version]] = {}
    if policy.column:
        for version in option:
            spellings.setdefault(str(version.values[name]), []).append(version)
    ahead = _leader(list(spellings.values()), policy) if len(spellings) > 1 else None
    return (ahead or option)[0].values[name]


def _row_reason(policy: Policy, sort: Sequence[Sort]) -> str:
    order = ", ".join(map(str, sort)) or msg("file order")
    if policy.name == "first":
        return msg("the first row by %(order)s", order=order)
    return msg("the last row by %(order)s", order=order)


def _taken(name: str, options: list[Option], origin: Hashable) -> Choice:
    for option in options:
        for version in option:
            if version.origin == origin:
                return Choice(version.values[name], option, noop("chosen by a person"))
    raise Refused(
        msg(
            "Cannot take %(field)s from %(origin)s: it gives no value for that field.",
            field=name,
            origin=origin,
        )
    )


def _leader(options: Sequence[Option], policy: Policy) -> Option | None:
    """The option with a version that is surely ahead of every version of the other options."""
    facts = [(n, one.facts.get(policy.column)) for n, option in enumerate(options) for one in option]
    # Beside a time with a zone, one without may be in any zone.
    doubt = _FURTHEST_ZONE if any(_is_zoned(fact) for _, fact in facts) else timedelta()
    spans = [(n, _span(fact, policy, doubt)) for n, fact in facts]
    best, winner = max(((span[0], n) for n, span in spans if span), default=(None, 0))
    is_ahead = best is not None and all(span and span[1] < best for n, span in spans if n != winner)
    return options[winner] if is_ahead else None


def _span(fact: object, policy: Policy, doubt: timedelta) -> Span:
    if policy.name == "priority":
        sources, source = [one.casefold() for one in policy.sources], str(fact).strip().casefold()
        return (-sources.index(source),) * 2 if fact is not None and source in sources else None
    if not isinstance(fact, date):
        return None
    start = _moment(fact)
    end = start if isinstance(fact, datetime) else start + timedelta(days=1, microseconds=-1)
    return (start, end) if _is_zoned(fact) else (start - doubt, end + doubt)


def pick(versions: Sequence[Version], policy: Policy, order: Sequence[Sort]) -> Version:
    """The first or last version. Whichever the direction, one with nothing to sort by loses."""
    return versions[_worst_first(versions, policy, order)[-1]]


def ranks(versions: Sequence[Version], policy: Policy, order: Sequence[Sort]) -> list[int]:
    """A number from 1 for each version, higher where any policy prefers it. They are in file order."""
    spans: Sequence[Any]
    if policy.picks_row:
        spans = sorted(range(len(versions)), key=_worst_first(versions, policy, order).__getitem__)
    else:
        spans = [_span(one.facts.get(policy.column), policy, timedelta()) or () for one in versions]
    places = {span: place for place, span in enumerate(sorted(set(spans)), 1)}
    return [places[span] for span in spans]


def _worst_first(versions: Sequence[Version], policy: Policy, order: Sequence[Sort]) -> list[int]:
    """The versions' indexes, for the policy ``first`` or ``last``."""
    last = policy.name == "last"
    indexes = sorted(range(len(versions)), reverse=not last)
    for sort in reversed(order):
        keys = [_sort_key(version.facts.get(sort.column)) for version in versions]
        indexes.sort(key=keys.__getitem__, reverse=last == sort.descending)
        indexes.sort(key=[kind for kind, _ in keys].__getitem__, reverse=True)
    return indexes


def _is_zoned(fact: object) -> bool:
    return isinstance(fact, datetime) and fact.utcoffset() is not None


def _moment(fact: date) -> timedelta:
    """Time since the calendar began, which cannot overflow in the years 1 and 9999."""
    moment = fact if isinstance(fact, datetime) else datetime.combine(fact, time.min)
    return moment - (datetime.min.replace(tzinfo=UTC) if _is_zoned(moment) else datetime.min)


def _sort_key(fact: object) -> tuple[int, Any]:
    if _is_empty(fact):
        return 3, 0
    if isinstance(fact, date):
        return 0, _moment(fact)
    if isinstance(fact, int | float | Decimal) and not Decimal(fact).is_nan():
        return 1, fact
    parts = _NUMBER.split(str(fact).strip().casefold())  # "7 kg" comes before "12 kg"
    return 2, [Decimal(part) if place % 2 else part for place, part in enumerate(parts)]
