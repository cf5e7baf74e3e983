import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.shared_data import shared
from tracker import Labels
from tracker_plugins.scorers import ContainmentScorer, EvqaScorer, InfoSeekScorer, SubspanScorer


def labels_of(case):
    kind = case.get("question_type")
    if (kind or "").lower() == "numerical":
        return Labels((), question_type=kind, answer_range=tuple(case["answers"]))
    return Labels(tuple(case["answers"]), question_type=kind)


@pytest.mark.parametrize(
    ("name", "scorer"),
    [("infoseek", InfoSeekScorer()), ("evqa", EvqaScorer()), ("subspan", SubspanScorer())],
)
def test_every_case_gets_the_official_verdict(name, scorer):
    cases = list(map(json.loads, shared(f"scoring/{name}.jsonl").read_bytes().splitlines()))
    assert len(cases) > 30
    wrong = [c for c in cases if scorer.score(c["prediction"], labels_of(c)) is not c["correct"]]
    assert wrong == []


@pytest.mark.parametrize(
    ("scorer", "prediction", "labels"),
    [
        (
            InfoSeekScorer(),
            "4, 5, -.2.5",
            Labels((), question_type="Numerical", answer_range=(4, 5)),
        ),
        (InfoSeekScorer(), "4", Labels(("4",), question_type="Numerical")),
        (EvqaScorer(), "oak", Labels((), question_type="templated")),
        (EvqaScorer(), "oak", Labels(("oak", "the"), question_type="templated")),
    ],
)
def test_no_verdict_where_the_official_code_raises(scorer, prediction, labels):
    assert scorer.score(prediction, labels) is None


@pytest.mark.parametrize("kind", [None, "String"])
def test_evqa_takes_any_other_type_as_a_single_answer(kind):
    assert EvqaScorer().score("An oak.", Labels(("oak",), question_type=kind)) is True


@pytest.mark.parametrize(("kind", "right"), [("train", True), (None, True), ("String", False)])
def test_infoseek_takes_an_untyped_question_with_a_range_as_numerical(kind, right):
    labels = Labels(("200",), question_type=kind, answer_range=(180, 220))
    assert InfoSeekScorer().score("190 m", labels) is right


def test_a_hyphen_after_a_superscript_is_no_minus_sign():
    labels = Labels((), question_type="Numerical", answer_range=(4, 6))
    assert InfoSeekScorer().score("km\u00b2-5", labels)
    assert not InfoSeekScorer().score("km-5", labels)


def test_subspan_takes_word_boundaries_from_the_regex_package():
    assert not SubspanScorer().score("\u0301 b", Labels(("a\u0301 b",)))


@pytest.mark.parametrize(
    ("prediction", "answer", "right"),
    [
        ("Let me see.\nIt eats the snails.", " Snails", True),
        ("snails", "pond snails", False),
        ("slate and brick", "brick&&slate", True),
        ("brick", "brick&&slate", False),
        ("anything", "*", False),
    ],
)
def test_containment(prediction, answer, right):
    assert ContainmentScorer().score(prediction, Labels((answer,))) is right


@given(st.text() | st.text("0123456789.,-+e "))
def test_any_text_can_be_scored(prediction):
    for kind in ("Numerical", "String", "multi_answer"):
        labels = Labels(("oak&&ash",), question_type=kind, answer_range=(1, 2))
        for scorer in (InfoSeekScorer(), EvqaScorer(), SubspanScorer(), ContainmentScorer()):
            assert scorer.score(prediction, labels) in (True, False, None)
