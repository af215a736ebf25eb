"""Which children of merged parents come to share a key, so that a person can merge those next."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Q

from linking import db
from linking.entities import Entity, registry
from linking.keys import Key
from linking.messages import in_quotes, msg, nmsg
from linking.values import concrete

MOST_NAMED = 10  # groups, for each key


def shared_keys(parent: Entity, pks: list[Any], gone: Collection[str]) -> Iterator[str]:
    """A note for each group. ``gone`` are the rows that the merge deletes, as in ``shop.City:12``."""
    for child in registry.values():
        meta = child.model._meta
        for key in child.keys:
            targets = ((name, child.get_field(name).related_model) for name in key.fields)
            links = [name for name, model in targets if model and issubclass(parent.model, concrete(model))]
            found = _groups(child, key, links, pks) if links else ()
            staying = ([pk for pk in group if f"{meta.label}:{pk}" not in gone] for group in found)
            groups = [group for group in staying if len(group) > 1]
            names = db.rows_of(child.model).in_bulk([pk for group in groups[:MOST_NAMED] for pk in group])
            for group in groups[:MOST_NAMED]:
                records = ", ".join(f"{in_quotes(names[pk])} ({pk})" for pk in group)
                yield msg(
                    "These %(nouns)s will share a key, so merge them next: %(records)s.",
                    nouns=meta.verbose_name_plural,
                    records=records,
                )
            if more := len(groups[MOST_NAMED:]):
                yield nmsg(
                    "So will %(count)s more of their groups.", "So will %(count)s more of their groups.", more
                )


def _groups(child: Entity, key: Key, links: list[str], pks: list[Any]) -> list[list[Any]]:
    """The records that have one value of the key once ``pks`` are one, and had several before."""
    paths = {name: f"{name}__pk" for name in links}
    rows = db.rows_of(child.model).filter(reduce(or_, (Q(**{f"{path}__in": pks}) for path in paths.values())))
    after: dict[str | None, dict[Any, str | None]] = defaultdict(dict)
    for row in rows.order_by("pk").values("pk", *key.fields, *paths.values()).iterator():
        moved = {name: pks[0] for name, path in paths.items() if row[path] in pks}
        after[key.value(row | moved)][row["pk"]] = key.value(row)
    return [list(before) for value, before in after.items() if value and len(set(before.values())) > 1]
