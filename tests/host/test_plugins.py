import json
import sys

import pytest

from tests.cli import invoke
from tests.results import column, count
from tracker import TrackerError

SHORTEST_FIRST = """
    class ShortestFirst(tracker.Reranker):
        def rerank(self, question, passages):
            return sorted(passages, key=lambda passage: len(passage.text))
"""


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "tracker.db")


def test_a_reranker_is_compared_with_the_baseline_in_one_command(lab, db, plugin_file):
    plugins = [*lab.registry.files, plugin_file("intervention", "shortest-first", SHORTEST_FIRST)]
    options = ["--reader", "planted", "--k", 5, "--intervention", "shortest-first"]
    report = json.loads(invoke(db, "run", *options, "--format", "json", plugins=plugins).stdout)
    assert [row["intervention"] for row in report["gaps"]] == ["none", "shortest-first"]
    native = column(lab, "SELECT intervention FROM v_accuracy WHERE position = 'native' ORDER BY 1")
    assert native == ["none", "shortest-first"]


def test_an_edited_plugin_is_a_new_plugin(lab, db, open_tracker, plugin_file):
    def version(answer):
        source = f"""
            class Fixed(tracker.Reader):
                def read(self, prompts):
                    return [tracker.Answer("{answer}") for _ in prompts]
        """
        return open_tracker(db, plugin_file("reader", "fixed", source))

    old = version("old")
    old.enqueue(reader="fixed", k=1)
    old.work()
    old.enqueue(reader="fixed", k=2, name="stale")
    new = version("new")
    name = new.enqueue(reader="fixed", k=1).name
    assert "has changed since it was enqueued" in new.work().unavailable[0]
    query = "SELECT DISTINCT prediction FROM v_predictions WHERE experiment = "
    assert column(lab, f"{query}'{name}'") == ["new"]
    assert column(lab, f"{query}'stale'") == []


@pytest.mark.parametrize(
    ("statement", "edited"),
    [
        ("from wording import TEXT", "wording.py"),
        ("from phrases.outer import TEXT", "phrases/inner.py"),
        ("import indirect; TEXT = indirect.TEXT", "wording.py"),
    ],
)
def test_an_edit_to_a_neighbour_makes_a_new_plugin(
    lab, db, open_tracker, plugin_file, tmp_path, monkeypatch, statement, edited
):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if "pytest-of" not in each])
    (tmp_path / "phrases").mkdir()
    (tmp_path / "phrases" / "outer.py").write_text("from .inner import TEXT")
    (tmp_path / "indirect.py").write_text("from wording import TEXT")
    source = f"""
        class Fixed(tracker.Reader):
            def read(self, prompts):
                {statement}
                return [tracker.Answer(TEXT) for _ in prompts]
    """
    for text in ("old", "newer"):
        (tmp_path / edited).write_text(f"TEXT = {text!r}")
        tracker = open_tracker(db, plugin_file("reader", "fixed", source))
        name = tracker.enqueue(reader="fixed", k=1).name
        assert tracker.work().ok
        query = f"SELECT DISTINCT prediction FROM v_predictions WHERE experiment = '{name}'"
        assert column(lab, query) == [text]


@pytest.mark.parametrize(
    ("kind", "method"),
    [("reader", "read(self, prompts)"), ("scorer", "score(self, text, labels)")],
)
def test_a_plugins_own_error_names_its_line(lab, db, open_tracker, plugin_file, kind, method):
    source = f"class Faulty(tracker.{kind.title()}):\n    def {method}: return json.loads('')"
    tracker = open_tracker(db, plugin_file(kind, "faulty", f"import json\n{source}"))
    tracker.enqueue(**{"reader": "planted", "k": 1, "limit": 1, kind: "faulty"})
    tracker.work(lease=0.5)
    assert tracker.status()[0].errors[0].endswith("(faulty.py, line 5)")


