"""The keys that one job matches by, within one scope."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import ForeignKey

from linking.entities import Entity
from linking.errors import Refused
from linking.keys import EXACT, FEED, Key
from linking.models.questions import Topic
from linking.rules.matching import Reference, strongest
from linking.values import load_values


def digest(text: str) -> str:
    """128 bits as hex, which PostgreSQL takes for a UUID."""
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


class KeySet:
    """An entity's keys, with any that the job adds, such as the primary key."""

    def __init__(self, entity: Entity, scope: str = "", extra: Sequence[Key] = ()) -> None:
        self.entity = entity
        self.scope = scope
        self.keys = [*extra, *entity.keys]
        self.by_name = {key.name: key for key in self.keys}
        parts = dict.fromkeys(field for key in self.keys for field in key.fields)
        self.fields = [field for field in parts if not field.startswith(FEED)]
        self._prefixes = [f"{len(scope)}:{scope}/{entity.label}.{key.name}:" for key in self.keys]

    @classmethod
    def of(cls, entity: Entity, topic: Topic) -> "KeySet":
        """The keys that a question was asked by."""
        exact = [Key.exact(*name[1:].split("+")) for name in topic.keys if name.startswith(EXACT)]
        ids = [Key.of_feed(name[1:]) for name in topic.keys if name.startswith(FEED)]
        return cls(entity, topic.scope, [*ids, *exact])

    def recall(self, topic: Topic) -> Reference:
        """The reference of a question or an answer, under today's normalisers."""
        renamed = any(name not in self.by_name for name in topic.keys if not name.startswith((EXACT, FEED)))
        return self.remembered(topic.values, None if renamed else topic.keys)

    def remembered(self, data: Mapping[str, Any], only: Collection[str] | None = None) -> Reference:
        """The reference of values kept as JSON, less those that a retyped field cannot hold."""
        values = {name: value for name, value in data.items() if name.startswith(FEED)}
        for item in data.items():
            with suppress(ValidationError):
                values.update(load_values(self.entity.model, dict([item])))
        return self.reference(values, only)

    def reference(self, values: Mapping[str, Any], only: Collection[str] | None = None) -> Reference:
        """``only`` names the keys to use, if not all."""
        return tuple([key.value(values) if only is None or key.name in only else None for key in self.keys])

    def names(self, reference: Reference) -> list[str]:
        return [key.name for key, value in zip(self.keys, reference, strict=True) if value is not None]

    def digest(self, key: int, value: str) -> str:
        """Of the value's name without ambiguity: its scope, then ``crm.company.name:acme corp``."""
        return digest(self._prefixes[key] + value)

    def anchor(self, reference: Reference) -> str:
        """What questions, answers and held rows are filed under."""
        return self.digest(*strongest(reference))

    @property
    def common_anchor(self) -> str:
        """What is filed under this has no reference, and is told apart by its content alone."""
        return digest(f"{self.scope}/{self.entity.label}")

    def fingerprint(self, content: str, occurrence: int = 0) -> str:
        """What a row's binding is filed under. Equal rows without a key count from 1."""
        return digest(f"{self.scope}/{self.entity.label}#{content}:{occurrence}")

    def check_scope(self) -> None:
        """A tenant that does not exist would otherwise show only when the first chunk commits."""
        for name, value in self.scope_values().items():
            field = self.entity.get_field(name)
            if isinstance(field, ForeignKey):
                tenants = field.related_model._base_manager.db_manager(
                    router.db_for_write(field.related_model)
                )
                if not tenants.filter(**{field.target_field.name: value}).exists():
                    raise Refused(f"There is no {tenants.model._meta.verbose_name} '{value}' to import for.")

    def scope_values(self) -> dict[str, Any]:
        """What a record must store to be in this scope."""
        if not self.entity.scope:
            return {}
        return {self.entity.scope: self.entity.get_field(self.entity.scope).to_python(self.scope)}
