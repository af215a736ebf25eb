import pytest

from linking.errors import Refused
from linking.normalise import configure, named, phone, phone_in


def test_a_region_makes_national_numbers_international():
    assert phone("012-345 6789") == "0123456789"
    assert phone("+60 12-345 6789") == phone_in("my")("012-345 6789") == "+60123456789"
    assert named("trim,phone", phone_region="MY")("012-345 6789") == "+60123456789"
    configure(phone_region="MY")
    assert phone("012-345 6789") == "+60123456789"


def test_countries_and_extensions_tell_numbers_apart():
    assert phone("+44 20 7946 0958") != phone("+1 207 946 0958")
    assert phone("+44 20 7946 0958 ext. 12") == "+442079460958x12"


def test_what_is_no_valid_number_gives_its_digits():
    assert phone_in("US")("12-34") == "1234"
    assert phone("none") is None


def test_an_unknown_region_is_refused():
    with pytest.raises(Refused, match="'UK' is no phone region"):
        phone_in("UK")
    configure(phone_region="UK")
    with pytest.raises(Refused, match="'UK' is no phone region"):
        phone("020 7946 0958")
