"""Keeps the values of encrypted fields encrypted in this project's own tables too.

Whatever stores a model's values marks or seals them if the model ``has_secrets``. Reading opens them again.
"""

import base64
import json
import re
from contextlib import suppress
from functools import cache
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import connection, models
from django.utils.crypto import salted_hmac

from linking.errors import Refused
from linking.messages import msg, noop
from linking.values import AnyField, is_djangos

PREFIX = "sealed:"
TOKEN = "linking:sealed"
"""In JSON, an object with just this key stands for a sealed value."""

SAYS_SO = re.compile("crypt|fernet|pgp", re.IGNORECASE)
PROBE = "73905"


class SecretText(str):
    """A ``SealedJSONField`` stores it sealed, and reads it as this class again."""


class SecretDict(dict[str, Any]):
    """Like ``SecretText``."""


@cache
def has_secrets(model: type[models.Model]) -> bool:
    return any(map(is_encrypted, model._meta.concrete_fields))


@cache
def reaches_secrets(model: type[models.Model]) -> bool:
    """Whether a row about it can have a secret, in its own fields or in those of a link."""
    found = [model]
    for one in found:
        fields = (*one._meta.concrete_fields, *one._meta.many_to_many)
        found += {field.related_model for field in fields if field.related_model}.difference(found)
    return any(map(has_secrets, found))


def is_encrypted(field: AnyField) -> bool:
    """Whether its class or package says so, or it is a text field that does not store its text."""
    kinds = [kind for kind in type(field).__mro__ if not is_djangos(kind)][:-1]
    if any(SAYS_SO.search(f"{kind.__module__}.{kind.__name__}") for kind in kinds):
        return True
    if not (isinstance(field, models.CharField | models.TextField) and hasattr(field, "from_db_value")):
        return False
    return PROBE not in _stored_probe(field)


def _stored_probe(field: AnyField) -> str:
    try:
        return str(field.get_db_prep_save(PROBE, connection) or PROBE)
    except Exception:  # it takes no such text, so nothing is known
        return PROBE


def can_be_queried(field: AnyField) -> bool:
    """False if the same value is stored differently each time, as most ciphers have it."""
    return not is_encrypted(field) or _stored_probe(field) == _stored_probe(field)


def seal(text: str) -> str:
    return f"{PREFIX}{_cipher().encrypt(text.encode('utf-8', 'surrogatepass')).decode()}"


def unseal(text: str) -> str:
    """Text that is not sealed stays as it is."""
    if not text.startswith(PREFIX):
        return text
    from cryptography.fernet import InvalidToken

    try:
        return str(_cipher().decrypt(text.removeprefix(PREFIX)).decode("utf-8", "surrogatepass"))
    except InvalidToken as error:
        text = noop("This was encrypted with another SECRET_KEY: add it to SECRET_KEY_FALLBACKS.")
        raise Refused(msg(text)) from error


def sealed(value: Any) -> dict[str, str]:
    """What a ``SealedJSONField`` reads as this JSON value."""
    return {TOKEN: seal(json.dumps(value, default=str))}


def with_secrets_sealed(data: Any) -> Any:
    if isinstance(data, SecretText | SecretDict):
        return sealed(data)
    if isinstance(data, dict):
        return {name: with_secrets_sealed(value) for name, value in data.items()}
    return list(map(with_secrets_sealed, data)) if isinstance(data, list) else data


def _opened(data: dict[str, Any]) -> Any:
    if len(data) != 1 or not str(data.get(TOKEN)).startswith(PREFIX):
        return data
    value = json.loads(unseal(data[TOKEN]))
    if type(value) is str:
        return SecretText(value)
    return SecretDict(value) if type(value) is dict else value


def _cipher() -> Any:
    return _cipher_of(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)


@cache
def _cipher_of(*secrets: str) -> Any:
    from cryptography.fernet import Fernet, MultiFernet  # only sites with encrypted fields need it

    keys = (salted_hmac(__name__, "key", secret, algorithm="sha256").digest() for secret in secrets)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


class SealedJSONField(models.JSONField):
    """To migrations it is a plain ``JSONField``."""

    def get_prep_value(self, value: Any) -> Any:
        return super().get_prep_value(with_secrets_sealed(value))

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        if isinstance(value, str) and f'{{"{TOKEN}": ' in value:
            return json.loads(value, object_hook=_opened)
        return super().from_db_value(value, expression, connection)

    def deconstruct(self) -> Any:
        name, _, args, kwargs = super().deconstruct()
        return name, "django.db.models.JSONField", args, kwargs


class SealedTextField(models.TextField):
    """For text that never starts with ``PREFIX`` by itself. To migrations it is a plain ``TextField``."""

    def get_prep_value(self, value: Any) -> Any:
        return seal(value) if isinstance(value, SecretText) and value else super().get_prep_value(value)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return SecretText(unseal(value)) if value and value.startswith(PREFIX) else value

    def deconstruct(self) -> Any:
        name, _, args, kwargs = super().deconstruct()
        return name, "django.db.models.TextField", args, kwargs


class ContentField(SealedTextField):
    """An unkeyed digest of what a row says. It is sealed if the model in ``entity`` reaches secrets."""

    def pre_save(self, model_instance: Any, add: bool) -> Any:
        value = super().pre_save(model_instance, add)
        with suppress(LookupError):  # the model has been removed
            model: type[models.Model] = apps.get_model(model_instance.entity)
            value = SecretText(value) if reaches_secrets(model) else value
        return value
