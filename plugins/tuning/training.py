"""The training loop, which a checkpoint resumes exactly."""

import csv
import json
import logging
import math
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from tracker import PromptTooLong, TrackerError, Unavailable, digest
from tracker_plugins.readers import devices
from tracker_plugins.readers.checkpoint import quiet
from tracker_plugins.readers.hf import HFReader
from tracker_plugins.tuning import schedule
from tracker_plugins.tuning.folder import Folder
from tracker_plugins.tuning.lessons import Lesson, fingerprint
from tracker_plugins.tuning.planning import identities_of
from tracker_plugins.tuning.recipe import Recipe
from tracker_plugins.tuning.student import Student

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 1.0


class Training:
    def __init__(
        self, reader: HFReader, recipe: Recipe, lessons: list[Lesson], folder: Folder
    ) -> None:
        self.recipe, self.folder = recipe, folder
        self.settings = {**reader.settings(), "examples": fingerprint(lessons)}
        saved = self._saved()
        with quiet():
            self.student = Student(reader, recipe)
        self.environment = devices.describe(str(self.student.model.device))
        self.optimiser = torch.optim.AdamW(self.student.weights.values(), weight_decay=0)
        self.history: list[dict[str, float]] = []
        if saved:
            self.student.model.load_state_dict(saved["weights"], strict=False)
            self.optimiser.load_state_dict(saved["optimiser"])
            self.history = saved["history"]
            log.info("Resuming after step %d.", len(self.history))
        self.fitting = saved["fitting"] if saved else self._fitting(lessons, reader.max_new_tokens)
        self.lessons = [lessons[index] for index in self.fitting]
        self.batches = schedule.batches([lesson.dataset for lesson in self.lessons], recipe)
        self._saved_steps, self._saved_at = len(self.history), time.monotonic()
        self._is_updating = False

    def run(self) -> None:
        done = len(self.history)
        with _bar("Training", "steps", initial=done, total=len(self.batches)) as bar, quiet():
            try:
                for step in range(done, len(self.batches)):
                    if time.monotonic() - self._saved_at >= self.recipe.checkpoint_seconds:
                        self._save()
                    self.folder.check_still_ours()
                    self._step(step)
                    bar.set_postfix(loss=self.history[-1]["loss"], refresh=False)
                    bar.update()
                with self.folder.finishing() as draft:
                    self._write_results(draft)
            except BaseException:
                # Ctrl-C and SIGTERM too. Until its update, a step has changed nothing.
                if not self._is_updating:
                    with suppress(Exception):  # the first error is the one to report
                        self._save()
                raise

    def _step(self, step: int) -> None:
        started, student = time.perf_counter(), self.student
        # Dropout and the rate follow from the step's number, which is thus all their state.
        torch.manual_seed(int(digest(self.recipe.seed, step)[:8], 16))
        rate = schedule.learning_rate(self.recipe.learning_rate, step, len(self.batches))
        batch = [(self.lessons[example], slot) for example, slot in self.batches[step]]
        tokens = sum(len(student.answer_tokens(lesson.answer)) for lesson, _ in batch)
        self.optimiser.zero_grad()
        loss = 0.0
        for lesson, slot in batch:
            share = student.loss(lesson.prompt(slot), lesson.answer) / tokens
            torch.autograd.backward(share)
            loss += share.item()
        norm = torch.nn.utils.clip_grad_norm_(student.weights.values(), MAX_GRADIENT_NORM).item()
        if not math.isfinite(loss + norm):
            raise TrackerError(f"the loss is not a number at step {step + 1}; lower the rate")
        self.optimiser.param_groups[0]["lr"] = rate
        self._is_updating = True
        self.optimiser.step()
        row = {"step": step + 1, "loss": loss, "learning_rate": rate, "gradient_norm": norm}
        self.history.append(row | {"seconds": round(time.perf_counter() - started, 3)})
        self._is_updating = False

    def _fitting(self, lessons: Sequence[Lesson], room: int) -> list[int]:
        """Found before slots are dealt, so that leaving one out cannot upset the balance."""
        fitting = []
        for index, lesson in enumerate(_bar("Checking", "questions", iterable=lessons)):
            try:
                needed = max(room, len(self.student.answer_tokens(lesson.answer)))
                with quiet():
                    self.student.encoder.stock_inputs(lesson.prompt(0), needed)
                fitting.append(index)
            except PromptTooLong:
                continue
            except TrackerError as error:
                raise TrackerError(f"{lesson.dataset}, {lesson.question.id}: {error}") from error
        if not fitting:
            raise TrackerError("no training prompt fits the model's context; lower --k")
        if left_out := len(lessons) - len(fitting):
            log.warning("Left out %d questions that do not fit the model's context.", left_out)
        return fitting

    def _saved(self) -> dict[str, Any] | None:
        if (path := self.folder.checkpoint()) is None:
            return None
        saved: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        for name, was in saved["settings"].items():
            if was != self.settings.get(name):
                raise Unavailable(
                    f"{path} was made with {name} {was}, and here it is {self.settings.get(name)}. "
                    "Resume where it began, or delete that file to start over."
                )
        return saved

    def _save(self) -> None:
        if len(self.history) == self._saved_steps:
            return
        state = {
            "settings": self.settings,
            "fitting": self.fitting,
            "history": self.history,
            "weights": {name: weight.detach() for name, weight in self.student.weights.items()},
            "optimiser": self.optimiser.state_dict(),
        }
        with self.folder.saving(len(self.history)) as draft, draft.open("wb") as file:
            torch.save(state, file)
        self._saved_steps, self._saved_at = len(self.history), time.monotonic()

    def _write_results(self, folder: Path) -> None:
        self.student.save(folder)
        draws = [draw for batch in self.batches for draw in batch]
        seen = [self.lessons[example] for example in {draw.example for draw in draws}]
        trained_on = identities_of(lesson.question for lesson in seen)
        (folder / "trained_on.json").write_text(json.dumps(trained_on))
        with (folder / "loss.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(self.history[0]))
            writer.writeheader()
            writer.writerows(self.history)
        slots = Counter(draw.slot for draw in draws)
        record = {
            "settings": self.settings,
            "questions": Counter(lesson.dataset for lesson in seen),
            "examples_by_slot": [slots[slot] for slot in range(self.recipe.k)],
            "trained_weights": sum(weight.numel() for weight in self.student.weights.values()),
            **self.environment,
            **{library: version(library) for library in ("torch", "transformers", "peft")},
        }
        (folder / "training.json").write_text(json.dumps(record, indent=2) + "\n")


def _bar(title: str, unit: str, **options: Any) -> "tqdm[Any]":
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(desc=title, unit=f" {unit}", mininterval=interval, delay=2, position=0, **options)
