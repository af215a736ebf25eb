"""Making stored digests again, after a key, a model's name or the need to key them has changed."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec

from django.utils.crypto import salted_hmac

from linking import db
from linking.entities import Entity, entity_or_plain, installed_models
from linking.errors import Refused
from linking.keys import Key
from linking.keyset import KeySet, digest, keyed
from linking.models import Alias, Answer, Binding, DigestKey, FeedState, PassedOver, Question
from linking.models.questions import Topic
from linking.sealing import PREFIX, reaches_secrets, seal, unseal
from linking.values import concrete


def refile(entity: Entity) -> None:
    db.rows_of(Alias).bulk_update(_moved_aliases(entity), ["key", "digest"], batch_size=1000)
    for model in (Question, Answer):
        db.rows_of(model).bulk_update(_moved_topics(entity, model), ["anchor"], batch_size=1000)


def after_migrations() -> None:
    """See to the digests that no index leads to: those of secrets, and of feeds' ids."""
    models = installed_models()
    for model in {concrete(model) for model in models.values()} if find_spec("cryptography") else ():
        if reaches_secrets(model):
            _make_digest_key(model._meta.label_lower)
    for feed in db.rows_of(FeedState).filter(entity__in=models):
        with suppress(Refused):  # sealed with a lost key, as its next import will say
            _refile_feed(entity_or_plain(models[feed.entity]), feed)


def _moved_topics(entity: Entity, model: type[Topic]) -> Iterator[Topic]:
    for topic in db.rows_of(model).filter(entity=entity.label).iterator():
        keys = KeySet.of(entity, topic)
        if any(reference := keys.recall(topic)) and (anchor := keys.anchor(reference)) != topic.anchor.hex:
            topic.anchor = anchor
            yield topic


def _moved_aliases(entity: Entity) -> Iterator[Alias]:
    aliases = db.rows_of(Alias).filter(entity=entity.label)
    for alias in aliases.iterator():
        if (place := _place(entity, alias)) != (alias.key, alias.digest.hex):
            alias.key, alias.digest = place
            yield alias


def _place(entity: Entity, alias: Alias) -> tuple[str, str]:
    """The alias's key and digest today."""
    keys = KeySet(entity, alias.scope if entity.scope else "")
    values = enumerate(keys.remembered(alias.values))
    given = {keys.keys[n].name: keys.digest(n, value) for n, value in values if value}
    if alias.key in given:
        return alias.key, given[alias.key]
    # The key may have been renamed, and then the alias's fields say which one it is now. If they
    # fit none, the alias leads nowhere until they do again.
    return next(iter(given.items()), (alias.key, digest(f"unused alias {alias.pk}")))


def _refile_feed(entity: Entity, feed: FeedState) -> None:
    """An id's digest changes with the model's name. One id tells whether all have to be made again."""
    keys = KeySet(entity, feed.scope, [Key.of_feed(feed.name)])
    bound = db.rows_of(Binding).filter(entity=entity.label, feed=feed.pk)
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
