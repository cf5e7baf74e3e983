import io
import json
import shutil

import numpy as np
import PIL.Image
import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from tests.retrievers.corpora import indexed
from tests.shared_data import shared
from tracker import Image, Passage, Question, TrackerError
from tracker_plugins.retrievers import PreflmrRetriever
from tracker_plugins.retrievers.checkpoint import Checkpoint
from tracker_plugins.retrievers.late_interaction import LateInteractionIndex, pack
from tracker_plugins.retrievers.preflmr_encoder import PreflmrEncoder


@pytest.fixture(scope="module")
def folder():
    return shared("data/preflmr-tiny")


@pytest.fixture(scope="module")
def inputs(folder):
    inputs = json.loads((folder / "inputs.json").read_bytes())
    for query in inputs["queries"]:
        # The original drops alpha, where the tracker's images lie on white.
        opaque = io.BytesIO()
        PIL.Image.open(folder / query["image"]).convert("RGB").save(opaque, "PNG")
        query["image"] = Image.from_bytes(opaque.getvalue())
    return inputs


@pytest.fixture(scope="module")
def expected(folder):
    return safetensors.torch.load_file(folder / "expected.safetensors")


@pytest.fixture
def copy(folder, tmp_path):
    copy = tmp_path / "checkpoint"
    for file in (folder / "checkpoint").rglob("*.*"):
        target = copy / file.relative_to(folder / "checkpoint")
        target.parent.mkdir(exist_ok=True, parents=True)
        shutil.copyfile(file, target)
    return copy


def encoder_of(path, query_tokens=32):
    return PreflmrEncoder(Checkpoint(str(path)), query_tokens)


def assert_equal(actual, expected):
    assert actual.long().tolist() == expected.long().reshape(actual.shape).tolist()


def test_passages_match_the_original_code(folder, inputs, expected):
    encoder = encoder_of(folder / "checkpoint")
    texts = [passage["text"] for passage in inputs["passages"]]
    names = ("passage_input_ids", "passage_attention_mask", "passage_mask")
    for actual, name in zip(encoder.passage_tokens(texts), names, strict=True):
        assert_equal(actual, expected[name])
    for row, vectors in enumerate(encoder.passages(texts)):
        kept = expected["passage_embeddings"][row][expected["passage_mask"][row].bool()]
        assert_close(vectors, kept, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("prefix", "field", "length"),
    [("", "text", 32), ("len48.", "text", 48), ("bare.", "question", 32)],
)
def test_queries_and_scores_match_the_original_code(
    folder, inputs, expected, prefix, field, length
):
    encoder = encoder_of(folder / "checkpoint", length)
    passages = encoder.passages([passage["text"] for passage in inputs["passages"]])
    corpus = [Passage(**passage) for passage in inputs["passages"]]
    index = LateInteractionIndex(corpus, [pack(passages)], candidates=10)
    for row, query in enumerate(inputs["queries"]):
        names = ("query_input_ids", "query_attention_mask", "query_mask")
        for actual, name in zip(encoder.query_tokens(query[field]), names, strict=True):
            assert_equal(actual, expected[prefix + name][row])
        assert_close(
            encoder.pixels(query["image"])[0], expected["pixel_values"][row], atol=1e-5, rtol=0
        )
        vectors = encoder.query(query[field], query["image"]).cpu()
        assert_close(vectors, expected[prefix + "query_embeddings"][row], atol=1e-5, rtol=0)
        scores = torch.stack([(passage @ vectors.T).amax(0).sum() for passage in passages])
        assert_close(scores, expected[prefix + "scores"][row], atol=1e-4, rtol=0)
        from_float16 = torch.from_numpy(index.scores(vectors, np.arange(len(corpus))))
        assert_close(from_float16, scores, atol=5e-3, rtol=0)


@pytest.mark.parametrize("ending", [":", "", ": "])
def test_the_retriever_ranks_as_the_original_scores_do(folder, inputs, expected, ending):
    corpus = [Passage(**passage, title="Not indexed") for passage in inputs["passages"]]
    questions = [
        Question(q["id"], q["question"], q["image"], q["instruction"][:-1] + ending)
        for q in inputs["queries"]
    ]
    retriever = indexed(PreflmrRetriever(str(folder / "checkpoint")), corpus, shard_size=4)
    best_first = expected["scores"].argsort(descending=True).tolist()
    assert retriever.search(questions, 50) == [[f"p{row}" for row in rows] for rows in best_first]
    assert len(retriever.search([Question("q", "No image, no instruction?")], 3)[0]) == 3


def test_other_savers_names_and_formats_give_the_same_vectors(copy, inputs, expected):
    weights = safetensors.torch.load_file(copy / "model.safetensors")
    renamed = {
        name.replace("query_vision", "context_vision").replace("bert_model", "text_model"): weight
        for name, weight in weights.items()
    }
    torch.save(renamed, copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    (copy / "preprocessor_config.json").unlink()
    query = inputs["queries"][0]
    vectors = encoder_of(copy).query(query["text"], query["image"]).cpu()
    assert_close(vectors, expected["query_embeddings"][0], atol=1e-5, rtol=0)


def test_a_missing_weight_is_refused_and_is_another_revision(copy):
    before = PreflmrRetriever(str(copy)).settings()
    weights = safetensors.torch.load((copy / "model.safetensors").read_bytes())
    del weights["context_text_encoder_linear.weight"]
    safetensors.torch.save_file(weights, copy / "model.safetensors")
    assert PreflmrRetriever(str(copy)).settings() != before
    with pytest.raises(TrackerError, match=r"lacks 1 .* context_linear\.weight"):
        PreflmrRetriever(str(copy)).load()


def test_another_kind_of_folder_is_refused(tmp_path):
    with pytest.raises(TrackerError, match="not a PreFLMR checkpoint"):
        PreflmrRetriever(str(tmp_path)).load()


def test_two_stages_keep_the_exhaustive_top_50():
    from benchmarks.preflmr_index import Language

    torch.manual_seed(0)
    language = Language(topics=300)
    texts = language.texts(torch.randint(10, 40, (3000,)))
    corpus = [Passage(str(row), str(row)) for row in range(len(texts))]
    index = LateInteractionIndex(corpus, [pack(texts[:2048]), pack(texts[2048:])], candidates=750)
    kept = []
    for query in language.texts(torch.full((4,), 64)):
        exact = torch.stack([(text.half().float() @ query.T).amax(0).sum() for text in texts])
        found = [int(name) for name in index.search(query, 50)]
        assert (exact[found].diff() < 1e-4).all()
        kept.append(len(set(found) & set(exact.topk(50).indices.tolist())) / 50)
    assert np.mean(kept) >= 0.95


def test_a_corpus_of_one_repeated_vector_can_be_clustered():
    vector = torch.eye(8)[:1]
    corpus = [Passage(f"{row:03}", str(row)) for row in range(100)]
    index = LateInteractionIndex(corpus, [pack([vector] * 100)], candidates=10)
    assert index.search(vector, 3) == ["000", "001", "002"]
