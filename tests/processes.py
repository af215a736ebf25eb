"""Real ``manage.py`` processes. They see only what is committed, so use ``transactional_db``."""

import os
import signal
import socket
import subprocess
import sys

from config.state import CHECKOUT
from tests.forkserver import popen

# A shell's background job ignores Ctrl-C, and the processes that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # likewise under nohup


def manage(*args, env=None, **popen_kwargs):
    """Start a command on this run's test database, with its output piped as text.

    ``env`` adds to the environment. ``TEST_TASKS`` there names another task backend::

        out, err = manage("reindex", "--json").communicate()
        worker = manage("db_worker", env={"TEST_TASKS": "django_tasks_db.DatabaseBackend"})
    """
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **popen_kwargs}
    env = {**os.environ, "DJANGO_SETTINGS_MODULE": "tests.settings", **(env or {})}
    return popen([sys.executable, CHECKOUT / "manage.py", *args], env, **options)


def free_port():
    """For a server to take. Its closed connection keeps the system from handing it out for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return server.getsockname()[1]
