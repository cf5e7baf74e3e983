"""What a database says, in a form that can be compared with another's."""

VIEWS = [
    *("v_predictions", "v_accuracy", "v_position_gap", "v_amplification"),
    *("v_contexts", "v_exclusions", "v_failures", "v_recall"),
]


def all_views(tracker):
    def rows(view):
        found = tracker.sql(f"SELECT * FROM {view}")
        return sorted(repr({k: v for k, v in row.items() if k != "seconds"}) for row in found)

    return {view: rows(view) for view in VIEWS}


def count(tracker, source="v_predictions"):
    return tracker.sql(f"SELECT COUNT(*) AS n FROM {source}")[0]["n"]


def column(tracker, query):
    return [next(iter(row.values())) for row in tracker.sql(query)]
