import re
import textwrap
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests import planted
from tests.postgres import Postgres, programs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_users_database(monkeypatch):
    monkeypatch.delenv("TRACKER_DB", raising=False)


@pytest.fixture(scope="session")
def postgres():
    if programs() is None:
        pytest.skip("needs Postgres (initdb)")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """The location of an empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "tracker.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def open_tracker():
    """Opens a `Tracker` that knows the `planted` reader, and any further plugin files."""
    from tracker import Tracker

    with ExitStack() as stack:
        yield lambda db, *files: stack.enter_context(Tracker(db, [planted.PLUGIN, *files]))


@pytest.fixture
def lab(db, open_tracker, tmp_path):
    """A tracker on each kind of database, with 20 planted questions imported as `things`."""
    tracker = open_tracker(db)
    tracker.import_dataset("things", planted.write_dataset(tmp_path / "things", images=True))
    return tracker


@pytest.fixture
def plugin_file(tmp_path):
    """Writes a user's plugin file that registers its last class under a name."""

    def write(kind, name, source):
        source = textwrap.dedent(source)
        factory = re.findall(r"^class (\w+)", source, re.MULTILINE)[-1]
        path = tmp_path / f"{name}.py"
        path.write_text(
            f"import tracker\nfrom tests.planted import Planted\n{source}\n"
            f"@tracker.hookimpl\ndef register_{kind}s(register):\n"
            f"    register({name!r}, {factory})\n"
        )
        return path

    return write
