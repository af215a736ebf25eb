"""Work out what happens to the rows around a merge: which move, which are folded, which clash."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from linking import db
from linking.merging.comparing import self_link_columns, telling_columns
from linking.merging.plans import Clash, Fold, Move
from linking.merging.redirects import Redirects, pointing
from linking.relations import Relation, relations_to
from linking.tables.text import Row, RowId, Table, Tables

SELF_LINK = "would link the survivor to itself"
DROPPED = "dropped by a person"


class Rewiring:
    """Reads only. With ``lock`` it locks each row that it may delete, before it reads what points there.

    Folding a row redirects what points at it, which may make more rows collide. So ``settle`` goes
    round until nothing changes.
    """

    def __init__(self, tables: Tables, drops: Collection[str], *, lock: bool) -> None:
        self.tables = tables
        self.drops = set(drops)
        self.lock = lock
        self.redirects = Redirects()
        self.survivor: dict[Table, Row] = {}  # its rows as they will be
        self.heirs: defaultdict[Table, dict[RowId, Row | None]] = defaultdict(dict)  # of the rows that go
        self.folds: list[Fold] = []
        self.clashes: dict[frozenset[str], Clash] = {}
        self.blockers: set[str] = set()
        self._replaced: list[tuple[Table, Row]] = []
        self._relations = cache(relations_to)

    def merge(self, table: Table, survivor: Row, losers: Collection[Row], result: Row) -> None:
        """Start from one table's rows of the records themselves."""
        self.survivor[table] = result
        self.heirs[table].update({table.id_of(row): result for row in losers})
        self._replaced += [(table, row) for row in (survivor, *losers)]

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
        visited: set[Table] = set()

        def visit(table: Table) -> Iterator[Table]:
            if table not in visited:
                visited.add(table)
                for relation in self.redirects:
                    if relation.target.model is table.model:
                        yield from visit(self.tables[relation.model])
                yield table

        return [table for start in list(self.heirs) for table in visit(start)]

    def others(self, table: Table) -> str:
        """SQL for every row but the survivor's own, whose fields are decided apart."""
        return (
            f"NOT {table.having_ids([table.id_of(self.survivor[table])])}"
            if table in self.survivor
            else "true"
        )

    def staying(self, table: Table) -> str:
        """SQL for the other rows that are not deleted."""
        return f"{self.others(table)} AND NOT {table.having_ids(self.heirs.get(table, ()))}"

    def heir(self, table: Table, row_id: RowId) -> Row | None:
        """The row that stands for a deleted one in the end, as it is before it moves."""
        row = self.heirs[table][row_id]
        return self.heir(table, table.id_of(row)) if row and table.id_of(row) in self.heirs[table] else row

    def moves(self) -> Iterator[Move]:
        for relation, moves in self.redirects.items():
            table = self.tables[relation.model]
            if count := table.count(f"{pointing(table, relation, moves)} AND {self.staying(table)}"):
                yield Move(relation.model, relation.field.name, count)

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
            self._block(relation, old, f"from the database '{relation.database}', which a merge cannot write")
        elif relation.held(new) is None:
            self._block(relation, old, "which would have nothing to point at")
        else:
            self.redirects.setdefault(relation, {})[str(old)] = str(new)
            # A one-to-one may be a primary key, which others point at in turn.
            for onward in self._relations(relation.model):
                if onward.target == relation.field and self.redirects.get(onward, {}).get(str(old)) != new:
                    self._redirect(onward, old, new)

    def _block(self, relation: Relation, old: str | None, why: str) -> None:
        if relation.rows([old]).exists():
            self.blockers.add(
                f"{relation.target.model._meta.label} {old} is used by {relation.label}, {why}."
            )

    def _find_self_links(self, table: Table) -> None:
        if not (ends := self_link_columns(table)):
            return
        extra = [column for column in telling_columns(table) if column not in ends]
        where = f"{self.redirects.touched(table)} AND {self.staying(table)}"
        for row_id, row in table.read(where, lock=self.lock).items():
            after, name = self.redirects.row_after(table, row), table.name_of(row_id)
            if row[ends[0]] == row[ends[1]] or after[ends[0]] != after[ends[1]]:
                continue
            if extra and name not in self.drops:
                data = {table.field_name(column): row[column] for column in extra}
                self.clashes[frozenset([name])] = Clash(table.model, SELF_LINK, {name: data})
            else:
                self._fold(table, row, None, DROPPED if extra else f"it {SELF_LINK}")

    def _find_collisions(self, table: Table) -> None:
        moving = [str(relation.field.column) for relation in self.redirects.of(table)]
        for rule in table.unique_rules:
            if not any(column in sql for column in moving for sql in (*rule.parts, rule.condition)):
                continue
            where = f"{self.redirects.touched(table)} AND {self.staying(table)}"
            if self.lock:
                db.execute(
                    f"SELECT count(*) FROM (SELECT FROM {table.name} WHERE {where} FOR UPDATE) AS locked"
                )
            groups = self.redirects.collisions(table, rule, where)
            rows = table.read(table.having_ids([row_id for group in groups for row_id in group]))
            for group in groups:
                self._choose(table, [rows[row_id] for row_id in group if row_id in rows], rule.name)

    def _choose(self, table: Table, rows: list[Row], rule: str) -> None:
        """Keep one of the rows that collide: one that need not move, if there is a choice."""
        rows.sort(key=lambda row: self.redirects.row_after(table, row) != row)
        names = {table.name_of(table.id_of(row)): row for row in rows}
        wanted = [row for name, row in names.items() if name not in self.drops]
        if not wanted or any(self._differences(table, wanted)):
            shown = dict(zip(names, self._differences(table, rows), strict=True))
            self.clashes[frozenset(names)] = Clash(table.model, f"would break the unique rule {rule}", shown)
            return
        for name, row in names.items():
            if row is not wanted[0]:
                self._fold(table, row, wanted[0], DROPPED if name in self.drops else "identical")

    def _differences(self, table: Table, rows: list[Row]) -> list[dict[str, str | None]]:
        """For each row, its values in the fields where the rows will not all agree."""
        after = [self.redirects.row_after(table, row) for row in rows]
        columns = [column for column in telling_columns(table) if len({row[column] for row in after}) > 1]
        result = [{table.field_name(column): row[column] for column in columns} for row in after]
        for parent, parent_rows in self._parents(table, rows):
            for own, inherited in zip(result, self._differences(parent, parent_rows), strict=True):
                own.update(inherited)
        return result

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
