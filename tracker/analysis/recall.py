"""Rows on how often retrieval delivers gold, and on what the reader then makes of it."""

from collections.abc import Iterator

import numpy as np

from tracker.analysis.results import ABSENT, Mask, Record, Results, mean
from tracker.analysis.sign_flip import Floats
from tracker.protocol.cells import BASELINE


def recalls(results: Results) -> Iterator[Record]:
    """A native cell measures both. Without one, the nearest slot that was run stands in."""
    for arm, k in results.groups:
        if native := results.cells(arm, k, "native"):
            reached = results.correct(native)
            asked = results.grades[native[0]] != ABSENT
            found = asked & (results.gold_slots[native[0]] != ABSENT)
            measured_at = "native order"
        elif arm == BASELINE and k:
            ranks = results.sample.gold_ranks
            asked, found = _asked(results, k), (ranks > 0) & (ranks <= k)
            reached, measured_at = _at_nearest_slot(results, k), "nearest slot run"
        else:
            continue
        if not asked.any():
            continue
        first = results.cells(arm, k, "first")
        scored = found & ~np.isnan(reached)
        yield results.label(arm, k) | {
            "n": int(asked.sum()),
            "recall": float(found[asked].mean()),
            "n_found": int(scored.sum()),
            "accuracy_at_rank": mean(reached[scored]),
            "measured_at": measured_at if scored.any() else None,
            "accuracy_first": mean(results.correct(first)[scored]) if first else None,
        }


def _asked(results: Results, k: int) -> Mask:
    grades = [results.grades[cell] != ABSENT for cell in results.cells(BASELINE, k)]
    asked: Mask = np.logical_or.reduce(grades) & (results.sample.gold_ranks >= 0)
    return asked


def _at_nearest_slot(results: Results, k: int) -> Floats:
    """Where two slots are equally near, their mean, so that neither end is favoured."""
    placed = {c[0].slot: c for c in results.groups[BASELINE, k].values() if c[0].slot is not None}
    ranks = results.sample.gold_ranks
    reached = np.full(len(ranks), np.nan)
    by_slot = {slot: results.correct(cells) for slot, cells in placed.items()}
    for rank in range(1, k + 1) if placed else ():
        distances = {slot: abs(slot - (rank - 1)) for slot in by_slot}
        nearest = [slot for slot, far in distances.items() if far == min(distances.values())]
        here = ranks == rank
        reached[here] = np.mean([by_slot[slot][here] for slot in nearest], axis=0)
    return reached


def by_rank(results: Results) -> Iterator[Record]:
    for arm, k in results.groups:
        if native := results.cells(arm, k, "native"):
            correct, slots = results.correct(native), results.gold_slots[native[0]]
            known = ~np.isnan(correct)
            for slot in sorted(np.unique(slots[known]).tolist(), key=lambda s: s % (k + 1)):
                values = correct[known & (slots == slot)]
                rank = "not in top k" if slot == ABSENT else str(slot + 1)
                figures = {"rank": rank, "n": len(values), "accuracy": mean(values)}
                yield results.label(arm, k) | figures
