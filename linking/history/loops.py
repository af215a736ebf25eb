"""The loops that restored links to a model's own kind close with later ones.

They are listed and not avoided, since a loop may be meant, as that of two partners is.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from django.db.models import Model

from linking import trees
from linking.history.journal import pk_reader
from linking.history.reasons import LOOP, Kept
from linking.relations import kindred, links_to
from linking.values import concrete

Links = dict[Any, set[Any]]
"""By foreign key to its own model, the primary keys of some records."""


def own_links(records: Iterable[tuple[type[Model], Mapping[str, Collection[str]]]]) -> Links:
    """The links among these fields, which go by model and record. A record with none stands for all."""
    found: Links = defaultdict(set)
    for model, fields in records:
        keys: Any = (one for one in model._meta.concrete_fields if not one.primary_key)
        for key in (one for one in keys if links_to(one.model, [one])):
            if concrete(key.related_model) in kindred(model):  # a child may have ids of its own
                ids = (record for record, names in fields.items() if not names or key.name in names)
                found[key].update(map(pk_reader(model), ids))
    return found


def looping(links: Links) -> set[tuple[Any, Any]]:
    """The foreign key and primary key of every link of the loops that these are in."""
    return {(key, pk) for key, pks in links.items() for loop in trees.loops(key, pks) for pk in loop}


def closed(links: Links, is_new: Callable[[Any, dict[Any, Any]], bool]) -> Iterator[Kept]:
    """The links of each loop that ``links`` are in, if it ``is_new(key, parents by primary key)``."""
    for key, pks in links.items():
        for loop in trees.loops(key, pks):
            if is_new(key, loop):
                yield from (Kept(key.model._meta.label, str(pk), key.name, LOOP()) for pk in loop)
