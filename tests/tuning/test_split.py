from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tracker import Image, Labels, Question, identities
from tracker_plugins.tuning import schedule
from tracker_plugins.tuning.recipe import Recipe
from tracker_plugins.tuning.split import Member, split

NAMES = ["a", "b"]


def question(n, entity=None, image=None, text=None, gold=None):
    labels = Labels(("x",), (f"g{n}" if gold is None else f"shared{gold}",), entity)
    picture = None if image is None else Image.from_bytes(bytes([image]))
    return Question(f"q{n}", text or f"Question {n}?", picture, labels=labels)


traits = st.tuples(
    st.sampled_from([*NAMES, "unseen"]),
    st.none() | st.sampled_from(["Tern", "tern", "Gull", "Skua", "Auk", "Loon"]),
    st.none() | st.integers(0, 20),
    st.none() | st.sampled_from(["Which?", "WHICH?", "Where?"]),
    st.none() | st.integers(0, 9),
)


@given(st.lists(traits, min_size=1, max_size=40), st.floats(0, 0.9), st.integers(0, 9), st.data())
def test_nothing_is_shared_across_the_split(rows, share, seed, data):
    questions = {Member(name, f"q{n}"): question(n, *rest) for n, (name, *rest) in enumerate(rows)}
    kept = data.draw(st.sets(st.sampled_from(sorted(questions)), max_size=3))
    limit = data.draw(st.integers(1, 40))

    def members(by_dataset):
        return {Member(name, each) for name, ids in by_dataset.items() for each in ids}

    def marks(chosen):
        gold = {(m.dataset, questions[m].labels.gold_passage_ids) for m in chosen}
        return gold | {mark for member in chosen for mark in identities(questions[member])}

    whole = split(questions, NAMES, share, seed, kept)
    training, held = members(whole.training), members(whole.held_out)
    assert not marks(training) & marks(held | kept)
    assert training | held == {member for member in questions if member.dataset in NAMES}
    assert split(dict(reversed(questions.items())), NAMES[::-1], share, seed, kept) == whole

    limited = split(questions, NAMES, share, seed, kept, limit)
    assert limited.held_out == whole.held_out
    assert members(limited.training) <= training
    assert len(members(limited.training)) == min(limit, len(training))


def test_each_dataset_gives_its_share_and_a_limit_takes_from_both():
    sizes = {"a": 400, "b": 40}
    questions = {
        Member(name, f"q{name}{n}"): question(f"{name}{n}", f"{name}{n // 4}")
        for name, size in sizes.items()
        for n in range(size)
    }
    training, held = split(questions, NAMES, 0.2, 0, limit=20)
    assert [len(held[name]) for name in NAMES] == [80, 8]
    assert [len(training[name]) for name in NAMES] == [10, 10]
    assert split(questions, NAMES, 0.2, 1).held_out != held


@given(
    st.lists(st.sampled_from("abc"), min_size=1, max_size=60),
    st.integers(2, 10),
    st.integers(1, 3),
    st.none() | st.integers(1, 20),
    st.integers(1, 7),
)
def test_slots_are_balanced_in_each_dataset_and_overall(datasets, k, epochs, steps, accumulation):
    recipe = Recipe("hf", k, epochs=epochs, steps=steps, accumulation=accumulation)
    batches = schedule.batches(datasets, recipe)
    draws = [draw for batch in batches for draw in batch]
    assert batches == schedule.batches(datasets, recipe)
    assert len(batches) == recipe.count_steps(len(datasets))
    assert len(draws) == (steps * accumulation if steps else epochs * len(datasets))
    for chosen in ("a", "b", "c", "abc"):
        slots = Counter(draw.slot for draw in draws if datasets[draw.example] in chosen)
        assert max(slots[n] for n in range(k)) - min(slots[n] for n in range(k)) <= 1
    uses = Counter(draw.example for draw in draws)
    assert max(uses.values()) - min(uses[n] for n in range(len(datasets))) <= 1


def test_the_rate_warms_up_then_falls():
    rates = [schedule.learning_rate(1.0, step, 100) for step in range(100)]
    assert rates[:3] == [1 / 3, 2 / 3, 1]
    assert rates[2:] == sorted(rates[2:], reverse=True)
    assert 0 < rates[-1] < 0.001
    assert schedule.learning_rate(1.0, 0, 1) == 1
