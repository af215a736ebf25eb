"""The database that this app's tables live in, and the bulk statements that the ORM lacks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import connections, models, router
from django.db.backends.base.base import BaseDatabaseWrapper

from linking.models import KeyEntry
from linking.values import get_field

MANY = 100  # ids, which are worth trying as a range


def alias() -> str:
    """Reads go here too, never to a replica: a stale read would make a duplicate."""
    return router.db_for_write(KeyEntry)


_reads_primary = ContextVar("reads_primary", default=False)


class _PrimaryRouter:
    def db_for_read(self, model: type[models.Model], **hints: Any) -> str | None:
        return router.db_for_write(model, **hints) if _reads_primary.get() else None


@contextmanager
def reading_primary() -> Iterator[None]:
    """Nobody reads a replica in the block: not a hook, nor a tree's or an audit log's package."""
    if router.routers and not isinstance(router.routers[0], _PrimaryRouter):
        router.routers = [_PrimaryRouter(), *router.routers]
    token = _reads_primary.set(True)
    try:
        yield
    finally:
        _reads_primary.reset(token)


def connection() -> BaseDatabaseWrapper:
    return connections[alias()]


def schema() -> str | None:
    """The present one, under django-tenants. A new thread or process starts in the public schema."""
    return getattr(connection(), "schema_name", None)


@contextmanager
def in_schema(name: str | None) -> Iterator[None]:
    """Work in what ``schema()`` gave, with its tenant as ``connection.tenant``."""
    if name is None or name == schema():
        yield
        return
    from django_tenants.utils import get_tenant_model, schema_context, tenant_context

    tenant = rows_of(get_tenant_model()).filter(schema_name=name).first()
    with tenant_context(tenant) if tenant else schema_context(name):
        yield


def is_in_transaction() -> bool:
    return connection().in_atomic_block or not connection().get_autocommit()


def rows_of(model: type[models.Model]) -> models.QuerySet[Any]:
    """Every row of a model's table, whatever its default manager hides."""
    return model._base_manager.using(alias())


@contextmanager
def new_ids(tables: Mapping[str, type[models.Model]]) -> Iterator[dict[str, list[int]]]:
    """Yields, by name, each table's highest id before the block and after it.

    The ids in between are those of the block's rows only if the caller has the whole write lock.
    """

    def highest(name: str) -> int:
        return int(rows_of(tables[name]).aggregate(id=models.Max("pk", default=0))["id"])

    spans = {name: [highest(name)] for name in tables}
    yield spans
    for name, span in spans.items():
        span.append(highest(name))


def quote(name: str) -> str:
    return connection().ops.quote_name(name)


def execute(sql: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
    with connection().cursor() as cursor:
        cursor.execute(sql, params)
        while cursor.nextset():  # of several statements, the last gives the result
            pass
        return list(cursor.fetchall()) if cursor.description else []


def copy(table: str, columns: Iterable[str], rows: Iterable[Sequence[Any]]) -> None:
    start_copy(table, columns, rows)()


def start_copy(table: str, columns: Iterable[str], rows: Iterable[Sequence[Any]]) -> Callable[[], None]:
    """Send the rows. What it returns waits until they are stored, and must be called next, by any thread."""
    statement = f"COPY {quote(table)} ({', '.join(map(quote, columns))}) FROM STDIN"
    with ExitStack() as stack:
        cursor = stack.enter_context(connection().cursor())
        stack.enter_context(connection().wrap_database_errors)
        write = stack.enter_context(cursor.copy(statement)).write_row
        for row in rows:
            write(row)
        return stack.pop_all().close


@contextmanager
def compressing_quickly() -> Iterator[None]:
    """Within a transaction: long values are stored with LZ4, if the server has it."""
    choose = "SELECT set_config('default_toast_compression', %s, true)"
    usual = execute(
        "SELECT setting FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
    )
    if usual:
        execute(choose, ["lz4"])
    yield
    if usual:
        execute(choose, usual[0])


def array(values: Iterable[Any]) -> str:
    """An array literal, to pass as a parameter. The driver's own takes several times as long."""
    texts = [str(value).replace("\\", "\\\\").replace('"', '\\"') for value in values]
    joined = '","'.join(texts)
    return f'{{"{joined}"}}' if texts else "{}"


class AnyOf(models.Lookup):
    """``field__in`` for thousands of values: one array parameter instead of one parameter each."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, params = self.process_lhs(compiler, connection)
        return f"{column} = ANY(%s)", (*params, self.rhs)


class Within(AnyOf):
    """A range less its gaps. It is the quicker way to one file's records, whose ids lie close together."""

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, params = self.process_lhs(compiler, connection)
        first, last, gaps = self.rhs
        return f"({column} BETWEEN %s AND %s AND {column} <> ALL(%s))", (*params, first, last, *params, gaps)


def filter_in(queryset: models.QuerySet[Any], field: str, values: Iterable[Any]) -> models.QuerySet[Any]:
    """The rows whose ``field`` has one of ``values``."""
    prepare, database = get_field(queryset.model, field).get_db_prep_value, connection()
    prepared = list(values)
    if set(map(type, prepared)) != {int}:
        prepared = [prepare(value, database) for value in prepared]
    elif MANY <= (last := max(prepared)) - (first := min(prepared)) < 1.5 * len(prepared):
        gaps = set(range(first, last)).difference(prepared)
        return queryset.filter(Within(models.F(field), (first, last, array(gaps))))
    return queryset.filter(AnyOf(models.F(field), array(prepared)))
