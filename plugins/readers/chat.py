"""Put a prompt's messages through a model's chat template, losing and forging nothing."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

from jinja2 import TemplateError
from tokenizers import normalizers

from tracker import Image, Message, TrackerError

INVISIBLE = "\ufdd0"
"""A Unicode noncharacter that the tokenizer is taught to drop, once it has found control tokens."""

_ZERO_WIDTH_SPACE = "\u200b"
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")

Turn = dict[str, Any]


class Chat:
    def __init__(self, processor: Any) -> None:
        self.processor = processor
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self.takes_images = self.tokenizer is not processor
        template = processor.chat_template or self.tokenizer.chat_template
        template = template.get("default") if isinstance(template, dict) else template
        if not template:
            raise TrackerError("the model has no chat template; use its chat or instruct version")
        # A fixed date, or the same prompt would be another one tomorrow.
        processor.chat_template = _TODAY.sub(
            lambda call: repr(date(2025, 1, 1).strftime(call[2])), template
        )
        # No thinking, or the few answer tokens would all go on it.
        self._arguments = {"enable_thinking": False} if "enable_thinking" in template else {}
        self._breaks = _control_token_breaks(self.tokenizer)
        self._control = re.compile("|".join(map(re.escape, self._breaks)) or "(?!)")
        self._system_role = self._keeps_system_message()

    def turns(self, messages: Sequence[Message], pixels: Callable[[Image], Any]) -> list[Turn]:
        if len(messages) == 2 and not self._system_role:
            system, user = messages
            messages = [Message("user", (f"{system.content[0]}\n\n", *user.content))]
        return [self._turn(message, pixels) for message in messages]

    def apply(self, turns: list[Turn], **options: Any) -> Any:
        return self.processor.apply_chat_template(
            turns, add_generation_prompt=True, **self._arguments, **options
        )

    def text(self, messages: Sequence[Message]) -> str:
        """The chat as the template writes it, with one placeholder for each image."""
        return str(self.apply(self.turns(messages, lambda image: None), tokenize=False))

    def _turn(self, message: Message, pixels: Callable[[Image], Any]) -> Turn:
        if self.takes_images:
            content = [
                {"type": "text", "text": self._as_text(item)}
                if isinstance(item, str)
                else {"type": "image", "image": pixels(item)}
                for item in message.content
            ]
            return {"role": message.role, "content": content}
        texts = [item for item in message.content if isinstance(item, str)]
        if len(texts) < len(message.content):
            raise TrackerError(
                "this model reads text only, and the question has an image; use an image-text "
                "model or a dataset without images"
            )
        return {"role": message.role, "content": self._as_text("".join(texts))}

    def _as_text(self, text: str) -> str:
        found = 1
        while found:  # again, since one control token may hold another
            text, found = self._control.subn(lambda match: self._breaks[match[0]], text)
        return text

    def _keeps_system_message(self) -> bool:
        system, user = Message("system", ("Be brief.",)), Message("user", ("Which bird?",))

        def survives(*messages: Message) -> bool:
            try:
                text = self.apply([self._turn(m, Image.open) for m in messages], tokenize=False)
            except (TemplateError, TypeError, ValueError):
                return False
            # A template that wants a string prints a list of parts as Python would.
            return all(m.content[0] in text for m in messages) and "{'type':" not in text

        if not survives(user):
            raise TrackerError("the model's chat template does not write out the user's message")
        return survives(system, user)


def _control_token_breaks(tokenizer: Any) -> dict[str, str]:
    """For each control token, a spelling that the tokenizer reads as ordinary text."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is not None:
        steps = [normalizers.Replace(INVISIBLE, "")]
        steps += [backend.normalizer] if backend.normalizer is not None else []
        backend.normalizer = normalizers.Sequence(steps)
    breaks = {}
    for token in tokenizer.added_tokens_decoder.values():
        text = token.content
        if len(text.strip()) > 1 and (token.special or text[0] in "<["):
            # A token that is matched after normalising needs a break that is still there then.
            gap = INVISIBLE if backend is not None and not token.normalized else _ZERO_WIDTH_SPACE
            breaks[text] = text[0] + gap + text[1:]
    return breaks
