import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker import Answer, Image, Passage, PluginError, Question, TrackerError
from tracker.protocol.templates import TEMPLATES, Template
from tracker_plugins.interventions import AttentionRerank, FixedOrder, Parallel, Vote

QUESTION = Question("q", "Which capital?", Image.from_bytes(b"pixels"))
GOLD = Passage("gold", "the capital is Algiers")
DISTRACTORS = [Passage(f"d{n}", f"a river called Elm{n}") for n in range(9)]


class Recording:
    """Notes each distinct prompt, as the host reads each once."""

    def __init__(self, reply):
        self.reply, self.prompts = reply, []

    def read(self, prompts):
        self.prompts = list(dict.fromkeys([*self.prompts, *prompts]))
        return [self.reply(prompt) for prompt in prompts]


def sweep(k, template=TEMPLATES["question-first"]):
    rest = DISTRACTORS[: k - 1]
    return [template.prompt(QUESTION, [*rest[:slot], GOLD, *rest[slot:]]) for slot in range(k)]


def biased(favoured):
    """Answers from one slot. Its attention is mostly that bias, and a little the question."""

    def reply(prompt):
        passages = prompt.passages
        if prompt.reading != "attention":
            return Answer(passages[favoured].text.split()[-1] if passages else "no idea")
        asked = prompt.question == QUESTION.text
        weights = [10.0 * (p is passages[favoured]) + (asked and p == GOLD) for p in passages]
        return Answer("", attention=tuple((weight,) * 4 for weight in weights))

    return Recording(reply)


def replying(*answers):
    incoming = iter(answers)
    return Recording(lambda _: next(incoming))


@given(st.integers(1, 10), st.sampled_from(sorted(TEMPLATES)))
def test_every_remedy_reads_all_slots_for_the_price_of_one(k, template):
    prompts = sweep(k, TEMPLATES[template])
    for arm in (Vote(), Parallel(), AttentionRerank()):
        together, alone = biased(0), biased(0)
        assert arm.answer(prompts, together) == arm.answer(prompts[-1:], alone) * k
        assert together.prompts == alone.prompts
        assert all(set(prompt.passages) == set(prompts[0].passages) for prompt in alone.prompts)


@pytest.mark.parametrize("arm", [Vote(), Parallel(), AttentionRerank()])
def test_a_closed_book_prompt_is_read_as_it_is(arm):
    prompt, reader = TEMPLATES["question-first"].prompt(QUESTION, []), biased(0)
    assert arm.answer([prompt], reader) == [Answer("no idea")]
    assert reader.prompts == [prompt]


def test_vote_spreads_each_passage_evenly_and_begins_with_fixed_order():
    reader = biased(0)
    Vote(orders=5).answer(sweep(10), reader)
    slots = sorted(prompt.passages.index(GOLD) for prompt in reader.prompts)
    assert slots == list(range(slots[0], 10, 2))
    assert reader.prompts[0].passages == FixedOrder().arrange(QUESTION, sweep(10)[0].passages)


def test_vote_counts_normalised_answers_and_returns_one_of_the_readers():
    answers = [Answer(text) for text in ("Oran", "Oran", "Algiers.", "[2] the ALGIERS", "Algiers.")]
    (winner,) = Vote().answer(sweep(5)[:1], replying(*answers))
    assert winner is answers[2]


def test_empty_answers_abstain():
    assert Vote(3).answer(sweep(3)[:1], replying(*map(Answer, ["", ".", "Oran"]))) == [
        Answer("Oran")
    ]
    assert Vote(2).answer(sweep(3)[:1], replying(Answer(""), Answer(""))) == [Answer("")]


@given(st.permutations(["Oran", "Algiers", "Tunis"]))
def test_a_tied_vote_does_not_depend_on_who_spoke_first(texts):
    def winner(answers):
        return Vote(3).answer(sweep(3)[:1], replying(*answers))[0].text

    assert winner(map(Answer, texts)) == winner(map(Answer, sorted(texts)))
    assert winner(Answer(text, logprob=-1 / len(text)) for text in texts) == "Algiers"


def test_a_vote_of_one_is_refused():
    with pytest.raises(TrackerError, match="orders=2 or more"):
        Vote(orders=1)


def test_parallel_asks_for_the_independent_reading():
    reader = biased(0)
    Parallel().answer(sweep(3), reader)
    assert [prompt.reading for prompt in reader.prompts] == list(Parallel.needs) == ["independent"]


@pytest.mark.parametrize(
    ("slot", "favoured", "right"),
    [
        ("auto", 0, True),
        ("auto", -1, True),
        ("first", 0, True),
        ("last", -1, True),
        ("first", -1, False),
    ],
)
def test_attention_rerank_puts_the_best_passage_where_the_reader_looks(slot, favoured, right):
    answers = AttentionRerank(slot).answer(sweep(5), biased(favoured))
    assert [answer.text == "Algiers" for answer in answers] == [right] * 5


@pytest.mark.parametrize(
    "template", [*TEMPLATES.values(), Template("{question}\n{passages}{image}")]
)
def test_the_question_stays_out_of_the_scoring_prefix(template):
    reader = biased(0)
    AttentionRerank().answer(sweep(3, template), reader)
    asked, baseline = (prompt for prompt in reader.prompts if prompt.reading == "attention")
    assert asked.parts[:-1] == baseline.parts[:-1]
    assert (asked.parts[-1].text, baseline.parts[-1].text) == (QUESTION.text, "N/A")
    assert QUESTION.text not in str(baseline.messages())
    kinds = [part.kind for part in asked.parts]
    assert kinds.index("image") < kinds.index("passage")


def test_one_overcorrected_token_does_not_sink_a_passage():
    def reply(prompt):
        if prompt.reading != "attention":
            return Answer(prompt.passages[0].id)
        gold, other = ((1.0,) * 10, (0.5,) * 10)
        if prompt.question == "N/A":
            gold, other = ((100.0,) + (0.0,) * 9, (0.0,) * 10)
        return Answer("", attention=tuple(gold if p == GOLD else other for p in prompt.passages))

    assert AttentionRerank("first").answer(sweep(3)[:1], Recording(reply)) == [Answer("gold")]


def test_a_reader_that_gives_no_attention_is_named():
    with pytest.raises(PluginError, match="attention"):
        AttentionRerank().answer(sweep(3), Recording(lambda _: Answer("")))
