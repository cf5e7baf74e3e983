"""The `tune` command: parse, plan, queue, print."""

import math
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tracker import current_tracker, program
from tracker_plugins.tuning.folder import Folder
from tracker_plugins.tuning.planning import make_plan, queue
from tracker_plugins.tuning.recipe import Plan, Recipe

_COUNT = click.IntRange(min=1)
_SHARE = click.FloatRange(0, 1, max_open=True)


def _recipe_option(name: str, kind: Any, help: str) -> Callable[[Callable[..., None]], Any]:
    default = Recipe._field_defaults[name.replace("-", "_")]
    return click.option(f"--{name}", type=kind, default=default, show_default=True, help=help)


@click.command(epilog="Example: tracker tune --reader smolvlm --k 5 --output balanced")
@click.option("--reader", required=True, help="`hf` or one of its presets, such as smolvlm.")
@click.option("--dataset", multiple=True, help="Repeatable. By default the only imported one.")
@click.option("--k", type=click.IntRange(2, 50), required=True, help="Passages in a prompt.")
@click.option("--output", metavar="FOLDER", required=True, help="Workers must reach it.")
@_recipe_option("template", str, "question-first, question-last or a file.")
@_recipe_option("retriever", str, "By default each dataset's own ranking, else dense.")
@click.option(
    "--held-out", type=_SHARE, default=0.2, show_default=True, help="The share of each dataset."
)
@click.option(
    "--keep-out",
    metavar="[DATASET=]FILE",
    multiple=True,
    help="Question ids, one a line, to hold out with their entities. Repeatable.",
)
@_recipe_option("seed", click.IntRange(0, 2**32 - 1), "Seeds the split and the training.")
@click.option("--limit", type=_COUNT, help="Train on a sample of this many questions.")
@_recipe_option("epochs", _COUNT, "Passes over the training questions.")
@_recipe_option("steps", _COUNT, "Optimiser steps, in place of --epochs.")
@_recipe_option("accumulation", _COUNT, "Examples in a step.")
@_recipe_option("rank", click.IntRange(1, 1024), "LoRA's rank; alpha is twice that.")
@_recipe_option("dropout", _SHARE, "LoRA's dropout.")
@_recipe_option("learning-rate", click.FloatRange(0, 1, min_open=True), "At its peak.")
@_recipe_option("checkpoint-seconds", click.IntRange(min=0), "Time between checkpoints.")
@click.option("--dry-run", is_flag=True, help="Show the split. Write and queue nothing.")
def tune(
    dataset: tuple[str, ...],
    output: str,
    held_out: float,
    keep_out: tuple[str, ...],
    limit: int | None,
    dry_run: bool,
    **options: Any,
) -> None:
    """Queue LoRA training with gold equally often in every slot."""
    tracker, recipe, folder = current_tracker(), Recipe(**options), Folder(output)
    if recipe.steps and recipe.epochs != 1:
        raise click.UsageError("give --epochs or --steps, not both")
    if any(map(math.isnan, (held_out, recipe.dropout, recipe.learning_rate))):
        raise click.UsageError("--held-out, --dropout and --learning-rate must be numbers")
    plan = make_plan(tracker, recipe, dataset, held_out, keep_out, limit)
    folder.refuse_other_than(plan)
    _print_split(plan)
    if dry_run:
        click.echo("Nothing was queued.")
        return
    queue(tracker, plan, folder)
    if folder.is_finished:
        click.echo("This adapter is trained already. Next:")
    else:
        click.echo("The training is in the queue. Next:")
        _print_command("work")
    _print_evaluations(plan, folder)


def _print_split(plan: Plan) -> None:
    for name, ids in plan.training.items():
        held = len(plan.held_out[name])
        click.echo(f"{name}: {len(ids):,} questions to train on, {held:,} held out.")
    recipe, questions = plan.recipe, sum(map(len, plan.training.values()))
    examples, steps = recipe.count_examples(questions), recipe.count_steps(questions)
    click.echo(f"{examples:,} examples in {steps:,} steps.")


def _print_evaluations(plan: Plan, folder: Folder) -> None:
    recipe = plan.recipe
    options = recipe.reader.partition(":")[2]
    tuned = recipe.reader + "," if options else recipe.reader.rstrip(":") + ":"
    run = ["run", "--reader", recipe.reader, "--reader", f"{tuned}adapter={_short(folder.path)}"]
    run += ["--k", str(recipe.k)]
    template = folder.template(plan)
    run += ["--template", template] if template != "question-first" else []
    run += ["--retriever", recipe.retriever] if recipe.retriever else []
    for name, ids in plan.held_out.items():
        if ids:
            _print_command(*run, "--dataset", name, "--questions", _short(folder.held_out(name)))
    click.echo("Training can do harm elsewhere, so compare on a dataset that it did not see too:")
    _print_command(*run, "--dataset", "OTHER")


def _short(path: Path) -> str:
    """With `./`, so that a missing folder is not taken for a hub name."""
    return f"./{path.relative_to(Path.cwd())}" if path.is_relative_to(Path.cwd()) else str(path)


def _print_command(*arguments: str) -> None:
    click.echo(f"  {program()} {shlex.join(arguments)}")
