"""From release 0.1.0, whose data is called format 1. The linking app has copied the journal's pages."""

import json
from collections import defaultdict
from hashlib import blake2b
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import linking.models.base

BACK = """
INSERT INTO importer_journalpage (run_id, entity, created, link, fields, records, entries, written_at)
SELECT run.id, page.entity, kind = 'created', link, fields, records, entries, written_at
FROM linking_journalpage AS page JOIN importer_run AS run ON cause = 'run:' || run.id
WHERE reverts IS NULL AND kind <> 'deleted' ORDER BY page.id;
DELETE FROM linking_journalpage WHERE starts_with(cause, 'run:');
SET CONSTRAINTS ALL IMMEDIATE
"""


def narrowed(page: Any, places: list[int], names: list[str]) -> dict[str, Any]:
    """A page's columns with only some of its records and fields."""
    data = json.loads(page.entries)
    kept: dict[str, Any] = {name: [data[name][n] for n in places] for name in ("files", "rows")}
    kept["donors"] = {new: data["donors"][str(n)] for new, n in enumerate(places) if str(n) in data["donors"]}
    for side in data.keys() & {"after", "before"}:
        kept[side] = [[data[side][page.fields.index(name)][n] for n in places] for name in names]
    same = {name: getattr(page, name) for name in ("cause", "entity", "kind", "link", "written_at")}
    return same | {"fields": names, "records": [page.records[n] for n in places], "entries": json.dumps(kept)}


def keep_what_was_kept(apps: Any, editor: Any) -> None:
    """Only a run's notes said what its undo had kept. The journal now keeps just that of such a run."""
    labels = ("importer.Run", "importer.Note", "linking.JournalPage", "linking.Leftover")
    runs, notes, pages, leftovers = (apps.get_model(n).objects.using(editor.connection.alias) for n in labels)
    last_page = pages.order_by("pk").values_list("pk", flat=True).last() or 0
    for run in runs.exclude(undone_at=None).values_list("pk", flat=True):
        kept: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for data in notes.filter(run=run, kind="kept", data__has_key="record").values_list("data", flat=True):
            kept[data["model"].lower()][data["record"]].add(data["field"])
        for label, records in kept.items():
            leftovers.create(cause=f"run:{run}", entity=label, records=sorted(records), last_page=last_page)
        for pk in list(pages.filter(cause=f"run:{run}").values_list("pk", flat=True)):
            page, shapes = pages.get(pk=pk), defaultdict(list)
            for n, record in enumerate(page.records):
                left = kept[page.entity].get(record, set())
                shapes[tuple(name for name in page.fields if not left.isdisjoint(["", name]))].append(n)
            page.delete()
            for n, (names, places) in enumerate(shapes.items()):
                if names:
                    pages.create(pk=pk + n, **narrowed(page, places, list(names)))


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
    dependencies = [("importer", "0001_initial"), ("linking", "0002_journal_and_bindings")]

    operations = [
        migrations.AlterModelOptions(
            name="checkpoint",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="columnmapping",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="draft",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="heldrow",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="note",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "ordering": ("file", "number", "pk"),
            },
        ),
        migrations.AlterModelOptions(
            name="run",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "verbose_name": "run",
                "verbose_name_plural": "runs",
            },
        ),
        migrations.AlterModelOptions(
            name="source",
            options={"base_manager_name": "objects", "default_permissions": (), "ordering": ("position",)},
        ),
        migrations.AlterModelOptions(
            name="uploadpart",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AddField(
            model_name="columnmapping",
            name="confirmed_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="columnmapping",
            name="options",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="draft",
            name="by_header",
            field=models.JSONField(
                help_text="The choices made by hand, kept when it is read again.", null=True
            ),
        ),
        migrations.AddField(
            model_name="draft",
            name="joins",
            field=models.JSONField(db_default=[], default=list, help_text="The ids of its joins' questions."),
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
            name="error_code",
            field=models.JSONField(help_text="The error as a Message, if it was one.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="feed",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="run",
            name="resembling",
            field=models.JSONField(
                db_default={},
                default=dict,
                help_text="For each path that was looked at, its new look-alikes.",
            ),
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
                    ("create", "Create"),
                    ("update", "Update"),
                    ("resembling", "Resembling"),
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
            name="Release",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("answer", models.BigIntegerField(db_index=True)),
                (
                    "data",
                    models.JSONField(help_text="The rows, and what their release added to the run's report."),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="importer.run"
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
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddIndex(
            model_name="rowtrace",
            index=linking.models.base.GinIndex(fields=["records"], name="importer_trace_records"),
        ),
        migrations.AddField(
            model_name="heldrow",
            name="identifiers",
            field=models.JSONField(default=dict, help_text="Its values for each identifying key."),
        ),
        migrations.AddField(
            model_name="heldrow",
            name="conflicts",
            field=models.JSONField(
                default=list, help_text="The ids of the conflicts between links that have held it."
            ),
        ),
        migrations.RunPython(keep_what_was_kept, migrations.RunPython.noop),
        migrations.RunPython(bind_discarded_rows, migrations.RunPython.noop),
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE", BACK),
        migrations.RemoveField(
            model_name="heldrow",
            name="anchor",
        ),
        migrations.RemoveField(
            model_name="heldrow",
            name="keys",
        ),
        migrations.DeleteModel(
            name="JournalPage",
        ),
    ]
