"""The keys that one import or look-up matches by, within one scope.

A *reference* is a tuple with a text, or None, for each key. A *topic* is a question or an answer.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Any

from django.db import router
from django.db.models import ForeignKey, Q

from linking import db
from linking.entities import Entity
from linking.errors import Refused
from linking.keys import EXACT, FEED, Key
from linking.messages import msg
from linking.models import DigestKey, FirstNames
from linking.models.questions import Topic
from linking.rules.matching import Reference, strongest
from linking.sealing import reaches_secrets, unseal
from linking.values import load_values


def digest(text: str) -> str:
    """128 bits as hex, which PostgreSQL takes for a UUID."""
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


_digest_keys: dict[tuple[str | None, str], bytes] = {}  # by schema and entity. Once made, one never changes.


def digest_key(entity: Entity) -> bytes:
    """What ``migrate`` has made for a model that reaches secrets. Empty for any other."""
    if not reaches_secrets(entity.model):
        return b""
    if not _digest_keys.get(place := (db.schema(), entity.label)):
        stored = db.rows_of(DigestKey).filter(entity=entity.label).values_list("key", flat=True).first()
        _digest_keys[place] = bytes.fromhex(unseal(stored or ""))
    return _digest_keys[place]


def keyed(plain: str, key: bytes) -> str:
    """A digest of a digest, so that those that were stored before there was a key can get it too."""
    return blake2b(plain.encode(), digest_size=16, key=key).hexdigest() if key else plain


def digester(entity: Entity) -> Callable[[str], str]:
    """``digest`` for what is stored about the entity's values."""
    key = digest_key(entity)
    return (lambda text: keyed(digest(text), key)) if key else digest


class KeySet:
    """An entity's keys, with any that the job adds, such as the primary key."""

    def __init__(self, entity: Entity, scope: str = "", extra: Sequence[Key] = ()) -> None:
        self.entity = entity
        self.scope = scope
        self.keys = [*extra, *entity.keys]
        self.by_name = {key.name: key for key in self.keys}
        parts = dict.fromkeys(field for key in self.keys for field in key.fields)
        self.fields = [field for field in parts if not field.startswith(FEED)]
        self._scoped = [f"{len(scope)}:{scope}/{entity.label}.{key.name}:" for key in self.keys]
        # No trigger tells a child that its parent has moved, so the index leaves such a scope to the look-up.
        self._prefixes = [
            f"0:/{entity.label}.{key.name}:" if scope and key.indexed and entity.parent else prefix
            for key, prefix in zip(self.keys, self._scoped, strict=True)
        ]

    @cached_property
    def digest_of(self) -> Callable[[str], str]:
        return digester(self.entity)

    @cached_property
    def first_names(self) -> FirstNames:
        return FirstNames.of_entities([self.entity.label])[self.entity.label]

    @cached_property
    def lasting_names(self) -> list[str]:
        """The keys' names as digests have them. That of an exact key is made of its fields' names."""
        first = self.first_names.first
        return [
            EXACT + "+".join(map(first, key.fields)) if key.name.startswith(EXACT) else key.name
            for key in self.keys
        ]

    @classmethod
    def of(cls, entity: Entity, topic: Topic) -> "KeySet":
        """The keys that a question was asked by."""
        exact = [Key.exact(*name[1:].split("+")) for name in topic.keys if name.startswith(EXACT)]
        ids = [Key.of_feed(name[1:]) for name in topic.keys if name.startswith(FEED)]
        return cls(entity, topic.scope, [*ids, *exact])

    def recall(self, topic: Topic) -> Reference:
        """The reference for a question's or an answer's stored values, under today's normalisers."""
        renamed = any(name not in self.by_name for name in topic.keys if not name.startswith((EXACT, FEED)))
        return self.remembered(topic.values, None if renamed else topic.keys)

    def remembered(self, data: Mapping[str, Any], only: Collection[str] | None = None) -> Reference:
        """The reference for values stored as JSON. Those that their field no longer accepts are left out."""
        ids = {name: value for name, value in data.items() if name.startswith(FEED)}
        return self.reference(ids | load_values(self.entity.model, data), only)

    def reference(self, values: Mapping[str, Any], only: Collection[str] | None = None) -> Reference:
        """The key texts for these field values. ``only`` names the keys to use, if not all."""
        return tuple([key.value(values) if only is None or key.name in only else None for key in self.keys])

    def names(self, reference: Reference) -> list[str]:
        """The names of the keys that have a value in the reference."""
        return [key.name for key, value in zip(self.keys, reference, strict=True) if value is not None]

    def digest(self, key: int, value: str) -> str:
        """Of the value's name without ambiguity: its scope, then ``crm.company.name:acme corp``."""
        return self.digest_of(self._prefixes[key] + value)

    def digests(self, pairs: Iterable[tuple[int, str]]) -> list[str]:
        """``digest`` for many pairs of key and value."""
        of = self.digest_of
        return [of(self._prefixes[key] + value) for key, value in pairs]

    def anchor(self, reference: Reference) -> str:
        """The digest of the strongest value, by which questions, answers and held rows are found."""
        key, value = strongest(reference)
        return self.digest_of(self._scoped[key] + value)

    @property
    def common_anchor(self) -> str:
        """The anchor of rows with no key value, which are told apart by their content alone."""
        return digest(f"{self.scope}/{self.first_names.label}")

    def fingerprint(self, content: str, occurrence: int = 0) -> str:
        """The digest by which a row's binding is found. ``occurrence`` numbers equal keyless rows from 1."""
        return self.digest_of(f"{self.scope}/{self.first_names.label}#{content}:{occurrence}")

    def check_scope(self) -> None:
        """Refuse a tenant that does not exist, which would otherwise show only at the first commit."""
        if self.entity.scope and isinstance(field := self.entity.scope_field, ForeignKey):
            tenants = field.related_model._base_manager.db_manager(router.db_for_write(field.related_model))
            if not tenants.filter(**{field.target_field.name: self.scope}).exists():
                raise Refused(
                    msg(
                        "There is no %(noun)s '%(scope)s' to import for.",
                        noun=tenants.model._meta.verbose_name,
                        scope=self.scope,
                    )
                )

    def scope_values(self) -> dict[str, Any]:
        """What a new record must store to be in this scope. A child is in it by its parent."""
        name = self.entity.own_scope
        return {name: self.entity.scope_field.to_python(self.scope)} if name else {}

    @cached_property
    def in_scope(self) -> Q:
        """Filters the records. Format 1 filed the questions about children under no scope."""
        return self.entity.in_scope(self.scope) if self.scope else Q()
