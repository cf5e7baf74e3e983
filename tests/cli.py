"""Running the command line as a user does."""

import subprocess
import sys
import time
from pathlib import Path

from click.testing import CliRunner

from tests import planted
from tracker.commands import main

ROOT = Path(__file__).resolve().parents[1]


def invoke(db, *arguments, plugins=(planted.PLUGIN,), status=0):
    """In this process, which is quicker."""
    options = [word for file in plugins for word in ("--plugin", file)]
    words = [str(word) for word in ("--db", db, *options, *arguments)]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def start(db, *arguments, plugins=(planted.PLUGIN,), **options):
    """In a process of its own, which can be signalled."""
    files = [word for file in plugins for word in ("--plugin", file)]
    command = [
        str(word) for word in (sys.executable, ROOT / "cli.py", "--db", db, *files, *arguments)
    ]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def finish(process, status=0, timeout=240):
    try:
        output, _ = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
