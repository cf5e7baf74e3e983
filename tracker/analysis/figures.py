"""A report's figures. Each is one small panel, so that a page can lay them out at any width."""

import io
import re
import textwrap
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracker.analysis.formats import one_line
from tracker.analysis.results import Record
from tracker.analysis.tables import arm_text, place_text, ratio_text
from tracker.protocol.cells import BASELINE
from tracker.store.results import BUCKETS

Rows = Sequence[Record]
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_BLUE, _ORANGE, _GREEN, _PINK, _GREY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#767676"
_PLACES = {"first": (_BLUE, "o"), "middle": (_GREEN, "s"), "last": (_ORANGE, "^")}
_PLACES |= {"native": (_PINK, "D"), "none": (_GREY, "x")}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a name is no formula
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "tracker",
}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_WIDTH = 4.6


class Chart(NamedTuple):
    name: str
    title: str
    subject: str
    draw: Callable[[Axes, Rows], None]
    rows: Rows

    def image(self, format: str) -> bytes:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables hold the name too
            figure = Figure(figsize=(_WIDTH, 3.4), layout="constrained")
            axes = figure.add_subplot()
            self.draw(axes, self.rows)
            figure.suptitle(f"{self.title}\n{_folded(self.subject, 60)}", fontsize=9.5)
            if axes.get_legend_handles_labels()[0]:
                figure.legend(loc="outside lower center", ncols=4, columnspacing=1, fontsize=8)
            buffer = io.BytesIO()
            figure.savefig(buffer, format=format, dpi=200, metadata=_UNDATED.get(format))
        return buffer.getvalue()


def charts(rows: Mapping[str, Rows]) -> list[Chart]:
    """A kind that occurs once is named after it alone; otherwise it is numbered."""
    distinct: dict[str, Chart] = {}
    for run in rows["runs"]:
        marks = ", oracle retriever" * run["oracle_retriever"]
        marks += ", biased by stopping" * (run["stopping"] == "until-decided")
        for name, title, detail, draw, own in _panels(_of_run(rows, run)):
            subject = f"{run['reader']} in {run['experiment']}{detail}{marks}"
            # A study's experiments repeat their baseline, which is drawn once.
            setting = [run[key] for key in ("dataset", "retriever", "template", "scorer")]
            content = repr((name, setting, [row | {"experiment": ""} for row in own]))
            if own:
                distinct.setdefault(content, Chart(name, title, subject, draw, own))
    found = list(distinct.values())
    totals, seen = Counter(chart.name for chart in found), Counter[str]()
    for place, chart in enumerate(found):
        if totals[chart.name] > 1:
            seen[chart.name] += 1
            slug = re.sub(r"[^a-z0-9]+", "-", chart.subject.lower())[:60].strip("-")
            found[place] = chart._replace(name=f"{chart.name}-{seen[chart.name]}-{slug}")
    return found


def _of_run(rows: Mapping[str, Rows], run: Record) -> dict[str, Rows]:
    who = run["experiment"], run["reader"]
    return {
        name: [row for row in table if (row.get("experiment"), row.get("reader")) == who]
        for name, table in rows.items()
    }


def _panels(
    rows: Mapping[str, Rows],
) -> Iterator[tuple[str, str, str, Callable[[Axes, Rows], None], Rows]]:
    baseline = [row for row in rows["accuracy"] if row["intervention"] == BASELINE]
    if len({row["k"] for row in baseline if row["k"]}) > 1:
        yield "accuracy", "Accuracy by k and gold's slot", "", _by_k, baseline
    k = max((row["k"] for row in baseline), default=0)
    widest = [row for row in baseline if row["k"] == k]
    yield "slots", "Accuracy by gold's slot", f", k = {k}", _by_slot, widest
    yield "amplification", "The gap against its control's", "", _gap_pairs, rows["amplification"]
    moved = [row for row in rows["accuracy"] if row["intervention"] == "image-last"]
    moved = [row for row in moved if row["k"] == moved[-1]["k"] and row["k"]]
    if moved:
        both = [row for row in baseline if row["k"] == moved[0]["k"]] + moved
        yield "image-position", "Image position", f", k = {moved[0]['k']}", _by_slot, both
    copied = [row for row in rows["shuffle"] if row["against"] == "chance"]
    yield "slot-against-rank", "Slot 0 against the top-ranked distractor", "", _copies, copied
    for measure, name, title in (
        (("accuracy", "native"), "fixes", "Change in accuracy from the baseline"),
        (("gap",), "gap-changes", "Change in gap from the baseline"),
    ):
        changes = [row for row in rows["changes"] if row["measure"] in measure]
        if "accuracy" in measure:
            changes += [row | {"measure": "gold in top k"} for row in rows["oracle"]]
        yield name, title, "", _forest, changes
    wrong = [row for row in rows["failures"] if (row["intervention"], row["k"]) == (BASELINE, k)]
    yield "failures", "Where wrong answers came from", f", k = {k}", _buckets, wrong


def _folded(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width, max_lines=6, placeholder=" ...")


def _whiskers(rows: Rows, key: str) -> tuple[list[float], list[list[float]]]:
    """Values in points, and their distances to the interval's ends, which are 0 without one."""
    return [100 * row[key] for row in rows], [
        [0 if row[end] is None else 100 * abs(row[key] - row[end]) for row in rows]
        for end in ("ci_low", "ci_high")
    ]


def _accuracy_axis(axes: Axes) -> None:
    axes.set_ylim(0, min(102, max(10, 1.08 * axes.get_ylim()[1])))
    axes.set_ylabel("accuracy (%)")
    axes.grid(axis="y", alpha=0.25)


