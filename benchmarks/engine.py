"""The whole `run` command beside a plain `generate` loop and vLLM, on the same prompts.

    python -m benchmarks.engine FOLDER [--vllm PYTHON] [any options of `run`]

By default it runs the paper's grid on 12 questions. With `--until-decided` the peers still answer
every question. Every side starts a fresh process and loads the model, and no answer is stored
beforehand. The ranking is made before the clock starts, since the peers get finished prompts.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tabulate import tabulate

from benchmarks import instant
from benchmarks.timing import CLI, Cost, timed
from tracker import Tracker

PEERS = Path(__file__).with_name("peers.py")
VLLM_ENVIRONMENT = {
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_KVCACHE_SPACE": "6",
    "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",
}


class Round(NamedTuple):
    cost: Cost
    reading_seconds: float
    answers: list[str | None]


def run_tracker(options: argparse.Namespace, db: Path, reader: str, *extra: str) -> Cost:
    shutil.copy(db.with_name("ranked.db"), db)
    cli = [*CLI, "--db", db, "--plugin", instant.__file__]
    if options.study:
        source = f"{dataset_name(options)}={options.dataset}"
        queueing = timed(*cli, "study", options.study, "--source", source, "--reader", reader)
        working = timed(*cli, "work")
        return Cost(queueing.seconds + working.seconds, working.peak_mb)
    run = ["run", "--reader", reader, "--retriever", options.retriever]
    return timed(*cli, *run, "--k", options.k, "--limit", options.limit, *options.rest, *extra)


def dataset_name(options: argparse.Namespace) -> str:
    names = tomllib.loads(options.study.read_text())["datasets"] if options.study else ["data"]
    return next(iter(names))


def measure(options: argparse.Namespace, folder: Path) -> tuple[dict[str, list[Round]], float]:
    """Each side's rounds, and the seconds of the arithmetic limit."""
    with Tracker(folder / "ranked.db") as tracker:
        tracker.import_dataset(dataset_name(options), options.dataset)
        tracker.rank(retriever=options.retriever)
        tracker.work()
    asked, answered = folder / "asked.db", folder / "answered.db"
    prompts, answers = folder / "prompts.json", folder / "answers.json"
    run_tracker(options, asked, "instant")
    peers = {} if options.no_loop else {"loop": sys.executable}
    peers |= {"vllm": options.vllm} if options.vllm else {}
    rounds = defaultdict(list)
    for _ in range(options.rounds):
        stopping = ["--until-decided"] if options.until_decided else []
        cost = run_tracker(options, answered, options.reader, *stopping)
        if not prompts.exists():
            workload = ["-m", "benchmarks.workload", options.reader, asked, answered, folder]
            subprocess.run([sys.executable, *workload], check=True)
        job = json.loads(prompts.read_text())
        with Tracker(answered) as tracker:
            reading = tracker.sql("SELECT SUM(seconds) AS spent FROM tracker_calls")[0]["spent"]
            print(*tracker.sql("SELECT k, n, gap FROM v_position_gap") if stopping else ())
        rounds["tracker"].append(Round(cost, reading, job["answers"]))
        print(f"The tracker took {cost.seconds:.1f} s.", flush=True)
        patience = options.stop_at * cost.seconds
        for side, python in peers.items():
            command = python, PEERS, side, prompts, answers
            try:
                cost = timed(*command, environment=VLLM_ENVIRONMENT, patience=patience)
            except TimeoutError as error:
                print(f"{side} {error}, {options.stop_at:g} times the tracker's time.")
                continue
            texts, reading = json.loads(answers.read_text())
            rounds[side].append(Round(cost, reading, texts))
    return rounds, job["limit_seconds"]


def table(rounds: dict[str, list[Round]], limit_seconds: float, same_work: bool) -> str:
    ours, rows = rounds["tracker"], []
    for side, measured in rounds.items():
        whole, our_whole = (median(r.cost.seconds for r in each) for each in (measured, ours))
        read, our_read = (median(r.reading_seconds for r in each) for each in (measured, ours))
        both = zip(ours[0].answers, measured[0].answers, strict=True)
        equal = [mine == theirs for mine, theirs in both if mine is not None]
        rows.append(
            {
                "side": side,
                "seconds": f"{whole:.1f}",
                "ratio": f"{whole / our_whole:.2f}",
                "once loaded": f"{read / our_read:.2f}",
                "of the limit": f"{limit_seconds / whole:.0%}" * (same_work or measured is ours),
                "peak GB": f"{max(r.cost.peak_mb for r in measured) / 1024:.1f}",
                "equal answers": f"{sum(equal)} of {len(equal)}" * (measured is not ours),
            }
        )
    return tabulate(rows, "keys", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("dataset", type=lambda name: Path(name).resolve())
    parser.add_argument("--reader", default="smolvlm")
    parser.add_argument("--retriever", default="bm25")
    parser.add_argument("--k", default="1,3,5,10,20")
    parser.add_argument("--limit", type=int, default=12)
    parser.add_argument("--until-decided", action="store_true")
    parser.add_argument("--study", type=Path, help="a study file of one dataset, instead of `run`")
    parser.add_argument("--rounds", type=int, default=1, help="the sides take turns")
    parser.add_argument("--vllm", metavar="PYTHON", help="of the environment that holds vLLM")
    parser.add_argument("--stop-at", type=float, default=100, help="a peer's ratio, at most")
    parser.add_argument("--no-loop", action="store_true")
    options, rest = parser.parse_known_args()
    options.rest = rest
    with tempfile.TemporaryDirectory() as folder:
        print(table(*measure(options, Path(folder)), same_work=not options.until_decided))


if __name__ == "__main__":
    main()
