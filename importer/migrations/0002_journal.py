from django.db import migrations

BACK = """
INSERT INTO importer_journalpage (run_id, entity, created, link, fields, records, entries, written_at)
SELECT run.id, page.entity, kind = 'created', link, fields, records, entries, written_at
FROM linking_journalpage AS page JOIN importer_run AS run ON cause = 'run:' || run.id
WHERE reverts IS NULL AND kind <> 'deleted' ORDER BY page.id;
DELETE FROM linking_journalpage WHERE starts_with(cause, 'run:');
SET CONSTRAINTS ALL IMMEDIATE
"""


class Migration(migrations.Migration):
    """The linking app has copied the pages."""

    dependencies = [("importer", "0001_initial"), ("linking", "0003_journal")]

    operations = [migrations.RunSQL(migrations.RunSQL.noop, BACK), migrations.DeleteModel("JournalPage")]
