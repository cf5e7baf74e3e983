"""Commands that bring data in, list it, and take it out."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracker.commands.printing import format_option, out, rows_out
from tracker.current import current_tracker

if TYPE_CHECKING:
    from tracker.running.importing import Imported

importer_option = click.option(
    "--format",
    "format_",
    metavar="IMPORTER",
    help="Such as m2kr:task=infoseek. By default the format is recognised from the files.",
)


def tell_imported(name: str, imported: "Imported") -> None:
    counts = {
        "questions": imported.questions,
        "passages": imported.passages,
        "images": imported.images,
        "entities": imported.entities,
        "ranked questions": imported.ranked,
    }
    listed = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    out(f"{'Imported' if imported.is_new else 'Already imported'} {name}: {listed}.")
    for each in imported.notes:
        out(f"- {each}")


@click.command("import", epilog="Example: tracker import birds ./birds")
@click.argument("name")
@click.argument("path")
@importer_option
def import_(name: str, path: str, format_: str | None) -> None:
    """Store a dataset, with its images. PATH is a folder, a file or a hub name."""
    tell_imported(name, current_tracker().import_dataset(name, path, format_))


@click.command(epilog="Example: tracker import-ranking birds run.trec --name colbert")
@click.argument("dataset")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--name", help="What --retriever will call it. By default the file's name.")
@importer_option
def import_ranking(dataset: str, path: Path, name: str | None, format_: str | None) -> None:
    """Store a ranking that was computed elsewhere."""
    name = name or path.stem
    tell_imported(name, current_tracker().import_ranking(dataset, path, name, format_))


@click.command(epilog="Example: tracker datasets --format json")
@format_option
def datasets(format_: str) -> None:
    """List the stored datasets."""
    columns = [
        "name",
        "format",
        "scorer",
        "questions",
        "passages",
        "images",
        "entities",
        "rankings",
    ]
    listed = current_tracker().datasets()
    rows_out(format_, columns, [[each[column] for column in columns] for each in listed])


@click.command(epilog="Example: tracker remove experiment first-try")
@click.argument("kind", type=click.Choice(["dataset", "experiment"]))
@click.argument("name")
def remove(kind: str, name: str) -> None:
    """Delete an experiment, or a dataset that none uses. Stored answers are kept."""
    tracker = current_tracker()
    (tracker.remove_dataset if kind == "dataset" else tracker.remove_experiment)(name)
    out(f"Removed {kind} {name}.")


@click.command(epilog="Example: tracker --db tracker.db copy-database postgresql://host/lab")
@click.argument("target")
def copy_database(target: str) -> None:
    """Copy the whole database into an empty one, such as SQLite into Postgres."""
    counts = current_tracker().copy_to(target)
    out(f"Copied {sum(counts.values()):,} rows, {counts['tracker_predictions']:,} predictions.")
