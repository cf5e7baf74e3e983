import pytest

from tests.importers.imported import imported
from tracker import Image, contains_words


@pytest.fixture(scope="module")
def demo():
    return imported("demo", "demo")


def test_is_the_same_every_time_and_says_what_it_is(demo):
    assert demo == imported("demo", "demo")
    assert (len(demo.questions), len(set(demo.images.values()))) == (36, 18)
    assert all(25 <= len(passage.text.split()) <= 40 for passage in demo.passages.values())
    assert "model-written" in demo.notes


def test_every_question_needs_its_image_and_runs_at_k_20(demo):
    for question in demo.questions.values():
        labels = question.labels
        with_answer = {
            passage.id
            for passage in demo.passages.values()
            if any(contains_words(passage.text, answer) for answer in labels.answers)
        }
        assert with_answer >= set(labels.gold_passage_ids)
        assert len(set(demo.rankings[question.id]) - with_answer) >= 19
        assert not contains_words(question.text, labels.entity)
        assert question.image in demo.images


@pytest.mark.parametrize(
    ("flag", "point", "colour"),
    [
        ("japan", (192, 128), (188, 0, 45)),
        ("japan", (60, 128), (255, 255, 255)),
        ("germany", (192, 220), (255, 206, 0)),
        ("italy", (20, 128), (0, 146, 70)),
        ("vietnam", (192, 70), (255, 255, 0)),
    ],
)
def test_flags(demo, flag, point, colour):
    assert Image.from_bytes(demo.images[f"{flag}.png"]).open().getpixel(point) == colour
