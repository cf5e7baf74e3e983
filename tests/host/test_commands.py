import csv
import io
import json
import os
import shutil
import subprocess
import sys

import click
import pytest

from tests import planted
from tests.cli import finish, invoke, start
from tracker.commands import main


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "tracker.db")


def modules_after(code, folder):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).split()


def test_import_tracker_loads_no_database_library(tmp_path):
    assert not {"sqlalchemy", "alembic", "sqlite3"} & set(modules_after("import tracker", tmp_path))


def test_help_loads_nothing_heavy(tmp_path):
    loaded = modules_after("from tracker.commands import main; main(['--help'])", tmp_path)
    assert not {"sqlalchemy", "numpy", "torch", "PIL"} & set(loaded)


def test_enqueue_loads_no_model_and_says_what_is_next(tmp_path):
    command = "['enqueue', '--reader', 'qwen3-vl', '--k', '10']"
    words = modules_after(f"from tracker.commands import main; main({command})", tmp_path)
    assert "Next:" in words and not {"torch", "transformers"} & set(words)


def test_a_machine_without_the_weights_leaves_the_jobs_queued(db, tmp_path):
    invoke(db, "enqueue", "--reader", "qwen3-vl", "--k", 10)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    output = finish(start(db, "work", env=offline), status=1)
    assert "Qwen/Qwen3-VL-8B-Instruct" in output and len(output.splitlines()) <= 2
    jobs = invoke(
        db, "sql", "SELECT DISTINCT state, attempts FROM tracker_jobs", "--format", "json"
    )
    assert json.loads(jobs.stdout) == [{"state": "queued", "attempts": 0}]


def test_the_dataset_is_the_only_one_else_demo_else_an_error(db, tmp_path):
    enqueue = ("enqueue", "--reader", "planted", "--k", 2)
    assert "built-in 'demo'" in invoke(db, *enqueue).stderr
    folder = planted.write_dataset(tmp_path / "data")
    invoke(db, "import", "mine", folder)
    assert "mine-planted" in invoke(db, *enqueue).stdout
    invoke(db, "import", "other", folder)
    assert "demo, mine, other" in invoke(db, *enqueue, status=1).stderr
    assert len(json.loads(invoke(db, "datasets", "--format", "json").stdout)) == 3
    assert len(json.loads(invoke(db, "experiments", "--format", "json").stdout)) == 2


def test_an_experiment_with_no_question_left_fails(lab, db):
    result = invoke(db, "run", "--reader", "planted", "--k", 40, status=1)
    assert "every question is excluded" in result.stderr and "too few distractors" in result.stderr


def test_a_global_option_after_the_command_is_told_where_to_go(db):
    assert "--db goes before the command" in invoke(db, "status", "--db", db, status=2).stderr


def test_a_table_of_any_name_imports_with_its_photos_one_folder_down(db, tmp_path):
    folder = planted.write_dataset(tmp_path / "mine", questions=2, images=True)
    table = (folder / "questions.jsonl").rename(folder / "birds.jsonl")
    (folder / "photos").mkdir()
    for image in folder.glob("*.png"):
        image.rename(folder / "photos" / image.name)
    assert "import it in place of the folder" in invoke(db, "import", "a", folder, status=1).stderr
    said = invoke(db, "import", "a", table).stdout
    assert "2 images" in said and "taken from photos" in said
    shutil.copytree(folder / "photos", folder / "small")
    refusal = invoke(db, "import", "b", table, status=1).stderr
    assert "0.png could be photos/0.png or small/0.png" in refusal
    assert "does not exist" in invoke(db, "import", "c", folder / "absent", status=1).stderr
    assert "plain: A folder" in invoke(db, "import", "d", folder / "small", status=1).stderr


def test_reading_creates_no_database(db):
    invoke(db, "status")
    invoke(db, "work")
    assert "there is nothing in" in invoke(db, "sql", "SELECT 1", status=1).stderr
    invoke(db, "enqueue", "--reader", "nobody", "--k", 1, status=1)
    invoke(db, "enqueue", "--k", 1, status=2)
    assert not os.path.exists(db)


def test_a_users_template_is_what_show_prints(lab, db, tmp_path):
    template = tmp_path / "mine.toml"
    template.write_text('instruction = "Be brief."\nlayout = "{passages}\\nQ: {question}{image}"')
    invoke(db, "run", "--reader", "planted", "--k", 2, "--template", template)
    template.unlink()
    shown = invoke(db, "show", "--question", "q1", "--position", "last").stdout
    assert "=== system ===\nBe brief.\n" in shown
    assert "[2] Thing 1: The code is c1x.\nQ: What is code number 1?\n<image" in shown
    assert "=== answer ===\nc1x\n" in shown


def test_text_stays_text_in_a_terminal_and_a_spreadsheet(lab, db, plugin_file):
    source = """
        class Odd(tracker.Reader):
            def read(self, prompts):
                return [tracker.Answer("=1+1\\x1b[2J") for _ in prompts]
    """
    invoke(db, "run", "--reader", "odd", "--k", 1, plugins=[plugin_file("reader", "odd", source)])
    query = ("sql", "SELECT DISTINCT prediction, '007' AS id, -1 AS n FROM v_predictions")
    for command in (query, ("show",)):
        assert "=1+1\\x1b[2J" in invoke(db, *command).stdout
    rows = list(csv.reader(io.StringIO(invoke(db, *query, "--format", "csv").stdout)))
    assert rows[1] == ["'=1+1\\x1b[2J", "007", "-1"]
    assert (
        json.loads(invoke(db, *query, "--format", "json").stdout)[0]["prediction"] == "=1+1\x1b[2J"
    )


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_an_example(db, name):
    assert "Example" in invoke(db, name, "--help").stdout


@pytest.mark.parametrize("name", main.commands)
def test_every_option_has_help(name):
    assert all(each.help for each in main.commands[name].params if isinstance(each, click.Option))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("enq", ["enqueue"]),
        ("run --reader qwen", ["qwen2.5-vl", "qwen3-vl"]),
        (f"--plugin {planted.PLUGIN} run --reader pl", ["planted"]),
        ("run --dataset th", ["things"]),
        ("report fi", ["first-try"]),
        ("--db absent.db report fi", []),
    ],
)
def test_shell_completion(lab, tmp_path, typed, offered):
    for name in ("first-try", "first $(try)"):
        lab.enqueue(reader="planted", k=1, name=name)
    asked = {"_TRACKER_COMPLETE": "bash_complete", "COMP_WORDS": f"tracker {typed}"}
    asked["COMP_CWORD"] = str(len(typed.split()))
    program = os.path.join(os.path.dirname(sys.executable), "tracker")
    lines = subprocess.check_output([program], env=os.environ | asked, cwd=tmp_path, text=True)
    assert lines.split() == [f"plain,{each}" for each in offered]
