"""Where a row's links lead: to a record, to a question, or nowhere."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.declarations.schema import Relation, is_required
from importer.pipeline.desk import Desk
from importer.pipeline.ledger import Mention
from importer.pipeline.rows import Problem, Rejected, Row, Unit
from linking.rules.matching import Doubt, Match, New, Record, Reference, about_value, strongest
from linking.models import Question
from linking.review import Ask
from linking.review.memory import BY_LINK, About
from linking.values import Values


class Links:
    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.job = chunk, chunk.job
        self.coming: set[Record] = set()  # the new records that rows of this chunk are to create
        self._missing: dict[tuple[str, int], Record | Ask | Problem | None] = {}

    def follow(self, relation: Relation, number: int) -> Record | Ask | None:
        """What to store for a mention, a question, or None for no link. Raises ``Rejected``."""
        desk = self.chunk.desk_of[relation.name]
        verdict = desk.verdicts[number]
        if isinstance(verdict, Doubt):
            return self.ask_about_mention(desk, verdict, number)
        record = verdict.record
        if not isinstance(record, New):
            return record if relation.target is None else self.chunk.pointer(relation, record)
        if record in desk.ledger.created or (desk is self.chunk.own and record in self.coming):
            return record
        if (relation.name, number) not in self._missing:
            self._missing[relation.name, number] = self._if_missing(relation, desk, number, record)
        result = self._missing[relation.name, number]
        if isinstance(result, Problem):
            raise Rejected(result)
        return result

    def are_alike_for_all_rows(self, relation: Relation, numbers: Sequence[int]) -> bool:
        """Where a doubtful link leads depends on the row, and a link to the own model on the other rows."""
        desk = self.chunk.desk_of[relation.name]
        return desk is not self.chunk.own and desk.doubtful.isdisjoint(numbers)

    def kept(self, relation: Relation, number: int, present: Collection[Any]) -> Any:
        """A ``present`` link that fits stays, despite new namesakes and answers for other rows."""
        verdict = self.chunk.desk_of[relation.name].verdicts[number]
        others = verdict.candidates if isinstance(verdict, Doubt) else verdict.rivals
        if relation.target is None:
            return next((pointer for pointer in present if pointer in others), None)
        return next((p for other in others if (p := self.chunk.pointer(relation, other)) in present), None)

    def _if_missing(
        self, relation: Relation, desk: Desk, number: int, record: New
    ) -> New | Ask | Problem | None:
        mention, pool = desk.ledger.mentions[number], desk.pools[record]
        leader = next((other for other in pool if strongest(other.reference) == record[:2]), mention)
        about = About(about_value(*strongest(leader.reference), len(leader.reference)))
        choice = self.job.missing[relation.name]
        if record.answer is not None:
            choice = "create"
        elif any(other.creates for other in pool):
            choice = "create" if desk.may_add and about not in desk.memory.questions else "hold"
        if choice == "hold":
            return _by_link(Ask(desk.keys, about, Question.Kind.MISSING, leader.reference, leader.values))
        if choice == "blank":
            return None
        if choice == "reject" or desk.entity.model._meta.pk.name in mention.values:
            return not_found(relation, mention)
        return _incomplete(relation, pool) or record

    def divide(self, record: Record, parts: Mapping[Record, list[Row]]) -> None:
        """One record's rows become several records. A link among them leads to the one that it names."""
        desk = self.chunk.own
        for number in self.chunk.mentions_of(desk, [row for rows in parts.values() for row in rows]):
            verdict, mention = desk.verdicts[number], desk.ledger.mentions[number]
            named = [part for part, rows in parts.items() if _names(mention.reference, rows[0])]
            if isinstance(verdict, Match) and verdict.record == record and len(named) == 1:
                desk.verdicts[number] = verdict._replace(record=named[0])
                if named[0] != record:
                    desk.pools[named[0]].append(mention)
                    self.coming.add(named[0])
                    self.chunk.promised.add(named[0])

    def ask_about_mention(self, desk: Desk, doubt: Doubt, number: int) -> Ask:
        mention = desk.ledger.mentions[number]
        return _by_link(self.ask_about(desk, doubt, mention.reference, mention.values))

    def ask_about(self, desk: Desk, doubt: Doubt, reference: Reference, values: Values) -> Ask:
        kind = Question.Kind.AMBIGUOUS
        return Ask(desk.keys, About(doubt.subject), kind, reference, values, doubt.candidates, doubt.reason)

    def hold(self, rows: list[Row], asks: Sequence[Ask], record: Record = None) -> Unit:
        """Rows that a person has discarded before are skipped, and not asked about again."""
        for ask in asks:
            discarded = self.chunk.desks[ask.keys.entity.label].memory.discards.get(ask.about)
            if discarded is not None and discarded.issuperset(map(self.job.content, rows)):
                return Unit(rows, outcome="skipped")
        return Unit(rows, record, "held", asks=asks)

    def key_values(self, row: Row) -> Values:
        """A row's values, with the stored records of the links that are part of its keys."""
        values = dict(row.values)
        for relation in self.job.schema.key_links:
            desk = self.chunk.desk_of[relation.name]
            for verdict in map(desk.verdicts.__getitem__, row.links.get(relation.name, ())):
                if isinstance(verdict, Match) and (pk := desk.pk_of(verdict.record)) is not None:
                    values[relation.name] = self.chunk.pointer(relation, pk)
        return values


def not_found(relation: Relation, mention: Mention) -> Problem:
    name, value = next(iter(mention.values.items()))
    meta = relation.entity.model._meta
    return Problem(relation.columns.get(name, ""), f"No {meta.verbose_name} has the {name} '{value}'.")


def _by_link(ask: Ask) -> Ask:
    """Whoever says where a contact works has not said which company a row of that name may overwrite."""
    return replace(ask, detail={BY_LINK: True})


def _names(reference: Reference, row: Row) -> bool:
    own = row.reference or (None,) * len(reference)
    return all(value in (None, other) for value, other in zip(reference, own, strict=True))


def _incomplete(relation: Relation, pool: Sequence[Mention]) -> Problem | None:
    for name, column in relation.columns.items():
        given = name in relation.link.defaults or any(name in mention.values for mention in pool)
        if not given and is_required(relation.entity.get_field(name)):
            return Problem(column, f"A new {relation.entity.model._meta.verbose_name} needs a {name}.")
    return None
