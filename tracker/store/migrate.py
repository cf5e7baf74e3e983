"""Bringing a database to the current format. Imported only when that is needed."""

from importlib import resources
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from tracker.errors import TrackerError
from tracker.store import schema


def _is_ours(name: str | None, kind: str, parents: object) -> bool:
    return kind != "table" or (name or "").startswith("tracker_")


OPTIONS: dict[str, Any] = {
    "target_metadata": schema.metadata,
    "version_table": schema.VERSION_TABLE,
    "include_name": _is_ours,
}


def upgrade(connection: Connection, found: str | None) -> None:
    config = Config(attributes={"connection": connection})
    folder = resources.files("tracker_migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if found is not None and found not in known:
        raise TrackerError(
            f"this database was written by a newer release (format {found}; this one reads up to "
            f"{schema.REVISION}). Upgrade primacy-tracker to open it. Nothing was changed."
        )
    command.upgrade(config, "head")
