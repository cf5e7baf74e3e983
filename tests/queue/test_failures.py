import os
import signal

import pytest
import sqlalchemy as sa

from tests import planted
from tests.cli import ROOT, finish, invoke, start, wait_until
from tests.results import column, count
from tracker import TrackerError
from tracker.running import launching
from tracker.store import queue
from tracker.store.schema import jobs

QUICK = {"lease": 2}
WITH_TESTS = os.environ | {"PYTHONPATH": str(ROOT)}


@pytest.fixture
def faulty(lab, db, open_tracker, plugin_file):
    """A tracker whose reader `faulty` is `planted` with these methods."""

    def make(methods):
        source = "import os, pathlib\nclass Faulty(Planted):\n" + methods
        return open_tracker(db, plugin_file("reader", "faulty", source))

    return make


def test_one_bad_question_fails_alone_until_it_is_retried(faulty, db, tmp_path):
    tracker = faulty(f"""
        def reply(self, prompt):
            if "number 3?" in prompt.question and not os.path.exists({str(tmp_path / "mended")!r}):
                raise RuntimeError("bad luck")
            return super().reply(prompt)
    """)
    tracker.enqueue(reader="faulty", k=3, name="e")
    result = invoke(db, "work", "--lease", 2, plugins=tracker.registry.files, status=1)
    assert "question q3: RuntimeError: bad luck" in result.stderr
    assert "question q3: RuntimeError: bad luck" in invoke(db, "status").stdout
    assert count(tracker) == count(tracker, "tracker_calls") == 57
    assert column(tracker, "SELECT attempts FROM tracker_jobs WHERE state = 'failed'") == [3]
    (tmp_path / "mended").touch()
    invoke(db, "retry")
    assert tracker.work().ok
    (status,) = tracker.status()
    assert (status.state, status.done, status.calls, status.errors) == ("done", 20, 60, [])


def test_a_passing_error_is_asked_again_and_the_rest_are_not(faulty):
    tracker = faulty("""
        asked = 0
        def reply(self, prompt):
            self.asked += 1
            assert self.asked <= 61
            return OSError("busy") if self.asked == 2 else super().reply(prompt)
    """)
    tracker.enqueue(reader="faulty", k=3)
    assert tracker.work(**QUICK).ok
    assert column(tracker, "SELECT gap FROM v_position_gap WHERE n = 20") == [0.4]


def test_out_of_memory_shrinks_the_batch(faulty):
    tracker = faulty("""
        def read(self, prompts):
            if len(prompts) > 2:
                raise type("OutOfMemoryError", (RuntimeError,), {})("CUDA out of memory")
            return super().read(prompts)
    """)
    tracker.enqueue(reader="faulty", k=5, slots="all")
    assert tracker.work().ok
    assert count(tracker) == 100 and count(tracker, "tracker_jobs WHERE attempts > 0") == 0


def test_a_question_that_kills_its_workers_fails_alone(faulty):
    tracker = faulty("""
        def reply(self, prompt):
            if "number 3?" in prompt.question:
                os._exit(9)
            return super().reply(prompt)
    """)
    tracker.enqueue(reader="faulty", k=1, questions=["q3", "q4"])
    db, plugins = tracker.database.secret_url, tracker.registry.files
    for _ in range(2):
        finish(start(db, "work", "--lease", 0.5, plugins=plugins, env=WITH_TESTS), status=9)
    tracker.database.write(lambda connection: connection.execute(sa.update(jobs).values(deaths=7)))
    assert not tracker.work().ok
    assert column(tracker, "SELECT question_id FROM v_predictions") == ["q4"]
    assert tracker.status()[0].errors == ["question q3: its worker died 8 times while reading it"]


