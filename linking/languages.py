"""Messages in Django's languages: the reader's, the site's, and the English that programs get."""

from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import translation
from django.utils.formats import number_format
from django.utils.functional import Promise

from linking import messages
from linking.messages import Message


class ActiveLanguage(messages.Language):
    def translate(self, text: str) -> str:
        return translation.gettext(text) if "\r" not in text else text  # gettext rewrites line ends

    def choose(self, singular: str, plural: str, count: int) -> str:
        return translation.ngettext(singular, plural, count)

    def grouped(self, number: int) -> str:
        return number_format(number, force_grouping=True) if abs(number) >= 1000 else str(number)

    def source(self, value: Any) -> str | None:
        return in_english(value) if isinstance(value, Message | Promise) else None


def in_english(data: Any) -> Any:
    """Text, or JSON with text in it, as it is under every language."""
    with translation.override("en"):
        return _worded_again(data)


def in_site_language(data: Any) -> Any:
    """Like ``in_english``, for what must not depend on who happens to ask."""
    with translation.override(settings.LANGUAGE_CODE):
        return _worded_again(data)


def _worded_again(data: Any) -> Any:
    if isinstance(data, Message):
        return Message(data.code, _worded_again(data.params), data.plural)
    if isinstance(data, dict):
        return {name: _worded_again(value) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_worded_again, data))
    return str(data) if isinstance(data, Promise) else data


def validation_message(errors: list[ValidationError]) -> Message:
    """What validators have said, in a form that can be translated again later."""
    return messages.joined(" ", map(_message, errors)) if len(errors) != 1 else _message(errors[0])


def _message(error: ValidationError) -> Message:
    text, given = error.message, error.params or {}
    if not (isinstance(text, Promise) and isinstance(given, dict)):
        return messages.verbatim(text if isinstance(text, Message) else " ".join(error.messages))
    forms = getattr(text, "_kw", {})  # those of ngettext_lazy, which Django offers no other way
    code, plural = forms.get("singular") or in_english(text), forms.get("plural", "")
    params = {name: value for name, value in given.items() if f"%({name})" in code + plural}
    if plural:
        params["count"] = next((value for value in given.values() if type(value) is int), 0)  # the limit
    return Message(code, params, plural)
