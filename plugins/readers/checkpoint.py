"""A model or adapter, on the hub or in a folder: its exact identity and its files."""

import hashlib
import json
import logging
import re
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from tracker import TrackerError, Unavailable, digest
from tracker_plugins.readers import devices

HUB_TIMEOUT_SECONDS = 10.0

_SMALL_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken")
_WEIGHT_FORMATS = ("*.safetensors", "*model*.bin")  # in transformers' order of preference
_BYTES_PER_WEIGHT = {"float32": 4, "bfloat16": 2, "float16": 2}


@contextmanager
def quiet() -> Iterator[None]:
    """Keep the model libraries' warnings and progress bars off the terminal."""
    from huggingface_hub import utils

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if not utils.are_progress_bars_disabled():  # type: ignore[attr-defined]
            utils.disable_progress_bars()  # type: ignore[attr-defined]
            stack.callback(utils.enable_progress_bars)  # type: ignore[attr-defined]
        for logger in map(logging.getLogger, ("huggingface_hub", "transformers")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def brief(error: BaseException) -> str:
    """The first line of a library's message."""
    line = str(error).strip().partition("\n")[0]
    return re.sub(r"\s*\((Request ID|Amz CF ID).*", "", line)[:240] or type(error).__name__


class Checkpoint:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self._wanted = name, revision
        folder = Path(name).expanduser()
        self._folder = folder.resolve() if name and folder.is_dir() else None
        self.hub_name = None if self._folder else name
        if self._folder and revision:
            raise TrackerError(f"{name} is a folder, which has no revisions; drop revision=")
        if not self._folder and not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
            raise Unavailable(f"{name!r} is neither a folder on this machine nor a hub name")

    def stamp(self) -> str:
        """Changes when a folder's files do, without reading them. Empty for a hub name."""
        stats = [
            (path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in self._files()
        ]
        return digest(stats)[:12] if stats else ""

    @cached_property
    def revision(self) -> str:
        """The hub's commit hash, or a hash of the folder's contents."""
        if self._folder is None:
            return self._commit()
        self._hashed_at = self.stamp()
        with ThreadPoolExecutor() as pool:
            return "files:" + digest(list(pool.map(_named_digest, self._files())))

    def fetch(self, weights: bool = True) -> Path:
        """The folder that holds exactly `revision`."""
        if self._folder is None:
            folder = self._download(*_SMALL_FILES)
            for pattern in _WEIGHT_FORMATS if weights else ():
                if any(self._download(pattern).glob(pattern)):
                    break
            return folder
        if "revision" in vars(self) and self.stamp() != self._hashed_at:
            raise Unavailable(f"{self.name} changed while this worker ran; start it again")
        return self._folder

    def fetch_if_it_fits(self, dtype: str, device: str) -> Path:
        free = devices.free_bytes(device)
        # A sharded model states its size in a small file, which spares a useless download.
        for weights in (False, True):
            folder = self.fetch(weights)
            needed = self._count_weights(folder) * _BYTES_PER_WEIGHT[dtype]
            if needed > free:
                raise Unavailable(
                    f"{self.name} needs {needed / 2**30:.1f} GB in {dtype}, and {device} has "
                    f"{free / 2**30:.1f} GB free. Run `work` on a machine with more memory."
                )
        return folder

    def _count_weights(self, folder: Path) -> float:
        index = folder / "model.safetensors.index.json"
        try:
            config = json.loads((folder / "config.json").read_bytes())
            metadata = json.loads(index.read_bytes()).get("metadata", {}) if index.exists() else {}
        except (OSError, ValueError) as error:
            hint = "; pass it as adapter=" if (folder / "adapter_config.json").exists() else ""
            raise Unavailable(f"{self.name} is not a model{hint}: {brief(error)}") from error
        size: int = metadata.get("total_size") or sum(
            path.stat().st_size for path in folder.glob("model*.safetensors")
        )
        return size / _BYTES_PER_WEIGHT.get(config.get("dtype") or config.get("torch_dtype"), 4)

    def _files(self) -> list[Path]:
        if self._folder is None:
            return []
        patterns = (*_SMALL_FILES, *_WEIGHT_FORMATS)
        return sorted(path for pattern in patterns for path in self._folder.glob(pattern))

    @cached_property
    def _offline(self) -> bool:
        """Asked once with a timeout: the client's other calls retry for long, or wait for ever."""
        from huggingface_hub import model_info
        from huggingface_hub.errors import HfHubHTTPError

        try:
            model_info(self.name, revision=self._wanted, timeout=HUB_TIMEOUT_SECONDS)
        except HfHubHTTPError as error:
            return error.response.status_code == 429 or error.response.status_code >= 500
        except Exception:  # whichever HTTP library the client uses today
            return True
        return False

    def _commit(self) -> str:
        from huggingface_hub import resolve_revision

        if self._wanted and re.fullmatch(r"[0-9a-f]{40}", self._wanted):
            return self._wanted
        with self._from_hub():
            found = resolve_revision(
                self.name, revision=self._wanted, local_files_only=self._offline
            )
            return found.resolved

    def _download(self, *patterns: str, nested: bool = False) -> Path:
        from huggingface_hub import snapshot_download

        revision = self.revision
        with self._from_hub():
            return Path(
                snapshot_download(
                    self.name,
                    revision=revision,
                    allow_patterns=list(patterns),
                    ignore_patterns=[] if nested else ["*/*", "consolidated*"],
                    local_files_only=self._offline,
                )
            )

    @contextmanager
    def _from_hub(self) -> Iterator[None]:
        try:
            with quiet():
                yield
        except Exception as error:  # the client's, its HTTP library's, or a full disk
            offline = vars(self).get("_offline")
            cause = "it is not cached, and the hub is out of reach" if offline else brief(error)
            raise Unavailable(
                f"cannot fetch {self.name}: {cause}\n"
                "Check the name, the network and HF_TOKEN, or name a local folder."
            ) from error


def _named_digest(path: Path) -> tuple[str, str]:
    with path.open("rb") as file:
        return path.name, hashlib.file_digest(file, "sha256").hexdigest()
