"""The reader as the host uses it: identity, loading, adapters, and the fallback to `generate`."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch

from tests.readers.support import assert_equals_generate, folder, loaded, prompt, sweep
from tests.tiny_models import build, noise_image
from tracker import Prompt, TrackerError, Unavailable
from tracker_plugins.readers import devices
from tracker_plugins.readers.hf import HFReader


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_settings_need_no_heavy_library():
    result = python(
        "import sys\n"
        "from tracker_plugins.readers import Qwen3VL\n"
        f"reader = Qwen3VL(model={str(folder('text'))!r}, dtype='bfloat16')\n"
        "reader.settings(), reader.files_stamp(), reader.batch_size, reader.trained_on()\n"
        "print({'torch', 'numpy', 'transformers', 'PIL', 'sqlalchemy'} & set(sys.modules))"
    )
    assert result.stdout == "set()\n", result.stderr


def test_loading_and_reading_are_silent_and_need_no_database_library():
    result = python(
        "import sys\n"
        "from tracker import Part, Prompt\n"
        "from tracker_plugins.readers import HFReader\n"
        f"reader = HFReader(model={str(folder('qwen3-vl'))!r})\n"
        "reader.load()\n"
        "prompts = [Prompt((Part('question', 'Who?'),))]\n"
        "reader.read(prompts), reader.plain.read(prompts), reader.environment()\n"
        "assert 'sqlalchemy' not in sys.modules"
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_settings_hold_what_determines_answers_and_nothing_else(tmp_path):
    def settings(model=None, **options):
        reader = HFReader(model=str(model or folder("text")), **{"dtype": "float32", **options})
        return json.dumps(reader.settings())

    copy = shutil.copytree(folder("text"), tmp_path / "copy")
    assert settings() == settings(copy) == settings(device="cuda", memory_gb=1.0)
    different = [
        settings(),
        settings(build("text", tmp_path / "other", seed=1)),
        settings(dtype="bfloat16"),
        settings(max_new_tokens=4),
        settings(repetition_penalty=1.05),
        settings(max_pixels=10_000),
        settings(min_pixels=10_000),
        settings(split_images=False),
        settings(share=False),
    ]
    assert len(set(different)) == len(different)


@pytest.mark.parametrize(
    ("device", "dtype", "batch"), [("cpu", "float32", 26), ("cuda", "bfloat16", 128)]
)
def test_defaults_follow_the_device(device, dtype, batch):
    reader = HFReader(model=str(folder("text")), device=device)
    assert (reader.settings()["dtype"], reader.batch_size) == (dtype, batch)


def test_a_changed_folder_is_a_new_version_and_is_not_loaded_as_the_old(tmp_path):
    reader = HFReader(model=str(build("text", tmp_path)))
    version = reader.files_stamp()
    reader.settings()
    build("text", tmp_path, seed=1)
    assert reader.files_stamp() != version
    with pytest.raises(Unavailable, match="changed"):
        reader.load()


@pytest.mark.parametrize(
    "options",
    [
        {"max_new_tokens": 0},
        {"repetition_penalty": -1.0},
        {"memory_gb": 0.0},
        {"min_pixels": 9, "max_pixels": 4},
        {"device": "gpu"},
        {"adapter": "/no/such/folder"},
        {"model": "./no/such/folder"},
        {"model": ".", "revision": "main"},
    ],
    ids=str,
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(TrackerError):
        HFReader(**{"model": "org/name", **options})


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
def test_an_unreachable_hub_is_two_lines_unless_the_model_is_cached(listening, tmp_path):
    commit = "ab" * 20
    refs = tmp_path / "models--org--cached" / "refs"
    refs.mkdir(parents=True)
    (refs / "main").write_text(commit)
    with socket.socket() as hub:
        hub.bind(("127.0.0.1", 0))
        if listening:
            hub.listen()
        result = python(
            "import tracker\n"
            "from tracker_plugins.readers import HFReader, checkpoint\n"
            "checkpoint.HUB_TIMEOUT_SECONDS = 0.2\n"
            "print(HFReader(model='org/cached').settings()['revision'])\n"
            f"for revision in (None, {commit!r}):\n"
            "    try: HFReader(model='org/absent', revision=revision).load()\n"
            "    except tracker.Unavailable as error: print(error)",
            HF_ENDPOINT=f"http://127.0.0.1:{hub.getsockname()[1]}",
            HF_HUB_CACHE=str(tmp_path),
            NO_PROXY="127.0.0.1",
        )
    revision, cause, _, cause_if_pinned, _ = result.stdout.splitlines()
    assert (revision, result.stderr) == (commit, "")
    assert cause == cause_if_pinned and cause.startswith("cannot fetch org/absent")


def test_weights_that_do_not_fit_are_unavailable(monkeypatch):
    monkeypatch.setattr(devices, "free_bytes", lambda device: 1000)
    with pytest.raises(Unavailable, match="GB free"):
        loaded("text")


def test_a_missing_device_is_unavailable():
    with pytest.raises(Unavailable, match="no device cuda:99"):
        loaded("text", device="cuda:99")


def test_damaged_or_missing_weights_are_never_made_up(tmp_path):
    build("text", tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 4}))
    with pytest.raises(Unavailable, match="lacks 9 of its weights"):
        loaded(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(Unavailable, match="cannot load"):
        loaded(tmp_path)


@pytest.mark.parametrize("share", [True, False])
def test_a_checkpoints_own_decoding_defaults_do_not_apply(share, tmp_path):
    defaults = {"do_sample": True, "repetition_penalty": 1.5, "no_repeat_ngram_size": 1}
    (build("qwen2.5-vl", tmp_path) / "generation_config.json").write_text(json.dumps(defaults))
    reader = loaded(tmp_path, share=share)
    ids = reader.encoder.stock_inputs(prompt())["input_ids"]
    for _ in range(6):
        ids = torch.cat([ids, reader.plain.model(ids).logits[:, -1:].argmax(-1)], 1)
    assert (reader.engine or reader.plain).complete([prompt()])[0].tokens == ids[0, -6:].tolist()
    assert reader.settings()["repetition_penalty"] == 1.0
    assert reader.environment()["sharing"] is share


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "mistral", "sliding_window": 16},
        {"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 1},
        {"model_type": "gemma2", "head_dim": 16},
        {"model_type": "gemma", "use_bidirectional_attention": True},
        {"model_type": "gpt2"},
    ],
    ids=lambda options: options["model_type"],
)
def test_a_model_that_cannot_be_shared_runs_through_generate(options, tmp_path):
    reader = loaded(build("text", tmp_path, **options))
    environment = reader.environment()
    assert environment["sharing"] is False and environment["sharing_off_because"]
    answer, refused = reader.read([prompt(), Prompt(prompt().parts, reading="independent")])
    inputs = reader.encoder.stock_inputs(prompt())
    tokens = reader.plain.model.generate(**inputs, max_new_tokens=6)[0, answer.prompt_tokens :]
    assert answer.text == reader.encoder.decode(tokens.tolist()) and answer.logprob < 0
    assert isinstance(refused, TrackerError) and "independent" in str(refused)


def test_an_image_reaches_a_model_that_runs_through_generate(tmp_path):
    reader = loaded(build("llava", tmp_path, model_type="mistral", sliding_window=200))
    one, other = reader.read([prompt(image=noise_image(seed=seed)) for seed in (1, 2)])
    assert reader.engine is None and one.logprob != other.logprob


def save_adapter(family, path):
    peft = pytest.importorskip("peft")
    model, _ = HFReader(model=str(folder(family)), device="cpu").load_model()
    torch.manual_seed(0)
    targets = ["q_proj", "o_proj", "down_proj"]
    config = peft.LoraConfig(r=4, target_modules=targets, init_lora_weights=False)
    adapted = peft.get_peft_model(model, config)
    adapted.save_pretrained(path, save_embedding_layers=False)
    return adapted


def test_an_adapter_is_applied_and_is_part_of_the_identity(tmp_path):
    adapted = save_adapter("qwen3-vl", tmp_path)
    (tmp_path / "trained_on.json").write_text('["entity:tern"]')
    base, tuned = loaded("qwen3-vl"), loaded("qwen3-vl", adapter=str(tmp_path))
    prompts = sweep(2, image=noise_image())
    logits = assert_equals_generate(tuned, prompts)[0].logits[0]
    inputs = base.encoder.stock_inputs(prompts[0])
    torch.testing.assert_close(logits, adapted(**inputs).logits[0, -1], atol=1e-4, rtol=0)
    assert not torch.allclose(logits, base.plain.model(**inputs).logits[0, -1], atol=0.2)
    assert tuned.settings() != base.settings() and tuned.files_stamp() != base.files_stamp()
    assert (tuned.trained_on(), base.trained_on()) == (["entity:tern"], ())

    unmerged = loaded("qwen3-vl", adapter=str(tmp_path), dtype="bfloat16")
    [found] = unmerged.engine.complete(prompts[:1], keep_logits=True)
    torch.testing.assert_close(found.logits[0], logits, atol=0.15, rtol=0)


def test_an_adapter_for_another_model_is_refused(tmp_path):
    save_adapter("text", tmp_path)
    with pytest.raises(Unavailable, match="adapter"):
        loaded("idefics3", adapter=str(tmp_path))
