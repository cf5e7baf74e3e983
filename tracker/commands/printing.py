"""Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from tracker.tabular import Rows, text_table, write_csv, write_json
from tracker.terminal import printable

if TYPE_CHECKING:
    from tracker.store.progress import Status

format_option = click.option(
    "--format",
    "format_",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="By default table.",
)


def out(text: str) -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def rows_out(format_: str, columns: Sequence[str], rows: Rows) -> None:
    if format_ == "table":
        click.echo(text_table(columns, rows))
    else:
        write = write_csv if format_ == "csv" else write_json
        write(sys.stdout, columns, rows)


def duration(seconds: float | None) -> str:
    return "unknown" if seconds is None else str(timedelta(seconds=round(seconds)))


def problems(statuses: Sequence["Status"]) -> list[str]:
    return [
        f"{status.experiment or 'no experiment'}, {status.work}: {error}"
        for status in statuses
        for error in status.errors
    ]
