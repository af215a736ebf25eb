"""Values that the site's own code has stored as something else than it was given.

A rerun must neither make a second record of such a key, nor save a record again for such a value.
"""

import json
from typing import Any

from django.utils.crypto import salted_hmac

from linking.keys import as_text
from linking.resolving.claims import Level
from linking.values import Values

FIELD = "@rewritten"  # in ``PassedOver``


def is_respelt(given: Any, stored: Any) -> bool:
    """Whether a stored key is the given one but for case, signs and a prefix, as ``T-A1`` is ``a 1``.

    Any other may be a placeholder such as ``NEW``, ``?`` or ``0``, which the next file gives to another.
    """
    before, after = ("".join(filter(str.isalnum, as_text(value).casefold())) for value in (given, stored))
    return bool(before.strip("0")) and after.endswith(before)


def mark(level: Level, name: str, given: Any, stored: Any) -> str:
    """Says that a field's given value has become the stored one. It is keyed: that may be a password."""
    return _keyed([level.keyset.first_names.first(name), as_text(given), as_text(stored)])


def state(level: Level, record: Values) -> str:
    """Follows a ``mark``. What the site's code makes of a value may depend on any other field."""
    fields = (f for f in level.entity.model._meta.concrete_fields if not f.generated)
    return _keyed([as_text(record.get(f.name)) for f in fields if not getattr(f, "auto_now", False)])


def _keyed(texts: list[str]) -> str:
    return salted_hmac("linking.rewriting", json.dumps(texts), algorithm="sha256").hexdigest()[:32]