def test_a_reranker_of_another_revision_is_not_mixed_in(
    lab, db, open_tracker, plugin_file, monkeypatch
):
    source = """
        import os
        class Hosted(tracker.Reranker):
            def settings(self):
                return {"revision": os.environ["REVISION"]}
            def rerank(self, question, passages):
                if question.id == "q3" and os.environ["REVISION"] == "old":
                    raise tracker.PluginError("not this one")
                return passages
    """
    tracker = open_tracker(db, plugin_file("intervention", "hosted", source))
    tracker.enqueue(reader="planted", k=2, intervention="hosted")
    monkeypatch.setenv("REVISION", "old")
    tracker.work()
    before = count(lab)
    tracker.retry()
    monkeypatch.setenv("REVISION", "new")
    assert "hosted: revision was old and is new here" in tracker.work().unavailable[0]
    assert count(lab) == before > 0


def test_an_intervention_without_a_stage_is_refused(lab, db, open_tracker, plugin_file):
    source = "class Idle(tracker.Intervention):\n    def arange(self, q, passages): return passages"
    tracker = open_tracker(db, plugin_file("intervention", "idle", source))
    with pytest.raises(TrackerError, match="idle defines none of rerank, arrange"):
        tracker.enqueue(reader="planted", k=2, intervention="idle")


def test_an_unknown_id_is_named_with_its_file_and_line(lab, tmp_path):
    (tmp_path / "ids.txt").write_text("q1\n\nq999\n")
    with pytest.raises(TrackerError, match=r"ids\.txt, line 3: .*'q999'"):
        lab.enqueue(reader="planted", k=1, questions=tmp_path / "ids.txt")


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("def rerank(self, q, passages): return passages[1:]", "rerank dropped"),
        ("def rerank(self, q, passages): passages.sort(key=id)", "rerank dropped"),
        ("def arrange(self, q, passages): return passages[:1] * len(passages)", "arrange dropped"),
        (
            "def arrange(self, q, p): return [*p[1:], tracker.Passage(p[0].id, 'x')]",
            "arrange dropped",
        ),
        ("def compose(self, q, parts): return parts[:-1]", "compose dropped"),
        (
            "def answer(self, prompts, reader): return reader.read(prompts[1:])",
            "answer must return",
        ),
    ],
)
def test_a_broken_stage_is_stopped_by_name(lab, db, open_tracker, plugin_file, method, message):
    source = f"class Broken(tracker.Intervention):\n    {method}"
    tracker = open_tracker(db, plugin_file("intervention", "broken", source))
    tracker.enqueue(reader="planted", k=3, intervention="broken")
    assert not tracker.work().ok
    assert f"intervention broken: {message}" in tracker.status()[0].errors[0]
    assert count(lab) == 0


@pytest.mark.parametrize("result", ["[tracker.Answer('a')]", "['text'] * len(prompts)", "None"])
def test_a_broken_reader_is_stopped_by_name(lab, db, open_tracker, plugin_file, result):
    source = f"class Broken(tracker.Reader):\n    def read(self, prompts): return {result}"
    tracker = open_tracker(db, plugin_file("reader", "broken", source))
    tracker.enqueue(reader="broken", k=3)
    assert not tracker.work().ok
    assert "reader broken" in tracker.status()[0].errors[0]
    assert count(lab, "tracker_calls") == 0


@pytest.mark.parametrize("declared", [False, True])
def test_labels_reach_only_a_plugin_that_declares_them(
    lab, db, open_tracker, plugin_file, declared
):
    source = f"""
        class Peek(tracker.Intervention):
            uses_labels = {declared}

            def compose(self, question, parts):
                return [*parts, tracker.Part("text", f"labels: {{question.labels}}")]
    """
    tracker = open_tracker(db, plugin_file("intervention", "peek", source))
    tracker.enqueue(reader="planted", k=1, intervention="peek", questions=["q0"])
    tracker.work()
    prompt = tracker.show(*tracker.prediction_ids(arm="peek")).prompt
    assert ("Thing 0" in prompt.parts[-1].text) is declared


