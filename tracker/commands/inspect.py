"""Commands that look at what is stored or installed."""

from contextlib import closing

import click

from tracker.commands import completing
from tracker.commands.printing import format_option, out, rows_out
from tracker.current import current_tracker, registry_of
from tracker.errors import TrackerError


@click.command(epilog='Example: tracker sql "SELECT reader, k, gap FROM v_position_gap"')
@click.argument("query")
@format_option
@click.pass_context
def sql(ctx: click.Context, query: str, format_: str) -> None:
    """Run one read-only query."""
    # Not through `Tracker`, whose imports take longer than most queries.
    from tracker.store.database import Database
    from tracker.store.query import select

    database = ctx.with_resource(closing(Database(ctx.find_root().params["db"])))
    with select(database, query) as (columns, rows):
        if format_ == "json" and len(set(columns)) < len(columns):
            raise TrackerError("two columns have the same name: rename one with AS")
        rows_out(format_, columns, rows)


@click.command(epilog="Example: tracker show --question bird-0007 --k 5 --position last")
@click.argument("prediction_id", type=click.IntRange(1, 2**62), required=False)
@click.option("--experiment", shell_complete=completing.experiments, help="By default the newest.")
@click.option("--question", help="A question's id. By default the first that was answered.")
@click.option("--k", type=int, help="Only this number of passages.")
@click.option(
    "--position",
    type=click.Choice(["first", "middle", "last", "other", "native", "none"]),
    help="Only with gold here.",
)
@click.option("--intervention", help="Only this arm. The baseline is none.")
def show(
    prediction_id: int | None,
    experiment: str | None,
    question: str | None,
    k: int | None,
    position: str | None,
    intervention: str | None,
) -> None:
    """Print the exact prompt and answer of a prediction, or of all of one question's."""
    tracker = current_tracker()
    cell = {"k": k, "position": position, "arm": intervention}
    ids = [prediction_id] if prediction_id else tracker.prediction_ids(experiment, question, **cell)
    if not ids:
        raise TrackerError("no prediction matches")
    for shown in map(tracker.show, ids):
        for key, value in shown.facts.items():
            if value not in (None, ""):
                out(f"{key}: {value}")
        for role, content in shown.prompt.messages():
            out(f"\n=== {role} ===")
            for item in content:
                out(item if isinstance(item, str) else f"<image sha256:{item.sha256[:16]}>")
        out(f"\n=== answer ===\n{shown.answer}\n")


@click.command(epilog="Example: tracker --plugin mine.py plugins")
@format_option
@click.pass_context
def plugins(ctx: click.Context, format_: str) -> None:
    """List what is registered, from where, with its options."""
    columns = ["kind", "name", "from", "options", "summary"]
    rows = registry_of(ctx).listing()
    if format_ != "table":
        return rows_out(format_, columns, rows)
    for kind, name, origin, options, summary in rows:
        out(f"{kind} {name} ({origin}){': ' if summary else ''}{summary}")
        if options:
            out(f"    {options}")
    return None
