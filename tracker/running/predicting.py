"""From a few whole questions to their scored predictions in every cell of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tracker.errors import Excluded, Unavailable
from tracker.kinds import Scorer
from tracker.model import Answer, Passage
from tracker.prompt import Prompt
from tracker.protocol.cells import Cell
from tracker.protocol.templates import Template
from tracker.registry import Built
from tracker.running import prompts
from tracker.running.arms import Arm
from tracker.running.calls import Calls
from tracker.running.scoring import judge
from tracker.store.answers import Call, Outcome, PredictionRow, ScoreRow
from tracker.store.database import DatabaseError
from tracker.store.dialects import to_json
from tracker.store.experiments import Run
from tracker.store.schema import Row
from tracker.text import storable


@dataclass
class _Work:
    row: Row
    source: prompts.Material
    prompts: dict[Cell, Prompt]
    direct: list[Cell]
    """The cells whose prompts go straight to the reader, with no answer stage between."""


@dataclass
class _StageReader:
    """What an answer stage calls. It notes the cost, and the prompt behind each answer."""

    calls: Calls
    seconds: float = 0.0
    asked: dict[str | None, Prompt] = field(default_factory=dict)

    def read(self, prompts: Sequence[Prompt]) -> list[Answer]:
        abilities = self.calls.reader.plugin.abilities
        for reading in {prompt.reading for prompt in prompts} - {"plain", *abilities}:
            raise ValueError(f"reader {self.calls.reader.spec} lacks the ability {reading}")
        (result,) = self.calls.read([prompts])
        if isinstance(result, Exception):
            raise result
        for prompt, call in zip(prompts, result, strict=True):
            self.seconds += call.seconds
            self.asked[call.answer.call] = prompt
        return [call.answer for call in result]


class Predictor:
    def __init__(
        self, run: Run, calls: Calls, arms: Mapping[str, Arm], scorers: Mapping[int, Built[Scorer]]
    ) -> None:
        self.run, self.calls, self.arms, self.scorers = run, calls, arms, scorers
        self.design = run.experiment.design
        self.template = Template(**self.design["template"])
        self.places = {cell: (row.id, row.first_prediction) for cell, row in run.cells.items()}

    def predict(
        self, questions: Sequence[tuple[Row, Sequence[Cell]]], corpus: Mapping[str, Passage]
    ) -> dict[int, Outcome | Exception]:
        """By question id. A question has all of the cells asked for, or none."""
        results: dict[int, Outcome | Exception] = {}
        ready = []
        for row, cells in questions:
            try:
                ready.append(self._prepare(row, cells, corpus))
            except Exception as error:
                results[row.id] = _stopped(row, error)
        replies = self.calls.read([[work.prompts[c] for c in work.direct] for work in ready])
        for work, reply in zip(ready, replies, strict=True):
            try:
                if isinstance(reply, Exception):
                    raise reply
                results[work.row.id] = self._finish(
                    work, dict(zip(work.direct, reply, strict=True))
                )
            except Exception as error:
                results[work.row.id] = _stopped(work.row, error)
        return results

    def _prepare(self, row: Row, cells: Sequence[Cell], corpus: Mapping[str, Passage]) -> _Work:
        ranked = None if row.ranked is None else row.ranked[: self.design["depth"]]
        source = prompts.material(self.calls.database, row, ranked, corpus)
        # Stopped cells too: whether a question is excluded must not depend on when it is read.
        every = list(self.places)
        built = prompts.build(source, every, self.arms, self.template, self.design["distractors"])
        direct = [cell for cell in cells if not self.arms[cell.arm].stages["answer"]]
        return _Work(row, source, {cell: built[cell] for cell in cells}, direct)

    def _finish(self, work: _Work, calls: dict[Cell, Call]) -> Outcome:
        shown = {c: p for c, p in work.prompts.items() if self.arms[c.arm].stages["compose"]}
        staged = [cell for cell in work.prompts if cell not in calls]
        for name, k in dict.fromkeys((cell.arm, cell.k) for cell in staged):
            cells = [cell for cell in staged if (cell.arm, cell.k) == (name, k)]
            reader = _StageReader(self.calls)
            answers = self.arms[name].answer([work.prompts[cell] for cell in cells], reader)
            for cell, answer in zip(cells, answers, strict=True):
                calls[cell] = Call(answer, reader.seconds / len(cells))
                shown[cell] = reader.asked.get(answer.call, work.prompts[cell])
        return self._outcome(work, calls, shown)

    def _outcome(self, work: _Work, calls: dict[Cell, Call], shown: dict[Cell, Prompt]) -> Outcome:
        question_id, turn, labels = work.row.id, work.row.turn, work.source.labels
        gold_ids = labels.gold_passage_ids
        ranks = {passage.id: rank for rank, passage in enumerate(work.source.candidates, 1)}
        retrieved = int(work.source.gold.id in ranks)
        predictions, scores = [], []
        for cell, (answer, seconds) in calls.items():
            cell_id, first_prediction = self.places[cell]
            passages, text = work.prompts[cell].passages, storable(answer.text)
            items = [(each.id, int(each.id in gold_ids), ranks.get(each.id)) for each in passages]
            gold_slot = next((slot for slot, item in enumerate(items) if item[1]), None)
            record = prompts.to_record(shown[cell], passages) if cell in shown else None
            predictions.append(
                PredictionRow(
                    first_prediction + turn,
                    cell_id,
                    question_id,
                    retrieved,
                    gold_slot,
                    answer.prompt_tokens,
                    answer.completion_tokens,
                    answer.finish_reason,
                    seconds,
                    text,
                    to_json(items),
                    to_json(record),
                )
            )
            for scoring_id, scorer in self.scorers.items():
                verdict = judge(scorer, text, work.source.question.text, labels, passages)
                scores.append(ScoreRow(scoring_id, cell_id, question_id, *verdict))
        return Outcome(question_id, "done", None, predictions, scores)


def _stopped(row: Row, error: Exception) -> Outcome | Exception:
    if isinstance(error, Unavailable | DatabaseError):
        raise error
    return (
        Outcome(row.id, "excluded", storable(str(error))) if isinstance(error, Excluded) else error
    )
