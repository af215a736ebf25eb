from hashlib import blake2b
from typing import Any

from django.db import migrations, models

FINGERPRINTS = """
WITH moved AS (DELETE FROM linking_alias WHERE kind = 'fingerprint' RETURNING *)
INSERT INTO linking_binding (entity, kind, digest, record, certain, cause, name, said, retired)
SELECT entity, 'row', digest, record, true, cause, '', '', '' FROM moved ORDER BY id
"""
# Which values these merges passed over was not kept, so their losers' rows go on only filling blanks.
MERGES = """
INSERT INTO linking_passedover (entity, record, field, value, last_binding, cause)
SELECT DISTINCT entity, new, '', '""'::jsonb, 0, cause FROM linking_mergedid
"""


def bind_answered_rows(apps: Any, editor: Any) -> None:
    """An answer about one row becomes that row's binding."""
    database, binding = editor.connection.alias, apps.get_model("linking", "Binding")
    answers = (
        apps.get_model("linking", "Answer").objects.using(database).filter(cover="row", withdrawn_at=None)
    )
    rows = (
        binding(
            entity=one.entity,
            kind="row",
            digest=blake2b(f"{one.scope}/{one.entity}#{one.content}:0".encode(), digest_size=16).hexdigest(),
            record=one.record,
            cause=f"answer:{one.pk}",
        )
        for one in answers.exclude(action="discard").order_by("pk").iterator()
    )
    binding.objects.using(database).bulk_create(rows, batch_size=1000)


class Migration(migrations.Migration):
    dependencies = [
        ("linking", "0005_merges_in_journal"),
    ]

    operations = [
        *(
            migrations.AlterModelOptions(
                name=name,
                options={"default_permissions": (), "verbose_name": noun, "verbose_name_plural": f"{noun}s"},
            )
            for name, noun in (
                ("answer", "remembered answer"),
                ("merge", "past merge"),
                ("question", "question"),
                ("storedsuggestion", "duplicate"),
            )
        ),
        migrations.AlterField(
            model_name="alias",
            name="kind",
            field=models.CharField(choices=[("rename", "Rename"), ("merge", "Merge")], max_length=16),
        ),
        migrations.AlterField(
            model_name="question",
            name="reason",
            field=models.CharField(
                blank=True,
                help_text="Of a match in doubt: several, contested, hidden, keys or overwrite.",
                max_length=16,
            ),
        ),
        migrations.CreateModel(
            name="Binding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("entity", models.TextField(db_collation="C")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("row", "Row"),
                            ("link", "Link"),
                            ("discarded", "Discarded"),
                            ("feed", "Feed"),
                        ],
                        db_collation="C",
                        max_length=16,
                    ),
                ),
                ("digest", models.UUIDField(db_index=True)),
                (
                    "record",
                    models.TextField(blank=True, db_collation="C", help_text="Blank until it is created."),
                ),
                (
                    "certain",
                    models.BooleanField(default=True, help_text="False if the record may be a namesake."),
                ),
                ("cause", models.TextField(db_collation="C")),
                ("feed", models.BigIntegerField(help_text="The id of its FeedState.", null=True)),
                ("name", models.TextField(blank=True, help_text="The id that the feed gives the record.")),
                (
                    "said",
                    models.TextField(blank=True, help_text="JSON: the feed's last value for each field."),
                ),
                (
                    "cells",
                    models.BigIntegerField(help_text="A hash of the row, and of how it was read.", null=True),
                ),
                (
                    "retired",
                    models.TextField(
                        blank=True, help_text="JSON, if the id has gone: each field's value before and after."
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["entity", "record"], name="linking_bin_entity_d6e1e9_idx"),
                    models.Index(
                        condition=models.Q(("kind__in", ["row", "discarded"])),
                        fields=["entity", "record"],
                        name="linking_binding_of_rows",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="FeedState",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("entity", models.TextField()),
                ("scope", models.TextField(blank=True)),
                ("name", models.TextField()),
                ("rank", models.IntegerField(default=0)),
                (
                    "ranks",
                    models.JSONField(default=dict, help_text="The fields that have a rank of their own."),
                ),
                ("every", models.DurationField(help_text="How often it is due.", null=True)),
            ],
            options={
                "verbose_name": "feed",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("entity", "scope", "name"), name="linking_feed_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="PassedOver",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("entity", models.TextField(db_collation="C")),
                ("record", models.TextField(db_collation="C")),
                (
                    "field",
                    models.TextField(
                        blank=True, help_text="Blank: whatever a merged-away record's row says."
                    ),
                ),
                ("value", models.JSONField(help_text="A digest, or for a link the ids that it pointed at.")),
                (
                    "last_binding",
                    models.BigIntegerField(help_text="The rows of this and earlier bindings were known."),
                ),
                ("cause", models.TextField(db_collation="C")),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["entity", "record"], name="linking_pas_entity_3cf6a9_idx")],
            },
        ),
        migrations.RunSQL([FINGERPRINTS, MERGES], migrations.RunSQL.noop),
        migrations.RunPython(bind_answered_rows, migrations.RunPython.noop),
    ]
