"""The output folder. No locks: a worker that hangs must not keep the next one out."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from tracker import TrackerError, Unavailable, digest
from tracker_plugins.tuning.recipe import Plan, Recipe

# A reader loads nothing without the last of these, so the adapter appears all at once.
_ADAPTER_FILES = ("trained_on.json", "adapter_model.safetensors", "adapter_config.json")


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.log = self.path / "log"
        self._plan = self.path / "plan.json"
        self._work = self.path / "unfinished"
        self._token = uuid.uuid4().hex

    @property
    def is_finished(self) -> bool:
        return (self.path / _ADAPTER_FILES[-1]).exists()

    def held_out(self, dataset: str) -> Path:
        return self.path / f"held-out-{quote(dataset, safe='')}.txt"

    def template(self, plan: Plan) -> str:
        name = plan.recipe.template
        return name if plan.template_text is None else str(self.path / name)

    def key(self, plan: Plan) -> str:
        return digest(str(self.path), plan)

    def plan(self) -> Plan | None:
        try:
            stored = json.loads(self._plan.read_bytes())
            return Plan(**{**stored, "recipe": Recipe(**stored["recipe"])})
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError, KeyError) as error:
            raise TrackerError(f"{self._plan} is not a plan that `tune` wrote") from error

    def refuse_other_than(self, plan: Plan) -> None:
        stored = self.plan()
        if stored is None and self.path.exists() and not _is_empty_folder(self.path):
            raise TrackerError(f"{self.path} is not an empty folder: choose another --output")
        if stored is not None and stored != plan:
            changes = [
                f"{name.replace('_', '-')} was {old}"
                for name, old, new in zip(Recipe._fields, stored.recipe, plan.recipe, strict=True)
                if old != new
            ]
            cause = ", ".join(changes) or "other questions, or another template"
            raise TrackerError(
                f"{self.path} holds another training ({cause}): choose another --output"
            )

    def create(self, plan: Plan) -> None:
        """Rewrites nothing, since a reader takes a touched file for a new adapter."""
        files = {self._plan: json.dumps({**plan._asdict(), "recipe": plan.recipe._asdict()})}
        for dataset, ids in plan.held_out.items():
            if ids:
                files[self.held_out(dataset)] = "\n".join(ids)
        if plan.template_text is not None:
            files[Path(self.template(plan))] = plan.template_text
        self.path.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            if not path.exists():
                with self._replacing(path) as draft:
                    draft.write_text(text + "\n", encoding="utf-8")

    def take_over(self) -> None:
        self._work.mkdir(exist_ok=True)
        with self._replacing(self._work / "owner") as draft:
            draft.write_text(self._token)

    def check_still_ours(self) -> None:
        with suppress(FileNotFoundError):
            if (self._work / "owner").read_text() == self._token:
                return
        raise Unavailable(f"another worker took over {self.path}, or it was deleted")

    def checkpoint(self) -> Path | None:
        return max(self._work.glob("step-*.pt"), default=None)

    @contextmanager
    def saving(self, step: int) -> Iterator[Path]:
        """Named by step, so a late write never replaces a later checkpoint."""
        self.check_still_ours()
        path = self._work / f"step-{step:09}.pt"
        with self._replacing(path) as draft:
            yield draft
        for earlier in self._work.glob("*step-*.pt*"):  # and the drafts of killed workers
            if earlier.name.lstrip(".") < path.name:
                earlier.unlink(missing_ok=True)

    @contextmanager
    def finishing(self) -> Iterator[Path]:
        """A folder for the adapter and its log. Only the first worker's is published."""
        self.check_still_ours()
        draft = self._work / self._token
        draft.mkdir()
        yield draft
        for path in draft.iterdir():
            _flush(path)
        try:
            draft.rename(self.log)
        except OSError:
            if not self.log.exists():
                raise

    def publish(self) -> None:
        """Move a trained adapter into place. Any worker may, so a kill halfway loses nothing."""
        for name in _ADAPTER_FILES:
            with suppress(FileNotFoundError):
                (self.log / name).rename(self.path / name)
        if self.is_finished:
            shutil.rmtree(self._work, ignore_errors=True)

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[Path]:
        draft = path.with_name(f".{path.name}.{self._token}")
        try:
            yield draft
            _flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and all(each.name.startswith(".") for each in path.iterdir())


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
