"""The `independent` and `attention` readings, against masks and weights written out in full."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch

from tests.readers.support import (
    IMAGE_FIRST,
    IMAGE_LAST,
    PASSAGES,
    QUESTION_LAST,
    assert_same,
    loaded,
    prompt,
)
from tests.tiny_models import IMAGE_FAMILIES, noise_image


def independent(*args, **options):
    return replace(prompt(*args, **options), reading="independent")


def attention(*args, **options):
    return replace(prompt(*args, **options), reading="attention")


def byte_spans(reader, each, ids):
    """Where each passage is among the tokens, which in the tiny models are bytes."""
    spans, start = [], 0
    for part in each.rendered():
        if part.passage:
            wanted = reader.encoder.tokenizer.encode(part.text, add_special_tokens=False)
            start = next(n for n in range(start, len(ids)) if ids[n : n + len(wanted)] == wanted)
            spans.append((start, start := start + len(wanted)))
    return spans


@torch.inference_mode()
def masked_logits(reader, each):
    """The passages in the order given, kept apart by a mask, on the stock model."""
    model, inputs = reader.plain.model, reader.encoder.stock_inputs(each)
    ids = inputs["input_ids"][0].tolist()
    spans = byte_spans(reader, each, ids)
    positions = torch.arange(len(ids))[None]
    if "image_grid_thw" in inputs:
        positions = model.model.get_rope_index(**inputs)[0]
    seen = torch.ones(len(ids), len(ids), dtype=torch.bool).tril()
    first, end = spans[0][0], spans[-1][1]
    origin = int(positions[..., first].max())
    for start, stop in spans:
        seen[start:stop, first:start] = False
        positions[..., start:stop] = origin + torch.arange(stop - start)
    after = origin + max(stop - start for start, stop in spans)
    positions[..., end:] += after - int(positions[..., end].max())
    inputs["attention_mask"] = torch.where(seen, 0.0, -torch.inf)[None, None]
    return model(**inputs, position_ids=positions).logits[0, -1]


@pytest.mark.parametrize("layout", [IMAGE_FIRST, IMAGE_LAST, QUESTION_LAST])
@pytest.mark.parametrize("family", IMAGE_FAMILIES)
def test_independent_passages_give_the_same_logits_in_every_order(family, layout):
    reader = loaded(family)
    prompts = [independent(order, noise_image(), layout) for order in permutations(PASSAGES[:3])]
    found = [reader.engine.complete([each], keep_logits=True)[0] for each in prompts]
    for each, one in zip(prompts, found, strict=True):
        assert_same(one, found[0])
        torch.testing.assert_close(one.logits[0], masked_logits(reader, each), atol=1e-4, rtol=0)


def test_an_independent_passage_is_encoded_once_across_prompts():
    reader = loaded("text")
    a, b, c, d = PASSAGES[:4]
    prompts = [independent(order) for order in ([a, b, c, d], [d, c, b, a], [c, a], [b, b, d])]
    found = reader.engine.complete(prompts, keep_logits=True)
    tail = len(reader.encoder.tokenizer.encode("<|im_end|>\n<|im_start|>assistant\n"))
    assert reader.engine.counts.prompt_tokens == found[0].prompt_tokens + 2 * tail
    for each, one in zip(prompts, found, strict=True):
        torch.testing.assert_close(one.logits[0], masked_logits(reader, each), atol=1e-4, rtol=0)


@pytest.mark.parametrize("layout", [IMAGE_LAST, QUESTION_LAST])
@pytest.mark.parametrize("family", IMAGE_FAMILIES)
def test_attention_equals_eager_output_attentions(family, layout):
    reader = loaded(family)
    reader.engine.pass_tokens = 70  # so that the tokens after the passages span two passes
    prompts = [attention(PASSAGES[:3], noise_image(), layout, text) for text in ("Where?", "N/A")]
    answers = reader.read(prompts)
    reader.plain.model.set_attn_implementation("eager")
    for each, answer in zip(prompts, answers, strict=True):
        inputs = reader.encoder.stock_inputs(each)
        spans = byte_spans(reader, each, inputs["input_ids"][0].tolist())
        with torch.inference_mode():
            layers = torch.cat(reader.plain.model(**inputs, output_attentions=True).attentions)
        received = layers[:, :, spans[-1][1] :].mean(2).sum((0, 1))
        assert (answer.text, answer.completion_tokens) == ("", 0)
        for weights, (start, stop) in zip(answer.attention, spans, strict=True):
            np.testing.assert_allclose(weights, received[start:stop], atol=1e-5)


def test_attention_prompts_share_all_before_their_question():
    reader = loaded("text")
    prompts = [attention(PASSAGES[:5], None, QUESTION_LAST, text) for text in ("Where?", "N/A")]
    first, _ = reader.read(prompts)
    tail = len(reader.encoder.tokenizer.encode("\n\nN/A<|im_end|>\n<|im_start|>assistant\n"))
    assert reader.engine.counts.prompt_tokens == first.prompt_tokens + tail
    assert reader.engine.counts.decoding_passes == 0


def test_readings_mix_in_one_call_and_need_no_passages():
    reader = loaded("qwen2.5-vl")
    prompts = [
        make(passages, noise_image())
        for make in (prompt, independent, attention)
        for passages in (PASSAGES[:2], [])
    ]
    together = reader.read(prompts)
    for each, found in zip(prompts, together, strict=True):
        [alone] = reader.read([each])
        assert (found.text, found.logprob) == (alone.text, pytest.approx(alone.logprob, abs=1e-4))
        assert sum(found.attention or (), ()) == pytest.approx(
            sum(alone.attention or (), ()), abs=1e-5
        )
    assert together[1].text == together[3].text
    assert together[5].attention == ()
