"""May this value replace that one? Every write of an import or a resolver is decided here."""

from enum import IntEnum
from typing import NamedTuple


class Ruling(IntEnum):
    """What becomes of an offered value. Where several rows offer it, the lowest ruling counts."""

    WRITE = 0
    ASK = 1  # the row may be another record's
    SET_SINCE = 2  # a later row or an edit has set the field while the row was held
    PASSED_OVER = 3  # a person has chosen another value, or the record has been renamed since
    OUTRANKED = 4  # a feed of higher rank gives the field
    NO_NEWS = 5  # the feed has said so before
    ONLY_FILLS = 6  # the row or link may only fill blanks
    LOOPS = 7  # since a merge, this parent would make the record its own ancestor
    LEFT = 8  # the same input has come before, and has left this cell unwritten


class Offer(NamedTuple):
    """What is known of a value that differs from the stored one."""

    replaces: bool  # the stored value is not blank
    only_fills: bool = False
    is_certain: bool = True  # the row is known to be this record, and not a namesake
    is_set_since: bool = False
    is_passed_over: bool = False
    is_outranked: bool = False
    is_news: bool = True
    loops: bool = False
    was_left: bool = False


def decide(offer: Offer) -> Ruling:
    """``decide(Offer(replaces=True, is_certain=False))`` is ``Ruling.ASK``."""
    if offer.replaces and offer.only_fills:
        return Ruling.ONLY_FILLS
    if offer.was_left and not offer.is_passed_over:
        return Ruling.LEFT
    if not offer.is_news:
        return Ruling.NO_NEWS
    if offer.is_outranked:
        return Ruling.OUTRANKED
    if offer.is_passed_over:
        return Ruling.PASSED_OVER
    if offer.loops:
        return Ruling.LOOPS
    if offer.is_set_since:
        return Ruling.SET_SINCE
    if offer.replaces and not offer.is_certain:
        return Ruling.ASK
    return Ruling.WRITE
