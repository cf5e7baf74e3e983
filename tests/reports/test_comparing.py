"""Runs against each other, against their control, and against the paper."""

import pytest
import sqlalchemy as sa
from pytest import approx

from tests import planted
from tests.reports.support import one, run
from tracker import TrackerError
from tracker.store import schema

LAYOUT_MATTERS = """
    class Layout(Planted):
        def reply(self, prompt):
            self.last = 7 if prompt.parts[-1].kind == "question" else 4
            return super().reply(prompt)
"""


def test_templates_are_compared_once_in_a_study_and_on_request(things, db, plugin_file):
    tracker = things(plugin_file("reader", "layout", LAYOUT_MATTERS), db=db)
    run(tracker, reader="layout", name="s/main", k=[3, 5])
    run(tracker, reader="layout", name="s/again", limit=30)
    run(tracker, reader="layout", name="s/last", template="question-last")
    for report in tracker.report("s"), tracker.compare("s/main", "s/last"):
        gap = one(report, "comparisons", measure="gap")
        assert (gap["a"], gap["b"], gap["k"]) == ("s/main@layout", "s/last@layout", 5)
        assert (gap["value_a"], gap["value_b"], gap["difference"]) == (0.4, 0.1, 0.3)
        assert one(report, "comparisons", measure="accuracy")["difference"] == approx(-0.1)
    assert one(tracker.compare("s/again", "s/last"), "comparisons", measure="gap")["n"] == 30
    assert "the former is higher" in tracker.compare("s/main", "s/last").render("html")


def test_readers_are_compared_by_name(things):
    tracker = things(questions=20)
    run(tracker, reader=["planted", "planted:last=8"], name="two")
    run(tracker, reader="planted:last=6", name="third", k=[3, 5])
    assert one(tracker.compare("planted:last=8", "planted"), "comparisons", value_a=0)["n"] == 20
    assert one(tracker.compare("two@planted", "third"), "comparisons", difference=0.2)["k"] == 5
    for a, b, words in [
        ("two", "third", "say which two"),
        ("two", "two", "are the same"),
        ("two", "thrid", "Did you mean 'third'"),
    ]:
        with pytest.raises(TrackerError, match=words):
            tracker.compare(a, b)


def test_across_datasets_only_the_very_same_questions_are_paired(things, db, tmp_path):
    tracker = things(db=db, questions=20)
    tracker.import_dataset("fewer", planted.write_dataset(tmp_path / "fewer", 10))
    tracker.import_dataset("photos", planted.write_dataset(tmp_path / "photos", 10, images=True))
    for name in ("things", "fewer", "photos"):
        run(tracker, dataset=name, name=name)
    gap = one(tracker.compare("things", "fewer"), "comparisons", measure="gap")
    assert (gap["n"], gap["value_b"], gap["difference"]) == (10, 0.4, 0)
    with pytest.raises(TrackerError, match="no question"):
        tracker.compare("things", "photos")


MOVER = """
    class Mover(tracker.Intervention):
        def __init__(self, to: str = "first"):
            self.to = to

        def arrange(self, question, passages):
            ordered = sorted(passages, key=lambda each: not each.title.startswith("Thing"))
            return ordered if self.to == "first" else ordered[::-1]
"""


def test_a_cure_closes_the_gap_and_beats_the_control(things, plugin_file):
    tracker = things(plugin_file("intervention", "mover", MOVER))
    arms = ["mover:to=last", "fixed-order", "mover", "reorder:order=reversed", "oracle"]
    report = run(tracker, intervention=arms, slots="first,middle,last")
    rows = report.rows["remedies"]
    assert {row["intervention"]: row["verdict"] for row in rows} == {
        "mover": "cure",
        "mover:to=last": "no separable gain",
        "reorder:order=reversed": "gap remains",
        "oracle": "uses labels",
        "fixed-order": "control",
        "none": "baseline",
    }
    worst = [row["accuracy_worst"] for row in rows]
    assert worst == sorted(worst, reverse=True)
    assert {row["gpu_seconds"] for row in rows} == {None}
    assert any("mover is a cure" in sentence for sentence in report.findings)


MODEL = """
    class Model(Planted):
        def __init__(self, model: str = "Qwen/Qwen2.5-VL-7B-Instruct", adapter: str | None = None):
            super().__init__(*((8, 8, 8) if adapter else (8, 5, 4)))
            self.facts = {"model": model, "adapter": adapter}

        def settings(self):
            return self.facts

        def environment(self):
            return {"gpus": 2}
"""


def test_a_tuned_reader_is_held_against_the_frozen_ones_control(things, plugin_file):
    tracker = things(plugin_file("reader", "model", MODEL))
    report = run(tracker, reader=["model", "model:adapter=a"], intervention="fixed-order")
    tuned = one(report, "remedies", reader="model:adapter=a", intervention="none")
    assert (tuned["cure"], tuned["control_reader"]) == (True, "model")
    assert tuned["gpu_seconds"] == 2 * tuned["seconds"] > 0
    assert one(report, "provenance", reader="model", setting="gpus")["value"] == "2"


def test_the_papers_figures_stand_beside_its_setting_only(things, plugin_file):
    tracker = things(plugin_file("reader", "model", MODEL), questions=10)
    readers = ["model", "model:model=tiny", "model:adapter=a"]
    assert not run(tracker, reader=readers, k=[4, 10]).rows["published"]
    as_infoseek = sa.update(schema.datasets).values(format="m2kr", scorer="infoseek")
    tracker.database.write(lambda connection: connection.execute(as_infoseek))
    report = tracker.report()
    assert [(r["reader"], r["k"], r["here"], r["paper"]) for r in report.rows["published"]] == [
        ("model", 10, here, paper)
        for here, paper in [(0.8, 0.4516), (0.5, 0.3226), (0.4, 0.2863), (0.4, 0.1653)]
    ]
    assert report.rows["published"][0]["differs"] == "retriever, distractors, scorer"
    assert "second-hand" in report.render("markdown", "published")
    other = run(tracker, reader="model", k=10, template="question-last", scorer="words")
    assert not other.rows["published"]
