"""``scripts/need``, on a machine whose package managers only say what they were asked."""

import subprocess

import pytest

from config.state import CHECKOUT


@pytest.fixture
def need(tmp_path):
    def run(thing, **programs):
        for name, script in programs.items():
            program = tmp_path / name.replace("_", "-")
            program.write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o755)
        words = [CHECKOUT / "scripts/need", thing]
        return subprocess.run(words, env={"PATH": tmp_path}, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_it_says_so_before_it_installs_with_apt(need):
    reply = need("chromium", apt_get="exit 1", id="echo 1000", sudo='echo sudo "$@"')
    first, update, install = reply.stdout.splitlines()
    assert first == "Chromium is missing. Installing it with: apt-get install chromium"
    assert update.startswith("sudo apt-get update")
    assert install.endswith(" chromium")


def test_it_says_so_before_it_installs_with_homebrew(need):
    reply = need("chromium", brew='echo brew "$@"')
    assert reply.stdout.splitlines() == [
        "Chromium is missing. Installing it with: brew install chromium",
        "brew install chromium",
    ]


def test_it_leaves_alone_what_is_there(need):
    reply = need("chromium", chromium="", brew="echo brew")
    assert (reply.returncode, reply.stdout) == (0, "")


@pytest.mark.parametrize(
    ("thing", "programs", "message"),
    [
        ("chromium", {}, "neither apt nor Homebrew"),
        ("chromium", {"apt_get": "", "id": "echo 1000"}, "As root, run: apt-get install chromium"),
        ("venv", {"python3": "exit 1"}, "Python 3.11 or later is missing"),
    ],
)
def test_what_it_cannot_install_is_one_clear_line(need, thing, programs, message):
    reply = need(thing, **programs)
    [line] = reply.stderr.splitlines()
    assert reply.returncode == 1
    assert message in line
