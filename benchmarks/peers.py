"""What users do today: a `generate` loop, or vLLM with prefix caching.

    python peers.py loop|vllm PROMPTS.json ANSWERS.json

It imports nothing of the tracker, since vLLM runs in an environment of its own. It writes
the answers, and the seconds that they took once the model was loaded.
"""

import json
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import PIL.Image
import transformers


def chats(job: dict[str, Any]) -> Iterator[tuple[list[dict[str, Any]], list[Any]]]:
    """Each prompt's messages, and its images."""
    opened = cache(PIL.Image.open)
    for messages in job["prompts"]:
        parts = [part for message in messages for part in message["content"]]
        images = [opened(part["path"]) for part in parts if part["type"] == "image"]
        if not job["takes_images"]:
            messages = [m | {"content": "".join(p["text"] for p in m["content"])} for m in messages]
        yield messages, images


def loop(job: dict[str, Any], processor: Any) -> tuple[list[str], float]:
    import torch

    kinds: Any = (transformers.AutoModelForCausalLM, transformers.AutoModelForImageTextToText)
    model = kinds[job["takes_images"]].from_pretrained(job["model"], dtype=job["dtype"])
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    answers, started = [], time.perf_counter()
    for messages, images in chats(job):
        text = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        pixels = {"images": images, **job["image_options"]} if images else {}
        inputs = processor(text=text, add_special_tokens=False, return_tensors="pt", **pixels)
        tokens = model.generate(**inputs.to(model.device), do_sample=False, **job["decoding"])
        written = tokens[0, inputs["input_ids"].shape[1] :]
        answers.append(processor.decode(written, skip_special_tokens=True).strip())
    return answers, time.perf_counter() - started


def vllm(job: dict[str, Any], processor: Any) -> tuple[list[str], float]:
    import torch
    from vllm import LLM, SamplingParams

    requests = [
        {"prompt": processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)}
        | ({"multi_modal_data": {"image": images}} if images else {})
        for chat, images in chats(job)
    ]
    pixels = {"mm_processor_kwargs": job["image_options"], "limit_mm_per_prompt": {"image": 1}}
    model = LLM(
        job["model"],
        dtype=job["dtype"],
        max_model_len=job["longest"],
        enable_prefix_caching=True,
        enforce_eager=not torch.cuda.is_available(),
        **(pixels | {"skip_mm_profiling": True} if job["takes_images"] else {}),
    )
    sampling = SamplingParams(
        temperature=0,
        max_tokens=job["decoding"]["max_new_tokens"],
        repetition_penalty=job["decoding"]["repetition_penalty"],
    )
    started = time.perf_counter()
    results = model.generate(requests, sampling)
    return [result.outputs[0].text.strip() for result in results], time.perf_counter() - started


def main(side: str, prompts: str, answers: str) -> None:
    job = json.loads(Path(prompts).read_text())
    kinds: Any = (transformers.AutoTokenizer, transformers.AutoProcessor)
    processor = kinds[job["takes_images"]].from_pretrained(job["model"])
    Path(answers).write_text(json.dumps({"loop": loop, "vllm": vllm}[side](job, processor)))


if __name__ == "__main__":
    main(*sys.argv[1:])
