"""Tables and sentences as terminal text, Markdown and LaTeX. What users wrote stays text."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

from tabulate import tabulate

from tracker.analysis.results import Record
from tracker.analysis.tables import ARM, EXPERIMENT, READER, Column, Table
from tracker.terminal import printable

WIDTH = 100
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~#!{}@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")
_PLAIN_FIGURE = re.compile(r"[-+\d.,]+( \[[-\d., ]+\])?")
_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {each: f"{{{each}}}" for each in "[]*"}  # which a row's `\\` would take as its argument
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def wrapped(text: str) -> str:
    return textwrap.fill(one_line(text), WIDTH, break_long_words=False, break_on_hyphens=False)


def _grid(
    rows: Sequence[Record], columns: Sequence[Column], style: str, escape: Callable[[str], str]
) -> str:
    return tabulate(
        [[escape(column.show(row)) for column in columns] for row in rows],
        headers=[escape(column.header) for column in columns],
        tablefmt=style,
        disable_numparse=True,
        colalign=["right" if column.numeric else "left" for column in columns],
    )


def terminal_table(table: Table) -> str:
    """Where the table is too wide, its leading labels become headings between the rows."""
    columns, lifted = list(table.columns), 0
    while True:
        lines = _grid(table.rows, columns[lifted:], "simple", one_line).split("\n")
        if len(lines[1]) <= WIDTH or not _is_label(columns[lifted]):
            break
        lifted += 1
    body = _with_headings(table.rows, columns[:lifted], lines[2:])
    return "\n".join([table.title, *lines[:2], *body, wrapped(table.note)]).rstrip()


def _is_label(column: Column) -> bool:
    return column in (EXPERIMENT, READER, ARM) or column.header in ("A", "B", "control")


def _with_headings(
    rows: Sequence[Record], labels: Sequence[Column], lines: Sequence[str]
) -> Iterator[str]:
    before = ""
    for row, line in zip(rows, lines, strict=True):
        heading = ", ".join(f"{column.header} {column.show(row)}" for column in labels)
        if heading != before:
            yield one_line(heading) + ":"
        before = heading
        yield line


def markdown_text(text: str) -> str:
    if _PLAIN_FIGURE.fullmatch(text):
        return text
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def markdown_table(table: Table) -> str:
    grid = _grid(table.rows, table.columns, "pipe", markdown_text)
    return f"## {table.title}\n\n{grid}\n\n{markdown_text(table.note)}".rstrip()


def latex_text(text: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", one_line(text).translate(_LATEX))


def latex_table(table: Table, notes: Sequence[str]) -> str:
    """Needs the booktabs package."""
    grid = _grid(table.rows, table.columns, "latex_raw", latex_text)
    for rule in ("toprule", "midrule", "bottomrule"):
        grid = grid.replace("\n\\hline\n", f"\n\\{rule}\n", 1)
    caption = latex_text(" ".join(filter(None, [f"{table.title}.", table.note, *notes])))
    head = f"\\caption{{{caption}}}\n\\label{{tab:{table.name}}}"
    return f"\\begin{{table}}\n\\centering\\small\n{head}\n{grid}\n\\end{{table}}"
