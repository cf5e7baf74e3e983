"""What is planted in a reader comes back from the report."""

import json

import pytest
from pytest import approx
from scipy.stats import binomtest
from statsmodels.stats.multitest import multipletests

from tests import planted
from tests.reports.support import one, run


def test_accuracy_and_gap_equal_the_planted_numbers_and_the_views(things, db):
    tracker = things(db=db)
    report = run(tracker, k=[0, 1, 5])
    by_place = {(row["k"], row["position"]): row["accuracy"] for row in report.rows["accuracy"]}
    assert by_place == {
        **{(0, "none"): 0, (1, "first"): 0.8},
        **{(5, "first"): 0.8, (5, "middle"): 0.5, (5, "last"): 0.4},
    }
    (gap,) = json.loads(report.render("json"))["gaps"]
    (view,) = tracker.sql("SELECT * FROM v_position_gap")
    for key in ("reader", "intervention", "k", "n", "gap", "accuracy_first", "accuracy_last"):
        assert gap[key] == view[key]
    assert (gap["gap"], gap["n_units"], gap["method"]) == (0.4, 100, "mcnemar-tango")
    assert gap["p"] == approx(binomtest(40, 40).pvalue, abs=0)
    assert gap["ci_low"] < 0.4 < gap["ci_high"]
    assert (gap["accuracy_mean"], gap["accuracy_worst"]) == (approx(1.7 / 3), 0.4)
    assert (gap["verdict"], gap["shape"]) == ("first is better", "primacy")
    assert one(report, "accuracy", k=5, position="last")["prompt_tokens"] == 35
    failures = one(report, "failures", k=5, position="last")
    assert (failures["wrong"], failures["distractor"]) == (60, 1)
    recall = one(report, "recall", k=5)  # gold is third for even questions
    assert (recall["recall"], recall["accuracy_at_rank"]) == (0.5, 0.6)
    assert one(report, "recall", k=1)["recall"] == 0


@pytest.mark.parametrize(
    ("options", "questions", "words", "shape"),
    [
        ("first=3,last=8", 100, "last is better (-50.0 points", "recency"),
        ("first=5,last=5", 100, "no separable gap", "flat"),
        ("first=8,middle=2,last=8", 100, "no separable gap", "U"),
        ("first=0,middle=0,last=0", 100, "accuracy too low to show a gap", "undetermined"),
        ("first=10,last=0", 5, "too few independent units (5)", "undetermined"),
    ],
)
def test_the_closing_sentence_says_what_was_found(things, options, questions, words, shape):
    report = run(things(questions=questions), reader=f"planted:{options}")
    assert words in " ".join(str(report).split("\n\n")[-1].split())
    assert one(report, "gaps")["shape"] == shape
    assert max(map(len, str(report).splitlines())) <= 100


@pytest.mark.parametrize("options", [{"k": 1}, {"k": 0}, {"slots": "native"}, {"slots": "1,none"}])
def test_an_experiment_without_a_gap_reports_in_every_format(things, options):
    report = run(things(questions=20), **options)
    assert json.loads(report.render("json"))["gaps"] == []
    assert "accuracy" in report.render("csv").splitlines()[0]
    for format_ in ("table", "markdown", "latex", "html"):
        assert "of 20 questions" in " ".join(report.render(format_).split())


def test_entities_are_the_units_and_seeds_never_add_to_n(things):
    report = run(things(per_entity=4), seeds=[0, 1, 2])
    gap = one(report, "gaps")
    assert (gap["n"], gap["n_units"], gap["method"], gap["gap"]) == (100, 25, "sign-flip", 0.4)
    spread = one(report, "seeds", measure="gap")
    assert (spread["seeds"], spread["lowest"], spread["highest"]) == (3, 0.4, 0.4)


def test_the_bootstrap_changes_intervals_and_no_verdict(things):
    tracker = things()
    exact = one(run(tracker), "gaps")
    drawn = one(tracker.report(interval="bootstrap"), "gaps")
    assert drawn["method"] == "bootstrap"
    assert drawn["ci_low"] != exact["ci_low"] == approx(drawn["ci_low"], abs=0.02)
    assert drawn["p_adjusted"] == exact["p_adjusted"]


def test_holm_spans_a_study_and_counts_a_repeated_test_once(things):
    tracker = things(questions=40)
    for name, k in ("s/a", 3), ("s/b", 5), ("other", 4), ("s/again", 5):
        run(tracker, name=name, k=k)
    report = tracker.report("s")
    assert [row["experiment"] for row in report.rows["runs"]] == ["s/a", "s/b", "s/again"]
    tested = [row for rows in report.rows.values() for row in rows if row.get("p") is not None]
    distinct = [row for row in tested if row["experiment"] != "s/again"]
    expected = multipletests([row["p"] for row in distinct], method="holm")[1]
    assert [row["p_adjusted"] for row in distinct] == approx(expected, abs=0)
    assert f"over {len(distinct)} tests" in report.notes[0]


