"""The engine gives what `generate` gives, for less work."""

import threading
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.readers.support import (
    IMAGE_FIRST,
    IMAGE_LAST,
    PASSAGES,
    QUESTION_LAST,
    assert_equals_generate,
    assert_same,
    loaded,
    prompt,
    sweep,
)
from tests.tiny_models import IMAGE_FAMILIES, OTHER_IMAGE_FAMILIES, build, noise_image
from tracker import OutOfMemory, Part, Prompt, TrackerError
from tracker_plugins.readers import kernels
from tracker_plugins.readers.architectures import SHARED_TEXT_MODELS
from tracker_plugins.readers.decoder import Decoder

reused = cache(loaded)
MOE = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
TEXT_OPTIONS = {
    "qwen2_moe": {**MOE, "shared_expert_intermediate_size": 16},
    "qwen3_moe": MOE,
    "smollm3": {"no_rope_layer_interval": 2},
}


@pytest.mark.parametrize("penalty", [1.0, 1.3])
@pytest.mark.parametrize("layout", [IMAGE_FIRST, IMAGE_LAST], ids=["image-first", "image-last"])
@pytest.mark.parametrize("family", IMAGE_FAMILIES)
def test_logits_and_tokens_equal_generate(family, layout, penalty):
    images = None, noise_image(56, 56), noise_image(200, 90), noise_image(70, 260)
    prompts = [each for image in images for each in sweep(2, image=image, layout=layout)]
    assert_equals_generate(reused(family, repetition_penalty=penalty), prompts)


def test_the_penalty_changes_answers():
    free, penalised = (
        reused("qwen2.5-vl", repetition_penalty=penalty).engine.complete([prompt()])[0].tokens
        for penalty in (1.0, 1.3)
    )
    assert free != penalised


@pytest.mark.parametrize("kind", SHARED_TEXT_MODELS)
def test_every_shared_text_architecture_equals_generate(kind, tmp_path):
    build("text", tmp_path, model_type=kind, sliding_window=None, **TEXT_OPTIONS.get(kind, {}))
    assert_equals_generate(loaded(tmp_path), sweep(2))


@pytest.mark.parametrize("family", OTHER_IMAGE_FAMILIES)
def test_every_other_shared_image_architecture_equals_generate(family, tmp_path):
    layouts = IMAGE_FIRST, IMAGE_LAST
    prompts = [each for at in layouts for each in sweep(2, image=noise_image(200, 90), layout=at)]
    assert_equals_generate(loaded(build(family, tmp_path)), prompts)


@settings(max_examples=20)
@given(
    orders=st.lists(
        st.tuples(
            st.lists(st.sampled_from(PASSAGES[:3]), max_size=3),
            st.sampled_from([None, 0, 1]),
            st.sampled_from([IMAGE_FIRST, IMAGE_LAST, QUESTION_LAST]),
        ),
        min_size=1,
        max_size=5,
    ),
    pass_tokens=st.integers(20, 300),
    piece_tokens=st.integers(7, 120),
    slots=st.integers(0, 800),
    draft_tokens=st.integers(0, 20),
)
def test_no_way_of_cutting_the_work_changes_a_logit(orders, **sizes):
    reader = reused("qwen3-vl", max_new_tokens=5)
    vars(reader.engine).update(sizes)
    prompts = [
        prompt(passages, None if seed is None else noise_image(200, 130, seed), layout)
        for passages, seed, layout in orders
    ]
    assert_equals_generate(reader, prompts)


def test_the_device_encodes_images_while_the_text_is_prepared(monkeypatch):
    reader = loaded("qwen2.5-vl")
    seen, text, features = threading.Event(), reader.encoder.chat.text, Decoder.features
    monkeypatch.setattr(Decoder, "features", lambda *args: (features(*args), seen.set())[0])
    monkeypatch.setattr(reader.encoder.chat, "text", lambda chat: seen.wait(20) and text(chat))
    assert all(answer.prompt_tokens for answer in reader.read(sweep(2, image=noise_image())))


