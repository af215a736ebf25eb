"""Work out what happens to the rows around a merge: which move, which are folded, which clash."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from django.db import models
from psycopg.sql import quote as literal

from linking import db, trees
from linking.history import journal
from linking.merging.plans import Clash, Fold, Move, record_name
from linking.messages import msg, noop
from linking.relations import Relation, relations_to
from linking.rules.graphs import needs_first
from linking.tables.text import Row, RowId, Table, Tables, UniqueRule
from linking.values import AnyField, Values, concrete, is_stamped

IDENTICAL = noop("identical")
DROPPED = noop("dropped by a person")


class Redirects(dict[Relation, dict[str, str]]):
    """For each relation, old value to new value. Both are text."""

    def of(self, table: Table) -> dict[Relation, dict[str, str]]:
        return {relation: moves for relation, moves in self.items() if relation.model is table.model}

    def columns(self, table: Table) -> list[str]:
        return [str(relation.field.column) for relation in self.of(table)]

    def row_after(self, table: Table, row: Row) -> Row:
        after = dict(row)
        for relation, moves in self.of(table).items():
            old = row[str(relation.field.column)]
            if old in moves and all(row[column] in types for column, types in type_filter(relation).items()):
                after[str(relation.field.column)] = moves[old]
        return after

    def values_after(self, model: type[models.Model], values: Values) -> Values:
        after = dict(values)
        for relation, moves in self.items():
            name = relation.field.name
            if issubclass(model, relation.model) and not relation.types and str(values.get(name)) in moves:
                after[name] = relation.field.to_python(moves[str(values[name])])
        return after

    def touched(self, table: Table) -> str:
        """SQL for the rows that move, and those that they move in with."""
        either = (pointing(table, r, {*moves, *moves.values()}) for r, moves in self.of(table).items())
        return f"({' OR '.join(either)})"

    def collisions(self, table: Table, rule: UniqueRule, where: str) -> list[list[RowId]]:
        """The groups of rows that would break ``rule``. The database compares them, and writes nothing."""
        query = (
            f"SELECT array_agg(linking_id) FROM {self._under(rule, table, where)}"
            f" GROUP BY {', '.join(f'ROW({part})' for part in rule.parts)} HAVING count(*) > 1"
        )
        return sorted(sorted(map(tuple, group)) for (group,) in db.execute(query))

    def rivals(self, table: Table, rule: UniqueRule, where: str, row: Row) -> list[RowId]:
        """The rows that would break ``rule`` together with ``row``, which is not stored."""
        cells = (f"CAST({literal(text)} AS {table.types[c]}) AS {db.quote(c)}" for c, text in row.items())
        new = f"(SELECT {', '.join(cells)}) AS unstored WHERE {rule.condition}"
        same = "IS NOT DISTINCT FROM" if rule.nulls_equal else "="
        equal = " AND ".join(f"({part}) {same} (SELECT {part} FROM {new})" for part in rule.parts)
        query = f"SELECT linking_id FROM {self._under(rule, table, where)} AND {equal}"
        return [tuple(row_id) for (row_id,) in db.execute(f"{query} AND EXISTS (SELECT FROM {new})")]

    def _under(self, rule: UniqueRule, table: Table, where: str) -> str:
        """SQL, up to its conditions, for the rows that ``rule`` covers once they have moved."""
        ids = ", ".join(f"{db.quote(column)}::text" for column in table.key)
        columns = ", ".join(self._columns_after(table))
        present = [] if rule.nulls_equal else [f"({part}) IS NOT NULL" for part in rule.parts]
        return (
            f"(SELECT ARRAY[{ids}] AS linking_id, {columns} FROM {table.name} WHERE {where}) AS moved"
            f" WHERE {' AND '.join([rule.condition, *present])}"
        )

    def _columns_after(self, table: Table) -> Iterator[str]:
        for column in table.types:
            cases = " ".join(
                f"WHEN {pointing(table, relation, [old])} THEN {literal(new)}"
                for relation, moves in self.of(table).items()
                if relation.field.column == column
                for old, new in moves.items()
            )
            name = db.quote(column)
            yield f"CASE {cases} ELSE {name} END AS {name}" if cases else name


def type_filter(relation: Relation) -> dict[str, list[str]]:
    """What else a row must hold for a generic key to mean this model."""
    return {str(relation.type_field.column): list(map(str, relation.types))} if relation.type_field else {}


def pointing(table: Table, relation: Relation, texts: Collection[str]) -> str:
    """SQL for the rows that point at any of ``texts``."""
    wanted = {str(relation.field.column): texts, **type_filter(relation)}
    return f"({' AND '.join(table.among(column, values) for column, values in wanted.items())})"


class Rewiring:
    """Reads only. With ``lock`` it locks each row that it may delete, before it reads what points there.

    Folding a row redirects what points at it, which may make more rows collide. So ``settle`` goes
    round until nothing changes.
    """

    def __init__(self, drops: Collection[str], *, lock: bool) -> None:
        self.drops, self.lock = set(drops), lock
        self.tables, self.redirects = Tables(), Redirects()
        self.survivor: dict[Table, Row] = {}  # its rows as they will be
        self.heirs: defaultdict[Table, dict[RowId, Row | None]] = defaultdict(dict)  # of the rows that go
        self.folds: list[Fold] = []
        self.clashes: dict[frozenset[str], Clash] = {}
        self.blockers: set[str] = set()
        self._replaced: list[tuple[Table, Row]] = []
        self._mirrors: dict[str, str] = {}  # by name, a symmetrical link's row for the other direction
        self._relations = cache(relations_to)

    def merge(self, table: Table, rows: list[Row], result: Row) -> None:
        """Start from one table's rows of the records themselves, the survivor's first."""
        self.survivor[table] = result
        self.heirs[table].update({table.id_of(row): result for row in rows[1:]})
        self._replaced += [(table, row) for row in rows]

    def settle(self) -> None:
        state = None
        while state != (state := (len(self._replaced), [dict(moves) for moves in self.redirects.values()])):
            self.clashes.clear()
            self._redirect_all()
            for table in self.order():
                if self.redirects.of(table):
                    self._find_self_links(table)
                    self._find_collisions(table)

    def order(self) -> list[Table]:
        """The tables to write. Each comes before those that it points at, unless they form a circle."""

        def pointing_at(table: Table) -> Iterator[Table]:
            return (self.tables[one.model] for one in self.redirects if one.target.model is table.model)

        seen: set[Table] = set()
        return [table for start in list(self.heirs) for table, _ in needs_first(start, pointing_at, seen)]

    def others(self, table: Table) -> str:
        """SQL for every row but the survivor's own, whose fields are decided apart."""
        row = self.survivor.get(table)
        return f"NOT {table.having_ids([table.id_of(row)])}" if row else "true"

    def staying(self, table: Table) -> str:
        """SQL for the other rows that are not deleted."""
        return f"{self.others(table)} AND NOT {table.having_ids(self.heirs.get(table, ()))}"

    def heir(self, table: Table, row_id: RowId) -> Row | None:
        """The row that stands for a deleted one in the end, as it is before it moves."""
        row = self.heirs[table][row_id]
        return self.heir(table, table.id_of(row)) if row and table.id_of(row) in self.heirs[table] else row

    def id_after(self, table: Table, row: Row | None) -> RowId | None:
        return table.id_of(self.redirects.row_after(table, row)) if row else None

    def moves(self) -> Iterator[Move]:
        for relation, moves in self.redirects.items():
            table = self.tables[relation.model]
            if count := table.count(f"{pointing(table, relation, moves)} AND {self.staying(table)}"):
                yield Move(relation.model, relation.field.name, count)

    def open_clashes(self) -> list[Clash]:
        """A symmetrical link clashes in both of its directions, and a person is asked about one."""
        once: dict[frozenset[str], Clash] = {}
        for names, clash in self.clashes.items():
            once.setdefault(frozenset(min(name, self._mirrors.get(name, name)) for name in names), clash)
        return list(once.values())

    def rivals(self) -> Iterator[str]:
        """An obstacle for each other record with which the survivor's values would break a unique rule."""
        text = noop("The merged values would break the unique rule %(rule)s with %(record)s.")
        for table, result in self.survivor.items():
            before = next(row for one, row in self._replaced if one is table)
            changed = [column for column in result if result[column] != before[column]]
            rules = _rules_on(table, changed + self.redirects.columns(table))  # or a row moves onto its value
            unforeseen = list(_rules_on(table, list(table.generated)))  # ``result`` has their old values
            for rule in (rule for rule in rules if rule not in unforeseen):
                for rival in self.redirects.rivals(table, rule, self.staying(table), result):
                    yield msg(text, rule=rule.name, record=record_name(table.model, rival[0]))

    def _redirect_all(self) -> None:
        for table, row in self._replaced:
            row_id = table.id_of(row)
            heir = self.heir(table, row_id) if row_id in self.heirs[table] else self.survivor[table]
            after = self.redirects.row_after(table, heir) if heir else {}
            for relation in self._relations(table.model):
                if relation.target.model is table.model:
                    column = str(relation.target.column)
                    self._redirect(relation, row[column], after.get(column))

    def _redirect(self, relation: Relation, old: str | None, new: str | None) -> None:
        if old == new or relation.held(old) is None:
            return
        if relation.database != db.alias():
            why = noop("from the database '%(database)s', which a merge cannot write")
            self._block(relation, old, msg(why, database=relation.database))
        elif relation.held(new) is None:
            self._block(relation, old, msg("which would have nothing to point at"))
        else:
            self.redirects.setdefault(relation, {})[str(old)] = str(new)
            # A one-to-one may be a primary key, which others point at in turn.
            for onward in self._relations(relation.model):
                if onward.target == relation.field and self.redirects.get(onward, {}).get(str(old)) != new:
                    self._redirect(onward, old, new)

    def _block(self, relation: Relation, old: str | None, why: str) -> None:
        if relation.rows([old]).exists():
            record = record_name(relation.target.model, old, relation.target.attname)
            field, nouns = relation.field.verbose_name, relation.model._meta.verbose_name_plural
            text = noop("%(record)s is the %(field)s of some %(nouns)s, %(why)s.")
            self.blockers.add(msg(text, record=record, field=field, nouns=nouns, why=why))

    def _find_self_links(self, table: Table) -> None:
        own = (f for f in journal.fields_through(table.model) if journal.ends(f)[0].model is table.model)
        if not (field := next((f for f in own if concrete(f.related_model) is concrete(f.model)), None)):
            return
        ends = field.m2m_column_name(), field.m2m_reverse_name()
        extra = [column for column in compared_columns(table) if column not in ends]
        where = f"{self.redirects.touched(table)} AND {self.staying(table)}"
        rows = table.read(where, lock=self.lock)
        if field.remote_field.symmetrical:
            self._mirrors = _mirrors(table, rows, *ends) | self._mirrors
            self.drops |= {self._mirrors[name] for name in self.drops & self._mirrors.keys()}
        for row_id, row in rows.items():
            after, name = self.redirects.row_after(table, row), table.name_of(row_id)
            if row[ends[0]] == row[ends[1]] or after[ends[0]] != after[ends[1]]:
                continue
            if not extra:
                self._fold(table, row, None, msg("it would link the survivor to itself"))
            elif name in self.drops:
                self._fold(table, row, None, DROPPED)
            else:
                data = {table.field_name(column): row[column] for column in extra}
                self._clash(table, msg("would link the survivor to itself"), {name: data})

    def _find_collisions(self, table: Table) -> None:
        for rule in _rules_on(table, self.redirects.columns(table)):
            where = f"{self.redirects.touched(table)} AND {self.staying(table)}"
            if self.lock:
                db.execute(
                    f"SELECT count(*) FROM (SELECT FROM {table.name} WHERE {where} FOR UPDATE) AS ours"
                )
            groups = self.redirects.collisions(table, rule, where)
            rows = table.read(table.having_ids([row_id for group in groups for row_id in group]))
            for group in groups:
                self._choose(table, [rows[row_id] for row_id in group if row_id in rows], rule.name)

    def _choose(self, table: Table, rows: list[Row], rule: str) -> None:
        """Keep one of the rows that collide: one that need not move, if there is a choice."""
        rows.sort(key=lambda row: self.redirects.row_after(table, row) != row)
        names = {table.name_of(table.id_of(row)): row for row in rows}
        if all(frozenset([name]) in self.clashes for name in names):
            return  # each links the survivor to itself, so none can stay
        wanted = [row for name, row in names.items() if name not in self.drops]
        if not wanted or any(self._differences(table, wanted)):
            shown = dict(zip(names, self._differences(table, rows), strict=True))
            self._clash(table, msg("would break the unique rule %(rule)s", rule=rule), shown)
            return
        for name, row in names.items():
            if row is not wanted[0]:
                self._fold(table, row, wanted[0], DROPPED if name in self.drops else IDENTICAL)

    def _differences(self, table: Table, rows: list[Row]) -> list[Row]:
        """For each row, its values in the fields where the rows will not all agree."""
        after = [self.redirects.row_after(table, row) for row in rows]
        columns = [column for column in compared_columns(table) if len({row[column] for row in after}) > 1]
        result = [{table.field_name(column): row[column] for column in columns} for row in after]
        for parent, parent_rows in self._parents(table, rows):
            for own, inherited in zip(result, self._differences(parent, parent_rows), strict=True):
                own.update(inherited)
        return result

    def _clash(self, table: Table, reason: str, rows: dict[str, Row]) -> None:
        self.clashes[frozenset(rows)] = Clash(table.model, reason, rows)

    def _fold(self, table: Table, row: Row, heir: Row | None, reason: str) -> None:
        into = table.name_of(table.id_of(heir)) if heir else None
        self.folds.append(Fold(table.model, table.name_of(table.id_of(row)), into, reason))
        self._remove(table, row, heir)

    def _remove(self, table: Table, row: Row, heir: Row | None) -> None:
        self.heirs[table][table.id_of(row)] = heir
        self._replaced.append((table, row))
        for parent, rows in self._parents(table, [row, heir] if heir else [row]):
            self._remove(parent, rows[0], rows[1] if heir else None)

    def _parents(self, table: Table, rows: list[Row]) -> Iterator[tuple[Table, list[Row]]]:
        """The rows' parts in multi-table parents, unless those are being merged already."""
        for model, link in table.model._meta.parents.items():
            after = (self.redirects.row_after(table, row) for row in rows)
            if link and len({row[str(link.column)] for row in after}) == len(rows):
                parent, ids = self.tables[model], [(str(row[str(link.column)]),) for row in rows]
                found = parent.read(parent.having_ids(ids), lock=self.lock)
                yield parent, [found[row_id] for row_id in ids]