@pytest.mark.parametrize(("sign", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_run_hands_its_job_back_and_resumes(lab, db, tmp_path, sign, status):
    run = ("run", "--reader", f"planted:delay=0.1,batch=1,log={tmp_path / 'log'}", "--k", 3)
    process = start(db, *run, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: count(lab) > 0)
    process.send_signal(sign)
    finish(process, status)
    assert 0 < count(lab) < 60 and count(lab, "tracker_jobs WHERE state = 'running'") == 0
    invoke(db, *run)
    assert count(lab) == 60
    assert len((tmp_path / "log").read_text().splitlines()) <= 63


def test_cancel_stops_a_running_experiment_and_retry_resumes_it(lab, db):
    lab.enqueue(reader="planted:delay=0.15,batch=1", k=3, name="e")
    worker = start(db, "work")
    wait_until(lambda: count(lab) > 0)
    invoke(db, "cancel", "e")
    at_cancel = count(lab)
    finish(worker)
    assert count(lab) == at_cancel < 60
    assert lab.retry() == 0 and lab.status()[0].state == "cancelled"
    invoke(db, "retry", "e")
    lab.work()
    assert count(lab) == 60


def test_a_lease_is_renewed_during_a_long_call(lab, db):
    lab.enqueue(reader="planted:delay=5", k=1, limit=1)
    for worker in [start(db, "work", "--lease", 2) for _ in range(2)]:
        finish(worker)
    assert lab.sql("SELECT saves, calls FROM tracker_jobs") == [{"saves": 1, "calls": 1}]
    assert count(lab, "tracker_jobs WHERE lease_until IS NOT NULL") == 0


def test_a_save_counts_once_and_only_for_the_jobs_owner(lab):
    lab.enqueue(reader="planted", k=1, limit=1)
    write, spent = lab.database.write, queue.Spent(calls=1)
    stale = write(queue.claim, queue.Scope(), None, "old", "here", -1)
    owner = write(queue.claim, queue.Scope(), None, "new", "here", 60)
    assert (owner.id, owner.deaths) == (stale.id, 1)
    with pytest.raises(queue.LeaseLost):
        write(queue.record, stale, 1, spent)
    write(queue.end, stale, "done")
    assert [write(queue.record, owner, 1, spent) for _ in range(2)] == [True, False]
    assert lab.sql("SELECT state, calls FROM tracker_jobs") == [{"state": "running", "calls": 1}]


def test_answers_of_two_revisions_are_never_mixed(faulty, monkeypatch):
    tracker = faulty("""
        def settings(self):
            return {"revision": os.environ["REVISION"]}
        def reply(self, prompt):
            if os.environ["REVISION"] == "a" and "number 3?" in prompt.question:
                raise KeyboardInterrupt
            return super().reply(prompt)
    """)
    monkeypatch.setenv("REVISION", "a")
    tracker.enqueue(reader="faulty:batch=1,delay=0.1", k=1)
    with pytest.raises(KeyboardInterrupt):
        tracker.work()
    monkeypatch.setenv("REVISION", "b")
    tracker.enqueue(reader="faulty:batch=1,delay=0.1", k=1, name="new")
    assert "revision was a and is b here" in tracker.work().unavailable[0]
    assert tracker.status("new")[0].calls == 20


def test_priority_first_then_the_loaded_reader(faulty, tmp_path):
    tracker = faulty(f"""
        def load(self):
            with open({str(tmp_path / "loads")!r}, "a") as file:
                print(self.first, file=file)
        def environment(self):
            return dict(gpus=2)
    """)
    for first, k, priority in [(1, 2, 0), (2, 2, 0), (1, 3, 0), (3, 2, 5), (4, 2, 9)]:
        tracker.enqueue(reader=f"faulty:first={first},delay=0.01", k=k, priority=priority)
    tracker.enqueue(reader="planted", k=2, name="other")
    tracker.work(readers=["faulty"])
    assert (tmp_path / "loads").read_text().split() == ["4", "3", "1", "2"]
    assert tracker.status("other")[0].state == "queued"
    assert tracker.status()[0].gpu_seconds >= 2 * 3 * 0.01
    assert tracker.status()[0].tokens == 40 * 22


def test_a_worker_on_each_gpu(faulty, db, tmp_path):
    tracker = faulty(f"""
        def load(self):
            folder = pathlib.Path({str(tmp_path)!r})
            (folder / ("gpu-" + os.environ["CUDA_VISIBLE_DEVICES"])).touch()
            while len(list(folder.glob("gpu-*"))) < 2:
                __import__("time").sleep(0.05)
    """)
    tracker.enqueue(reader="faulty", k=3)
    environment = WITH_TESTS | {"CUDA_VISIBLE_DEVICES": "4,5,6"}
    finish(start(db, "work", "--gpus", "0,2", plugins=tracker.registry.files, env=environment))
    assert sorted(path.name for path in tmp_path.glob("gpu-*")) == ["gpu-4", "gpu-6"]
    assert count(tracker) == 60


def test_a_gpu_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert launching.gpu_ids("all") == ["3"]
    with pytest.raises(TrackerError, match="from 0 to 0"):
        launching.gpu_ids("0,1")


def test_sqlite_across_machines_is_refused(open_tracker, tmp_path):
    db = tmp_path / "a.db"
    tracker = open_tracker(db)
    tracker.import_dataset("d", planted.write_dataset(tmp_path / "d"))
    tracker.enqueue(reader="planted", k=1)
    assert "one machine only" in invoke(db, "work", "--slurm", status=1).stderr
    tracker.database.write(queue.claim, queue.Scope(), None, "token", "node7", 60)
    assert "a worker on node7" in invoke(db, "work", status=1).stderr


def test_work_names_the_failed_ranking_that_holds_an_experiment_up(lab, db, plugin_file):
    source = """
        class Lost(tracker.Retriever):
            def index(self, passages, encoded): pass
            def search(self, questions, depth): return []
    """
    plugins = [planted.PLUGIN, plugin_file("retriever", "lost", source)]
    invoke(db, "enqueue", "--reader", "planted", "--k", 2, "--retriever", "lost", plugins=plugins)
    for _ in range(2):
        assert "retriever lost returned 0" in invoke(db, "work", plugins=plugins, status=1).stderr
