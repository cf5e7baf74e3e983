"""Schema, queries and the queue: the only place that speaks SQL."""
