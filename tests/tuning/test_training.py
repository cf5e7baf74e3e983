import json
import shlex

import pytest
import torch

from tests import tiny_models
from tests.readers.support import folder as tiny
from tests.readers.support import loaded, prompt
from tests.tuning.support import Bench, losses, record, tiny_reader, weights
from tracker import Unavailable
from tracker_plugins.readers.hf import HFReader, SmolVLM
from tracker_plugins.tuning import student as students
from tracker_plugins.tuning.recipe import Recipe
from tracker_plugins.tuning.student import Student

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def student(family, **options):
    reader = HFReader(model=str(tiny(family)), device="cpu", **options)
    return Student(reader, Recipe("hf", 3, rank=2))


def prompt_for(family, seed=0):
    return prompt(image=None if family == "text" else tiny_models.noise_image(seed=seed))


def need_weights(reader):
    try:
        reader.settings()
    except Unavailable as error:
        pytest.skip(str(error))
    return reader


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_a_step_trains_the_language_model_alone_and_gives_a_reader(family, tmp_path):
    bench = Bench(tmp_path).add(images=family != "text")
    options = ["--steps", 1, "--accumulation", 3, "--learning-rate", 0.05]
    bench.tune(*options, reader=tiny_reader(family))
    bench.cli("work")
    trained = weights(bench.output)
    assert len(trained) == 3 * 7 * 2  # layers, projections, factors
    assert not [name for name in trained if "vis" in name or "lm_head" in name]
    assert all(weight.any() for weight in trained.values())
    assert record(bench.output)["examples_by_slot"] == [1, 1, 1]
    base, tuned = (
        loaded(family, adapter=adapter).read([prompt_for(family)])[0]
        for adapter in (None, str(bench.output))
    )
    assert abs(base.logprob - tuned.logprob) > 1e-3


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_the_loss_is_the_readers_own_log_probability(family):
    asked = prompt_for(family)
    (completion,) = loaded(family).engine.complete([asked])
    learner = student(family)
    assert learner.encoder.tokenizer.decode(learner.answer_tokens("Peru")) == "Peru<|im_end|>"
    learner.answer_tokens = lambda answer: completion.tokens
    for _ in ("computed", "kept"):
        assert learner.loss(asked, "").item() == pytest.approx(-sum(completion.logprobs), abs=1e-3)


@pytest.mark.parametrize("family", tiny_models.IMAGE_FAMILIES)
def test_an_image_is_encoded_once_and_exactly(family, monkeypatch):
    learner, calls = student(family), []
    tower = learner.model.base_model.get_image_features

    def counted(*arguments, **options):
        calls.append(1)
        return tower(*arguments, **options)

    def run():
        return [learner.loss(prompt_for(family, seed), "Peru").item() for seed in (0, 1, 0, 1)]

    counted.__wrapped__ = tower
    monkeypatch.setattr(learner.model.base_model, "get_image_features", counted)
    kept = run()
    assert len(calls) == 2
    assert kept[0] != kept[1]
    monkeypatch.setattr(students, "FEATURE_BYTES_KEPT", 0)
    assert run() == kept
    assert len(calls) == 5
    monkeypatch.setattr(students, "SHARED_IMAGE_MODELS", ())
    assert run() == kept


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_the_gpu_settings_give_the_same_gradients_on_a_cpu(family):
    def gradients(recompute, dtype):
        learner, passes = student(family, dtype=dtype), []
        learner.model.get_decoder().layers[0].mlp.register_forward_pre_hook(
            lambda *_: passes.append(1)
        )
        if recompute:
            learner.recompute_activations()
        learner.loss(prompt_for(family), "Peru").backward()
        assert len(passes) == 1 + recompute
        return torch.cat([weight.grad.flatten() for weight in learner.weights.values()])

    exact = gradients(False, "float32")
    assert torch.equal(gradients(True, "float32"), exact)
    narrow = gradients(True, "bfloat16")
    assert narrow.dtype == torch.float32
    assert torch.cosine_similarity(narrow, exact, 0) > 0.95


def test_only_a_finished_adapter_on_held_out_questions_is_evaluated(tmp_path):
    bench = Bench(tmp_path).add()
    printed = bench.tune("--template", "question-last")
    run = shlex.split(next(line for line in printed.splitlines() if "--questions" in line))[3:]
    tuned = f"{tiny_reader('text')},adapter={bench.output}"
    count = ["sql", "SELECT count(*) AS n FROM v_predictions", "--format", "json"]
    held = ["--k", 3, "--questions", bench.output / "held-out-planted.txt"]

    assert "adapter_config.json" in bench.cli("run", "--reader", tuned, *held, status=1)
    assert json.loads(bench.cli(*count)) == [{"n": 0}]

    bench.cli("work")
    assert "was trained on 10 of" in bench.cli("enqueue", "--reader", tuned, "--k", 3, status=1)
    bench.cli(*run)
    assert json.loads(bench.cli(*count)) == [{"n": 2 * 2 * 3}]


def test_prompts_that_do_not_fit_are_left_out_before_slots_are_dealt(tmp_path):
    bench = Bench(tmp_path).add(questions=20)
    reader = tiny_models.build("text", tmp_path / "short", max_position_embeddings=254)
    bench.tune("--held-out", 0, "--epochs", 3, reader=f"hf:model={reader},max_new_tokens=1")
    said = bench.cli("work")
    kept = record(bench.output)["questions"]["planted"]
    assert 0 < kept < 20
    assert f"Left out {20 - kept} questions" in said
    assert record(bench.output)["examples_by_slot"] == [kept] * 3


def test_the_loss_of_a_real_model_falls(tmp_path):
    need_weights(HFReader(model=SMOLLM))
    bench = Bench(tmp_path).add()
    options = ["--k", 2, "--limit", 2, "--accumulation", 2, "--epochs", 4, "--rank", 8]
    bench.tune(*options, "--learning-rate", 1e-3, reader=f"hf:model={SMOLLM}")
    bench.cli("work")
    first, *_, last = losses(bench.output)  # of the same two questions
    assert last < first / 2


def test_smolvlm_is_taught_its_own_reply_format():
    learner = Student(need_weights(SmolVLM()), Recipe("smolvlm", 2, rank=1))
    decode = learner.encoder.tokenizer.decode
    assert decode(learner.answer_tokens("Lima")) == " Lima<end_of_utterance>"
    assert decode(learner.answer_tokens("a<end_of_utterance>b")).endswith("b<end_of_utterance>")
