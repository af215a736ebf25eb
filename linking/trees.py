"""Trees of django-mptt and django-treebeard, whose nodes store their place in fields of the package's."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from django.db import models

from linking import db


@cache
def place_fields(model: type[models.Model]) -> frozenset[str]:
    """The fields with a node's position. Other nodes change them, so they are not imported or merged."""
    if options := getattr(model, "_mptt_meta", None):
        return frozenset([options.left_attr, options.right_attr, options.level_attr, options.tree_id_attr])
    bases = _treebeard_bases(model)
    own = {field.name for base in bases if hasattr(base, "_meta") for field in base._meta.fields}
    return frozenset(f.name for f in model._meta.fields if bases and f.name in {*own, "sib_order"})


def _treebeard_bases(model: type[models.Model]) -> list[Any]:
    return [base for base in model.__mro__ if base.__module__.startswith("treebeard.")]


def is_positional(model: type[models.Model]) -> bool:
    """Whether the tree has no parent field, so that only treebeard can move a node."""
    return not hasattr(model, "_mptt_meta") and bool(place_fields(model) - {"sib_order"})


def is_parent(key: Any) -> bool:
    """Whether a foreign key is that of a tree, which cannot hold a loop."""
    options = getattr(key.model, "_mptt_meta", None)
    is_tree = bool(options or _treebeard_bases(key.model))
    return is_tree and key.name == getattr(options, "parent_attr", "parent")


def loops(key: Any, pks: Iterable[Any], new: Mapping[Any, Any] = {}) -> Iterator[dict[Any, Any]]:
    """The loops of a foreign key to its own model that these records are in, each as primary key to parent.

    ``new`` parents stand in for the stored ones.
    """
    starts, parents, seen = set(pks), dict(new), {None}
    above = {*starts, *parents.values()}
    while above := {pk for pk in above if pk is not None and pk not in parents}:
        stored = db.filter_in(db.rows_of(key.model), "pk", above).values_list("pk", f"{key.name}__pk")
        parents |= dict.fromkeys(above) | dict(stored)
        above = {parents[pk] for pk in above}
    for node in starts:
        path = []
        while node not in seen:
            seen.add(node)
            path.append(node)
            node = parents[node]
        if node in path and not starts.isdisjoint(loop := path[path.index(node) :]):
            yield {pk: parents[pk] for pk in loop}


def placed(model: type[models.Model], pks: Collection[Any]) -> set[Any]:
    """Those of the records that have a parent or children in a tree with no parent field."""
    nodes = db.filter_in(db.rows_of(model), "pk", pks) if is_positional(model) else ()
    return {node.pk for node in nodes if not (node.is_root() and node.is_leaf())}


def add_node(node: Any) -> bool:
    """Save a new treebeard node that has no place yet. False for anything else, which ``save()`` stores."""
    model: Any = type(node)
    names = () if hasattr(model, "_mptt_meta") else place_fields(model)
    if not names or any(getattr(node, name) for name in names):
        return False
    if not is_positional(model):
        siblings = db.rows_of(model).filter(parent=node.parent_id)
        node.sib_order = siblings.aggregate(last=models.Max("sib_order", default=0))["last"] + 1
        return False
    manager = model.objects.db_manager(db.alias())
    (manager if hasattr(manager, "add_root") else model).add_root(instance=node)  # older releases: the model
    return True


def mend(written: Iterable[Any]) -> None:
    """Renumber the mptt trees of these models, after their rows were written in SQL."""
    for model in {model._tree_manager.tree_model for model in written if hasattr(model, "_mptt_meta")}:
        model._tree_manager.db_manager(db.alias()).rebuild()
