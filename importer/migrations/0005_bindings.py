from hashlib import blake2b
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

import linking.models.journal


def bind_discarded_rows(apps: Any, editor: Any) -> None:
    """Format 1 kept the rows' contents with the question, which may be about another model than they are."""
    database, binding = editor.connection.alias, apps.get_model("linking", "Binding")
    runs = apps.get_model("importer", "Run").objects.using(database)
    answers = (
        apps.get_model("linking", "Answer")
        .objects.using(database)
        .filter(action="discard", withdrawn_at=None)
    )
    for answer in answers.iterator():
        holding = runs.filter(notes__kind="discarded", notes__data__question=answer.question_id)
        if not holding.exists():  # pruned
            holding = runs.filter(skipped__gt=0, **({"scope": answer.scope} if answer.scope else {}))
        names = {
            (label, one) for label, scope in holding.values_list("entity", "scope") for one in ("", scope)
        }
        rows = (
            binding(
                entity=label,
                kind="discarded",
                digest=blake2b(f"{scope}/{label}#{content}:0".encode(), digest_size=16).hexdigest(),
                cause=f"answer:{answer.pk}",
            )
            for label, scope in names
            for content in answer.detail.get("rows", ())
        )
        binding.objects.using(database).bulk_create(rows, batch_size=1000)


class Migration(migrations.Migration):
    dependencies = [
        ("linking", "0006_bindings"),
        ("importer", "0004_undone_runs"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="heldrow",
            name="anchor",
        ),
        migrations.RemoveField(
            model_name="heldrow",
            name="keys",
        ),
        migrations.AddField(
            model_name="heldrow",
            name="earlier",
            field=models.JSONField(
                default=dict, help_text="Other runs that hold it, each with a file and a number."
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="feed",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="run",
            name="restored",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="retired",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AlterField(
            model_name="heldrow",
            name="baseline",
            field=models.JSONField(
                default=dict, help_text="For each record it may change, the values at the time."
            ),
        ),
        migrations.AlterField(
            model_name="heldrow",
            name="superseded",
            field=models.JSONField(default=dict, help_text="From format 1: the fields that later runs set."),
        ),
        migrations.AlterField(
            model_name="note",
            name="kind",
            field=models.CharField(
                choices=[
                    ("rejected", "Rejected"),
                    ("repeat", "Repeat"),
                    ("kept", "Kept"),
                    ("discarded", "Discarded"),
                    ("retired", "Retired"),
                    ("held", "Held"),
                    ("update", "Update"),
                    ("link", "Link"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="links",
            field=models.JSONField(
                default=dict, help_text="For each link's path, counts of the records it reached."
            ),
        ),
        migrations.CreateModel(
            name="RowTrace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("entity", models.TextField()),
                ("records", models.JSONField(help_text="Record ids, as text.")),
                ("entries", models.TextField(help_text="JSON. For each record: file, row and fields.")),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="importer.run"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    linking.models.journal.GinIndex(fields=["records"], name="importer_trace_records")
                ],
            },
        ),
        migrations.RunPython(bind_discarded_rows, migrations.RunPython.noop),
    ]
