"""A database with planted questions, and the command line on it."""

import csv
import json

from click.testing import CliRunner
from safetensors.torch import load_file

from tests import planted
from tests.readers.support import folder as tiny
from tracker import Tracker
from tracker.commands import main


class Bench:
    def __init__(self, root, db=None):
        self.root, self.db, self.output = root, db or str(root / "tracker.db"), root / "adapter"

    def add(self, name="planted", **options):
        options = {"questions": 12, "per_entity": 2, "passages": 6, **options}
        with Tracker(self.db) as tracker:
            tracker.import_dataset(name, planted.write_dataset(self.root / name, **options))
        return self

    def cli(self, *arguments, status=0):
        result = CliRunner().invoke(main, ["--db", self.db, *map(str, arguments)])
        assert result.exit_code == status, result.output
        assert result.exception is None or isinstance(result.exception, SystemExit)
        return result.output

    def tune(self, *options, reader=None, output=None, status=0):
        fixed = ["--reader", reader or tiny_reader("text"), "--k", 3, "--rank", 2]
        return self.cli("tune", *fixed, "--output", output or self.output, *options, status=status)

    def jobs(self):
        with Tracker(self.db) as tracker:
            return {status.work: status.jobs for status in tracker.status()}


def tiny_reader(family):
    return f"hf:model={tiny(family)},device=cpu,max_new_tokens=4"


def losses(folder):
    with (folder / "log" / "loss.csv").open() as file:
        return [float(row["loss"]) for row in csv.DictReader(file)]


def record(folder):
    return json.loads((folder / "log" / "training.json").read_text())


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")
