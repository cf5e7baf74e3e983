"""The `openai` reader: any server that speaks OpenAI's chat completions."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tracker import Answer, Prompt, Reader, TrackerError, Unavailable, digest

if TYPE_CHECKING:
    from tracker_plugins.readers.openai_client import ChatClient

# These apply the checkpoint's own penalty unless told otherwise. Others refuse the field.
_TAKE_REPETITION_PENALTY = ("vllm", "sglang")
_RESERVED_FIELDS = {"model", "messages", "stream", "n"}


@dataclass(eq=False, kw_only=True)
class OpenAIReader(Reader):
    """A model behind an OpenAI-compatible server, such as vLLM. The key is OPENAI_API_KEY."""

    model: str
    base_url: str
    max_new_tokens: int = 32
    repetition_penalty: float | None = None
    max_pixels: int | None = None
    extra_body: str | None = None
    concurrency: int = 16
    timeout: float = 120.0
    retries: int = 4

    settings_are_complete = True

    def __post_init__(self) -> None:
        self.base_url = _checked_url(self.base_url)
        for name in ("max_new_tokens", "repetition_penalty", "max_pixels", "timeout"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise TrackerError(f"{name} must be above 0, not {value}")
        if not 1 <= self.concurrency <= 1000:
            raise TrackerError(f"concurrency must lie between 1 and 1000, not {self.concurrency}")
        if self.retries < 0:
            raise TrackerError(f"retries must be 0 or more, not {self.retries}")
        self._extra_fields = _read_extra_fields(self.extra_body) if self.extra_body else {}
        if self._extra_fields:  # an edited file makes another reader
            self.version += f"+{digest(self._extra_fields)[:12]}"
        self.batch_size = 8 * self.concurrency

    def settings(self) -> Mapping[str, Any]:
        return {
            "base_url": self.base_url,
            "weights": self._listing.get("root"),
            "max_pixels": self.max_pixels,
            **self._fields,
        }

    def environment(self) -> Mapping[str, Any]:
        import openai

        return {"openai": openai.__version__, "server": self._listing.get("owned_by"), "gpus": 0}

    def read(self, prompts: Sequence[Prompt]) -> list[Answer | Exception]:
        from tracker_plugins.readers.openai_batch import Batch

        return Batch(self._client, self._fields, self.max_pixels).read(prompts, self.concurrency)

    @cached_property
    def _client(self) -> ChatClient:
        from tracker_plugins.readers.openai_client import ChatClient

        return ChatClient(self.base_url, self.timeout, self.retries)

    @cached_property
    def _listing(self) -> dict[str, str]:
        return self._client.listing(self.model)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        """All of a request but its messages."""
        penalty = self.repetition_penalty
        if penalty is None and self._listing.get("owned_by") in _TAKE_REPETITION_PENALTY:
            penalty = 1.0
        fields = {
            "model": self.model,
            "temperature": 0,
            "max_tokens": self.max_new_tokens,
            "frequency_penalty": 0,  # this clears the checkpoint's penalty in `transformers serve`
            "repetition_penalty": penalty,
            **self._extra_fields,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _checked_url(url: str) -> str:
    # The messages never repeat the URL, which may hold a secret.
    if any(mark in url for mark in "@?#"):
        raise TrackerError(
            "base_url is stored with the results, so it may hold no user, password or query; "
            "put the key in OPENAI_API_KEY"
        )
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise TrackerError("base_url must look like http://127.0.0.1:8000/v1")
    return url.rstrip("/")


def _read_extra_fields(path: str) -> dict[str, Any]:
    try:
        fields = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise Unavailable(f"cannot read extra_body {path}: {error.strerror}") from error
    except ValueError as error:
        raise TrackerError(f"extra_body {path} is not JSON: {error}") from error
    if not isinstance(fields, dict) or _RESERVED_FIELDS & fields.keys():
        reserved = ", ".join(sorted(_RESERVED_FIELDS))
        raise TrackerError(f"extra_body {path} must hold one JSON object, without {reserved}")
    return fields
