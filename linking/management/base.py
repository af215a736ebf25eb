"""What all commands share: ``--json``, exit statuses, one-line errors and common arguments."""

import gc
import getpass
import json
import sys
from argparse import ArgumentParser
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import Error

from linking.entities import Entity, registry
from linking.errors import Misused, Refused
from linking.failures import describe_error
from linking.languages import in_english
from linking.messages import msg, verbatim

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
    """A subclass implements ``add_arguments`` and ``reply``."""

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.description = verbatim(self.help)
        add_switch(parser, "--json", msg("Print the result as one JSON value."))
        return parser

    def run_from_argv(self, argv: list[str]) -> None:
        gc.freeze()  # what Django has loaded stays to the end, so the collector need not go through it
        super().run_from_argv(argv)

    def reply(self, **options: Any) -> Reply:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            reply = self.reply(**options)
        except Misused as error:
            raise failure(str(error), WRONG_USAGE) from error
        except (Refused, Error, KeyboardInterrupt) as error:
            raise failure(describe_error(error)) from error
        if options["json"]:
            self.stdout.write(json.dumps(in_english(reply.data), cls=DjangoJSONEncoder))
        else:
            encoding = getattr(self.stdout, "encoding", None) or "utf-8"
            self.stdout.write(printable(reply.text).encode(encoding, "backslashreplace").decode(encoding))
        if reply.status:
            sys.exit(reply.status)


def failure(message: str, status: int = FAILED) -> CommandError:
    """A ``CommandError`` of one line, even if a file's name holds a line break."""
    return CommandError(printable(message).replace("\n", "\\n"), returncode=status)


def printable(text: str) -> str:
    """Escape control characters, so that a file's text cannot drive the terminal."""
    controls = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}
    return text.translate(controls)


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=msg("Such as crm.Company."))


def add_switch(parser: ArgumentParser, flag: str, text: str, default: Any = False) -> None:
    parser.add_argument(flag, action="store_true", default=default, help=text)


def add_dry_run(parser: ArgumentParser) -> None:
    add_switch(parser, "--dry-run", msg("Only say what would happen."))


def add_repeated(parser: ArgumentParser, flag: str, shape: str, text: str) -> None:
    text = msg("%(text)s May be repeated.", text=text)
    parser.add_argument(flag, action="append", default=[], metavar=shape, help=text)


def add_policies(parser: ArgumentParser) -> None:
    policies = msg("merge (default), newest:COLUMN, priority:COLUMN=a,b, first or last")
    text = msg("What settles a conflict: %(policies)s.", policies=policies)
    add_repeated(parser, "--on-duplicate", "[FIELD=]POLICY", text)
    add_repeated(parser, "--sort", "COLUMN[:desc]", msg("The order for the policies first and last."))


def add_by(parser: ArgumentParser, who: str) -> None:
    parser.add_argument("--by", metavar="NAME", help=msg("%(who)s Default: the system user.", who=who))


def author(options: Mapping[str, Any]) -> str:
    """Who runs the command, for the record: ``--by``, or else the system user."""
    try:
        return options.get("by") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


def entity_named(label: str) -> Entity:
    if label.lower() not in registry:
        known = ", ".join(sorted(entity.model._meta.label for entity in registry.values()))
        raise Refused(msg("'%(label)s' is no entity. Choose from: %(known)s.", label=label, known=known))
    return registry[label.lower()]


def pairs(words: list[str], shape: str, *, at_last: bool = False) -> dict[str, str]:
    """Read repeated ``NAME=VALUE`` options. A further "=" is the value's, or with ``at_last`` the name's."""
    for word in words:
        if "=" not in word:
            raise Misused(msg("'%(word)s' must have the form %(shape)s.", word=word, shape=shape))
    return dict(word.rsplit("=", 1) if at_last else word.split("=", 1) for word in words)
