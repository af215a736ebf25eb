"""In format 1, only a run's notes said what its undo had kept. The journal now keeps just that of such a run."""

import json
from collections import defaultdict
from typing import Any

from django.db import migrations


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


class Migration(migrations.Migration):
    dependencies = [("importer", "0003_remembered_options"), ("linking", "0005_merges_in_journal")]

    operations = [migrations.RunPython(keep_what_was_kept, migrations.RunPython.noop)]
