"""The paper's figures, for the runs whose reader, benchmark, layout and k are the paper's.

They are second-hand: arXiv 2606.16494 as the re-run kriaditi/lae-sft quotes it.
"""

from collections.abc import Iterator, Mapping, Sequence

from tracker.analysis.results import Record, Results
from tracker.options import split_spec
from tracker.protocol.cells import BASELINE
from tracker.protocol.templates import TEMPLATES

_MODEL = "Qwen/Qwen2.5-VL-7B-Instruct"
_BENCHMARKS = {"infoseek": "InfoSeek", "containment": "E-VQA"}  # by an M2KR dataset's scorer
_MEASURES = ("first", "middle", "last", "gap")
_POINTS = {
    ("InfoSeek", 1): (54.44,),
    ("InfoSeek", 3): (47.98, 40.32, 41.13, 6.85),
    ("InfoSeek", 5): (46.98, 37.30, 34.68, 12.30),
    ("InfoSeek", 10): (45.16, 32.26, 28.63, 16.53),
    ("InfoSeek", 20): (43.55, 26.61, 26.01, 17.54),
    ("E-VQA", 10): (63.20, 38.60, 36.80, 26.40),
}


def beside(results: Results, rows: Mapping[str, Sequence[Record]]) -> Iterator[Record]:
    design, settings = results.experiment.design, results.settings
    if not (
        results.dataset.format == "m2kr"
        and settings.get("model") == _MODEL
        and not settings.get("adapter")
        and design["template"]["layout"] == TEMPLATES["question-first"].layout
    ):
        return
    benchmark = _BENCHMARKS.get(results.dataset.scorer, "")
    same = {
        "retriever": split_spec(results.experiment.retriever)[0] == "preflmr",
        "distractors": design["distractors"] == "as-retrieved",
        "scorer": results.scoring.scorer == results.dataset.scorer,
    }
    differs = ", ".join(name for name, equal in same.items() if not equal)
    for row in filter(results.owns, [*rows["accuracy"], *rows["gaps"]]):
        paper = dict(zip(_MEASURES, _POINTS.get((benchmark, row["k"]), ()), strict=False))
        measure = row.get("position", "gap")
        if row["intervention"] == BASELINE and measure in paper:
            yield (
                results.who
                | {"benchmark": benchmark, "k": row["k"], "measure": measure}
                | {"here": row["gap" if measure == "gap" else "accuracy"]}
                | {key: row[key] for key in ("ci_low", "ci_high", "biased_by_stop")}
                | {"paper": round(paper[measure] / 100, 4), "differs": differs}
            )
