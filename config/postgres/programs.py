"""Finds the machine's PostgreSQL programs, and runs them under an account that they accept."""

import os
import pwd
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

OLDEST = 15
USUAL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


class ClusterError(Exception):
    """The private cluster cannot be used. The message is one line."""


@dataclass(frozen=True)
class Account:
    """The system account that the server runs under."""

    uid: int
    gid: int

    def run(self, *words: str | Path, **options: Any) -> subprocess.CompletedProcess[bytes]:
        """Run a program out of reach of Ctrl-C, and of the caller's PG* and locale variables."""
        if self.uid != os.geteuid():
            options |= {"user": self.uid, "group": self.gid, "extra_groups": []}
        options["env"] = {"PATH": os.defpath, "LC_ALL": "C", **options.get("env", {})}
        options.setdefault("input", b"")
        return subprocess.run(words, cwd="/", start_new_session=True, check=False, **options)

    def can_run(self, path: Path) -> bool:
        """Whether it may run this program, or enter this folder."""
        return self.run("test", "-x", path).returncode == 0

    def make_folder(self, path: Path) -> None:
        """Make a folder for this account alone. One that exists keeps its permissions."""
        path.mkdir(mode=0o700, exist_ok=True)
        if path.lstat().st_uid == os.geteuid() != self.uid:
            os.chown(path, self.uid, self.gid, follow_symlinks=False)


@cache
def server_account() -> Account:
    """The caller's own account, or ``postgres`` for root, as which the server will not run."""
    if os.geteuid() != 0:
        return Account(os.geteuid(), os.getegid())
    try:
        entry = pwd.getpwnam("postgres")
    except KeyError:
        raise ClusterError(
            "PostgreSQL will not run as root. Use another user, or run: useradd --system postgres"
        ) from None
    return Account(entry.pw_uid, entry.pw_gid)


def installed() -> dict[int, Path]:
    """The folders of the usable servers, by major version."""
    folders = [folder for pattern in USUAL_FOLDERS for folder in Path("/").glob(pattern)]
    if on_path := shutil.which("initdb"):
        folders.append(Path(on_path).resolve().parent)
    return {version: folder for folder in folders if (version := major_version(folder)) >= OLDEST}


def major_version(folder: Path) -> int:
    """0 for a folder with client programs only, or one that the server's account cannot enter."""
    if not server_account().can_run(folder / "postgres"):
        return 0
    reply = server_account().run(folder / "postgres", "--version", capture_output=True)
    number = re.search(rb"\d+", reply.stdout)
    return int(number[0]) if number else 0


def programs(version: int | None = None) -> Path:
    """The folder of that major version's programs; by default, of the newest."""
    folders = installed()
    if folder := folders.get(version or max(folders, default=0)):
        return folder
    wanted = f"{version}, which made this cluster," if version else f"{OLDEST} or later"
    raise ClusterError(f"PostgreSQL {wanted} is not installed. Install it, or set DATABASE_URL.")
