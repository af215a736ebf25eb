"""Past merges, and Unmerge."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib import messages
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.http import HttpResponse

from linking.admin import records, unmerging, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, ReviewAdmin, Route, number, paged
from linking.entities import registry
from linking.errors import Refused


class MergeAdmin(ReviewAdmin):
    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.past, GET
        yield "<int:pk>/", "change", self.detail, GET
        yield "<int:pk>/unmerge/", "unmerge", self.unmerge, POST

    def is_open(self, viewer: Viewer) -> bool:
        return bool(visible.entities(viewer))

    def past(self, viewer: Viewer) -> HttpResponse:
        paging = paged(viewer, _merges(viewer).order_by("-pk"), self.list_per_page)
        listed = list(_described(viewer, list(paging["page"])))
        return self.render(viewer, "merges", "Past merges", listed=listed, **paging)

    def detail(self, viewer: Viewer, pk: int) -> HttpResponse:
        merge = _merge(viewer, pk)
        [one] = _described(viewer, [merge])
        fields = records.shown_fields(viewer, registry[merge.entity], one["record"])
        sources = [(records.label(f), merge.sources[f.name]) for f in fields if f.name in merge.sources]
        return self.render(viewer, "merged", f"Merge {pk}", one=one, sources=sources)

    def unmerge(self, viewer: Viewer, pk: int) -> HttpResponse:
        """The trial is a POST too: it takes the write lock."""
        merge, data = _merge(viewer, pk), viewer.request.POST
        if "confirm" not in data:
            outcome, [one] = unmerging.rehearse(viewer, merge), _described(viewer, [merge])
            return self.render(viewer, "unmerge", f"Undo merge {pk}?", one=one, outcome=outcome)
        outcome = unmerging.perform(viewer, merge, list(map(number, data.getlist("merge"))))
        names = ", ".join(f"“{record}”" for record in outcome.restored)
        messages.success(viewer.request, f"Merge {pk} is undone. Restored: {names}.")
        for text in outcome.kept:
            messages.warning(viewer.request, f"Left as it is: {text}")
        return self.back(viewer)


def _merges(viewer: Viewer) -> QuerySet[Any]:
    is_undoable = ExpressionWrapper(Q(snapshot__isnull=False, undone_at=None), BooleanField())
    return visible.merges(viewer).annotate(is_undoable=is_undoable)


def _merge(viewer: Viewer, pk: int) -> Any:
    if (merge := _merges(viewer).filter(pk=pk).first()) is None:
        raise Refused(f"There is no merge {pk}.")
    return merge


def _described(viewer: Viewer, merges: Sequence[Any]) -> Iterator[dict[str, Any]]:
    ids = defaultdict(set)
    for merge in merges:
        ids[merge.entity].add(merge.survivor)
    stored = {label: records.follow(viewer, registry[label], named) for label, named in ids.items()}
    allowed = {label: unmerging.may_unmerge(viewer, registry[label].model) for label in ids}
    for merge in merges:
        model, record = registry[merge.entity].model, stored[merge.entity].get(merge.survivor)
        yield {
            "merge": merge,
            "noun": model._meta.verbose_name,
            "losers": records.counted(len(merge.losers), model),
            "record": record,
            "url": viewer.record_url(model, record.pk) if record else "",
            "may_unmerge": merge.is_undoable and allowed[merge.entity],
        }
