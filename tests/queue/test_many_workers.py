import random
import signal
import time

import pytest

from tests import planted
from tests.cli import finish, start, wait_until
from tests.postgres import Postgres
from tests.results import all_views, count


@pytest.fixture
def twins(open_tracker, tmp_path):
    """Queues one experiment on a database, and gives an undisturbed run's rows beside it."""

    def make(db, questions, reader):
        folder = planted.write_dataset(tmp_path / "data", questions)
        trackers = [open_tracker(db), open_tracker(tmp_path / "calm.db")]
        for tracker in trackers:
            tracker.import_dataset("d", folder)
            tracker.enqueue(reader=reader, k=[1, 3], name="e")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "sleep", lambda seconds: None)
            trackers[1].work()
        return trackers[0], all_views(trackers[1])

    return make


def saved(tracker):
    return count(tracker, "tracker_outcomes")


@pytest.mark.parametrize("kills", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_killed_workers_leave_the_rows_of_an_undisturbed_run(db, twins, kills):
    tracker, expected = twins(db, 40 * kills, "planted:delay=0.02,batch=8")
    chance = random.Random(kills)
    for _ in range(kills // 2):
        workers = [start(db, "work", "--lease", 1) for _ in range(2)]
        # Once both hold a job, so that no kill is spent on a process that is still starting.
        before = saved(tracker)
        wait_until(lambda: saved(tracker) >= before + 8)  # noqa: B023
        for worker in workers:
            time.sleep(chance.uniform(0, 0.1))
            worker.kill()
            finish(worker, -signal.SIGKILL)
    assert saved(tracker) < 40 * kills
    finish(start(db, "work", "--lease", 1))
    assert all_views(tracker) == expected


def test_a_frozen_worker_that_wakes_changes_nothing(db, twins):
    tracker, expected = twins(db, 4, "planted:delay=1.5")
    frozen = start(db, "work", "--lease", 4)
    wait_until(lambda: count(tracker, "tracker_holds") > 0)  # its transaction is over: it reads
    frozen.send_signal(signal.SIGSTOP)
    try:
        assert tracker.work().done == 1
        tables = ("tracker_jobs", "tracker_calls", "tracker_predictions", "tracker_outcomes")
        before = [tracker.sql(f"SELECT * FROM {table}") for table in tables]
    finally:
        frozen.send_signal(signal.SIGCONT)
    finish(frozen)
    assert [tracker.sql(f"SELECT * FROM {table}") for table in tables] == before
    assert all_views(tracker) == expected


@pytest.mark.usefixtures("postgres")
def test_postgres_crashing_mid_run_costs_no_answer(twins, tmp_path):
    log = tmp_path / "log"
    with Postgres() as server:
        db = server.new_database()
        tracker, expected = twins(db, 160, f"planted:delay=0.1,batch=8,log={log}")
        log.unlink()
        workers = [start(db, "work", "--lease", 10) for _ in range(2)]
        for mark in (30, 80):
            wait_until(lambda: saved(tracker) > mark)  # noqa: B023
            tracker.database.close()
            server.crash_and_restart()
        assert "Waiting for the database" in "".join(map(finish, workers))
        assert all_views(tracker) == expected
        assert len(log.read_text().splitlines()) == 640
        tracker.database.close()


@pytest.mark.parametrize("crowd", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_many_workers_read_no_prompt_twice(db, open_tracker, tmp_path, crowd):
    tracker, log = open_tracker(db), tmp_path / "log"
    processes = (8 if tracker.database.is_sqlite else 32) if crowd else 4
    questions = 150 * processes
    tracker.import_dataset("d", planted.write_dataset(tmp_path / "d", questions))
    workers = [start(db, "work", "--watch") for _ in range(processes)]
    try:
        if not tracker.database.is_sqlite:
            connected = "pg_stat_activity WHERE datname = current_database()"
            wait_until(lambda: count(tracker, connected) > processes, seconds=300)
        # Small overlapping experiments, so that workers meet on the same questions.
        for limit in (8, 16, 24, questions):
            for k in ([3], [3, 5]):
                tracker.enqueue(reader=f"planted:log={log}", k=k, limit=limit)
        wait_until(lambda: all(status.state == "done" for status in tracker.status()), seconds=300)
    finally:
        for worker in workers:
            worker.terminate()
        outputs = [worker.communicate()[0].lower() for worker in workers]
    read = log.read_text().splitlines()
    assert len(read) == len(set(read)) == 6 * questions
    assert count(tracker) == 9 * (48 + questions)
    assert not any(word in text for text in outputs for word in ("lock", "error", "traceback"))
