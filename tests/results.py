"""What a database says, in a form that can be compared with another's."""

from tests import planted

VIEWS = [
    *("v_predictions", "v_accuracy", "v_position_gap", "v_amplification"),
    *("v_contexts", "v_exclusions", "v_failures", "v_recall"),
]


def fill(tracker, folder):
    tracker.import_dataset("things", planted.write_dataset(folder, 12, images=True))
    (folder / "3.png").unlink()
    tracker.import_dataset("lacking", folder)
    for dataset in ("things", "lacking"):
        options = {"k": [0, 1, 4], "slots": "all,native,none", "seeds": [0, 1]}
        tracker.enqueue(
            reader="planted:text_last=6", dataset=dataset, intervention="no-image", **options
        )
    tracker.work()
    tracker.rescore(None, "subspan")
    return tracker


def view_rows(tracker):
    return {view: tracker.sql(f"SELECT * FROM {view}") for view in VIEWS}


def all_views(tracker):
    return {
        view: sorted(repr({k: v for k, v in row.items() if k != "seconds"}) for row in rows)
        for view, rows in view_rows(tracker).items()
    }


def count(tracker, source="v_predictions"):
    return tracker.sql(f"SELECT COUNT(*) AS n FROM {source}")[0]["n"]


def column(tracker, query):
    return [next(iter(row.values())) for row in tracker.sql(query)]
