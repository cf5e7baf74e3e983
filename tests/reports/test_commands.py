import csv
import json
import subprocess
import sys

import pytest

from tests.reports.support import cli, run
from tracker.analysis.tables import TABLES


@pytest.fixture
def tracker(things):
    tracker = things(questions=20)
    run(tracker, name="old", k=3)
    run(tracker, name="new", k=[3, 5])
    return tracker


def test_without_a_name_the_newest_is_reported_and_named(tracker):
    result = cli(tracker, "report", "--format", "json")
    assert {row["experiment"] for row in json.loads(result.stdout)["gaps"]} == {"new"}
    assert "new, the newest of 2" in result.stderr
    assert len(json.loads(cli(tracker, "report", "--all", "--format", "json").stdout)["gaps"]) == 3


def test_the_suffix_chooses_the_format(tracker, tmp_path):
    starts = {"md": "# new", "tex": "% Needs", "json": "{", "csv": "experiment,", "txt": "new: "}
    folder = tmp_path / "out"
    for suffix, start in starts.items():
        assert cli(tracker, "report", "new", "--output", folder / f"r.{suffix}").stdout == ""
        assert (folder / f"r.{suffix}").read_text().startswith(start)
    assert len(list(folder.iterdir())) == len(starts)


def test_one_table_as_csv_latex_or_a_frame(tracker):
    text = cli(tracker, "report", "--format", "csv", "--table", "accuracy").stdout
    frames = tracker.report().frames()
    accuracies = [float(row["accuracy"]) for row in csv.DictReader(text.splitlines())]
    assert accuracies == list(frames["accuracy"].accuracy) == [0.8, 0.5, 0.4] * 2
    latex = cli(tracker, "report", "--format", "latex", "--table", "gaps").stdout
    for command in (r"\begin{tabular}", r"\toprule", r"\midrule", r"\bottomrule"):
        assert latex.count(command) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report", "nwe"], "Did you mean 'new'"),
        (["report", "--table", "gap"], "Did you mean 'gaps'"),
        (["report", "--table", "remedies"], "has no remedies table"),
        (["report", "--scorer", "evqa"], "rescore new --scorer evqa"),
        (["report", "--output", "report.pdf"], "cannot tell a format"),
        (["power", "--gap", "0"], "the gap must be above 0"),
        (["power", "--gap", "20", "--discordance", "10"], "at least the gap"),
    ],
)
def test_a_mistake_is_explained(tracker, words, message):
    result = cli(tracker, *words)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_report_that_fails_leaves_the_old_file(tracker, tmp_path):
    path = tmp_path / "report.csv"
    path.write_text("old")
    assert cli(tracker, "report", "--table", "oracle", "--output", path).exit_code == 1
    assert path.read_text() == "old"


def test_a_report_never_replaces_the_database(tracker):
    result = cli(tracker, "report", "--format", "json", "--output", tracker.database)
    assert "the database itself" in result.stderr
    assert cli(tracker, "report").exit_code == 0


def test_many_runs_are_summed_up_in_one_sentence(tracker):
    run(tracker, reader=[f"planted:first=2,last={last}" for last in (2, 9, 10)], name="more")
    (sentence,) = tracker.report(["old", "new", "more"]).summary
    assert "Over 5 runs" in sentence and "from -80.0 to +40.0" in sentence
    assert '"last is better" in 2' in sentence


def test_compare_and_power(tracker):
    assert "no separable difference" in " ".join(
        cli(tracker, "compare", "old", "new").stdout.split()
    )
    assert cli(tracker, "power", "--gap", "16.5").stdout.startswith("77 questions")
    shared = cli(tracker, "power", "--gap", "16.5", "--questions-per-entity", "4")
    assert shared.stdout.startswith("112 questions")


def test_heavy_libraries_wait_until_they_are_needed(tracker):
    script = (
        "import sys, tracker.commands; assert 'numpy' not in sys.modules;"
        "str(tracker.Tracker(sys.argv[1]).report());"
        "assert not {'matplotlib', 'jinja2', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, str(tracker.database)], check=True)


def test_every_table_is_documented(request):
    manual = (request.config.rootpath / "docs/reports.md").read_text()
    assert [table.name for table in TABLES if f"| `{table.name}` |" not in manual] == []
