"""The `tune` job: check that the folder still wants it, gather its examples, and train."""

import gc
import logging
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tracker import JobKind, TrackerError, Unavailable
from tracker_plugins.readers.devices import is_out_of_memory
from tracker_plugins.tuning.folder import Folder
from tracker_plugins.tuning.lessons import gather
from tracker_plugins.tuning.recipe import Plan

if TYPE_CHECKING:
    from tracker import Tracker

log = logging.getLogger(__name__)


class Tune(JobKind):
    """Train the adapter that the `tune` command planned in a folder."""

    def __init__(self, folder: str, key: str) -> None:
        self.folder, self.key = Folder(folder), key

    def load(self) -> None:
        if find_spec("peft") is None:
            raise Unavailable("training needs peft: pip install 'primacy-tracker[tune]'")

    def run(self, tracker: "Tracker") -> None:
        folder, plan = self.folder, self.folder.plan()
        if plan is None and not folder.path.parent.exists():
            raise Unavailable(f"this machine has no {folder.path}; workers must share the folder")
        if plan is None:
            raise TrackerError(f"{folder.path} was deleted, or this machine does not share it")
        if folder.key(plan) != self.key:
            log.warning("Dropped a training that another has replaced in %s.", folder.path)
            return
        if not folder.log.exists():
            try:
                self._train(tracker, plan)
            except (Unavailable, OSError):
                if not folder.log.exists():  # else a worker that was given up for dead finished it
                    folder.check_still_ours()
                    raise
            gc.collect()  # the worker's next model needs the memory
        folder.publish()
        if not folder.is_finished:
            raise TrackerError(f"the adapter was removed from {folder.path}; use a new folder")
        log.info("The adapter is in %s.", folder.path)

    def _train(self, tracker: "Tracker", plan: Plan) -> None:
        self.folder.take_over()
        reader, lessons = plan.recipe.build_reader(tracker), gather(tracker, plan, self.folder)

        from tracker_plugins.tuning.training import Training

        try:
            training = Training(reader, plan.recipe, lessons, self.folder)
            self.gpus = training.environment["gpus"]
            training.run()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise Unavailable(
                f"training {reader.model} does not fit the device's memory; use a larger "
                "device, or lower --k, --rank or max_pixels"
            ) from None
