"""For a preview: what each link will match, create or ask, with the spellings that were joined."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from importer.models import Note
from importer.runs.notes import Line, title_of
from linking import messages
from linking.resolving.applied import Applied
from linking.resolving.claims import Claim
from linking.resolving.naming import name_by_keys
from linking.resolving.plans import Action, Plan
from linking.rules.matching import New

MOST_SPELLINGS = 12


class LinkNotes:
    """Is given each plan, and then gives the ``lines``."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, Any], dict[str, Any]] = {}
        self.most_values = Counter[tuple[str, Any]]()
        self.below: dict[Claim, Iterable[Claim]] = {}  # a later plan does not follow a claim's links again

    def add(self, applied: Applied, titles: Mapping[Claim, list[str]]) -> None:
        plan, ids = applied.plan, applied.plan.identities
        self.below |= {claim: plan.linked[claim].uses for claim in plan.used if plan.linked[claim].uses}
        rows = self._rows_by_claim(plan)
        # The first of the claims that say most names a new record.
        for claim in sorted(rows, key=lambda claim: claim.number):
            record = ids.record_of(claim) or ids.cache.known[claim].record
            if claim in ids.done and (entry := self.entries.get((claim.level.path, record))):
                entry["rows"] += rows[claim]  # an earlier plan has noted the rest
                continue
            is_new, stored = type(record) is New, ids.finder(claim.level).found.records.get(record)
            name = (
                name_by_keys(claim.level, stored)
                if stored and not claim.level.key_links and plan.context.shows(claim.level)
                else claim.words()
            )
            data = {"outcome": "create" if is_new else "match", "record": None if is_new else str(record)}
            self._count(claim, record, data | {"name": name}, rows[claim])
        for action in (action for action in plan.actions if action.outcome == "held"):
            for claim in {claim for row in action.claims for claim in row.below()}:
                self._add_question(applied, claim, action, titles[action.claims[0]])

    def _rows_by_claim(self, plan: Plan) -> Counter[Claim]:
        """How many stored rows follow each link, at any depth."""
        rows = upper = Counter(chain.from_iterable(set(action.uses) for action in plan.stored))
        while upper and self.below:
            lower = Counter[Claim]()
            for claim, count in upper.items():
                lower.update(dict.fromkeys(self.below.get(claim, ()), count))
            rows, upper = rows + lower, lower
        return rows

    def _add_question(self, applied: Applied, claim: Claim, action: Action, titles: list[str]) -> None:
        linked = applied.plan.linked.get(claim)
        asks = [ask for ask in linked.asks if ask.keys is claim.level.keyset] if linked else []
        for title in filter(titles.__contains__, map(title_of, asks)):
            data = {"outcome": "ask", "record": None, "name": messages.dump(title)}
            self._count(claim, title, data, len(action.claims))

    def _count(self, claim: Claim, key: Any, data: dict[str, Any], rows: int) -> None:
        path = claim.level.path
        entry = self.entries.setdefault((path, key), {"link": path, **data, "spellings": [], "rows": 0})
        entry["rows"] += rows
        if data["outcome"] == "create" and len(claim.values) > self.most_values[path, key]:
            entry["name"], self.most_values[path, key] = data["name"], len(claim.values)
        spellings = dict.fromkeys(entry["spellings"] + (claim.spellings or []))
        entry["spellings"] = list(spellings)[:MOST_SPELLINGS]

    def lines(self) -> Iterator[Line]:
        """What needs a look comes first: questions, then new records, each with the most rows first."""
        order = sorted(self.entries.values(), key=lambda e: (e["link"], e["outcome"], -e["rows"]))
        return (Line(Note.Kind.LINK, 0, place, entry) for place, entry in enumerate(order))
