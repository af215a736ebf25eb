"""Random imports, answers, merges, unmerges and undos, over so few values that they all collide."""

import os
from dataclasses import replace
from functools import partial

from django.db import connection, transaction
from django.test import override_settings
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from importer.crm.models import Company, Contact, Tag
from importer.models import HeldRow, Note, Run
from importer.undo import undo_import
from linking import index, merging, review
from linking.entities import entity_for
from linking.models import Alias, Merge, MergedId
from linking.review.answers import ALLOWED
from tests.factories import CompanyFactory, ContactFactory, TagFactory
from tests.imports import crm_state, load

EXAMPLES = int(os.environ.get("MACHINE_EXAMPLES", "15"))

names = st.sampled_from(["Acme", "Brio", "Tern", ""])
domains = st.sampled_from(["", "a.example", "b.example"])
cities = st.sampled_from(["Oslo", "Rome", ""])
emails = st.sampled_from(["a@x.example", "b@x.example", "c@x.example", "", "broken"])
tags = st.sampled_from(["", "old", "new", "old;vip"])
options = st.fixed_dictionaries(
    {
        "on_existing": st.sampled_from(["update", "update", "fill"]),
        "blank": st.sampled_from(["keep", "clear"]),
        "on_duplicate": st.sampled_from(["merge", "merge", "last"]),
    }
)
picks = st.integers(0, 11)


def rows(*cells):
    return st.lists(st.tuples(*cells).filter(any).map(",".join), min_size=1, max_size=4)


def pick(things, n):
    things = list(things.order_by("pk"))
    return things[n % len(things)]


def standing(model):
    return model.objects.filter(undone_at=None)


class Site(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.transaction = transaction.atomic()
        self.transaction.__enter__()
        acme, _ = CompanyFactory.create_batch(2, name="Acme")
        CompanyFactory(name="Brio", city="Oslo", parent=acme)
        ContactFactory(email="a@x.example", city="Oslo", company=acme).tags.add(TagFactory(name="old"))
        self.start, self.sizes = crm_state(), {}
        self.last = None  # the latest import, unless something has been taken back since

    def load(self, resource, header, lines, chunk, **chosen):
        with override_settings(IMPORTER_CHUNK_SIZE=chunk):
            self.sizes[load(resource, header, *lines, **chosen).pk] = len(lines)
        self.last = partial(load, resource, header, *lines, **chosen)

    @rule(
        lines=rows(emails, cities, names, domains, tags),
        chunk=st.sampled_from([100, 1]),
        missing=st.sampled_from(["create", "hold"]),
        chosen=options,
    )
    def import_contacts(self, lines, chunk, missing, chosen):
        header = "email,city,company,company_domain,tags"
        self.load("contacts", header, lines, chunk, missing={"company": missing}, **chosen)

    @rule(lines=rows(names, domains, cities, names), chunk=st.sampled_from([100, 1]), chosen=options)
    def import_companies(self, lines, chunk, chosen):
        self.load("companies", "name,website,city,parent", lines, chunk, **chosen)

    @precondition(lambda self: review.open_questions().exists())
    @rule(which=picks, how=picks, choice=picks)
    def answer(self, which, how, choice):
        question = pick(review.open_questions(), which)
        action = ALLOWED[question.kind][2 if how == 11 else how % 2]
        records = review.questions.entity_of(question.entity).model.objects
        candidates = records.filter(pk__in=question.candidates)
        record = pick(candidates if candidates else records, choice)
        takes = {
            name: sides[choice % len(sides)]["id"]
            for name, sides in question.detail.get("fields", {}).items()
        }
        review.answer(question.pk, action, record=record.pk, takes=takes)

    @rule(model=st.sampled_from([Company, Contact, Tag]), first=picks, second=picks, take=st.booleans())
    def merge(self, model, first, second, take):
        if model.objects.count() < 2:
            return
        survivor = pick(model.objects, first).pk
        loser = pick(model.objects.exclude(pk=survivor), second).pk
        fields = merging.plan_merge(model, survivor, [loser]).fields
        takes = {field.name: loser if take else survivor for field in fields if field.is_open}
        if not merging.plan_merge(model, survivor, [loser], takes=takes).obstacles:
            merging.merge(model, survivor, [loser], takes=takes)

    @precondition(lambda self: standing(Merge).exists())
    @rule(which=picks)
    def unmerge(self, which):
        merging.unmerge(pick(standing(Merge), which))
        self.last = None

    @precondition(lambda self: standing(Run).exists())
    @rule(which=picks)
    def undo(self, which):
        run, before, self.last = pick(standing(Run), which), crm_state(), None
        planned = undo_import(run, dry_run=True)
        assert crm_state() == before
        done = undo_import(run)
        assert replace(done, released=planned.released, would_settle=planned.would_settle) == planned
        assert bool(planned.would_settle) == bool(done.released.rows)

    @invariant()
    def no_row_is_lost(self):
        for run in Run.objects.all():
            assert (run.rows, min(run.counts.values()) >= 0) == (self.sizes[run.pk], True)
            assert HeldRow.objects.filter(HeldRow.of_run(run.pk)).count() == (
                0 if run.undone_at else run.held
            )
        assert not HeldRow.objects.exclude(questions__state="open").exists()
        assert not review.open_questions().filter(held_rows=None).exists()

    @invariant()
    def the_index_agrees_with_the_tables(self):
        connection.check_constraints()
        assert [index.drift(entity_for(model)) for model in (Company, Contact, Tag)] == [0, 0, 0]

    @precondition(lambda self: self.last)
    @invariant()
    def a_rerun_changes_nothing_and_asks_nothing_new(self):
        with transaction.atomic():
            before = crm_state(), set(review.open_questions())
            run = self.last()
            assert (run.created, run.updated) == (0, 0)
            assert (crm_state(), set(review.open_questions())) == before
            transaction.set_rollback(True)

    @precondition(lambda self: self.sizes)
    @rule(order=st.randoms(use_true_random=False))
    def reversing_everything_restores_the_start(self, order):
        with transaction.atomic():
            while left := [*standing(Run).order_by("pk"), *standing(Merge).order_by("pk")]:
                one = order.choice(left)
                undo_import(one) if isinstance(one, Run) else merging.unmerge(one)
            assert crm_state() == self.start, list(
                Note.objects.filter(kind="kept").values_list("run", "data")
            )
            assert not any(model.objects.exists() for model in (Alias, MergedId, HeldRow))
            transaction.set_rollback(True)

    def teardown(self):
        transaction.set_rollback(True)
        self.transaction.__exit__(None, None, None)


def test_any_history(db):
    run_state_machine_as_test(
        Site,
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=12,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
