"""Keep a filled database of the current format: `python -m tests.databases.write`, at a release."""

import gzip
import json
import tempfile
from pathlib import Path

from tests import planted
from tests.results import fill, view_rows
from tracker import Tracker
from tracker.store.schema import REVISION

with tempfile.TemporaryDirectory() as folder:
    with Tracker(f"{folder}/kept.db", [planted.PLUGIN]) as tracker:
        fill(tracker, Path(folder, "data"))
        tracker.enqueue(reader="smolvlm", dataset="things", k=2, name="still-queued")
        rows = view_rows(tracker)
    for suffix, data in (
        ("db", Path(folder, "kept.db").read_bytes()),
        ("json", json.dumps(rows).encode()),
    ):
        with Path(__file__).with_name(f"{REVISION}.{suffix}.gz").open("xb") as file:
            file.write(gzip.compress(data))