def _rules_on(table: Table, columns: list[str]) -> Iterator[UniqueRule]:
    """The unique rules that a change of these columns could break."""
    for rule in table.unique_rules:
        if any(column in sql for column in columns for sql in (*rule.parts, rule.condition)):
            yield rule


def is_automatic(field: AnyField) -> bool:
    """Nobody chose its value, so it is no reason to tell two records apart."""
    return bool(field.generated or is_stamped(field) or field.name in trees.place_fields(field.model))


def compared_columns(table: Table) -> list[str]:
    """The columns in which identical rows agree. A primary key that a person typed is one of them."""
    meta = table.model._meta
    mute = {field.column for field in meta.local_concrete_fields if is_automatic(field) or _is_serial(field)}
    mute.update(link.column for link in meta.parents.values() if link)
    return [column for column in table.types if column not in mute and column not in table.generated]


def _mirrors(table: Table, rows: dict[RowId, Row], source: str, target: str) -> dict[str, str]:
    """By name, the row that links the same two records in the other direction."""
    names = defaultdict(list)
    for row_id, row in rows.items():
        names[row[source], row[target]].append(table.name_of(row_id))
    return {
        one: other
        for (a, b), own in names.items()
        for one, other in zip(own, names.get((b, a), ()), strict=False)
    }


def _is_serial(field: AnyField) -> bool:
    return field.primary_key and (
        isinstance(field, models.AutoField) or field.has_default() or field.has_db_default()
    )
