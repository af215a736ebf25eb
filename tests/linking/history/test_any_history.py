"""Random runs, merges and reverts over a few records.

For more of them, set ``HISTORIES``, and ``FIRST_HISTORY`` to the first seed.
"""

import os
import random
from contextlib import suppress

import pytest
from django.db import IntegrityError, connection, transaction

from importer.crm.models import Company, Contact, Tag
from linking import history, merging
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.history import journal
from linking.models import Alias, Leftover, Merge, MergedId
from linking.survivorship import Policies
from tests.linking.history.support import change, create, toggle
from tests.undoapp.models import Course, Enrolment, Room, Student

FIRST, COUNT = int(os.environ.get("FIRST_HISTORY", "0")), int(os.environ.get("HISTORIES", "20"))
TANGLED = (
    53,
    65,
    270,
    438,
    580,
    644,
    872,
    1041,
    1111,
    1150,
    1957,
    2781,
    2909,
    3599,
)  # rare crossings of causes

WORLDS = {
    # Optional links, a tree and a plain many-to-many.
    "crm": {
        Company: {"city": ["", "Oslo", "Rome"], "parent": Company},
        Tag: {"name": ["a", "b"]},
        Contact: {"city": ["", "Oslo", "Rome"], "company": Company, "tags": Tag},
    },
    # A required link, a unique value, a symmetrical many-to-many and a through model.
    "school": {
        Room: {"name": ["a", "b"]},
        Course: {"name": ["a", "b"]},
        Student: {"locker": [None, *"12345"], "room": Room, "friends": Student, "courses": Course},
    },
}


def state(world):
    rows = {m.__name__: list(m.objects.order_by("pk").values()) for m in (*world, Enrolment)}
    rows["tags"] = sorted(Contact.tags.through.objects.values_list())
    rows["friends"] = sorted(Student.friends.through.objects.values_list("from_student", "to_student"))
    return rows


class Site:
    def __init__(self, world, seed):
        self.world, self.rng, self.runs, self.started, self.log = world, random.Random(seed), [], 0, []
        self.models = [*world, list(world)[-1]]
        for model in world:
            for _ in range(self.rng.randint(2, 3)):
                self.attempt(self.create, "start", model)
        history.prune(["start"])

    def some(self, model, count=1):
        records = list(model.objects.order_by("pk"))
        return self.rng.sample(records, min(count, len(records)))

    def value(self, model, name):
        choices, field = self.world[model][name], model._meta.get_field(name)
        if isinstance(choices, list):
            return self.rng.choice(choices)
        if field.many_to_many:
            return [record.pk for record in self.some(choices, self.rng.randint(1, 2))]
        return self.rng.choice(
            [record.pk for record in self.some(choices, 3)] + [None] * field.null or [None]
        )

    def attempt(self, action, cause, model):
        with suppress(IntegrityError), transaction.atomic():
            self.log.append((cause, action.__name__, model.__name__, action(cause, model)))

    def create(self, cause, model):
        values = {name: self.value(model, name) for name in self.world[model]}
        members = {name: values.pop(name) for name in list(values) if isinstance(values[name], list)}
        return create(cause, model, members, **values).pk, values, members

    def change(self, cause, model):
        name = self.rng.choice(list(self.world[model]))
        for record in self.some(model):
            if isinstance(value := self.value(model, name), list):
                toggle(cause, record, name, *value)
            else:
                change(cause, record, **{name: value})
            return record.pk, name, value
        return None

    def delete(self, cause, model):
        return history.delete(cause, entity_or_plain(model), [record.pk for record in self.some(model)])

    def run(self):
        """Held rows make a run write again, after later ones."""
        if not self.runs or self.rng.random() < 0.7:
            self.started += 1
            self.runs.append(f"run:{10**9 + self.started}")
            cause = self.runs[-1]
        else:
            cause = self.rng.choice(self.runs)
        for action in self.rng.choices(
            [self.create, self.change, self.delete], [3, 6, 1], k=self.rng.randint(1, 4)
        ):
            self.attempt(action, cause, self.rng.choice(self.models))

    def merge(self):
        model, policies = self.rng.choice(self.models), Policies.parse([self.rng.choice(["first", "last"])])
        if len(records := self.some(model, self.rng.choice([2, 2, 3]))) > 1:
            done = merging.merge(model, records[0], records[1:], policies=policies, sweep=False)
            self.log.append((done.cause, model.__name__, done.survivor, done.losers))

    def revert(self):
        """Returns whether anything stood. An unmerge is refused while a run has what it needs."""
        standing = [*self.runs, *Merge.objects.filter(undone_at=None).order_by("pk")]
        self.rng.shuffle(standing)
        for one in standing:
            try:
                kept = merging.unmerge(one).kept if isinstance(one, Merge) else history.revert(one)[one].kept
            except Refused as error:
                self.log.append(("refused", str(one), str(error)))
                assert isinstance(one, Merge), self.story()
            else:
                self.log.append(("revert", str(one), list(map(str, kept))))
                self.runs = [run for run in self.runs if run != one]
                return True
        assert not standing, self.story()
        return False

    def story(self):
        return "\n".join(map(str, [*self.log, *Leftover.objects.values_list("cause", "entity", "records")]))


@pytest.mark.parametrize(
    "seed",
    [
        *sorted({*range(FIRST, FIRST + COUNT), *TANGLED}),
        *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2000, 4000) if seed not in TANGLED),
    ],
)
def test_reverting_everything_in_any_order_restores_the_start(db, monkeypatch, seed):
    world = list(WORLDS.values())[seed % 2]
    monkeypatch.setattr("linking.history.reverting.BATCH", 1 if seed % 10 < 2 else 100)
    site = Site(world, seed)
    start = state(world)
    for step in site.rng.choices([site.run, site.merge, site.revert], [4, 3, 2], k=site.rng.randint(4, 14)):
        step()
        connection.check_constraints()
    while site.revert():
        pass
    assert state(world) == start, site.story()
    assert not any(model.objects.exists() for model in (Alias, MergedId))
    for model in world:  # the journal explains every value
        records = {str(row["id"]): row for row in start[model.__name__]}
        fields = {field.name: field for field in model._meta.concrete_fields}
        latest = {
            (entry.change.record, name): value
            for entry in journal.entries(entity_or_plain(model), records)
            for name, value in entry.change.after.items()
            if name in fields
        }
        assert all(
            journal.holds(fields[n], records[r][fields[n].attname], v) for (r, n), v in latest.items()
        ), site.story()
