import json

import pytest

from tests import format_samples as samples
from tests.importers.imported import imported, recognisers
from tracker import TrackerError

EXPECTED = {f"q{n}": tuple(f"p{each}" for each in samples.ranked(n, 6)) for n in range(6)}


def read(path, text):
    path.write_text(text)
    (name,) = recognisers(path)
    return imported(name, path)


def test_formats_agree(tmp_path):
    report = samples.flmr(tmp_path / "report.json")
    rows = [{"question_id": key, **entry} for key, entry in json.loads(report.read_text()).items()]
    lists = [{"question_id": key, "passage_ids": list(ids)} for key, ids in EXPECTED.items()]
    for name, path in [
        ("flmr", report),
        ("flmr", samples.write_table(tmp_path / "test.parquet", rows)),
        ("trec", samples.trec(tmp_path / "run.txt")),
        ("trec", samples.trec(tmp_path / "run.tsv")),
        ("plain-ranking", samples.plain_ranking(tmp_path / "long.tsv")),
        ("plain-ranking", samples.plain_ranking(tmp_path / "long.parquet")),
        ("plain-ranking", samples.write_table(tmp_path / "lists.jsonl", lists)),
        ("plain-ranking", samples.write_table(tmp_path / "lists.csv", lists)),
    ]:
        assert recognisers(path) == [name]
        assert imported(name, path).rankings == EXPECTED


def test_trec_orders_by_score_then_id_and_keeps_spaces(tmp_path):
    run = "q Q0 a 0 1.0 x\n\nq\tQ0\tWiki_Odo  Hall_0\t1\t1e1\tx\nq Q0 b 2 1 x\nq Q0 c 3 -2 x\n"
    assert read(tmp_path / "run", run).rankings == {"q": ("Wiki_Odo  Hall_0", "b", "a", "c")}


def test_rank_decides_and_then_score(tmp_path):
    by_rank = "question_id;passage_id;rank;score\nq;a;10;9\nq;b;9;1"
    by_score = "question_id;passage_id;score\nq;a;9,5\nq;b;10,25"
    for text in (by_rank, by_score):
        assert read(tmp_path / "r.csv", text).rankings == {"q": ("b", "a")}


def test_flmr_keeps_the_first_of_a_repeated_id(tmp_path):
    report = {"q": {"retrieved_passage": [{"passage_id": each} for each in "baba"]}}
    result = read(tmp_path / "r.json", json.dumps(report))
    assert result.rankings == {"q": ("b", "a")}
    assert "twice" in result.notes


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run", "q Q0 a 1 2 x\nq Q0 a 2 1 x", "row 2: 'a' is listed twice"),
        ("run", "q Q0 a 1 2 x\nq 0 b 1", "row 2: a run has six fields"),
        ("run", "q Q0 a 1 2 x\nq Q0 b 2 nan x", "row 2: the score 'nan' is not a number"),
        ("run", "q Q0 a 1 2 x\nq Q0 b c 2 1", "row 2: the rank 'c'"),
        ("r.csv", "question_id,passage_id,rank\nq,a,1\nq,b,", "row 3: this row gives neither"),
        ("r.csv", "question_id,passage_ids\nq,a|b\nq,c|d", "row 3: .* already ranked in row 2"),
        ("r.csv", "question_id,passage_id", "ranks no question"),
        ("r.csv", "question_id,passage_id\nq,a\nTotal,", "row 3: passage_id is empty"),
        ("r.json", '{"q": {"retrieved_passage": ["a"]}}', "question 'q': retrieved_passage must"),
        ("r.json", '{"q": {"retrieved_passage": [', r"r\.json cannot be read: .* line 1"),
    ],
)
def test_refusals(tmp_path, name, text, message):
    with pytest.raises(TrackerError, match=message):
        read(tmp_path / name, text)
