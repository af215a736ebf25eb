"""Making the digests of aliases, questions and answers again, after a key definition has changed."""

from collections.abc import Iterator

from linking import db
from linking.entities import Entity
from linking.keyset import KeySet, digest
from linking.models import Alias, Answer, Question
from linking.models.questions import Topic


def refile(entity: Entity) -> None:
    db.rows_of(Alias).bulk_update(_moved_aliases(entity), ["key", "digest"], batch_size=1000)
    for model in (Question, Answer):
        db.rows_of(model).bulk_update(_moved_topics(entity, model), ["anchor"], batch_size=1000)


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