def test_each_distinct_prefix_and_image_is_computed_once():
    reader = loaded("qwen2.5-vl")
    prompts = [each for k in (1, 3, 5) for each in sweep(k, image=noise_image())]
    reader.read(prompts + prompts[:2])
    rows = [reader.encoder.stock_inputs(each)["input_ids"][0].tolist() for each in prompts]
    distinct = {tuple(row[:end]) for row in rows for end in range(1, len(row) + 1)}
    assert reader.engine.counts.prompt_tokens == len(distinct) < 0.7 * sum(map(len, rows))
    reader.read(sweep(2, image=noise_image(), layout=IMAGE_LAST))
    assert reader.engine.counts.images == 1


@pytest.mark.parametrize("family", IMAGE_FAMILIES)
def test_every_prompt_gets_only_its_own_images(family):
    red, blue, wide = noise_image(seed=1), noise_image(seed=2), noise_image(120, 60, seed=3)

    def showing(*images):
        return Prompt((*(Part("image", image=image) for image in images), Part("text", "What?")))

    prompts = [showing(), showing(red), showing(blue), showing(red, blue), showing(blue, red)]
    reader = reused(family, repetition_penalty=1.0)
    found = assert_equals_generate(reader, prompts)
    assert not torch.allclose(found[1].logits[0], found[2].logits[0], atol=1e-4)
    assert_equals_generate(reader, [showing(wide, red)])


def test_nothing_leaks_from_one_call_into_the_next():
    reader = loaded("qwen2.5-vl")
    one, other = prompt(image=noise_image(200, 90)), prompt(image=noise_image(60, 300))
    [cold] = reader.engine.complete([one], keep_logits=True)
    assert_equals_generate(reader, [other])
    [warm] = reader.engine.complete([one], keep_logits=True)
    assert_same(warm, cold, tolerance=0)


def test_all_twenty_slots_under_a_small_budget():
    prompts = sweep(20, image=noise_image())
    roomy, tight = loaded("qwen3-vl"), loaded("qwen3-vl", memory_gb=0.0015)
    expected = roomy.engine.complete(prompts, keep_logits=True)
    for one, other in zip(tight.engine.complete(prompts, keep_logits=True), expected, strict=True):
        assert_same(one, other)
    assert tight.engine.decoder.pool.nbytes <= 0.0015 * 2**30 < roomy.engine.decoder.pool.nbytes / 4


def test_running_out_of_memory_shrinks_the_budget_until_the_floor():
    reader = loaded("text")
    decoder, limit = reader.engine.decoder, {"slots": 400, "tokens": 100}

    def allocate(module, inputs):
        if decoder.pool.shape[3] > limit["slots"] or inputs[0].shape[1] > limit["tokens"]:
            torch.empty(2**60, dtype=torch.uint8)

    expected = reader.plain.complete(sweep(5), keep_logits=True)
    reader.engine.model.model.layers[1].mlp.register_forward_pre_hook(allocate)
    for one, other in zip(reader.engine.complete(sweep(5), True), expected, strict=True):
        assert_same(one, other)
    limit["slots"] = 10
    with pytest.raises(OutOfMemory, match="one prompt"):
        reader.read(sweep(5))


def test_answers_stop_apart_and_finished_ones_are_dropped():
    reader = loaded("text", max_new_tokens=12)
    prompts = [prompt(PASSAGES[n : n + 1], layout=QUESTION_LAST, text="?" * n) for n in range(6)]
    stop = reader.plain.complete(prompts[:1])[0].tokens[2]
    reader.engine.model.generation_config.eos_token_id = [stop]
    reader.engine.stop_tokens = reader.plain.stop_tokens = {stop}
    reader.engine.draft_tokens = 0
    lengths = [len(found.tokens) for found in assert_equals_generate(reader, prompts)]
    assert len(set(lengths)) > 1
    assert reader.engine.counts.answer_tokens == sum(lengths) - len(prompts)
    assert reader.read(prompts)[0].finish_reason == "stop"
    reader.engine.stop_tokens = set()
    assert reader.read(prompts)[0].finish_reason == "length"


