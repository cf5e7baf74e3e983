"""Connecting to SQLite or Postgres, and running work in transactions that wait out trouble."""

import itertools
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import orjson
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from tracker.errors import TrackerError
from tracker.store import schema

log = logging.getLogger(__name__)
Args = ParamSpec("Args")
T = TypeVar("T")

_ATTEMPTS_IN_SILENCE = 15
_ADVISORY_LOCK = 0x747261636B6572
# Connection lost, server stopping or starting, too many clients, deadlock, idle too long.
_PASSING_POSTGRES_STATES = ("08", "57P", "53300", "40", "25P03")


class DatabaseError(TrackerError):
    """The database cannot do what was asked. Never the fault of a job."""


class Unreachable(DatabaseError):
    """The database is away or busy for now."""


class Database:
    def __init__(self, location: str | Path | None = None) -> None:
        self.url = _parse(str(location or os.environ.get("TRACKER_DB") or "tracker.db"))
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.patient = False
        """Wait for a lost server, as a worker does, instead of failing."""
        self._checked = False
        try:
            self.engine = sa.create_engine(
                self.url,
                json_serializer=lambda value: orjson.dumps(value).decode(),
                json_deserializer=orjson.loads,
                hide_parameters=True,
                connect_args={"timeout": 2} if self.is_sqlite else {"connect_timeout": 10},
            )
        except ImportError:
            raise TrackerError("Postgres needs psycopg: pip install 'psycopg[binary]'") from None
        sa.event.listen(
            self.engine, "connect", _set_up_sqlite if self.is_sqlite else self._set_up_postgres
        )

    def __str__(self) -> str:
        if self.is_sqlite:
            return str(self.url.database)
        return self.url.difference_update_query(["password", "sslpassword"]).render_as_string()

    @property
    def secret_url(self) -> str:
        """With its password: for another process's environment, never for a file or a message."""
        return str(self) if self.is_sqlite else self.url.render_as_string(hide_password=False)

    def exists(self) -> bool:
        """Whether the tracker has written here. An older format is upgraded on the way."""
        if self._checked:
            return True
        if self.is_sqlite and not Path(str(self.url.database)).exists():
            return False
        found = self._run(False, _revision)
        if found is not None:
            self._upgrade(found)
        return found is not None

    def create(self) -> None:
        if not self.exists():
            self._upgrade(None)

    def read(
        self,
        work: Callable[Concatenate[sa.Connection, Args], T],
        *args: Args.args,
        **kwargs: Args.kwargs,
    ) -> T:
        if not self.exists():
            raise TrackerError(f"there is nothing in {self} yet: start with `import` or `run`")
        return self._run(False, lambda connection: work(connection, *args, **kwargs))

    def write(
        self,
        work: Callable[Concatenate[sa.Connection, Args], T],
        *args: Args.args,
        **kwargs: Args.kwargs,
    ) -> T:
        """All or nothing. After a lost connection the work runs again, so it must bear that."""
        self.create()
        return self._run(True, lambda connection: work(connection, *args, **kwargs))

    @contextmanager
    def patience(self, patient: bool) -> Iterator[None]:
        before, self.patient = self.patient, patient
        self.close()  # connections are set up for one mode or the other
        try:
            yield
        finally:
            self.patient = before
            self.close()

    def refresh_statistics(self) -> None:
        """Postgres plans badly on a table that has outgrown its statistics, until it notices."""
        if not self.is_sqlite:
            self.write(_analyse_grown_tables)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def transaction(self, writing: bool = True) -> Iterator[sa.Connection]:
        """For work that cannot be run twice, such as consuming a stream."""
        try:
            with self.engine.begin() as connection:
                if self.is_sqlite:
                    _begin_sqlite(connection, writing)
                yield connection
        except DBAPIError as error:
            raise self.explain(error.orig or error) from error

    def explain(self, error: BaseException) -> DatabaseError:
        cause = " ".join(str(error).split())[:400]
        state = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", None)
        if state in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100"):
            return DatabaseError(
                f"cannot write to {self}: the disk is full or failing ({cause}). "
                "Free some space and run the same command again; what was saved is intact."
            )
        if self.is_sqlite:
            passing = str(state).startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL"))
        elif state is None:  # the client's own errors, when it has no server to talk to
            passing = type(error).__name__ in ("OperationalError", "ConnectionTimeout")
        else:
            passing = state.startswith(_PASSING_POSTGRES_STATES)
        return (Unreachable if passing else DatabaseError)(f"database {self}: {cause}")

    def _set_up_postgres(self, connection: Any, record: Any) -> None:
        # Compiling a plan takes longer than any of our queries.
        connection.execute("SET jit = off; SET client_encoding = 'UTF8'")
        if self.patient:
            # A worker frozen in a transaction must not keep its rows locked for good.
            connection.execute("SET idle_in_transaction_session_timeout = '30s'")
            # Its plans are made while the tables are empty, and kept while they grow.
            connection.execute("SET enable_seqscan = off")
        connection.commit()

    def _run(self, writing: bool, work: Callable[[sa.Connection], T]) -> T:
        pause, told = 0.05, False
        while True:
            try:
                with self.transaction(writing) as connection:
                    return work(connection)
            except Unreachable as error:
                if not (self.patient or self.is_sqlite):
                    raise
                if not told and not self.is_sqlite:
                    log.warning("Waiting for the %s", error)
                time.sleep(pause)
                pause, told = min(pause * 2, 2), True

    def _upgrade(self, found: str | None) -> None:
        if found != schema.REVISION:
            from tracker.store.migrate import upgrade

            self._run(True, lambda connection: upgrade(connection, found))
        self._checked = True


