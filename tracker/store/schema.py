"""The tables. Their names start with `tracker_`, so that other tools can share the database."""

from typing import Any

import sqlalchemy
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
)

Row = sqlalchemy.Row[*tuple[Any, ...]]

REVISION = "0001"
VERSION_TABLE = "tracker_version"

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_name)s_uq",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
        "ck": "%(table_name)s_%(constraint_name)s_ck",
    }
)
Json = JSON(none_as_null=True)


def _table(name: str, *columns: Any, **options: Any) -> Table:
    return Table(f"tracker_{name}", metadata, *columns, **options)


def _entity(name: str, *columns: Any) -> Table:
    """A table with an `id` that is never reused, since workers cache rows by it."""
    return _table(
        name, Column("id", Integer, primary_key=True), *columns, sqlite_autoincrement=True
    )


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _counter(name: str, kind: Any = Integer) -> Column[Any]:
    return _required(name, kind, server_default="0")


def _owner(name: str, table: str, nullable: bool = False, **options: Any) -> Column[Any]:
    key = ForeignKey(f"tracker_{table}.id", ondelete="CASCADE")
    return Column(name, Integer, key, nullable=nullable, **options)


datasets = _entity(
    "datasets",
    _required("name", Text, unique=True),
    _required("format", Text),
    _required("scorer", Text),
    _required("digest", Text),
    _required("summary", Json),
)

