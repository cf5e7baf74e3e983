"""Rows on what was run, with what, and on the questions that are missing from the figures."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from tracker.analysis.results import UNSCORED, Record, Results

_REASONS_LISTED = 5


def setup(results: Results) -> Record:
    experiment, unread = results.experiment, results.unread
    stopped = experiment.stopping == "until-decided"
    spared = stopped and all(stop.decided for stop in results.stops.values())
    return results.who | {
        "dataset": results.dataset.name,
        "retriever": experiment.retriever,
        "oracle_retriever": bool(results.ranking.uses_labels),
        "template": experiment.template,
        "scorer": results.scoring.scorer,
        "stopping": experiment.stopping,
        "questions": experiment.size,
        "units": len(np.unique(results.sample.units)),
        **{state: results.count(state) for state in ("done", "excluded", "failed")},
        "unfinished": 0 if spared else unread,
        "not_needed": unread if spared else 0,
        "unscored_predictions": sum(int((g == UNSCORED).sum()) for g in results.grades.values()),
    }


def exclusions(results: Results) -> Iterator[Record]:
    """A reason often holds a token count, so there may be as many reasons as questions."""
    for state in ("excluded", "failed"):
        reasons = [(row.reason, row.questions) for row in results.outcomes if row.state == state]
        if len(rest := reasons[_REASONS_LISTED:]) > 1:
            reasons[_REASONS_LISTED:] = [(f"{len(rest)} other reasons", sum(n for _, n in rest))]
        for reason, count in reasons:
            yield results.who | {"state": state, "questions": count, "reason": reason}


def provenance(results: Results) -> Iterator[Record]:
    design = results.experiment.design
    sections: list[tuple[str, dict[str, Any]]] = [
        ("dataset", {"format": results.dataset.format, "digest": results.dataset.digest}),
        ("retriever", results.ranking.settings or {}),
        ("template", design["template"]),
        ("design", {k: v for k, v in design.items() if k not in ("template", "arms")}),
        ("design", {"seeds": sorted({cell.seed for cell in results.run.cells})}),
        ("arm", {arm: links for arm, links in design["arms"].items() if links}),
        ("scorer", {results.scoring.scorer: results.scoring.key}),
        ("reader", results.settings),
        *((f"machine {n}", facts) for n, facts in enumerate(results.environments, 1)),
    ]
    for section, facts in sections:
        for key, value in facts.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield results.who | {"section": section, "setting": key, "value": text}