def serialise(connection: sa.Connection) -> None:
    """Wait for others who set up, import or plan. SQLite has one writer at a time already."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))


def _parse(location: str) -> sa.URL:
    if "://" not in location:
        if "password=" in location or (":" in location and "@" in location):
            raise TrackerError("write a Postgres database as postgresql://user:password@host/name")
        return sa.URL.create("sqlite", database=str(Path(location).expanduser().resolve()))
    try:
        url = sa.make_url(location)
    except (ArgumentError, ValueError):
        # The text is not repeated, since it may hold a password.
        raise TrackerError("the database URL is not of the form postgresql://host/name") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in (url.host or "") + (url.database or ""):
            raise TrackerError("in a database URL's password, write @ as %40 and / as %2F")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return _parse(str(url.database))
    raise TrackerError("the database must be a SQLite file or a postgresql:// URL")


def _set_up_sqlite(connection: sqlite3.Connection, record: Any) -> None:
    connection.isolation_level = None  # `_begin_sqlite` starts transactions, around DDL too
    sizes = ("cache_size=-65536", "wal_autocheckpoint=16384", "journal_size_limit=67108864")
    for pragma in ("foreign_keys=ON", "synchronous=NORMAL", *sizes):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: sa.Connection, writing: bool) -> None:
    for attempt in itertools.count(1):
        try:
            if writing and "wal" not in connection.info:  # readers then never block the writer
                connection.info["wal"] = connection.exec_driver_sql("PRAGMA journal_mode=WAL").all()
            # A writer takes the lock up front: upgrading a read lock fails without waiting.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            return
        except DBAPIError as error:
            if not getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise
            if attempt == _ATTEMPTS_IN_SILENCE:
                log.info("Waiting for another process, such as an import, to finish writing.")
            time.sleep(0.01)


def _analyse_grown_tables(connection: sa.Connection) -> None:
    grown = sa.text(
        "SELECT relname FROM pg_class WHERE oid = ANY(CAST(:names AS regclass[])) "
        "AND pg_relation_size(oid) > 8192::bigint * (2 * relpages + 8)"
    )
    for name in connection.scalars(grown, {"names": list(schema.metadata.tables)}).all():
        connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {name}")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    version = sa.column("version_num", sa.Text)
    return connection.scalar(sa.select(version).select_from(sa.table(schema.VERSION_TABLE)))
