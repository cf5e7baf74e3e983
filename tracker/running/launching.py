"""Starting the same worker loop elsewhere: once on each GPU, or as Slurm jobs."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tracker.errors import TrackerError
from tracker.running.worker import ONE_MACHINE, Terminated, Worked, sigterm_raises
from tracker.store.database import Database
from tracker.terminal import log_to_stderr

_REQUEUES = 1000
_SECONDS_UNTIL_SLURM_KILLS = 150


@dataclass(frozen=True)
class Launch:
    """A worker's arguments. The database's URL may hold a password, so it goes by TRACKER_DB."""

    plugins: tuple[Path, ...]
    options: dict[str, Any]

    def __call__(self) -> Worked:
        from tracker.api import Tracker

        log_to_stderr()
        with Tracker(plugins=self.plugins) as tracker:
            return tracker.work(**self.options)


def gpu_ids(wanted: str) -> list[str]:
    """Numbers count the GPUs that this process may see, as they do in torch."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        visible = [each for each in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if each]
    elif shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        listing = subprocess.run(query, capture_output=True, text=True, check=False)
        visible = listing.stdout.split() if listing.returncode == 0 else []
    else:
        visible = []
    if not visible:
        raise TrackerError("this machine shows no GPU: run `work` without --gpus")
    if wanted == "all":
        return visible
    numbers = list(dict.fromkeys(each.strip() for each in wanted.split(",")))
    if not all(each.isdecimal() and int(each) < len(visible) for each in numbers):
        raise TrackerError(f"--gpus takes `all`, or numbers from 0 to {len(visible) - 1}")
    return [visible[int(each)] for each in numbers]


def on_gpus(database: Database, launch: Launch, gpus: Sequence[str]) -> bool:
    """Whether every worker ended well."""
    database.create()
    spawn = multiprocessing.get_context("spawn")
    workers = []
    try:
        for gpu in gpus:
            with patch.dict(os.environ, TRACKER_DB=database.secret_url, CUDA_VISIBLE_DEVICES=gpu):
                worker = spawn.Process(target=_work_and_exit, args=(launch,))
                worker.start()
            workers.append(worker)
        with sigterm_raises():
            for worker in workers:
                worker.join()
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()
    return all(worker.exitcode == 0 for worker in workers)


def _work_and_exit(launch: Launch) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on as one SIGTERM
    try:
        sys.exit(0 if launch().ok else 1)
    except Terminated:
        sys.exit(1)
    except TrackerError as error:
        sys.exit(f"Error: {error}")


@dataclass(frozen=True)
class _SlurmWorker:
    launch: Launch

    def __call__(self) -> Worked:
        try:
            return self.launch()
        except Terminated:
            # The job is handed back. To exit now would read as "finished", and a pre-empted
            # worker would never be requeued; Slurm's next signal ends this process.
            time.sleep(_SECONDS_UNTIL_SLURM_KILLS)
            raise

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def on_slurm(
    database: Database, launch: Launch, workers: int, folder: Path, **resources: Any
) -> list[str]:
    """The ids of the Slurm jobs. `resources` are arguments of submitit's `SlurmExecutor`."""
    if database.is_sqlite:
        raise TrackerError(f"Slurm workers cannot share {database}. {ONE_MACHINE}")
    if not shutil.which("sbatch"):
        raise TrackerError("there is no sbatch here: run this on the cluster's login node")
    try:
        import submitit
    except ImportError:
        raise TrackerError("Slurm needs submitit: pip install submitit") from None
    database.create()
    executor = submitit.SlurmExecutor(folder, max_num_timeout=_REQUEUES)
    given = {key: value for key, value in resources.items() if value}
    executor.update_parameters(job_name="tracker", additional_parameters={"requeue": True}, **given)
    # Slurm hands the submitting environment to the job without writing it into the folder.
    with patch.dict(os.environ, TRACKER_DB=database.secret_url):
        try:
            return [executor.submit(_SlurmWorker(launch)).job_id for _ in range(workers)]
        except submitit.core.utils.FailedJobError as error:
            raise TrackerError(f"Slurm refused the job: {error}") from error
