"""A site changes its models under the triggers, through real migrations."""

from tests.dropin.shop import PRELUDE, STILL_RIGHT, add_migration

MIGRATE = "call_command('migrate')"
UNMERGE = """
report = merging.unmerge(1)
assert not [kept for kept in report.kept if "no longer" in kept.reason], report.kept
assert getattr(Maker.objects.get(pk=2), NAME) == "Old"
assert (Item.objects.get(sku="Z").maker_id, Item.objects.get(sku="Z").sellers.get().pk) == (2, 2)
"""
TRIGGERS = "SELECT DISTINCT tgrelid::regclass::text FROM pg_trigger WHERE tgname LIKE 'linking%' ORDER BY 1"


def test_renaming_a_key_field(site):
    write = "RunSQL(\"INSERT INTO shop_maker (title) VALUES ('Meanwhile')\")"
    add_migration(site, 'RenameField("maker", "name", "title")', write)
    site.replace("name = ", "title = ", "shop/models.py")
    site.replace('"name"', '"title"', "shop/entities.py")
    site.replace("name=", "title=", "shop/resources.py")
    undo = "call_command('undo_import', 1); assert find('fresh') is None"
    site.shell(PRELUDE, "NAME = 'title'", MIGRATE, "assert find('meanwhile')", STILL_RIGHT, UNMERGE, undo)


def test_retyping_a_key_field(site):
    field = "models.IntegerField(null=True, blank=True)"
    digits = "RunSQL([\"UPDATE shop_maker SET code = '007' WHERE id = 1\", 'SET CONSTRAINTS ALL IMMEDIATE'])"
    add_migration(site, digits, f'AlterField("maker", "code", {field})')
    site.replace("models.CharField(max_length=50, null=True, blank=True)", field, "shop/models.py")
    site.sql("""UPDATE linking_alias SET "values" = "values" || '{"code": "x7"}'""")
    site.shell(PRELUDE, MIGRATE, "assert linking.resolve(Maker, code=7).pk == 1", STILL_RIGHT)


def test_dropping_a_key_field(site):
    add_migration(site, 'RemoveField("maker", "code")', "RunSQL('UPDATE shop_maker SET name = name')")
    site.replace("code = ", "# ", "shop/models.py")
    site.replace("by_code = ", "# ", "shop/entities.py")
    site.shell(PRELUDE, MIGRATE, STILL_RIGHT)
    assert site.sql("SELECT DISTINCT key FROM linking_keyentry WHERE entity = 'shop.maker'") == [("by_name",)]


def test_renaming_the_primary_key_and_the_table(site):
    write = "RunSQL(\"INSERT INTO makers (name) VALUES ('Meanwhile')\")"
    add_migration(site, 'RenameField("maker", "id", "number")', 'AlterModelTable("maker", "makers")', write)
    site.replace("id = ", "class Meta: db_table = 'makers'\n    number = ", "shop/models.py")
    site.shell(PRELUDE, MIGRATE, "assert find('meanwhile')", STILL_RIGHT, UNMERGE)


def test_renaming_the_model_there_and_back_and_there(site):
    add_migration(site, 'RenameModel("Maker", "Brand")')
    site.replace("Maker", "Brand", "shop/models.py", "shop/entities.py")
    site.shell(PRELUDE, MIGRATE, "call_command('migrate', 'shop', '0001')")
    assert site.sql("SELECT DISTINCT entity FROM linking_alias") == [("shop.maker",)]
    site.shell(PRELUDE, MIGRATE, STILL_RIGHT, UNMERGE)
    assert site.sql("SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'linking%'") == [(8,)]


def test_deleting_the_model(site):
    add_migration(
        site, 'RemoveField("item", "maker")', 'RemoveField("item", "sellers")', 'DeleteModel("Maker")'
    )
    site.replace("class Maker(models.Model)", "class Gone", "shop/models.py")
    site.replace("    maker = ", "    # ", "shop/models.py", "shop/resources.py")
    site.replace("sellers = ", "# ", "shop/models.py")
    site.replace(', "maker")', ",)", "shop/resources.py")
    site.replace("@linking.register(models.Maker)", "", "shop/entities.py")
    site.shell(PRELUDE, MIGRATE, "call_command('review', 'list'); import_file('items', 'items.csv')")
    for table in ("keyentry", "change", "indexstate", "alias", "answer"):
        assert site.sql(f"SELECT * FROM linking_{table} WHERE entity = 'shop.maker'") == []
    assert site.sql("SELECT string_agg(sku, '' ORDER BY sku) FROM shop_item") == [("ABCDZ",)]


def test_a_table_that_is_made_again_inherits_no_alias(site):
    again = "call_command('migrate', 'shop', 'zero'); call_command('migrate')"
    site.shell(PRELUDE, again, "assert Maker.objects.create(name='New').pk == 1; assert not find('old')")


def test_a_model_that_is_no_entity_any_more_loses_its_triggers(site):
    site.replace("@linking.register(models.Maker)", "", "shop/entities.py")
    site.manage("migrate", "--skip-checks")
    assert site.sql(TRIGGERS) == [("shop_item",)]


def test_migrating_to_zero_leaves_nothing_and_back_indexes_what_is_there(site):
    site.manage("migrate", "linking", "zero")
    assert site.sql(TRIGGERS) == []
    assert site.sql("SELECT proname FROM pg_proc WHERE proname LIKE 'linking%'") == []
    assert site.sql("SELECT relname FROM pg_class WHERE relname ~ '^(linking|importer)_'") == []
    site.sql("INSERT INTO shop_maker (name) VALUES ('Meanwhile')")
    site.manage("migrate")
    assert site.sql("SELECT count(*) FROM linking_keyentry WHERE key = 'by_name'") == [(8,)]


def test_the_site_goes_on_when_the_apps_are_just_taken_out_of_its_settings(site):
    site.replace(', "linking", "importer"', "", "settings.py")
    site.shell("""
        from django.core.management import call_command
        call_command("migrate")
        Maker.objects.create(name="New").delete()
        Maker.objects.update(name="All")
        call_command("flush", interactive=False)
        assert Maker.objects.create(name="First").pk == 1
    """)


def test_the_sites_writes_are_not_held_up_while_migrate_indexes_its_table(site):
    site.sql("DROP FUNCTION linking_queue CASCADE")
    site.sql("INSERT INTO shop_maker (name) SELECT 'Maker ' || n FROM generate_series(1, 25000) AS n")
    write_meanwhile = """
        import psycopg
        from linking.index import entries

        def write(entity, **_):
            with psycopg.connect(options="-c lock_timeout=2s") as other:
                other.execute("INSERT INTO shop_maker (name) VALUES (%s)", [entity.label])

        entries.refile = write
    """
    found = "assert find('maker 25000') and find('shop.maker'); call_command('reindex', '--check')"
    site.shell(PRELUDE, write_meanwhile, MIGRATE, found)


def test_a_site_with_templates_needs_no_admin(site):
    templates = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
    site.write("settings.py", f"TEMPLATES = {templates}", "a")
    assert "no issues" in site.manage("check")
