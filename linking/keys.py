"""Keys: how a record's field values become the text that identifies it."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from linking import normalise
from linking.normalise import Normaliser

Parts = dict[str, Normaliser]

EXACT = "="  # starts the name of a key that no entity declares


class Key:
    """One way to recognise a record. It exists only where every part has a value.

    A part is a field with its normaliser; a bare field name uses ``normalise.text``::

        Key("sku", "name")
        Key(website=normalise.domain, priority=80).otherwise(email=normalise.email_domain)
        Key("name", priority=10, weak=True)  # a row that it matched asks before overwriting
    """

    name = ""
    indexed = True  # False: looked up in the model's own table, by exact value

    def __init__(self, *fields: str, priority: int = 50, weak: bool = False, **parts: Normaliser) -> None:
        self.priority = priority
        self.weak = weak
        self.parts = _parts(fields, parts)
        self.alternatives = [self.parts]

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<Key {self.name}: {', '.join(self.fields)}>"

    @classmethod
    def exact(cls, *fields: str) -> "Key":
        """A key that needs no index, such as the primary key."""
        key = cls(priority=100)
        key.parts.update(dict.fromkeys(fields, normalise.exact))
        key.name, key.indexed = EXACT + "+".join(fields), False
        return key

    def otherwise(self, *fields: str, **parts: Normaliser) -> "Key":
        """Take the key's value from these fields where the earlier ones give none."""
        key = copy.copy(self)
        key.alternatives = [*self.alternatives, _parts(fields, parts)]
        return key

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(field for parts in self.alternatives for field in parts))

    def value(self, values: Mapping[str, Any]) -> str | None:
        for parts in self.alternatives:
            texts = []
            for field, normaliser in parts.items():
                value = values.get(field)
                if value is None:
                    break
                text = value if isinstance(value, str) else as_text(value)
                if not text or text.isspace() or not (key := normaliser(text)):
                    break
                texts.append(key)
            else:
                # JSON keeps the boundaries between parts, whatever they contain.
                return texts[0] if len(texts) == 1 else json.dumps(texts)
        return None

    def column(self, columns: Mapping[str, Sequence[Any]], count: int) -> list[str | None]:
        """``value`` for many records at once, whose values come field by field."""
        given = {field: columns[field] for field in self.fields if field in columns}
        if not given:
            return [None] * count
        if len(self.fields) == len(self.alternatives) == 1:
            [texts], [normaliser] = given.values(), self.parts.values()
            if set(map(type, texts)) <= {str, type(None)}:
                return [(normaliser(t) or None) if t and not t.isspace() else None for t in texts]
        return [self.value(dict(zip(given, row, strict=True))) for row in zip(*given.values(), strict=True)]

    def giving(self, values: Mapping[str, Any]) -> Iterable[str]:
        """The fields that the key's value comes from, given that it has one."""
        possible = [parts for parts in self.alternatives if values.keys() >= parts.keys()]
        for parts in possible[:-1]:
            if self.value({field: values[field] for field in parts}) is not None:
                return parts
        return possible[-1]

    def split(self, value: str) -> list[str]:
        """The texts of a value's parts."""
        return [value] if len(self.parts) == 1 else json.loads(value)

    def signature(self) -> list[Any]:
        """Changes whenever the values that this key gives may have."""
        return [
            [(field, normalise.signature(n)) for field, n in parts.items()] for parts in self.alternatives
        ]


def _parts(fields: tuple[str, ...], parts: Parts) -> Parts:
    return {**dict.fromkeys(fields, normalise.text), **parts}


def as_text(value: Any) -> str:
    """One text for equal values, whether they come from a file or from the database."""
    if isinstance(value, Decimal):
        return normalise.numeric(f"{value:f}") or ""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    if isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True, default=str)
    return str(value)
