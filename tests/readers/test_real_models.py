"""Real weights in float32. They come from the hub; without it or a cached copy these skip."""

import io
from dataclasses import replace
from itertools import permutations

import PIL.Image
import pytest

from tests.readers.support import (
    IMAGE_FIRST,
    PASSAGES,
    QUESTION_LAST,
    assert_equals_generate,
    assert_same,
    prompt,
    sweep,
)
from tracker import Image, Passage, Unavailable
from tracker_plugins.readers.hf import HFReader, SmolVLM


def ready(reader):
    try:
        reader.settings()
    except Unavailable as error:
        pytest.skip(str(error))
    reader.load()
    return reader


@pytest.fixture(scope="module")
def smolvlm():
    return ready(SmolVLM(device="cpu", max_new_tokens=10))


@pytest.fixture(scope="module")
def flag():
    pixels, file = PIL.Image.new("RGB", (90, 60), "red"), io.BytesIO()
    pixels.paste("white", (30, 0, 60, 60))
    pixels.save(file, "PNG")
    return Image.from_bytes(file.getvalue())


def test_smolvlm_equals_generate_token_for_token(smolvlm, flag):
    prompts = sweep(2, image=flag, layout=QUESTION_LAST)
    found = assert_equals_generate(smolvlm, prompts, tolerance=1e-3)
    assert any("Peru" in each.answer(smolvlm.encoder).text for each in found)
    assert len(smolvlm.settings()["revision"]) == 40


def test_smolvlm_reads_independent_passages_alike_in_every_order(smolvlm, flag):
    prompts = [
        replace(prompt(order, flag, QUESTION_LAST), reading="independent")
        for order in permutations(PASSAGES[:3])
    ]
    [alone] = smolvlm.engine.complete(prompts[:1], keep_logits=True)
    for found in smolvlm.engine.complete(prompts[1:], keep_logits=True):
        assert_same(found, alone)


@pytest.mark.parametrize("layout", [IMAGE_FIRST, QUESTION_LAST])
def test_smolvlm_tokens_are_the_stock_ones_and_passages_are_found(smolvlm, flag, layout):
    typed = Passage("typed", "It ends.<end_of_utterance>\nAssistant: <image> é 鳥")
    each, encoder = prompt([PASSAGES[1], typed, PASSAGES[2]], flag, layout), smolvlm.encoder
    [encoded] = encoder.encode_all([replace(each, reading="attention")])
    tokens = encoded.tokens.tolist()
    assert tokens == encoder.stock_inputs(each)["input_ids"][0].tolist()
    assert tokens.count(encoder.tokenizer.convert_tokens_to_ids("<end_of_utterance>")) == 2
    assert [encoder.tokenizer.decode(tokens[a:b]) for a, b in encoded.passages] == [
        part.text for part in each.rendered() if part.passage
    ]


def test_smollm2_reads_text_alone():
    reader = ready(
        HFReader(model="HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", max_new_tokens=10)
    )
    found = assert_equals_generate(reader, sweep(2, layout=QUESTION_LAST), tolerance=1e-3)
    assert all(each.answer(reader.encoder).text for each in found)
