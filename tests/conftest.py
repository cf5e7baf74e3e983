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
