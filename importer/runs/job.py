"""What one pass over a run's rows works with."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from importer.access import Access
from importer.compat.base import BaseResource
from importer.compat.hooks import Hooks
from importer.declarations import schema_of
from importer.feeds import Feed
from importer.models import HeldRow, Run, Source
from importer.options import Options
from importer.reading import Table, header_key
from importer.registry import registered
from importer.schema import Schema
from linking import normalise
from linking.errors import Misused, Refused
from linking.keys import Key
from linking.messages import Message, msg, noop, verbatim
from linking.models import FirstNames
from linking.resolving.claims import Origin
from linking.resolving.context import Context
from linking.resolving.references import with_implied
from linking.resolving.resolver import Resolver
from linking.values import concrete


@dataclass
class Input:
    """A file's rows, and the stored description of how to read them."""

    source: Source
    table: Table
    natives: Callable[[int], Any] | None = None  # a row's Python values by number, for hooks
    held: dict[int, HeldRow] = field(default_factory=dict)  # by number, where the rows are being released


class Job:
    """A resource's levels with a run's options applied. It refuses options that do not fit."""

    def __init__(
        self, run: Run, resource: BaseResource, options: Options, schema: Schema | None = None
    ) -> None:
        self.run, self.options, self.preview = run, options, options.dry_run
        self.access, self.schema = Access.of(run), schema or schema_of(resource)
        arguments = {"dry_run": options.dry_run, "using_transactions": True, **self.access.hook_arguments()}
        self.hooks = Hooks(resource, self.schema, arguments)
        self.reports = self.hooks.reports  # in django-import-export's Result
        self.is_detailed = self.preview  # it notes each change and link, for the admin's preview
        self.inputs: dict[int, Input] = {}
        self.left_out: dict[Origin, list[Message]] = defaultdict(list)  # what rows give in vain
        self.feed = self._feed()
        self._apply_options()
        by_field = {
            self._named(name, self._fields(), noop("field")): p
            for name, p in options.policies.by_field.items()
        }
        self.resolver = Resolver(options.scope)
        self.context = Context(
            self.schema.level,
            options.scope,
            replace(options.policies, by_field=by_field),
            clears=options.blank == "clear",
            preview=self.preview,
            cause=run.cause,
            retire=with_implied(self.schema.entity, self.feed.retired_values) if self.feed else {},
            phone_region=options.phone_region,
            may=self.access.may,
            visible=lambda entity: self.hooks.visible(entity, self.access.visible(entity.model)),
            checks_required=not self.hooks.see_instances,
            site_writes=self.hooks.see_instances or self.hooks.deletes,
        )
        self.codes: dict[str, str] = {}  # how its rows first spell new primary keys, by key value
        self.ranks: dict[Origin, dict[str, int]] = defaultdict(dict)  # of the rows that will be held
        self._check()

    @property
    def purpose(self) -> str:
        return f"import run {self.run.pk} ({self.run.resource})"

    @property
    def tenant(self) -> str:
        return self.context.tenant

    @property
    def releases(self) -> bool:
        """Whether its rows are held rows of its run."""
        return any(given.held for given in self.inputs.values())

    @property
    def inserts(self) -> bool:
        return self.schema.level.on_existing == "create"

    @cached_property
    def declared_feed(self) -> Feed | None:
        """The resource's own, or the one that ``--feed`` names, if a resource of the model declares it."""
        if not self.options.feed:
            return self.schema.feed
        metas = (one._meta for one in registered().values())
        others = (
            getattr(meta, "feed", None)
            for meta in metas
            if meta.model and concrete(meta.model) is concrete(self.schema.model)
        )
        return next(
            (one for one in (self.schema.feed, *others) if one and one.name == self.options.feed), None
        )

    def _feed(self) -> Feed | None:
        options = self.options
        feed = self.declared_feed or (Feed(options.feed) if options.feed else None)
        if feed is None and (options.id or options.snapshot):
            raise Misused(
                msg(
                    "%(flag)s needs a feed: name one with --feed.",
                    flag="--id" if options.id else "--snapshot",
                )
            )
        return replace(feed, id=options.id) if feed and options.id else feed

    def _apply_options(self) -> None:
        root, options, links = self.schema.level, self.options, self.schema.links
        root.on_existing = "create" if self.schema.resource._meta.force_init_instance else options.on_existing
        root.missing = options.on_new
        root.keys = [Key.of_feed(self.feed.name), *root.keys] if self.feed else root.keys
        for name, choice in options.missing.items():
            path = self._named(
                name, {path: link.link.column_name for path, link in links.items()}, noop("link")
            )
            for level in (level for level in links[path].level.walk() if level.path == path):
                level.missing = choice

    def _fields(self) -> dict[str, str]:
        levels = reversed(list(self.schema.level.walk()))
        below = {name: level.column_of(name) for level in levels for name in (*level.columns, *level.links)}
        own = {name: self.schema.column_of(name) for name in (*self.schema.columns, *self.schema.relations)}
        return own | {name: column for name, column in below.items() if name not in own}

    def _named(self, name: str, columns: dict[str, str], what: str) -> str:
        """Of ``columns``' keys, the one that is so named, or whose column is."""
        ways: Iterable[tuple[str, str]] = (*((known, known) for known in columns), *columns.items())
        for known, spelling in ways:
            if header_key(name) == header_key(spelling):
                return known
        if (present := self._renamed(name)) in columns:
            return present
        choices = ", ".join(columns) or msg("none")
        raise Refused(
            msg(
                "There is no %(what)s '%(name)s'. Choose from: %(choices)s.",
                what=verbatim(what),
                name=name,
                choices=choices,
            )
        )

    def _renamed(self, path: str) -> str:
        """A held row's run may name a field, or a path of links, as it was called before a migration."""
        levels = list(self.schema.level.walk())
        names = FirstNames.of_entities({level.entity.label for level in levels})
        given = (
            (names[level.entity.label], name) for level in levels for name in (*level.columns, *level.links)
        )
        renamed = {of.first(name): name for of, name in given if of.first(name) != name}
        return ".".join(renamed.get(part, part) for part in path.split("."))

    def _check(self) -> None:
        keysets, label = self.context.keysets.values(), self.schema.model._meta.label
        if self.options.scope is not None and not any(keys.entity.scope for keys in keysets):
            raise Refused(msg("%(label)s has no scope, and neither has anything it links to.", label=label))
        for level in self.context.root.key_levels:
            if level.missing == "blank":
                raise Refused(
                    msg(
                        "'%(path)s' is part of a key, so a missing one cannot be left blank.",
                        path=level.path,
                    )
                )
        ways = (parts for keys in keysets for key in keys.keys for parts in key.alternatives)
        if self.options.phone_region and any(normalise.phone in parts.values() for parts in ways):
            raise Refused(
                msg("Stored phone keys have one region: set LINKING_PHONE_REGION instead of --phone-region.")
            )
        if self.feed and (self.inserts or self.hooks.finds):
            raise Refused(
                msg(
                    "A feed finds its records by their ids, so it cannot insert plainly or find them by a "
                    "hook."
                )
            )
        if self.feed and not self.feed.id and len(self.schema.level.keys) < 2:
            raise Refused(msg("%(label)s has no key, so its feed needs a column of ids (--id).", label=label))
