"""Commands that read results."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tracker.analysis.outputs import FORMATS, INTERVALS, format_of
from tracker.commands import completing
from tracker.commands.printing import note, out
from tracker.current import current_tracker
from tracker.errors import TrackerError

if TYPE_CHECKING:
    from tracker.analysis.report import Report

_OPTIONS = [
    click.option(
        "--format",
        "format_",
        type=click.Choice(FORMATS),
        help="By default that of the output's suffix, else table.",
    ),
    click.option(
        "--output", type=click.Path(dir_okay=False), help="Write the report to this file."
    ),
    click.option(
        "--interval",
        type=click.Choice(INTERVALS),
        default="exact",
        help="By default exact. The paper uses bootstrap, which ignores shared entities.",
    ),
]
_scorer = click.option("--scorer", help="One added by `rescore`. By default the experiment's own.")
_table = click.option("--table", help="Only this table, such as gaps or accuracy.")


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def print_report(name: str | None, format_: str | None, output: str | None, **options: Any) -> None:
    deliver(current_tracker().report(name, **options), format_, output)


def deliver(
    made: "Report", format_: str | None, output: str | None, table: str | None = None
) -> None:
    if output in (None, "-"):
        click.echo(made.render(format_ or "table", table), nl=False)
    elif str(Path(str(output)).resolve()) == str(current_tracker().database):
        raise TrackerError(f"{output} is the database itself: choose another --output")
    else:
        made.save(str(output), format_, table)
        note(f"Wrote {output}.")


@click.command(epilog="Example: tracker report first-try --output report.html --figures figures")
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=completing.experiments)
@report_options
@_scorer
@_table
@click.option("--figures", type=click.Path(file_okay=False), help="A folder for PDF and PNG files.")
@click.option("--all", "all_", is_flag=True, help="Every experiment in the database.")
def report(
    names: tuple[str, ...],
    format_: str | None,
    output: str | None,
    table: str | None,
    figures: str | None,
    all_: bool,
    **options: Any,
) -> None:
    """Report on experiments or a study. Without a name, on the newest experiment.

    Several names make one report, whose p-values are adjusted together.
    """
    if all_ and names:
        raise click.UsageError("give names or --all, not both")
    format_, tracker = format_of(format_, output), current_tracker()
    every = [] if names else [each["name"] for each in tracker.experiments()]
    made = tracker.report(every if all_ else names, **options)
    if len(every) > 1 and not all_:
        note(f"Reporting {made.title}, the newest of {len(every)} experiments. --all takes all.")
    deliver(made, format_, output, table)
    if figures:
        note(f"Wrote {len(made.save_figures(figures))} files to {figures}.")


@click.command(epilog="Example: tracker compare question-first-run question-last-run")
@click.argument("a", shell_complete=completing.experiments)
@click.argument("b", shell_complete=completing.experiments)
@report_options
@_scorer
@_table
def compare(
    a: str, b: str, format_: str | None, output: str | None, table: str | None, **options: Any
) -> None:
    """Compare accuracy and gap on the questions that A and B have in common.

    Each is an experiment, a reader, or EXPERIMENT@READER.
    """
    format_ = format_of(format_, output)
    deliver(current_tracker().compare(a, b, **options), format_, output, table)


@click.command(epilog="Example: tracker power --gap 7.5 --questions-per-entity 4")
@click.option("--gap", type=float, required=True, help="The gap to find, in points.")
@click.option(
    "--discordance",
    type=float,
    help="% of questions right at just one of the two slots. By default the gap plus 7.",
)
@click.option("--power", "power_", default=0.8, show_default=True, help="Chance to find the gap.")
@click.option("--alpha", default=0.05, show_default=True, help="Chance of a false claim.")
@click.option(
    "--tests", type=click.IntRange(1, 10**6), default=1, help="Tests in the report. By default 1."
)
@click.option("--questions-per-entity", default=1.0, show_default=True, help="On average.")
@click.option("--correlation", default=0.1, show_default=True, help="Within an entity.")
def power(
    gap: float,
    discordance: float | None,
    power_: float,
    alpha: float,
    tests: int,
    questions_per_entity: float,
    correlation: float,
) -> None:
    """Say how many questions a gap of a given size needs."""
    from tracker.analysis.power import questions_needed

    if not 0 < alpha < 1:
        raise TrackerError("alpha must lie between 0 and 1")
    if 0 < abs(gap) < 1:
        note(f"The gap is in points: for {abs(gap):.0%}, write --gap {100 * abs(gap):g}.")
    if discordance is None:
        discordance = min(100, abs(gap) + 7)  # 3.5% of questions go against the gap
    needed = questions_needed(
        gap / 100, discordance / 100, alpha / tests, power_, questions_per_entity, correlation
    )
    out(f"{needed:,} questions find a gap of {abs(gap):g} points {100 * power_:g}% of the time.")
    shared = f"{questions_per_entity:g} questions an entity, correlated at {correlation:g}"
    out(
        f"This assumes {discordance:g}% of questions right at just one slot, "
        f"{shared if questions_per_entity > 1 else 'independent questions'}, "
        f"and alpha {alpha:g} over {tests} test{'s' * (tests > 1)}."
    )
