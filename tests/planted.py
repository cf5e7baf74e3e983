"""A dataset and readers whose results are known in advance. Also a plugin file, for `--plugin`."""

import io
import json
import os
import re
import time
from pathlib import Path

import tracker

PLUGIN = Path(__file__)
FILLER = "It is one of many, and the rest of this passage only makes it as long as a real one. "


def write_dataset(folder, questions=20, per_entity=1, passages=30, images=False, padding=0):
    """Question n asks for the code `c<n>x`, which only passage `gold-<n>` holds.

    Gold is retrieved, at rank 3, for even n; the rest of a ranking is `other-` passages.
    """
    folder.mkdir(parents=True, exist_ok=True)
    rows = {"questions": [], "passages": [], "ranking": []}
    for n in range(passages):
        text = f"The code is d{n}x. {FILLER * padding}".strip()
        rows["passages"].append({"id": f"other-{n}", "title": f"Other {n}", "text": text})
    for n in range(questions):
        entity = n // per_entity
        text = f"The code is c{n}x. {FILLER * padding}".strip()
        rows["passages"].append({"id": f"gold-{n}", "title": f"Thing {entity}", "text": text})
        rows["questions"].append(
            {
                "id": f"q{n}",
                "question": f"What is code number {n}?",
                "answers": [f"c{n}x"],
                "gold_passage_id": f"gold-{n}",
                "entity": f"Thing {entity}",
                "image": f"{entity}.png" if images else None,
            }
        )
        ranked = [f"other-{(n + i) % passages}" for i in range(min(passages, 49))]
        if n % 2 == 0:
            ranked.insert(2, f"gold-{n}")
        rows["ranking"].append({"question_id": f"q{n}", "passage_ids": ranked})
        if images:
            (folder / f"{entity}.png").write_bytes(png((entity % 256, entity // 256, 90)))
    for name, items in rows.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    return folder


def png(colour):
    from PIL import Image

    buffer = io.BytesIO()
    Image.new("RGB", (16, 16), colour).save(buffer, "PNG")
    return buffer.getvalue()


class Planted(tracker.Reader):
    """Right on the first `first`, `middle` or `last` of every `of` questions, by gold's slot.

    With no image, `text_last` stands in for `last`. A wrong answer is the code in the first
    passage that is not gold. `log` gets a line for each prompt read.
    """

    def __init__(
        self,
        first: int = 8,
        middle: int = 5,
        last: int = 4,
        text_last: int | None = None,
        of: int = 10,
        delay: float = 0.0,
        log: str | None = None,
        batch: int = 128,
    ):
        self.first, self.middle, self.last, self.text_last = first, middle, last, text_last
        self.of, self.delay, self.log, self.batch_size = of, delay, log, batch

    def read(self, prompts):
        time.sleep(self.delay)
        if self.log:
            lines = (f"{p.question} {[each.id for each in p.passages]}\n" for p in prompts)
            descriptor = os.open(self.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            os.write(descriptor, "".join(lines).encode())
            os.close(descriptor)
        return [self.reply(prompt) for prompt in prompts]

    def reply(self, prompt):
        n = int(re.search(r"number (\d+)", prompt.question)[1])
        codes = [passage.text[12:].partition(".")[0] for passage in prompt.passages]
        text = next((code for code in codes if code != f"c{n}x"), "unknown")
        if f"c{n}x" in codes:
            slot, last = codes.index(f"c{n}x"), self.last
            if self.text_last is not None and not any(part.image for part in prompt.parts):
                last = self.text_last
            right = self.first if slot == 0 else last if slot == len(codes) - 1 else self.middle
            text = f"c{n}x" if n % self.of < right else text
        return tracker.Answer(text, prompt_tokens=10 + 5 * len(codes), completion_tokens=2)


@tracker.hookimpl
def register_readers(register):
    register("planted", Planted)
