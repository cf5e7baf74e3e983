"""Ids in CSV files, where a float column writes the id 12 as `12.0`."""

from itertools import chain, islice

from tracker_plugins.importers.cells import without_point_zero
from tracker_plugins.importers.tables import Rows, Table

SAMPLE_ROWS = 1000


class Ids:
    """The ids of one table, which are its first column, and references to them from another."""

    def __init__(self) -> None:
        self._really_dotted: set[str] = set()

    def rows(self, table: Table) -> Rows:
        """The table's rows. Ids lose their `.0` only if all at the top of a CSV file have one."""
        rest = iter(table)
        top = list(islice(rest, SAMPLE_ROWS))
        if table.is_delimited and all(row[0] != without_point_zero(row[0] or "") for _, row in top):
            for number, (first, *others) in chain(top, rest):
                yield number, (without_point_zero(first or ""), *others)
            return
        for numbered in chain(top, rest):
            first = numbered[1][0]
            if type(first) is str and first.endswith(".0"):
                self._really_dotted.add(first)
            yield numbered

    def resolve(self, reference: str) -> str:
        """The id that is meant. Call it once `rows` is exhausted."""
        return reference if reference in self._really_dotted else without_point_zero(reference)
