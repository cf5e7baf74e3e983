"""Scoring predictions, as they are made or afterwards from the store."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracker.errors import PluginError, TrackerError, describe
from tracker.kinds import Scorer
from tracker.model import Labels, Passage
from tracker.protocol.buckets import bucket
from tracker.registry import Built
from tracker.running.bars import bar
from tracker.store import answers, datasets, experiments
from tracker.store.database import Database, serialise
from tracker.store.dialects import to_json

if TYPE_CHECKING:
    from sqlalchemy import Connection

_QUESTIONS_AT_ONCE = 200


def judge(
    scorer: Built[Scorer], text: str, question: str, labels: Labels, passages: Sequence[Passage]
) -> tuple[int | None, str | None, str | None]:
    """The verdict and, for a wrong answer, its bucket and the slots that it may have come from."""
    verdict = scorer.plugin.score(text, labels)
    if verdict not in (None, True, False):
        raise PluginError(f"scorer {scorer.spec} must return True, False or None, not {verdict!r}")
    if verdict is None or verdict:
        return None if verdict is None else 1, None, None
    name, slots = bucket(text, question, passages, labels.gold_passage_ids)
    return 0, name, to_json(slots or None)


def rescore(database: Database, name: str | None, scorer: Built[Scorer]) -> tuple[str, int]:
    """Add one scorer's verdicts, all or none. Returns its name in the views, and their count."""
    database.read(experiments.named, name)
    scorer.plugin.load()
    with database.transaction() as connection:
        serialise(connection)
        experiment = experiments.named(connection, name)
        earlier = experiments.scorings_of(connection, experiment.id)
        if same := [each for each in earlier if each.key == scorer.key]:
            return same[0].scorer, 0
        if experiments.is_active(connection, experiment.id):
            raise TrackerError(f"{experiment.name!r} has jobs left: `work` or `cancel` them first")
        edits = sum(each.spec == scorer.spec for each in earlier)
        scoring = experiments.add_scoring(
            connection,
            experiment_id=experiment.id,
            scorer=f"{scorer.spec}#{edits + 1}" if edits else scorer.spec,
            spec=scorer.spec,
            key=scorer.key,
            is_primary=False,
        )
        runs = [
            experiments.load_run(connection, i)
            for i in experiments.run_ids(connection, experiment.id)
        ]
        batches = [(run, s) for run in runs for s in range(0, experiment.size, _QUESTIONS_AT_ONCE)]
        return scoring.scorer, sum(
            _score_stored(connection, run, start, scoring.id, scorer)
            for run, start in bar("Scoring", "batches", batches)
        )


def _score_stored(
    connection: "Connection",
    run: experiments.Run,
    start: int,
    scoring_id: int,
    scorer: Built[Scorer],
) -> int:
    turns = range(start, start + _QUESTIONS_AT_ONCE)
    rows = {
        row.id: row for row in answers.questions_at(connection, run.experiment, run.row.id, turns)
    }
    labels = {key: datasets.labels_of(row) for key, row in rows.items()}
    ids = [cell.first_prediction + row.turn for cell in run.cells.values() for row in rows.values()]
    made = answers.prediction_rows(connection, ids)
    names = {item[0] for prediction in made for item in prediction.passages}
    corpus = datasets.passages_named(connection, run.experiment.dataset_id, names)
    scores = []
    for each in made:
        row, passages = rows[each.question_id], [corpus[item[0]] for item in each.passages]
        try:
            verdict = judge(scorer, each.text, row.text, labels[row.id], passages)
        except Exception as error:
            where = f"scorer {scorer.spec}, question {row.name}"
            raise TrackerError(f"{where}: {describe(error)}. No score was stored.") from error
        scores.append(answers.ScoreRow(scoring_id, each.cell_id, each.question_id, *verdict))
    answers.add_scores(connection, scores)
    return len(scores)
