import json

import pytest

from tests import format_samples as samples
from tests.importers.imported import imported
from tests.shared_data import shared
from tracker import TrackerError


def edited(tmp_path, change):
    path = samples.lost_in_the_middle(tmp_path / "nq.jsonl")
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    change(rows)
    return imported("lost-in-the-middle", samples.write_table(path, rows))


def test_prompt_order_is_not_rank(tmp_path):
    result = imported("lost-in-the-middle", samples.lost_in_the_middle(tmp_path / "a.jsonl.gz"))
    assert result == edited(tmp_path, lambda rows: [row["ctxs"].reverse() for row in rows])
    assert result.rankings["nq-0000"] == tuple(str(number) for number in range(501, 530))
    (gold,) = result.questions["nq-0003"].labels.gold_passage_ids
    assert result.passages[gold].text == samples.passage_text(3)
    assert result.scorer == "subspan"


def test_a_plain_ranking_with_the_gold_kept_apart(tmp_path):
    def unmark(rows):
        for row in rows:
            row["ctxs"] = [
                {"id": each.get("id", "9"), "title": each["title"], "text": each["text"]}
                for each in row["ctxs"]
            ]

    result = edited(tmp_path, unmark)
    assert result.rankings["nq-0001"][4:5] == result.questions["nq-0001"].labels.gold_passage_ids


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row.update(ctxs=[], nq_annotated_gold=None), "no passage has isgold"),
        (lambda row: row.update(ctxs="text"), "ctxs must be a list"),
        (lambda row: row["ctxs"][0].update(text="Other"), "passage '502' had another text"),
        (lambda row: row.pop("answers"), "answers is empty"),
    ],
)
def test_refusals(tmp_path, change, message):
    with pytest.raises(TrackerError, match=f"nq.jsonl, row 2: {message}"):
        edited(tmp_path, lambda rows: change(rows[1]))


def test_a_download_that_was_cut_short(tmp_path):
    path = samples.lost_in_the_middle(tmp_path / "nq.jsonl.gz")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(TrackerError, match="cannot be read"):
        imported("lost-in-the-middle", path)


def test_the_real_oracle_file_equals_its_plain_conversion():
    def content(result):
        return [
            (q.id, q.text, q.labels.answers, result.passages[q.labels.gold_passage_ids[0]][1:])
            for q in result.questions.values()
        ]

    result = imported("lost-in-the-middle", shared("data/nq-open-oracle/nq-open-oracle.jsonl.gz"))
    assert content(result) == content(imported("plain", shared("data/nq-open-oracle")))
    assert not result.rankings
