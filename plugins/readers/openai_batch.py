"""Sending prompts concurrently, in an order that lets the server's prefix cache hit."""

import base64
import io
import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import takewhile
from multiprocessing.pool import ThreadPool
from typing import Any

from tracker import Answer, Image, Message, Prompt, TrackerError, Unavailable
from tracker_plugins.readers.openai_client import ChatClient


class Batch:
    def __init__(
        self, client: ChatClient, fields: Mapping[str, Any], max_pixels: int | None
    ) -> None:
        self._client, self._fields = client, fields
        self._data_url = cache(lambda image: _data_url(image, max_pixels))
        self._unavailable: Unavailable | None = None

    def read(self, prompts: Sequence[Prompt], concurrency: int) -> list[Answer | Exception]:
        """A question's leader goes alone, and the rest follow once its prefixes are cached."""
        followers = _followers_by_leader(prompts)

        def ask(place: int) -> tuple[int, Answer | Exception]:
            return place, self._ask(prompts[place])

        replies, pending = {}, []
        # Unlike an executor's, these threads do not hold up a worker that was told to stop.
        with ThreadPool(concurrency) as pool:
            for leader, reply in pool.imap_unordered(ask, followers):
                replies[leader] = reply
                pending.append(pool.imap_unordered(ask, followers[leader]))
            for results in pending:
                replies.update(results)
        return [replies[place] for place in range(len(prompts))]

    def _ask(self, prompt: Prompt) -> Answer | Exception:
        if self._unavailable:
            return self._unavailable
        if prompt.reading != "plain":
            return TrackerError(f"a server cannot do the {prompt.reading} reading; use `hf`")
        try:
            messages = list(map(self._wire_format, prompt.messages()))
        except (OSError, TrackerError) as error:  # an image that does not decode
            return error
        reply = self._client.complete(self._fields, messages)
        if isinstance(reply, Unavailable):
            self._unavailable = reply
        return reply

    def _wire_format(self, message: Message) -> dict[str, Any]:
        texts = [item for item in message.content if isinstance(item, str)]
        if len(texts) == len(message.content):  # text-only models' templates want a plain string
            return {"role": message.role, "content": "".join(texts)}
        parts = [
            {"type": "text", "text": item}
            if isinstance(item, str)
            else {"type": "image_url", "image_url": {"url": self._data_url(item)}}
            for item in message.content
        ]
        return {"role": message.role, "content": parts}


def _followers_by_leader(prompts: Sequence[Prompt]) -> dict[int, list[int]]:
    """Of each question, the prompt that shares most with the others, and those in prefix order."""
    pieces = [
        [part.image.sha256 if part.image else part.text for part in prompt.rendered()]
        for prompt in prompts
    ]
    questions = defaultdict(list)
    for place, prompt in enumerate(prompts):
        images = tuple(part.image for part in prompt.parts if part.image)
        questions[prompt.question, images].append(place)

    def shared(place: int, others: list[int]) -> int:
        agreements = (map(operator.eq, pieces[place], pieces[other]) for other in others)
        return sum(sum(takewhile(bool, agreement)) for agreement in agreements)

    followers = {}
    for places in questions.values():
        _, leader = max((shared(place, places), place) for place in places)
        followers[leader] = sorted(set(places) - {leader}, key=pieces.__getitem__)
    return followers


def _data_url(image: Image, max_pixels: int | None) -> str:
    picture = image.open()
    if max_pixels:
        scale = math.sqrt(max_pixels / (picture.width * picture.height))
        if scale < 1:
            picture = picture.resize([max(1, int(side * scale)) for side in picture.size])
    picture.info.clear()  # the pixels are already upright sRGB, and a server must not redo that
    encoded = io.BytesIO()
    picture.save(encoded, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
