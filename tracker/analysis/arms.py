"""Rows that set an arm, or a control, against the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tracker.analysis import claims
from tracker.analysis.claims import CHANGE, Claim, Series, gap_series
from tracker.analysis.estimates import Estimate, independent_difference
from tracker.analysis.ratios import independent_ratio, paired_ratio
from tracker.analysis.results import ABSENT, Record, Results, mean
from tracker.protocol.cells import BASELINE


def _beside_baseline(results: Results, arm: str, k: int, *positions: str) -> tuple[Series, Series]:
    cells = results.cells(arm, k, *positions)
    baseline = [cell._replace(arm=BASELINE) for cell in cells]
    return Series.of(results, cells), Series.of(results, baseline)


def _change(own: Series, baseline: Series, claim: Claim) -> Record:
    values = mean(baseline.values[claim.known]), mean(own.values[claim.known])
    return {"baseline": values[0], "value": values[1], "change": claim}


def changes(results: Results, interval: str) -> Iterator[Record]:
    for (arm, k), placements in results.groups.items():
        if arm == BASELINE:
            continue
        measures = {"accuracy": _beside_baseline(results, arm, k)}
        if "native" in placements and len(placements) > 1:
            measures["native"] = _beside_baseline(results, arm, k, "native")
        if (gap := gap_series(results, arm, k)) and (other := gap_series(results, BASELINE, k)):
            measures["gap"] = gap, other
        for measure, (own, baseline) in measures.items():
            if measure == "accuracy":
                claim = claims.planned(own - baseline, CHANGE, interval, "accuracy", arm, k)
            else:
                claim = claims.paired(own - baseline, CHANGE, interval)
            if claim:
                yield results.label(arm, k) | {"measure": measure} | _change(own, baseline, claim)


def oracles(results: Results, interval: str) -> Iterator[Record]:
    for (arm, k), placements in results.groups.items():
        if "native" in placements and results.uses(arm, "oracle"):
            own, baseline = _beside_baseline(results, arm, k, "native")
            in_top_k = results.gold_slots[results.cells(BASELINE, k, "native")[0]] != ABSENT
            if claim := claims.paired((own - baseline).within(in_top_k), CHANGE, interval):
                yield results.label(arm, k) | _change(own, baseline, claim)


def amplifications(results: Results, named: Sequence[Results], interval: str) -> Iterator[Record]:
    """`named` is the experiment given as this one's control, if there is one."""
    controls = [(results, c.arm) for c, row in results.run.cells.items() if row.is_control]
    controls += [(other, BASELINE) for other in named if other.reader == results.reader]
    for other, arm in dict.fromkeys(controls):
        for k in (k for name, k in results.groups if name == BASELINE):
            gap, control = gap_series(results, BASELINE, k), gap_series(other, arm, k)
            if not (gap and control and gap.known.any() and control.known.any()):
                continue
            oracle = other.label(arm, k)["oracle"]
            label = arm + " [oracle]" * oracle if other is results else other.experiment.name
            figures = _paired(gap, control, interval) or _independent(gap, control)
            tokens = (
                side.mean_usage(side.cells(name, k, "first", "last"))["prompt_tokens"]
                for side, name in ((results, BASELINE), (other, arm))
            )
            yield (
                results.who
                | {"k": k, "control": arm if other is results else other.dataset.name}
                | {"control_experiment": other.experiment.name, "oracle": oracle}
                | {"control_label": label + " (independent sample)" * figures["independent"]}
                | figures
                | dict(zip(("prompt_tokens", "control_prompt_tokens"), tokens, strict=True))
            )


def _paired(gap: Series, control: Series, interval: str) -> Record | None:
    if not (claim := claims.paired(gap - control, CHANGE, interval)):
        return None
    sides = gap.values[claim.known], control.on(gap.results).values[claim.known]
    ratio = paired_ratio(*sides, gap.results.sample.units[claim.known])
    figures = {"independent": False, "gap": mean(sides[0]), "control_gap": mean(sides[1])}
    return figures | _ratio(ratio, claim) | {"control_n": len(sides[1]), "difference": claim}


def _independent(gap: Series, control: Series) -> Record:
    values = [each.values[each.known] for each in (gap, control)]
    units = [each.results.sample.unit_names[each.known] for each in (gap, control)]
    estimate = independent_difference(values[0], values[1], units[0], units[1])
    estimate = replace(estimate, n=len(values[0]))  # the control's is a column of its own
    if selected := gap.selected or control.selected:
        estimate = claims.described(estimate)
    best = max(gap.best_accuracy(), control.best_accuracy())
    claim = Claim(estimate, CHANGE, gap.known, best, biased=selected)
    ratio = independent_ratio(values[0], values[1], units[0], units[1])
    figures = {"independent": True, "gap": mean(values[0]), "control_gap": mean(values[1])}
    return figures | _ratio(ratio, claim) | {"control_n": len(values[1]), "difference": claim}


def _ratio(ratio: Estimate, difference: Claim) -> Record:
    tested = not difference.biased
    bounded = tested and not ratio.unbounded
    return {
        "ratio": claims.finite(ratio.estimate),
        "ratio_low": ratio.ci_low if bounded else None,
        "ratio_high": ratio.ci_high if bounded else None,
        "ratio_unbounded": tested and ratio.unbounded,
    }
