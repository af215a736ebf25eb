from django.contrib.postgres.operations import AddIndexConcurrently
from django.db import migrations, models


class Migration(migrations.Migration):
    atomic = False  # the site's writes add to this table, and must go on meanwhile

    dependencies = [("linking", "0002_journal_and_bindings")]

    operations = [
        AddIndexConcurrently("change", models.Index(fields=["record"], name="linking_change_record"))
    ]
