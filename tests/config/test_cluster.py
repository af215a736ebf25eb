import os
import pwd
import shutil
import signal
import stat
import subprocess
import sys
import sysconfig
import time

import pytest

from config.postgres.cluster import REACHABLE_HOME
from config.postgres.programs import ClusterError, programs, server_account
from config.state import CHECKOUT
from tests.config.conftest import RUN_SQL, finish

STARTED = "SELECT pg_postmaster_start_time()"
KEEP = "CREATE TABLE kept AS SELECT 42"
KEPT = "TABLE kept"

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def as_nobody():
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def test_nothing_starts_until_a_connection_is_opened(new_site):
    new_site.run("manage.py", "migrate", "--help")
    new_site.run("manage.py", "check")
    assert new_site.stop() == "The private cluster is not running."
    assert not new_site.cluster.home.exists()


def test_a_new_cluster_is_durable_private_and_utf8(new_site):
    new_site.env = {"LC_ALL": "POSIX", "PGPORT": "1", "PGDATA": "/missing"}
    new_site.options = {"umask": 0}
    settings = "current_setting('fsync'), current_setting('synchronous_commit')"
    assert new_site.sql(f"SELECT {settings}, current_setting('listen_addresses') = ''") == "on on True"
    assert new_site.sql("SELECT getdatabaseencoding(), upper(chr(233)) = chr(201)") == "UTF8 True"
    assert mode(new_site.cluster.sockets) == mode(new_site.cluster.home) == 0o700
    assert {mode(path) for path in new_site.state.iterdir() if path.is_file()} == {0o600}


def test_data_outlasts_a_stop_under_a_long_and_awkward_path(make_site):
    site = make_site("""a b, 'c' "d" $e é """ + "long" * 40)
    site.sql(KEEP)
    assert site.stop() == "Stopped the private cluster."
    assert not site.cluster.is_running()
    assert not site.cluster.sockets.exists()
    assert site.sql(KEPT) == "42"


def test_a_running_cluster_is_reached_without_running_any_program(site):
    started = site.sql(STARTED)
    assert site.run("-c", "import subprocess; subprocess.run = None" + RUN_SQL, STARTED) == started


def test_processes_that_start_at_once_share_one_server_and_one_secret_key(new_site):
    code = RUN_SQL + "from django.conf import settings; print(settings.SECRET_KEY)"
    processes = [new_site.start("-c", code, STARTED) for _ in range(4)]
    assert len({finish(process) for process in processes}) == 1


def test_data_outlasts_a_killed_server(site):
    site.sql(KEEP)
    for kill in (os.kill, os.killpg):
        kill(site.server_id, signal.SIGKILL)
        assert site.sql(KEPT) == "42"


def test_after_a_reboot_the_old_process_id_may_be_a_strangers(site):
    site.sql(KEEP)
    os.kill(site.server_id, signal.SIGKILL)
    wait_for(lambda: not site.cluster.is_running())
    shutil.rmtree(site.cluster.sockets)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=server_account().uid) as stranger:
        pid_file = site.cluster.data / "postmaster.pid"
        pid_file.write_text(pid_file.read_text().replace(str(site.server_id), str(stranger.pid), 1))
        assert site.stop() == "The private cluster is not running."
        assert site.sql(KEPT) == "42"
        assert stranger.poll() is None


def test_a_process_killed_while_it_creates_the_cluster_does_no_harm(new_site):
    with new_site.start("-c", RUN_SQL, "SELECT 1") as first:
        wait_for(lambda: any(new_site.state.glob("postgres/*/PG_VERSION")))
        first.kill()
    assert new_site.sql("SELECT 1") == "1"


def test_the_server_comes_back_when_tmp_is_cleaned(site):
    site.sql(KEEP)
    shutil.rmtree(site.cluster.sockets)
    assert site.sql(KEPT) == "42"


def test_a_socket_folder_that_is_open_to_others_is_refused(site):
    site.sql(KEEP)
    site.cluster.sockets.chmod(0o755)
    assert "is open to other users" in site.sql(KEPT, status=1)


