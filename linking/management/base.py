"""What all commands share: ``--json``, exit statuses and one-line errors."""

import json
import sys
from dataclasses import dataclass
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import Error

from linking.causes import cause_of
from linking.errors import Misused, Refused

DONE = 0
FAILED = 1
WRONG_USAGE = 2
LEFT_FOR_A_PERSON = 3


@dataclass(frozen=True)
class Reply:
    """A command's result, for a program and for a person."""

    data: Any
    text: str
    status: int = DONE


class Command(BaseCommand):
    """A subclass adds its arguments after ``super().add_arguments()`` and implements ``reply``."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print the result as one JSON value.")

    def reply(self, **options: Any) -> Reply:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            reply = self.reply(**options)
        except Misused as error:
            raise failure(str(error), WRONG_USAGE) from error
        except (Refused, Error, KeyboardInterrupt) as error:
            raise failure(cause_of(error)) from error
        if options["json"]:
            self.stdout.write(json.dumps(reply.data, cls=DjangoJSONEncoder))
        else:
            encoding = getattr(self.stdout, "encoding", None) or "utf-8"
            self.stdout.write(printable(reply.text).encode(encoding, "backslashreplace").decode(encoding))
        if reply.status:
            sys.exit(reply.status)


def failure(message: str, status: int = FAILED) -> CommandError:
    """One line: even a file's name may hold a line break."""
    return CommandError(printable(message).replace("\n", "\\n"), returncode=status)


def printable(text: str) -> str:
    """Escape control characters, so that a file's text cannot drive the terminal."""
    controls = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}
    return text.translate(controls)
