"""The test settings with small chunks, and a tripwire.

With ``TEST_PAUSE="3 PATTERN"`` the process freezes itself just before its third statement that matches.
A test can then do its worst at a known point, however slow the machine is.
"""

import json
import os
import re
import signal
import threading

from django.db.backends.signals import connection_created

from tests.settings import *  # noqa: F403
from tests.settings import DATABASES

IMPORTER_CHUNK_SIZE = 20
LINKING_LOCK_TIMEOUT = json.loads(os.environ.get("TEST_LOCK_TIMEOUT", "120"))

if _level := os.environ.get("TEST_ISOLATION", "").replace(" ", r"\ "):
    DATABASES["default"]["OPTIONS"]["options"] += f" -c default_transaction_isolation={_level}"

_count, _, _pattern = os.environ.get("TEST_PAUSE", "0").partition(" ")
_left = int(_count)


def _trip(execute, sql, params, many, context):
    global _left
    if re.search(_pattern, str(sql)):
        _left -= 1
        if _left == 0:
            signal.raise_signal(signal.SIGSTOP)
    return execute(sql, params, many, context)


def _arm(connection, **_):
    if threading.current_thread() is threading.main_thread() and _trip not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _trip)


def _start_deaf(thread, start=threading.Thread.start):
    """A frozen process's signal goes to whichever thread wakes first, and the main one could run on."""
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        start(thread)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


if _left:
    connection_created.connect(_arm)
    threading.Thread.start = _start_deaf
