"""A held row may wait for weeks. On release it must not undo what has been set since."""

from collections import defaultdict
from typing import Any

from importer.models import HeldRow
from importer.pipeline.chunk import Chunk
from importer.pipeline.planning.folding import Draft
from importer.pipeline.rows import STORED, Row, Unit
from linking import aliases, db
from linking.entities import entity_or_plain
from linking.history import journal
from linking.matching import New
from linking.values import Values, dump_values, is_blank, load_values


def baseline(chunk: Chunk, unit: Unit) -> dict[str, Values]:
    """The present values of each stored record that the unit's rows may turn out to be."""
    own = [ask for ask in unit.asks if ask.keys is chunk.own.keys and ask.reference == unit.rows[0].reference]
    records = {unit.record, *(record for ask in own for record in ask.candidates)}
    return {str(pk): _snapshot(chunk, chunk.own.records[pk]) for pk in records if pk in chunk.own.records}


def _snapshot(chunk: Chunk, values: Values) -> Values:
    schema = chunk.schema
    names = [*schema.columns, *(name for name, relation in schema.relations.items() if not relation.many)]
    return dump_values(schema.model, {name: values[name] for name in names if name in values})


def protected_fields(chunk: Chunk, draft: Draft, record: Any) -> set[str]:
    protected: set[str] = set()
    for row in draft.rows:
        held = chunk.job.inputs[row.file].held[row.number]
        protected.update(*held.superseded.values())
        if str(record) in held.baseline or not is_named(chunk, row):
            edited = _edited(chunk, record, held.baseline.get(str(record), {}))
            protected |= edited - _merged_in(chunk, record, held, edited)
    return protected


def was_made_by_run(chunk: Chunk, record: Any) -> bool:
    """A link may have created the record while its own rows were held."""
    pages = journal.pages_of(chunk.job.run.cause).filter(entity=chunk.own.entity.label, kind="created")
    return pages.filter(records__contains=[str(record)]).exists()


def is_named(chunk: Chunk, row: Row) -> bool:
    """A person who names a record that was no candidate has its present values before their eyes."""
    return getattr(chunk.own.settlement.verdicts.get(row.reference or ()), "vouched", False)


def _edited(chunk: Chunk, record: Any, then: Values) -> set[str]:
    model = chunk.schema.model
    before, now = load_values(model, then), chunk.own.records[record]

    def is_edited(name: str, value: Any) -> bool:
        if name in before:
            return bool(value != before[name])
        return not is_blank(value) and not _is_default(chunk, name, value)

    return {name for name, value in now.items() if is_edited(name, value)}


def _merged_in(chunk: Chunk, record: Any, held: HeldRow, names: set[str]) -> set[str]:
    """A value is no newer for having come from a loser, nor a link for having followed its target."""
    entity, now, merged = chunk.own.entity, chunk.own.records[record], set()
    for pk, then in held.baseline.items() if names else ():
        if pk == str(record) or _successor(chunk, entity.model, pk) == record:
            for name, old in load_values(entity.model, then).items():
                target = getattr(entity.get_field(name), "target_field", None)
                if name in names and old is not None and target and target.primary_key:
                    merged |= {name} if _successor(chunk, target.model, old) == now[name] else set()
                elif name in names and old == now[name] and not is_blank(old):
                    merged.add(name)
    return merged


def _successor(chunk: Chunk, model: Any, pk: Any) -> Any:
    if (model, pk) not in chunk.successors:
        chunk.successors[model, pk] = aliases.survivors(entity_or_plain(model), [pk]).get(pk)
    return chunk.successors[model, pk]


def _is_default(chunk: Chunk, name: str, value: Any) -> bool:
    return bool(chunk.own.entity.get_field(name).default == value)


def overtake(chunk: Chunk) -> None:
    """Tell the held rows of the same records what this chunk's rows have set."""
    waiting = db.rows_of(HeldRow).filter(entity=chunk.own.entity.label).exclude(anchor=None)
    if not waiting.exists():
        return
    by_anchor: dict[str, list[tuple[Unit, Row]]] = defaultdict(list)
    for unit in chunk.units:
        for row in unit.rows if unit.outcome in STORED else ():
            if row.reference:
                by_anchor[chunk.own.keys.anchor(row.reference)].append((unit, row))
    rows = list(db.having(waiting, "anchor", by_anchor).only("run_id", "anchor", "baseline", "superseded"))
    for held in rows:
        for unit, row in by_anchor[held.anchor.hex]:
            _overtake(chunk, held, unit, row)
    db.rows_of(HeldRow).bulk_update(rows, ["baseline", "superseded"], batch_size=500)


def _overtake(chunk: Chunk, held: HeldRow, unit: Unit, row: Row) -> None:
    run, pk = chunk.job.run.pk, chunk.own.pk_of(unit.record)
    if held.run_id > run:  # an older row is being released, and the held one is to win over it
        touch = chunk.own.touched.get(pk)
        written = _snapshot(chunk, touch.values if touch else {})
        held.baseline[str(pk)] = held.baseline.get(str(pk), {}) | written
    elif held.run_id < run and _may_be_same(held, unit) and chunk.job.options.on_existing == "update":
        names = {*held.superseded.get(str(run), ()), *row.values, *row.links, *_replaced(chunk, row)}
        held.superseded[str(run)] = sorted(names)


def whole(name: str) -> str:
    """Marks a to-many link that a later row did not add to, but replaced or cleared."""
    return f"{name}:whole"


def _replaced(chunk: Chunk, row: Row) -> list[str]:
    links = ((chunk.schema.relations[name], numbers) for name, numbers in row.links.items())
    return [whole(r.name) for r, numbers in links if r.many and (r.link.replace or not numbers)]


def _may_be_same(held: HeldRow, unit: Unit) -> bool:
    """Namesakes share an anchor. A row that was held among several says nothing about which it is."""
    records = set(held.baseline)
    return len(records) < 2 and (isinstance(unit.record, New) or records <= {str(unit.record)})
