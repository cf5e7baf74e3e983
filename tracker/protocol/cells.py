"""Cells: the settings that every question of an experiment is run in."""

from collections.abc import Sequence
from typing import NamedTuple

from tracker.errors import TrackerError

BASELINE = "none"
DEFAULT_SLOTS = ("first", "middle", "last")
UNPLACED = ("native", "none")
MAX_K = 1000


class Cell(NamedTuple):
    arm: str
    k: int
    seed: int
    placement: str
    """Gold's slot as a number, or `native` or `none`."""

    @property
    def slot(self) -> int | None:
        return None if self.placement in UNPLACED else int(self.placement)

    @property
    def position(self) -> str:
        if (slot := self.slot) is None:
            return self.placement
        named = {(self.k - 1) // 2: "middle", self.k - 1: "last"} | {0: "first"}
        return named.get(slot, "other")


def placements(k: int, slots: Sequence[str]) -> list[str]:
    """The distinct placements that these slot names mean among k passages."""
    if k == 0:
        return ["none"]
    named = {"first": [0], "middle": [(k - 1) // 2], "last": [k - 1], "all": list(range(k))}
    numbers: set[int] = set()
    for slot in slots:
        if slot.isdecimal():
            numbers.update({int(slot)} & set(range(k)))
        elif slot not in UNPLACED:
            numbers.update(named[slot])
    return [str(number) for number in sorted(numbers)] + [u for u in UNPLACED if u in slots]


def check_grid(ks: Sequence[int], slots: Sequence[str]) -> None:
    if not ks or not all(0 <= k <= MAX_K for k in ks):
        raise TrackerError(f"k must be between 0 and {MAX_K}")
    for slot in slots:
        if slot.isdecimal() and int(slot) >= max(ks):
            raise TrackerError(f"there is no slot {slot} at k = {max(ks)}: slots count from 0")
        if not slot.isdecimal() and slot not in (*DEFAULT_SLOTS, "all", *UNPLACED):
            raise TrackerError(
                f"unknown slot {slot!r}: use first, middle, last, all, native, none or a number"
            )
    for k in ks:
        if not placements(k, slots):
            raise TrackerError(f"none of the slots {', '.join(slots)} exists at k = {k}")
