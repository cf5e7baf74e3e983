"""An OpenAI-compatible server on loopback that misbehaves on request.

with MockServer(lambda request: completion("Algiers")) as server:
    OpenAIReader(model="m", base_url=server.base_url)
"""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Request(NamedTuple):
    body: dict
    authorization: str

    @property
    def text(self):
        """The user message without its images."""
        content = self.body["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


class Reply(NamedTuple):
    body: Any
    """JSON values, or bytes to send as they are."""
    status: int = 200


HANG_UP = Reply(None, 0)


def completion(content, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return Reply({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 2}})


def error(status, message):
    return Reply({"error": {"message": message, "code": status}}, status)


PASSING_FAULTS = {
    "rate limit": error(429, "slow down"),
    "plain 500": Reply(b"Internal Server Error", 500),
    "dead engine": Reply({"error": "engine died"}, 503),
    "hang-up": HANG_UP,
}
"""The reader retries these."""

FAULTS = PASSING_FAULTS | {
    "bad request": error(400, "no such field"),
    "content filter": completion("Algi", "content_filter"),
    "aborted": completion("Algi", "abort"),
    "unfinished": completion("Algi", None),
    "only reasoning": completion(None, "length"),
    "no choices": Reply({"choices": []}),
    "no message": Reply({"choices": [{"finish_reason": "stop"}]}),
    "content that is no text": completion(7),
    "error with status 200": Reply(
        {**completion("Algiers").body, "error": {"message": "upstream"}}
    ),
    "web page": Reply(b"<html>Sign in</html>"),
    "cut body": Reply(b'{"choices": [{"mess'),
}
"""Each fails its prompt, and none is an answer."""


class MockServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, respond=lambda request: completion("Algiers"), models=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.models = respond, models or error(404, "no list of models")
        self.requests = []
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(self.server.models)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, self.headers["Authorization"])
        self.server.requests.append(request)
        self._send(self.server.respond(request))

    def _send(self, reply):
        if reply is HANG_UP:
            return
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        with suppress(ConnectionError):  # a client that timed out has gone
            self.send_response(reply.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
