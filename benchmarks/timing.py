"""Timing a whole command, as its user waits for it."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

CLI = (sys.executable, Path(__file__).resolve().parents[1] / "cli.py")


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def timed(
    *command: object, environment: Mapping[str, str] | None = None, patience: float = 1e6
) -> Cost:
    """Raises `TimeoutError` if the command has not ended after `patience` seconds."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
        )
        timer = threading.Timer(patience, process.kill)
        timer.daemon = True
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        timer.cancel()
        if status and seconds >= patience:
            raise TimeoutError(f"had not finished after {seconds:.1f} s")
        if status:
            log.seek(0)
            sys.exit(log.read()[-4000:])
    return Cost(seconds, usage.ru_maxrss / 1024)