def test_a_chain_applies_each_link_and_show_gives_the_prompt_that_was_read(
    lab, db, open_tracker, plugin_file
):
    source = """
        class Backwards(tracker.Intervention):
            def answer(self, prompts, reader):
                return reader.read([p.reordered(p.passages[::-1]) for p in prompts])
    """
    tracker = open_tracker(db, plugin_file("intervention", "backwards", source))
    tracker.enqueue(reader="planted", k=3, intervention="no-image+backwards")
    tracker.work()
    assert column(lab, "SELECT gap FROM v_position_gap ORDER BY gap") == [-0.4, 0.4]
    (prediction,) = tracker.prediction_ids(None, "q1", arm="no-image+backwards", position="first")
    prompt = tracker.show(prediction).prompt
    assert [each.id for each in prompt.passages] == ["other-2", "other-1", "gold-1"]
    assert not any(part.image for part in prompt.parts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reader": "plantd"}, "Did you mean 'planted'"),
        ({"reader": "planted:frist=1"}, "Did you mean 'first'"),
        ({"reader": "planted:first=many"}, "first must be a whole number"),
        ({"reader": "openai:model=m"}, "needs the option base_url"),
        ({"intervention": "mmr:lamda=1"}, "Did you mean 'lambda'"),
        ({"intervention": "parallel"}, "needs the reader ability independent"),
        ({"retriever": "bm52"}, "Did you mean 'bm25'"),
        ({"scorer": "word"}, "Did you mean 'words'"),
        ({"template": "question_last"}, "Did you mean 'question-last'"),
        ({"dataset": "thing"}, "Did you mean 'things'"),
        ({"slots": "3"}, "no slot 3 at k = 3"),
        ({"k": "-1"}, "whole numbers"),
        ({"k": 10**6}, "between 0 and 1000"),
        ({"questions": ["q999"]}, "q999"),
        ({"margin": 0.1}, "in points"),
    ],
)
def test_mistakes_are_refused_at_enqueue(lab, options, message):
    with pytest.raises(TrackerError, match=message):
        lab.enqueue(**{"reader": "planted", "k": 3} | options)
    assert lab.experiments() == []


@pytest.mark.parametrize(
    "source",
    [
        "import no_such_library",
        "def register_readers(register): pass",
        "import tracker\n@tracker.hookimpl\ndef register_raeders(register): pass",
        "import tracker\n@tracker.hookimpl\ndef register_scorers(register): register('words', id)",
    ],
)
def test_a_plugin_that_fails_to_load_is_named_and_the_rest_work(db, tmp_path, source):
    (tmp_path / "faulty.py").write_text(source)
    result = invoke(db, "plugins", plugins=[tmp_path / "faulty.py"])
    assert "faulty.py failed to load" in result.stderr
    assert "scorer words (built-in)" in result.stdout


def test_a_plugins_command_queues_a_job_that_waits_for_a_ranking(lab, db, tmp_path):
    (tmp_path / "counting.py").write_text("""
import click, pathlib, tracker

class Count(tracker.JobKind):
    def __init__(self, to: str):
        self.to = to

    def run(self, lab):
        found = list(lab.examples("things", k=4, retriever="bm25"))
        assert all(each.prompt(2).passages[2] == each.gold for each in found)
        pathlib.Path(self.to).write_text(str(len(found)))

@click.command()
@click.argument("to")
def count(to):
    lab = tracker.current_tracker()
    lab.submit("count", {"to": to}, after=lab.rank("things", "bm25"))

@tracker.hookimpl
def register_commands(register):
    register("count", count)
    register("count", Count)
""")
    for _ in range(2):
        invoke(db, "count", tmp_path / "n", plugins=[tmp_path / "counting.py"])
    assert column(lab, "SELECT kind FROM tracker_jobs ORDER BY id") == ["rank", "count"]
    invoke(db, "work", plugins=[tmp_path / "counting.py"])
    assert (tmp_path / "n").read_text() == "20"
