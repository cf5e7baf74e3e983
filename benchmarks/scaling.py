"""Indexing, retrieval, reranking and the remedies, each at one size and at ten times that.

    python -m benchmarks.scaling

Each is the whole `run` command with a reader that takes no time. The encoders are the real ones.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import instant
from benchmarks.timing import CLI, Cost, timed


class Case(NamedTuple):
    options: str
    questions: int
    passages: int
    grows: str


CASES = [
    Case("--retriever bm25 --k 1", 500, 10_000, "passages"),
    Case("--retriever bm25 --k 1", 1000, 10_000, "questions"),
    Case("--retriever dense --k 1", 50, 100, "passages"),
    Case("--intervention mmr --k 10", 2, 10_000, "questions"),
    Case("--intervention cross-encoder --k 10", 2, 10_000, "questions"),
    *(
        Case(f"--intervention {remedy} --k 10", 200, 10_000, "questions")
        for remedy in ("fixed-order", "vote", "parallel", "attention-rerank")
    ),
]


def measure(case: Case) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        cli = [*CLI, "--db", f"{folder}/tracker.db", "--plugin", instant.__file__]
        data = instant.write_dataset(Path(folder, "data"), case.questions, case.passages)
        timed(*cli, "import", "data", data)
        return timed(*cli, "run", "--reader", "instant", *case.options.split())


def main() -> None:
    for case in CASES:
        size = getattr(case, case.grows)
        small, large = measure(case), measure(case._replace(**{case.grows: 10 * size}))
        print(
            f"{case.options:<40}{size:>6,} {case.grows:<10}{small.seconds:>6.1f} s, then "
            f"{large.seconds:>5.1f} s: {large.seconds / small.seconds:.1f}x the time, "
            f"{large.peak_mb / small.peak_mb:.1f}x the memory",
            flush=True,
        )


if __name__ == "__main__":
    main()