def test_amplification_by_a_control_arm(things):
    report = run(things(images=True), reader="planted:text_last=7", intervention="text-only")
    row = one(report, "amplification")
    assert (row["gap"], row["control_gap"], row["ratio"]) == approx((0.4, 0.1, 4))
    assert row["ratio_low"] < 4 < row["ratio_high"]
    assert (row["difference"], row["verdict"], row["independent"]) == (0.3, "higher", False)
    assert row["prompt_tokens"] == row["control_prompt_tokens"] == 35
    assert "text-only [oracle]" in str(report)


@pytest.mark.parametrize(("text_last", "words"), [(80, "undefined"), (78, "(unbounded)")])
def test_a_control_that_may_have_no_gap_bounds_no_ratio(things, text_last, words):
    reader = f"planted:of=100,first=80,last=40,text_last={text_last}"
    report = run(things(images=True), reader=reader, intervention="no-image")
    (row,) = json.loads(report.render("json"))["amplification"]
    assert (row["ratio_unbounded"], row["ratio_high"]) == (True, None)
    assert words in report.render(table="amplification")


def test_a_control_from_another_dataset_is_an_independent_sample(things, tmp_path):
    tracker, reader = things(images=True), "planted:text_last=6"
    tracker.import_dataset("texts", planted.write_dataset(tmp_path / "texts", 60))
    run(tracker, reader=reader, dataset="texts", name="control")
    report = run(tracker, reader=reader, dataset="things", control="control")
    row = one(report, "amplification")
    assert (row["ratio"], row["n"], row["control_n"]) == (approx(2), 100, 60)
    assert row["ratio"] == approx(tracker.sql("SELECT ratio FROM v_amplification")[0]["ratio"])
    assert "independent sample" in str(report)


def test_a_preference_for_slot_0(things, db):
    report = run(things(db=db), intervention="shuffle:order=reversed")
    reversed_ = {"intervention": "shuffle:order=reversed", "against": "chance"}
    first, top = (one(report, "shuffle", source=s, **reversed_) for s in ("slot 0", "top-ranked"))
    assert (first["n"], first["share"], first["reference"]) == (60, 1, 0.25)
    assert first["p"] == approx(2 * 0.25**60, abs=0)
    assert (top["share"], top["verdict"]) == (0, "lower")
    assert one(report, "shuffle", intervention="none")["source"] == "slot 0 = top-ranked"
    assert any("more often from slot 0" in sentence for sentence in report.findings)


def test_a_rerankers_gain_and_the_oracles_subset(things, db, plugin_file):
    source = """
        class ThingsFirst(tracker.Reranker):
            def rerank(self, question, passages):
                return sorted(passages, key=lambda each: not each.title.startswith("Thing"))
    """
    tracker = things(plugin_file("intervention", "mine", source), db=db)
    report = run(tracker, intervention=["mine", "oracle:to=last"])
    gain = one(report, "changes", intervention="mine", measure="native")
    assert (gain["baseline"], gain["value"], gain["change"]) == (0.3, 0.4, 0.1)
    assert (gain["verdict"], gain["oracle"]) == ("higher", False)
    assert one(report, "changes", intervention="mine", measure="gap")["change"] == 0
    moved = one(report, "oracle")
    assert (moved["n"], moved["baseline"], moved["value"], moved["oracle"]) == (50, 0.6, 0.4, True)
    ranks = [(r["rank"], r["n"]) for r in report.rows["ranks"] if r["intervention"] == "none"]
    assert ranks == [("3", 50), ("not in top k", 50)]


def test_the_gap_where_gold_was_retrieved_against_injected(things):
    row = one(run(things(), reader="planted:of=2,first=1,last=0"), "retrieved")
    assert (row["gap_retrieved"], row["gap_injected"], row["verdict"]) == (1, 0, "higher")


def test_what_is_left_out_is_counted(things, db, plugin_file):
    reader = """
        class Moody(Planted):
            def reply(self, prompt):
                if prompt.question.endswith(" 0?"):
                    raise tracker.PromptTooLong("too long")
                if prompt.question.endswith(" 1?"):
                    raise tracker.PluginError("broken")
                return super().reply(prompt)
    """
    scorer = """
        class Unsure(tracker.Scorer):
            def score(self, prediction, labels):
                return None if prediction == "c7x" else prediction in labels.answers
    """
    files = plugin_file("reader", "moody", reader), plugin_file("scorer", "unsure", scorer)
    tracker = things(*files, db=db, questions=20)
    tracker.enqueue(reader="moody", k=5, scorer="unsure")
    waiting = tracker.report()
    assert one(waiting, "runs")["unfinished"] == 20
    assert "No answer has been scored" in waiting.render("html")
    tracker.work()
    report = tracker.report()
    counts = {"done": 18, "excluded": 1, "failed": 1, "unscored_predictions": 1, "unfinished": 0}
    assert counts.items() <= one(report, "runs").items()
    assert [row["n"] for row in report.rows["accuracy"]] == [17, 18, 18]
    assert (one(report, "gaps")["n"], one(report, "gaps")["gap"]) == (17, 7 / 17)
    assert [row["reason"] for row in report.rows["exclusions"]] == ["too long", "broken"]
