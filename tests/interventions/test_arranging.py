import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker import Excluded, Image, Labels, Passage, Question
from tracker.protocol.templates import TEMPLATES
from tracker_plugins import interventions as arms

IMAGE = Image.from_bytes(b"pixels")
QUESTION = Question("q", "What is it?", IMAGE, labels=Labels(("x",), ("G", "H"), "Barn Owl"))


def passages(names):
    return [Passage(name, f"text {name}") for name in names]


def arranged(arm, names, question=QUESTION):
    return "".join(passage.id for passage in arm.arrange(question, passages(names)))


def composed(template, *chain, question=QUESTION, names="ab"):
    prompt = TEMPLATES[template].prompt(question, passages(names))
    parts = prompt.parts
    for arm in chain:
        parts = arm.compose(question, parts)
    return type(prompt)(tuple(parts), prompt.style).messages()[-1].content


@pytest.mark.parametrize(
    ("arm", "before", "after"),
    [
        (arms.Shuffle("rank"), "abcG", "abcG"),
        (arms.Shuffle("reversed"), "abcG", "cbaG"),
        (arms.Shuffle("reversed"), "aGbc", "cGba"),
        (arms.Oracle("first"), "abGc", "Gabc"),
        (arms.Oracle("last"), "aGbH", "abHG"),
        (arms.Oracle("last"), "abc", "abc"),
        (arms.Reorder("reversed"), "1234", "4321"),
        (arms.Reorder("ends"), "12345", "13542"),
        (arms.Reorder("ends"), "1234", "1342"),
    ],
)
def test_orders(arm, before, after):
    assert arranged(arm, before) == after


@given(st.permutations("abcdeGH"), st.integers(0, 7))
def test_no_arm_drops_or_repeats_a_passage(names, k):
    for arm in (arms.Shuffle(), arms.Oracle("last"), arms.Reorder(), arms.FixedOrder()):
        assert sorted(arranged(arm, names[:k])) == sorted(names[:k])


@given(st.integers(0, 8), st.integers())
def test_a_random_shuffle_is_the_same_around_every_slot(slot, seed):
    names = "abcdefij"
    result = arranged(arms.Shuffle(seed=seed), names[:slot] + "G" + names[slot:])
    assert result[slot] == "G"
    assert result.replace("G", "") == arranged(arms.Shuffle(seed=seed), names)


def test_a_random_shuffle_varies_with_seed_and_question():
    names = "abcdefij"
    orders = {arranged(arms.Shuffle(seed=s), names, Question(q, "")) for s in (0, 1) for q in "xy"}
    assert len(orders) == 4


@given(st.permutations("abcdG"))
def test_fixed_order_ignores_the_given_one(names):
    assert arranged(arms.FixedOrder(), names) == arranged(arms.FixedOrder(), "abcdG")


def test_another_process_gets_the_same_orders_and_imports_nothing_heavy():
    script = """
import sys
from tracker import Passage, Question
from tracker_plugins import interventions, retrievers, scorers
for module in (interventions, retrievers, scorers):
    getattr(module, "register_" + module.__name__.split(".")[1])(lambda name, factory: factory())
assert not {"numpy", "torch", "faiss", "PIL", "regex", "huggingface_hub"} & set(sys.modules)
passages = [Passage(name, f"text {name}") for name in "abcdefij"]
for arm in (interventions.Shuffle(seed=3), interventions.FixedOrder()):
    print("".join(passage.id for passage in arm.arrange(Question("q", ""), passages)))
"""
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    here = [arranged(arm, "abcdefij") for arm in (arms.Shuffle(seed=3), arms.FixedOrder())]
    assert printed.split() == here


def test_image_last_follows_the_passages_in_both_templates():
    context = "Context:\n[1] text a\n---\n[2] text b"
    assert composed("question-first", arms.ImageLast()) == (f"What is it?\n\n{context}", IMAGE)
    assert composed("question-last", arms.ImageLast()) == (context, IMAGE, "\n\nWhat is it?")
    assert composed("question-first", arms.ImageLast(), names="") == (IMAGE, "What is it?")


def test_the_controls_change_only_the_image():
    _, text = composed("question-first")
    assert composed("question-first", arms.NoImage()) == (text,)
    assert composed("question-first", arms.TextOnly()) == (f"The image shows: Barn Owl\n{text}",)
    assert composed("question-first", arms.ImageLast(), arms.TextOnly()) == (
        f"{text}\nThe image shows: Barn Owl\n",
    )


def test_text_only_excludes_a_question_without_entity():
    with pytest.raises(Excluded, match="entity"):
        composed(
            "question-first", arms.TextOnly(), question=Question("q", "?", IMAGE, labels=Labels(()))
        )


def test_only_the_oracles_see_labels():
    registered = {}
    arms.register_interventions(registered.__setitem__)
    oracles = {name for name, factory in registered.items() if factory().uses_labels}
    assert oracles == {"oracle", "shuffle", "text-only"}
