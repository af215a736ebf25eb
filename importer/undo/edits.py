"""Telling what is still as the run left it from what has been edited since."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from importer.undo.batches import Batch, Net
from importer.undo.since import Merges, later_runs, targets_now
from importer.undo.work import Work, is_stamp
from linking import aliases
from linking.history import journal
from linking.values import AnyField, is_blank, load

EDITED = "edited since the import"


def find_edits(batch: Batch, merges: Merges) -> None:
    """Keeps each edited field of a record that the run changed, and the whole of one that it created."""
    fields = batch.work.fields
    _keep_merged(batch, merges)
    batch.setters = later_runs(batch)
    for pk, name in (*batch.setters, *_differences(batch)):
        if pk in batch.now and name in fields and not is_stamp(fields[name]):
            _keep_edit(batch, pk, name)


def _keep_edit(batch: Batch, pk: Any, name: str) -> None:
    work, net, setter = batch.work, batch.nets[pk], batch.setters.get((pk, name))
    reason = f"set since by run {setter}" if setter else EDITED
    if net.created:
        work.keep(pk, "", f"{name} was {reason}")
    elif name in net.after:
        # Where a later run has put the old value back, its own undo would bring this run's back.
        if setter or not journal.holds(work.fields[name], batch.now[pk][name], net.before[name]):
            work.keep(pk, name, reason)
        else:
            del net.after[name]


def _keep_merged(batch: Batch, merges: Merges) -> None:
    work = batch.work
    for pk, survivor in aliases.survivors(work.entity, batch.nets.keys() - batch.now.keys()).items():
        work.keep(pk, "", f"merged into {survivor} since the import")
    for pk, net in batch.nets.items() if merges.parts else ():
        if pk in batch.now and (merge := merges.parts.get((work.entity.label, str(pk)))):
            if net.created:
                work.keep(pk, "", f"it takes part in merge {merge}")
            for name in () if net.created else net.after:
                giver = merges.given.get((work.entity.label, str(pk), name))
                if giver and giver.merged_at > batch.times[net.page_of(name)]:
                    work.keep(pk, name, f"{giver} gave it its value")


def _differences(batch: Batch) -> Iterator[tuple[Any, str]]:
    """A link that has only followed its target, into a merge or out of existence, is no edit."""
    work = batch.work
    moved: dict[str, dict[Any, Any]] = defaultdict(dict)
    for pk, now in batch.now.items():
        net = batch.nets[pk]
        for name in _differing(work, net, now):
            if work.fields[name].is_relation and net.after.get(name) is not None:
                moved[name][pk] = load(work.fields[name], net.after[name])
            else:
                yield pk, name
        if net.created:  # it has earlier values only if it was edited between two of the run's writes
            yield from ((pk, name) for name in net.before)
    for name, links in moved.items():
        targets = targets_now(work.fields[name], links.values())
        yield from ((pk, name) for pk, target in links.items() if batch.now[pk][name] != targets.get(target))


def _differing(work: Work, net: Net, now: dict[str, Any]) -> Iterator[str]:
    for name, value in net.after.items():
        if value != now[name] and not journal.holds(work.fields[name], now[name], value):
            yield name
    if net.created and len(net.after) < len(now):  # the model has gained fields
        yield from (n for n in now.keys() - net.after.keys() if not is_untouched(work.fields[n], now[n]))


def is_untouched(field: AnyField, value: Any) -> bool:
    """Whether a field that nobody set could have this value."""
    if field.primary_key or field.generated or is_stamp(field) or getattr(field, "auto_now_add", False):
        return True
    if field.has_default():
        default = field.get_default()
        return bool(value == default or default != field.get_default() or _is_clock(field))
    if field.has_db_default():
        return hasattr(field.db_default, "resolve_expression") or bool(value == field.db_default)
    return is_blank(value)


def _is_clock(field: AnyField) -> bool:
    return callable(field.default) and field.get_internal_type() in ("DateField", "DateTimeField")
