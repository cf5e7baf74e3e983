"""Each page's commands and Python examples run, with tiny models in place of the large ones."""

import shlex
from pathlib import Path

import click
import pytest

from tests import format_samples
from tests.cli import ROOT, invoke
from tests.pages import COMMANDS, EVERYTHING, PAGES, blocks
from tests.readers.support import folder as tiny
from tests.readers.support import prompt
from tracker_plugins.readers import hf
from tracker_plugins.readers.checkpoint import Checkpoint

FAMILIES = {"Qwen2.5": "qwen2.5-vl", "Qwen3": "qwen3-vl", "SmolVLM": "idefics3", "SmolLM": "text"}
# These need a GPU, a cluster, a server or the benchmarks' own files. Other tests stand in for them.
ONLY_PARSED = ("--gpus", "--slurm", "dbhost", "openai:", "--source nq=", "report paper")
PLACES = {
    "path/to/folder": "birds",
    "BIRDS_FOLDER": "birds",
    "FLAGS_FOLDER": "birds",
    "path/to/M2KR": "m2kr",
    "studies/paper.toml": ROOT / "studies" / "paper.toml",
}
RUN = "run --reader smolvlm --k 2 --name"
GIVEN = {
    "clusters": ["import birds birds"],
    "experiments": ["import birds birds"],
    "interventions": ["import birds birds"],
    "readers": ["import nq text"],
    "reports": [
        "import birds birds",
        *(f"{RUN} {name}" for name in ("my-study/grid", "one", "two", "question-first-run")),
        f"{RUN} question-last-run --template question-last",
    ],
    "sql": ["import birds birds", f"{RUN} one"],
    "tuning": ["import infoseek birds", "import evqa text"],
}


def commands(text):
    lines = "".join(blocks(text, "sh")).replace("\\\n", " ").splitlines()
    return [line.removeprefix("tracker ") for line in lines if line.startswith("tracker ")]


def run(line):
    words = [PLACES.get(word, word) for word in shlex.split(line, comments=True)]
    return invoke("tracker.db", *words, plugins=())


def parse(line):
    words = shlex.split(line, comments=True)
    words = words[2:] if words[0] == "--db" else words
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(click.Path, "convert", lambda self, value, *_: value)
        COMMANDS[words[0]].make_context(words[0], words[1:])


@pytest.fixture(autouse=True)
def _small_world(tmp_path, monkeypatch):
    def stand_in(name, revision=None):
        family = next((family for key, family in FAMILIES.items() if key in name), None)
        return Checkpoint(str(tiny(family)) if family else name, revision)

    monkeypatch.setattr(hf, "Checkpoint", stand_in)
    monkeypatch.chdir(tmp_path)
    format_samples.plain(Path("birds"))
    format_samples.plain(Path("text"), images=False)
    format_samples.infoseek(Path("m2kr"))
    ids = format_samples.infoseek_question_id, format_samples.infoseek_passage_id
    format_samples.flmr(Path("report.json"), 6, *ids)


def test_the_commands_are_found():
    """Or the test below would have no page to run, and pass."""
    assert len(commands(EVERYTHING)) > 20


@pytest.mark.parametrize(
    "path",
    [path for path, text in PAGES.items() if commands(text) and path.stem != "plugins"],
    ids=lambda path: path.stem,
)
def test_a_page_runs_from_top_to_bottom(path):
    for line in GIVEN.get(path.stem, ()):
        run(line)
    for line in commands(PAGES[path]):
        (parse if any(sign in line for sign in ONLY_PARSED) else run)(line)
    for example in blocks(PAGES[path], "python"):
        exec(example, {"prompts": [prompt()]})
