import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import torch

from tests import tiny_models
from tests.tuning.support import Bench, losses, weights
from tracker import Unavailable
from tracker_plugins.tuning.folder import Folder
from tracker_plugins.tuning.student import Student

CLI = Path(__file__).parents[2] / "cli.py"
STEPS = 24
OPTIONS = ["--steps", STEPS, "--accumulation", 2, "--learning-rate", 0.01, "--dropout", 0.2]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("undisturbed")).add()
    bench.tune(*OPTIONS)
    bench.cli("work")
    return bench.output


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path).add()


@pytest.fixture
def worker_halfway(bench):
    """A real worker, stopped by SIGSTOP in the middle of its training."""
    bench.tune(*OPTIONS, "--checkpoint-seconds", 0)
    threads = f"import torch; torch.set_num_threads({torch.get_num_threads()})"
    start = f"{threads}; import runpy; runpy.run_path({str(CLI)!r}, run_name='__main__')"
    command = [sys.executable, "-c", start, "--db", bench.db, "work", "--lease", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            while saved_steps(bench) < STEPS // 3:
                assert worker.poll() is None, worker.stderr.read()
                time.sleep(0.005)
            stop_outside_a_transaction(worker, bench.db)
            assert not (bench.output / "adapter_config.json").exists()
            yield worker
        finally:
            worker.kill()


def stop_outside_a_transaction(worker, db):
    while True:
        worker.send_signal(signal.SIGSTOP)
        try:
            with closing(sqlite3.connect(db, timeout=0.1)) as connection:
                connection.execute("BEGIN EXCLUSIVE")
            return
        except sqlite3.OperationalError:
            worker.send_signal(signal.SIGCONT)
            time.sleep(0.01)


def saved_steps(bench):
    path = Folder(bench.output).checkpoint()
    return int(path.stem.removeprefix("step-")) if path else 0


def assert_same(found, expected):
    torch.testing.assert_close(weights(found), weights(expected), rtol=0, atol=0)
    assert losses(found) == losses(expected)
    assert not (found / "unfinished").exists()


def interrupt(monkeypatch, owner, name, after):
    stock, calls = getattr(owner, name), iter(range(after))

    def interrupted(*arguments, **options):
        result = stock(*arguments, **options)
        if next(calls, None) is None:
            monkeypatch.setattr(owner, name, stock)
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(owner, name, interrupted)


def test_a_killed_run_ends_with_the_same_adapter(bench, worker_halfway, undisturbed):
    worker_halfway.kill()
    worker_halfway.wait()
    assert f"Resuming after step {saved_steps(bench)}." in bench.cli("work")
    assert_same(bench.output, undisturbed)


@pytest.mark.slow
def test_a_worker_given_up_for_dead_changes_nothing(bench, worker_halfway, undisturbed):
    bench.cli("work")
    stamps = {path: path.stat().st_mtime_ns for path in bench.output.rglob("*")}
    worker_halfway.send_signal(signal.SIGCONT)
    assert "Traceback" not in worker_halfway.communicate(timeout=120)[1]
    assert stamps == {path: path.stat().st_mtime_ns for path in bench.output.rglob("*")}
    assert bench.jobs() == {"tune": {"done": 1}}
    assert_same(bench.output, undisturbed)


def test_sigterm_within_a_step_keeps_the_steps_before(bench, undisturbed, monkeypatch):
    bench.tune(*OPTIONS)
    stock, calls = Student.loss, []

    def terminated(*arguments):
        calls.append(1)
        if len(calls) == 2 * 5 + 2:
            signal.raise_signal(signal.SIGTERM)
        return stock(*arguments)

    monkeypatch.setattr(Student, "loss", terminated)
    bench.cli("work", status=143)
    assert saved_steps(bench) == 5
    bench.cli("work")
    assert len(calls) == 2 * STEPS + 2
    assert_same(bench.output, undisturbed)


@pytest.mark.parametrize(
    ("owner", "name", "after", "saved"),
    [
        (Student, "loss", 7, 3),
        (torch.optim.AdamW, "step", 3, 0),
        (Student, "save", 0, STEPS),
        (Path, "rename", 2, STEPS),
    ],
    ids=["in a step", "in an update", "while writing", "while publishing"],
)
def test_ctrl_c_anywhere_is_resumed(bench, undisturbed, monkeypatch, owner, name, after, saved):
    bench.tune(*OPTIONS)
    interrupt(monkeypatch, owner, name, after)
    bench.cli("work", status=130)
    assert not (bench.output / "adapter_config.json").exists()
    assert saved_steps(bench) == saved or (bench.output / "log").exists()
    bench.cli("work")
    assert_same(bench.output, undisturbed)


def test_a_checkpoint_of_other_weights_is_not_resumed(bench, monkeypatch):
    model = tiny_models.build("text", bench.root / "model")
    bench.tune(*OPTIONS, reader=f"hf:model={model}")
    interrupt(monkeypatch, Student, "loss", 4)
    bench.cli("work", status=130)
    shutil.rmtree(model)
    tiny_models.build("text", model, seed=1)
    assert "was made with revision" in bench.cli("work", status=1)


def test_two_workers_in_one_folder_publish_one_whole_adapter(tmp_path):
    names = ["trained_on.json", "adapter_model.safetensors", "adapter_config.json", "loss.csv"]
    slow, fast = Folder(tmp_path), Folder(tmp_path)
    slow.take_over()
    with slow.finishing() as late:
        fast.take_over()
        with pytest.raises(Unavailable, match="took over"):
            slow.check_still_ours()
        with fast.finishing() as early:
            for name in names:
                (late / name).write_text("slow")
                (early / name).write_text("fast")
    slow.publish()
    fast.publish()
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["fast"] * 4
