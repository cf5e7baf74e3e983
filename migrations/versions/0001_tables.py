"""The first format: tables and views."""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# The views' other SQL is the same on both databases.
DIALECT_SQL = {
    "sqlite": {
        # json_each stands in for a lateral join: one scan a pair of cells, and only for the pairs
        # that a filter leaves. GROUP BY would sort every score first.
        "paired_counts": """
            SELECT f.*,
                   CAST(json_extract(t.value, '$[0]') AS INTEGER) AS n,
                   CAST(json_extract(t.value, '$[1]') AS INTEGER) AS right_first,
                   CAST(json_extract(t.value, '$[2]') AS INTEGER) AS right_last,
                   CAST(json_extract(t.value, '$[3]') AS INTEGER) AS right_both
            FROM tracker_scored_cells f
            JOIN tracker_cells l ON l.run_id = f.run_id AND l.arm = f.intervention
                                AND l.k = f.k AND l.seed = f.seed AND l.position = 'last'
            CROSS JOIN json_each((
                SELECT json_array(json_array(
                    COUNT(*), SUM(a.correct), SUM(b.correct), SUM(a.correct * b.correct)))
                FROM tracker_scores a CROSS JOIN tracker_scores b
                WHERE a.scoring_id = f.scoring_id AND a.cell_id = f.cell_id
                  AND b.scoring_id = f.scoring_id AND b.cell_id = l.id
                  AND b.question_id = a.question_id AND a.correct + b.correct IS NOT NULL
            )) t
            WHERE f.position = 'first' AND CAST(json_extract(t.value, '$[0]') AS INTEGER) > 0""",
        "cell_counts": """
            SELECT c.*, CAST(json_extract(t.value, '$[0]') AS INTEGER) AS made,
                   CAST(json_extract(t.value, '$[1]') AS INTEGER) AS n,
                   CAST(json_extract(t.value, '$[2]') AS INTEGER) AS right_answers
            FROM tracker_scored_cells c
            CROSS JOIN json_each((
                SELECT json_array(json_array(COUNT(*), COUNT(s.correct), SUM(s.correct)))
                FROM tracker_scores s WHERE s.scoring_id = c.scoring_id AND s.cell_id = c.cell_id
            )) t""",
        "context_items": "json_each(p.passages) item",
        # DuckDB runs these views too, and its json_extract keeps a string's quotes. An object's
        # key is plain text in both. `->>` would be shorter, but needs SQLite 3.38.
        "context_columns": """CAST(item.key AS INTEGER) AS slot,
            (SELECT key FROM json_each(
                '{' || json_quote(json_extract(item.value, '$[0]')) || ': 0}')) AS passage_id,
            CAST(json_extract(item.value, '$[1]') AS INTEGER) AS is_gold,
            CAST(json_extract(item.value, '$[2]') AS INTEGER) AS retrieval_rank""",
        "source_columns": """CAST(json_extract(s.source_slots, '$[0]') AS INTEGER) AS source_slot,
            (SELECT key FROM json_each(CASE WHEN s.source_slots IS NOT NULL THEN
                '{' || json_quote(json_extract(
                    p.passages, '$[' || json_extract(s.source_slots, '$[0]') || '][0]')) || ': 0}'
                END)) AS source_passage_id,
            json_array_length(s.source_slots) AS sources""",
    },
    "postgresql": {
        # A FULL JOIN is never a nested loop, so this stays linear under any row estimate.
        "paired_counts": """
            SELECT f.*, t.*
            FROM tracker_scored_cells f
            JOIN tracker_cells l ON l.run_id = f.run_id AND l.arm = f.intervention
                                AND l.k = f.k AND l.seed = f.seed AND l.position = 'last'
            CROSS JOIN LATERAL (
                SELECT COUNT(a.correct + b.correct) AS n,
                       SUM(a.correct + 0 * b.correct) AS right_first,
                       SUM(b.correct + 0 * a.correct) AS right_last,
                       SUM(a.correct * b.correct) AS right_both
                FROM (SELECT question_id, correct FROM tracker_scores
                      WHERE scoring_id = f.scoring_id AND cell_id = f.cell_id) a
                FULL JOIN (SELECT question_id, correct FROM tracker_scores
                           WHERE scoring_id = f.scoring_id AND cell_id = l.id) b USING (question_id)
            ) t
            WHERE f.position = 'first' AND t.n > 0""",
        "cell_counts": """
            SELECT c.*, t.*
            FROM tracker_scored_cells c
            CROSS JOIN LATERAL (
                SELECT COUNT(*) AS made, COUNT(s.correct) AS n, SUM(s.correct) AS right_answers
                FROM tracker_scores s WHERE s.scoring_id = c.scoring_id AND s.cell_id = c.cell_id
            ) t""",
        "context_items": "json_array_elements(p.passages) WITH ORDINALITY item(value, number)",
        "context_columns": """CAST(item.number - 1 AS INTEGER) AS slot,
            item.value ->> 0 AS passage_id,
            CAST(item.value ->> 1 AS INTEGER) AS is_gold,
            CAST(item.value ->> 2 AS INTEGER) AS retrieval_rank""",
        "source_columns": """CAST(s.source_slots ->> 0 AS INTEGER) AS source_slot,
            p.passages -> CAST(s.source_slots ->> 0 AS INTEGER) ->> 0 AS source_passage_id,
            json_array_length(s.source_slots) AS sources""",
    },
}


