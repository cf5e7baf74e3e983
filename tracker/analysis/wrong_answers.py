"""Rows on wrong answers: their buckets, and which distractor they were copied from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tracker.analysis import claims
from tracker.analysis.claims import CHANGE, Claim
from tracker.analysis.estimates import above_chance, paired_difference
from tracker.analysis.results import ABSENT, Record, Results, mean
from tracker.analysis.sign_flip import Floats
from tracker.protocol.cells import BASELINE, Cell
from tracker.store import results as stored
from tracker.store.results import BUCKETS, GRADES

if TYPE_CHECKING:
    from sqlalchemy import Connection


def failures(results: Results) -> Iterator[Record]:
    """Each bucket's share of a cell's wrong answers, over all its seeds."""
    for (arm, k), placements in results.groups.items():
        for cells in placements.values():
            grades = np.concatenate([results.grades[cell] for cell in cells])
            counts = np.bincount(grades[grades != ABSENT], minlength=len(GRADES)).tolist()
            if k and (wrong := sum(counts[: GRADES.index("right")])):
                yield (
                    results.label(arm, k)
                    | {"slot": cells[0].slot, "position": cells[0].position, "wrong": wrong}
                    | {name: counts[GRADES.index(name)] / wrong for name in BUCKETS}
                )


def copies(connection: "Connection", results: Results) -> Iterator[Record]:
    """For shuffled cells with a distractor in slot 0, and for the baseline beside them."""
    shuffled = [
        cell
        for cell in results.run.cells
        if results.uses(cell.arm, "shuffle") and cell.slot and cell.k > 2
    ]
    wanted = {*shuffled, *(cell._replace(arm=BASELINE) for cell in shuffled)}
    for (arm, k), placements in results.groups.items():
        for cells in (cells for cells in placements.values() if cells[0] in wanted):
            label = results.label(arm, k) | {"slot": cells[0].slot, "position": cells[0].position}
            for row in _contrasts(results, *_sources(connection, results, cells)):
                yield label | row


def _sources(connection: "Connection", results: Results, cells: Sequence[Cell]) -> Floats:
    """By question: whether its answer is in slot 0, whether in the top-ranked, and the chance."""
    seen = defaultdict(list)
    for cell in cells:
        rows = stored.copied_answers(connection, results.scoring.id, results.run.cells[cell])
        places = np.searchsorted(results.sample.ids, [row.question_id for row in rows])
        for place, (_, slots, passages) in zip(places, rows, strict=True):
            ranks = {slot: rank for slot, (_, gold, rank) in enumerate(passages) if not gold}
            if 0 in ranks and results.grades[cell][place] != ABSENT:
                top = min(ranks, key=ranks.__getitem__)
                seen[place].append((0 in slots, top in slots, len(slots) / len(ranks)))
    sources = np.full((3, len(results.sample.ids)), np.nan)
    for place, by_seed in seen.items():
        sources[:, place] = [sum(each) / len(by_seed) for each in zip(*by_seed, strict=True)]
    return sources


def _contrasts(results: Results, first: Floats, top: Floats, chance: Floats) -> Iterator[Record]:
    if not (known := ~np.isnan(chance)).any():
        return
    first, top, chance, units = first[known], top[known], chance[known], results.sample.units[known]
    contrasts = [
        ("slot 0", "chance", first, chance, above_chance(first, chance, units)),
        ("top-ranked", "chance", top, chance, above_chance(top, chance, units)),
        ("slot 0", "top-ranked", first, top, paired_difference(first - top, units)),
    ]
    # In rank order the two are one passage.
    for source, against, hits, other, estimate in contrasts[: 1 if (first == top).all() else 3]:
        if results.selected:
            estimate = claims.described(estimate)
        yield {
            "source": source + " = top-ranked" * bool((first == top).all()),
            "against": against,
            "share": mean(hits),
            "reference": mean(other),
            "excess": Claim(estimate, CHANGE, known, biased=results.selected),
        }
