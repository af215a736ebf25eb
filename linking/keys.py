"""Keys: how a record's field values become the text that identifies it."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any

from linking import normalise
from linking.normalise import Normaliser
from linking.normalise.chains import Chain
from linking.normalise.phones import PhoneIn

Parts = dict[str, Normaliser]

# These start the names of the keys that no entity declares.
EXACT, FEED = "=", "@"
_PLAIN = {str, int, type(None)}  # two of these are equal only if their texts are


class Key:
    """One way to recognise a record. It exists only where every part has a value.

    A part is a field with its normaliser; a bare field name uses ``normalise.text``::

        Key("sku", "name")
        Key(website=normalise.domain, priority=80).otherwise(email=normalise.email_domain)
        Key("name", priority=10, weak=True)  # a row that it matched asks before overwriting
        Key(email=normalise.email).also(other_email=normalise.email)

    A ``shared`` key's value may belong to several records, as a group's domain does. By default
    that is so of a domain, an e-mail domain and a phone number.
    """

    name = ""
    indexed = True  # False: looked up in the model's own table, by exact value

    is_feed_id = False
    roots: frozenset[str] = frozenset()  # links to the own model, whose blank is a value too

    def __init__(
        self,
        *fields: str,
        priority: int = 50,
        weak: bool = False,
        shared: bool | None = None,
        **parts: Normaliser,
    ) -> None:
        self.priority = priority
        self.weak = weak
        self._shared = shared
        self.parts = _parts(fields, parts)
        self.alternatives = [self.parts]
        self.further: list[Parts] = []  # the alternatives that count beside the first, not in its place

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

    @classmethod
    def of_feed(cls, feed: str) -> "Key":
        """A record's id in a feed. Its one part is no field, but named like the key."""
        key = cls.exact(FEED + feed)
        key.name, key.is_feed_id = FEED + feed, True
        return key

    def with_roots(self, fields: Iterable[str]) -> "Key":
        """A copy in which a blank in ``fields``, the model's links to itself, counts as a value: a root."""
        key = copy.copy(self)
        key.roots = frozenset(fields).intersection(self.fields)
        return key if key.roots else self

    def also(self, *fields: str, **parts: Normaliser) -> "Key":
        """These fields hold another value of the same key, and either one finds the record."""
        key = self.otherwise(*fields, **parts)
        key.further = [*self.further, key.alternatives[-1]]
        return key

    def otherwise(self, *fields: str, **parts: Normaliser) -> "Key":
        """Take the key's value from these fields where the earlier ones give none."""
        key = copy.copy(self)
        key.alternatives = [*self.alternatives, _parts(fields, parts)]
        for name in ("fields", "shared"):  # they were worked out without these parts
            vars(key).pop(name, None)
        return key

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(field for parts in self.alternatives for field in parts))

    @cached_property
    def shared(self) -> bool:
        if self._shared is not None:
            return self._shared
        return any(_is_shared(normaliser) for parts in self.alternatives for normaliser in parts.values())

    @property
    def identifies(self) -> bool:
        """Whether a value should belong to one record only."""
        return not (self.weak or self.shared)

    def value(self, values: Mapping[str, Any]) -> str | None:
        """The key text for a record's field values, or None if a part is blank or gives no key."""
        for parts in self.alternatives:
            if text := self._value(parts, values):
                return text
        return None

    def spelling(self, values: Mapping[str, Any]) -> str | None:
        """The value with ``text`` in place of ``organisation``, if the key uses that.

        Stored digests of rows are made of this, so they outlast a key's change from the one to the other.
        """
        return self._value(self.spelt_parts, values) if self.spelt_parts else None

    @cached_property
    def spelt_parts(self) -> Parts:
        parts = {name: normalise.text if n is normalise.organisation else n for name, n in self.parts.items()}
        return parts if parts != self.parts else {}

    def values(self, values: Mapping[str, Any]) -> list[str]:
        """All key texts for these field values: ``value``, and one for each ``also``."""
        texts = [self.value(values), *(self._value(parts, values) for parts in self.further)]
        return [text for text in dict.fromkeys(texts) if text]

    def _value(self, parts: Parts, values: Mapping[str, Any]) -> str | None:
        texts = []
        for field, normaliser in parts.items():
            value = values.get(field)
            if value is None:
                if field not in self.roots or field not in values:
                    return None
                texts.append("")
                continue
            text = value if isinstance(value, str) else as_text(value)
            if not text or text.isspace() or not (key := normaliser(text)):
                return None
            texts.append(key)
        # JSON keeps the boundaries between parts, whatever they contain.
        return texts[0] if len(texts) == 1 else f"[{', '.join(map(_quoted, texts))}]"

    def column(self, columns: Mapping[str, Sequence[Any]], count: int) -> list[str | None]:
        """``value`` for ``count`` records at once. ``columns`` has a list of values for each field."""
        given = {field: columns[field] for field in self.fields if field in columns}
        if not given:
            return [None] * count
        types = {kind for column in given.values() for kind in set(map(type, column))}
        if len(self.fields) == len(self.alternatives) == 1 and types <= {str, type(None)} and not self.roots:
            [texts], [normaliser] = given.values(), self.parts.values()
            return [(normaliser(t) or None) if t and not t.isspace() else None for t in texts]
        if len(self.alternatives) == 1 and len(given) == len(self.parts) > 1 and types <= _PLAIN:
            parts = (self._part(field, column) for field, column in given.items())
            return [None if None in row else f"[{', '.join(row)}]" for row in zip(*parts, strict=True)]
        return [self.value(dict(zip(given, row, strict=True))) for row in zip(*given.values(), strict=True)]

    def _part(self, field: str, column: Sequence[Any]) -> Iterable[Any]:
        """Normalise and quote one column of a key of several parts. Each distinct value is done once."""
        part = {field: self.parts[field]}
        texts = {value: self._value(part, {field: value}) for value in set(column)}
        return map({value: t if t is None else _quoted(t) for value, t in texts.items()}.__getitem__, column)

    def giving(self, values: Mapping[str, Any]) -> Iterable[str]:
        """The names of the fields that give this key its text, for these field values."""
        giving = [parts for parts in self.alternatives if self._value(parts, values)]
        return [field for parts in (giving if self.further else giving[:1]) for field in parts]

    def split(self, value: str) -> list[str]:
        """Split a key text into the texts of its parts."""
        return [value] if len(self.parts) == 1 else json.loads(value)

    def signature(self) -> list[Any]:
        """JSON that changes whenever this key may give other texts, so that the index is rebuilt."""
        ways = [*self.alternatives, *self.further]
        return [[(field, normalise.signature(n)) for field, n in parts.items()] for parts in ways] + sorted(
            self.roots
        )


def _parts(fields: tuple[str, ...], parts: Parts) -> Parts:
    return {**dict.fromkeys(fields, normalise.text), **parts}


def _is_shared(normaliser: Normaliser) -> bool:
    if isinstance(normaliser, Chain):
        return any(map(_is_shared, normaliser.steps))
    shared = (normalise.domain, normalise.email_domain, normalise.phone)
    return normaliser in shared or isinstance(normaliser, PhoneIn)


def as_text(value: Any) -> str:
    """One text for equal values, whether they come from a file or from the database."""
    if isinstance(value, Decimal):
        return normalise.numeric(f"{value:f}") or ""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    if isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True, default=str)
    return str(value)
