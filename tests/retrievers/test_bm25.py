import pytest

from tests.retrievers.corpora import indexed, real_dataset, recall
from tracker import Passage, Question
from tracker_plugins.retrievers import Bm25Retriever


@pytest.mark.parametrize(
    ("name", "expected"), [("wikipedia-birds", 0.39), ("factbook-flags", 0.02)]
)
def test_recall_on_real_data_is_low_until_the_entity_is_named(name, expected):
    passages, questions = real_dataset(name)
    plain, oracle = Bm25Retriever(), Bm25Retriever("question+entity")
    assert (plain.uses_labels, oracle.uses_labels) == (False, True)
    assert recall(indexed(plain, passages), questions, 10) == pytest.approx(expected, abs=0.03)
    assert recall(indexed(oracle, passages), questions, 10) > 0.8


@pytest.mark.parametrize("query", ["zebra", "the", "", "?"])
def test_a_question_that_matches_nothing_still_gets_a_ranking(query):
    retriever = indexed(Bm25Retriever(), [Passage("b", "oak"), Passage("a", "ash")])
    assert retriever.search([Question("q", query)], 50) == [["a", "b"]]


def test_a_corpus_without_words_is_ranked_by_id():
    retriever = indexed(Bm25Retriever(), [Passage("b", "?"), Passage("a", "the")])
    assert retriever.search([Question("q", "oak")], 50) == [["a", "b"]]


def test_titles_and_unspaced_scripts_are_searched():
    passages = [
        Passage("a", "oak"),
        Passage("b", "tree", "Ash"),
        Passage("c", "\u706f\u53f0\u306f\u767d"),
    ]
    questions = [Question("1", "ash?"), Question("2", "\u706f\u53f0")]
    assert indexed(Bm25Retriever(), passages).search(questions, 1) == [["b"], ["c"]]
