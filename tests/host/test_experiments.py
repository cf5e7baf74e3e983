import json

import pytest

from tests import planted
from tests.results import column, count
from tracker import TrackerError


def calls(tracker, name=None):
    return sum(status.calls for status in tracker.status(name))


def test_the_same_call_twice_adds_nothing(lab):
    first = lab.enqueue(reader="planted", k="5,3")
    jobs = count(lab, "tracker_jobs")
    again = lab.enqueue(reader="planted", k=[3, 5], slots="last,first,middle")
    assert (again.name, again.is_new) == (first.name, False)
    assert count(lab, "tracker_jobs") == jobs


def test_a_name_never_changes_its_meaning(lab):
    lab.enqueue(reader="planted", k=3, name="e")
    with pytest.raises(TrackerError, match="exists with other settings"):
        lab.enqueue(reader="planted", k=4, name="e")


def test_overlapping_experiments_compute_no_prompt_twice(lab, tmp_path):
    reader = f"planted:log={tmp_path / 'log'}"
    lab.enqueue(reader=reader, k=3, limit=5, name="small")
    lab.enqueue(reader=reader, k=[3, 5], limit=10, name="large")
    lab.enqueue(reader=reader, k=3, limit=10, scorer="subspan", name="rescored")
    lab.work()
    read = (tmp_path / "log").read_text().splitlines()
    assert len(read) == len(set(read)) == 60
    assert [calls(lab, name) for name in ("small", "large", "rescored")] == [15, 45, 0]


def test_readers_options_templates_and_images_all_count_in_the_hash(lab, tmp_path):
    folder = planted.write_dataset(tmp_path / "repainted", images=True)
    (folder / "0.png").write_bytes(planted.png("blue"))
    lab.import_dataset("repainted", folder)
    base = {"reader": "planted", "k": 1, "dataset": "things"}
    changes = [
        {},
        {"reader": "planted:first=1"},
        {"template": "question-last"},
        {"dataset": "repainted"},
    ]
    names = [lab.enqueue(**base | change).name for change in changes]
    lab.work()
    assert [calls(lab, name) for name in names] == [20, 20, 20, 1]


def test_an_image_changed_after_import_changes_nothing(
    lab, db, open_tracker, plugin_file, tmp_path
):
    source = """
        class Colour(tracker.Reader):
            def read(self, prompts):
                images = [prompt.parts[1].image.open() for prompt in prompts]
                return [tracker.Answer(str(image.getpixel((0, 0)))) for image in images]
    """
    (tmp_path / "things" / "0.png").write_bytes(planted.png("blue"))
    tracker = open_tracker(db, plugin_file("reader", "colour", source))
    tracker.enqueue(reader="colour", k=1, questions=["q0"])
    tracker.work()
    assert column(lab, "SELECT prediction FROM v_predictions") == ["(0, 0, 90)"]
    with pytest.raises(TrackerError, match="other content"):
        lab.import_dataset("things", tmp_path / "things")


def test_a_question_too_long_for_one_cell_leaves_all_of_that_readers(
    lab, db, open_tracker, plugin_file
):
    source = """
        class Short(Planted):
            def reply(self, prompt):
                if "number 3?" in prompt.question and len(prompt.passages) > 3:
                    raise tracker.PromptTooLong("9 tokens too many")
                return super().reply(prompt)
    """
    tracker = open_tracker(db, plugin_file("reader", "short", source))
    tracker.enqueue(reader=["short", "planted"], k=[1, 5], name="e")
    assert tracker.work().ok
    assert lab.sql("SELECT * FROM v_exclusions") == [
        {"experiment": "e", "reader": "short", "question_id": "q3", "reason": "9 tokens too many"}
    ]
    sizes = lab.sql("SELECT DISTINCT reader, n FROM v_accuracy ORDER BY n")
    assert sizes == [{"reader": "short", "n": 19}, {"reader": "planted", "n": 20}]


@pytest.mark.parametrize("text", ["", "None", "NA", "007", "a\0b \ud800 \U0001f426 '; --%s"])
def test_any_text_is_stored(db, open_tracker, plugin_file, tmp_path, text):
    source = f"""
        class Fixed(tracker.Reader):
            def read(self, prompts):
                return [tracker.Answer({text!a}) for _ in prompts]
    """
    tracker = open_tracker(db, plugin_file("reader", "fixed", source))
    folder = planted.write_dataset(tmp_path / "odd", questions=1)
    with (folder / "passages.jsonl").open("a") as file:
        print(json.dumps({"id": "odd\0", "text": "x" + text.replace("\ud800", "")}), file=file)
    tracker.import_dataset("odd", folder)
    tracker.enqueue(reader="fixed", k=1)
    assert tracker.work().ok
    stored = text.replace("\0", "\u2400").replace("\ud800", "\ufffd")
    assert tracker.sql("SELECT prediction, correct FROM v_predictions") == [
        {"prediction": stored, "correct": 0}
    ]


def test_rescoring_adds_scores_and_runs_no_model(lab, db, open_tracker, plugin_file):
    lab.enqueue(reader="planted", k=3, name="e")
    lab.work()
    for verdict, label in ((True, "lenient"), (False, "lenient#2")):
        source = f"class Fixed(tracker.Scorer):\n    def score(self, *_): return {verdict}"
        tracker = open_tracker(db, plugin_file("scorer", "lenient", source))
        assert tracker.rescore("e", "lenient") == (label, 60)
        assert tracker.rescore("e", "lenient") == (label, 0)
    rows = lab.sql("SELECT scorer, accuracy_first AS a FROM v_position_gap ORDER BY 2")
    assert [tuple(row.values()) for row in rows] == [
        ("lenient#2", 0),
        ("words", 0.8),
        ("lenient", 1),
    ]
    assert calls(lab) == 60


