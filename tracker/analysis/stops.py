"""Where each comparison of an `--until-decided` run stopped, and its estimate there."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from tracker.analysis.estimates import Estimate
from tracker.analysis.sequential import Outcome, decide, first_stop
from tracker.analysis.stopping import prefixes
from tracker.protocol.cells import Cell
from tracker.protocol.comparisons import Comparison
from tracker.store.experiments import Run
from tracker.store.stopping import evidence

if TYPE_CHECKING:
    from sqlalchemy import Connection


class Stopped(NamedTuple):
    estimate: Estimate
    question_ids: list[int]
    alpha: float
    """Its share of the error."""
    decided: bool


def stops(connection: "Connection", run: Run, scoring_id: int) -> dict[Comparison, Stopped]:
    """The run's own scorer says where to stop. The sequence holds there for any other too."""
    steering_id = run.scorings[0].id
    steering = reported = prefixes(run, evidence(connection, run, steering_id))
    if scoring_id != steering_id:
        reported = prefixes(run, evidence(connection, run, scoring_id))
    found = {}
    for comparison, (_, differences, positions, rule) in steering.items():
        stop = first_stop(differences, positions, rule)
        decided = stop.outcome is not Outcome.OPEN
        ids, differences, positions, _ = reported[comparison]
        end = len(ids)
        if decided and run.experiment.stopping == "until-decided":
            end = bisect_left(positions, stop.units)
        estimate = decide(differences[:end], positions[:end], rule).at_end
        found[comparison] = Stopped(estimate, ids[:end], rule.alpha, decided)
    return found


def last_read(cell: Cell, stopped: Mapping[Comparison, Stopped]) -> list[int]:
    """The questions of the comparisons that kept this cell running."""
    cells = {comparison: comparison.plus + comparison.minus for comparison in stopped}
    own = [each for each in stopped if cell in cells[each]]
    beside = [each for each in stopped if any(c[:2] == cell[:2] for c in cells[each])]
    return list(set().union(*(stopped[each].question_ids for each in own or beside or stopped)))
