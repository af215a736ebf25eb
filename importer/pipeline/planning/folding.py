"""Several rows of one record, folded into one by the run's policies."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.planning.identify import Groups
from importer.pipeline.planning.links import Links
from importer.pipeline.rows import NOTHING, Row
from linking.rules.matching import Doubt
from linking.survivorship import Conflict, Survivor, Version, consolidate
from linking.survivorship.ranks import pick
from linking.values import Values, is_blank

UNHEEDED = "{} keeps its value, since the row has a key of a record that was merged away"


@dataclass(slots=True)
class Draft:
    """What the rows say together."""

    rows: list[Row]
    values: Values
    links: Mapping[str, Sequence[int]]
    donors: Mapping[str, list[Row]]
    conflicts: Sequence[Conflict] = ()
    is_chosen: bool = False  # a person has settled its conflicts

    @property
    def open(self) -> list[Conflict]:
        return [conflict for conflict in self.conflicts if conflict.settled_by is None]


class Folder:
    def __init__(self, chunk: Chunk, links: Links, groups: Groups) -> None:
        self.chunk, self.job, self.links, self.groups = chunk, chunk.job, links, groups
        self.relations = chunk.schema.relations
        self.policies = replace(self.job.options.policies, by_field=self.job.policy_fields)

    def fold(self, rows: list[Row], stored: Values | None, takes: Mapping[str, Row] = NOTHING) -> Draft:
        offers = self._offers(rows, stored)
        versions = [Version(row, values, row.facts or {}) for row, values in offers.items()]
        survivor = self._consolidate(versions, stored, takes)
        chosen = self._picked("", versions)
        values = {name: value for name, value in survivor.values.items() if name not in self.relations}
        links = {
            name: [row.links[name][0] for row in survivor.donors[name]]
            for name in survivor.values.keys() - values
        }
        # A cell that clears its field counts only if no other row has a value for it.
        given = {*survivor.values, *self._given_by_losers(rows)}
        for row in chosen:
            if row not in self.groups.by_loser:
                values |= {name: None for name, v in row.values.items() if v is None and name not in given}
                links |= {name: [] for name, v in row.links.items() if not v and name not in given}
        donors = dict(survivor.donors)
        for name in (name for name, relation in self.relations.items() if relation.many):
            if givers := [row for row in self._picked(name, versions) if row.links.get(name)]:
                links[name], donors[name] = [number for row in givers for number in row.links[name]], givers
        lead = next((row for row in chosen if row not in self.groups.by_loser), chosen[0])
        numbered = {name: tuple(numbers) for name, numbers in links.items()}
        lead_first = [lead, *(row for row in rows if row is not lead)]
        return Draft(lead_first, values, numbered, donors, survivor.conflicts, bool(takes))

    def _consolidate(
        self, versions: list[Version], stored: Values | None, takes: Mapping[str, Row]
    ) -> Survivor:
        """Losers' rows are folded apart, so that no policy picks one of them over the survivor's own."""

        def among(rivals: list[Version]) -> Survivor:
            rows = {version.origin for version in rivals} if takes else ()
            taken = {name: row for name, row in takes.items() if row in rows}
            return consolidate(rivals, self.policies, lambda name, v: self._same(name, v, stored), taken)

        losers = [v for v in versions if v.origin in self.groups.by_loser] if self.groups.by_loser else []
        if len(losers) in (0, len(versions)):
            return among(versions)
        own, rest = among([v for v in versions if v.origin not in self.groups.by_loser]), among(losers)
        return Survivor(
            values=own.values | rest.values,
            donors=own.donors | rest.donors,
            reasons=own.reasons | rest.reasons,
            conflicts=own.conflicts + rest.conflicts,
        )

    def unheeded(self, draft: Draft, stored: Values) -> list[str]:
        """Where all rows are a loser's, say which of their values differ from the survivor's, keys aside."""
        if not self.groups.by_loser.issuperset(draft.rows):
            return []
        names = (
            name
            for row in draft.rows
            for name, value in self._singles(row).items()
            if name not in self.chunk.own.keys.fields and self._differs(name, value, stored)
        )
        return list(map(UNHEEDED.format, dict.fromkeys(names)))

    def _differs(self, name: str, value: Any, stored: Values) -> bool:
        if is_blank(old := stored[name]):
            return False
        present = ("record", old) if name in self.relations else self.job.comparable(name, old)
        return self._same(name, value, stored) != present

    def _singles(self, row: Row) -> Values:
        to_one = {name: numbers for name, numbers in row.links.items() if not self.relations[name].many}
        return {name: value for name, value in (row.values | to_one).items() if value not in (None, ())}

    def _given_by_losers(self, rows: list[Row]) -> Iterator[str]:
        for row in self.groups.by_loser.intersection(rows) if self.groups.by_loser else ():
            yield from (name for name, value in row.values.items() if value is not None)
            yield from (name for name, numbers in row.links.items() if numbers)

    def _picked(self, name: str, versions: list[Version]) -> list[Any]:
        policy = self.policies.of(name)
        own = [version for version in versions if version.origin not in self.groups.by_loser] or versions
        return [v.origin for v in ([pick(own, policy, self.policies.sort)] if policy.picks_row else versions)]

    def _offers(self, rows: list[Row], stored: Values | None) -> dict[Row, Values]:
        """Each row's single values, without those that the way it arrived gives it no say on."""
        offers = {row: self._singles(row) for row in sorted(rows, key=self.groups.by_loser.__contains__)}
        known = {name for name, value in (stored or {}).items() if not is_blank(value)}
        taken = known.union(*(values for row, values in offers.items() if row not in self.groups.by_loser))
        for row, values in offers.items():
            barred: Collection[str] = taken if row in self.groups.by_loser else ()
            for name in [*barred, *known.intersection(self.groups.by_old_value.get(row, ()))]:
                values.pop(name, None)
        return offers

    def _same(self, name: str, value: Any, stored: Values | None) -> Hashable:
        if name not in self.relations:
            return self.job.comparable(name, value)
        relation, verdict = self.relations[name], self.chunk.desk_of[name].verdicts[value[0]]
        if stored and (kept := self.links.kept(relation, value[0], [stored[name]])) is not None:
            return ("record", kept)
        if isinstance(verdict, Doubt):
            return verdict.subject
        return ("record", self.chunk.pointer(relation, verdict.record))
