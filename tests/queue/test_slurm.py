import sys

import pytest

from tests import planted, slurm
from tests.cli import ROOT, wait_until
from tests.results import column, count


@pytest.mark.slow
@pytest.mark.skipif(bool(slurm.missing()), reason=f"needs Slurm: {slurm.missing()}")
def test_four_slurm_workers_finish_though_some_are_cancelled_or_requeued(
    postgres, open_tracker, tmp_path
):
    db = postgres.new_database()
    tracker = open_tracker(db)
    tracker.import_dataset("d", planted.write_dataset(tmp_path / "d", questions=400))
    tracker.enqueue(reader="planted:delay=0.4,batch=1", k=3)
    command = [
        sys.executable,
        ROOT / "cli.py",
        "--db",
        postgres.by_socket(db),
        "--plugin",
        planted.PLUGIN,
    ]
    options = ["--workers", 4, "--partition", "lab", "--gpus", 0, "--time", 10, "--lease", 600]

    with slurm.cluster() as run:
        job_ids = run(*command, "work", "--slurm", *options, cwd=tmp_path).split()[-4:]
        cancelled, requeued, out_of_time, _ = job_ids
        wait_until(lambda: count(tracker, "tracker_jobs WHERE state = 'running'") == 4)
        run("scancel", cancelled)
        run("scontrol", "requeue", requeued)
        run("scancel", "--signal=USR2", out_of_time)  # what Slurm sends before the time limit
        # Sooner than the lease runs out, so each stopped worker must have handed its job back.
        wait_until(lambda: tracker.status()[0].state == "done", seconds=300)
        wait_until(lambda: not run("squeue", "--noheader"), seconds=200)
        shown = [run("scontrol", "show", "job", each) for each in job_ids]

    assert "JobState=CANCELLED" in shown[0]
    assert all("Restarts=1" in each and "JobState=COMPLETED" in each for each in shown[1:3])
    assert column(tracker, "SELECT gap FROM v_position_gap WHERE n = 400") == [0.4]
    files = [path for path in (tmp_path / "slurm-logs").rglob("*") if path.is_file()]
    assert files and not any(b"s3cr" in path.read_bytes() for path in files)
