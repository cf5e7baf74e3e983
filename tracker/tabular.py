"""Rows as a terminal table, CSV or JSON, with users' and models' text kept as text."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, TextIO

from tracker.terminal import printable

Rows = Iterable[Sequence[Any]]
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def text_table(columns: Sequence[str], rows: Rows) -> str:
    from tabulate import tabulate

    rows = [list(row) for row in rows]
    numeric = [all(_is_number(row[i]) for row in rows) for i in range(len(columns))]
    return tabulate(
        [[_shown(value) for value in row] for row in rows],
        headers=[printable(column) for column in columns],
        disable_numparse=True,  # an id such as 007 or 1e3 is no number
        colalign=["right" if each else "left" for each in numeric] if rows else None,
    )


def write_csv(stream: TextIO, columns: Sequence[str], rows: Rows) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in rows)


def write_json(stream: TextIO, columns: Sequence[str], rows: Rows) -> None:
    stream.write("[")
    for number, row in enumerate(rows):
        item = json.dumps(dict(zip(columns, row, strict=True)), default=_plain)
        stream.write(f"{',' if number else ''}\n  {item}")
    stream.write("\n]\n")


def _is_number(value: Any) -> bool:
    return value is None or isinstance(value, int | float | Decimal)


def _shown(value: Any) -> str:
    if isinstance(value, float | Decimal):
        value = float(value)
        return (
            f"{value:.4f}".rstrip("0").removesuffix(".") if abs(value) >= 1e-3 else f"{value:.3g}"
        )
    return "" if value is None else printable(str(_plain(value))).replace("\n", "\\n")


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    return f"<{len(value)} bytes>" if isinstance(value, bytes) else str(value)


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(value)
    return ("'" if is_formula else "") + printable(value)
