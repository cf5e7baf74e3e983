"""Tables and sentences as terminal text, Markdown and LaTeX. What users wrote stays text."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

from tabulate import tabulate

from tracker.analysis.results import Record
from tracker.analysis.tables import Column, Table, headings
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


def _cells(
    rows: Sequence[Record], columns: Sequence[Column], escape: Callable[[str], str]
) -> list[list[str]]:
    return [[escape(column.show(row)) for column in columns] for row in rows]


def _grid(
    cells: list[list[str]], headers: Sequence[str], columns: Sequence[Column], style: str
) -> str:
    sides = ["right" if column.numeric else "left" for column in columns]
    return tabulate(cells, headers, style, disable_numparse=True, colalign=sides)


def _markup(table: Table, style: str, escape: Callable[[str], str]) -> str:
    headers = [escape(column.header) for column in table.columns]
    return _grid(_cells(table.rows, table.columns, escape), headers, table.columns, style)


def terminal_table(table: Table) -> str:
    """Where the table is too wide, its leading labels become headings between the rows."""
    for lifted, first in enumerate(table.columns):
        columns = table.columns[lifted:]
        # As a row, since tabulate would pad a header.
        cells = [[column.header for column in columns], *_cells(table.rows, columns, one_line)]
        header, *lines = _grid(cells, (), columns, "plain").split("\n")
        width = max(map(len, [header, *lines]))
        if width <= WIDTH or not first.is_label:
            break
    body = _with_headings(table.rows, table.columns[:lifted], lines)
    rule = "-" * min(width, WIDTH)
    return "\n".join([table.title, header, rule, *body, wrapped(table.note)]).rstrip()


def _with_headings(
    rows: Sequence[Record], labels: Sequence[Column], lines: Sequence[str]
) -> Iterator[str]:
    for heading, line in zip(headings(rows, labels), lines, strict=True):
        if heading:
            yield one_line(heading) + ":"
        yield line


def markdown_text(text: str) -> str:
    if _PLAIN_FIGURE.fullmatch(text):
        return text
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def markdown_table(table: Table) -> str:
    grid = _markup(table, "pipe", markdown_text)
    return f"## {table.title}\n\n{grid}\n\n{markdown_text(table.note)}".rstrip()


def latex_text(text: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", one_line(text).translate(_LATEX))


def latex_table(table: Table, notes: Sequence[str]) -> str:
    """Needs the packages booktabs and graphicx."""
    grid = _markup(table, "latex_raw", latex_text)
    for rule in ("toprule", "midrule", "bottomrule"):
        grid = grid.replace("\n\\hline\n", f"\n\\{rule}\n", 1)
    # Shrunk only where it would run into the margin.
    grid = rf"\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{{grid}}}"
    caption = latex_text(" ".join(filter(None, [f"{table.title}.", table.note, *notes])))
    head = f"\\caption{{{caption}}}\n\\label{{tab:{table.name}}}"
    return f"\\begin{{table}}\n\\centering\\small\n{head}\n{grid}\n\\end{{table}}"
