"""Contract tests for plugins: call one from your own test, and it raises at a fault.

Each runs the plugin as a worker would, on a few model-written passages.
"""

import io
import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tracker.errors import PluginError
from tracker.images import Image
from tracker.kinds import Importer, Intervention, Plugin, Reader, Retriever, Scorer
from tracker.model import Answer, Labels, Passage, Question
from tracker.prompt import Prompt
from tracker.protocol.templates import TEMPLATES
from tracker.registry import Built, P, overrides
from tracker.running.arms import Arm
from tracker.running.calls import check_replies
from tracker.running.importing import import_dataset
from tracker.running.ranking import check_lists
from tracker.running.scoring import judge
from tracker.store.database import Database

__all__ = [
    "check_importer",
    "check_intervention",
    "check_reader",
    "check_retriever",
    "check_scorer",
]

_CAPITALS = {
    "Peru": "Lima",
    "Japan": "Tokyo",
    "Chad": "N'Djamena",
    "Mali": "Bamako",
    "Cuba": "Havana",
}
_PASSAGES = [Passage(name, f"Its capital is {city}.", name) for name, city in _CAPITALS.items()]
_LABELS = Labels(("Lima",), ("Peru",), "Peru", "String")
_TEMPLATE = TEMPLATES["question-last"]


def check_reader(reader: Reader, images: bool = True) -> None:
    """One answer a prompt, and the same in any batch. Give `images=False` if it reads none."""
    spec, question = _ready(reader).spec, replace(_question(images), labels=None)
    prompts = [
        _TEMPLATE.prompt(question, passages) for passages in (_PASSAGES[:2], _PASSAGES[2:], [])
    ]

    def texts(batch: Sequence[Prompt]) -> list[str]:
        found = []
        for reply in check_replies(spec, reader.read(batch), len(batch)):
            if isinstance(reply, Exception):
                raise reply
            _expect(
                "logprobs" not in reader.abilities or reply.logprob is not None,
                reader,
                "gave no logprob",
            )
            found.append(reply.text)
        return found

    together = texts(prompts)
    _expect(texts(prompts[:0:-1]) == together[:0:-1], reader, "answered otherwise in another batch")


def check_retriever(retriever: Retriever) -> None:
    """Known ids, none twice, and a shorter list begins a longer one."""
    spec, question = _ready(retriever).spec, _question(image=True)
    question = question if retriever.uses_labels else replace(question, labels=None)
    shards = (_PASSAGES[:3], _PASSAGES[3:]) if overrides(retriever, Retriever, "encode") else ()
    retriever.index(_PASSAGES, (retriever.encode(shard) for shard in shards))
    short, long = (retriever.search([question], depth) for depth in (2, 50))
    for found in (short, long):
        check_lists(spec, found, 1, set(_CAPITALS))
    _expect(list(short[0]) == list(long[0][:2]), retriever, "has a top 2 that is not its top 50's")


def check_intervention(intervention: Intervention) -> None:
    """Every stage keeps the passages, and gives the same result twice."""
    arm, question = Arm([_ready(intervention)]), _question(image=True)

    def run(passages: list[Passage]) -> tuple[Prompt, list[Answer]]:
        passages = arm.reorder("arrange", question, arm.reorder("rerank", question, passages))
        prompt = arm.compose(question, _TEMPLATE.prompt(question, passages))
        return prompt, arm.answer([prompt, prompt.reordered(passages[::-1])], _FirstPassageReader())

    for passages in (_PASSAGES, _PASSAGES[:1]):
        _expect(run(passages) == run(passages), intervention, "gave two results for one input")


def check_scorer(scorer: Scorer) -> None:
    """An accepted answer is right, an empty one is not, and no text raises."""
    built = _ready(scorer)
    verdicts = [
        judge(built, text, "Capital?", _LABELS, _PASSAGES)[0]
        for text in ("Lima", "", "\n-.2.5 \u2400")
    ]
    _expect(verdicts[0] == 1, scorer, "did not accept an accepted answer")
    _expect(not verdicts[1], scorer, "accepted an empty answer")


def check_importer(importer: Importer, source: str | Path) -> None:
    """It recognises this sample of a dataset, which imports, and reads the same way twice."""
    _expect(importer.recognises(str(source)), importer, f"does not recognise {source}")
    with tempfile.TemporaryDirectory() as folder:
        _expect(not importer.recognises(folder), importer, "recognises an empty folder")
        database = Database(Path(folder) / "contract.db")
        try:
            for _ in range(2):
                import_dataset(database, "sample", str(source), _ready(importer))
        finally:
            database.close()


class _FirstPassageReader:
    def read(self, prompts: Sequence[Prompt]) -> list[Answer]:
        return [
            Answer(
                prompt.passages[0].text,
                logprob=-1.0,
                attention=tuple((len(each.text) / 100,) * 3 for each in prompt.passages),
            )
            for prompt in prompts
        ]


def _question(image: bool) -> Question:
    import PIL.Image

    file = io.BytesIO()
    PIL.Image.new("RGB", (64, 48), "red").save(file, "PNG")
    picture = Image.from_bytes(file.getvalue()) if image else None
    return Question("q", "What is the capital of this country?", picture, labels=_LABELS)


def _ready(plugin: P) -> Built[P]:
    before = json.dumps(dict(plugin.settings()))
    plugin.load()
    _expect(
        json.dumps(dict(plugin.settings())) == before, plugin, "changed its settings on loading"
    )
    return Built(type(plugin).__name__, plugin, "", "")


def _expect(condition: bool, plugin: Plugin, fault: str) -> None:
    if not condition:
        raise PluginError(f"{type(plugin).__name__} {fault}")
