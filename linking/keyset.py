"""The keys that one job matches by, within one scope."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

from linking.entities import Entity
from linking.keys import Key
from linking.matching import Reference, strongest


def digest(text: str) -> str:
    """128 bits as hex, which PostgreSQL takes for a UUID."""
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def primary_key(entity: Entity) -> Key:
    return Key.exact("pk", entity.model._meta.pk.name, priority=100)


class KeySet:
    """An entity's keys, with any that the job adds, such as the primary key."""

    def __init__(self, entity: Entity, scope: str = "", extra: Sequence[Key] = ()) -> None:
        self.entity = entity
        self.scope = scope
        self.keys = [*extra, *entity.keys]
        self.fields = list(dict.fromkeys(field for key in self.keys for field in key.fields))
        self._prefixes = [f"{len(scope)}:{scope}/{entity.label}.{key.name}:" for key in self.keys]

    def reference(self, values: Mapping[str, Any]) -> Reference:
        return tuple([key.value(values) for key in self.keys])

    def link_key(self, key: int, value: str) -> str:
        """Names a value without ambiguity: its scope, then ``crm.company.name:acme corp``."""
        return self._prefixes[key] + value

    def digest(self, key: int, value: str) -> str:
        return digest(self._prefixes[key] + value)

    def anchor(self, reference: Reference) -> str:
        """What questions, answers and held rows are filed under."""
        return self.digest(*strongest(reference))

    def scope_values(self) -> dict[str, Any]:
        """What a record must store to be in this scope."""
        if not self.entity.scope:
            return {}
        return {self.entity.scope: self.entity.get_field(self.entity.scope).to_python(self.scope)}
