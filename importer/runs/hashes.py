"""The hashes by which a feed knows the rows that are as they were last time."""

import json
import struct
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from hashlib import blake2b
from itertools import chain
from operator import itemgetter

from importer.reading.table import Row as Record
from importer.runs.job import Input, Job
from linking.keyset import digest_key


class Hashes:
    """Each is of a row's imported cells, and of all that decides what they mean."""

    def __init__(self, job: Job) -> None:
        self.job = job
        # The site's own code may make something else of the same cells, and wants to see each row.
        self.are_usable = not (job.hooks.see_rows or job.options.policies.columns)
        self._key = digest_key(job.schema.entity)

    def of_input(self, earlier: str, given: Input, page: list[Record]) -> str:
        """A digest of the rows so far. ``earlier`` is that of the rows before this page."""
        lines = [cells for _, cells, _ in page]
        is_ranked = bool(self.job.options.policies.columns)  # those need not be imported
        places = range(len(given.table.header)) if is_ranked else given.source.columns.values()
        text = "\0".join([earlier, *chain.from_iterable(map(itemgetter(at), lines) for at in places)])
        data = self._starts[given.source.position] + text.encode("utf-8", "surrogatepass")
        return blake2b(data, digest_size=16).hexdigest()

    def of_records(self, given: Input, page: list[Record]) -> list[int | None]:
        """None for a line with a problem."""
        hashes = self.of_cells(given, [cells for _, cells, _ in page])
        for at in [at for at, (_, _, problem) in enumerate(page) if problem]:
            hashes[at] = None
        return hashes

    def of_cells(self, given: Input, lines: Sequence[Sequence[str]]) -> list[int | None]:
        if not self.are_usable:
            return [None] * len(lines)
        places = [at for _, at in sorted(given.source.columns.items())]
        pick = itemgetter(*places * (1 if len(places) > 1 else 2))  # so that it gives a tuple
        rows = list(map(pick, lines))
        if set(map(type, chain.from_iterable(rows))) != {str}:  # a missing key is not a blank one
            rows = [
                [cell if type(cell) is str else f"{type(cell).__name__}\1{cell}" for cell in row]
                for row in rows
            ]
        start = self._starts[given.source.position]
        texts = [start + text.encode("utf-8", "surrogatepass") for text in map("\0".join, rows)]
        digests = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
        return list(struct.unpack(f">{len(texts)}q", digests))

    @cached_property
    def _starts(self) -> dict[int, bytes]:
        """By file, what stands for the declarations and the options."""
        return {
            file: blake2b(_declarations(self.job, given).encode(), digest_size=8).digest() + self._key
            for file, given in self.job.inputs.items()
        }


def _declarations(job: Job, given: Input) -> str:
    levels = [
        [one.path, one.columns, one.on_existing, one.missing, one.replace, [k.signature() for k in one.keys]]
        for one in job.context.levels
    ]
    links = [[link.link.separator, link.link.defaults] for link in job.schema.links.values()]
    read = [sorted(given.source.columns), given.source.conventions]
    feed = asdict(job.feed) | {"every": None, "retire": None} if job.feed else {}
    return json.dumps([job.options.about_rows(), levels, links, read, feed], sort_keys=True, default=str)
