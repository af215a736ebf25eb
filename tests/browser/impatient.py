"""Settings for a worker whose runs have many chunks, and soon count as stalled."""

from tests.settings import *  # noqa: F403

IMPORTER_CHUNK_SIZE = 10
IMPORTER_STALLED_AFTER = 2
LINKING_ANSWERS_AT_ONCE = 1
LINKING_STALLED_AFTER = 2
