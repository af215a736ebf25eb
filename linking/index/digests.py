"""Keeps up the digests that no index leads to: those of secrets, and of feeds' ids."""

from contextlib import suppress
from importlib.util import find_spec

from django.utils.crypto import salted_hmac

from linking import db
from linking.entities import Entity, entity_or_plain, installed_models
from linking.errors import Refused
from linking.keys import Key
from linking.keyset import KeySet, keyed
from linking.models import (
    Binding,
    DigestKey,
    FeedState,
    PassedOver,
)
from linking.sealing import PREFIX, reaches_secrets, seal, unseal
from linking.values import concrete


def update_digests() -> None:
    """After ``migrate``. The caller holds the lock."""
    models = installed_models()
    if find_spec("cryptography"):
        for model in {concrete(model) for model in models.values()}:
            if reaches_secrets(model):
                _make_digest_key(model._meta.label_lower)
    for feed in db.rows_of(FeedState).filter(entity__in=models):
        with suppress(Refused):  # sealed with a lost key, as its next import will say
            _refile_feed(entity_or_plain(models[feed.entity]), feed)


def _refile_feed(entity: Entity, feed: FeedState) -> None:
    """An id's digest changes with the model's name. One id tells whether all have to be made again."""
    keys = KeySet(entity, feed.scope, [Key.of_feed(feed.name)])
    bound = db.rows_of(Binding).filter(entity=entity.label, feed=feed.pk, kind=Binding.Kind.FEED)
    ids = bound.values_list("pk", "name", "said", "digest").order_by("entity", "record")

    def digest_now(name: str, said: str) -> str:
        return keys.digest(0, unseal(name) if said.startswith(PREFIX) else name)

    if any(digest_now(name, said) != old.hex for _, name, said, old in ids[:1]):
        moved = (Binding(pk=pk, digest=digest_now(name, said)) for pk, name, said, _ in ids)
        bound.bulk_update(moved, ["digest"], batch_size=1000)


def _make_digest_key(label: str) -> None:
    """Or seal the one that there is with today's ``SECRET_KEY``."""
    # Not random, so that a running process still has the right one after a flush.
    key = salted_hmac("linking.digests", label, algorithm="sha256").digest()
    stored, is_new = db.rows_of(DigestKey).get_or_create(entity=label, defaults={"key": seal(key.hex())})
    with suppress(Refused):  # an import will say so
        stored.key = seal(unseal(stored.key))
        stored.save(using=db.alias())
    if is_new:
        _key_digests(label, key)


def _key_digests(label: str, key: bytes) -> None:
    """Those that cannot be made again from their values, as the index's and the aliases' are."""
    bound, passed = (db.rows_of(model).filter(entity=label) for model in (Binding, PassedOver))
    digests = ((pk, keyed(old.hex, key)) for pk, old in bound.values_list("pk", "digest"))
    bound.bulk_update((Binding(pk=pk, digest=new) for pk, new in digests), ["digest", "cells"], 1000)
    marks = ((pk, old) for pk, old in passed.values_list("pk", "value") if old and isinstance(old, str))
    passed.bulk_update((PassedOver(pk=pk, value=keyed(old, key)) for pk, old in marks), ["value"], 1000)
