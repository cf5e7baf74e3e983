"""Questions that are right with gold at one end of the prompt and wrong at the other."""

from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tracker.analysis.results import Results
from tracker.images import Image
from tracker.model import Passage
from tracker.protocol.cells import BASELINE, Cell
from tracker.store import datasets
from tracker.store import results as stored
from tracker.store.schema import Row

if TYPE_CHECKING:
    from sqlalchemy import Connection

MOST_SHOWN = 12


class Side(NamedTuple):
    position: str
    answer: str
    correct: bool
    passages: list[tuple[Passage, bool]]
    """In prompt order, each with whether it is gold."""


class Flip(NamedTuple):
    experiment: str
    reader: str
    k: int
    question: Row
    image: Image | None
    sides: list[Side]


class Flips(NamedTuple):
    shown: list[Flip]
    first_only: int
    last_only: int


def read(connection: "Connection", runs: Sequence[Results]) -> Flips:
    """From each baseline's largest k and lowest seed, in running order, both directions in turn."""
    queues, counts = [], [0, 0]
    for results in runs:
        lasts = [c for c in results.run.cells if (c.arm, c.position) == (BASELINE, "last")]
        last = max(lasts, key=lambda cell: (cell.k, -cell.seed), default=None)
        if last is None or (first := last._replace(placement="0")) not in results.run.cells:
            continue
        differences = results.correct([first]) - results.correct([last])
        for direction, sign in enumerate((1, -1)):
            places = np.flatnonzero(differences == sign)
            counts[direction] += len(places)
            earliest = places[np.argsort(results.sample.turns[places])][:MOST_SHOWN]
            queues.append([(results, int(place), (first, last)) for place in earliest])
    taken: dict[int, tuple[Results, int, Sequence[Cell]]] = {}  # each question once
    for results, place, cells in filter(None, chain.from_iterable(zip_longest(*queues))):
        taken.setdefault(int(results.sample.ids[place]), (results, place, cells))
    return Flips([_flip(connection, *each) for each in islice(taken.values(), MOST_SHOWN)], *counts)


def _flip(connection: "Connection", results: Results, place: int, cells: Sequence[Cell]) -> Flip:
    question_id, dataset_id = int(results.sample.ids[place]), results.dataset.id
    (question,) = datasets.question_rows(connection, dataset_id, [question_id])
    sides = []
    for cell in cells:
        made = stored.prediction(connection, results.run.cells[cell], question_id)
        corpus = datasets.passages_named(connection, dataset_id, (p[0] for p in made.passages))
        passages = [(corpus[name], bool(gold)) for name, gold, _ in made.passages]
        sides.append(Side(cell.position, made.text, bool(results.correct([cell])[place]), passages))
    image = question.image and Image.from_bytes(datasets.image_bytes(connection, question.image))
    return Flip(results.experiment.name, results.reader, cells[0].k, question, image, sides)
