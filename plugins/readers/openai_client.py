"""One request to a chat server: an answer, or an error of the right kind that holds no key."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, Literal

import openai
from pydantic import BaseModel, Field, ValidationError

from tracker import Answer, PromptTooLong, TrackerError, Unavailable

_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|maximum model length|model takes at most|prompt is too long"
    r"|exceeds the maximum (allowed length|number of tokens)",
    re.IGNORECASE,
)
_NOT_SERVED = re.compile(
    r"is pinned to|model_not_found|(invalid|unknown) model|insufficient_quota|api key not valid",
    re.IGNORECASE,
)
_REFUSED_STATUSES = (401, 402, 403, 404, 405)
_ENDED_BY_THE_MODEL = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    """The client's own types accept any body, unchecked."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None
    error: Literal[None] = None


class _Model(BaseModel):
    id: str
    owned_by: str | None = None
    root: str | None = None


class _Models(BaseModel):
    data: list[_Model]


class ChatClient:
    def __init__(self, base_url: str, timeout: float, retries: int) -> None:
        self._url = base_url
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise Unavailable("OPENAI_API_KEY holds a space or a character that no key has")
        # The client retries 408, 409, 429, 5xx and timeouts, with back-off and Retry-After.
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=self._key or "none",
            timeout=openai.Timeout(timeout, connect=min(timeout, 10.0)),
            max_retries=retries,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def listing(self, model: str) -> dict[str, str]:
        """What the server's list of models says of this one. Many servers say nothing."""
        try:
            body = self._client.models.with_raw_response.list().content
            listed = _Models.model_validate_json(body).data
        except ValidationError:
            return {}
        except openai.APIError as error:
            if getattr(error, "status_code", None) in (400, 403, 404, 405, 501):
                return {}
            failure = self._failure(error)
        else:
            entries = (entry.model_dump(exclude_none=True) for entry in listed if entry.id == model)
            return {name: text for name, text in next(entries, {}).items() if not self._leaks(text)}
        # Raised out here, so that the client's error, which may quote the key, is not chained.
        raise Unavailable(str(failure))

    def complete(self, fields: Mapping[str, Any], messages: list[Any]) -> Answer | TrackerError:
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=fields["model"], messages=messages, extra_body=fields
            )
            completion = _Completion.model_validate_json(response.content)
        except openai.APIError as error:
            return self._failure(error)
        except ValidationError:
            return TrackerError(self._said("sent no answer", response.text))
        choice, usage = completion.choices[0], completion.usage or _Usage()
        text = choice.message.content or choice.message.refusal or ""
        if self._leaks(text):
            return TrackerError(self._said("sent the key in place of an answer", text))
        cut = choice.finish_reason == "length"
        if not cut and choice.finish_reason not in _ENDED_BY_THE_MODEL:
            return TrackerError(self._said("broke off its answer", choice.finish_reason))
        if cut and not text:
            return TrackerError(
                "the model used all its tokens before it began to answer; if it reasons first, "
                "turn that off with extra_body=, or raise max_new_tokens="
            )
        reason = "length" if cut else "stop"
        return Answer(text.strip(), usage.prompt_tokens, usage.completion_tokens, reason)

    def _failure(self, error: openai.APIError) -> TrackerError:
        if not isinstance(error, openai.APIStatusError):
            cause = error.__cause__ or error
            # By name, since the client has changed its HTTP library between releases.
            if type(cause).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError"):
                return Unavailable(self._said("cannot be reached", str(cause)))
            return TrackerError(self._said("did not reply", str(cause) or error.message))
        status, body = error.status_code, error.body
        detail = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
        said = self._said(f"replied {status}", detail)
        if status in (400, 413, 422) and _TOO_LONG.search(detail):
            return PromptTooLong(said)
        if status < 400 or status in _REFUSED_STATUSES or _NOT_SERVED.search(detail):
            return Unavailable(f"{said}\nCheck base_url, model and OPENAI_API_KEY.")
        return TrackerError(said)

    def _said(self, event: str, detail: str) -> str:
        return f"{self._url} {event}: {' '.join(self._without_key(detail).split())[:300]}"

    def _leaks(self, text: str) -> bool:
        # A local server's key may be a word, such as "vllm", that turns up by chance.
        return len(self._key) >= 12 and self._key in text

    def _without_key(self, text: str) -> str:
        if not self._key:
            return text
        # JSON may escape a key's slashes and quotes.
        return re.sub(r"\\*".join(map(re.escape, self._key)), "[key]", text)
