import json
import shutil
import subprocess
import sys

import pytest

from tests import planted
from tests.tuning.support import Bench, record, tiny_reader


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path).add()


def plan(bench):
    return json.loads((bench.output / "plan.json").read_text())


def test_the_same_call_twice_adds_nothing(tmp_path, db):
    bench = Bench(tmp_path, db).add()
    assert "in the queue" in bench.tune("--retriever", "bm25")
    assert "in the queue" in bench.tune("--retriever", "bm25")
    assert bench.jobs() == {"rank": {"queued": 1}, "tune": {"queued": 1}}
    bench.cli("work")
    stamps = {path: path.stat().st_mtime_ns for path in bench.output.iterdir()}
    assert "trained already" in bench.tune("--retriever", "bm25")
    assert bench.jobs() == {"rank": {"done": 1}, "tune": {"done": 1}}
    assert stamps == {path: path.stat().st_mtime_ns for path in bench.output.iterdir()}


def test_a_folder_in_other_use_is_refused(bench):
    bench.tune()
    assert "epochs was 1" in bench.tune("--epochs", 2, status=1)
    assert "other questions" in bench.tune("--limit", 3, status=1)
    assert "not an empty folder" in bench.tune(output=bench.root / "planted", status=1)
    assert "not an empty folder" in bench.tune(output=bench.db, status=1)
    assert bench.jobs() == {"tune": {"queued": 1}}


def test_a_dry_run_shows_the_split_and_leaves_nothing(bench):
    shown = bench.tune("--dry-run", "--retriever", "bm25")
    assert "planted: 10 questions to train on, 2 held out" in shown
    assert not bench.output.exists()
    assert bench.jobs() == {}


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--reader", "smolvlm:dtype=float16"], 1, "float16"),
        (["--reader", "smolvlm:adapter=org/name"], 1, "drop adapter="),
        (["--reader", "smolvln"], 1, "Did you mean 'smolvlm'"),
        (["--retriever", "bm26"], 1, "bm25"),
        (["--template", "question-lost"], 1, "question-last"),
        (["--dataset", "plantd"], 1, "planted"),
        (["--held-out", "0.99"], 1, "no question left"),
        (["--keep-out", "absent.txt"], 1, "cannot read absent.txt"),
        (["--epochs", 10**9], 1, "more than"),
        (["--epochs", 2, "--steps", 2], 2, "not both"),
        (["--learning-rate", "nan"], 2, "must be numbers"),
        (["--k", 1], 2, "--k"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(bench, options, status, cause):
    assert cause in bench.tune(*options, status=status)
    assert not bench.output.exists()
    assert bench.jobs() == {}


def test_a_reader_without_weights_is_refused(bench):
    tune = ["tune", "--reader", "planted", "--k", 3, "--output", bench.output]
    assert "no `hf` reader" in bench.cli("--plugin", planted.PLUGIN, *tune, status=1)


def test_listed_questions_are_kept_out_with_their_entities(bench):
    bench.add("other", per_entity=4)
    listed, theirs = bench.root / "test.txt", bench.root / "theirs.txt"
    listed.write_text("q10\nq99\n")
    theirs.write_text("q5\n")  # of Thing 1, as planted's q2 and q3 are, and worded as its q5
    options = ["--dataset", "planted", "--held-out", 0, "--keep-out", listed]
    assert "line 2" in bench.tune(*options, status=1)
    listed.write_text("q10\n")
    bench.tune(*options, "--keep-out", f"other={theirs}")
    held = (bench.output / "held-out-planted.txt").read_text().split()
    assert held == ["q10", "q11", "q2", "q3", "q4", "q5"]
    assert plan(bench)["training"] == {"planted": ["q0", "q1", "q6", "q7", "q8", "q9"]}


def test_two_datasets_are_split_together_and_both_trained_on(bench):
    bench.add("a/b")
    assert "--dataset" in bench.tune(status=1)
    bench.tune("--dataset", "planted", "--dataset", "a/b", "--limit", 6)
    files = [bench.output / f"held-out-{name}.txt" for name in ("planted", "a%2Fb")]
    assert files[0].read_text() == files[1].read_text()
    bench.cli("work")
    assert record(bench.output)["questions"] == {"planted": 3, "a/b": 3}
    assert record(bench.output)["examples_by_slot"] == [2, 2, 2]


def test_a_template_file_is_copied(bench):
    file = bench.root / "mine.toml"
    file.write_text('instruction = "Be brief."\n')
    assert str(bench.output / "template.toml") in bench.tune("--template", file, "--limit", 1)
    file.unlink()
    bench.cli("work")
    assert (bench.output / "adapter_config.json").exists()


def test_deleting_the_folder_ends_the_job(bench):
    bench.tune()
    shutil.rmtree(bench.output)
    assert "was deleted" in bench.cli("work", "--lease", 2, status=1)
    assert bench.jobs() == {"tune": {"failed": 1}}


def test_a_deleted_folder_can_take_another_training(bench):
    bench.tune("--steps", 3, "--accumulation", 1)
    shutil.rmtree(bench.output)
    bench.tune("--steps", 2, "--accumulation", 1)
    assert "Dropped" in bench.cli("work")
    assert sum(record(bench.output)["examples_by_slot"]) == 2


def test_a_dataset_that_changed_after_the_split_is_refused(bench, open_tracker):
    bench.tune()
    open_tracker(bench.db).remove_dataset("planted")
    bench.add(per_entity=3)
    assert "has changed since it was split" in bench.cli("work", "--lease", 2, status=1)


def test_without_peft_the_job_stays_queued(bench, monkeypatch):
    bench.tune()
    monkeypatch.setitem(sys.modules, "peft", None)
    assert "primacy-tracker[tune]" in bench.cli("work", status=1)
    assert bench.jobs() == {"tune": {"queued": 1}}


def test_queueing_imports_no_model_library(bench):
    tune = ["tune", "--reader", tiny_reader("text"), "--k", "3", "--output", str(bench.output)]
    script = (
        "import sys; from tracker.commands import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'sqlalchemy'} & sys.modules.keys()\n"
        f"main({['--db', bench.db, *tune]!r}, standalone_mode=False)\n"
        "assert not {'torch', 'transformers', 'peft'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
