"""Fold several versions of one record into one survivor."""

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from linking.errors import Refused
from linking.messages import msg, noop
from linking.survivorship.policies import Policies, Policy
from linking.survivorship.ranks import leader, pick
from linking.survivorship.versions import Compare, Conflict, Survivor, Version, is_empty

A_PERSON = noop("a person")

# The versions that agree on one value of a field, in file order.
Option = Sequence[Version]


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
    takes = takes or {}
    survivor = Survivor()
    row = pick(versions, policies.default, policies.sort) if versions and policies.default.picks_row else None
    for field in dict.fromkeys([*(field for version in versions for field in version.values), *takes]):
        options = _options(versions, field, compare)
        if field in takes:
            _record(survivor, field, options, _taken(field, options, takes[field]), A_PERSON)
        elif not options:
            continue
        elif row and field not in policies.by_field:
            choice = _from_row(field, options, row, _row_reason(policies.default, policies))
            _record(survivor, field, options, choice, policies.default)
        else:
            _record(survivor, field, options, _decide(field, options, versions, policies), policies.of(field))
    return survivor


def _options(versions: Sequence[Version], field: str, compare: Compare) -> list[Option]:
    givers = [version for version in versions if not is_empty(version.values.get(field))]
    if not givers:
        return []
    first = givers[0].values[field]
    if len(givers) == 1 or (type(first) is str and all(giver.values[field] == first for giver in givers)):
        return [givers]  # the common case needs no normalising
    agreeing: dict[Hashable, list[Version]] = {}
    for version in givers:
        value = version.values[field]
        key = compare(field, value)
        # Two values that give no key (two pages on a shared host) are not thereby the same.
        agreeing.setdefault((None, str(value).strip()) if key is None else (key,), []).append(version)
    return list(agreeing.values())


def _decide(
    field: str, options: list[Option], versions: Sequence[Version], policies: Policies
) -> Choice | None:
    policy = policies.of(field)
    if policy.picks_row:
        givers = [version for version in versions if not is_empty(version.values.get(field))]
        return _from_row(field, options, pick(givers, policy, policies.sort), _row_reason(policy, policies))
    if len(options) == 1:
        (only,) = options
        reason = noop("the only value") if len(only) == 1 else noop("the values agree")
        return Choice(_spelling(field, only, policy), only, reason)
    if policy.name == "distinct":
        return _every_value(field, options)
    if policy.column and (winner := leader(options, policy)):
        reason = (
            msg("latest date in %(column)s", column=policy.column)
            if policy.name == "newest"
            else msg("highest priority in %(column)s", column=policy.column)
        )
        return Choice(_spelling(field, winner, policy), winner, reason)
    return None


def _spelling(field: str, option: Option, policy: Policy) -> Any:
    """Of the ways to write one value: that of the version which the policy ranks highest, or the first."""
    spellings: dict[str, list[Version]] = {}
    for version in option if policy.column else ():
        spellings.setdefault(str(version.values[field]), []).append(version)
    ahead = leader(list(spellings.values()), policy) if len(spellings) > 1 else None
    return (ahead or option)[0].values[field]


def _every_value(field: str, options: list[Option]) -> Choice:
    """Sorted, so that the order of the rows does not show."""
    values = sorted(
        (option[0].values[field] for option in options), key=lambda v: (str(v).casefold(), str(v))
    )
    donors = [version for option in options for version in option]
    return Choice(json.dumps(values, ensure_ascii=False, default=str), donors, noop("every different value"))


def _from_row(field: str, options: list[Option], row: Version, reason: str) -> Choice:
    donors = next((option for option in options if any(version is row for version in option)), ())
    return Choice(row.values.get(field), donors, reason)


def _row_reason(policy: Policy, policies: Policies) -> str:
    order = ", ".join(map(str, policies.sort)) or msg("file order")
    return (
        msg("the first row by %(order)s", order=order)
        if policy.name == "first"
        else msg("the last row by %(order)s", order=order)
    )


def _taken(field: str, options: list[Option], origin: Hashable) -> Choice:
    for option in options:
        for version in option:
            if version.origin == origin:
                return Choice(version.values[field], option, noop("chosen by a person"))
    raise Refused(
        msg(
            "Cannot take %(field)s from %(origin)s: it gives no value for that field.",
            field=field,
            origin=origin,
        )
    )


def _record(
    survivor: Survivor, field: str, options: list[Option], choice: Choice | None, by: Policy | str
) -> None:
    """Keep the choice. Any value that it leaves out is reported as a conflict."""
    if choice and choice.donors:
        survivor.values[field] = choice.value
        survivor.donors[field] = [version.origin for version in choice.donors]
        survivor.reasons[field] = choice.reason
    if len(options) > 1 or field not in survivor.values:
        rivals = [(option[0].values[field], [version.origin for version in option]) for option in options]
        survivor.conflicts.append(Conflict(field, rivals, str(by) if choice else None))