passages = _table(
    "passages",
    # No foreign key: checking it for each of millions of rows would halve an import's speed.
    Column("dataset_id", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("name", Text),
    _required("title", Text),
    _required("text", Text),
    UniqueConstraint("dataset_id", "name"),
)

# The bytes are stored, so that no change on disk reaches a result and any machine can work.
images = _table("images", Column("sha256", Text, primary_key=True), _required("data", LargeBinary))

questions = _entity(
    "questions",
    _owner("dataset_id", "datasets"),
    _required("name", Text),
    _required("text", Text),
    Column("image_name", Text),
    Column("image", Text, ForeignKey("tracker_images.sha256"), index=True),
    _required("answers", Json),
    _required("gold", Json),
    Column("entity", Text),
    _required("unit", Text),
    Column("question_type", Text),
    Column("answer_range", Json),
    Column("retrieval_instruction", Text),
    UniqueConstraint("dataset_id", "name"),
)

rankings = _entity(
    "rankings",
    _owner("dataset_id", "datasets"),
    _required("retriever", Text),
    _required("key", Text),
    Column("plugin_key", Text),  # NULL for an imported ranking
    _required("depth", Integer),
    _required("uses_labels", Boolean),
    Column("settings", Json),
    UniqueConstraint("dataset_id", "key"),
)

candidates = _table(
    "candidates",
    _owner("ranking_id", "rankings", primary_key=True),
    _owner("question_id", "questions", primary_key=True, index=True),
    Column("gold_rank", Integer),  # from 1; NULL where no gold passage was retrieved
    _required("passages", Json),
)

shards = _table(
    "shards",
    _owner("dataset_id", "datasets", primary_key=True),
    Column("encoding", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("data", LargeBinary),
)

experiments = _entity(
    "experiments",
    _required("name", Text, unique=True),
    _required("key", Text),
    _required("dataset_id", Integer),
    _required("ranking_id", Integer),
    _required("retriever", Text),
    _required("template", Text),
    _required("design", Json),
    _required("size", Integer),
    Column("control_id", Integer),
    _required("stopping", Text),
    _required("created_at", Double),
    ForeignKeyConstraint(["dataset_id"], ["tracker_datasets.id"]),
    ForeignKeyConstraint(["ranking_id"], ["tracker_rankings.id"]),
    ForeignKeyConstraint(["control_id"], ["tracker_experiments.id"]),
    CheckConstraint("stopping IN ('fixed', 'until-decided', 'continued')", name="stopping"),
)

samples = _table(
    "samples",
    _owner("experiment_id", "experiments", primary_key=True),
    Column("turn", Integer, primary_key=True),  # the question's place in the running order
    _owner("question_id", "questions", index=True),
    UniqueConstraint("experiment_id", "question_id"),
)

scorings = _entity(
    "scorings",
    _owner("experiment_id", "experiments"),
    _required("scorer", Text),
    _required("spec", Text),
    _required("key", Text),
    _required("is_primary", Boolean),
    UniqueConstraint("experiment_id", "scorer"),
)

# One reader in one experiment. Its first saved answer fixes `settings` for all the others.
runs = _entity(
    "runs",
    _owner("experiment_id", "experiments"),
    _required("reader", Text),
    _required("key", Text),
    Column("identity", Text),
    Column("settings", Json),
    UniqueConstraint("experiment_id", "reader"),
)

environments = _table(
    "environments",
    _owner("run_id", "runs", primary_key=True),
    Column("key", Text, primary_key=True),
    _required("facts", Json),
)

cells = _entity(
    "cells",
    _owner("run_id", "runs"),
    _required("arm", Text),
    _required("k", Integer),
    _required("seed", Integer),
    _required("placement", Text),
    Column("slot", Integer),
    _required("position", Text),
    _required("is_control", Boolean),
    _required("uses_labels", Boolean),
    _required("stopped", Boolean),
    _required("key", Text, index=True),  # equal in cells of any experiment that ask the same
    # A prediction's id is this plus its question's turn, whichever worker makes it and when.
    _required("first_prediction", BigInteger),
    UniqueConstraint("run_id", "arm", "k", "seed", "placement"),
)

calls = _table(
    "calls",
    Column("key", Text, primary_key=True),
    _required("text", Text),
    Column("prompt_tokens", Integer),
    Column("completion_tokens", Integer),
    _required("finish_reason", Text),
    Column("logprob", Double),
    Column("attention", Json),
    _required("seconds", Double),  # its share of the batch, by prompt tokens
    sqlite_with_rowid=False,
)

predictions = _table(
    "predictions",
    Column(
        "id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    _owner("cell_id", "cells"),
    _required("question_id", Integer),
    _required("gold_retrieved", SmallInteger),
    Column("gold_slot", Integer),  # where gold really stands, once the arm has arranged it
    Column("prompt_tokens", Integer),
    Column("completion_tokens", Integer),
    _required("finish_reason", Text),
    _required("seconds", Double),  # of all the calls that it rests on, stored or not
    _required("text", Text),
    _required("passages", Json),  # in prompt order: [id, is gold, retrieval rank or null]
    Column("prompt", Json),  # only where the template and passages alone do not give it
    UniqueConstraint("cell_id", "question_id"),
)

scores = _table(
    "scores",
    _owner("scoring_id", "scorings", primary_key=True),
    Column("cell_id", Integer, primary_key=True),
    Column("question_id", Integer, primary_key=True),
    Column("correct", SmallInteger),  # NULL where the scorer has no verdict
    Column("bucket", Text),
    Column("source_slots", Json),  # of the distractors that hold a wrong answer
    CheckConstraint("correct IN (0, 1)", name="correct"),
    sqlite_with_rowid=False,
)

# What became of a question in a run.
outcomes = _table(
    "outcomes",
    _owner("run_id", "runs", primary_key=True),
    Column("question_id", Integer, primary_key=True),
    _required("state", Text),
    Column("reason", Text),
    CheckConstraint("state IN ('done', 'excluded', 'failed')", name="state"),
    CheckConstraint("(reason IS NULL) = (state = 'done')", name="reason"),
    sqlite_with_rowid=False,
)

jobs = _entity(
    "jobs",
    _required("kind", Text),
    _owner("experiment_id", "experiments", nullable=True, index=True),
    _owner("run_id", "runs", nullable=True, index=True),
    Column("reader", Text),
    _required("needs", Text),  # jobs that share it can all be done on a machine, or none can
    _required("payload", Json),
    _required("size", Integer),
    _counter("progress"),
    _required("state", Text, server_default="queued"),
    _counter("niceness"),
    _counter("not_before", Double),
    _counter("attempts"),
    _counter("deaths"),  # of its workers, since it last made progress
    _counter("saves"),
    Column("token", Text),
    Column("host", Text),
    Column("lease_until", Double),
    Column("error", Text),
    _counter("seconds", Double),
    _counter("gpu_seconds", Double),
    _counter("calls"),
    _counter("tokens", BigInteger),
    CheckConstraint(
        "state IN ('queued', 'running', 'done', 'failed', 'cancelled', 'skipped')", name="state"
    ),
    CheckConstraint(
        "(state = 'running') = (token IS NOT NULL AND lease_until IS NOT NULL)", name="lease"
    ),
    Index(None, "state", "niceness", "id"),
    Index(None, "state", "reader", "niceness", "id"),
)

waits = _table(
    "waits",
    _owner("job_id", "jobs", primary_key=True),
    _owner("on_id", "jobs", primary_key=True, index=True),
)

# Who is reading a question now, so that overlapping experiments never pay for a prompt twice.
holds = _table(
    "holds",
    Column("identity", Text, primary_key=True),
    Column("question_id", Integer, primary_key=True),
    _owner("job_id", "jobs", index=True),
)
