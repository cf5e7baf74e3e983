"""Timing a whole command, as its user waits for it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

CLI = (sys.executable, Path(__file__).resolve().parents[1] / "cli.py")


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def timed(*command: object, environment: Mapping[str, str] | None = None) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(log.read()[-4000:])
    return Cost(seconds, usage.ru_maxrss / 1024)
