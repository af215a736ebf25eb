"""Made-up values that are the same in every run of a test. In a child process, the UUIDs are random."""

import random
from itertools import count
from uuid import UUID

_dice, _numbers = random.Random(), count(1)


def reset():
    global _numbers
    _dice.seed(0)
    _numbers = count(1)


def number():
    return next(_numbers)


def uuid4():
    return UUID(int=_dice.getrandbits(128), version=4)
