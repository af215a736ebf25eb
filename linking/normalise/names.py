"""The built-in normalisers by name, as a command line gives them."""

from collections.abc import Iterable, Mapping

from linking.errors import Refused
from linking.normalise import steps, web
from linking.normalise.chains import Normaliser, chain
from linking.normalise.phones import phone, phone_in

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
            raise Refused(f"There is no normaliser {name!r}. Choose from: {', '.join(NAMES)}.")
    return known[wanted[0]] if len(wanted) == 1 else chain(*(known[name] for name in wanted))
