"""Load a stock model and its processor from a folder."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from tracker import TrackerError, Unavailable
from tracker_plugins.readers.checkpoint import brief, quiet
from tracker_plugins.readers.devices import is_out_of_memory


def load(name: str, folder: Path, adapter: Path | None, dtype: str, device: str) -> tuple[Any, Any]:
    """The model and its processor, which for a text-only model is the tokenizer."""
    with loading(name):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise Unavailable(f"{name} is an encoder-decoder, not a chat model")
        classes: tuple[Any, Any] = (
            (transformers.AutoModelForImageTextToText, transformers.AutoProcessor)
            if config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
            else (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
        )
        processor = classes[1].from_pretrained(folder, trust_remote_code=False)
        model, report = classes[0].from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            device_map=None if device == "cpu" else device,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise Unavailable(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
    if adapter:
        with loading(f"the adapter {adapter}"):
            model = _adapted(model, adapter)
    _keep_only_stop_tokens(model, getattr(processor, "tokenizer", processor))
    return model.eval(), processor


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Quiet, and any fault leaves the job to another machine."""
    bars = transformers.logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True})
    )
    try:
        with quiet():
            yield
    except TrackerError:
        raise
    except Exception as error:  # a damaged or foreign file can raise nearly anything
        cause = "it does not fit the device's memory" if is_out_of_memory(error) else brief(error)
        raise Unavailable(f"cannot load {name}: {cause}") from error
    finally:
        transformers.logging.set_tqdm_hook(bars)


def _adapted(model: Any, adapter: Path) -> Any:
    try:
        from peft import PeftModel
    except ImportError as error:
        raise Unavailable("adapters need peft: pip install 'primacy-tracker[tune]'") from error
    for needed in ("adapter_config.json", "adapter_model.*"):
        if not any(adapter.glob(needed)):
            raise Unavailable(f"{adapter} is not an adapter: it has no {needed}")
    # peft only warns about an adapter made for another model, and then applies none of it.
    warnings.filterwarnings("error", message=".*missing adapter keys")
    adapted: Any = PeftModel.from_pretrained(model, adapter, torch_device="cpu")
    if adapted.active_peft_config.is_prompt_learning:
        raise Unavailable(f"{adapter} adds virtual tokens; only adapters such as LoRA can be read")
    # Merging into 16-bit weights would round much of a small update away.
    return adapted.merge_and_unload() if model.dtype == torch.float32 else adapted.get_base_model()


def _keep_only_stop_tokens(model: Any, tokenizer: Any) -> None:
    """Drop the checkpoint's sampling, penalties and bans, which `generate` would apply unasked."""
    stop = model.generation_config.eos_token_id
    stop = tokenizer.eos_token_id if stop is None else stop
    stops = [stop] if isinstance(stop, int) else list(stop or ())
    model.generation_config = transformers.GenerationConfig(  # type: ignore[no-untyped-call]
        eos_token_id=stops or None, pad_token_id=stops[0] if stops else None
    )
