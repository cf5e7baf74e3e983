import base64
import io
import json
import socket
import threading
import time
import traceback

import PIL.Image
import pytest

from tests.mock_server import FAULTS, PASSING_FAULTS, MockServer, Reply, completion, error
from tests.real_server import transformers_serve, unsplit_smolvlm
from tracker import Answer, Image, Passage, PromptTooLong, Question, TrackerError, Unavailable
from tracker.protocol.templates import TEMPLATES
from tracker_plugins.readers.openai_server import OpenAIReader

KEY = "sk-test/0123456789abcdef"


@pytest.fixture(autouse=True)
def no_real_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def prompt(question="Which capital?", passages="ab", image=None):
    context = [Passage(text, text) for text in passages]
    return TEMPLATES["question-first"].prompt(Question("q", question, image), context)


def image_of(picture, kind="PNG", **options):
    data = io.BytesIO()
    picture.save(data, kind, **options)
    return Image.from_bytes(data.getvalue())


def reader_for(server, **options):
    return OpenAIReader(**{"model": "m", "base_url": server.base_url, "retries": 2} | options)


def sent_picture(request):
    url = request.body["messages"][1]["content"][0]["image_url"]["url"]
    return PIL.Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,"))))


def test_a_request_is_greedy_and_holds_only_standard_fields():
    with MockServer(lambda _: completion(" Algiers\n", "length")) as server:
        assert reader_for(server).read([prompt()]) == [Answer("Algiers", 100, 2, "length")]
    system, user = prompt().messages()
    assert server.requests[0].body == {
        "model": "m",
        "temperature": 0,
        "max_tokens": 32,
        "frequency_penalty": 0,
        "messages": [
            {"role": "system", "content": system.content[0]},
            {"role": "user", "content": user.content[0]},
        ],
    }


def test_the_image_goes_upright_and_without_loss():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    image = image_of(PIL.Image.effect_mandelbrot((40, 20), (-2, -1, 1, 1), 50), "JPEG", exif=exif)
    with MockServer() as server:
        reader_for(server).read([prompt(image=image)])
        reader_for(server, max_pixels=200).read([prompt(image=image)])
    whole, shrunk = map(sent_picture, server.requests)
    assert whole.tobytes() == image.open().tobytes()
    assert (whole.size, shrunk.size, dict(whole.getexif())) == ((20, 40), (10, 20), {})


def test_a_broken_image_fails_its_own_prompt():
    with MockServer() as server:
        broken, fine = reader_for(server).read([prompt(image=Image.from_bytes(b"?")), prompt()])
    assert isinstance(broken, Exception)
    assert fine.text == "Algiers"


@pytest.mark.parametrize(("asked", "sent"), [(None, 1.0), (1.05, 1.05)])
def test_vllm_is_told_the_penalty_and_its_weights_are_recorded(asked, sent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "vllm")
    models = Reply({"data": [{"id": "m", "owned_by": "vllm", "root": "org/weights"}]})
    with MockServer(models=models) as server:
        reader = reader_for(server, repetition_penalty=asked)
        settings = reader.settings()
        reader.read([prompt()])
    assert server.requests[0].body["repetition_penalty"] == sent
    assert settings["repetition_penalty"] == sent
    assert settings["weights"] == "org/weights"


def test_extra_fields_are_added_or_removed_and_recorded(tmp_path):
    path = tmp_path / "extra.json"
    path.write_text('{"max_tokens": null, "max_completion_tokens": 9}')
    with MockServer() as server:
        reader = reader_for(server, extra_body=str(path))
        reader.read([prompt()])
    assert "max_tokens" not in server.requests[0].body
    assert server.requests[0].body["max_completion_tokens"] == 9
    assert reader.settings()["max_completion_tokens"] == 9
    assert reader.version != reader_for(server).version
    path.write_text('{"messages": []}')
    with pytest.raises(TrackerError, match="without messages"):
        reader_for(server, extra_body=str(path))


def test_the_prompt_that_shares_most_goes_first_and_the_rest_together():
    orders = ["Gabc", "aGbc", "abcG", "abG"]
    prompts = [prompt(question, order) for question in ("One?", "Two?") for order in orders]
    texts = [each.messages()[1].content[0] for each in prompts]
    leaders, followers = threading.Barrier(2, timeout=20), threading.Barrier(6, timeout=20)

    def respond(request):
        (leaders if request.text in (texts[2], texts[6]) else followers).wait()
        return completion(request.text)

    with MockServer(respond) as server:
        assert [answer.text for answer in reader_for(server).read(prompts)] == texts
    assert {request.text for request in server.requests[:2]} == {texts[2], texts[6]}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_an_error_in_its_prompts_place(fault):
    with MockServer(lambda r: FAULTS[fault] if "Bad" in r.text else completion("fine")) as server:
        before, bad, after = reader_for(server, retries=1).read(
            list(map(prompt, ["A", "Bad", "C"]))
        )
    assert type(bad) is TrackerError
    assert before.text == after.text == "fine"
    assert len(server.requests) == 3 + (fault in PASSING_FAULTS)


