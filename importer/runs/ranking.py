"""Where a policy settles a dispute between links, held rows keep their ranks until they are released.

A released row's value is written if its rank is above that of each row that is stored by then.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from importer.models import HeldRow, RowTrace
from linking.resolving.claims import Claim, Origin
from linking.resolving.folding import singles
from linking.survivorship import Policies, Version, ranks

RANKS = "@wins"  # among a held row's ties: its ranks, by ``rank_key``
RANKS_IN_A_RUN = 10**10

Rows = Mapping[Claim, Iterable[Origin]]  # the rows that make each claim


def rank_key(link: Claim, name: str) -> str:
    """Names a link's field alike after a rename."""
    return f"{link.bound_under()} {link.level.keyset.first_names.first(name)}"


def followed(row: Claim, uses: Iterable[Claim]) -> set[Claim]:
    """Those of the row's links that its action ``uses``, and all below them."""
    links = {link for some in row.links.values() for link in some}.intersection(uses)
    return {one for link in links for one in (link, *link.below())}


def rank_held(
    rivals: Collection[Claim], name: str, held: Rows, stored: Rows, policies: Policies, run: int
) -> Iterator[tuple[Origin, str, int]]:
    """For each held row of the links that give one record this field: its ``rank_key`` and its rank.

    That is 0 if a stored row is as good. Any other rank is above all those of earlier runs.
    """
    rows = [(at, claim, True) for claim in rivals for at in held.get(claim, ())]
    rows += [(at, claim, False) for claim in rivals for at in stored.get(claim, ())]
    rows.sort(key=lambda row: (row[0], row[1].number))
    versions = [Version(at, {}, claim.facts or {}) for at, claim, _ in rows]
    ranked = list(zip(rows, ranks(versions, policies.of(name), policies.sort), strict=True))
    to_beat = max((rank for (_, _, is_held), rank in ranked if not is_held), default=0)
    for (at, claim, is_held), rank in ranked:
        if is_held:
            yield at, rank_key(claim, name), run * RANKS_IN_A_RUN + rank if rank > to_beat else 0


def keep_ranks(held: HeldRow, new: Mapping[str, int]) -> None:
    """A rank from an earlier file counts until a later file ranks the row anew. A loss does not."""
    earlier = {key: rank for key, rank in held.ties.pop(RANKS, {}).items() if rank}
    if kept := {**earlier, **new}:
        held.ties[RANKS] = kept


def best_ranks(rows: Iterable[HeldRow]) -> dict[str, int]:
    """By ``rank_key``, the highest that one of these rows has."""
    return dict(sorted(item for row in rows for item in row.ties.get(RANKS, {}).items()))


def ranks_of(link: Claim, known: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    """Those of the link's fields that have one of these ranks, each with it."""
    keys = ((name, rank_key(link, name)) for name in (singles(link) if known else ()))
    return ((name, int(known[key])) for name, key in keys if key in known)


def marks_of(link: Claim, known: Mapping[str, int]) -> tuple[str, ...]:
    """For the trace of a link whose row has been released and stored."""
    return tuple(f"{name}{RowTrace.RANK}{rank}" for name, rank in ranks_of(link, known) if rank)


def marked_ranks(names: Iterable[str]) -> dict[str, int]:
    """By field, the highest rank among these names from traces."""
    marks = (name.partition(RowTrace.RANK) for name in names)
    return dict(sorted((name, int(rank)) for name, _, rank in marks if rank))