def test_a_copy_gets_its_own_server_and_a_move_asks_for_a_stop(site, make_site):
    copy, moved = make_site("copy"), make_site("moved")
    site.sql(KEEP)
    started, sockets = site.sql(STARTED), site.cluster.sockets
    subprocess.run(["cp", "-Rp", site.state, copy.state], check=True)
    copy.sql("DROP TABLE kept")
    assert site.sql(STARTED) == started

    site.state.rename(moved.state)
    assert "End that with: make stop" in moved.sql(KEPT, status=1)
    moved.stop()
    sockets.rmdir()
    assert moved.sql(KEPT) == "42"


def test_a_server_started_by_hand_is_left_alone(site):
    site.sql(KEEP)
    site.stop()
    pg_ctl = (programs() / "pg_ctl", "-D", site.cluster.data, "-l", site.cluster.home / "log")
    server_account().run(*pg_ctl, "start", "-o", f"-h '' -k {site.cluster.home}")
    try:
        assert "pg_ctl failed" in site.sql(KEPT, status=1)
        assert '"postmaster.pid" already exists' in site.cluster.log.read_text()
    finally:
        assert server_account().run(*pg_ctl, "stop").returncode == 0


def test_a_server_restarted_by_hand_is_still_ours(site):
    site.sql(KEEP)
    pg_ctl = (programs() / "pg_ctl", "-D", site.cluster.data, "-l", site.cluster.home / "log")
    assert server_account().run(*pg_ctl, "restart").returncode == 0
    assert site.sql(KEPT) == "42"
    assert site.stop() == "Stopped the private cluster."
    assert not (site.cluster.data / "postmaster.pid").exists()


def test_database_url_replaces_the_private_cluster(site, make_site):
    server, client = site, make_site("client")
    server.sql(KEEP)
    client.env = {"DATABASE_URL": f"postgres://postgres@/{server.cluster.sockets}/site"}
    assert client.sql(KEPT) == "42"
    assert not (client.state / "postgres").exists()


def test_a_missing_version_is_named():
    with pytest.raises(ClusterError, match="PostgreSQL 99, which made this cluster, is not installed"):
        programs(99)


@as_root
def test_root_below_a_closed_folder_loosens_nothing(folder, make_site):
    (folder / "closed").mkdir(mode=0o700)
    site = make_site("closed/state", options={"umask": 0o077})
    site.sql(KEEP)
    site.stop()
    assert site.sql(KEPT) == "42"
    assert mode(folder / "closed") == mode(site.state) == 0o700
    assert site.cluster.home.resolve().parent == REACHABLE_HOME.resolve()


@as_root
def test_another_user_cannot_connect(site):
    site.sql(KEEP)
    psql = [programs() / "psql", "-X", "-h", site.cluster.sockets, "-U", "postgres", "-c", KEPT, "site"]
    assert "42" in subprocess.check_output(psql, text=True, env={})
    refused = subprocess.run(psql, capture_output=True, text=True, env={}, cwd="/", **as_nobody())
    assert "Permission denied" in refused.stderr


def python_for_nobody(env):
    for python in (sys.executable, "/usr/bin/python3"):
        probe = ["env", python, "-c", "import django.db, psycopg"]
        if subprocess.run(probe, capture_output=True, env=env, cwd="/", **as_nobody()).returncode == 0:
            return python
    pytest.skip("an ordinary user can run no Python that has the packages")


@as_root  # for anyone else, each test above is this one
def test_an_ordinary_user_runs_a_cluster_that_root_leaves_alone(folder, make_site):
    env = {"PYTHONPATH": sysconfig.get_path("purelib")}
    python = python_for_nobody(env)
    home = folder / "their home"
    shutil.copytree(CHECKOUT / "config", home / "config")
    for path in (home, *home.rglob("*")):
        shutil.chown(path, "nobody")
    home.chmod(0o700)
    site = make_site("their home/state", python=python, env=env, options={"cwd": home, **as_nobody()})
    site.sql(KEEP)
    os.kill(site.server_id, signal.SIGKILL)
    assert site.sql(KEPT) == "42"
    assert (site.cluster.data.owner(), mode(home)) == ("nobody", 0o700)
    assert "Another user made" in make_site("their home/state").sql(KEPT, status=1)
