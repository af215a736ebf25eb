"""The questions that a plan asks, and the conflicts that people have settled already."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from linking.models import Answer, Question
from linking.resolving import conflicts
from linking.resolving.claims import Claim
from linking.resolving.decisions import BY_LINK, About, Ask
from linking.resolving.folding import Folder
from linking.resolving.identifying import BY_PARENT
from linking.resolving.identities import Pin
from linking.resolving.plans import NOTHING, Draft
from linking.rules.matching import Cover, Doubt, Record, Subject, about_value, strongest

Fold = Callable[[Mapping[str, Claim]], Draft]  # takes the claim that is chosen for each field


class Asking:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.identities = folder, folder.identities
        self.separated: dict[Claim, Pin] = {}  # by an answer; the plan has to start again with these

    def settle_links(self, pool: list[Claim], record: Record) -> tuple[Draft | None, list[Ask]]:
        """As ``settle``, for the links to one record. There is no draft if they cannot disagree."""
        ids, keyed = self.identities, pool[0].level.keyset.fields
        if answers := conflicts.answers_for(ids, pool):
            return self.settle(self._fold_after(answers, pool, record), record, answers)
        if len(pool) > 1 and any((one.values.keys() | one.links.keys()).difference(keyed) for one in pool):
            return self.settle(partial(self.folder.fold_links, pool, record), record)
        return None, []

    def _fold_after(self, answers: Sequence[Answer], pool: list[Claim], record: Record) -> Fold:
        """Folds the links with what these answers' questions have offered, since some rows may be gone."""
        ids, asked = self.identities, {name for one in answers for name in conflicts.sides_of(one)}
        taking = [one for one in reversed(answers) if one.action == Answer.Action.TAKE]
        fields = {name: sides for one in taking for name, sides in one.question.detail["fields"].items()}
        chosen = {name: side for one in taking for name, side in one.detail["takes"].items()}
        sides = list(conflicts.stand_ins(ids.context, pool, fields))

        def fold(takes: Mapping[str, Claim]) -> Draft:
            draft = self.folder.fold_links(pool, record, takes, asked, sides)
            lost = (c for c in conflicts.lost_choices(ids, draft, record, chosen) if c.field not in takes)
            return draft._replace(conflicts=[*draft.conflicts, *lost])

        return fold

    def settle(self, fold: Fold, record: Record, earlier: Sequence[Answer] = ()) -> tuple[Draft, list[Ask]]:
        """The folded claims, with what people have said about their conflicts, or the questions.

        ``earlier`` are the answers to conflicts that some of the claims have been in, along with others.
        """
        draft = fold(NOTHING)
        if not draft.open:
            return draft, []
        links = (value for conflict in draft.open for value, _ in conflict.options if type(value) is tuple)
        if asks := [ask for [claim] in links for ask in self.doubts(claim)]:
            # Their answers may show that there is no conflict. Until then, they stand for it.
            return draft, [replace(ask, is_between_links=bool(draft.claims[0].level.path)) for ask in asks]
        takes: dict[str, Claim] = {}
        while draft.open:
            answer, donors = conflicts.settlement(self.identities, draft, record, earlier)
            if answer is None:
                break
            if answer.action == Answer.Action.SEPARATE:
                if conflicts.are_corrected(self.folder.rulings, draft.claims, record):
                    return fold(takes | {one.field: one.options[0][1][0] for one in draft.open}), []
                pins = conflicts.separate(self.folder.rulings, draft.claims, record, answer.pk)
                if pins.items() <= self.identities.pins.items():
                    break  # equal claims cannot be kept apart
                self.separated |= pins
                return draft, []
            takes |= donors
            draft = fold(takes)._replace(answer=answer.pk)
        return draft, [conflicts.question(self.identities, draft, record)] if draft.open else []

    def doubts(self, claim: Claim) -> list[Ask]:
        """The question about which record a claim is, or those about the links in its key."""
        verdict = self.identities.verdicts.get(claim)
        if type(verdict) is Doubt and verdict.reason == BY_PARENT:
            return [ask for _, links in claim.key_links() for one in links for ask in self.doubts(one)]
        return [self.question(claim, verdict)] if type(verdict) is Doubt else []

    def overwrite(self, claim: Claim, record: Record) -> Ask:
        return self.question(claim, self.identities.doubt_about(claim, [record], "overwrite"))

    def question(self, claim: Claim, doubt: Doubt, kind: str = Question.Kind.AMBIGUOUS) -> Ask:
        level, reference = claim.level, self.identities.askable(claim)
        cover = doubt.subject.cover if reference else Cover.ROW
        subject = (
            about_value(*strongest(reference), len(reference))
            if cover == Cover.VALUE
            else Subject(cover, reference)
        )
        detail: dict[str, Any] = (
            {"name": claim.words()} if level.key_links or not claim.values.keys() & level.key_fields else {}
        )
        # Whoever says where a contact works has not said which company a row of that name may overwrite.
        detail |= {BY_LINK: True} if level.path and doubt.reason != "overwrite" else {}
        about = About(subject, claim.content() if cover == Cover.ROW else "")
        values = self.identities.key_values(claim)
        return Ask(level.keyset, about, kind, reference, values, doubt.candidates, doubt.reason, detail)