@pytest.mark.parametrize("penalty", [1.0, 1.02])
def test_drafts_save_passes(penalty):
    reader = loaded("qwen2.5-vl", max_new_tokens=32, repetition_penalty=penalty)
    [found] = assert_equals_generate(reader, [prompt()])
    assert reader.engine.counts.decoding_passes < 0.75 * len(found.tokens)


def test_bfloat16_stays_close_to_generate():
    reader = loaded("qwen3-vl", dtype="bfloat16", max_new_tokens=1)
    prompts = sweep(2, image=noise_image())
    pairs = zip(
        *(way.complete(prompts, True) for way in (reader.engine, reader.plain)), strict=True
    )
    for found, expected in pairs:
        torch.testing.assert_close(found.logits[0], expected.logits[0], atol=0.1, rtol=0)


def test_overflow_is_an_error_and_not_an_answer():
    reader = loaded("text")
    reader.engine.model.lm_head.weight.data.fill_(torch.nan)
    assert isinstance(reader.read([prompt()])[0], TrackerError)


def documented_varlen_attn(query, key, value, ends_q, ends_k, max_q, max_k, **options):
    """What torch documents for `varlen_attn`, which runs only on a GPU."""
    assert ends_q.dtype == ends_k.dtype == torch.int32
    assert (ends_q[-1], ends_k[-1]) == (len(query), len(key))
    assert max_q >= ends_q.diff().max() and max_k >= ends_k.diff().max()
    group, outputs, sums = query.shape[1] // key.shape[1], [], []
    for q, k, v in zip(
        query.split(ends_q.diff().tolist()),
        *(each.repeat_interleave(group, 1).split(ends_k.diff().tolist()) for each in (key, value)),
        strict=True,
    ):
        scores = torch.einsum("qhd,khd->hqk", q, k) * options["scale"]
        if options["window_size"] == (-1, 0):
            seen = torch.ones(len(q), len(k), dtype=torch.bool).tril(len(k) - len(q))
            scores = scores.masked_fill(~seen, -torch.inf)
        outputs.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), v))
        sums.append(scores.logsumexp(-1))
    return torch.cat(outputs), torch.cat(sums, 1)


@pytest.mark.parametrize("kernel", [kernels.Portable, kernels.FusedCpu, kernels.FusedGpu])
def test_every_kernel_equals_generate_in_small_tiles(kernel, monkeypatch):
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", documented_varlen_attn)
    monkeypatch.setattr(kernels, "_SCORES_AT_ONCE", 20_000)
    monkeypatch.setattr(kernels, "_CAUSAL_QUERIES_AT_ONCE", 22)
    reader = loaded("qwen3-vl")
    reader.engine.decoder.kernel = kernel
    assert_equals_generate(reader, sweep(3, image=noise_image()))


def test_a_fused_kernel_is_used_only_if_it_runs_and_agrees(monkeypatch):
    def chosen():
        return kernels.choose(torch.device("cpu"), torch.float32, kernels.Shape(2, 3, 16))

    assert chosen() is kernels.FusedCpu
    monkeypatch.setattr(kernels, "FusedCpu", kernels.FusedGpu)
    assert chosen() is kernels.Portable
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", documented_varlen_attn)
    assert chosen() is kernels.FusedGpu
    monkeypatch.setattr(
        "torch.nn.attention.varlen.varlen_attn",
        lambda *args, **options: documented_varlen_attn(*args, **{**options, "window_size": None}),
    )
    assert chosen() is kernels.Portable


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("family", IMAGE_FAMILIES)
def test_on_a_gpu(family):
    prompts = sweep(5, image=noise_image())
    assert_equals_generate(loaded(family, device="cuda", dtype="float32"), prompts, 1e-2)
    reader = loaded(family, device="cuda")
    assert reader.environment()["attention_kernel"] == "FusedGpu"
    pairs = zip(
        *(way.complete(prompts, True) for way in (reader.engine, reader.plain)), strict=True
    )
    for found, expected in pairs:
        torch.testing.assert_close(found.logits[0], expected.logits[0], atol=0.1, rtol=0)
