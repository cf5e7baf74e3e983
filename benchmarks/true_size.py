"""The engine beside a `generate` loop on a reader of the paper's size, with no download.

    python -m benchmarks.true_size qwen2.5-vl [--questions 16] [--answer-tokens 5]

The weights are random, so every answer has a fixed length and only time and memory mean anything.
It is made for a GPU, and needs no database library. `--layers` shrinks it for a check on a CPU.
"""

import argparse
import random
import time
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from tests import tiny_models
from tracker import Passage, Prompt, Question
from tracker.protocol.cells import DEFAULT_SLOTS, Cell, placements
from tracker.protocol.contexts import context
from tracker.protocol.templates import Template
from tracker_plugins.readers.engine import Engine
from tracker_plugins.readers.hf import PAPER_MAX_PIXELS, PAPER_MIN_PIXELS
from tracker_plugins.readers.image_limits import ImageLimits
from tracker_plugins.readers.inputs import ChatEncoder
from tracker_plugins.readers.plain import Decoding, Generator, PlainGenerator

PASSAGE_TOKENS = 160  # with a 640 x 480 image, about the paper's 2,235 tokens at k = 10
PROMPTS_A_CALL = 128
TEXT_KEYS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
SIZES: dict[str, dict[str, Any]] = {
    "qwen2.5-vl": {
        "text": dict(zip(TEXT_KEYS, (3584, 18944, 28, 28), strict=True))
        | {"num_key_value_heads": 4, "vocab_size": 152064},
        "rope": {"rope_theta": 1e6, "mrope_section": [16, 24, 24]},
        "vision": {"hidden_size": 1280},
    },
    "qwen3-vl": {
        "text": dict(zip(TEXT_KEYS, (4096, 12288, 36, 32), strict=True))
        | {"num_key_value_heads": 8, "vocab_size": 151936},
        "rope": {"rope_theta": 5e6, "mrope_section": [24, 20, 20], "mrope_interleaved": True},
        "vision": {"out_hidden_size": 4096},
    },
}


def true_config(family: str, tiny: Any, layers: int | None) -> Any:
    sizes = SIZES[family]
    text = sizes["text"] | {"rope_parameters": {"rope_type": "default", **sizes["rope"]}}
    text |= {"bos_token_id": None, "eos_token_id": None}
    vision = dict(sizes["vision"])
    if layers:
        text["num_hidden_layers"], vision["depth"] = layers, layers
    tokens = {key: value for key, value in tiny.to_dict().items() if key.endswith("_token_id")}
    return type(tiny)(text_config=text, vision_config=vision, **tokens)


def question_prompts(number: int, ks: Sequence[int]) -> list[Prompt]:
    chance = random.Random(number)
    gold, *others = (
        Passage(str(rank), "".join(chance.choices("abcdefghijklmnopqrstuvwxyz ", k=PASSAGE_TOKENS)))
        for rank in range(max(ks))
    )
    question = Question("q", "Which river is it?", tiny_models.noise_image(640, 480, number))
    cells = [Cell("none", k, 0, slot) for k in ks for slot in placements(k, DEFAULT_SLOTS)]
    return [Template().prompt(question, context(cell, "q", gold, (), others)) for cell in cells]


def measure(side: Generator, questions: Sequence[list[Prompt]]) -> str:
    step = max(1, PROMPTS_A_CALL // len(questions[0]))
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    for start in range(0, len(questions), step):
        for answer in side.read(
            [each for prompts in questions[start : start + step] for each in prompts]
        ):
            if isinstance(answer, Exception):
                raise answer
    seconds = (time.perf_counter() - started) / len(questions)
    peak = f", peak {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if on_gpu else ""
    return f"{seconds:.3f} s a question{peak}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=SIZES)
    parser.add_argument("--questions", type=int, default=16)
    parser.add_argument("--k", default="1,3,5,10,20")
    parser.add_argument("--answer-tokens", type=int, default=5)
    parser.add_argument("--layers", type=int)
    options = parser.parse_args()
    on_gpu = torch.cuda.is_available()
    tiny, processor = tiny_models.config_and_processor(options.family)
    auto: Any = transformers.AutoModelForImageTextToText
    with torch.device("cuda" if on_gpu else "cpu"):
        config = true_config(options.family, tiny, options.layers)
        model = auto.from_config(config, dtype=torch.bfloat16 if on_gpu else torch.float32).eval()
    print(f"{model.num_parameters():,} parameters on {model.device}")
    encoder = ChatEncoder(model, processor, ImageLimits(PAPER_MIN_PIXELS, PAPER_MAX_PIXELS, None))
    ks = [int(k) for k in options.k.split(",")]
    questions = [question_prompts(number, ks) for number in range(options.questions)]
    for kind in (PlainGenerator, Engine):
        side = kind(model, encoder, Decoding(options.answer_tokens))
        side.read(question_prompts(options.questions, [1]))  # warm-up
        print(f"{kind.__name__}: {measure(side, questions)}", flush=True)


if __name__ == "__main__":
    main()
