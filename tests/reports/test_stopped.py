"""Experiments run `--until-decided`."""

import sqlalchemy as sa
from pytest import approx

from tests.reports.support import one, run
from tracker.store import schema


def test_a_stopped_gap_is_anytime_valid_and_nothing_else_is_tested(things, db):
    report = run(things(db=db, questions=200), until_decided=True, k=[3, 5])
    gap = one(report, "gaps", k=5)
    assert (gap["method"], gap["verdict"]) == ("betting", "first is better")
    assert gap["biased_by_stop"] and gap["n"] < 100 and gap["ci_low"] >= 0
    assert gap["p_adjusted"] == approx(2 * gap["p"])  # two comparisons share the error
    assert gap["accuracy_first"] - gap["accuracy_last"] == approx(gap["gap"])
    for name in ("accuracy", "middle", "retrieved"):
        assert {(row.get("p"), row["ci_low"]) for row in report.rows[name]} == {(None, None)}
    assert one(report, "accuracy", k=5, position="middle")["n"] == gap["n"]
    assert "biased by the early stop, anytime-valid" in report.summary[0]
    assert one(report, "runs")["unfinished"] == 0 < one(report, "runs")["not_needed"]
    assert "biased by stopping" in report.render("html")


def test_other_tests_in_a_report_do_not_lift_a_stopped_p(things):
    tracker = things()
    alone = one(run(tracker, until_decided=True, name="quick"), "gaps")
    run(tracker, k=[3, 4, 5], name="full", template="question-last")
    both = tracker.report(["quick", "full"])
    assert one(both, "gaps", experiment="quick") == alone
    assert {row["verdict"] for row in both.rows["comparisons"]} == {"not tested"}


def test_running_out_is_undecided_and_no_gap_is_within_the_margin(things):
    tracker, options = things(), {"reader": "planted:first=5,last=5", "until_decided": True}
    assert one(run(tracker, limit=20, **options), "gaps")["verdict"] == "undecided"
    report = run(tracker, **options)
    assert one(report, "gaps")["verdict"] == "within margin"
    assert "no separable gap" in report.summary[0]


def test_continuing_moves_to_the_end_of_the_prefix(things):
    tracker = things()
    run(tracker, until_decided=True, name="quick")
    tracker.continue_to_end("quick")
    assert one(tracker.report(), "gaps")["biased_by_stop"]
    assert "interim" in tracker.report().summary[0]
    tracker.work()
    gap = one(tracker.report(), "gaps")
    assert (gap["n"], gap["gap"], gap["method"]) == (100, 0.4, "betting")
    assert not gap["biased_by_stop"]


def test_answers_read_past_the_stop_change_nothing(things):
    tracker = things()
    stopped = run(tracker, until_decided=True, name="quick")
    tracker.continue_to_end("quick")
    tracker.work()
    overrun = sa.update(schema.experiments).values(stopping="until-decided")
    tracker.database.write(lambda connection: connection.execute(overrun))
    overrun_report = tracker.report()
    for name in ("gaps", "middle", "retrieved", "recall", "failures"):
        assert overrun_report.rows[name] == stopped.rows[name] != []


def test_another_scorer_is_read_at_the_same_stop(things, plugin_file):
    source = """
        class Contrary(tracker.Scorer):
            def score(self, prediction, labels):
                return prediction not in labels.answers
    """
    tracker = things(plugin_file("scorer", "contrary", source))
    own = one(run(tracker, until_decided=True), "gaps")
    tracker.rescore(None, "contrary")
    other = one(tracker.report(scorer="contrary"), "gaps")
    assert (other["n"], other["gap"]) == (own["n"], -own["gap"])
