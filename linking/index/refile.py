"""Making the digests of aliases, questions and answers again, after a key definition has changed."""

from django.dispatch import Signal

from linking import db
from linking.entities import Entity
from linking.keyset import KeySet
from linking.models import Alias, Answer, Question
from linking.values import load_values

refiled = Signal()
"""Sent with ``entity``, for others who file things under key digests."""


def refile(entity: Entity) -> None:
    _refile_aliases(entity)
    for model in (Question, Answer):
        topics = list(db.rows_of(model).filter(entity=entity.label))
        for topic in topics:
            keys = KeySet.of(entity, topic)
            if any(reference := keys.recall(topic)):
                topic.anchor = keys.anchor(reference)
        db.rows_of(model).bulk_update(topics, ["anchor"], batch_size=1000)
    refiled.send(sender=type(entity), entity=entity)


def _refile_aliases(entity: Entity) -> None:
    aliases = list(db.rows_of(Alias).filter(entity=entity.label).exclude(kind=Alias.Kind.FINGERPRINT))
    for alias in aliases:
        keys = KeySet(entity, alias.scope)
        reference = keys.reference(load_values(entity.model, alias.values))
        given = [
            (key.name, keys.digest(n, value)) for n, key in enumerate(keys.keys) if (value := reference[n])
        ]
        # The key may have been renamed, and then the alias's fields say which one it is now.
        if fitting := [pair for pair in given if pair[0] == alias.key] or given:
            alias.key, alias.digest = fitting[0]
    db.rows_of(Alias).bulk_update(aliases, ["key", "digest"], batch_size=1000)
