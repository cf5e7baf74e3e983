import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker import Excluded, Image, Labels, Passage, Question, TrackerError, contains_words
from tracker.protocol import contexts
from tracker.protocol.buckets import bucket
from tracker.protocol.cells import Cell, placements
from tracker.protocol.templates import TEMPLATES, Template
from tracker.text import spaced_words, storable

GOLD = Passage("gold", "It is ten.", "Gold")
LABELS = Labels(("ten",), ("gold", "gold-2"))
QUESTION = Question("q", "How many?", Image.from_bytes(b"pixels"))
TEXTS = st.sampled_from(["often", "Ten!", "tent", "about ten of them", "nine", "{text}"])


@st.composite
def candidates(draw):
    found = [Passage(f"p{n}", text) for n, text in enumerate(draw(st.lists(TEXTS, max_size=20)))]
    found += [Passage(f"plain{n}", "nothing") for n in range(12)]
    found += draw(st.lists(st.sampled_from([GOLD, Passage("gold-2", "also")]), unique=True))
    return draw(st.permutations(found))


def context(ranked, k, seed, placement, rule="answer-free"):
    pool = contexts.distractors(ranked, LABELS, rule, k)
    return contexts.context(Cell("none", k, seed, placement), "q", GOLD, ranked, pool)


@given(candidates(), st.integers(1, 12), st.integers(0, 5), st.sampled_from(list(TEMPLATES)))
def test_slots_differ_in_the_order_of_passages_and_nothing_else(ranked, k, seed, template):
    frames, distractors = set(), set()
    for slot in range(k):
        passages = context(ranked, k, seed, str(slot))
        assert len(set(passages)) == k and passages[slot] == GOLD
        distractors.add(tuple(each for each in passages if each != GOLD))
        parts = TEMPLATES[template].prompt(QUESTION, passages).parts
        frames.add(tuple(part._replace(passage=None) for part in parts))
    assert len(frames) == len(distractors) == 1


@given(candidates(), st.integers(1, 12))
def test_distractors_are_the_best_ranked_without_gold_or_answer(ranked, k):
    no_gold = [each for each in ranked if not each.id.startswith("gold")]
    no_answer = [each for each in no_gold if each.text not in ("Ten!", "about ten of them")]
    assert context(ranked, k, 0, "0")[1:] == no_answer[: k - 1]
    assert context(ranked, k, 0, "0", "as-retrieved")[1:] == no_gold[: k - 1]
    assert context(ranked, k, 0, "none") == no_answer[:k]
    assert context(ranked, k, 3, "native") == ranked[:k]


@given(candidates(), st.integers(1, 1000))
def test_a_seed_permutes_the_same_distractors(ranked, seed):
    plain, seeded = (context(ranked, 12, each, "0") for each in (0, seed))
    assert set(plain) == set(seeded) and plain != seeded


@given(st.lists(st.text(), unique=True), st.integers(0, 9))
def test_any_subset_keeps_the_seeded_order(items, seed):
    whole = contexts.seeded_order(items, str(seed))
    assert contexts.seeded_order(items[::2], str(seed)) == [i for i in whole if i in items[::2]]


def test_too_few_distractors_exclude_the_question():
    with pytest.raises(Excluded, match="k = 3 needs 2, and there are 1"):
        context([Passage("a", "x"), GOLD], 3, 0, "2")


def test_the_best_ranked_gold_is_used_else_the_first_listed():
    assert contexts.choose_gold(["a", "gold-2", "gold"], LABELS) == "gold-2"
    assert contexts.choose_gold(["a"], LABELS) == "gold"


@pytest.mark.parametrize(
    ("k", "expected"),
    [
        (0, {"none": "none"}),
        (1, {"0": "first"}),
        (2, {"0": "first", "1": "last"}),
        (10, {"0": "first", "4": "middle", "9": "last"}),
    ],
)
def test_named_slots(k, expected):
    found = placements(k, ["first", "middle", "last"])
    assert {each: Cell("none", k, 0, each).position for each in found} == expected


def test_the_two_templates():
    passages = [GOLD, Passage("b", "No title.")]
    listed = "Context:\n[1] Gold: It is ten.\n---\n[2] No title."
    first, last = (TEMPLATES[name].prompt(QUESTION, passages).messages() for name in TEMPLATES)
    assert first[0] == last[0] == ("system", (Template.instruction,))
    assert first[1].content == (QUESTION.image, f"How many?\n\n{listed}")
    assert last[1].content == (QUESTION.image, f"{listed}\n\nHow many?")


@pytest.mark.parametrize("name", TEMPLATES)
def test_closed_book_holds_the_question_alone(name):
    assert TEMPLATES[name].prompt(QUESTION, []).messages()[1].content == (
        QUESTION.image,
        "How many?",
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"layout": "{question}"},
        {"layout": "{image}{question}{passages}{"},
        {"passage": "{text.__class__}"},
        {"passage": "{text:.20}"},
    ],
)
def test_a_template_that_would_lose_something_is_refused(fields):
    with pytest.raises(TrackerError):
        Template(**fields)


@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("often", "ten", False),
        ("294", "29.4", False),
        ("29.4", "29", False),
        ("the 1990s", "1990", False),
        ("-5 degrees", "5", False),
        ("anything", "*", False),
        ("It was 1962.", "1962", True),
        ("1,234 km", "1234", True),
        ("76\u201385 CM", "76-85 cm", True),
        ("Bogota", "Bogotá", True),
        ("首都は東京です", "東京", True),
    ],
)
def test_whole_words(text, phrase, found):
    assert contains_words(text, phrase) is found


@given(*[st.text("aB 1,.-\u00e9\u00df\u2212", max_size=size) for size in (12, 4)])
def test_the_shortcut_never_changes_a_match(text, phrase):
    needle = spaced_words(phrase)
    assert contains_words(text, phrase) == (not needle.isspace() and needle in spaced_words(text))


@given(st.text(st.characters()))
def test_storable_text_encodes_and_keeps_its_length(text):
    assert b"\0" not in storable(text).encode() and len(storable(text)) == len(text)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("", ("refused", ())),
        ("I don't know.", ("refused", ())),
        ("It is", ("gold", ())),
        ("The Seine", ("distractor", (0, 2))),
        ("The river that flows here is the Seine.", ("distractor", (0, 2))),
        ("The river flows here.", ("nowhere", ())),
        ("Thames", ("nowhere", ())),
    ],
)
def test_buckets(answer, expected):
    passages = [Passage("a", "Seine"), GOLD, Passage("b", "It is the Seine.")]
    assert bucket(answer, "Which river flows here?", passages, ["gold"]) == expected
