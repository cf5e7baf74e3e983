"""Strict mypy on the source. mypy knows a package by its folder, so two are linked by real name."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = {"tracker_plugins": "plugins", "tracker_migrations": "migrations"}

with tempfile.TemporaryDirectory() as links:
    for package, folder in FOLDERS.items():
        Path(links, package).symlink_to(ROOT / folder)
    packages = [word for name in ("tracker", *FOLDERS, "benchmarks") for word in ("-p", name)]
    command = [sys.executable, "-m", "mypy", *packages, "-m", "cli"]
    sys.exit(subprocess.call(command, cwd=ROOT, env=os.environ | {"MYPYPATH": links}))
