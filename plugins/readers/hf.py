"""The `hf` reader and its presets. Heavy libraries are imported by `load`, not here."""

import gc
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from tracker import Answer, Prompt, Reader, TrackerError
from tracker_plugins.readers import devices
from tracker_plugins.readers.checkpoint import Checkpoint
from tracker_plugins.readers.image_limits import ImageLimits

if TYPE_CHECKING:
    from tracker_plugins.readers.inputs import ChatEncoder

PAPER_MIN_PIXELS = 3_136
PAPER_MAX_PIXELS = 802_816


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Importing torch and transformers makes many lasting objects, which it would scan in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(eq=False, kw_only=True)
class HFReader(Reader):
    """Any image-text or text-only chat model of transformers, by hub name or folder."""

    model: str
    revision: str | None = None
    adapter: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    device: str | None = None
    max_new_tokens: int = 32
    repetition_penalty: float = 1.0
    min_pixels: int | None = None
    max_pixels: int | None = None
    split_images: bool | None = None
    memory_gb: float | None = None
    share: bool = True

    abilities = ("logprobs", "attention", "independent")
    settings_are_complete = True

    def __post_init__(self) -> None:
        for name in (
            "max_new_tokens",
            "repetition_penalty",
            "min_pixels",
            "max_pixels",
            "memory_gb",
        ):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise TrackerError(f"{name} must be above 0, not {value}")
        if self.min_pixels and self.max_pixels and self.min_pixels > self.max_pixels:
            raise TrackerError(
                f"min_pixels ({self.min_pixels}) is above max_pixels ({self.max_pixels})"
            )
        if self.device and not re.fullmatch(r"cpu|mps|cuda(:\d+)?", self.device):
            raise TrackerError(f"device must be cpu, cuda, cuda:N or mps, not {self.device!r}")
        if not self.share:
            self.abilities = ("logprobs",)  # type: ignore[assignment]
        self._weights = Checkpoint(self.model, self.revision)
        self._adapter = Checkpoint(self.adapter) if self.adapter else None
        self._limits = ImageLimits(self.min_pixels, self.max_pixels, self.split_images)
        # A CPU takes seconds a prompt, so hand back about two questions of the paper's grid.
        self.batch_size = 128 if devices.may_use_gpu(self.device) else 26

    def files_stamp(self) -> str:
        return "".join(source.stamp() for source in (self._weights, self._adapter) if source)

    def settings(self) -> Mapping[str, Any]:
        return {
            "model": self._weights.hub_name,
            "revision": self._weights.revision,
            "adapter": self._adapter.revision if self._adapter else None,
            "dtype": self._dtype(),
            "decoding": "greedy",
            "max_new_tokens": self.max_new_tokens,
            "repetition_penalty": float(self.repetition_penalty),
            "share": self.share,
            **self._limits._asdict(),
        }

    def trained_on(self) -> Collection[str]:
        if self._adapter is None:
            return ()
        folder = self._adapter.fetch(weights=False)
        if not (folder / "adapter_config.json").exists():
            raise TrackerError(
                f"{self.adapter} has no adapter_config.json. If it is in training, `work` first."
            )
        path = folder / "trained_on.json"
        if not path.exists():
            return ()
        try:
            identities = json.loads(path.read_bytes())
        except ValueError as error:
            raise TrackerError(f"{path} is not JSON: {error}") from error
        if not isinstance(identities, list) or not all(isinstance(x, str) for x in identities):
            raise TrackerError(f"{path} must hold a list of strings")
        return identities

    def load_model(self) -> "tuple[Any, ChatEncoder]":
        """The stock model with its adapter, and what turns prompts into its inputs."""
        device, dtype = devices.choose(self.device), self._dtype()
        folder = self._weights.fetch_if_it_fits(dtype, device)
        adapter = self._adapter.fetch() if self._adapter else None

        with _no_garbage_collection():
            from tracker_plugins.readers import loading
            from tracker_plugins.readers.inputs import ChatEncoder

            model, processor = loading.load(self.model, folder, adapter, dtype, device)
        return model, ChatEncoder(model, processor, self._limits)

    def load(self) -> None:
        model, self.encoder = self.load_model()

        from tracker_plugins.readers.architectures import why_not_shared
        from tracker_plugins.readers.engine import Engine
        from tracker_plugins.readers.plain import Decoding, PlainGenerator

        decoding = Decoding(self.max_new_tokens, float(self.repetition_penalty))
        self.plain = PlainGenerator(model, self.encoder, decoding)
        self._not_shared = why_not_shared(model, self.encoder) if self.share else "share=false"
        self.engine: Engine | None = None
        if not self._not_shared:
            budget = int(self.memory_gb * 2**30) if self.memory_gb else None
            self.engine = Engine(model, self.encoder, decoding, budget)

    def environment(self) -> Mapping[str, Any]:
        from importlib.metadata import version

        libraries = ["torch", "transformers", "tokenizers", "pillow"]
        libraries += ["peft"] if self.adapter else []
        sharing = (
            {"sharing": True, "attention_kernel": self.engine.decoder.kernel.__name__}
            if self.engine
            else {"sharing": False, "sharing_off_because": self._not_shared}
        )
        return {
            **{library: version(library) for library in libraries},
            **devices.describe(str(self.plain.model.device)),
            **sharing,
        }

    def read(self, prompts: Sequence[Prompt]) -> Sequence[Answer | Exception]:
        return (self.engine or self.plain).read(prompts)

    def _dtype(self) -> str:
        return self.dtype or ("float32" if devices.choose(self.device) == "cpu" else "bfloat16")


@dataclass(eq=False, kw_only=True)
class SmolVLM(HFReader):
    """SmolVLM-256M-Instruct with one tile an image. Small enough for a CPU."""

    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    split_images: bool | None = False


@dataclass(eq=False, kw_only=True)
class _PaperReader(HFReader):
    min_pixels: int | None = PAPER_MIN_PIXELS
    max_pixels: int | None = PAPER_MAX_PIXELS


@dataclass(eq=False, kw_only=True)
class Qwen25VL(_PaperReader):
    """Qwen2.5-VL-7B-Instruct with the paper's pixel limits."""

    model: str = "Qwen/Qwen2.5-VL-7B-Instruct"


@dataclass(eq=False, kw_only=True)
class Qwen3VL(_PaperReader):
    """Qwen3-VL-8B-Instruct with the paper's pixel limits."""

    model: str = "Qwen/Qwen3-VL-8B-Instruct"


@dataclass(eq=False, kw_only=True)
class InternVL3(_PaperReader):
    """InternVL3-8B with the paper's pixel limits: up to four tiles and a thumbnail."""

    model: str = "OpenGVLab/InternVL3-8B-hf"
