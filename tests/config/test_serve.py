import os
import pty
import signal
import socket
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

import pytest

from tests.config.conftest import finish
from tests.processes import free_port


@pytest.fixture
def port(site):
    site.env["SITE_PORT"] = str(port := free_port())
    return port


@contextmanager
def serving(site, **options):
    """Run the site, and check that it leaves no process behind."""
    process = site.start("-m", "config.serve", start_new_session=True, **options)
    try:
        yield process
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def status(port, path):
    for _ in range(600):
        with suppress(ConnectionRefusedError):
            connection = HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("GET", path, headers={"Connection": "close"})
            with connection.getresponse() as response:
                return response.status
        time.sleep(0.1)
    pytest.fail("the site did not start")


def test_it_serves_the_admin_but_no_uploads_until_ctrl_c(site, port):
    (site.state / "uploads").mkdir()
    (site.state / "uploads/contacts.csv").write_text("email\n")
    with serving(site) as process:
        assert status(port, "/admin/login/") == status(port, "/static/admin/css/base.css") == 200
        for prefix in ("", "/media", "/uploads", "/static"):
            assert status(port, f"{prefix}/contacts.csv") == 404
        assert any("Starting worker" in line for line in process.stdout)
        # Not at once: the worker's signal handler cannot log while that line is still being written.
        assert site.sql("SELECT count(*) FROM auth_user") == "0"
        os.killpg(process.pid, signal.SIGINT)
        output = finish(process)
    assert "Traceback" not in output
    assert "terminating current task" not in output  # it got one signal only


def test_on_a_terminal_it_asks_for_the_first_login(site, port):
    keyboard, terminal = pty.openpty()
    with serving(site, stdin=terminal) as process:
        os.write(keyboard, b"admin\n\n")
        for _ in range(2):
            said = ""
            while not said.endswith(("Password: ", "Password (again): ")):
                said += process.stdout.read(1) or pytest.fail(said)
            os.write(keyboard, b"plum orbit ladder\n")
        assert status(port, "/admin/login/") == 200
        process.terminate()
        finish(process)
    os.close(keyboard)
    os.close(terminal)
    assert site.sql("SELECT username, is_superuser FROM auth_user") == "admin True"


def test_a_port_in_use_ends_the_worker_too(site, port):
    with socket.create_server(("127.0.0.1", port)), serving(site) as process:
        output = finish(process, status=1)
    assert "port is already in use" in output
    assert "manage.py createsuperuser" in output
