"""django-simple-history and django-auditlog get the user and the changes, also away from a request."""

import pytest
from auditlog.models import LogEntry

from importer.undo import undo_import
from linking import merging, review
from linking.models import Question
from tests.importer.undo.support import command
from tests.imports import load, stored
from tests.packagesapp.imports import FilmResource, StudioResource
from tests.packagesapp.models import Actor, Film, Studio
from tests.tenantapp.factories import StaffFactory

pytestmark = pytest.mark.django_db


@pytest.fixture
def news():
    """A function that gives what both libraries have recorded since it was last called."""
    StaffFactory(username="mei")
    StaffFactory(username="ola")
    seen = set()

    def read():
        rows = [row for model in (Studio, Film) for row in model.history.all() if row not in seen]
        entries = [entry for entry in LogEntry.objects.all() if entry not in seen]
        seen.update(rows, entries)
        history = sorted((row.name, row.history_type, str(row.history_user)) for row in rows)
        assert history == sorted((e.object_repr, "+~-"[e.action], str(e.actor)) for e in entries)
        return history, {e.object_repr: e.changes for e in entries if e.action == e.Action.UPDATE}

    return read


def test_imports_and_their_undoing(news):
    first = load(FilmResource, "name,studio", "Up,Pixar", by="mei")
    assert news() == ([("Pixar", "+", "mei"), ("Up", "+", "mei")], {})
    second = load(StudioResource, "name,city", "Pixar,Oslo", by="mei")
    assert news() == ([("Pixar", "~", "mei")], {"Pixar": {"city": ["", "Oslo"]}})
    undo_import(second, by="ola", dry_run=True)
    undo_import(second, by="ola")
    assert news() == ([("Pixar", "~", "ola")], {"Pixar": {"city": ["Oslo", ""]}})
    assert undo_import(first, by="ola").kept == []  # the history points at both, and holds neither
    assert news() == ([("Pixar", "-", "ola"), ("Up", "-", "ola")], {})
    Studio.objects.create(name="Later")
    assert news() == ([("Later", "+", "None")], {})


def test_a_command_imports_as_the_user_that_it_names(news, tmp_path):
    (tmp_path / "a.csv").write_text("name\nPixar\n")
    command("import_file", "tests.packagesapp.imports.StudioResource", tmp_path / "a.csv", "--by", "mei")
    assert news() == ([("Pixar", "+", "mei")], {})


def test_a_released_row_is_its_uploaders(news):
    load(StudioResource, "name,city", "Pixar,Oslo", "Pixar,Rome", by="mei")
    review.answer(Question.objects.get().pk, "take", takes={"city": "2"}, by="ola")
    assert news() == ([("Pixar", "+", "mei")], {})


def test_a_merge_and_its_unmerge(news):
    one, other = Studio.objects.create(name="Pixar"), Studio.objects.create(name="Pixr", city="Oslo")
    Film.objects.create(name="Up", studio=other)
    news()
    merge = merging.merge(Studio, one, [other], takes={"name": one.pk}, by="mei")
    ids = [str(other.pk), str(one.pk)]
    assert news() == (
        [("Pixar", "~", "mei"), ("Pixr", "-", "mei"), ("Up", "~", "mei")],
        {"Pixar": {"city": ["", "Oslo"]}, "Up": {"studio": ids}},
    )
    assert stored(Film.history.model, "history_type", "studio") == [("+", other.pk), ("~", one.pk)]
    merging.unmerge(merge, by="ola")
    assert news() == (
        [("Pixar", "~", "ola"), ("Pixr", "+", "ola"), ("Up", "~", "ola")],
        {"Pixar": {"city": ["Oslo", ""]}, "Up": {"studio": ids[::-1]}},
    )
    assert Film.history.first().history_change_reason == f"unmerge {merge.pk}"


@pytest.fixture
def cast_news():
    """A function that gives each film's cast by its latest history, and the log's changes since last time."""

    def read():
        casts = {
            film.name: sorted(film.history.first().cast.values_list("actor_id", flat=True))
            for film in Film.objects.all()
        }
        changes = ((e.object_repr, e.changes.get("cast")) for e in LogEntry.objects.filter(action=1))
        logged = sorted((name, one["operation"], *one["objects"]) for name, one in changes if one)
        LogEntry.objects.all().delete()
        return casts, logged

    return read


def test_an_undo_of_a_many_to_many_change(cast_news):
    load(FilmResource, "name,cast", "Up,Ed")
    run = load(FilmResource, "name,cast", "Up,Jo")
    ed, jo = Actor.objects.order_by("name")
    cast_news()
    undo_import(run)
    assert cast_news() == ({"Up": [ed.pk]}, [("Up", "delete", f"actor {jo.pk}")])


def test_merges_at_either_end_of_a_many_to_many_field(cast_news):
    load(FilmResource, "name,cast", 'Up,"Ed,Eddie"', "Cars,Eddie")
    (ed, eddie), (cars, up) = Actor.objects.order_by("name"), Film.objects.order_by("name")
    before, _ = cast_news()
    merge, gone = merging.merge(Actor, ed, [eddie], takes={"name": ed.pk}), f"actor {eddie.pk}"
    assert cast_news() == (
        {"Up": [ed.pk], "Cars": [ed.pk]},
        [("Cars", "add", "Ed"), ("Cars", "delete", gone), ("Up", "delete", gone)],
    )
    assert cars.history.first().history_change_reason == f"merge {merge.pk}"
    merging.unmerge(merge)
    assert cast_news() == (
        before,
        [("Cars", "add", "Eddie"), ("Cars", "delete", "Ed"), ("Up", "add", "Eddie")],
    )
    merging.merge(Film, cars, [up], takes={"name": cars.pk})
    assert cast_news() == ({"Cars": before["Up"]}, [("Cars", "add", "Ed")])
