"""Format 1 kept what a merge did in a snapshot: a list of steps, with each value as the database's text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from django.apps import apps as installed
from django.db import DataError, migrations, models, transaction
from django.db.models.functions import Cast

from linking.history.journal import JSON_NULL
from linking.values import dump, stored_as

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
    """Turns one merge's snapshot into pages."""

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


def convert(apps: Any, editor: Any) -> None:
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


class Migration(migrations.Migration):
    dependencies = [("linking", "0004_duplicate_groups")]

    operations = [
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
            ],
            options={"default_permissions": ()},
        ),
        migrations.AddField(
            model_name="merge",
            name="is_pruned",
            field=models.BooleanField(default=False, help_text="Its pages of the journal are gone."),
        ),
        migrations.RunPython(convert, migrations.RunPython.noop),
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE", migrations.RunSQL.noop),
        migrations.RemoveField(model_name="merge", name="snapshot"),
    ]
