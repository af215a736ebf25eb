from typing import Any

from django.db import migrations, models

import linking.models.journal

COPY = """
INSERT INTO linking_journalpage (cause, entity, kind, link, fields, records, entries, written_at)
SELECT 'run:' || run_id, entity, CASE WHEN created THEN 'created' ELSE 'changed' END,
       link, fields, records, entries, written_at
FROM importer_journalpage ORDER BY id
"""


def copy_pages(apps: Any, editor: Any) -> None:
    """Format 1 kept them in the importer app, which a site need not have."""
    if "importer_journalpage" in editor.connection.introspection.table_names():
        editor.execute(COPY)


class Migration(migrations.Migration):
    dependencies = [
        ("linking", "0002_background_job"),
    ]

    operations = [
        migrations.CreateModel(
            name="JournalPage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("cause", models.TextField(db_collation="C", help_text="Such as run:7 or merge:2.")),
                ("entity", models.TextField(db_collation="C")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("created", "Created"),
                            ("changed", "Changed"),
                            ("deleted", "Deleted"),
                            ("moved", "Moved"),
                            ("folded", "Folded"),
                            ("needed", "Needed"),
                            ("pointing", "Pointing"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "link",
                    models.TextField(
                        blank=True, help_text="The link that made the change, if no row's own record."
                    ),
                ),
                ("fields", models.JSONField()),
                ("records", models.JSONField(help_text="Record ids, as text.")),
                (
                    "entries",
                    models.TextField(help_text="JSON. For each record: file, row, after, before and donors."),
                ),
                ("written_at", models.DateTimeField()),
                (
                    "reverts",
                    models.BigIntegerField(
                        help_text="The page from which these changes are taken back.", null=True
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    linking.models.journal.GinIndex(
                        fields=["records"], name="linking_journal_records", opclasses=["jsonb_path_ops"]
                    ),
                    models.Index(fields=["cause"], name="linking_journal_cause"),
                    models.Index(fields=["entity", "id"], name="linking_journal_entity"),
                    models.Index(fields=["reverts"], name="linking_journal_reverts"),
                ],
            },
        ),
        migrations.RunPython(copy_pages, migrations.RunPython.noop),
    ]
