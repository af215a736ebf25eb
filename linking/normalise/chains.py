"""Normalisers applied one after another, and the built-in ones by name, as a command line gives them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from linking.errors import Refused
from linking.messages import msg
from linking.normalise import steps, web
from linking.normalise.phones import phone, phone_in
from linking.normalise.steps import Normaliser


@dataclass(frozen=True, slots=True)
class Chain:
    """A normaliser made of ``steps``. The first step that gives no key ends it."""

    steps: tuple[Normaliser, ...]
    version: int | str | None = None

    def __call__(self, value: str) -> str | None:
        for step in self.steps:
            key = step(value)
            if not key:
                return None
            value = key
        return value or None


def chain(*normalisers: Normaliser, version: int | str | None = None) -> Chain:
    """Apply the normalisers in the order given: ``chain(text, accents)("Café")`` is ``"cafe"``.

    With ``version``, stored keys are rebuilt when that changes, and not when your functions' files do.
    """
    parts = (one.steps if isinstance(one, Chain) and not one.version else [one] for one in normalisers)
    return Chain(tuple(step for steps in parts for step in steps), version)


NAMES: Mapping[str, Normaliser] = {
    "text": steps.text,
    "exact": steps.exact,
    "none": steps.exact,
    "unicode": steps.unicode,
    "trim": steps.trim,
    "collapse": steps.collapse,
    "casefold": steps.casefold,
    "numeric": steps.numeric,
    "nullish": steps.nullish,
    "punctuation": steps.punctuation,
    "organisation": steps.organisation,
    "accents": steps.accents,
    "email": steps.email,
    "domain": web.domain,
    "email_domain": web.email_domain,
    "url": web.url,
    "phone": phone,
}


def named(names: str | Iterable[str], phone_region: str | None = None) -> Normaliser:
    """The normaliser for ``"trim,casefold"`` or ``["trim", "casefold"]``; a chain if there are several."""
    known = {**NAMES, "phone": phone_in(phone_region)}
    wanted = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    for name in wanted:
        if name not in known:
            raise Refused(
                msg(
                    "There is no normaliser %(name)s. Choose from: %(names)s.",
                    name=repr(name),
                    names=", ".join(NAMES),
                )
            )
    return known[wanted[0]] if len(wanted) == 1 else chain(*(known[name] for name in wanted))
