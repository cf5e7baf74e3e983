"""Reader calls: each looked up by its hash, and computed only if it was never stored."""

import platform
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tracker
from tracker.errors import OutOfMemory, PluginError, Unavailable
from tracker.hashing import digest, digest_text
from tracker.kinds import Reader
from tracker.model import Answer
from tracker.prompt import Prompt
from tracker.registry import Built
from tracker.running.toolbox import Toolbox, as_stored, settings_of
from tracker.store import answers
from tracker.store.answers import Call
from tracker.store.database import Database, DatabaseError
from tracker.store.queue import Spent
from tracker.text import storable

Group = dict[str, Prompt]
"""One question's prompts, by key."""


def call_key(identity: str, prompt: Prompt) -> str:
    pieces = [identity, prompt.reading]
    for part in prompt.rendered():
        content = part.image.sha256 if part.image else part.text
        pieces.append(f"{part.kind} {len(content)} {content}")
    return digest_text("\n".join(pieces))


class Calls:
    def __init__(self, database: Database, toolbox: Toolbox, reader: Built[Reader]) -> None:
        self.database, self.toolbox, self.reader = database, toolbox, reader
        self.settings = settings_of(reader)
        plugin = reader.plugin
        complete = plugin.settings_are_complete
        self.identity = digest(
            (plugin.version, reader.code) if complete else reader.key, self.settings
        )
        self.environment: dict[str, Any] | None = None
        self.unsaved: dict[str, Call] = {}
        self._most_at_once: int | None = None

    def read(self, questions: Sequence[Sequence[Prompt]]) -> list[list[Call] | Exception]:
        """For each question the calls of all its prompts, or the error that stopped one."""
        keyed = [[call_key(self.identity, prompt) for prompt in prompts] for prompts in questions]
        wanted = {key for keys in keyed for key in keys}
        known: dict[str, Call | Exception] = dict(self.unsaved)
        if wanted := wanted - known.keys():
            known |= self.database.read(answers.stored_calls, wanted)
        groups, asked = [], set(known)
        for keys, prompts in zip(keyed, questions, strict=True):
            if group := {
                k: prompt for k, prompt in zip(keys, prompts, strict=True) if k not in asked
            }:
                groups.append(group)
                asked.update(group)
        if groups:
            self._load()
            known |= self._compute(groups)
        results: list[list[Call] | Exception] = []
        for keys in keyed:
            found = [known[key] for key in keys]
            error = next((each for each in found if isinstance(each, Exception)), None)
            results.append(error or [each for each in found if isinstance(each, Call)])
        return results

    def spent(self) -> Spent:
        """What the unsaved calls cost."""
        new = self.unsaved.values()
        seconds = sum(call.seconds for call in new)
        tokens = sum((a.prompt_tokens or 0) + (a.completion_tokens or 0) for a, _ in new)
        return Spent(seconds, seconds * (self.environment or {}).get("gpus", 0), len(new), tokens)

    def _load(self) -> None:
        if self.environment is None:
            host = {"tracker": tracker.__version__, "python": platform.python_version()}
            host["platform"] = platform.platform()
            self.environment = as_stored({**host, **self.toolbox.loaded(self.reader).environment()})

    def _compute(self, groups: list[Group]) -> dict[str, Call | Exception]:
        batch = {key: prompt for group in groups for key, prompt in group.items()}
        if self._most_at_once is None or len(batch) <= self._most_at_once:
            try:
                return self._ask(batch)
            except (Unavailable, DatabaseError):
                raise
            except Exception as error:
                if _is_out_of_memory(error) and len(batch) > 1:
                    self._most_at_once = len(batch) - max(1, len(batch) // 4)
                elif len(groups) == 1 or isinstance(error, PluginError):
                    traceback.clear_frames(error.__traceback__)  # they hold the reader's tensors
                    return dict.fromkeys(batch, error)
                else:  # find the question that is at fault
                    return {k: v for group in groups for k, v in self._compute([group]).items()}
        if len(groups) == 1:
            items = list(batch.items())
            groups = [dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])]
        half = len(groups) // 2
        return self._compute(groups[:half]) | self._compute(groups[half:])

    def _ask(self, batch: Group) -> dict[str, Call | Exception]:
        started = time.perf_counter()
        replies = check_replies(
            self.reader.spec, self.reader.plugin.read(list(batch.values())), len(batch)
        )
        seconds = time.perf_counter() - started
        tokens = sum(reply.prompt_tokens or 1 for reply in replies if isinstance(reply, Answer))
        results: dict[str, Call | Exception] = {}
        for key, reply in zip(batch, replies, strict=True):
            if isinstance(reply, Answer):
                answer = replace(reply, text=storable(reply.text), call=key)
                share = seconds * (reply.prompt_tokens or 1) / tokens
                results[key] = self.unsaved[key] = Call(answer, share)
            else:
                results[key] = reply
        for reply in replies:
            if isinstance(reply, Unavailable):
                raise reply
        return results


def check_replies(spec: str, replies: Any, asked: int) -> list[Answer | Exception]:
    replies = list(replies or ())
    if len(replies) != asked:
        raise PluginError(f"reader {spec} returned {len(replies)} answers for {asked} prompts")
    for reply in replies:
        if not isinstance(reply, Exception) and not (
            isinstance(reply, Answer) and isinstance(reply.text, str)
        ):
            raise PluginError(f"reader {spec} must return tracker.Answer objects that hold text")
    return list(replies)


def _is_out_of_memory(error: Exception) -> bool:
    # torch's own error is known by name, since the host never imports torch.
    return isinstance(error, OutOfMemory | MemoryError) or "OutOfMemory" in type(error).__name__
