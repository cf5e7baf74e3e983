import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker import Labels
from tracker_plugins.scorers import WordsScorer

score = WordsScorer().score


@pytest.mark.parametrize(
    ("prediction", "answer", "right"),
    [
        ("It is S\u00e3o Paulo.", "sao paulo", True),
        ("often", "ten", False),
        ("294", "29.4", False),
        ("1234 m", "1,234", True),
        ("", "oak", False),
        ("None", "None", True),
        ("anything", "?", False),
        ("[3] Arctic Tern", "3", False),
        ("[2] It lays 3 eggs", "3", True),
        ("[1962]", "1962", True),
    ],
)
def test_answers_match_as_whole_words(prediction, answer, right):
    assert score(prediction, Labels(("something else", answer))) is right


@pytest.mark.parametrize(
    ("prediction", "answer_range", "right"),
    [
        ("about 1,234 km", (1200, 1300), True),
        ("1,234", (0.9, 1.3), False),
        ("48kg", (45, 55), True),
        ("45", (45, 55), True),
        ("44.99", (45, 55), False),
        (".5", (0.45, 0.55), True),
        ("-40 m", (-44, -36), True),
        ("\u221240 m", (-36, -44), True),
        ("-40 m", (36, 44), False),
        ("40 m", (-44, -36), False),
        ("[3]", (2.7, 3.3), False),
        ("[1, 3] say 48", (45, 55), True),
        ("K2 is 8,611 m", (8000, 9000), True),
        ("50 m (164 ft)", (45, 55), True),
        ("10, 30, 50, 70", (45, 55), False),
        ("46-54 cm", (45, 55), True),
        ("50 to 500", (45, 55), False),
        ("1.2 Million", (1.08e6, 1.32e6), True),
        ("1.2 million", (1.08, 1.32), True),
        ("no idea", (-1, 1), False),
    ],
)
def test_the_first_number_is_held_against_the_range(prediction, answer_range, right):
    assert score(prediction, Labels((), answer_range=answer_range)) is right


@given(st.integers(-(10**9), 10**9), st.integers(1, 50))
def test_a_cited_passage_never_changes_the_verdict(value, label):
    labels = Labels((), answer_range=(value - 0.5, value + 0.5))
    assert score(f"[{label}] {value:,} m", labels)
    assert not score(f"{value + 1:,} m [{label}]", labels)


@given(st.text() | st.text("0123456789.,-\u2212[] to"))
def test_any_text_gets_a_verdict(prediction):
    assert isinstance(score(prediction, Labels(("oak",), answer_range=(1, 2))), bool)
