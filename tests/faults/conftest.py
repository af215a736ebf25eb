import pytest

from tests.processes import manage

CHUNK_SIZE = 20


@pytest.fixture(autouse=True)
def small_chunks(settings):
    settings.IMPORTER_CHUNK_SIZE = CHUNK_SIZE


@pytest.fixture
def start():
    """Starts commands on ``tests.faults.settings``. ``pause`` is a count and a pattern for its tripwire."""
    started = []

    def start(*words, pause=None, env=None, **options):
        env = {"DJANGO_SETTINGS_MODULE": "tests.faults.settings", **(env or {})}
        if pause:
            env["TEST_PAUSE"] = "{} {}".format(*pause)
        started.append(manage(*words, env=env, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def save(tmp_path):
    def save(lines, name="feed.csv"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return tmp_path / name

    return save
