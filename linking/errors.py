"""The errors that callers are meant to catch."""


class Refused(Exception):
    """The work cannot be done as asked. The message is one line, for a person to read."""


class Busy(Refused):
    """Another writer held the lock for longer than this one may wait."""
