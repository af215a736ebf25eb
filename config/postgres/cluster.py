"""Creates, starts and stops the private cluster.

Two file locks order everything. One process at a time holds ``postgres.lock`` to create, start or stop.
Every server process inherits a lock on the data folder, so that lock is free exactly when all are gone:
a process id cannot tell that, since it outlives a kill as a zombie and is reused after a reboot.
"""

import fcntl
import hashlib
import os
import shutil
import signal
import socket
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from config.postgres.programs import ClusterError, programs, server_account
from config.state import secret

DATABASE = "site"
USER = "postgres"
PORT = 5432  # only names the socket file: nothing listens on TCP
PATIENCE = 300  # seconds; recovery after a kill replays up to max_wal_size
LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
REACHABLE_HOME = Path("/var/lib/django-import-linking")
# A socket's path holds about 100 bytes, which a checkout's path or TMPDIR may exceed.
SOCKETS_PREFIX = "/tmp/import-linking-"
SERVER_SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_permissions": "0700",
    "shared_buffers": "512MB",
    "work_mem": "32MB",
    "maintenance_work_mem": "256MB",
    "max_wal_size": "2GB",
    "random_page_cost": 1.1,
    "jit": "off",  # compiling a batched look-up takes longer than running it
}


class Cluster:
    """The cluster that belongs to one state folder."""

    def __init__(self, state: Path) -> None:
        self.state = state
        self.home = state / "postgres"
        self.data = self.home / "data"
        self.log = state / "postgres.log"
        # The random part keeps a new state folder apart from a deleted one whose server still runs.
        identity = secret(state / "postgres.id").encode() + bytes(state)
        self.name = hashlib.sha256(identity).hexdigest()[:16]
        self.sockets = Path(SOCKETS_PREFIX + self.name)
        self.socket = self.sockets / f".s.PGSQL.{PORT}"

    def start(self) -> None:
        """Return once the server accepts connections, creating the cluster if there is none."""
        with self._turn() as turn:
            if not self.data.exists():
                self._create(turn)
            self._check_data()
            self._check_no_other_server()
            self._make_socket_folder()
            for _ in polling(f"PostgreSQL did not start; see {self.log}"):
                if not self.is_running():
                    self._launch()
                    return
                if not self.socket.exists():  # /tmp was cleaned
                    self._shut_down()
                elif "ready" in map(str.strip, self._pid_file()) and listens(self.socket):
                    return

    def stop(self) -> bool:
        """Stop the server, and tell whether it was running."""
        with self._turn():
            was_running = self.is_running()
            self._shut_down()
            shutil.rmtree(self.sockets, ignore_errors=True)
            return was_running

    def is_running(self) -> bool:
        try:
            with locked(self.data, os.O_RDONLY, fcntl.LOCK_SH | fcntl.LOCK_NB):
                return listens(self.socket)  # a server restarted by hand holds no lock
        except BlockingIOError:
            return True
        except FileNotFoundError:
            return False

    def has_private_socket(self) -> bool:
        """Whether the socket's folder is there and ours: anyone can make a folder in /tmp."""
        try:
            folder = self.sockets.lstat()
        except FileNotFoundError:
            return False
        return (folder.st_uid, folder.st_mode & ~stat.S_ISGID) == (server_account().uid, stat.S_IFDIR | 0o700)

    @contextmanager
    def _turn(self) -> Iterator[int]:
        with locked(self.state / "postgres.lock", os.O_RDWR | os.O_CREAT, fcntl.LOCK_EX) as descriptor:
            yield descriptor

    def _create(self, turn: int) -> None:
        """Build aside and rename, so that a kill leaves no half-made cluster."""
        folder = programs()
        self._make_home()
        draft = self.home / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        # The programs inherit the turn, so the next process waits for them even if this one is killed.
        options: dict[str, Any] = {"data": draft, "pass_fds": [turn]}
        initdb = (f"--username={USER}", "--auth=trust", "--encoding=UTF8", f"--locale={LOCALE}")
        self._run(folder / "initdb", *initdb, "--no-instructions", **options)
        create = f"CREATE DATABASE {DATABASE}".encode()
        self._run(folder / "postgres", "--single", "-c", "exit_on_error=on", USER, input=create, **options)
        draft.rename(self.data)

    def _make_home(self) -> None:
        """Where the server's account cannot enter the state folder, link to a place that it can."""
        if not self.home.is_symlink() and not server_account().can_run(self.state):
            self.home.symlink_to(REACHABLE_HOME / self.name)
        if self.home.is_symlink() and self.home.readlink().parent == REACHABLE_HOME:
            with suppress(FileExistsError):
                REACHABLE_HOME.mkdir()
                REACHABLE_HOME.chmod(0o711)  # whatever the umask
        server_account().make_folder(self.home.resolve())

    def _check_data(self) -> None:
        if self.data.stat().st_uid != server_account().uid:
            raise ClusterError(f"Another user made {self.home}. Run as that user, or set SITE_STATE_DIR.")
        if not server_account().can_run(self.data.resolve()):
            raise ClusterError(f"The server's account cannot enter {self.home}. Move it, and link to it.")

    def _check_no_other_server(self) -> None:
        if self._served_at() not in ("", str(self.sockets)) and self.is_running():
            raise ClusterError(f"{self.home} was moved or copied while it ran. End that with: make stop")

    def _make_socket_folder(self) -> None:
        server_account().make_folder(self.sockets)
        if not self.has_private_socket():
            raise ClusterError(f"{self.sockets} is open to other users, or is theirs. Remove it.")

    def _launch(self) -> None:
        settings = {**SERVER_SETTINGS, "unix_socket_directories": self.sockets}
        options = " ".join(f"-c {name}={value}" for name, value in settings.items())
        with locked(self.data, os.O_RDONLY, fcntl.LOCK_EX) as alive:
            # PostgreSQL judges for itself a file that was left by a server started by hand.
            if self._served_at().startswith(SOCKETS_PREFIX) or not self._pid_file():
                (self.data / "postmaster.pid").unlink(missing_ok=True)
            Path(f"{self.socket}.lock").unlink(missing_ok=True)
            words = ("start", "--silent", f"--timeout={PATIENCE}", "-o", options)
            self._run(self._program("pg_ctl"), *words, data=self.data, pass_fds=[alive])

    def _shut_down(self) -> None:
        for _ in polling(f"PostgreSQL did not stop; see {self.log}"):
            if not self.is_running():
                return
            with suppress(IndexError, ProcessLookupError):
                os.kill(int(self._pid_file()[0]), signal.SIGINT)  # PostgreSQL's "fast" shutdown

    def _served_at(self) -> str:
        return "".join(self._pid_file()[4:5])

    def _pid_file(self) -> list[str]:
        try:
            return os.fsdecode((self.data / "postmaster.pid").read_bytes()).splitlines()
        except FileNotFoundError:
            return []

    def _program(self, name: str) -> Path:
        return programs(int((self.data / "PG_VERSION").read_text())) / name

    def _run(self, program: Path, *words: str, data: Path, **options: Any) -> None:
        # PGDATA rather than -D, which pg_ctl would pass through a shell.
        options["env"] = {"PGDATA": str(data.resolve())}
        with open(self.log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            if server_account().run(program, *words, stdout=log, stderr=log, **options).returncode:
                raise ClusterError(f"PostgreSQL's {program.name} failed; see {self.log}")


@contextmanager
def locked(path: Path, flags: int, lock: int) -> Iterator[int]:
    """Lock a file or folder until this process, and each that inherits the descriptor, has closed it."""
    descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, lock)
        yield descriptor
    finally:
        os.close(descriptor)


def listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def polling(complaint: str) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        yield
        time.sleep(0.05)
    raise ClusterError(complaint)
