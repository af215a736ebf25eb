"""Files a chunk's questions, and keeps its held rows whole."""

from collections import Counter

from importer.models import HeldRow
from importer.pipeline.chunk import Chunk
from importer.pipeline.planning import lateness
from importer.pipeline.planning.links import Links
from importer.pipeline.planning.ties import Ties
from importer.pipeline.rows import STORED, Row, Unit
from importer.pipeline.surveying.survey import fingerprint
from importer.reading import dump_cells
from linking import db, review
from linking.rules.matching import Cover, Subject
from linking.models import Answer, Question
from linking.review.memory import About
from linking.values import Values, dump_values


def hold_rows(chunk: Chunk) -> None:
    units = [unit for unit in chunk.units if unit.outcome == "held"]
    if not units:
        return
    questions: dict[tuple[str, About], Question] = {}
    for label, desk in chunk.desks.items():
        asks = [ask for unit in units for ask in unit.asks if ask.keys is desk.keys]
        questions |= {(label, about): q for about, q in review.ask(asks, desk.memory, desk.made).items()}
    seen: Counter[str] = Counter()
    ties = Ties(chunk)
    rows = [(_held_row(chunk, unit, row, seen, ties), unit) for unit in units for row in unit.rows]
    db.rows_of(HeldRow).bulk_create([held for held, _ in rows], batch_size=1000)
    pairs = {(held.pk, questions[a.keys.entity.label, a.about].pk) for held, unit in rows for a in unit.asks}
    db.copy(HeldRow.questions.through._meta.db_table, ["heldrow_id", "question_id"], sorted(pairs))


def _held_row(chunk: Chunk, unit: Unit, row: Row, seen: Counter[str], ties: Ties) -> HeldRow:
    job, keys = chunk.job, chunk.own.keys
    content = job.content(row)
    seen[content] += 1
    held = HeldRow(
        run=job.run,
        file=row.file,
        number=row.number,
        cells=dump_cells(row.cells),
        entity=keys.entity.label,
        keys=dump_values(keys.entity.model, _key_fields(chunk, row)),
        anchor=keys.anchor(row.reference) if row.reference else None,
        content=content,
        fingerprint=row.fingerprint or fingerprint(job, content, seen[content]),
        baseline=lateness.baseline(chunk, unit),
        ties=ties.of(row),
    )
    if earlier := job.inputs[row.file].held.get(row.number):  # held again: it is still as old as it was
        held.superseded, held.ties = earlier.superseded, held.ties | earlier.ties
        is_named = lateness.is_named(chunk, row)
        seen_now = held.baseline if is_named else {pk: {} for pk in held.baseline}
        held.baseline = seen_now | earlier.baseline
    return held


def remember_separated(chunk: Chunk) -> None:
    """Each row that was kept separate finds its own record from now on: by its keys, else by its content."""
    for given, all_units in chunk.separated:
        units = [unit for unit in all_units if unit.outcome in (*STORED, "held") and unit.rows[0].reference]
        # A row that waits for another answer has no record yet. A blank one asks for its own.
        records = ["" if (pk := chunk.own.pk_of(unit.record)) is None else str(pk) for unit in units]
        references = Counter(unit.rows[0].reference for unit in all_units)
        asks = [
            _about_row(chunk, unit.rows[0], by_content=references[unit.rows[0].reference] > 1)
            for unit in units
        ]
        answers = [
            Answer(
                question_id=given.question_id,
                action=Answer.Action.SEPARATE,
                record=record,
                candidates=list(filter(None, records)),
                answered_by=given.answered_by,
                answered_at=given.answered_at,
                **ask.topic(),
            )
            for ask, record in zip(asks, records, strict=True)
            if any(ask.reference)
        ]
        db.rows_of(Answer).bulk_create(answers)


def _about_row(chunk: Chunk, row: Row, *, by_content: bool) -> review.Ask:
    keys, values = chunk.own.keys, _key_fields(chunk, row)
    # The row's own reference was made before the records of its key's links had ids.
    reference = keys.reference(values, keys.names(row.reference or ()))
    about = About(Subject(Cover.REFERENCE, reference))
    if by_content:
        about = About(Subject(Cover.ROW, reference), chunk.job.content(row))
    return review.Ask(keys, about, Question.Kind.CONFLICT, reference, values)


def _key_fields(chunk: Chunk, row: Row) -> Values:
    values = Links(chunk).key_values(row)
    return {name: value for name, value in values.items() if name in chunk.own.keys.fields}
