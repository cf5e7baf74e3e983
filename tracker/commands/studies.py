"""The command that runs a study file."""

from pathlib import Path
from typing import Any

import click

from tracker.commands.data import tell_imported
from tracker.commands.experiments import summary
from tracker.commands.printing import out, rows_out
from tracker.current import current_tracker, program


@click.command(epilog="Example: tracker study studies/small.toml --source small=./birds")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Count the prompts, and change nothing.")
@click.option("--source", multiple=True, metavar="DATASET=PATH", help="Where a dataset really is.")
@click.option("--reader", multiple=True, help="Instead of the file's readers. Repeatable.")
@click.option("--retriever", help="Instead of the retrievers that the file names.")
@click.option("--limit", type=click.IntRange(min=1), help="At most this many questions each.")
@click.option("--name", help="Instead of the file's. Its experiments are called NAME/ENTRY.")
def study(file: Path, dry_run: bool, source: tuple[str, ...], **overrides: Any) -> None:
    """Import the datasets of a study file, and queue its rankings and experiments."""
    if not all("=" in each for each in source):
        raise click.UsageError("write --source DATASET=PATH")
    sources = dict(each.split("=", 1) for each in source)
    planned = current_tracker().study(file, sources=sources, **overrides)
    if dry_run:
        columns = ["experiment", "questions", "prompts", "computed", "shared", "to_compute"]
        rows = [[getattr(count, column) for column in columns] for count in planned.count()]
        totals = [sum(row[index] for row in rows) for index in range(2, len(columns))]
        rows_out("table", columns, [*rows, ["total", None, *totals]])
        return
    for name, imported in planned.import_datasets():
        tell_imported(name, imported)
    for enqueued in planned.enqueue():
        out(summary(enqueued))
    interval = " --interval bootstrap" if planned.interval == "bootstrap" else ""
    report = f"report {planned.name}{interval} --output {planned.name}.html"
    out(f"Next: `{program()} work`, then `{program()} {report}`.")
