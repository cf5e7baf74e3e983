import pytest

from tests import planted


@pytest.fixture
def things(open_tracker, tmp_path):
    """Opens a tracker, by default on SQLite, with planted questions imported as `things`."""

    def make(*plugins, db=None, questions=100, **options):
        tracker = open_tracker(db or tmp_path / "tracker.db", *plugins)
        folder = planted.write_dataset(tmp_path / "things", questions, **options)
        tracker.import_dataset("things", folder)
        return tracker

    return make
