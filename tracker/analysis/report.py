"""A finished report, in every format."""

import io
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracker.analysis import findings, formats
from tracker.analysis.outputs import FORMATS, format_of
from tracker.analysis.results import Record
from tracker.analysis.tables import ARM, EXPERIMENT, READER, TABLES, Table
from tracker.errors import TrackerError
from tracker.options import unknown
from tracker.protocol.cells import BASELINE
from tracker.tabular import write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

    from tracker.analysis.flips import Flips


class Report:
    def __init__(
        self,
        rows: Mapping[str, list[Record]],
        notes: Sequence[str],
        read_flips: Callable[[], "Flips"],
    ) -> None:
        self.rows = {table.name: rows.get(table.name, []) for table in TABLES}
        """Each table's rows by its name, with accuracies and gaps as fractions."""
        self.notes = list(notes)
        self.summary = findings.summary(rows)
        self.findings = list(
            dict.fromkeys([*self.summary, *findings.headlines(rows), *findings.further(rows)])
        )
        self.read_flips = read_flips
        runs, every = rows["runs"], [row for table in rows.values() for row in table]
        hidden = [c for c in (EXPERIMENT, READER) if len(set(map(c.show, runs))) == 1]
        if all(row.get("intervention", BASELINE) == BASELINE for row in every):
            hidden.append(ARM)
        self.tables = {t.name: t.filled(rows[t.name], hidden) for t in TABLES if rows.get(t.name)}
        """Those that have rows."""

    @property
    def title(self) -> str:
        names = list(dict.fromkeys(run["experiment"] for run in self.rows["runs"]))
        studies = {name.rpartition("/")[0] for name in names}
        if len(names) > 1 and len(studies) == 1 and (study := studies.pop()):
            return str(study)
        return ", ".join(names) if len(names) <= 3 else f"{len(names)} experiments"

    def __str__(self) -> str:
        return self.render()

    def frame(self, table: str = "gaps") -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(self.rows[self._known(table)])

    def frames(self) -> dict[str, "DataFrame"]:
        return {name: self.frame(name) for name in self.tables}

    def render(self, format: str = "table", table: str | None = None) -> str:
        """The whole report, or one of its tables."""
        if format not in FORMATS:
            raise unknown("format", format, FORMATS)
        if format == "csv":  # a file holds one table
            table = table or next(
                name for name in ("gaps", "accuracy", "comparisons", "runs") if self.rows[name]
            )
        if table is not None and not self.rows[self._known(table)]:
            raise TrackerError(
                f"this report has no {table} table. It has: {', '.join(self.tables)}"
            )
        tables = list(self.tables.values()) if table is None else [self.tables[table]]
        if format == "html":
            from tracker.analysis.page import page

            if table is not None:
                raise TrackerError("the page holds every table: leave --table out")
            return page(self)
        if format == "csv":
            return _csv(tables[0])
        if format == "json":
            prose = {"summary": self.summary, "findings": self.findings, "notes": self.notes}
            content = self.rows | prose if table is None else {table: self.rows[table]}
            return json.dumps(content, indent=2, allow_nan=False) + "\n"
        blocks = {"table": self._terminal, "markdown": self._markdown, "latex": self._latex}[format]
        return "\n\n".join(blocks(tables, table is None)) + "\n"

    def save(self, path: str | Path, format: str | None = None, table: str | None = None) -> None:
        """The format follows the file's suffix unless it is given."""
        _write(Path(path), self.render(format_of(format, path), table).encode())

    def save_figures(self, folder: str | Path) -> list[Path]:
        """Each figure as PDF and PNG."""
        from tracker.analysis.figures import charts

        written = []
        for chart in charts(self.rows):
            for suffix in ("pdf", "png"):
                written.append(Path(folder) / f"{chart.name}.{suffix}")
                _write(written[-1], chart.image(suffix))
        return written

    def _known(self, table: str) -> str:
        if table not in self.rows:
            raise unknown("table", table, self.rows)
        return table

    def _terminal(self, tables: Sequence[Table], whole: bool) -> Iterator[str]:
        if whole:
            setups = dict.fromkeys(map(self._setup, self.rows["runs"]))
            yield "\n".join(map(formats.wrapped, setups))
        for table in tables:
            if rows := [row for row in table.rows if table.in_terminal(row) or not whole]:
                yield formats.terminal_table(table.filled(rows, ()))
        yield "\n".join(map(formats.wrapped, self.notes))
        if whole:
            yield "\n".join(map(formats.wrapped, self.summary))

    def _setup(self, run: Record) -> str:
        readers = [r["reader"] for r in self.rows["runs"] if r["experiment"] == run["experiment"]]
        units = f" in {run['units']:,} units" if run["units"] < run["questions"] else ""
        return (
            f"{run['experiment']}: {', '.join(readers)} on {run['dataset']} ({run['questions']:,} "
            f"questions{units}), retriever {run['retriever']}, template {run['template']}, "
            f"scorer {run['scorer']}"
        )

    def _markdown(self, tables: Sequence[Table], whole: bool) -> Iterator[str]:
        if whole:
            yield f"# {formats.markdown_text(self.title)}"
            yield "\n".join(f"- {formats.markdown_text(each)}" for each in self.findings)
        yield from map(formats.markdown_table, tables)
        yield from map(formats.markdown_text, self.notes)

    def _latex(self, tables: Sequence[Table], whole: bool) -> Iterator[str]:
        yield r"% Needs \usepackage{booktabs,graphicx}."
        if whole:
            yield from map(formats.latex_text, [*self.findings, *self.notes])
        for table in tables:
            if not whole or table.name != "provenance":  # far longer than a float can be
                yield formats.latex_table(table, () if whole else self.notes)


def _csv(table: Table) -> str:
    stream, keys = io.StringIO(), table.keys
    write_csv(stream, keys, ([row.get(key) for key in keys] for row in table.rows))
    return stream.getvalue()


def _write(path: Path, content: bytes) -> None:
    """A reader of the file sees the old content or the new, never a part."""
    if path.exists() and not path.is_file():  # a pipe or device, which must not be replaced
        path.write_bytes(content)
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(content)
        draft.replace(target)
    except OSError as error:
        raise TrackerError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)
