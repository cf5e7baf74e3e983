import itertools

import pytest

from tests.cli import invoke
from tests.mock_server import FAULTS, MockServer, completion, error
from tests.real_server import transformers_serve, unsplit_smolvlm
from tests.results import column, count

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "tracker.db")


def test_no_error_of_a_faulty_server_is_scored_and_its_key_is_not_stored(
    lab, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    faults = dict(enumerate([*FAULTS.values(), error(400, f"bad request from {KEY}")]))
    overflowing, passing = len(faults), len(faults) + 1
    flaky = itertools.chain([error(429, "slow down")], itertools.repeat(completion("fine")))

    def respond(request):
        number = int(request.text.split("number ")[1].partition("?")[0])
        if number == overflowing:
            return error(400, "This model's maximum context length is 8 tokens")
        return next(flaky) if number == passing else faults.get(number, completion("fine"))

    with MockServer(respond) as server:
        lab.enqueue(reader=f"openai:model=m,base_url={server.base_url},retries=1", k=2)
        assert not lab.work(lease=2).ok
    (status,) = lab.status()
    assert (status.failed, status.excluded) == (len(faults), 1)
    assert column(lab, "SELECT prediction FROM v_predictions") == ["fine"] * 2 * (19 - len(faults))
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.glob("tracker.db*"))


@pytest.mark.slow
def test_an_experiment_on_a_real_server(db, open_tracker, tmp_path):
    with transformers_serve(unsplit_smolvlm(tmp_path / "model"), tmp_path / "log") as server:
        reader = f"openai:model={server['model']},base_url={server['base_url']},timeout=300"
        options = ["--k", 2, "--limit", 3, "--template", "question-last"]
        invoke(db, "run", "--reader", reader, *options)
    assert (
        count(open_tracker(db), "v_predictions WHERE prediction <> '' AND prompt_tokens > 64") == 6
    )
