import shutil
import subprocess

import pytest

from tests import planted
from tests.results import VIEWS, all_views, column, count, fill
from tracker import TrackerError


def test_planted_numbers_come_back_exactly(lab):
    lab.enqueue(reader="planted", k=[1, 5], name="e")
    assert lab.work().ok
    cells = lab.sql("SELECT k, slot, position, n, accuracy FROM v_accuracy ORDER BY k, slot")
    assert [tuple(row.values()) for row in cells] == [
        (1, 0, "first", 20, 0.8),
        (5, 0, "first", 20, 0.8),
        (5, 2, "middle", 20, 0.5),
        (5, 4, "last", 20, 0.4),
    ]
    assert lab.sql("SELECT * FROM v_position_gap") == [
        {"experiment": "e", "dataset": "things", "reader": "planted", "retriever": "dataset"}
        | {"template": "question-first", "scorer": "words", "k": 5, "seed": 0}
        | {"intervention": "none", "n": 20, "accuracy_first": 0.8, "accuracy_last": 0.4}
        | {"gap": 0.4, "first_only": 8, "last_only": 0}
    ]
    assert column(lab, "SELECT recall FROM v_recall WHERE k < 5 ORDER BY k") == [0, 0.5]


def test_contexts_and_failures_name_the_passages(lab):
    lab.enqueue(reader="planted", k=3, slots="middle")
    lab.work()
    (failure,) = lab.sql("SELECT * FROM v_failures WHERE question_id = 'q6'")
    assert (failure["bucket"], failure["source_slot"]) == ("distractor", 0)
    assert failure["source_passage_id"] == "other-6"
    rows = lab.sql(
        "SELECT slot, passage_id, is_gold, retrieval_rank FROM v_contexts "
        f"WHERE prediction_id = {failure['prediction_id']} ORDER BY slot"
    )
    expected = [(0, "other-6", 0, 1), (1, "gold-6", 1, 3), (2, "other-7", 0, 2)]
    assert [tuple(row.values()) for row in rows] == expected
    assert count(lab, "v_contexts WHERE is_gold = 1 AND retrieval_rank IS NULL") == 10
    assert count(lab, "v_predictions WHERE gold_retrieved = 0") == 10


@pytest.mark.parametrize(("text_last", "ratio"), [(6, 2), (8, None)])
def test_amplification_by_an_arm_and_by_another_dataset(lab, tmp_path, text_last, ratio):
    lab.import_dataset("text", planted.write_dataset(tmp_path / "text", questions=30))
    common = {"reader": f"planted:text_last={text_last}", "k": 3}
    lab.enqueue(dataset="text", name="words", **common)
    lab.enqueue(dataset="things", name="e", intervention="no-image", control="words", **common)
    lab.work()
    rows = lab.sql("SELECT control, control_experiment, ratio FROM v_amplification ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [
        ("no-image", "e", ratio),
        ("text", "words", ratio),
    ]


def test_both_databases_give_equal_rows_and_so_does_a_copy(postgres, open_tracker, tmp_path):
    sqlite = fill(open_tracker(tmp_path / "a.db"), tmp_path / "data")
    expected = all_views(sqlite)
    assert all(expected.values())
    assert all_views(fill(open_tracker(postgres.new_database()), tmp_path / "data")) == expected

    target = postgres.new_database()
    sqlite.copy_to(target)
    copy = open_tracker(target)
    assert all_views(copy) == expected
    with pytest.raises(TrackerError, match="already holds"):
        sqlite.copy_to(target)
    copy.enqueue(reader="planted:text_last=6", dataset="things", k=4, name="later")
    assert copy.work().ok
    assert [(status.done, status.calls) for status in copy.status("later")] == [(12, 0)]


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_sqlite_shell_reads_every_view(open_tracker, tmp_path):
    tracker = fill(open_tracker(tmp_path / "a.db"), tmp_path / "data")
    for view in VIEWS:
        query = ["sqlite3", tmp_path / "a.db", f"SELECT * FROM {view}"]
        assert len(subprocess.check_output(query).splitlines()) == count(tracker, view)


def test_no_verdict_is_missing_and_never_zero(lab, db, open_tracker, plugin_file):
    scorer = """
        class Picky(tracker.Scorer):
            def score(self, prediction, labels):
                return {"c0x": True, "c1x": False}.get(labels.answers[0])
    """
    tracker = open_tracker(db, plugin_file("scorer", "picky", scorer))
    tracker.enqueue(reader="planted", k=1, scorer="picky", questions=["q0", "q1", "q2"])
    tracker.work()
    assert lab.sql("SELECT n, accuracy, unscored FROM v_accuracy") == [
        {"n": 2, "accuracy": 0.5, "unscored": 1}
    ]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM tracker_questions",
        "DROP VIEW v_recall",
        "SELECT 1; COMMIT; DELETE FROM tracker_questions",
        "WITH gone AS (DELETE FROM tracker_questions RETURNING 1) SELECT * FROM gone",
        "PRAGMA query_only=OFF",
        "VACUUM INTO 'copy.db'",
    ],
)
def test_sql_only_reads(lab, query, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TrackerError, match="the query failed"):
        lab.sql(query)
    assert count(lab, "tracker_questions") == 20
    assert lab.sql("SELECT '50%' AS a, ':b' AS b;") == [{"a": "50%", "b": ":b"}]
    assert lab.enqueue(reader="planted", k=1).is_new
