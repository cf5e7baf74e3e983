"""The documented queries and every view give other clients the rows that they give the tracker."""

import asyncio
import sqlite3
from contextlib import closing

import duckdb
import pandas
import pytest
from datasette.app import Datasette

from tests import planted
from tests.pages import blocks, page
from tests.results import VIEWS, fill

DOCUMENTED = blocks(page("sql"), "sql")[-1].split(";")[:-1]
QUERIES = [*DOCUMENTED, *(f"SELECT * FROM {view}" for view in VIEWS)]


def comparable(rows):
    return sorted(
        repr([round(float(v), 9) if isinstance(v, int | float) else v for v in row]) for row in rows
    )


@pytest.fixture
def filled(open_tracker, tmp_path):
    tracker = fill(open_tracker(tmp_path / "lab.db"), tmp_path / "data")
    odd = planted.write_dataset(tmp_path / "odd")
    for file in odd.iterdir():
        file.write_text(file.read_text().replace("other-", 'o\\"t\\\\h é[1]-'))
    tracker.import_dataset("odd", odd)
    tracker.enqueue(reader="planted", k=3, dataset="odd")
    tracker.work()
    assert {"passage_id": 'o"t\\h é[1]-0'} in tracker.sql("SELECT passage_id FROM v_contexts")
    return {query: comparable(row.values() for row in tracker.sql(query)) for query in QUERIES}


def test_datasette(filled, tmp_path):
    async def ask():
        app = Datasette([str(tmp_path / "lab.db")], settings={"max_returned_rows": 10**5})
        for query, expected in filled.items():
            asked = {"sql": query, "_shape": "array"}
            reply = await app.client.get("/lab.json", params=asked, follow_redirects=True)
            assert comparable(row.values() for row in reply.json()) == expected, query

    asyncio.run(ask())


def test_duckdb(filled, tmp_path):
    """Like its SQLite extension, which is a download, this runs the views' own SQL in DuckDB."""
    with closing(sqlite3.connect(tmp_path / "lab.db")) as source, duckdb.connect() as duck:
        listed = "SELECT type, name, sql FROM sqlite_master ORDER BY type, rowid"
        for kind, name, definition in source.execute(listed).fetchall():
            if kind == "view":
                duck.execute(definition)
            elif kind == "table" and name != "tracker_images":
                rows = pandas.read_sql(f"SELECT * FROM {name}", source, dtype_backend="pyarrow")
                duck.from_df(rows).create(name)
        for query, expected in filled.items():
            assert comparable(duck.sql(query).fetchall()) == expected, query
