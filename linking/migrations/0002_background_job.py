import django.utils.timezone
from django.db import migrations, models

# What was still to be done is named only in the task queue, so it has to be asked for again.
COPY = """
INSERT INTO linking_backgroundjob
    (kind, subject, arguments, result, state, error, cancel_requested, stage, progress, created_at, finished_at)
SELECT kind, subject,
    CASE WHEN kind = 'answer' THEN jsonb_build_object('questions', jsonb_build_array(subject::bigint)) ELSE '{}' END,
    result,
    CASE WHEN result IS NULL THEN 'failed' ELSE 'done' END,
    CASE WHEN result IS NULL AND error = '' THEN 'The site was upgraded meanwhile. Ask again.' ELSE error END,
    false, '', 0, queued_at, started_at
FROM linking_chore ORDER BY id
"""
STATES = ("draft", "queued", "running", "done", "stopped", "failed", "undone")


class Migration(migrations.Migration):
    dependencies = [("linking", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="BackgroundJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[(s, s.title()) for s in STATES], default="queued", max_length=16
                    ),
                ),
                ("error", models.TextField(blank=True)),
                (
                    "error_code",
                    models.JSONField(help_text="The error as a Message, if it was one.", null=True),
                ),
                ("worker", models.UUIDField(help_text="Only this worker may commit a chunk.", null=True)),
                ("heartbeat_at", models.DateTimeField(null=True)),
                ("cancel_requested", models.BooleanField(default=False)),
                ("stage", models.CharField(blank=True, max_length=16)),
                ("progress", models.FloatField(default=0, help_text="Of the stage, from 0 to 1.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                ("kind", models.CharField(max_length=16)),
                (
                    "subject",
                    models.TextField(blank=True, help_text="What it is about, such as a run's number."),
                ),
                ("arguments", models.JSONField(default=dict)),
                ("result", models.JSONField(null=True)),
            ],
            options={
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("kind", "subject"), name="linking_job_once")],
            },
        ),
        migrations.RunSQL(COPY, migrations.RunSQL.noop),
        migrations.DeleteModel(name="Chore"),
    ]