@pytest.mark.parametrize("fault", [*PASSING_FAULTS, "timeout"])
def test_a_passing_fault_is_retried(fault):
    def respond(request):
        if len(server.requests) > 1:
            return completion("Algiers")
        return PASSING_FAULTS.get(fault) or time.sleep(3) or completion("late")

    with MockServer(respond) as server:
        assert reader_for(server, timeout=1).read([prompt()])[0].text == "Algiers"


def test_a_model_that_says_nothing_has_answered():
    with MockServer(lambda _: completion(None)) as server:
        assert reader_for(server).read([prompt()])[0].text == ""


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "This model's maximum context length is 8192 tokens."),
        error(400, "The prompt (length 9000) is longer than the maximum model length of 8192."),
        Reply({"detail": "The prompt has 9000 tokens, but the model takes at most 8192"}, 400),
        Reply({"error": {"message": "Too long.", "code": "context_length_exceeded"}}, 400),
    ],
)
def test_an_overflow_excludes_the_question(reply):
    with MockServer(lambda _: reply) as server:
        assert type(reader_for(server).read([prompt()])[0]) is PromptTooLong


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_stops_the_batch_and_keeps_finished_answers(status):
    def respond(request):
        return completion("kept") if len(server.requests) == 1 else error(status, "no")

    with MockServer(respond) as server:
        kept, *rest = reader_for(server, concurrency=1).read(list(map(prompt, "ABCD")))
    assert kept.text == "kept"
    assert [type(reply) for reply in rest] == [Unavailable] * 3
    assert len(server.requests) == 2


def test_a_server_that_is_down_is_unavailable():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        with pytest.raises(Unavailable, match="cannot be reached"):
            OpenAIReader(model="m", base_url=url, retries=0).settings()


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_the_key_is_sent_and_never_repeated(status, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    escaped = json.dumps({"error": f"bad key {KEY}"}).replace("/", "\\/").encode()
    with MockServer(lambda _: Reply(escaped, status)) as server:
        reader = reader_for(server)
        (failure,) = reader.read([prompt()])
        server.models = Reply(escaped, 401)
        with pytest.raises(Unavailable) as refusal:
            reader_for(server).settings()
    assert server.requests[0].authorization == f"Bearer {KEY}"
    assert "bad key [key]" in str(failure)
    shown = [reader, reader.settings(), reader.environment(), failure]
    assert KEY[-16:] not in repr(shown + traceback.format_exception(refusal.value))


def test_a_key_echoed_as_an_answer_or_a_model_is_not_passed_on(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    models = Reply({"data": [{"id": "m", "root": KEY}]})
    with MockServer(lambda request: completion(request.authorization), models) as server:
        reader = reader_for(server)
        (failure,) = reader.read([prompt()])
    assert type(failure) is TrackerError
    assert KEY not in repr([failure, reader.settings()])


@pytest.mark.parametrize(
    "url",
    [
        "http://me:secret@127.0.0.1/v1",
        "http://127.0.0.1/v1?key=secret",
        "127.0.0.1:8000",
        "http://127.0.0.1:secret",
        "",
    ],
)
def test_a_url_that_is_malformed_or_holds_a_secret_is_refused(url):
    with pytest.raises(TrackerError, match="base_url") as refusal:
        OpenAIReader(model="m", base_url=url)
    assert "secret" not in str(refusal.value)


def test_a_real_server_sees_the_image_and_reports_its_limits(tmp_path):
    colours = ["red", "blue"]
    images = [image_of(PIL.Image.new("RGB", (64, 64), colour)) for colour in colours]
    prompts = [prompt("What colour is the image?", "", image) for image in images]
    with transformers_serve(unsplit_smolvlm(tmp_path / "model"), tmp_path / "log") as options:
        reader = OpenAIReader(**options, max_new_tokens=8, timeout=300)
        *answers, overflow = reader.read([*prompts, prompt("Why? " * 9000)])
        (refusal,) = OpenAIReader(**options | {"model": "another"}).read(prompts[:1])
    for colour, answer in zip(colours, answers, strict=True):
        assert colour in answer.text.lower()
        assert 64 < answer.prompt_tokens < 128
    assert type(overflow) is PromptTooLong
    assert type(refusal) is Unavailable
