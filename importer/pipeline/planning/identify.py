"""Which record each row of a chunk is."""

from collections import defaultdict
from typing import NamedTuple

from importer.pipeline.chunk import Chunk
from importer.pipeline.errors import guarded, problems_of
from importer.pipeline.planning.copies import find_copies
from importer.pipeline.planning.links import Links
from importer.pipeline.planning.twins import find_twins
from importer.pipeline.rows import Row, Unit
from linking.rules.matching import Cover, Doubt, Match, New, Record, Reference, Subject, strongest
from linking.models import Alias, Question
from linking.review import Ask
from linking.review.memory import About

UNMATCHED = -1  # in place of a key, for a record that no key found


class Groups(NamedTuple):
    """The rows of each record, and how they reached it where that limits what they may write."""

    rows: dict[Record, list[Row]]
    weak: set[Row]  # by a weak key only
    by_loser: set[Row]  # by the key of a record that was merged away
    by_old_value: dict[Row, list[str]]  # by a value that was replaced; with that key's fields


class Identifier:
    """Rows that cannot go on, because they are held, skipped or rejected, become units at once."""

    def __init__(self, chunk: Chunk, links: Links) -> None:
        self.chunk, self.job, self.desk, self.links = chunk, chunk.job, chunk.own, links
        self.groups = Groups(defaultdict(list), set(), set(), {})
        # A reference, less its weaker values that name a record yet to be made: no question could keep those.
        self.askable: dict[Reference, Reference] = {}

    def identify(self, rows: list[Row]) -> Groups:
        job, desk = self.job, self.desk
        if job.schema.key_links:
            rows = [row for row in rows if self._complete_reference(row)]
        unmatched = job.inserts or job.hooks.finds
        references = set() if unmatched else {row.reference for row in rows if row.reference}
        desk.recall(self.chunk.mentions_of(desk, rows) | self.chunk.connected, references)
        for whole, part in self.askable.items():
            if decision := desk.memory.decisions.get(Subject(Cover.REFERENCE, part)):
                desk.memory.decisions[Subject(Cover.REFERENCE, whole)] = decision
        if unmatched:
            self._place_unmatched(rows)
            return self.groups
        self._place_keyless([row for row in rows if row.fingerprint])
        keyed = [row for row in rows if row.reference]
        if desk.memory.about_rows:
            keyed = [row for row in keyed if not self._place_decided(row)]
            # A row that stays held still ties its values together, as it did when it was first asked about.
            waiting = (row for unit in self.chunk.units if unit.asks for row in unit.rows)
            references &= {row.reference for row in (*keyed, *waiting)}
        desk.settle(references)
        self.chunk.load_members()
        self._place_keyed(keyed)
        unknown = [row for row in rows if row.fingerprint and own_record(row) in self.groups.rows]
        for row, pk in find_copies(self.chunk, unknown).items():
            del self.groups.rows[own_record(row)]
            self.chunk.units.append(Unit([row], pk, stored=desk.records[pk]))
        return self.groups

    def _place_keyed(self, rows: list[Row]) -> None:
        verdicts, weak = self.desk.settlement.verdicts, [key.weak for key in self.desk.keys.keys]
        judged = [(row, verdicts[row.reference or ()]) for row in rows]
        twins = find_twins(self.chunk, [(row, v) for row, v in judged if isinstance(v, Doubt) or v.rivals])
        for row, verdict in judged:
            if row in twins:
                self.chunk.units.append(Unit([row], twins[row], stored=self.desk.records[twins[row]]))
            elif isinstance(verdict, Doubt):
                self._hold(row, self._ask_about(row, verdict))
            else:
                self.groups.rows[verdict.record].append(row)
                if weak[verdict.key] and not verdict.vouched:
                    self.groups.weak.add(row)
                if self.desk.finder.found.by_alias:
                    self._note_aliases(row, verdict)

    def _ask_about(self, row: Row, doubt: Doubt) -> Ask:
        reference = row.reference or ()
        if reference in self.askable and doubt.subject.cover == Cover.REFERENCE:
            reference = self.askable[reference]
            doubt = doubt._replace(subject=Subject(Cover.REFERENCE, reference))
        return self.links.ask_about(self.desk, doubt, reference, self.links.key_values(row))

    def _note_aliases(self, row: Row, match: Match) -> None:
        for key, value in enumerate(row.reference or ()):
            kind = self.desk.finder.found.by_alias.get((key, value or "", match.record))
            if kind == Alias.Kind.MERGE:
                self.groups.by_loser.add(row)
            elif kind and key == match.key:
                self.groups.by_old_value[row] = self.desk.keys.keys[key].fields

    def _place_keyless(self, rows: list[Row]) -> None:
        finder = self.desk.finder
        hits = finder.hits([row.fingerprint or "" for row in rows])
        now = finder.fetch(pk for _, pk, _ in hits)
        found = {n: pk for n, pk, _ in hits if pk in now}
        for n, row in enumerate(rows):
            if n not in found:
                self.groups.rows[own_record(row)].append(row)
            elif now[found[n]] in finder.found.hidden:  # it must be neither revived nor made again
                self.chunk.units.append(Unit([row], outcome="skipped"))
            else:
                self.groups.rows[now[found[n]]].append(row)
                if now[found[n]] != found[n]:
                    self.groups.by_loser.add(row)

    def _place_decided(self, row: Row) -> bool:
        """Whether a person has been asked about this very row."""
        memory, reference = self.desk.memory, row.reference or ()
        if reference not in memory.about_rows:
            return False
        about = About(Subject(Cover.ROW, reference), self.job.content(row))
        if about in memory.questions:
            values = self.links.key_values(row)
            self._hold(row, Ask(self.desk.keys, about, Question.Kind.AMBIGUOUS, reference, values))
            return True
        answer = memory.answers.get(about)
        if answer is None or memory.now.get(answer.record) in self.desk.finder.found.hidden:
            return False
        record = memory.now[answer.record] if answer.record else New(*strongest(reference), answer.pk)
        self.groups.rows[record].append(row)
        if answer.record and str(record) != answer.record:
            self.groups.by_loser.add(row)
        return True

    def _place_unmatched(self, rows: list[Row]) -> None:
        for row in rows:
            try:
                record = own_record(row) if self.job.inserts else self._found_by_hook(row)
                self.groups.rows[record].append(row)
            except Exception as error:
                problems = problems_of(error, self.job.schema)
                self.chunk.units.append(Unit([row], outcome="rejected", problems=problems))
        new = ((group[0].reference, r) for r, group in self.groups.rows.items() if isinstance(r, New))
        self.desk.settle(inserted=[(reference, record) for reference, record in new if reference])
        self.chunk.load_members()

    def _found_by_hook(self, row: Row) -> Record:
        with guarded():
            instance, is_new = self.job.hooks.find(row)
        if is_new:
            return own_record(row)
        finder = self.desk.finder
        if instance.pk not in finder.fetch([instance.pk]) or instance.pk in finder.found.hidden:
            raise ValueError("Its record is hidden, or in another scope.")
        return instance.pk

    def _complete_reference(self, row: Row) -> bool:
        """Put the records of its key's links into the row's reference. False if one is in doubt."""
        if not row.reference:
            return True
        values, to_come, asks = self.links.key_values(row), {}, []
        for relation in self.job.schema.key_links:
            for number in row.links.get(relation.name, ()):
                desk = self.chunk.desk_of[relation.name]
                if isinstance(verdict := desk.verdicts[number], Doubt):
                    asks.append(self.links.ask_about_mention(desk, verdict, number))
                elif isinstance(verdict.record, New):
                    to_come[relation.name] = f"new {hash(verdict.record)} {verdict.record.value}"
        if asks:
            self._hold(row, *asks)
            return False
        keys = self.desk.keys
        names = [key.name for key in self.job.schema.keys]
        row.reference, part = keys.reference(values | to_come, names), keys.reference(values, names)
        self._skip_look_up(row.reference, part)
        if part != row.reference and any(part) and strongest(part) == strongest(row.reference):
            self.askable[row.reference] = part
        return True

    def _skip_look_up(self, reference: Reference, stored_part: Reference) -> None:
        """No stored record points at one that is yet to be created."""
        for key, value in enumerate(reference):
            if value is not None and value != stored_part[key]:
                self.desk.finder.found.holders[key][value] = set()

    def _hold(self, row: Row, *asks: Ask) -> None:
        self.chunk.units.append(self.links.hold([row], asks))


def own_record(row: Row) -> New:
    """A record that is this row's alone."""
    return New(UNMATCHED, str(row.index))
