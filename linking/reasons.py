"""Why two records may be one, or not. A reason is stored as a code, and translated when shown."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Self

from django.utils import translation
from django.utils.translation import gettext, gettext_noop, ngettext

from linking.messages import in_quotes
from linking.values import verbose_name

TEXTS = {
    "same_name": gettext_noop("same name"),
    "same_name_but_form": gettext_noop("same name apart from the legal form"),
    "similar_name": gettext_noop("similar name"),
    "initials": gettext_noop("one name is the other's initials"),
    "partly_same_name": gettext_noop("partly the same name"),
    "different_name": gettext_noop("different name"),
    "same_brand": gettext_noop("same leading word, in a table with many variants of each name"),
    "same_address": gettext_noop("same address"),
    "similar_address": gettext_noop("similar address"),
    "same_building": gettext_noop("same building, different unit"),
    "same_street": gettext_noop("same street"),
    "other_number": gettext_noop("same street, different number"),
    "different_address": gettext_noop("different address"),
    "same_place": gettext_noop("same place"),
    "similar_place": gettext_noop("similar place"),
    "different_place": gettext_noop("different place"),
    "same_phone": gettext_noop("same phone"),
    "similar_phone": gettext_noop("similar phone"),
    "different_phone": gettext_noop("different phone"),
    "same_domain": gettext_noop("same domain"),
    "same_page": gettext_noop("same web page"),
    "similar_domain": gettext_noop("similar domain"),
    "different_domain": gettext_noop("different domain"),
    "name_in_domain": gettext_noop("one's name resembles the other's domain"),
    "same_email": gettext_noop("same email"),
    "similar_email": gettext_noop("similar email"),
    "same_mailbox": gettext_noop("same email name at another domain"),
    "different_email": gettext_noop("different email"),
    "same_key": gettext_noop("same %(field)s"),
    "same_field": gettext_noop("same %(field)s"),
    "nearly_same_field": gettext_noop("nearly the same %(field)s"),
    "similar_field": gettext_noop("similar %(field)s"),
    "partly_same_field": gettext_noop("partly the same %(field)s"),
    "different_field": gettext_noop("different %(field)s"),
    "partly_different_name": gettext_noop("partly different name"),
    "same_name_but_nickname": gettext_noop("same name but for a nickname or a middle name"),
    "through_a_third": gettext_noop("both closely match a third record"),
    "fitted_both": gettext_noop("an imported %(field)s fitted both"),
    "merged_key": gettext_noop("one has the %(field)s of a record merged into the other"),
}


class Reason(str):
    """To a program it is its English text. ``in_words`` translates it, and ``parts`` is what to store.

    ``owners`` counts the locations that share an agreeing value or, if negative, the names.
    """

    parts: tuple[str, str, int]

    def __new__(cls, code: str, field: str = "", owners: int = 0) -> Self:
        with translation.override(None):
            reason = super().__new__(cls, _words(code, field, owners))
        reason.parts = (code, field, owners)
        return reason


_reason = lru_cache(4096)(Reason)


def load(stored: Iterable[Any]) -> list[Reason]:
    """The reasons with these ``parts``. Format 1 stored English texts, which stay as they are."""
    return [_reason(one) if isinstance(one, str) else _reason(*one) for one in stored]


def in_words(reasons: Iterable[Reason], model: Any = None) -> list[str]:
    """In the active language, with the ``model``'s fields named as the admin names them."""
    return [_words(*reason.parts, model) for reason in reasons]


def _words(code: str, field: str, owners: int, model: Any = None) -> str:
    label = str(verbose_name(model, field)).replace("_", " ")
    if model and code.endswith("_field"):  # its name need not be a noun: born
        label = in_quotes(label)
    reason = gettext(TEXTS[code]) % {"field": label} if code in TEXTS else code
    if owners > 0:
        text = ngettext(
            "%(reason)s, but shared by %(count)s location",
            "%(reason)s, but shared by %(count)s locations",
            owners,
        )
    elif owners < 0:
        text = ngettext(
            "%(reason)s, but shared by %(count)s name", "%(reason)s, but shared by %(count)s names", -owners
        )
    else:
        return reason
    return text % {"reason": reason, "count": abs(owners)}
