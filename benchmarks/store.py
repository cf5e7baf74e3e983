"""Everything but the model: each command on the paper's grid, with a reader that takes no time.

python -m benchmarks.store [--predictions 100000] [--passages 98276] [--db EMPTY_DATABASE]
"""

import argparse
import tempfile
import time
from pathlib import Path

import sqlalchemy as sa

from benchmarks import instant
from benchmarks.timing import CLI, timed
from tracker import Tracker
from tracker.store.dialects import insert_rows

CELLS = 13
GAP = "SELECT * FROM v_position_gap WHERE experiment = 'grid'"


def bulk_insert_seconds(tracker: Tracker, count: int) -> float:
    """The floor: as many rows of a prediction's size, into one table with no index."""
    columns = (sa.Column("number", sa.Integer), sa.Column("text", sa.Text))
    table = sa.Table("benchmark_floor", sa.MetaData(), *columns)
    tracker.database.write(table.create)
    started = time.perf_counter()
    for start in range(0, count, 10_000):
        rows = [(number, "x" * 300) for number in range(start, min(count, start + 10_000))]
        tracker.database.write(insert_rows, table, ("number", "text"), rows)
    seconds = time.perf_counter() - started
    tracker.database.write(table.drop)
    return seconds


def measure(db: str, folder: Path, questions: int, passages: int, import_only: bool) -> None:
    def show(title: str, seconds: float, rest: str = "") -> None:
        print(f"{title:<34}{seconds:>8.2f} s  {rest}", flush=True)

    def step(title: str, *arguments: object, count: int = 0) -> float:
        cost = timed(*CLI, "--db", db, "--plugin", instant.__file__, *arguments)
        rate = f"{count / cost.seconds:>9,.0f} a second" if count else ""
        show(title, cost.seconds, f"{cost.peak_mb:>5.0f} MB  {rate}")
        return cost.seconds

    predictions = questions * CELLS
    print(f"{questions:,} questions, {passages:,} passages, {predictions:,} predictions")
    data = instant.write_dataset(folder / "data", questions, passages)
    step("--help", "--help")
    step("import", "import", "data", data, count=passages)
    if import_only:
        return
    seconds = step(
        "enqueue", "enqueue", "--reader", "instant", "--k", "1,3,5,10,20", "--name", "grid"
    )
    seconds += step("work", "work")
    show("plan, store and score", seconds, f"{predictions / seconds:>19,.0f} a second")
    with Tracker(db) as tracker:
        floor = bulk_insert_seconds(tracker, predictions)
        show("plain bulk inserts", floor, f"{predictions / floor:>19,.0f} a second")
        started = time.perf_counter()
        assert len(tracker.sql(GAP)) == 4
        show("v_position_gap, from Python", time.perf_counter() - started)
    step("status", "status")
    step("sql (v_position_gap)", "sql", GAP)
    step("sql (v_accuracy)", "sql", "SELECT * FROM v_accuracy")
    step("show", "show", "--k", 5)
    step("report", "report", "grid")
    step("report as HTML", "report", "grid", "--output", folder / "report.html")
    step("rescore", "rescore", "grid", "--scorer", "subspan", count=predictions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predictions", type=int, default=100_000)
    parser.add_argument("--passages", type=int, default=98_276, help="InfoSeek's, by default")
    parser.add_argument("--db", help="by default a temporary SQLite file")
    parser.add_argument("--import-only", action="store_true")
    options = parser.parse_args()
    questions = -(-options.predictions // CELLS)
    with tempfile.TemporaryDirectory() as folder:
        db = options.db or f"{folder}/tracker.db"
        measure(db, Path(folder), questions, max(options.passages, questions), options.import_only)


if __name__ == "__main__":
    main()