def upgrade() -> None:
    create_tables()
    views = Path(__file__).with_name("0001_views.sql").read_text(encoding="utf-8")
    for statement in views.format(**DIALECT_SQL[op.get_bind().dialect.name]).split(";")[:-1]:
        op.execute(statement)


def create_tables() -> None:
    op.create_table(
        "tracker_calls",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("prompt_tokens", sa.Integer(), nullable=True),
        sa.Column("completion_tokens", sa.Integer(), nullable=True),
        sa.Column("finish_reason", sa.Text(), nullable=False),
        sa.Column("logprob", sa.Double(), nullable=True),
        sa.Column("attention", sa.JSON(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("tracker_calls_pk")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tracker_datasets",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("scorer", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("summary", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_datasets_pk")),
        sa.UniqueConstraint("name", name=op.f("tracker_datasets_name_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tracker_images",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("tracker_images_pk")),
    )
    op.create_table(
        "tracker_passages",
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("dataset_id", "number", name=op.f("tracker_passages_pk")),
        sa.UniqueConstraint("dataset_id", "name", name=op.f("tracker_passages_dataset_id_uq")),
    )
    op.create_table(
        "tracker_questions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("image_name", sa.Text(), nullable=True),
        sa.Column("image", sa.Text(), nullable=True),
        sa.Column("answers", sa.JSON(), nullable=False),
        sa.Column("gold", sa.JSON(), nullable=False),
        sa.Column("entity", sa.Text(), nullable=True),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("question_type", sa.Text(), nullable=True),
        sa.Column("answer_range", sa.JSON(), nullable=True),
        sa.Column("retrieval_instruction", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["dataset_id"],
            ["tracker_datasets.id"],
            name=op.f("tracker_questions_dataset_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["image"], ["tracker_images.sha256"], name=op.f("tracker_questions_image_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_questions_pk")),
        sa.UniqueConstraint("dataset_id", "name", name=op.f("tracker_questions_dataset_id_uq")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("tracker_questions_image_ix"), "tracker_questions", ["image"], unique=False
    )
    op.create_table(
        "tracker_rankings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("retriever", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("plugin_key", sa.Text(), nullable=True),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("uses_labels", sa.Boolean(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["dataset_id"],
            ["tracker_datasets.id"],
            name=op.f("tracker_rankings_dataset_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_rankings_pk")),
        sa.UniqueConstraint("dataset_id", "key", name=op.f("tracker_rankings_dataset_id_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tracker_shards",
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("encoding", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"],
            ["tracker_datasets.id"],
            name=op.f("tracker_shards_dataset_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("dataset_id", "encoding", "number", name=op.f("tracker_shards_pk")),
    )
    op.create_table(
        "tracker_candidates",
        sa.Column("ranking_id", sa.Integer(), nullable=False),
        sa.Column("question_id", sa.Integer(), nullable=False),
        sa.Column("gold_rank", sa.Integer(), nullable=True),
        sa.Column("passages", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["question_id"],
            ["tracker_questions.id"],
            name=op.f("tracker_candidates_question_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["ranking_id"],
            ["tracker_rankings.id"],
            name=op.f("tracker_candidates_ranking_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("ranking_id", "question_id", name=op.f("tracker_candidates_pk")),
    )
    op.create_index(
        op.f("tracker_candidates_question_id_ix"),
        "tracker_candidates",
        ["question_id"],
        unique=False,
    )
    op.create_table(
        "tracker_experiments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("ranking_id", sa.Integer(), nullable=False),
        sa.Column("retriever", sa.Text(), nullable=False),
        sa.Column("template", sa.Text(), nullable=False),
        sa.Column("design", sa.JSON(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("control_id", sa.Integer(), nullable=True),
        sa.Column("stopping", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "stopping IN ('fixed', 'until-decided', 'continued')",
            name=op.f("tracker_experiments_stopping_ck"),
        ),
        sa.ForeignKeyConstraint(
            ["control_id"],
            ["tracker_experiments.id"],
            name=op.f("tracker_experiments_control_id_fk"),
        ),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["tracker_datasets.id"], name=op.f("tracker_experiments_dataset_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["ranking_id"], ["tracker_rankings.id"], name=op.f("tracker_experiments_ranking_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_experiments_pk")),
        sa.UniqueConstraint("name", name=op.f("tracker_experiments_name_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tracker_runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=True),
        sa.Column("settings", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["tracker_experiments.id"],
            name=op.f("tracker_runs_experiment_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_runs_pk")),
        sa.UniqueConstraint("experiment_id", "reader", name=op.f("tracker_runs_experiment_id_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tracker_samples",
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("question_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["tracker_experiments.id"],
            name=op.f("tracker_samples_experiment_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["question_id"],
            ["tracker_questions.id"],
            name=op.f("tracker_samples_question_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("experiment_id", "turn", name=op.f("tracker_samples_pk")),
        sa.UniqueConstraint(
            "experiment_id", "question_id", name=op.f("tracker_samples_experiment_id_uq")
        ),
    )
    op.create_index(
        op.f("tracker_samples_question_id_ix"), "tracker_samples", ["question_id"], unique=False
    )
    op.create_table(
        "tracker_scorings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("scorer", sa.Text(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("is_primary", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["tracker_experiments.id"],
            name=op.f("tracker_scorings_experiment_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_scorings_pk")),
        sa.UniqueConstraint(
            "experiment_id", "scorer", name=op.f("tracker_scorings_experiment_id_uq")
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tracker_cells",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("arm", sa.Text(), nullable=False),
        sa.Column("k", sa.Integer(), nullable=False),
        sa.Column("seed", sa.Integer(), nullable=False),
        sa.Column("placement", sa.Text(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=True),
        sa.Column("position", sa.Text(), nullable=False),
        sa.Column("is_control", sa.Boolean(), nullable=False),
        sa.Column("uses_labels", sa.Boolean(), nullable=False),
        sa.Column("stopped", sa.Boolean(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("first_prediction", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["tracker_runs.id"],
            name=op.f("tracker_cells_run_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_cells_pk")),
        sa.UniqueConstraint(
            "run_id", "arm", "k", "seed", "placement", name=op.f("tracker_cells_run_id_uq")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("tracker_cells_key_ix"), "tracker_cells", ["key"], unique=False)
    op.create_table(
        "tracker_environments",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["tracker_runs.id"],
            name=op.f("tracker_environments_run_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("run_id", "key", name=op.f("tracker_environments_pk")),
    )
    op.create_table(
        "tracker_jobs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=True),
        sa.Column("run_id", sa.Integer(), nullable=True),
        sa.Column("reader", sa.Text(), nullable=True),
        sa.Column("needs", sa.Text(), nullable=False),
        sa.Column("payload", sa.JSON(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("progress", sa.Integer(), server_default="0", nullable=False),
        sa.Column("state", sa.Text(), server_default="queued", nullable=False),
        sa.Column("niceness", sa.Integer(), server_default="0", nullable=False),
        sa.Column("not_before", sa.Double(), server_default="0", nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("deaths", sa.Integer(), server_default="0", nullable=False),
        sa.Column("saves", sa.Integer(), server_default="0", nullable=False),
        sa.Column("token", sa.Text(), nullable=True),
        sa.Column("host", sa.Text(), nullable=True),
        sa.Column("lease_until", sa.Double(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("seconds", sa.Double(), server_default="0", nullable=False),
        sa.Column("gpu_seconds", sa.Double(), server_default="0", nullable=False),
        sa.Column("calls", sa.Integer(), server_default="0", nullable=False),
        sa.Column("tokens", sa.BigInteger(), server_default="0", nullable=False),
        sa.CheckConstraint(
            "(state = 'running') = (token IS NOT NULL AND lease_until IS NOT NULL)",
            name=op.f("tracker_jobs_lease_ck"),
        ),
        sa.CheckConstraint(
            "state IN ('queued', 'running', 'done', 'failed', 'cancelled', 'skipped')",
            name=op.f("tracker_jobs_state_ck"),
        ),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["tracker_experiments.id"],
            name=op.f("tracker_jobs_experiment_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["tracker_runs.id"], name=op.f("tracker_jobs_run_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_jobs_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("tracker_jobs_experiment_id_ix"), "tracker_jobs", ["experiment_id"], unique=False
    )
    op.create_index(op.f("tracker_jobs_run_id_ix"), "tracker_jobs", ["run_id"], unique=False)
    op.create_index(
        op.f("tracker_jobs_state_niceness_id_ix"),
        "tracker_jobs",
        ["state", "niceness", "id"],
        unique=False,
    )
    op.create_index(
        op.f("tracker_jobs_state_reader_niceness_id_ix"),
        "tracker_jobs",
        ["state", "reader", "niceness", "id"],
        unique=False,
    )
    op.create_table(
        "tracker_outcomes",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("question_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "(reason IS NULL) = (state = 'done')", name=op.f("tracker_outcomes_reason_ck")
        ),
        sa.CheckConstraint(
            "state IN ('done', 'excluded', 'failed')", name=op.f("tracker_outcomes_state_ck")
        ),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["tracker_runs.id"],
            name=op.f("tracker_outcomes_run_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("run_id", "question_id", name=op.f("tracker_outcomes_pk")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tracker_scores",
        sa.Column("scoring_id", sa.Integer(), nullable=False),
        sa.Column("cell_id", sa.Integer(), nullable=False),
        sa.Column("question_id", sa.Integer(), nullable=False),
        sa.Column("correct", sa.SmallInteger(), nullable=True),
        sa.Column("bucket", sa.Text(), nullable=True),
        sa.Column("source_slots", sa.JSON(), nullable=True),
        sa.CheckConstraint("correct IN (0, 1)", name=op.f("tracker_scores_correct_ck")),
        sa.ForeignKeyConstraint(
            ["scoring_id"],
            ["tracker_scorings.id"],
            name=op.f("tracker_scores_scoring_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "scoring_id", "cell_id", "question_id", name=op.f("tracker_scores_pk")
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tracker_holds",
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("question_id", sa.Integer(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["tracker_jobs.id"],
            name=op.f("tracker_holds_job_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("identity", "question_id", name=op.f("tracker_holds_pk")),
    )
    op.create_index(op.f("tracker_holds_job_id_ix"), "tracker_holds", ["job_id"], unique=False)
    op.create_table(
        "tracker_predictions",
        sa.Column(
            "id",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            autoincrement=False,
            nullable=False,
        ),
        sa.Column("cell_id", sa.Integer(), nullable=False),
        sa.Column("question_id", sa.Integer(), nullable=False),
        sa.Column("gold_retrieved", sa.SmallInteger(), nullable=False),
        sa.Column("gold_slot", sa.Integer(), nullable=True),
        sa.Column("prompt_tokens", sa.Integer(), nullable=True),
        sa.Column("completion_tokens", sa.Integer(), nullable=True),
        sa.Column("finish_reason", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("passages", sa.JSON(), nullable=False),
        sa.Column("prompt", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["cell_id"],
            ["tracker_cells.id"],
            name=op.f("tracker_predictions_cell_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tracker_predictions_pk")),
        sa.UniqueConstraint("cell_id", "question_id", name=op.f("tracker_predictions_cell_id_uq")),
    )
    op.create_table(
        "tracker_waits",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("on_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["tracker_jobs.id"],
            name=op.f("tracker_waits_job_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["on_id"], ["tracker_jobs.id"], name=op.f("tracker_waits_on_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "on_id", name=op.f("tracker_waits_pk")),
    )
    op.create_index(op.f("tracker_waits_on_id_ix"), "tracker_waits", ["on_id"], unique=False)
