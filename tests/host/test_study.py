import json

import pytest

from tests import format_samples, planted, tiny_models
from tests.cli import ROOT, invoke
from tests.results import column, count
from tests.shared_data import shared
from tracker import TrackerError

STUDY = """
[datasets.things]
source = "data"

[defaults]
reader = "planted"
k = 3
limit = 10

[experiments.grid]
k = [1, 3]

[experiments.control]
intervention = "no-image"
sample-seed = 0
"""


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "tracker.db")


@pytest.fixture
def file(tmp_path):
    planted.write_dataset(tmp_path / "data", images=True)
    (tmp_path / "mine.toml").write_text(STUDY)
    return tmp_path / "mine.toml"


def test_a_dry_run_counts_what_is_left_and_changes_nothing(db, file, open_tracker):
    def totals(*options):
        return invoke(db, "study", file, "--dry-run", *options).stdout.split()[-4:]

    assert totals() == ["100", "0", "30", "70"]
    tracker = open_tracker(db)
    assert not tracker.database.exists()
    invoke(db, "study", file, "--limit", 4, "--name", "trial")
    invoke(db, "work")
    assert totals() == ["100", "40", "18", "42"]
    invoke(db, "study", file)
    assert "Queued" not in invoke(db, "study", file).stdout
    invoke(db, "work")
    assert sum(status.calls for status in tracker.status()) == 70
    assert totals() == ["100", "100", "0", "0"]


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("[experiments.x]\ninterventions = 'mmr'", r"mine.toml: \[experiments.x\].*'intervention'"),
        ("[experiments.x]\nreader = 'plantd'", r"\[experiments.x\].*'planted'"),
        ("[experiments.x]\ntemplate = 3", r"\[experiments.x\]"),
        ("[experiment.x]", "Did you mean 'experiments'"),
        ("[experiments.x", r"mine.toml: .*\(at "),
        ("[experiments.x]\ncontrol = 'nothing'", "unknown experiment 'nothing'"),
    ],
)
def test_a_faulty_study_queues_nothing(db, file, open_tracker, addition, message):
    file.write_text(STUDY + addition)
    tracker = open_tracker(db)
    with pytest.raises(TrackerError, match=message):
        study = tracker.study(file)
        list(study.import_datasets())
        study.enqueue()
    assert tracker.experiments() == []


@pytest.mark.parametrize("name", ["paper", "small"])
def test_the_shipped_studies_are_valid(db, name):
    assert "template" in invoke(db, "study", ROOT / "studies" / f"{name}.toml", "--dry-run").stdout


@pytest.mark.slow
def test_the_papers_study_runs_to_a_report_on_stand_ins(db, open_tracker, tmp_path):
    format_samples.infoseek(tmp_path / "infoseek")
    format_samples.evqa(tmp_path / "evqa")
    format_samples.lost_in_the_middle(tmp_path / "nq.jsonl.gz", documents=20, gold_at=0)
    options = [f"--source={name}={tmp_path / name}" for name in ("infoseek", "evqa")]
    options += [f"--source=nq={tmp_path / 'nq.jsonl.gz'}"]
    options += [f"--retriever=preflmr:model={shared('data/preflmr-tiny/checkpoint')}"]
    for family in ("qwen2.5-vl", "qwen3-vl", "internvl3"):
        tiny_models.build(family, tmp_path / family)
        options += [f"--reader={family}:model={tmp_path / family},max_new_tokens=4"]
    invoke(db, "study", ROOT / "studies" / "paper.toml", *options)
    invoke(db, "work")
    tracker = open_tracker(db)
    assert len(column(tracker, "SELECT DISTINCT experiment FROM v_accuracy")) == 17
    assert count(tracker, "v_exclusions") == 0
    assert set(column(tracker, "SELECT control FROM v_amplification")) == {
        "nq",
        "text-only",
        "no-image",
    }
    report = ("report", "paper", "--interval", "bootstrap")
    assert len(json.loads(invoke(db, *report, "--format", "json").stdout)["gaps"]) > 50
    invoke(db, *report, "--output", tmp_path / "paper.html")
    assert "paper/shuffle-evqa" in (tmp_path / "paper.html").read_text()
