"""The comparisons that `--until-decided` waits for, and the cells that each still needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from tracker.protocol.cells import BASELINE, Cell


@dataclass(frozen=True)
class Comparison:
    """Mean accuracy over `plus` less mean accuracy over `minus`."""

    kind: Literal["gap", "accuracy"]
    arm: str
    k: int
    plus: tuple[Cell, ...]
    minus: tuple[Cell, ...]


def comparisons(cells: Collection[Cell]) -> list[Comparison]:
    """Each arm's first-last gap, and its accuracy against the baseline's in the same placements."""
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.arm, cell.k].append(cell)
    found = []
    for (arm, k), group in groups.items():
        first = tuple(cell for cell in group if cell.position == "first")
        last = tuple(cell for cell in group if cell.position == "last")
        if first and last:
            found.append(Comparison("gap", arm, k, first, last))
        if arm != BASELINE:
            baseline = tuple(cell._replace(arm=BASELINE) for cell in group)
            found.append(Comparison("accuracy", arm, k, tuple(group), baseline))
    return found


def cells_needed(cells: Collection[Cell], undecided: Iterable[Comparison]) -> set[Cell]:
    """A cell in no comparison runs as long as its arm and k do; failing that, as long as any."""
    needed = {cell for each in undecided for cell in each.plus + each.minus}
    compared = {cell for each in comparisons(cells) for cell in each.plus + each.minus}
    running = {(cell.arm, cell.k) for cell in needed}
    stopped = {(cell.arm, cell.k) for cell in compared} - running
    onlookers = {cell for cell in cells if cell not in compared}
    return needed | {cell for cell in onlookers if needed and (cell.arm, cell.k) not in stopped}
