"""Every table of a report, defined once: its title, its note, and how a person sees a row.

A row holds plain values, with accuracies as fractions. JSON, CSV and data frames give those; the
other formats show the columns below, in points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from tracker.analysis.results import Record
from tracker.analysis.verdicts import NoVerdict
from tracker.protocol.cells import BASELINE
from tracker.store.results import BUCKETS


class Column(NamedTuple):
    header: str
    show: Callable[[Record], str]
    numeric: bool = True
    is_label: bool = False
    """Says what the row is about, so it can become a heading where room is short."""


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    note: str = ""
    in_terminal: Callable[[Record], bool] = lambda row: True
    """The rows that the terminal shows unless the table is asked for by name."""
    rows: Sequence[Record] = ()

    def filled(self, rows: Sequence[Record], hidden: Sequence[Column]) -> "Table":
        """Without the hidden columns, and those that have nothing to show."""
        shown = [c for c in self.columns if c not in hidden and any(map(c.show, rows))]
        return replace(self, rows=rows, columns=shown)

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for row in self.rows for key in row))


def headings(rows: Sequence[Record], labels: Sequence[Column]) -> list[str]:
    """For each row its labels in words, or nothing where they are those of the row above."""
    every = [", ".join(f"{each.header} {each.show(row)}" for each in labels) for row in rows]
    return ["" if text == above else text for above, text in pairwise(["", *every])]


def points(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{100 * value:{sign}z.1f}"


def bound(value: float) -> str:
    """An end of an interval, which is never rounded onto zero."""
    if 1e-9 < abs(value) < 0.0005:
        return f"{100 * value:.2f}" if abs(value) >= 0.0001 else ">0" if value > 0 else "<0"
    return points(value)


def p_text(p: float | None) -> str:
    if p is None:
        return ""
    # Rounding must not carry a p across the threshold that its verdict follows.
    return "<0.001" if p < 0.001 else "0.051" if 0.05 < p < 0.051 else f"{p:.3f}"


def arm_text(row: Record) -> str:
    arm = "baseline" if row["intervention"] == BASELINE else row["intervention"]
    return f"{arm} [oracle]" if row["oracle"] else str(arm)


def place_text(row: Record) -> str:
    if row["position"] == "none":
        return "absent" if row["k"] else "closed book"
    return f"slot {row['slot']}" if row["position"] == "other" else str(row["position"])


def ratio_text(row: Record) -> str:
    if row["ratio"] is None:
        return "undefined"
    if row["ratio_low"] is None:
        return f"{row['ratio']:z.2f}" + (" (unbounded)" if row["ratio_unbounded"] else "*")
    return f"{row['ratio']:z.2f} [{row['ratio_low']:z.2f}, {row['ratio_high']:z.2f}]"


def _cost(row: Record) -> str:
    if row["gpu_seconds"] is not None:
        return f"{row['gpu_seconds']:.4f} GPU-s"
    return f"{row['seconds']:.4f} s"


def _text(key: str, header: str = "") -> Column:
    return Column(header or key, lambda row: str(row.get(key) or ""), numeric=False)


def _label(key: str, header: str = "") -> Column:
    return _text(key, header)._replace(is_label=True)


def _count(key: str, header: str = "") -> Column:
    return Column(header or key, lambda row: "" if row[key] is None else f"{row[key]:,.0f}")


def _points(key: str, header: str = "", sign: str = "") -> Column:
    return Column(header or key, lambda row: points(row.get(key), sign))


def _estimate(key: str, header: str = "", sign: str = "+") -> Column:
    def show(row: Record) -> str:
        text = points(row.get(key), sign) + "*" * bool(row.get("biased_by_stop"))
        if row.get("ci_low") is None:
            return text
        return f"{text} [{bound(row['ci_low'])}, {bound(row['ci_high'])}]"

    return Column(f"{header or key} [CI]", show)


def _never(row: Record) -> bool:
    return False


def _tested_baseline(row: Record) -> bool:
    return row["intervention"] == BASELINE and row.get("p", 1) is not None


def _tokens(row: Record) -> str:
    counts = row["prompt_tokens"], row["control_prompt_tokens"]
    return " / ".join("?" if count is None else f"{count:,.0f}" for count in counts)


def _verdict(row: Record) -> str:
    return str(row["verdict"]).replace(NoVerdict.LOW_ACCURACY, "accuracy too low")


EXPERIMENT, READER = _label("experiment"), _label("reader")
ARM = Column("arm", arm_text, numeric=False, is_label=True)
LABELS = (EXPERIMENT, READER, ARM)
_K, _N = _count("k"), _count("n")
_GOLD = Column("gold", place_text, numeric=False)
_P = Column("adj. p", lambda row: p_text(row.get("p_adjusted")))
_TEST = (_P, Column("verdict", _verdict, numeric=False))
_RETRIEVER = Column(
    "retriever", lambda row: row["retriever"] + " [oracle]" * row["oracle_retriever"], False
)

TABLES = (
    Table(
        "accuracy",
        "Accuracy by the place of the gold passage",
        [
            *(*LABELS, _K, _GOLD, _N, _estimate("accuracy", sign="")),
            *(_count("prompt_tokens", "prompt tokens"), _points("cut", "answers cut %")),
        ],
    ),
    Table(
        "gaps",
        "Gap: accuracy with gold first minus gold last",
        [
            *(*LABELS, _K, _N),
            *(_points(f"accuracy_{each}", each) for each in ("first", "last", "mean", "worst")),
            *(_estimate("gap"), *_TEST),
        ],
    ),
    Table(
        "middle",
        "The middle slot against the ends",
        [*LABELS, _K, _text("slots"), _N, _estimate("difference"), *_TEST, _text("shape", "curve")],
        in_terminal=_tested_baseline,
    ),
    Table(
        "changes",
        "Each arm minus the baseline",
        [
            *(*LABELS, _K, _text("measure"), _N, _points("baseline"), _points("value", "with arm")),
            *(_estimate("change"), *_TEST),
        ],
    ),
    Table(
        "amplification",
        "Amplification: the baseline's gap against its control's",
        [
            *(EXPERIMENT, READER, _label("control_label", "control"), _K, _N),
            *(_points("gap", sign="+"), _points("control_gap", "control's", "+")),
            Column("ratio [CI]", ratio_text),
            *(_estimate("difference"), *_TEST),
            Column("tokens", _tokens),
        ],
        "A ratio is unbounded where the control's gap may be zero. The difference is the test. "
        "Tokens are those of a mean prompt in the baseline and in the control.",
    ),
    Table(
        "oracle",
        "Oracle against native order, where gold is in the native top k",
        [
            *(*LABELS, _K, _N, _points("baseline", "native"), _points("value", "moved")),
            *(_estimate("change"), *_TEST),
        ],
    ),
    Table(
        "remedies",
        "Remedies, by worst-slot accuracy",
        [
            *(*LABELS, _K, _points("accuracy_worst", "worst"), _points("accuracy_mean", "mean")),
            *(_estimate("gap"), _points("over_control", "vs control", "+")),
            *(Column("cost", _cost), _TEST[1]),
        ],
        "A cure has its gap's interval within the margin, and a mean accuracy separably above that "
        "of the control, fixed-order. Cost is for one answer; without a GPU it is in seconds.",
    ),
    Table(
        "shuffle",
        "Which distractor a wrong answer was copied from",
        [
            *(*LABELS, _K, _GOLD, _text("source"), _text("against"), _N, _points("share")),
            *(_estimate("excess"), *_TEST),
        ],
        "Of the wrong answers found in a distractor. Chance is the share of distractors that hold "
        "the answer.",
    ),
    Table(
        "comparisons",
        "A minus B, on their common questions",
        [
            *(_label("a", "A"), _label("b", "B"), ARM, _K, _text("measure"), _N),
            *(_points("value_a", "in A"), _points("value_b", "in B")),
            *(_estimate("difference"), *_TEST),
        ],
    ),
    Table(
        "retrieved",
        "The gap where gold was retrieved, against where it was injected",
        [
            *(EXPERIMENT, READER, _K),
            *(_points("gap_retrieved", "retrieved", "+"), _count("n_retrieved", "n")),
            *(_points("gap_injected", "injected", "+"), _count("n_injected", "n")),
            *(_estimate("difference"), *_TEST),
        ],
        in_terminal=_tested_baseline,
    ),
    Table(
        "recall",
        "Recall@k, and accuracy on the questions with gold in the top k",
        [
            *(*LABELS, _K, _N, _points("recall"), _points("accuracy_at_rank", "at gold's rank")),
            *(_text("measured_at", "measured at"), _points("accuracy_first", "with gold first")),
        ],
    ),
    Table(
        "ranks",
        "Accuracy in native order, by the rank where gold lands",
        [*LABELS, _K, _text("rank"), _N, _points("accuracy")],
        in_terminal=_never,
    ),
    Table(
        "seeds",
        "Spread over seeds",
        [
            *(*LABELS, _K, _text("measure"), _count("seeds")),
            *map(_points, ("mean", "lowest", "highest", "sd")),
        ],
        in_terminal=_tested_baseline,
    ),
    Table(
        "failures",
        "Where wrong answers came from, in % of them",
        [
            *(*LABELS, _K, _GOLD, _count("wrong")),
            *(_points(name, "gold passage" if name == "gold" else name) for name in BUCKETS),
        ],
        in_terminal=_tested_baseline,
    ),
    Table(
        "published",
        "Beside the paper's figures",
        [
            *(
                EXPERIMENT,
                READER,
                _text("benchmark"),
                _K,
                _text("measure"),
                _estimate("here", sign=""),
            ),
            *(_points("paper"), _text("differs", "differs in")),
        ],
        'The paper is arXiv 2606.16494, "Lost at the End". Its figures are second-hand: as the '
        "re-run kriaditi/lae-sft quotes them. Its questions and system prompt are unknown, so "
        "expect agreement only within about 4 points.",
    ),
    Table(
        "exclusions",
        "Questions left out",
        [EXPERIMENT, READER, _text("state"), _count("questions"), _text("reason")],
    ),
    Table(
        "runs",
        "What was run",
        [
            *(
                _text("experiment", "name"),
                _text("reader", "read by"),
                _text("dataset"),
                _RETRIEVER,
            ),
            *(_text("template"), _text("scorer")),
            *map(_count, ("questions", "units", "done", "excluded", "failed", "unfinished")),
            _count("unscored_predictions", "unscored"),
        ],
        in_terminal=_never,
    ),
    Table(
        "provenance",
        "Provenance",
        [EXPERIMENT, READER, _text("section"), _text("setting"), _text("value")],
        in_terminal=_never,
    ),
)
