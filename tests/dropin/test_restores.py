"""Fixtures, dumps and restores."""

import shutil

import pytest

from config.postgres.programs import installed
from tests.dropin.shop import PRELUDE, STILL_RIGHT

EMPTY_ALL = """
DO $$ BEGIN EXECUTE (SELECT 'TRUNCATE ' || string_agg(tablename, ', ') || ' RESTART IDENTITY'
                     FROM pg_tables WHERE schemaname = 'public'); END $$
"""


@pytest.fixture
def restore(site):
    """Dumps the site's database now. Calling it restores that dump."""
    folders = installed()
    folder = folders[max(folders)] if folders else None
    dump, load = (shutil.which(name, path=folder) for name in ("pg_dump", "pg_restore"))
    if not dump or not load:
        pytest.skip("PostgreSQL's programs are not installed.")
    site.run(dump, "--format=custom", "--file=dump")
    return lambda *options: site.run(load, "--exit-on-error", f"--dbname={site.database}", *options, "dump")


@pytest.mark.parametrize("leave_out", [[], ["linking.KeyEntry", "linking.Change", "linking.IndexState"]])
def test_dumpdata_flush_and_loaddata(site, leave_out):
    reload = f"""
        call_command("dumpdata", exclude={["contenttypes", "auth", *leave_out]}, output="all.json")
        call_command("flush", interactive=False)
        assert find("acme") is None
        call_command("loaddata", "all.json")
    """
    site.shell(PRELUDE, reload, STILL_RIGHT)


def test_a_whole_restore(site, restore, new_database):
    site.database = new_database()
    restore()
    site.sql("UPDATE shop_maker SET code = 'after' WHERE id = 7")
    site.shell(PRELUDE, "assert linking.resolve(Maker, code='AFTER').pk == 7", STILL_RIGHT)


def test_a_restore_over_the_database(site, restore):
    site.sql("UPDATE shop_maker SET name = 'Spoilt'")
    restore("--clean", "--single-transaction")
    site.shell(PRELUDE, STILL_RIGHT)


def test_a_restore_of_all_data(site, restore):
    site.sql(EMPTY_ALL)
    restore("--data-only", "--single-transaction")
    site.shell(PRELUDE, STILL_RIGHT)


@pytest.mark.parametrize("options", [[], ["--disable-triggers"]])
def test_a_restore_of_one_tables_data(site, restore, options):
    if options and site.sql("SHOW is_superuser") != [("on",)]:
        pytest.skip("Only a superuser may do this.")
    site.sql("TRUNCATE shop_maker CASCADE")
    restore("--data-only", "--table=shop_maker", *options)
    site.shell(PRELUDE, "assert (find('acme'), find('queued')) == (1, 8); call_command('reindex', '--check')")
