import json

import pytest

from tests import planted
from tests.cli import finish, invoke, start
from tests.results import column


@pytest.fixture
def lab(db, open_tracker, tmp_path):
    tracker = open_tracker(db)
    tracker.import_dataset("d", planted.write_dataset(tmp_path / "d", questions=400, images=True))
    return tracker


def sizes(tracker, name):
    query = f"SELECT intervention, position, n FROM v_accuracy WHERE experiment = '{name}'"
    return {(row["intervention"], row["position"]): row["n"] for row in tracker.sql(query)}


def test_a_clear_gap_stops_early_and_can_be_continued(lab, db):
    lab.enqueue(reader="planted", k=3, until_decided=True, name="e")
    assert lab.work().ok
    (read,) = set(sizes(lab, "e").values())
    assert 6 <= read <= 60 and lab.status()[0].state == "done"
    invoke(db, "continue", "e")
    assert lab.work().ok
    assert set(sizes(lab, "e").values()) == {400}
    assert lab.status()[0].calls == 1200


def test_each_comparison_stops_on_its_own(lab):
    # The baseline's gap is large and the arm's is zero, which takes longer to show.
    options = {"reader": "planted:last=0,text_last=8", "intervention": "no-image"}
    lab.enqueue(k=3, until_decided=True, name="e", **options)
    lab.work()
    read = sizes(lab, "e")
    assert read["none", "first"] < read["no-image", "first"] == read["no-image", "last"] < 400
    lab.continue_to_end("e")
    lab.work()
    assert set(sizes(lab, "e").values()) == {400}
    assert column(lab, "SELECT gap FROM v_position_gap ORDER BY gap") == [0, 0.8]


def test_the_verdict_does_not_depend_on_worker_timing(lab, db):
    def verdict(name):
        (gap,) = json.loads(invoke(db, "report", name, "--format", "json").stdout)["gaps"]
        return [gap[key] for key in ("n", "gap", "ci_low", "ci_high", "p", "method")]

    lab.enqueue(reader="planted:last=6", k=3, until_decided=True, name="alone")
    lab.work()
    lab.enqueue(reader="planted:last=6,delay=0.2", k=3, until_decided=True, name="crowd")
    for worker in [start(db, "work") for _ in range(3)]:
        finish(worker)
    assert verdict("crowd") == verdict("alone")
