"""Prompts, loaded tiny readers and the comparison with `generate` that the reader tests share."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest
import torch

from tests import tiny_models
from tracker import Passage, Question
from tracker.protocol.templates import Template
from tracker_plugins.readers.hf import HFReader

PLACES = ("Peru", "Chad and Niger", "Laos", "the Faroe Islands", "Oman")
PASSAGES = [
    Passage(f"p{n}", f"Bird {n} nests in {PLACES[n % 5]}.", f"B{n}" if n % 3 else "")
    for n in range(20)
]
IMAGE_FIRST = "{image}{question}\n\n{passages}"
IMAGE_LAST = "{question}\n\n{passages}{image}"
QUESTION_LAST = "{image}{passages}\n\n{question}"


def prompt(passages=PASSAGES[:2], image=None, layout=IMAGE_FIRST, text="Where does bird 0 nest?"):
    return Template(layout, "Be brief.").prompt(Question("q", text, image), passages)


def sweep(k=3, **options):
    """The first passage in each of the k slots."""
    gold, *others = PASSAGES[:k]
    return [prompt([*others[:slot], gold, *others[slot:]], **options) for slot in range(k)]


@cache
def folder(family):
    path = Path(tempfile.mkdtemp(prefix="tiny-reader-"))
    atexit.register(shutil.rmtree, path)
    return tiny_models.build(family, path)


def loaded(model, preset=HFReader, **options):
    """`model` is a tiny family's name or a folder."""
    model = folder(model) if model in tiny_models.FAMILIES else model
    reader = preset(model=str(model), **{"max_new_tokens": 6, "device": "cpu", **options})
    reader.settings()
    reader.load()
    return reader


def assert_same(found, expected, tolerance=1e-4):
    assert found.prompt_tokens == expected.prompt_tokens
    assert (found.tokens, found.stopped) == (expected.tokens, expected.stopped)
    torch.testing.assert_close(
        torch.stack(found.logits), torch.stack(expected.logits), atol=tolerance, rtol=0
    )
    assert found.logprobs == pytest.approx(expected.logprobs, abs=tolerance)


def assert_equals_generate(reader, prompts, tolerance=1e-4):
    found = reader.engine.complete(prompts, keep_logits=True)
    expected = reader.plain.complete(prompts, keep_logits=True)
    for one, other in zip(found, expected, strict=True):
        assert_same(one, other, tolerance)
    return found
