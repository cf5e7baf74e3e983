"""From a recipe and datasets to a plan, and from a plan to queued jobs. No model is loaded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracker import Question, TrackerError, digest, identities, read_ids
from tracker_plugins.tuning.folder import Folder
from tracker_plugins.tuning.recipe import Plan, Recipe
from tracker_plugins.tuning.split import Member, split

if TYPE_CHECKING:
    from tracker import Tracker

MAX_EXAMPLES = 10_000_000


def make_plan(
    tracker: Tracker,
    recipe: Recipe,
    datasets: Sequence[str],
    held_out: float,
    keep_out: Sequence[str] = (),
    limit: int | None = None,
) -> Plan:
    """Each of `keep_out` is `FILE` or `DATASET=FILE`."""
    recipe.build_reader(tracker)
    names = sorted(set(datasets)) or [tracker.default_dataset()]
    questions = {name: _questions(tracker, name) for name in names}
    for name in names:
        # With no questions, these only check the retriever and the template.
        tracker.rank(name, recipe.retriever, ())
        tracker.examples(name, recipe.k, recipe.retriever, recipe.template, ())
    everyone = {member: q for each in questions.values() for member, q in each.items()}
    kept: dict[Member, Question] = {}
    for source in keep_out:
        kept |= _listed(tracker, source, everyone)
    training, held = split(everyone | kept, names, held_out, recipe.seed, kept, limit)
    for name in names:
        if not training[name]:
            raise TrackerError(
                f"{name} has no question left to train on: {len(held[name])} of "
                f"{len(questions[name])} are held out. Lower --held-out, keep fewer out, or "
                "raise --limit."
            )
        if held_out and not held[name]:
            raise TrackerError(
                f"{name} cannot be split: all its questions are joined by an entity, image or gold "
                "passage. Pass --held-out 0, and evaluate on another dataset."
            )
    chosen = [everyone[Member(name, each)] for name in names for each in training[name]]
    if recipe.count_examples(len(chosen)) > MAX_EXAMPLES:
        raise TrackerError(f"that is more than {MAX_EXAMPLES:,} examples: lower the length")
    text, file = None, Path(recipe.template)
    if recipe.template not in ("question-first", "question-last"):
        text = file.read_text(encoding="utf-8-sig").rstrip("\n")
        recipe = recipe._replace(template="template.toml" if file.suffix == ".toml" else "template")
    return Plan(recipe, training, held, digest(identities_of(chosen)), text)


def queue(tracker: Tracker, plan: Plan, folder: Folder) -> None:
    folder.refuse_other_than(plan)
    folder.create(plan)
    key = folder.key(plan)
    if folder.is_finished:
        return
    retriever = plan.recipe.retriever
    after = [j for name, ids in plan.training.items() for j in tracker.rank(name, retriever, ids)]
    tracker.submit("tune", {"folder": str(folder.path), "key": key}, after)


def identities_of(questions: Iterable[Question]) -> list[str]:
    return sorted({each for question in questions for each in identities(question)})


def _questions(tracker: Tracker, dataset: str) -> dict[Member, Question]:
    return {Member(dataset, question.id): question for question in tracker.questions(dataset)}


def _listed(
    tracker: Tracker, source: str, everyone: dict[Member, Question]
) -> dict[Member, Question]:
    if "=" in source and not Path(source).exists():
        dataset, _, source = source.partition("=")
        everyone = _questions(tracker, dataset)
    wanted, known = read_ids(source), {member.id for member in everyone}
    for name, where in wanted.items():
        if name not in known:
            raise TrackerError(
                f"{where}: there is no question {name!r:.80}. "
                "For another dataset's questions, write --keep-out DATASET=FILE."
            )
    return {member: question for member, question in everyone.items() if member.id in wanted}
