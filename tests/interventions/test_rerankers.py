import pytest

from tracker import Passage, Question, TrackerError
from tracker_plugins.interventions import CrossEncoder, Mmr
from tracker_plugins.retrievers.dense import DEFAULT_ENCODER

QUESTION = Question("q", "When was the stone bridge built?")
PASSAGES = [
    Passage("owl", "The barn owl hunts mice at night."),
    Passage("owl again", "At night, barn owls hunt for mice."),
    Passage("bridge", "It was built in 1874.", "Stone Bridge"),
    Passage("owl copy", "The barn owl hunts mice at night."),
]


def reranked(arm):
    arm.load()
    assert arm.rerank(QUESTION, []) == []
    return [passage.id for passage in arm.rerank(QUESTION, PASSAGES)]


def test_mmr_at_lambda_one_changes_nothing():
    assert reranked(Mmr(1.0)) == [passage.id for passage in PASSAGES]


def test_mmr_defers_near_copies():
    assert reranked(Mmr(0.5)) == ["owl", "bridge", "owl again", "owl copy"]


@pytest.mark.parametrize("value", [-0.1, 1.5, float("nan")])
def test_mmr_refuses_a_lambda_out_of_range(value):
    with pytest.raises(TrackerError, match="between 0 and 1"):
        Mmr(value)


def test_the_cross_encoder_finds_the_answer_and_keeps_ties_in_order():
    order = reranked(CrossEncoder())
    assert order[0] == "bridge"
    assert order.index("owl") + 1 == order.index("owl copy")


def test_an_embedding_model_is_no_cross_encoder():
    with pytest.raises(TrackerError, match="no weight classifier"):
        CrossEncoder(DEFAULT_ENCODER).load()
