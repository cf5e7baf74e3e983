"""Named columns from JSON Lines, CSV, TSV or Parquet, one row at a time."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from tracker import Note, TrackerError
from tracker_plugins.importers.files import (
    MAX_LINE_CHARACTERS,
    extension,
    json_objects,
    lines,
    reading,
)

DELIMITED = (".csv", ".tsv")
EXTENSIONS = (".jsonl", ".ndjson", ".parquet", *DELIMITED)
HEADER_SEARCH_LINES = 50

Rows = Iterator[tuple[int, tuple[Any, ...]]]


def _key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()


class Table:
    """Iterates as (row number, values in the order of `required` then `optional`).

    An optional column that is absent gives None. Rows count as an editor or spreadsheet shows them.
    """

    def __init__(
        self,
        path: Path,
        required: Sequence[str],
        optional: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.path = path
        self.required = required
        self.columns = [*required, *optional]
        self.unknown_columns: set[str] = set()
        self._column_by_key = {_key(column): column for column in self.columns} | {
            _key(alias): column for alias, column in (aliases or {}).items()
        }

    @property
    def is_delimited(self) -> bool:
        return extension(self.path) in DELIMITED

    def where(self, number: int) -> str:
        return f"{self.path.name}, row {number}"

    def notes(self) -> Iterator[Note]:
        """A misspelt optional column would otherwise vanish without a word."""
        if self.unknown_columns:
            yield Note(f"{self.path.name}: ignored the columns {sorted(self.unknown_columns)}.")

    def __iter__(self) -> Rows:
        if extension(self.path) not in EXTENSIONS:
            raise TrackerError(
                f"{self.path.name} is not in a format that can be read. Save it as "
                '.jsonl (one object a line), .csv (in Excel, "CSV UTF-8"), .tsv or .parquet.'
            )
        if self.is_delimited:
            return self._delimited_rows()
        return self._parquet_rows() if extension(self.path) == ".parquet" else self._json_rows()

    def _match(self, names: Sequence[str], where: str) -> list[str | None]:
        """The file's own name for each column."""
        found: dict[str, str] = {}
        for name in names:
            column = self._column_by_key.get(_key(name))
            if column in found:
                raise TrackerError(
                    f"{where}: the columns {found[column]!r} and {name!r} both give {column}. "
                    "Keep one."
                )
            if column:
                found[column] = name
            elif name.strip():
                self.unknown_columns.add(name.strip())
        if missing := [column for column in self.required if column not in found]:
            raise TrackerError(
                f"{where}: no column {' or '.join(map(repr, missing))}. "
                f"It needs {', '.join(self.required)}, and has {list(names)!r:.300}."
            )
        return [found.get(column) for column in self.columns]

    def _json_rows(self) -> Rows:
        getters: dict[tuple[str, ...], Callable[[Any], tuple[Any, ...]]] = {}
        for number, row in json_objects(self.path):
            keys = tuple(row)
            if (getter := getters.get(keys)) is None:
                getter = getters[keys] = itemgetter(*self._match(keys, self.where(number)))
            row[None] = None  # what an absent column reads
            yield number, getter(row)

    def _parquet_rows(self) -> Rows:
        import pyarrow
        import pyarrow.parquet

        with (
            reading(self.path, pyarrow.ArrowException, UnicodeError),
            pyarrow.parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            names = self._match(file.schema_arrow.names, self.path.name)
            first = 1
            for batch in file.iter_batches(2048, columns=[name for name in names if name]):
                absent = [None] * len(batch)
                columns = [batch[name].to_pylist() if name else absent for name in names]
                yield from enumerate(zip(*columns, strict=True), first)
                first += len(batch)

    def _find_header(self, top: Iterable[str]) -> tuple[int, str]:
        """The line and the separator that give the most known column names."""
        known = {
            (index, delimiter): len(
                self._column_by_key.keys()
                & {_key(name).strip('"') for name in line[:10_000].split(delimiter)}
            )
            for index, line in enumerate(top)
            if not line.isspace()
            for delimiter in ",;\t"
        }
        if not known:
            raise TrackerError(f"{self.path.name} is empty.")
        return max(known, key=lambda place: min(known[place], len(self.required)))

    def _delimited_rows(self) -> Rows:
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        rest = lines(self.path)
        top = list(islice(rest, HEADER_SEARCH_LINES))
        number, delimiter = self._find_header(top)
        reader: Iterator[list[Any]] = csv.reader(
            chain(top[number:], rest), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            header = next(reader)
            number += 1
            names = self._match(header, self.where(number))
            width = max(index for index, name in enumerate(header, 1) if name.strip())
            getter = itemgetter(*(header.index(name) if name else -1 for name in names))
            for row in reader:
                number += 1
                if row == header or not (row and (row[0].strip() or "".join(row).strip())):
                    continue
                if len(row) != width:
                    if "".join(row[width:]).strip():
                        raise TrackerError(
                            f"{self.where(number)}: {len(row)} cells under {width} column names. "
                            f"Put double quotes around a cell that holds {delimiter!r}."
                        )
                    row += [None] * (width - len(row))
                row.append(None)  # what an absent column reads
                yield number, getter(row)
        except csv.Error as error:
            raise TrackerError(
                f"{self.where(number + 1)}: a cell's double quotes do not pair up ({error}). "
                'Put quotes around the whole cell, and write "" for each one inside it.'
            ) from None
