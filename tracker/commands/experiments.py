"""Commands that plan and steer experiments."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tracker.commands import completing
from tracker.commands.printing import format_option, note, out, rows_out
from tracker.commands.results import print_report, report_options
from tracker.commands.work import finish, work_here
from tracker.current import current_tracker, program

if TYPE_CHECKING:
    from tracker.running.planning import Enqueued

_OPTIONS = [
    click.option(
        "--reader",
        shell_complete=completing.plugins("reader"),
        multiple=True,
        required=True,
        help="Such as smolvlm. Repeatable.",
    ),
    click.option("--k", required=True, help="Passages in a prompt: 1,3,5. 0 is closed book."),
    click.option(
        "--slots",
        help="Where gold goes: first,middle,last (the default), all, a number, native or none.",
    ),
    click.option(
        "--dataset",
        shell_complete=completing.datasets,
        help="By default the only imported one, else demo.",
    ),
    click.option(
        "--retriever",
        shell_complete=completing.plugins("retriever"),
        help="By default the dataset's own ranking, else dense.",
    ),
    click.option("--depth", type=int, help="Candidates a question: 50, or more for a large k."),
    click.option(
        "--intervention",
        shell_complete=completing.plugins("intervention"),
        multiple=True,
        help="An arm, or a chain a+b. Repeatable.",
    ),
    click.option("--template", help="question-first (the default), question-last or a file."),
    click.option(
        "--scorer",
        shell_complete=completing.plugins("scorer"),
        help="By default the dataset's own.",
    ),
    click.option(
        "--distractors",
        type=click.Choice(["answer-free", "as-retrieved"]),
        help="By default a passage that contains an answer is no distractor.",
    ),
    click.option("--seeds", help="Orders of the distractors: 0,1,2. 0 is rank order."),
    click.option("--limit", type=int, help="A sample of this many questions."),
    click.option("--sample-seed", type=int, help="Seeds the sample and its order. By default 0."),
    click.option("--questions", metavar="FILE", help="Question ids, one a line."),
    click.option(
        "--control",
        metavar="EXPERIMENT",
        shell_complete=completing.experiments,
        help="A text-only experiment to compare with.",
    ),
    click.option("--until-decided", is_flag=True, help="Stop each comparison once it is decided."),
    click.option("--margin", type=float, help="Points that count as no effect. By default 10."),
    click.option("--priority", type=click.IntRange(-(10**6), 10**6), help="Higher runs first."),
    click.option("--name", help="By default one is made from the settings."),
]


def experiment_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def summary(enqueued: "Enqueued") -> str:
    counts = f"{enqueued.questions:,} questions, {enqueued.predictions:,} predictions"
    return f"{'Queued' if enqueued.is_new else 'Already queued:'} {enqueued.name} ({counts})."


@click.command(epilog="Example: tracker enqueue --reader qwen3-vl --k 1,3,5,10,20")
@experiment_options
def enqueue(**options: Any) -> None:
    """Plan an experiment and queue its jobs. No model is loaded."""
    enqueued = current_tracker().enqueue(**options)
    out(summary(enqueued))
    out(f"Next: `{program()} work`, then `{program()} report {enqueued.name}`.")


@click.command(epilog="Example: tracker run --reader smolvlm --k 5 --template question-last")
@experiment_options
@report_options
def run(format_: str | None, output: str | None, interval: str, **options: Any) -> None:
    """Enqueue, work and report, for one experiment."""
    enqueued = current_tracker().enqueue(**options)
    note(summary(enqueued))
    names = [enqueued.name, *filter(None, [options["control"]])]
    ok = work_here(experiment=names).ok
    statuses = current_tracker().status(enqueued.name)
    if any(s.done > s.failed + s.excluded for s in statuses if s.work in options["reader"]):
        print_report(enqueued.name, format_, output, interval=interval)
    finish(ok, statuses)


@click.command(epilog="Example: tracker experiments")
@format_option
def experiments(format_: str) -> None:
    """List the experiments."""
    columns = ["name", "dataset", "readers", "retriever", "template", "questions", "created"]
    listed = current_tracker().experiments()
    rows_out(format_, columns, [[each[column] for column in columns] for each in listed])


@click.command(epilog="Example: tracker cancel first-try")
@click.argument("name", shell_complete=completing.experiments)
def cancel(name: str) -> None:
    """Stop an experiment. What is finished stays, and `retry NAME` resumes it."""
    out(f"Cancelled {current_tracker().cancel(name)} jobs of {name}.")


@click.command(epilog="Example: tracker retry first-try")
@click.argument("name", required=False, shell_complete=completing.experiments)
def retry(name: str | None) -> None:
    """Queue failed jobs again; with NAME, that experiment's cancelled jobs too."""
    count = current_tracker().retry(name)
    out(f"Queued {count} jobs again. Next: `{program()} work`." if count else "Nothing to retry.")


@click.command("continue", epilog="Example: tracker continue quick-look")
@click.argument("name", shell_complete=completing.experiments)
def continue_(name: str) -> None:
    """Run the stopped comparisons of an --until-decided experiment to the last question."""
    current_tracker().continue_to_end(name)
    out(f"Queued the rest of {name}. Next: `{program()} work`.")


@click.command(epilog="Example: tracker rescore first-try --scorer containment")
@click.argument("name", required=False, shell_complete=completing.experiments)
@click.option(
    "--scorer",
    shell_complete=completing.plugins("scorer"),
    required=True,
    help="Such as containment.",
)
def rescore(name: str | None, scorer: str) -> None:
    """Score stored answers with another scorer. No model runs and no score is overwritten."""
    label, count = current_tracker().rescore(name, scorer)
    out(f"Added {count:,} scores by {label}. See them with `report --scorer {label}`.")
