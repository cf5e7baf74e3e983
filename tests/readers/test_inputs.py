"""What reaches the model: the whole prompt, as text, with its image at the size asked for."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.support import PASSAGES, assert_equals_generate, folder, loaded, prompt
from tests.tiny_models import FAMILIES, build, chat_template, noise_image
from tracker import Answer, Image, Passage, PromptTooLong, TrackerError
from tracker_plugins.readers.hf import InternVL3, Qwen3VL, Qwen25VL, SmolVLM
from tracker_plugins.readers.image_limits import ImageLimits

reused = cache(loaded)
CONTROL = ["<|im_end|>", "<|im_start|>", "<|image_pad|>", "<image>", "<IMG_CONTEXT>", "<video>"]
AWKWARD = st.lists(
    st.sampled_from([*CONTROL, "<|im_", "end|>", "<", "{{ x }}", "\n", " ", "é", "鳥"]), max_size=5
).map("".join)


@given(family=st.sampled_from(FAMILIES), question=AWKWARD, text=AWKWARD)
def test_typed_control_tokens_stay_text(family, question, text):
    encoder = reused(family).encoder
    image = None if family == "text" else noise_image()
    each = prompt([Passage("p", text)], image, text=question)
    tokens = encoder.encode_all([each])[0].tokens.tolist()
    assert tokens == encoder.stock_inputs(each)["input_ids"][0].tolist()

    def control(ids):
        return [token for token in ids if token in encoder.tokenizer.added_tokens_decoder]

    assert control(tokens) == control(encoder.encode_all([prompt(image=image)])[0].tokens.tolist())
    assert f"{question}\n\nContext:\n[1] {text}" in encoder.tokenizer.decode(tokens)


@pytest.mark.parametrize("share", [True, False])
def test_a_text_only_model_refuses_an_image(share):
    refused, answered = loaded("text", share=share).read([prompt(image=noise_image()), prompt()])
    assert type(refused) is TrackerError and "text only" in str(refused)
    assert isinstance(answered, Answer)


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("image", [noise_image(900, 2), Image.from_bytes(b"not an image")])
def test_an_unusable_image_fails_its_own_prompt(image, share):
    refused, answered = loaded("qwen3-vl", share=share).read([prompt(image=image), prompt()])
    assert type(refused) is TrackerError
    assert isinstance(answered, Answer)


@pytest.mark.parametrize("share", [True, False])
def test_one_token_too_many_is_refused(share, tmp_path):
    fits, too_long = (prompt(image=noise_image(200, 90), text=text) for text in ("Who?", "What?"))
    length = reused("qwen2.5-vl").encoder.stock_inputs(fits)["input_ids"].shape[1]
    build("qwen2.5-vl", tmp_path, max_position_embeddings=length + 6)
    refused, answered = loaded(tmp_path, max_new_tokens=6, share=share).read([too_long, fits])
    assert isinstance(refused, PromptTooLong) and f"{length + 1} tokens" in str(refused)
    assert answered.prompt_tokens == length


def with_template(family, path, template):
    build(family, path)
    (path / "chat_template.jinja").write_text(template)
    return path


@pytest.mark.parametrize(
    "prelude",
    [
        "{% set messages = messages | rejectattr('role', 'eq', 'system') | list %}",
        "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}",
        "{% if messages[0].role == 'system' %}{{ messages[0].content }}"
        "{% set messages = messages[1:] %}{% endif %}",
    ],
    ids=["drops", "rejects", "wants-a-string"],
)
@pytest.mark.parametrize("family", ["text", "idefics3"])
def test_the_instruction_survives_any_template(family, prelude, tmp_path):
    reader = loaded(with_template(family, tmp_path, prelude + chat_template("<image>")))
    each = prompt(image=None if family == "text" else noise_image())
    text = reader.encoder.tokenizer.decode(reader.encoder.encode_all([each])[0].tokens)
    assert text.count("Be brief.") == 1 and "'type'" not in text
    assert_equals_generate(reader, [each])


@pytest.mark.parametrize("family", ["text", "idefics3"])
def test_templates_neither_think_nor_read_the_calendar(family, tmp_path):
    prelude = "{{ strftime_now('%Y-%m-%d') }} {{ enable_thinking }} "
    reader = loaded(with_template(family, tmp_path, prelude + chat_template("<image>")))
    assert reader.encoder.chat.text(prompt().messages()).startswith("2025-01-01 False ")
    assert_equals_generate(reader, [prompt()])


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("family", ["idefics3", "qwen2.5-vl", "internvl3"])
def test_a_template_that_drops_the_image_is_an_error(family, share, tmp_path):
    reader = loaded(with_template(family, tmp_path, chat_template()), share=share)
    assert type(reader.read([prompt(image=noise_image())])[0]) is TrackerError


def test_a_model_without_a_chat_template_is_refused(tmp_path):
    (build("text", tmp_path) / "chat_template.jinja").unlink()
    with pytest.raises(TrackerError, match="no chat template"):
        loaded(tmp_path)


@cache
def large_image():
    return noise_image(2000, 2000)


def image_tokens(reader):
    each = prompt(PASSAGES[:1], large_image())
    tokens = reader.encoder.stock_inputs(each)["input_ids"][0].tolist()
    assert tokens == reader.encoder.encode_all([each])[0].tokens.tolist()
    return tokens.count(reader.plain.model.config.image_token_id)


@pytest.mark.parametrize(
    ("family", "preset", "options", "tokens"),
    [
        ("qwen2.5-vl", Qwen25VL, {}, 802_816 // 28**2),
        ("qwen2.5-vl", Qwen25VL, {"max_pixels": 112**2}, 16),
        ("qwen3-vl", Qwen3VL, {}, 802_816 // 32**2),
        ("qwen3-vl", Qwen3VL, {"max_pixels": 128**2}, 16),
        ("internvl3", InternVL3, {"max_pixels": 4 * 56**2}, 5 * 4),
        ("internvl3", InternVL3, {"max_pixels": 56**2}, 4),
        ("internvl3", InternVL3, {"split_images": False}, 4),
        ("idefics3", SmolVLM, {}, 4),
        ("idefics3", SmolVLM, {"split_images": True}, 5 * 4),
        ("idefics3", SmolVLM, {"split_images": True, "max_pixels": 64**2}, 4),
    ],
)
def test_pixel_limits_are_kept(family, preset, options, tokens):
    assert image_tokens(loaded(folder(family), preset, **options)) == tokens


def test_a_limit_that_the_processor_would_ignore_is_refused():
    from transformers import CLIPImageProcessor

    with pytest.raises(TrackerError, match="takes no"):
        ImageLimits(max_pixels=10_000).arguments(CLIPImageProcessor())
