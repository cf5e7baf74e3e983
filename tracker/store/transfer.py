"""Copying a whole database into an empty one."""

import sqlalchemy as sa

from tracker.errors import TrackerError
from tracker.store import schema
from tracker.store.database import Database, serialise
from tracker.store.dialects import Now, insert_rows, to_json

_ROWS_AT_ONCE = {schema.images: 20, schema.shards: 1}


def copy(source: Database, target: Database) -> dict[str, int]:
    """Rows copied, by table. One snapshot is read and one transaction written."""
    live = (schema.jobs.c.state == "running") & (schema.jobs.c.lease_until >= Now())
    if source.read(lambda connection: connection.scalar(sa.select(sa.exists().where(live)))):
        raise TrackerError(f"workers are running on {source}: stop them first")
    target.create()
    with source.transaction(writing=False) as reading, target.transaction() as writing:
        serialise(writing)
        tables = schema.metadata.sorted_tables
        if any(writing.scalar(sa.select(sa.exists().select_from(table))) for table in tables):
            raise TrackerError(f"{target} already holds tracker data; copy into an empty database")
        counts = {table.name: _copy_table(reading, writing, table) for table in tables}
    target.refresh_statistics()
    return counts


def _copy_table(reading: sa.Connection, writing: sa.Connection, table: sa.Table) -> int:
    is_json = [isinstance(column.type, sa.JSON) for column in table.c]
    query = sa.select(table).order_by(*table.primary_key)
    result = reading.execute(query.execution_options(yield_per=_ROWS_AT_ONCE.get(table, 5000)))
    count = 0
    for batch in result.partitions():
        rows = [
            tuple(
                to_json(value) if json else value for value, json in zip(row, is_json, strict=True)
            )
            for row in batch
        ]
        insert_rows(writing, table, table.c.keys(), rows)
        count += len(rows)
    serial = table.autoincrement_column
    if count and serial is not None and writing.dialect.name == "postgresql":
        sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
        writing.execute(sa.select(sa.func.setval(sequence, sa.func.max(serial))))
    return count
