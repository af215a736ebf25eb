"""The normaliser of phone numbers."""

from dataclasses import dataclass

from linking.errors import Refused
from linking.messages import msg
from linking.normalise import configuration
from linking.normalise.steps import Normaliser


def phone(value: str) -> str | None:
    """The international form with its extension, or the bare digits of what is no valid number."""
    return _phone(value, configuration.current.phone_region)


def phone_in(region: str | None) -> Normaliser:
    """``phone`` for a region: ``phone_in("MY")("012-345 6789")`` is ``"+60123456789"``.

    With no region, it is the configured one.
    """
    return PhoneIn(_known(region.strip().upper())) if region else phone


@dataclass(frozen=True, slots=True)
class PhoneIn:
    region: str

    def __call__(self, value: str) -> str | None:
        return _phone(value, self.region)


def _phone(value: str, region: str | None) -> str | None:
    import phonenumbers

    try:
        number = phonenumbers.parse(value, region and _known(region))
    except phonenumbers.NumberParseException:
        number = None
    if number is None or not phonenumbers.is_valid_number(number):
        return phonenumbers.normalize_digits_only(value) or None
    international = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    return f"{international}x{number.extension}" if number.extension else international


def _known(region: str) -> str:
    import phonenumbers

    if region not in phonenumbers.SUPPORTED_REGIONS:
        raise Refused(
            msg(
                "%(region)s is no phone region. Give a two-letter country code, such as US or MY.",
                region=repr(region),
            )
        )
    return region
