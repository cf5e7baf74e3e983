"""The few statements that SQLite and Postgres spell differently."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


class Now(FunctionElement[float]):
    """Seconds since 1970 on the database's clock, which all workers share."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(element: Now, compiler: Any, **options: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgres_now(element: Now, compiler: Any, **options: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


def among(connection: sa.Connection, column: sa.Column[Any], values: Iterable[Any]) -> Any:
    """`column IN values` with one parameter, so that the statement is cached at any length."""
    if connection.dialect.name == "postgresql":
        return column == sa.any_(sa.literal(list(values), sa.ARRAY(column.type)))
    listed = sa.func.json_each(orjson.dumps(list(values)).decode()).table_valued("value")
    return column.in_(sa.select(listed.c.value))


def insert_rows(
    connection: sa.Connection,
    table: sa.Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    keep_existing: bool = False,
) -> None:
    """Insert tuples by the driver's fastest route. JSON values must be `to_json` text already."""
    if not rows:
        return
    target = f"{table.name} ({', '.join(columns)})"
    conflict = " ON CONFLICT DO NOTHING" if keep_existing else ""
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(columns))
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks}){conflict}", list(rows))
        return
    # An array a column makes one statement of all the rows.
    types = (table.c[name].type.compile(connection.dialect) for name in columns)
    arrays = ", ".join(
        "CAST(CAST(%b AS TEXT[]) AS JSON[])" if kind == "JSON" else f"CAST(%b AS {kind}[])"
        for kind in types
    )
    connection.exec_driver_sql(
        f"INSERT INTO {target} SELECT * FROM unnest({arrays}){conflict}",
        tuple(list(values) for values in zip(*rows, strict=True)),
    )


def to_json(value: object) -> str | None:
    return None if value is None else orjson.dumps(value).decode()
