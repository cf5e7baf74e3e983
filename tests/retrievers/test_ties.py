import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.retrievers.corpora import indexed
from tests.shared_data import shared
from tracker import Passage, Question
from tracker_plugins import retrievers
from tracker_plugins.retrievers.ordering import Ordering


@pytest.mark.parametrize(
    "make",
    [
        retrievers.Bm25Retriever,
        retrievers.DenseRetriever,
        lambda: retrievers.PreflmrRetriever(str(shared("data/preflmr-tiny/checkpoint"))),
    ],
    ids=["bm25", "dense", "preflmr"],
)
def test_copies_of_a_passage_are_ranked_by_id_at_every_depth(make):
    copies = [Passage(f"copy-{n:02}", "The lighthouse keeper.") for n in range(30)]
    corpus = copies + [Passage(f"other-{n}", "stone bridge " * n) for n in range(1, 8)]
    random.Random(0).shuffle(corpus)
    retriever = indexed(make(), corpus, shard_size=5)
    question = [Question("q", "lighthouse keeper")]
    (whole,) = retriever.search(question, 50)
    assert [name for name in whole if "copy" in name] == [copy.id for copy in copies]
    for depth in (1, 2, 5, 12):
        assert retriever.search(question, depth) == [whole[:depth]]


@given(st.dictionaries(st.text(), st.integers(-2, 2), min_size=1), st.integers(1, 12))
def test_the_best_are_the_head_of_a_sort_by_score_and_id(scores, depth):
    ordering = Ordering([Passage(name, "") for name in scores])
    expected = sorted(scores, key=lambda name: (-scores[name], name))[:depth]
    assert ordering.best(np.array(list(scores.values()), float), depth) == expected


def test_a_random_ranking_depends_on_seed_and_question_alone():
    corpus = [Passage(f"p{n}", "") for n in range(60)]
    one, two = Question("1", "same"), Question("2", "same")
    first, second = indexed(retrievers.RandomRetriever(), corpus).search([one, two], 100)
    assert first != second
    assert sorted(first) == sorted(passage.id for passage in corpus)
    assert indexed(retrievers.RandomRetriever(), corpus[::-1]).search([two], 5) == [second[:5]]
    assert indexed(retrievers.RandomRetriever(seed=1), corpus).search([one], 100) != [first]
