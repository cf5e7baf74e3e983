import gzip
import json
import os
import resource
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests import planted
from tests.cli import ROOT, finish, invoke, start
from tests.postgres import PASSWORD, URL_PASSWORD
from tests.results import count
from tracker import TrackerError
from tracker.store import migrate, schema
from tracker.store.database import Database

KEPT = sorted((ROOT / "tests" / "databases").glob("*.db.gz"))


def execute(tracker, statement):
    with tracker.database.transaction() as connection:
        connection.execute(sa.text(statement))


def test_migrations_build_the_schema_beside_another_tools_tables(db, open_tracker):
    tracker = open_tracker(db)
    execute(tracker, "CREATE TABLE experiments (theirs INTEGER)")
    execute(tracker, "CREATE TABLE alembic_version (version_num TEXT)")
    command = [sys.executable, "-m", "alembic", "upgrade", "head"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"TRACKER_DB": db}, check=True)
    with tracker.database.transaction() as connection:
        context = MigrationContext.configure(connection, opts=migrate.OPTIONS)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []
    assert count(tracker, "experiments") == count(tracker, "alembic_version") == 0


def test_four_set_ups_at_once_make_one_schema(db, open_tracker):
    for process in [start(db, "enqueue", "--reader", "planted", "--k", 3) for _ in range(4)]:
        finish(process)
    assert len(open_tracker(db).experiments()) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE tracker_predictions SET question_id = 1",
        "UPDATE tracker_scores SET correct = 2",
        "UPDATE tracker_jobs SET state = 'running'",
        "UPDATE tracker_outcomes SET state = 'excluded'",
        "DELETE FROM tracker_datasets",
    ],
)
def test_the_rules_are_constraints(lab, statement):
    lab.enqueue(reader="planted", k=1)
    lab.work()
    with pytest.raises(TrackerError, match="constraint"):
        execute(lab, statement)


def test_a_database_from_a_newer_release_is_refused(lab, db):
    execute(lab, "UPDATE tracker_version SET version_num = '9999'")
    assert "newer release" in invoke(db, "status", status=1).stderr


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes " * 50)
    result = invoke(tmp_path / "notes.txt", "enqueue", "--reader", "planted", "--k", 1, status=1)
    assert "not a database" in result.stderr
    assert (tmp_path / "notes.txt").read_text() == "my notes " * 50


def test_a_full_disk_is_named_and_the_work_resumes(open_tracker, tmp_path):
    db = tmp_path / "a.db"
    with open_tracker(db) as tracker:
        tracker.import_dataset("d", planted.write_dataset(tmp_path / "d", questions=200))
        tracker.enqueue(reader="planted", k=20, slots="all")
    room = db.stat().st_size + 300_000

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    output = finish(start(db, "work", "--lease", 1, preexec_fn=limit_files), status=1)
    assert "the disk is full" in output
    assert tracker.work().ok
    assert count(tracker) == 4000


def test_no_message_shows_a_password(postgres):
    good = postgres.new_database()
    enqueue = ("enqueue", "--reader", "planted", "--k", 1)
    outputs = [
        invoke(good, "sql", "SELECT 1", status=1),
        invoke(good, *enqueue),
        invoke(good + "_absent", *enqueue, status=1),
        invoke(good.replace(URL_PASSWORD, PASSWORD), *enqueue, status=1),
        invoke(good.replace("://", ":/"), *enqueue, status=1),
        invoke(good.replace(f":{URL_PASSWORD}", "") + "?password=s3cr", *enqueue, status=1),
    ]
    for result in outputs:
        assert "s3cr" not in result.output and "t%word" not in result.output
    assert "s3cr" not in str(Database(good))


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.name)
def test_a_database_of_each_released_format_opens_whole(db, open_tracker, tmp_path, kept):
    (tmp_path / "kept.db").write_bytes(gzip.decompress(kept.read_bytes()))
    open_tracker(tmp_path / "kept.db").copy_to(db)
    expected = json.loads(
        gzip.decompress(kept.with_suffix("").with_suffix(".json.gz").read_bytes())
    )
    for tracker in (open_tracker(tmp_path / "kept.db"), open_tracker(db)):
        for view, rows in expected.items():
            found = tracker.sql(f"SELECT {', '.join(rows[0])} FROM {view}")
            assert sorted(map(repr, found)) == sorted(map(repr, rows))
        assert tracker.status("still-queued")[0].left == 12
        assert tracker.report(expected["v_accuracy"][0]["experiment"]).rows["gaps"]


def test_the_current_format_has_a_kept_database():
    assert KEPT[-1].name == f"{schema.REVISION}.db.gz"


def test_postgres_knows_how_large_the_tables_are_once_work_ends(postgres, open_tracker, tmp_path):
    tracker = open_tracker(postgres.new_database())
    tracker.import_dataset("d", planted.write_dataset(tmp_path / "d", questions=200))
    tracker.enqueue(reader="planted", k=20, slots="all")
    tracker.work()
    assert count(tracker, "pg_class WHERE relname = 'tracker_scores' AND reltuples > 2000") == 1
