"""A model on the hub or in a local folder, held to one state of its files."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import tracker

_SMALL_FILES = ["*.json", "*.txt", "*.model"]


class Checkpoint:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name = name
        self._requested = revision

    def settings(self) -> dict[str, str]:
        return {"model": self.name, "revision": self.revision}

    @cached_property
    def revision(self) -> str:
        """The hub's commit, or a hash of the folder's files."""
        with self.loading():
            if Path(self.name).is_dir():
                return _fingerprint(Path(self.name))
            import huggingface_hub

            return huggingface_hub.resolve_revision(self.name, revision=self._requested).resolved

    @cached_property
    def folder(self) -> Path:
        """Where the files are, after a download of the weights in one format only."""
        if Path(self.name).is_dir():
            return Path(self.name)
        folder = self._download([*_SMALL_FILES, "model*.safetensors"])
        return folder if weight_files(folder) else self._download(["pytorch_model*.bin"])

    def declared(self, file: str) -> Any:
        """What a JSON file of the checkpoint holds, or {} where there is no such file."""
        path = self.folder / file
        return json.loads(path.read_bytes()) if path.exists() else {}

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except tracker.TrackerError:
            raise
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise tracker.Unavailable(f"cannot load {self.name}: {cause}") from error

    def _download(self, patterns: list[str]) -> Path:
        import huggingface_hub

        with self.loading():
            return Path(
                huggingface_hub.snapshot_download(
                    self.name, revision=self.revision, allow_patterns=patterns
                )
            )


def weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    small = (path for pattern in _SMALL_FILES for path in folder.rglob(pattern))
    for path in sorted([*small, *weight_files(folder)]):
        with path.open("rb") as file:
            digest.update(path.relative_to(folder).as_posix().encode())
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"
