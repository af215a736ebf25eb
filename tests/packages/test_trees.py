"""Trees of django-mptt and django-treebeard stay valid."""

import pytest
from django.db import router

import linking
from importer.undo import undo_import
from linking import merging
from tests.imports import errors, load, outcomes, stored
from tests.orderapp.imports import resource as declare
from tests.packagesapp.imports import GenreResource, ShelfResource, TapeResource
from tests.packagesapp.models import Aisle, Genre, Room, Shelf

pytestmark = pytest.mark.django_db


def genres():
    """Each node's path by its numbers, which must be the one that its parents give."""
    paths, numbers = [], {}
    for node in Genre.objects.all():
        above = [one.name for one in node.get_ancestors()]
        assert above[-1:] == ([node.parent.name] if node.parent else [])
        assert (node.level, node.get_descendant_count()) == (len(above), node.get_descendants().count())
        numbers.setdefault(node.tree_id, []).extend([node.lft, node.rght])
        paths.append(">".join([*above, node.name]))
    assert all(sorted(used) == list(range(1, len(used) + 1)) for used in numbers.values())
    return sorted(paths)


def test_mptt_through_imports_and_their_undoing():
    runs, states = [], []
    for resource, *lines in [
        (TapeResource, "name,genre", "A,Rock > Punk", "B,Rock > Metal > Doom", "C,Jazz"),
        (GenreResource, "name,parent", "Oi,Punk", "Bop,Jazz", "Metal,Jazz", "Ska,Punk", "Punk,Bop"),
        (GenreResource, "name,parent,lft,rght", "Folk,Rock,7,3"),
    ]:
        states.append(genres())
        runs.append(load(resource, *lines))
        assert errors(runs[-1]) == []
    assert {"Jazz>Bop>Punk>Ska", "Jazz>Metal>Doom", "Rock>Folk"} < set(genres())
    assert outcomes(load(GenreResource, *GenreResource().export().csv.splitlines())) == {"unchanged": 9}
    for run, state in zip(reversed(runs), reversed(states), strict=True):
        assert undo_import(run).kept == []
        assert genres() == state


def test_an_undo_keeps_a_parent_that_would_close_a_circle():
    load(TapeResource, "name,genre", "A,Rock > Punk", "B,Jazz")
    run = load(GenreResource, "name,parent", "Punk,Jazz")
    rock, punk = (Genre.objects.get(name=name) for name in ("Rock", "Punk"))
    rock.parent = punk
    rock.save()
    assert [kept.reason for kept in undo_import(run).kept] == ["its old parent is below it now"]
    assert genres() == ["Jazz", "Jazz>Punk", "Jazz>Punk>Rock"]


def test_trees_are_read_where_they_are_written(monkeypatch):
    class Replica:
        def db_for_read(self, model, **hints):
            return "no such database" if model in (Genre, Shelf) else None

    with monkeypatch.context() as patch:
        patch.setattr(router, "routers", [Replica()])
        assert errors(load(TapeResource, "name,genre,shelf", "A,Rock > Punk,Top", "B,Jazz,Low")) == []
    assert genres() == ["Jazz", "Rock", "Rock>Punk"]


def test_mptt_through_a_merge_and_back():
    load(TapeResource, "name,genre", "A,Rock > Punk", "B,Rocks > Metal > Doom")
    before, (rock, rocks) = genres(), Genre.objects.filter(parent=None).order_by("name")
    merge = merging.merge(Genre, rock, [rocks], takes={"name": rock.pk})
    assert genres() == ["Rock", "Rock>Metal", "Rock>Metal>Doom", "Rock>Punk"]
    Genre.objects.create(name="Soul")
    assert merging.unmerge(merge).kept == []
    assert genres() == [*before, "Soul"]


def test_treebeard_nodes_are_created_as_roots():
    run = load(TapeResource, "name,shelf,room,aisle", "A,Top,Hall,1 > a", "B,Low,Den,1 > b")
    assert outcomes(run) == {"created": 2}
    assert outcomes(load(ShelfResource, "name,path", "Top,9", "Own,9")) == {"unchanged": 1, "created": 1}
    assert stored(Shelf, "path", "name") == [("0001", "Top"), ("0002", "Low"), ("0003", "Own")]
    assert stored(Room, "tree_id", "lft", "rgt") == [(1, 1, 2), (2, 1, 2)]
    assert stored(Aisle, "name", "sib_order") == [("1", 1), ("a", 1), ("b", 2)]

    Shelf.objects.add_child(Shelf.objects.get(name="Top"), {"name": "Box"})
    Room.objects.move(Room.objects.get(name="Den"), Room.objects.add_root({"name": "House"}), "last-child")
    assert [kept.reason for kept in undo_import(run).kept] == ["it has a parent or children in its tree"] * 2
    assert (stored(Shelf, "name"), stored(Aisle, "name")) == (["Box", "Own", "Top"], [])
    assert not any(Shelf.objects.find_problems())
    assert stored(Room, "lft", "rgt", "name") == [(1, 4, "House"), (2, 3, "Den")]


def test_treebeard_nodes_are_not_merged():
    one, other = (Shelf.objects.add_root({"name": "Top"}) for _ in range(2))
    with pytest.raises(linking.Refused, match="treebeard"):
        merging.merge(Shelf, one, [other])


def test_mptt_through_a_nodes_own_delete_and_its_undoing(monkeypatch):
    monkeypatch.setattr(Genre, "delete", lambda node: super(Genre, node).delete(), raising=False)
    load(TapeResource, "name,genre", "A,Rock > Ska")
    load(GenreResource, "name,parent", "Punk,Rock", "Oi,Punk", "Metal,Rock")
    before = genres()
    run = load(declare("Gone", Genre, "name", for_delete=lambda *_: True), "name", "Punk", "Metal", "Oi")
    assert genres() == ["Rock", "Rock>Ska"]
    undo_import(run)
    assert genres() == before
