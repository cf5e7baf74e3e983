"""What the database holds, for the commands that list it."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from tracker.store.schema import datasets, experiments, rankings, runs


def of_datasets(connection: sa.Connection) -> list[dict[str, Any]]:
    return [
        {"name": row.name, "format": row.format, "scorer": row.scorer, **row.summary}
        | {"rankings": _joined(connection, rankings.c.retriever, dataset_id=row.id)}
        for row in connection.execute(sa.select(datasets).order_by(datasets.c.id)).all()
    ]


def of_experiments(connection: sa.Connection) -> list[dict[str, Any]]:
    query = sa.select(experiments, datasets.c.name.label("dataset")).join(datasets)
    return [
        {
            "name": row.name,
            "dataset": row.dataset,
            "readers": _joined(connection, runs.c.reader, experiment_id=row.id),
            "retriever": row.retriever,
            "template": row.template,
            "questions": row.size,
            "created": f"{datetime.fromtimestamp(row.created_at, UTC):%Y-%m-%d %H:%M} UTC",
        }
        for row in connection.execute(query.order_by(experiments.c.id)).all()
    ]


def _joined(connection: sa.Connection, column: sa.Column[str], **equal: Any) -> str:
    query = sa.select(column).filter_by(**equal).order_by(column.table.c.id)
    return " ".join(connection.scalars(query))
