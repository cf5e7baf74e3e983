"""A report's results and caveats, in sentences that can be quoted."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tracker.analysis.claims import CHANGE, GAP
from tracker.analysis.results import Record
from tracker.analysis.tables import arm_text, bound, p_text, place_text, points, ratio_text
from tracker.analysis.verdicts import NoVerdict
from tracker.protocol.cells import BASELINE

Rows = Mapping[str, Sequence[Record]]
_SENTENCES_IN_SUMMARY = 4
_SEPARABLE = (CHANGE.positive, CHANGE.negative)
_DIFFERENCES = {CHANGE.neither: "no separable difference"}
_DIFFERENCES |= {word: f"the former is {word}" for word in _SEPARABLE}
_MEASURES = {"accuracy": "mean accuracy", "native": "accuracy in native order", "gap": "the gap"}


def summary(rows: Rows) -> list[str]:
    """The sentence on each run, or a count of them where they are too many to read."""
    if not any(rows.get(name) for name in ("accuracy", "comparisons")):
        return ["No answer has been scored yet, so there is nothing to conclude."]
    if "accuracy" not in rows:
        return list(_comparisons(rows))
    if len(sentences := headlines(rows)) <= _SENTENCES_IN_SUMMARY:
        return sentences
    gaps = [own[-1] for run in rows["runs"] if (own := _baseline(rows["gaps"], run))]
    if not gaps:
        return sentences
    counts = Counter(row["verdict"] for row in gaps).most_common()
    listed = ", ".join(f'"{verdict}" in {count}' for verdict, count in counts)
    lowest, highest = min(row["gap"] for row in gaps), max(row["gap"] for row in gaps)
    return [
        f"Over {len(gaps)} runs, each at its largest k, the baseline's gap ranges from "
        f"{points(lowest, '+')} to {points(highest, '+')} points; the verdict is {listed}."
    ]


def headlines(rows: Rows) -> list[str]:
    """One sentence a run, on its largest k. That is fixed in advance; the largest gap is not."""
    sentences = []
    for run in rows["runs"] if "accuracy" in rows else ():
        where = f"On {run['dataset']}" + " with an oracle retriever" * run["oracle_retriever"]
        if len({each["experiment"] for each in rows["runs"]}) > 1:
            where += f" ({run['experiment']})"
        if gaps := _baseline(rows["gaps"], run):
            body = _gap(gaps[-1]) + _at_smaller_k(gaps)
        elif cells := _baseline(rows["accuracy"], run):
            body = _accuracy([cell for cell in cells if cell["k"] == cells[-1]["k"]])
        else:
            continue
        interim = f"; this is interim, with {run['unfinished']:,} questions unread"
        sentences.append(f"{where} {body}{interim if run['unfinished'] else ''}.")
    return sentences


def _baseline(rows: Sequence[Record], run: Record) -> list[Record]:
    wanted = run["experiment"], run["reader"], BASELINE
    return [r for r in rows if (r["experiment"], r["reader"], r["intervention"]) == wanted]


def _gap(row: Record) -> str:
    start = (
        f"at k = {row['k']}, {row['reader']} answered {points(row['accuracy_first'])}% of "
        f"{row['n']:,} questions correctly with the gold passage first and "
        f"{points(row['accuracy_last'])}% with it last"
    )
    if row["verdict"] == NoVerdict.FEW_UNITS:
        return f"{start}: too few independent units ({row['n_units']}) for a verdict"
    if row["verdict"] == NoVerdict.LOW_ACCURACY:
        return f"{start}: {row['verdict']}, so there is no verdict"
    verdict = {"within margin": "no separable gap, and any gap is within the margin"}
    return f"{start}: {verdict.get(row['verdict'], row['verdict'])} ({_evidence(row, 'gap')})"


def _at_smaller_k(gaps: Sequence[Record]) -> str:
    others = [
        f"at k = {row['k']} {row['verdict']}"
        for row in gaps
        if row["verdict"] in (GAP.positive, GAP.negative) and row["verdict"] != gaps[-1]["verdict"]
    ]
    return f", but {' and '.join(others)}" if others else ""


def _accuracy(cells: Sequence[Record]) -> str:
    places = {"closed book": "closed book", "native": "in the retriever's own order"}
    parts = (
        f"{points(cell['accuracy'])}% of {cell['n']:,} questions correctly "
        + places.get(place_text(cell), f"with gold {place_text(cell).replace('slot', 'in slot')}")
        for cell in cells
    )
    start = f"at k = {cells[0]['k']}, {cells[0]['reader']} answered {' and '.join(parts)}"
    return f"{start}; there is no first and last slot to take a gap from"


def _evidence(row: Record, key: str) -> str:
    text = f"{points(row[key], '+')} points" + ", biased by the early stop" * row["biased_by_stop"]
    if row["ci_low"] is None:
        return str(text)
    kind = {"betting": "anytime-valid", "bootstrap": "95% bootstrap"}.get(row["method"], "95%")
    p = p_text(row["p_adjusted"])
    return (
        f"{text}, {kind} CI {bound(row['ci_low'])} to {bound(row['ci_high'])}, "
        f"adjusted p {p.replace('<', '< ') if '<' in p else '= ' + p}"
    )


def _subject(row: Record, rows: Rows) -> str:
    who = f"For {row['reader']} in {row['experiment']} at" if len(rows["runs"]) > 1 else "At"
    return f"{who} k = {row['k']}"


def further(rows: Rows) -> Iterator[str]:
    """What else the report can claim."""
    controls = rows.get("amplification", ())
    for row in {(r["experiment"], r["reader"], r["control_label"]): r for r in controls}.values():
        verdict = _DIFFERENCES.get(row["verdict"], row["verdict"])
        yield (
            f"{_subject(row, rows)}, the gap is {points(row['gap'], '+')} points, against "
            f"{points(row['control_gap'], '+')} for the control {row['control_label']}: {verdict} "
            f"({_evidence(row, 'difference')}). Their ratio is {ratio_text(row)}."
        )
    changes = rows.get("changes", ())
    for row in (separable := [row for row in changes if row["verdict"] in _SEPARABLE]):
        yield (
            f"{_subject(row, rows)}, {arm_text(row)} moves {_MEASURES[row['measure']]} from "
            f"{points(row['baseline'])} to {points(row['value'])} ({_evidence(row, 'change')})"
            f"{_beside_gap(row, rows) if row['measure'] == 'gap' else ''}."
        )
    if unclear := len(changes) - len(separable):
        yield f"Of {len(changes)} comparisons with the baseline, {unclear} are not shown to differ."
    for row in rows.get("shuffle", ()):
        if row["verdict"] in _SEPARABLE and row["against"] == "top-ranked":
            more, less = ("slot 0", "the top-ranked distractor")[:: 1 if row["excess"] > 0 else -1]
            yield (
                f"{_subject(row, rows)}, under {arm_text(row)} wrong answers are copied more often "
                f"from {more} than from {less} ({_evidence(row, 'excess')})."
            )
    for row in (cures := [row for row in rows.get("remedies", ()) if row["cure"]]):
        yield (
            f"{_subject(row, rows)}, {arm_text(row)} is a cure: its gap is within the margin, and "
            f"its mean accuracy is {points(row['over_control'])} points above fixed-order's."
        )
    if not cures and any(row["over_control"] is not None for row in rows.get("remedies", ())):
        yield "No arm is shown to be a cure."
    if "accuracy" in rows:
        yield from _comparisons(rows)


def _beside_gap(change: Record, rows: Rows) -> str:
    """An arm can close a gap by ruining the better slot."""
    keys = "experiment", "reader", "intervention", "k"
    return "".join(
        f", with a mean accuracy of {points(row['accuracy_mean'])}% and "
        f"{points(row['accuracy_worst'])}% at its worst slot"
        for row in rows["gaps"]
        if all(row[key] == change[key] for key in keys)
    )


def _comparisons(rows: Rows) -> Iterator[str]:
    """At the largest k of each pair and arm."""
    largest = {(r["a"], r["b"], r["intervention"], r["measure"]): r for r in rows["comparisons"]}
    for row in largest.values():
        arm = "" if row["intervention"] == BASELINE else f" under {arm_text(row)}"
        yield (
            f"At k = {row['k']}{arm}, on {row['n']:,} common questions, "
            f"{_MEASURES[row['measure']]} is {points(row['value_a'])} in {row['a']} and "
            f"{points(row['value_b'])} in {row['b']}: "
            f"{_DIFFERENCES.get(row['verdict'], row['verdict'])} ({_evidence(row, 'difference')})."
        )


def notes(rows: Rows, tests: int, interval: str) -> Iterator[str]:
    """How to read the figures, and what they leave out."""
    every = [row for table in rows.values() for row in table]
    method = "Accuracies are in % and differences in points, with 95% intervals."
    if tests:
        method += f" P-values are adjusted by Holm over {tests} test{'s' * (tests > 1)},"
        method += " and verdicts follow them. Intervals are not adjusted."
    yield method
    if interval == "bootstrap":
        yield (
            "Paired differences have the paper's bootstrap interval, which ignores shared "
            "entities. Verdicts follow the exact tests."
        )
    if any(run["stopping"] != "fixed" for run in rows["runs"]):
        yield (
            "Comparisons run until decided have an anytime-valid interval and p at their share of "
            "the 5% error, and are outside Holm's adjustment."
        )
    if any(row.get("biased_by_stop") for row in every):
        yield "* Biased by the stop, as is every figure of a stopped run. None has a fixed-n test."
    if any(row.get("oracle") or row.get("oracle_retriever") for row in every):
        yield "[oracle] marks what uses the labels, which a deployed system does not have."
    for run in rows["runs"]:
        counts = {
            "excluded": "questions excluded",
            "failed": "questions failed (`retry` queues them again)",
            "unfinished": "questions not read yet",
            "not_needed": "questions not needed for a decision",
            "unscored_predictions": "predictions without a verdict from the scorer",
        }
        missing = [f"{run[key]:,} {text}" for key, text in counts.items() if run[key]]
        if missing:
            yield f"Left out for {run['reader']} in {run['experiment']}: {'; '.join(missing)}."
        if run["oracle_retriever"]:
            yield f"The retriever of {run['experiment']}, {run['retriever']}, is an oracle."
