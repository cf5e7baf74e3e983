import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from tests.retrievers.corpora import indexed
from tracker import Labels, Passage, Question, TrackerError, Unavailable
from tracker_plugins.retrievers import DenseRetriever

CORPUS = [
    Passage("tern", "It migrates from pole to pole.", "Arctic Tern"),
    Passage("owl", "It hunts mice at night, by sound.", "Barn Owl"),
    Passage("bridge", "A crossing of the river, built of stone in 1874."),
]


@pytest.fixture
def tiny(tmp_path):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "oak", "ash", "doc"]
    transformers.BertTokenizer({word: n for n, word in enumerate(vocabulary)}).save_pretrained(
        tmp_path
    )
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=8,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        max_position_embeddings=16,
    )
    transformers.BertModel(config).save_pretrained(tmp_path)
    return tmp_path


def declare(folder, pooling, *more_modules, **usage):
    modules = [{"type": f"models.{kind}", "path": kind} for kind in ("Pooling", *more_modules)]
    (folder / "Pooling").mkdir()
    (folder / "Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "config_sentence_transformers.json").write_text(json.dumps(usage))


def vector_beside_a_longer_text(retriever, text):
    retriever.load()
    encoded = retriever.encode([Passage("a", text), Passage("b", "ash " * 100)])
    return np.frombuffer(encoded, np.float32)[:8]


def hidden_states(folder, text):
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    return transformers.AutoModel.from_pretrained(folder)(**inputs)[0][0].detach().numpy()


def test_the_default_model_finds_by_meaning_and_records_its_commit():
    retriever = indexed(DenseRetriever(), CORPUS, shard_size=2)
    questions = [
        Question("1", "Which nocturnal bird eats rodents?"),
        Question("2", "an old viaduct"),
    ]
    assert retriever.search(questions, 1) == [["owl"], ["bridge"]]
    assert len(retriever.settings()["revision"]) == 40


def test_the_oracle_adds_the_entity_and_shares_the_index():
    oracle = DenseRetriever(query="question+entity")
    assert oracle.uses_labels and not DenseRetriever().uses_labels
    assert oracle.encoding_options() == DenseRetriever().encoding_options()
    assert oracle.encoding_options() != DenseRetriever(passage_prefix="doc ").encoding_options()
    questions = [
        Question("q", "What is it?", labels=Labels((), entity=p.title)) for p in CORPUS[:2]
    ]
    assert indexed(oracle, CORPUS).search(questions, 1) == [["tern"], ["owl"]]


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda hidden: hidden.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda h: h[0]),
        ({"pooling_mode_lasttoken": True, "include_prompt": True}, lambda hidden: hidden[-1]),
        ({"pooling_mode": "max"}, lambda hidden: hidden.max(0)),
    ],
)
def test_the_models_own_pooling_is_used(tiny, pooling, pool):
    if pooling:
        declare(tiny, pooling)
    expected = pool(hidden_states(tiny, "oak"))
    actual = vector_beside_a_longer_text(DenseRetriever(str(tiny)), "oak")
    assert actual == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


def test_the_models_own_prefix_and_similarity_are_used(tiny):
    declare(tiny, {"pooling_mode": "mean"}, prompts={"document": "doc "}, similarity_fn_name="dot")
    actual = vector_beside_a_longer_text(DenseRetriever(str(tiny)), "oak")
    assert actual == pytest.approx(hidden_states(tiny, "doc oak").mean(0), abs=1e-5)


def test_a_step_that_cannot_be_followed_is_refused(tiny):
    declare(tiny, {"pooling_mode": "mean"}, "Dense")
    with pytest.raises(TrackerError, match="declares a Dense module"):
        DenseRetriever(str(tiny)).load()


def test_a_folder_without_a_model_is_unavailable(tmp_path):
    with pytest.raises(Unavailable, match="cannot load"):
        DenseRetriever(str(tmp_path)).load()


@pytest.mark.parametrize("first", ["faiss", "torch"])
def test_faiss_and_torch_share_a_process_in_either_order(tiny, first, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    work = {
        "torch": "import torch; assert torch.ones(300, 300).exp().sum() > 0",
        "faiss": "import faiss, numpy; x = numpy.eye(300, dtype='f'); faiss.knn(x, x, 1)",
    }
    script = f"""
{work[first]}
from tracker import Passage, Question
from tracker_plugins.retrievers import DenseRetriever
retriever, corpus = DenseRetriever({str(tiny)!r}), [Passage("a", "oak"), Passage("b", "ash")]
retriever.load()
retriever.index(corpus, [retriever.encode(corpus)])
assert retriever.search([Question("q", "ash")] * 64, 1)[0] == ["b"]
{work["torch"]}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