def test_nothing_that_results_depend_on_is_removed_unasked(lab):
    lab.enqueue(reader="planted", k=3, name="control")
    lab.enqueue(reader="planted", k=3, name="e", control="control")
    with pytest.raises(TrackerError, match="has jobs left"):
        lab.remove_experiment("e")
    lab.work()
    with pytest.raises(TrackerError, match="is used by control, e"):
        lab.remove_dataset("things")
    with pytest.raises(TrackerError, match="is the control of"):
        lab.remove_experiment("control")
    lab.remove_experiment("e")
    assert count(lab) == 60
    lab.remove_experiment("control")
    lab.remove_dataset("things")
    for table in ("predictions", "scores", "images", "passages", "candidates", "jobs"):
        assert count(lab, f"tracker_{table}") == 0
    assert count(lab, "tracker_calls") == 60


@pytest.mark.parametrize(
    ("file", "row", "message"),
    [
        ("passages", {"id": "other-1", "text": "again"}, r"passages.jsonl.* 34\b.*used twice"),
        (
            "questions",
            {"id": "x", "question": "?", "answers": ["a"], "gold_passage_id": "lost"},
            r"questions.jsonl.* 4\b.*'lost' is not among",
        ),
        ("ranking", {"question_id": "x", "passage_ids": ["other-1"]}, r"ranking.jsonl.* 4\b.*'x'"),
    ],
)
def test_a_broken_dataset_stores_nothing(db, open_tracker, tmp_path, file, row, message):
    folder = planted.write_dataset(tmp_path / "broken", questions=3, images=True)
    with (folder / f"{file}.jsonl").open("a") as stream:
        print(json.dumps(row), file=stream)
    tracker = open_tracker(db)
    with pytest.raises(TrackerError, match=message):
        tracker.import_dataset("broken", folder)
    assert [count(tracker, f"tracker_{name}") for name in ("datasets", "passages", "images")] == [
        0
    ] * 3


def test_an_import_says_what_is_wrong_and_experiments_exclude_it(open_tracker, tmp_path):
    folder = planted.write_dataset(tmp_path / "d", questions=4, images=True)
    (folder / "0.png").unlink()
    (folder / "1.png").write_text("<html>")
    passages = folder / "passages.jsonl"
    passages.write_text(passages.read_text().replace("c2x", "lost"))
    tracker = open_tracker(tmp_path / "a.db")
    missing, unreadable, advice, unanswered = tracker.import_dataset("d", folder).notes
    assert "import again" in advice
    assert "missing image" in missing and "0.png" in missing
    assert "unreadable" in unreadable and "1.png" in unreadable
    assert "lacks the answer" in unanswered and unanswered.endswith("q2")
    assert not tracker.import_dataset("d", folder).is_new
    tracker.enqueue(reader="planted", k=1)
    tracker.work()
    assert column(tracker, "SELECT question_id FROM v_exclusions ORDER BY 1") == ["q0", "q1"]


def test_a_ranking_from_elsewhere_may_cover_other_questions(lab, tmp_path):
    run = tmp_path / "run.trec"
    run.write_text("q0 Q0 other-7 1 2.0 t\nq0 Q0 gold-0 2 1.0 t\nelse Q0 other-1 1 1.0 t\n")
    notes = lab.import_ranking("things", run, "mine").notes
    assert notes[0].startswith("19 questions not in the ranking") and "skipped: else" in notes[1]
    lab.enqueue(reader="planted", k=2, retriever="mine", slots="native")
    lab.work()
    assert column(lab, "SELECT passage_id FROM v_contexts ORDER BY slot") == ["other-7", "gold-0"]
    assert count(lab, "v_exclusions") == 19


def test_an_index_is_built_once_and_resumes(db, open_tracker, plugin_file, tmp_path):
    source = f"""
        from pathlib import Path
        log = Path({str(tmp_path / "log")!r})

        class Sharded(tracker.Retriever):
            def encode(self, passages):
                with log.open("a") as file:
                    print(passages[0].id, file=file)
                if len(log.read_text().split()) == 2:
                    raise KeyboardInterrupt
                return " ".join(each.id for each in passages).encode()

            def index(self, passages, encoded):
                self.ids = b" ".join(encoded).decode().split()
                assert self.ids == [each.id for each in passages]

            def search(self, questions, depth):
                assert all(question.labels is None for question in questions)
                return [self.ids[-depth:] for _ in questions]
    """
    tracker = open_tracker(db, plugin_file("retriever", "sharded", source))
    tracker.import_dataset("d", planted.write_dataset(tmp_path / "d", passages=4500))
    tracker.enqueue(reader="planted", k=3, retriever="sharded", limit=5)
    with pytest.raises(KeyboardInterrupt):
        tracker.work()
    tracker.enqueue(reader="planted", k=3, retriever="sharded")
    assert tracker.work().ok
    assert (tmp_path / "log").read_text().split() == [
        "other-0",
        "other-2048",
        "other-2048",
        "other-4096",
    ]
    assert count(tracker) == 75


def test_an_answer_costs_all_its_calls_though_slots_share_them(lab):
    lab.enqueue(reader="planted", k=3, limit=1, intervention="vote", slots="first,middle")
    lab.work()
    rotations = lab.sql("SELECT SUM(seconds) AS total FROM tracker_calls")[0]["total"]
    costs = column(lab, "SELECT seconds FROM v_predictions WHERE intervention = 'vote'")
    baseline = column(lab, "SELECT seconds FROM v_predictions WHERE intervention = 'none'")
    # Of two baseline prompts, exactly one is among the three rotations.
    assert costs == pytest.approx([rotations - baseline[0]] * 2)