def _by_k(axes: Axes, rows: Rows) -> None:
    ks = sorted({row["k"] for row in rows if row["k"]})
    present = [each for each in _PLACES if any(r["position"] == each and r["k"] for r in rows)]
    for number, position in enumerate(present):
        own = [row for row in rows if row["position"] == position and row["k"]]
        xs = [ks.index(row["k"]) + 0.06 * (number - (len(present) - 1) / 2) for row in own]
        colour, marker = _PLACES[position]
        values, reach = _whiskers(own, "accuracy")
        label = place_text(own[0])
        axes.errorbar(xs, values, reach, color=colour, marker=marker, markersize=4, label=label)
    for row in (row for row in rows if not row["k"]):
        axes.axhline(100 * row["accuracy"], color=_GREY, ls=":", label="closed book", clip_on=False)
    axes.set_xticks(range(len(ks)), list(map(str, ks)))
    axes.set_xlabel("passages in the prompt (k)")
    _accuracy_axis(axes)


def _by_slot(axes: Axes, rows: Rows) -> None:
    arms = list(dict.fromkeys(map(arm_text, rows)))
    places = list(dict.fromkeys(map(place_text, rows)))
    for number, (arm, colour, marker) in enumerate(zip(arms, (_BLUE, _ORANGE), "o^", strict=False)):
        for placed in (True, False):
            own = [r for r in rows if arm_text(r) == arm and (r["slot"] is not None) == placed]
            xs = [places.index(place_text(r)) + 0.08 * (number - (len(arms) - 1) / 2) for r in own]
            values, reach = _whiskers(own, "accuracy")
            label = arm if placed and len(arms) > 1 else None
            style = marker + "-" * placed
            axes.errorbar(xs, values, reach, fmt=style, color=colour, markersize=4, label=label)
    step = 1 + len(places) // 25
    crowded = {"rotation": 90} if len(places) > 7 else {}
    axes.set_xticks(range(0, len(places), step), places[::step], minor=False, **crowded)
    axes.set_xlim(-0.5, len(places) - 0.5)
    axes.set_xlabel("place of the gold passage")
    _accuracy_axis(axes)


def _listed(axes: Axes, labels: Sequence[str], inches: float, legend: bool = True) -> None:
    """One line for each label, from the top, in a figure tall enough for them."""
    folded = [_folded(label, 26) for label in labels]
    inches = max(inches, 0.15 * max(label.count("\n") + 1 for label in folded) + 0.08)
    axes.set_yticks(range(len(labels)), folded, fontsize=8)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    if isinstance(figure := axes.figure, Figure):
        figure.set_figheight(min(100, 1.3 + 0.3 * legend + inches * max(2, len(labels))))


def _at_k(row: Record, rows: Rows) -> str:
    return f", k={row['k']}" if len({each["k"] for each in rows}) > 1 else ""


def _gap_pairs(axes: Axes, rows: Rows) -> None:
    for shift, key, colour, label in (
        (-0.18, "gap", _BLUE, "baseline"),
        (0.18, "control_gap", _ORANGE, "control"),
    ):
        places = [place + shift for place in range(len(rows))]
        axes.barh(places, [100 * row[key] for row in rows], 0.34, color=colour, label=label)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel("gap (points)")
    _listed(axes, [f"{row['control_label']}, k={row['k']}" for row in rows], 0.45)
    ratios = axes.secondary_yaxis("right")
    labels = ["ratio " + ratio_text(row).replace(" ", "\n", 1) for row in rows]
    ratios.set_yticks(range(len(rows)), labels, fontsize=8)
    ratios.tick_params(length=0)
    ratios.spines["right"].set_visible(False)


def _copies(axes: Axes, rows: Rows) -> None:
    cells: dict[str, list[Record]] = defaultdict(list)
    several = len({row["position"] for row in rows}) > 1
    for row in rows:
        cells[arm_text(row) + _at_k(row, rows) + f", gold {place_text(row)}" * several].append(row)
    for shift, end, colour, label in (-0.18, 0, _BLUE, "slot 0"), (0.18, -1, _ORANGE, "top-ranked"):
        own = [sources[end] for sources in cells.values()]
        places = [place + shift for place in range(len(own))]
        shares, reach = [100 * row["share"] for row in own], _whiskers(own, "excess")[1]
        axes.barh(places, shares, 0.34, xerr=reach, color=colour, label=label, ecolor="#333")
    chances = [100 * sources[0]["reference"] for sources in cells.values()]
    axes.plot(chances, range(len(cells)), "k|", markersize=22, label="chance")
    axes.set_xlabel("% of copied answers")
    _listed(axes, list(cells), 0.5)


def _forest(axes: Axes, rows: Rows) -> None:
    values, reach = _whiskers(rows, "change")
    axes.errorbar(values, range(len(rows)), xerr=reach, fmt="o", color=_BLUE, markersize=4)
    axes.axvline(0, color=_GREY, linewidth=0.8)
    axes.set_xlabel("arm minus baseline (points)")
    subsets = {"native": ", native", "gold in top k": ", gold in top k"}
    labels = [arm_text(row) + _at_k(row, rows) + subsets.get(row["measure"], "") for row in rows]
    _listed(axes, labels, 0.26, legend=False)


def _buckets(axes: Axes, rows: Rows) -> None:
    left = [0.0] * len(rows)
    for name, colour in zip(BUCKETS, (_ORANGE, _BLUE, _GREY, _PINK), strict=True):
        widths = [100 * row[name] for row in rows]
        label = "gold passage" if name == "gold" else name
        axes.barh(range(len(rows)), widths, 0.65, left, color=colour, label=label)
        left = [start + width for start, width in zip(left, widths, strict=True)]
    axes.set_xlim(0, 100)
    axes.set_xlabel("% of wrong answers")
    _listed(axes, [f"{place_text(row)} ({row['wrong']:,})" for row in rows], 0.4)
