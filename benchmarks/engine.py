"""The whole `run` command beside a plain `generate` loop and vLLM, on the same prompts.

    python -m benchmarks.engine FOLDER [--questions 12] [--vllm PYTHON_OF_ITS_ENVIRONMENT]

Every side starts a fresh process and loads the model, and no answer is stored beforehand. The
ranking is made before the clock starts, since the peers are handed finished prompts.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from tabulate import tabulate

from benchmarks.timing import CLI, Cost, timed
from tracker import Image, Reader, Tracker

PEERS = Path(__file__).with_name("peers.py")
VLLM_ENVIRONMENT = {
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_KVCACHE_SPACE": "6",
    "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",
}


def write_prompts(db: Path, reader: str, folder: Path) -> list[str]:
    """Write the run's prompts for the peers, and return the tracker's answers to them."""
    with Tracker(db) as tracker:
        images = {q.image.sha256: q.image for q in tracker.questions() if q.image}
        rows = tracker.sql("SELECT * FROM v_predictions ORDER BY question_id, prediction_id")

        def part(item: str | Image) -> dict[str, str]:
            if isinstance(item, str):
                return {"type": "text", "text": item}
            if not (path := folder / f"{item.sha256}.png").exists():
                images[item.sha256].open().save(path)
            return {"type": "image", "path": str(path)}

        chats = [tracker.show(row["prediction_id"]).prompt.messages() for row in rows]
        settings = tracker.registry.build(Reader, reader).plugin.settings()
        job = {
            "prompts": [[{"role": r, "content": list(map(part, c))} for r, c in m] for m in chats],
            "model": settings["model"],
            "dtype": settings["dtype"],
            "takes_images": bool(images),
            "image_options": image_options(settings),
            "decoding": {key: settings[key] for key in ("max_new_tokens", "repetition_penalty")},
            "longest": max(row["prompt_tokens"] for row in rows) + settings["max_new_tokens"] + 8,
        }
    (folder / "prompts.json").write_text(json.dumps(job))
    print(f"{len(rows)} prompts, {sum(row['prompt_tokens'] for row in rows):,} prompt tokens")
    return [row["prediction"] for row in rows]


def image_options(settings: Any) -> dict[str, Any]:
    if settings["max_pixels"]:
        sizes = {"shortest_edge": settings["min_pixels"], "longest_edge": settings["max_pixels"]}
        return {"size": sizes}
    split = settings["split_images"]
    return {} if split is None else {"do_image_splitting": split}


def compare(options: argparse.Namespace, folder: Path) -> None:
    with Tracker(folder / "ranked.db") as tracker:
        tracker.import_dataset("data", options.dataset)
        tracker.rank("data", "bm25")
        tracker.work()
    run = ["run", "--reader", options.reader, "--retriever", "bm25", "--k", options.k]
    run += ["--slots", options.slots, "--template", options.template, "--limit", options.questions]
    run += ["--sample-seed", options.sample_seed]
    peers = {} if options.no_loop else {"loop": sys.executable}
    peers |= {"vllm": options.vllm} if options.vllm else {}
    costs: dict[str, list[Cost]] = defaultdict(list)
    answers = {}
    for _ in range(options.rounds):
        db = Path(shutil.copy(folder / "ranked.db", folder / "run.db"))
        costs["tracker"].append(timed(*CLI, "--db", db, *run))
        answers["tracker"] = write_prompts(db, options.reader, folder)
        for side, python in peers.items():
            files = (folder / "prompts.json", folder / "answers.json")
            costs[side].append(timed(python, PEERS, side, *files, environment=VLLM_ENVIRONMENT))
            answers[side] = json.loads(files[1].read_text())
    costs["tracker, again"].append(timed(*CLI, "--db", db, *run, "--name", "again"))
    answers["tracker, again"] = answers["tracker"]
    ours = median(cost.seconds for cost in costs["tracker"])
    rows = []
    for side, measured in costs.items():
        seconds = median(cost.seconds for cost in measured)
        same = sum(a == b for a, b in zip(answers[side], answers["tracker"], strict=True))
        peak = max(cost.peak_mb for cost in measured)
        rows.append(
            [
                side,
                f"{seconds:.1f}",
                f"{seconds / ours:.2f}",
                round(peak),
                same if side in peers else "",
            ]
        )
    print(tabulate(rows, ["side", "seconds", "against the tracker", "peak MB", "equal answers"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--reader", default="smolvlm")
    parser.add_argument("--k", default="1,3,5,10,20")
    parser.add_argument("--slots", default="first,middle,last")
    parser.add_argument("--template", default="question-first")
    parser.add_argument("--questions", type=int, default=12)
    parser.add_argument("--sample-seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=1, help="the sides take turns")
    parser.add_argument("--vllm", metavar="PYTHON")
    parser.add_argument("--no-loop", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
