"""Commands that run the queue and watch it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tracker.commands import completing
from tracker.commands.printing import (
    duration,
    format_option,
    note,
    out,
    problems,
    rows_out,
)
from tracker.current import current_tracker, program

if TYPE_CHECKING:
    from tracker.running.worker import Worked
    from tracker.store.progress import Status


def work_here(**options: Any) -> "Worked":
    from tracker.running.worker import Terminated

    try:
        return current_tracker().work(**options)
    except Terminated:
        note("Terminated. The job is back in the queue.")
        raise click.exceptions.Exit(143) from None


def finish(ok: bool, statuses: Sequence["Status"]) -> None:
    """Name what went wrong, if anything did, and exit with status 1."""
    failed = [status for status in statuses if "failed" in status.jobs or status.nothing_left]
    for problem in problems(failed):
        note(f"Failed: {problem}")
    if any("failed" in status.jobs for status in failed):
        note(f"Once the cause is mended: `{program()} retry`, then `{program()} work`.")
        note("An edit makes a plugin a new one: after that, `run` or `enqueue` again instead.")
    cancelled = {status.experiment for status in statuses if "cancelled" in status.jobs}
    for name in cancelled:
        note(f"{name} was cancelled: `{program()} retry {name}` resumes it.")
    if failed or cancelled or not ok:
        raise click.exceptions.Exit(1)


@click.command(epilog="Example: tracker work --gpus all")
@click.option("--watch", is_flag=True, help="Stay, and wait for more jobs.")
@click.option("--reader", multiple=True, help="Only this reader's jobs. Repeatable.")
@click.option(
    "--experiment",
    shell_complete=completing.experiments,
    multiple=True,
    help="Only this experiment's jobs. Repeatable.",
)
@click.option(
    "--gpus",
    help="A worker on each of these GPUs: 0,1 or all. With --slurm, GPUs a worker (by default 1).",
)
@click.option(
    "--lease",
    type=click.FloatRange(min=0.5),
    default=45.0,
    show_default=True,
    help="Seconds of silence after which a worker's job is taken over.",
)
@click.option("--slurm", is_flag=True, help="Submit workers to Slurm, and return.")
@click.option("--workers", type=click.IntRange(1, 1000), help="Slurm: how many. By default 1.")
@click.option("--partition", help="Slurm: the partition.")
@click.option("--time", type=click.IntRange(min=3), help="Slurm: minutes a job. By default 240.")
@click.option("--cpus", type=click.IntRange(min=1), help="Slurm: CPUs a worker.")
@click.option("--memory", help="Slurm: memory a worker, such as 64G.")
@click.option("--account", help="Slurm: the account to charge.")
@click.option("--logs", type=click.Path(path_type=Path), help="Slurm: by default ./slurm-logs.")
def work(
    watch: bool,
    reader: tuple[str, ...],
    experiment: tuple[str, ...],
    gpus: str | None,
    lease: float,
    slurm: bool,
    **cluster: Any,
) -> None:
    """Run queued jobs until none is left."""
    from tracker.running.launching import Launch, gpu_ids, on_gpus

    tracker = current_tracker()
    options = {"watch": watch, "readers": reader, "experiment": experiment, "lease": lease}
    launch = Launch(tuple(tracker.registry.files), options)
    if slurm:
        return _submit(launch, gpus or "1", **cluster)
    if given := [key for key, value in cluster.items() if value is not None]:
        raise click.UsageError(f"--{given[0]} needs --slurm")
    if not watch and not tracker.database.exists():
        return note(f"Nothing is queued. Start with `{program()} enqueue`.")
    waiting = {(s.experiment, s.work) for s in tracker.status() if s.is_unfinished}
    ok = on_gpus(tracker.database, launch, gpu_ids(gpus)) if gpus else work_here(**options).ok
    # A ranking that failed earlier is why its experiment's other jobs are still waiting.
    waiting |= {(name, kind) for name, _ in waiting for kind in ("index", "rank")}
    touched = [s for s in tracker.status() if (s.experiment, s.work) in waiting]
    finish(ok, [status for status in touched if status.state != "cancelled"])
    note(f"No job is left for this worker. Next: `{program()} report`.")
    return None


def _submit(launch: Any, gpus: str, workers: int | None, logs: Path | None, **asked: Any) -> None:
    from tracker.running.launching import on_slurm

    if not gpus.isdecimal():
        raise click.UsageError("with --slurm, --gpus is the number of GPUs for each worker")
    folder = logs or Path("slurm-logs")
    job_ids = on_slurm(
        current_tracker().database,
        launch,
        workers or 1,
        folder,
        partition=asked["partition"],
        time=asked["time"] or 240,
        gpus_per_node=int(gpus),
        cpus_per_task=asked["cpus"],
        mem=asked["memory"],
        account=asked["account"],
    )
    out(f"Submitted Slurm jobs {' '.join(job_ids)}")
    note(f"Their logs are in {folder}. Follow them with `{program()} status`.")


@click.command(epilog="Example: tracker status")
@click.argument("name", required=False, shell_complete=completing.experiments)
@format_option
def status(name: str | None, format_: str) -> None:
    """Progress, cost so far, time left, and the causes of failures."""
    statuses = current_tracker().status(name)
    if format_ != "table":
        columns = ["experiment", "work", "state", "done", "total", "excluded", "failed", "calls"]
        columns += ["tokens", "seconds", "gpu_seconds", "seconds_left", "errors"]
        return rows_out(format_, columns, [[getattr(s, c) for c in columns] for s in statuses])
    if not statuses:
        return out(f"Nothing is queued. Start with `{program()} run --reader smolvlm --k 5`.")
    columns = ["experiment", "work", "state", "progress", "excluded", "failed", "tokens", "time"]
    rows = [
        [
            *(s.experiment, s.work, s.state, f"{s.done:,}/{s.total:,}", s.excluded, s.failed),
            *(s.tokens, duration(s.seconds), round(s.gpu_seconds)),
            duration(s.seconds_left) if s.left else "",
        ]
        for s in statuses
    ]
    rows_out(format_, [*columns, "GPU-seconds", "time left"], rows)
    for problem in problems(statuses):
        out(problem)
    return None
