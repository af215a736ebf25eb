"""Normalisers turn a value into key text, or into ``None``, which is no key.

>>> text(" ACME  corp")
'acme corp'
>>> chain(text, punctuation)("Acme Corp.")
'acme corp'
"""

from linking.normalise.chains import Chain, Normaliser, chain
from linking.normalise.configuration import configure
from linking.normalise.names import NAMES, named
from linking.normalise.phones import phone, phone_in
from linking.normalise.signatures import signature
from linking.normalise.steps import (
    accents,
    casefold,
    collapse,
    email,
    exact,
    nullish,
    numeric,
    punctuation,
    text,
    trim,
    unicode,
)
from linking.normalise.web import domain, email_domain, url

__all__ = [
    "NAMES",
    "Chain",
    "Normaliser",
    "accents",
    "casefold",
    "chain",
    "collapse",
    "configure",
    "domain",
    "email",
    "email_domain",
    "exact",
    "named",
    "nullish",
    "numeric",
    "phone",
    "phone_in",
    "punctuation",
    "signature",
    "text",
    "trim",
    "unicode",
    "url",
]
