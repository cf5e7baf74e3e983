"""An importer's records, gathered for comparison."""

from dataclasses import dataclass, field

import tracker
from tracker_plugins.importers import register_importers

IMPORTERS = {}
register_importers(IMPORTERS.__setitem__)


@dataclass
class Imported:
    questions: dict = field(default_factory=dict)
    passages: dict = field(default_factory=dict)
    images: dict = field(default_factory=dict)
    rankings: dict = field(default_factory=dict)
    notes: str = field(default="", compare=False)
    scorer: str = ""


def recognisers(source):
    return [name for name, importer in IMPORTERS.items() if importer().recognises(str(source))]


def imported(name, source, **options):
    importer, result = IMPORTERS[name](**options), Imported()
    for record in importer.read(str(source)):
        match record:
            case tracker.Note():
                result.notes += record.text + "\n"
                continue
            case tracker.QuestionRecord():
                kind, value = result.questions, record._replace(where="")
            case tracker.PassageRecord():
                kind, value = result.passages, record._replace(where="")
            case tracker.ImageRecord():
                kind, value = result.images, record.data
            case tracker.RankingRecord():
                kind, value = result.rankings, record.passage_ids
        assert record[0] not in kind
        kind[record[0]] = value
    result.scorer = importer.scorer
    return result
