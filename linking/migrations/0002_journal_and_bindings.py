"""From release 0.1.0, whose data is called format 1: the new tables, the data, and then the old tables."""

import json
import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.apps import apps as installed
from django.db import DataError, migrations, models, transaction
from django.db.models.functions import Cast

import linking.models.base
import linking.models.suggestions
from linking.history.journal import JSON_NULL
from linking.values import dump, stored_as

# What was still to be done is named only in the task queue, so it has to be asked for again.
JOBS = """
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
PAGES = """
INSERT INTO linking_journalpage (cause, entity, kind, link, fields, records, entries, written_at)
SELECT 'run:' || run_id, entity, CASE WHEN created THEN 'created' ELSE 'changed' END,
       link, fields, records, entries, written_at
FROM importer_journalpage ORDER BY id
"""


def copy_pages(apps: Any, editor: Any) -> None:
    """Format 1 kept them in the importer app, which a site need not have."""
    if "importer_journalpage" in editor.connection.introspection.table_names():
        editor.execute(PAGES)


# A page's id gives its place in time. The gaps are for the importer app, which splits some pages.
RENUMBER = """
UPDATE linking_journalpage AS page SET id = -1000 * place FROM (
    SELECT id, row_number() OVER (ORDER BY at, id) AS place FROM (
        SELECT id, max(written_at) OVER (PARTITION BY starts_with(cause, 'run:') ORDER BY id) AS at
        FROM linking_journalpage
    ) AS timed
) AS placed WHERE placed.id = page.id;
UPDATE linking_journalpage SET id = -id;
SELECT setval(pg_get_serial_sequence('linking_journalpage', 'id'), coalesce(max(id), 0) + 1000)
FROM linking_journalpage;
UPDATE linking_leftover SET last_page = (SELECT max(id) FROM linking_journalpage)
"""


class Converter:
    """Turns one merge's snapshot into pages. That is a list of steps, with values as the database's text."""

    def __init__(self, apps: Any, database: str, merge: Any) -> None:
        self.apps, self.database, self.merge = apps, database, merge

    def pages(self) -> Iterator[Any]:
        for step in self.merge.snapshot["steps"]:
            yield from getattr(self, step["do"])(step)
        if self.merge.undone_at:
            return
        sources = self.merge.sources.items()
        given = [n for n, s in sources if not s["changed"] and s["records"] != [self.merge.survivor]]
        blanks = [dict.fromkeys(given)]
        yield self.page(self.merge.entity, "needed", [self.merge.survivor], after=blanks, before=blanks)
        for relation, rows in self.merge.snapshot["pointing"].items():
            label, _, name = relation.rpartition(".")
            if (model := self.model(label)) and len(model._meta.pk_fields) > 1:  # each is a tuple's repr
                rows = [record_of(list(map("".join, re.findall(r"'([^']*)'|(-?\d+)", row)))) for row in rows]
            yield self.page(label, "pointing", rows, after=[{name: None}] * len(rows))

    def delete(self, step: dict[str, Any]) -> Iterator[Any]:
        label, model, fields = step["model"], self.model(step["model"]), self.fields(step["model"])
        key = [field.column for field in model._meta.pk_fields] if model else []
        is_plain = model and model._meta.auto_created
        records = [record_of([row.get(column, "") for column in key]) for row in step["rows"]]
        rows = [{fields[c].name if c in fields else c: v for c, v in row.items()} for row in step["rows"]]
        heirs = [record_of(heir) if heir else "" for heir in step["heirs"]]
        if rows:
            yield self.page(label, "folded" if is_plain else "deleted", records, heirs, before=rows)
        if not is_plain and (needed := sorted(set(heirs) - {""})):
            yield self.page(label, "needed", needed, before=[{}] * len(needed))

    def set(self, step: dict[str, Any]) -> Iterator[Any]:
        after, before = (self.values(step["model"], step[side]) for side in ("new", "old"))
        yield self.page(step["model"], "changed", [record_of(step["row"])], after=[after], before=[before])

    def move(self, step: dict[str, Any]) -> Iterator[Any]:
        only = {column: texts[0] for column, texts in step["only"].items() if len(texts) == 1}
        after, before = (
            self.values(step["model"], {step["column"]: step[s], **only}) for s in ("new", "old")
        )
        if records := list(map(record_of, step["rows"])):
            yield self.page(
                step["model"], "moved", records, after=[after] * len(records), before=[before] * len(records)
            )

    def model(self, label: str) -> Any:
        app, _, name = label.lower().partition(".")
        # Such an app's models have no relations here.
        has_no_migrations = any(model.app_label == app for model in self.apps.real_models)
        return (installed if has_no_migrations else self.apps).all_models.get(app, {}).get(name)

    def fields(self, label: str) -> dict[str, Any]:
        model = self.model(label)
        return {field.column: field for field in model._meta.local_concrete_fields} if model else {}

    def values(self, label: str, texts: dict[str, Any]) -> dict[str, Any]:
        """The database reads its own text. If the field has another type by now, the text stays."""
        fields, values = self.fields(label), {}
        for column, text in texts.items():
            field, one = fields.get(column), type(self.merge).objects.using(self.database)
            try:
                with transaction.atomic(self.database):
                    cast = Cast(models.Value(text), stored_as(field)) if field else None
                    value = dump(field, one.values_list(cast, flat=True)[0]) if field else text
            except DataError:
                value = text
            values[field.name if field else column] = JSON_NULL if value is None and text else value
        return values

    def page(self, label: str, kind: str, records: list[str], heirs: Any = None, **sides: list[Any]) -> Any:
        names = list(next((rows[0] for rows in sides.values() if rows), ()))
        data: dict[str, Any] = {"files": [0] * len(records), "rows": [0] * len(records), "donors": {}}
        data |= {side: [[row[name] for row in rows] for name in names] for side, rows in sides.items()}
        return self.apps.get_model("linking", "JournalPage")(
            cause=f"merge:{self.merge.pk}",
            entity=label.lower(),
            kind=kind,
            fields=names,
            records=records,
            entries=json.dumps(data | ({"heirs": heirs} if kind == "folded" else {}), default=str),
            written_at=self.merge.merged_at,
        )


def record_of(key: list[str]) -> str:
    return key[0] if len(key) == 1 else json.dumps(key)


def convert_merges(apps: Any, editor: Any) -> None:
    database = editor.connection.alias
    merges, pages, leftovers = (
        apps.get_model("linking", n).objects.using(database) for n in ("Merge", "JournalPage", "Leftover")
    )
    merges.filter(snapshot__isnull=True).update(is_pruned=True)
    for merge in merges.filter(snapshot__isnull=False).order_by("pk").iterator(20):
        made = pages.bulk_create(Converter(apps, database, merge).pages())
        for page in made if merge.undone_at else ():  # what its unmerge could not take back
            leftovers.create(cause=page.cause, entity=page.entity, records=page.records, last_page=0)
    editor.execute(RENUMBER)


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
                        choices=[
                            ("draft", "Draft"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                            ("undone", "Undone"),
                        ],
                        default="queued",
                        max_length=16,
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
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="BatchGroup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("records", models.JSONField(help_text="Record ids as text, the survivor first.")),
                ("score", models.FloatField()),
                (
                    "fingerprint",
                    models.TextField(blank=True, help_text="Of its plan, which the merge must still match."),
                ),
                (
                    "changes",
                    models.JSONField(
                        default=list, help_text="The labels of the models whose rows it changes."
                    ),
                ),
                ("deletes", models.JSONField(default=list)),
                ("problem", models.JSONField(help_text="A message.", null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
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
                            ("saying", "Saying"),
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
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="DigestKey",
            fields=[
                ("entity", models.TextField(primary_key=True, serialize=False)),
                ("key", models.TextField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="FirstNames",
            fields=[
                ("entity", models.TextField(primary_key=True, serialize=False)),
                ("label", models.TextField()),
                (
                    "fields",
                    models.JSONField(default=dict, help_text="By present name. A rename swaps two of them."),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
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
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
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
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Leftover",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("cause", models.TextField(db_collation="C")),
                ("entity", models.TextField(db_collation="C")),
                ("records", models.JSONField(help_text="Record ids, as text.")),
                (
                    "last_page",
                    models.BigIntegerField(help_text="The journal's last page when they were last tried."),
                ),
                (
                    "feed_runs",
                    models.JSONField(default=list, help_text="The causes whose feeds kept any record then."),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="MergeBatch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("entity", models.TextField()),
                ("scope", models.TextField(blank=True, help_text="Blank if it may span several.")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("planning", "planning"),
                            ("planned", "planned"),
                            ("merging", "merging"),
                            ("merged", "merged"),
                            ("unmerging", "unmerging"),
                            ("unmerged", "unmerged"),
                        ],
                        default="planning",
                        max_length=16,
                    ),
                ),
                (
                    "on_duplicate",
                    models.JSONField(default=list, help_text="Policies, as the command takes them."),
                ),
                ("sort", models.JSONField(default=list)),
                ("created_by", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name_plural": "merge batches",
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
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
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AlterModelOptions(
            name="alias",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "verbose_name_plural": "aliases",
            },
        ),
        migrations.AlterModelOptions(
            name="answer",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "verbose_name": "remembered answer",
                "verbose_name_plural": "remembered answers",
            },
        ),
        migrations.AlterModelOptions(
            name="change",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="indexstate",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="keyentry",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="merge",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "verbose_name": "past merge",
                "verbose_name_plural": "past merges",
            },
        ),
        migrations.AlterModelOptions(
            name="mergedid",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="mergepart",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="pair",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="question",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "verbose_name": "question",
                "verbose_name_plural": "questions",
            },
        ),
        migrations.AlterModelOptions(
            name="scan",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="storedsuggestion",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "verbose_name": "duplicate",
                "verbose_name_plural": "duplicates",
            },
        ),
        migrations.RemoveIndex(
            model_name="storedsuggestion",
            name="linking_sto_scan_id_83d3d7_idx",
        ),
        migrations.AddField(
            model_name="merge",
            name="is_pruned",
            field=models.BooleanField(default=False, help_text="Its pages of the journal are gone."),
        ),
        migrations.AddField(
            model_name="scan",
            name="checksums",
            field=models.BinaryField(default=bytes, help_text="One of eight bytes for each record."),
        ),
        migrations.AddField(
            model_name="scan",
            name="followed_at",
            field=models.DateTimeField(help_text="When changes were last worked into the list.", null=True),
        ),
        migrations.AddField(
            model_name="scan",
            name="min_score",
            field=models.FloatField(default=0.5),
        ),
        migrations.AddField(
            model_name="scan",
            name="state",
            field=models.TextField(blank=True, help_text="A checksum of all that the list was made from."),
        ),
        migrations.AddField(
            model_name="storedsuggestion",
            name="group",
            field=models.PositiveIntegerField(help_text="The group that both records are in.", null=True),
        ),
        migrations.AddField(
            model_name="storedsuggestion",
            name="group_score",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="storedsuggestion",
            name="is_dismissed",
            field=models.BooleanField(default=False, help_text="As of when the groups were made."),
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
        migrations.AlterField(
            model_name="storedsuggestion",
            name="reasons",
            field=linking.models.suggestions.ReasonsField(),
        ),
        migrations.AddIndex(
            model_name="storedsuggestion",
            index=models.Index(fields=["scan", "-score", "id"], name="linking_duplicates_best_first"),
        ),
        migrations.AddConstraint(
            model_name="backgroundjob",
            constraint=models.UniqueConstraint(fields=("kind", "subject"), name="linking_job_once"),
        ),
        migrations.AddField(
            model_name="batchgroup",
            name="merge",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="linking.merge"
            ),
        ),
        migrations.AddIndex(
            model_name="binding",
            index=models.Index(fields=["entity", "record"], name="linking_bin_entity_d6e1e9_idx"),
        ),
        migrations.AddIndex(
            model_name="binding",
            index=models.Index(
                condition=models.Q(("kind__in", ["row", "discarded"])),
                fields=["entity", "record"],
                name="linking_binding_of_rows",
            ),
        ),
        migrations.AddConstraint(
            model_name="feedstate",
            constraint=models.UniqueConstraint(fields=("entity", "scope", "name"), name="linking_feed_once"),
        ),
        migrations.AddIndex(
            model_name="journalpage",
            index=linking.models.base.GinIndex(
                fields=["records"], name="linking_journal_records", opclasses=["jsonb_path_ops"]
            ),
        ),
        migrations.AddIndex(
            model_name="journalpage",
            index=models.Index(fields=["cause"], name="linking_journal_cause"),
        ),
        migrations.AddIndex(
            model_name="journalpage",
            index=models.Index(fields=["entity", "id"], name="linking_journal_entity"),
        ),
        migrations.AddIndex(
            model_name="journalpage",
            index=models.Index(fields=["reverts"], name="linking_journal_reverts"),
        ),
        migrations.AddField(
            model_name="batchgroup",
            name="batch",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="groups", to="linking.mergebatch"
            ),
        ),
        migrations.AddIndex(
            model_name="passedover",
            index=models.Index(fields=["entity", "record"], name="linking_pas_entity_3cf6a9_idx"),
        ),
        migrations.RunPython(copy_pages, migrations.RunPython.noop),
        migrations.RunPython(convert_merges, migrations.RunPython.noop),
        migrations.RunSQL([JOBS, FINGERPRINTS, MERGES], migrations.RunSQL.noop),
        migrations.RunPython(bind_answered_rows, migrations.RunPython.noop),
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE", migrations.RunSQL.noop),
        migrations.DeleteModel(
            name="Chore",
        ),
        migrations.DeleteModel(
            name="Lock",
        ),
        migrations.RemoveField(
            model_name="merge",
            name="snapshot",
        ),
        migrations.RemoveField(
            model_name="storedsuggestion",
            name="rank",
        ),
    ]
