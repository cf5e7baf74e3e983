"""The questions to train on, each with its prompt for any slot and the answer to teach."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from tracker import Prompt, Question, TrackerError, contains_words, digest
from tracker_plugins.tuning.folder import Folder
from tracker_plugins.tuning.planning import identities_of
from tracker_plugins.tuning.recipe import Plan

if TYPE_CHECKING:
    from tracker import Tracker

log = logging.getLogger(__name__)


class Lesson(NamedTuple):
    dataset: str
    question: Question
    prompt: Callable[[int], Prompt]
    answer: str


def gather(tracker: "Tracker", plan: Plan, folder: Folder) -> list[Lesson]:
    recipe, lessons = plan.recipe, []
    _refuse_changed_data(tracker, plan)
    for name, ids in sorted(plan.training.items()):
        found = []
        for each in tracker.examples(name, recipe.k, recipe.retriever, folder.template(plan), ids):
            answers = each.question.labels.answers if each.question.labels else ()
            # Teach the spelling that the model can read off the gold passage, if there is one.
            in_gold = [text for text in answers if contains_words(each.gold.titled_text, text)]
            if answers:
                found.append(Lesson(name, each.question, each.prompt, (in_gold or answers)[0]))
        lack = f"a ranking, a gold passage, {recipe.k - 1} distractors or an answer"
        if not found:
            raise TrackerError(f"all training questions of {name} lack {lack}")
        if missing := len(ids) - len(found):
            log.warning("Left out %d questions of %s that lack %s.", missing, name, lack)
        lessons += sorted(found, key=lambda lesson: lesson.question.id)
    return lessons


def fingerprint(lessons: list[Lesson]) -> str:
    return digest(
        [digest(each.answer, [part.text for part in each.prompt(0).rendered()]) for each in lessons]
    )


def _refuse_changed_data(tracker: "Tracker", plan: Plan) -> None:
    wanted = {name: set(ids) for name, ids in plan.training.items()}
    questions = (q for name, ids in wanted.items() for q in tracker.questions(name) if q.id in ids)
    if digest(identities_of(questions)) != plan.identities:
        raise TrackerError("a dataset has changed since it was split; `tune` into a new folder")
