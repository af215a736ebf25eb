"""``make serve``: runs the site on loopback and a task worker, until either ends or a signal comes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import django
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db import connection

from config.state import CHECKOUT

GRACE = 5  # seconds that a process gets to end by itself


def offer_first_login() -> None:
    if get_user_model().objects.filter(is_superuser=True, is_active=True).exists():
        return
    if sys.stdin.isatty():
        print("There is no login yet. Choose one for the admin.")
        call_command("createsuperuser")
    else:
        print("There is no login yet. Create one with: .venv/bin/python manage.py createsuperuser")


def start(*words: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, CHECKOUT / "manage.py", *words], stdin=subprocess.DEVNULL)


def end(process: subprocess.Popen[bytes], signals: list[int]) -> None:
    if signal.SIGINT in signals:  # Ctrl-C has reached it too, and a second signal would disturb its exit
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE)
    process.kill()
    process.wait()


def supervise(*commands: list[str]) -> int:
    """Run the commands together. The status is 0 if a signal ended them, and 1 if one ended first."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    with ExitStack() as stack:
        processes = []
        for words in commands:
            processes.append(start(*words))
            stack.callback(end, processes[-1], signals)
        while not signals and all(process.poll() is None for process in processes):
            time.sleep(0.1)
    return 0 if signals else 1


def main() -> int:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    os.environ.setdefault("DJANGO_RUNSERVER_HIDE_WARNING", "true")
    django.setup()
    offer_first_login()
    connection.close()
    address = f"127.0.0.1:{os.environ.get('SITE_PORT') or 8000}"
    print(f"The admin is at http://{address}/admin/", flush=True)
    return supervise(["runserver", address, "--noreload", "--nostatic"], ["db_worker", "--no-reload"])


if __name__ == "__main__":
    sys.exit(main())
