"""Alembic's entry point, for the tracker's own upgrades and for `alembic upgrade head`."""

from alembic import context
from sqlalchemy import Connection

from tracker.store.database import Database, serialise
from tracker.store.migrate import OPTIONS


def migrate(connection: Connection) -> None:
    serialise(connection)
    context.configure(connection=connection, **OPTIONS)
    context.run_migrations()


if connection := context.config.attributes.get("connection"):
    migrate(connection)
else:
    with Database(context.get_x_argument(as_dictionary=True).get("db")).transaction() as connection:
        migrate(connection)
