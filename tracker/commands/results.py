"""Commands that read results."""

from collections.abc import Callable
from typing import Any

import click

from tracker.commands.printing import rows_out
from tracker.current import current_tracker


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--interval", type=click.Choice(["exact", "bootstrap"]), default="exact"),
        click.option("--output"),
        click.option("--format", "format_"),
    ):
        command = option(command)
    return command


def print_report(name: str | None, format_: str | None, output: str | None, **options: Any) -> None:
    rows = current_tracker().sql("SELECT * FROM v_position_gap")
    rows_out("table", list(rows[0]), [list(row.values()) for row in rows])
