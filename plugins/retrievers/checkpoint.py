"""An encoder's checkpoint: a reader's, plus the subfolders that hold its pooling or tokenizers."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from tracker_plugins.readers import checkpoint as readers

_IN_SUBFOLDERS = ("*_Pooling/*.json", "*_tokenizer/*.json", "*_tokenizer/*.txt")


class Checkpoint(readers.Checkpoint):
    @cached_property
    def folder(self) -> Path:
        if self.hub_name:
            self._download(*_IN_SUBFOLDERS, nested=True)
        return self.fetch()

    def declared(self, file: str) -> Any:
        """What a JSON file of the checkpoint holds, or {} where there is no such file."""
        path = self.folder / file
        return json.loads(path.read_bytes()) if path.exists() else {}

    def _files(self) -> list[Path]:
        if self._folder is None:
            return []
        nested = (path for pattern in _IN_SUBFOLDERS for path in self._folder.glob(pattern))
        return super()._files() + sorted(nested)


class HasCheckpoint:
    """For a plugin whose results are those of one state of a model's files."""

    _checkpoint: Checkpoint

    def _use(self, model: str, revision: str | None) -> None:
        self._checkpoint = Checkpoint(model, revision)

    def files_stamp(self) -> str:
        return self._checkpoint.stamp()

    def settings(self) -> Mapping[str, Any]:
        return {"model": self._checkpoint.hub_name, "revision": self._checkpoint.revision}
