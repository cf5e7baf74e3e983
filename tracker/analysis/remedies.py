"""The remedy table: arms and tuned readers by worst-slot accuracy, and which of them cure."""

from collections.abc import Iterator, Sequence

from tracker.analysis import claims
from tracker.analysis.claims import CHANGE, Claim, Series
from tracker.analysis.positions import PLACED
from tracker.analysis.results import Record, Results
from tracker.analysis.verdicts import why_no_verdict, within_margin
from tracker.protocol.cells import BASELINE

CONTROL = "fixed-order"


def candidates(runs: Sequence[Results], gaps: Sequence[Record], interval: str) -> list[Record]:
    """For each experiment that has the control, or a reader that is measured against one."""
    ranked = {
        results.experiment.id
        for results in runs
        for arm, k in results.groups
        if arm == CONTROL or _is_remedy(results, arm) or _control(results, k, runs)
    }
    rows: list[Record] = []
    for results in (each for each in runs if each.experiment.id in ranked):
        rows += _rows(results, runs, filter(results.owns, gaps), interval)
    order = {results.experiment.name: place for place, results in enumerate(runs)}
    return sorted(rows, key=lambda r: (order[r["experiment"]], r["k"], -r["accuracy_worst"]))


def _is_remedy(results: Results, arm: str) -> bool:
    named = any(results.uses(arm, name) for name in ("vote", "parallel", "attention-rerank"))
    return named or bool(results.settings.get("adapter"))


def _control(results: Results, k: int, runs: Sequence[Results]) -> Results | None:
    """A tuned reader is held against the frozen one, whose gap it is meant to cure."""
    pool = [results]
    if results.settings.get("adapter"):
        frozen = [
            other
            for other in runs
            if not other.settings.get("adapter")
            and other.settings.get("model") == results.settings.get("model")
            and other.conditions == results.conditions
            and other.experiment.design["template"] == results.experiment.design["template"]
        ]
        pool = [*sorted(frozen, key=lambda o: o.experiment.id != results.experiment.id), results]
    return next((each for each in pool if each.cells(CONTROL, k, *PLACED)), None)


def _rows(
    results: Results, runs: Sequence[Results], gaps: Iterator[Record], interval: str
) -> Iterator[Record]:
    gpus = {facts.get("gpus", 0) for facts in results.environments}
    for row in gaps:
        arm, k = row["intervention"], row["k"]
        cells = results.cells(arm, k, *PLACED)
        if results.run.cells[cells[0]].is_control:
            continue
        control, claim = _control(results, k, runs), None
        role = "control" if arm == CONTROL and control is results else None
        if arm == BASELINE and not results.settings.get("adapter"):
            role = "baseline"
        shared = [c for c in cells if control and c._replace(arm=CONTROL) in control.run.cells]
        if control and shared and not role:
            theirs = Series.of(control, [cell._replace(arm=CONTROL) for cell in shared])
            claim = claims.paired(Series.of(results, shared) - theirs, CHANGE, interval)
        seconds = results.mean_usage(cells)["seconds"]
        # Machines with different numbers of GPUs leave no single factor.
        on_gpus = len(gpus) == 1 and min(gpus) and seconds is not None
        yield (
            row
            | {"seconds": seconds, "gpu_seconds": seconds * min(gpus) if on_gpus else None}
            | {"margin": results.margin, "control_reader": control and control.reader}
            | {"role": role, "over_control": claim}
        )


def judged(row: Record) -> Record:
    """A candidate with its verdict, once all claims are adjusted."""
    row = dict(row)
    gap: Claim = row.pop("gap")
    over: Claim | None = row.pop("over_control")
    verdict = row.pop("role") or _verdict(gap, over, row)
    return (
        row
        | claims.columns(gap.estimate, "gap")
        | {"biased_by_stop": gap.biased, "over_control": over and over.estimate.estimate}
        | {
            "over_control_low": over and claims.finite(over.estimate.ci_low),
            "over_control_high": over and claims.finite(over.estimate.ci_high),
            "over_control_p_adjusted": over and over.p_adjusted,
        }
        | {"cure": verdict == "cure", "verdict": verdict}
    )


def _verdict(gap: Claim, over: Claim | None, row: Record) -> str:
    if row["oracle"]:
        return "uses labels"
    if reason := why_no_verdict(gap.estimate, gap.best_accuracy):
        return reason.value
    if not within_margin(gap.estimate, row["margin"]):
        return "gap remains" if gap.direction else "gap unclear"
    if over is None:
        return "no control"
    if over.verdict == claims.UNTESTED:
        return over.verdict
    return "cure" if over.direction > 0 else "no separable gain"
