"""A user's own SQL, which can only read."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tracker.errors import TrackerError
from tracker.store.database import Database

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_READING_PRAGMAS = {"table_info", "table_list", "index_list", "integrity_check"}


@contextmanager
def select(database: Database, query: str) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
    """The column names, and the rows as a stream."""
    database.read(lambda connection: None)
    with database.transaction(writing=False) as connection:
        driver: Any = connection.connection.driver_connection
        try:
            if database.is_sqlite:
                driver.execute("PRAGMA query_only=ON")
                driver.set_authorizer(_authorise)
                cursor = driver.cursor()
            else:
                driver.execute("SET TRANSACTION READ ONLY")
                cursor = driver.cursor("tracker_sql")  # a server's cursor takes one SELECT only
                cursor.itersize = 10_000
            try:
                cursor.execute(query)
                yield [column[0] for column in cursor.description or ()], iter(cursor)
            finally:
                cursor.close()
        except connection.dialect.loaded_dbapi.Error as error:
            cause = str(error).splitlines()[0]
            raise TrackerError(f"the query failed: {cause} (`sql` runs one SELECT)") from error
        finally:
            if database.is_sqlite:
                driver.set_authorizer(None)
                driver.execute("PRAGMA query_only=OFF")


def _authorise(action: int, subject: str | None, *rest: str | None) -> int:
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_PRAGMA and subject in _READING_PRAGMAS)
        # SQLite asks this when a query first uses json_each; query_only stops real writes.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
