-- Every cell under every scorer, by the names that the user typed. The other views build on it.
CREATE VIEW tracker_scored_cells AS
SELECT e.name AS experiment, d.name AS dataset, r.reader, e.retriever, e.template, g.scorer,
       c.k, c.seed, c.arm AS intervention, c.slot, c.position,
       c.id AS cell_id, g.id AS scoring_id, r.id AS run_id
FROM tracker_experiments e
JOIN tracker_datasets d ON d.id = e.dataset_id
JOIN tracker_runs r ON r.experiment_id = e.id
JOIN tracker_cells c ON c.run_id = r.id
JOIN tracker_scorings g ON g.experiment_id = e.id;

CREATE VIEW v_predictions AS
SELECT c.experiment, c.dataset, c.reader, c.retriever, c.template, c.scorer, c.k, c.seed,
       c.intervention, c.slot, c.position, p.id AS prediction_id, q.name AS question_id, q.entity,
       p.gold_retrieved, p.text AS prediction, s.correct, p.prompt_tokens, p.finish_reason,
       p.completion_tokens, p.seconds, p.gold_slot, q.text AS question, q.question_type
FROM tracker_scored_cells c
JOIN tracker_scores s ON s.scoring_id = c.scoring_id AND s.cell_id = c.cell_id
JOIN tracker_predictions p ON p.cell_id = s.cell_id AND p.question_id = s.question_id
JOIN tracker_questions q ON q.id = p.question_id
WHERE s.correct IS NOT NULL;

CREATE VIEW v_accuracy AS
SELECT c.experiment, c.dataset, c.reader, c.retriever, c.template, c.scorer, c.k, c.seed,
       c.intervention, c.slot, c.position, c.n,
       CAST(c.right_answers AS DOUBLE PRECISION) / c.n AS accuracy, c.made - c.n AS unscored
FROM ({cell_counts}) c
WHERE c.made > 0;

CREATE VIEW v_position_gap AS
SELECT t.experiment, t.dataset, t.reader, t.retriever, t.template, t.scorer, t.k, t.seed,
       t.intervention, t.n,
       CAST(t.right_first AS DOUBLE PRECISION) / t.n AS accuracy_first,
       CAST(t.right_last AS DOUBLE PRECISION) / t.n AS accuracy_last,
       CAST(t.right_first - t.right_last AS DOUBLE PRECISION) / t.n AS gap,
       t.right_first - t.right_both AS first_only, t.right_last - t.right_both AS last_only
FROM ({paired_counts}) t;

CREATE VIEW v_amplification AS
WITH controls AS (
    SELECT c.experiment, c.reader, c.scorer, c.k, c.seed, c.intervention AS control,
           c.experiment AS control_experiment, c.intervention AS control_arm,
           c.scorer AS control_scorer
    FROM tracker_scored_cells c
    JOIN tracker_cells own ON own.id = c.cell_id
    WHERE own.is_control AND c.position = 'first'
    UNION ALL
    SELECT c.experiment, c.reader, c.scorer, c.k, c.seed, d.name, other.name, 'none', g.scorer
    FROM tracker_scored_cells c
    JOIN tracker_experiments e ON e.name = c.experiment
    JOIN tracker_experiments other ON other.id = e.control_id
    JOIN tracker_datasets d ON d.id = other.dataset_id
    JOIN tracker_scorings g ON g.experiment_id = other.id AND g.is_primary
    WHERE c.intervention = 'none' AND c.position = 'first'
), gaps AS (SELECT * FROM v_position_gap)
SELECT b.experiment, b.dataset, b.reader, b.retriever, b.template, b.scorer, b.k, b.seed,
       x.control, x.control_experiment, b.gap, t.gap AS control_gap,
       b.gap / NULLIF(t.gap, 0) AS ratio, b.n, t.n AS control_n
FROM controls x
JOIN gaps b ON b.experiment = x.experiment AND b.reader = x.reader AND b.scorer = x.scorer
           AND b.k = x.k AND b.seed = x.seed AND b.intervention = 'none'
JOIN gaps t ON t.experiment = x.control_experiment AND t.reader = x.reader
           AND t.scorer = x.control_scorer AND t.k = x.k AND t.seed = x.seed
           AND t.intervention = x.control_arm;

CREATE VIEW v_contexts AS
SELECT p.id AS prediction_id, {context_columns}
FROM tracker_predictions p, {context_items};

CREATE VIEW v_exclusions AS
SELECT e.name AS experiment, r.reader, q.name AS question_id, o.reason
FROM tracker_outcomes o
JOIN tracker_runs r ON r.id = o.run_id
JOIN tracker_experiments e ON e.id = r.experiment_id
JOIN tracker_questions q ON q.id = o.question_id
WHERE o.state = 'excluded';

CREATE VIEW v_failures AS
SELECT c.experiment, c.dataset, c.reader, c.retriever, c.template, c.scorer, c.k, c.seed,
       c.intervention, c.slot, c.position, p.id AS prediction_id, q.name AS question_id,
       p.text AS prediction, s.bucket, {source_columns}
FROM tracker_scored_cells c
JOIN tracker_scores s ON s.scoring_id = c.scoring_id AND s.cell_id = c.cell_id
JOIN tracker_predictions p ON p.cell_id = s.cell_id AND p.question_id = s.question_id
JOIN tracker_questions q ON q.id = p.question_id
WHERE s.correct = 0;

CREATE VIEW v_recall AS
WITH cutoffs AS (
    SELECT 1 AS k UNION SELECT 3 UNION SELECT 5 UNION SELECT 10 UNION SELECT 20 UNION SELECT 50
    UNION SELECT k FROM tracker_cells WHERE k > 0
)
SELECT d.name AS dataset, r.retriever, cutoffs.k, COUNT(*) AS n,
       CAST(SUM(CASE WHEN c.gold_rank <= cutoffs.k THEN 1 ELSE 0 END) AS DOUBLE PRECISION)
           / COUNT(*) AS recall,
       r.id AS ranking_id
FROM tracker_rankings r
JOIN tracker_datasets d ON d.id = r.dataset_id
JOIN tracker_candidates c ON c.ranking_id = r.id
JOIN cutoffs ON cutoffs.k <= r.depth
GROUP BY d.name, r.retriever, r.id, cutoffs.k;
