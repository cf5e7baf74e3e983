import pytest

import tracker
from tests import format_samples, tiny_models
from tests.shared_data import shared
from tracker import testing
from tracker.registry import Registry

REGISTRY = Registry()


def built(base, spec):
    return REGISTRY.build(base, spec).plugin


@pytest.mark.parametrize("name", REGISTRY.entries["intervention"])
def test_built_in_interventions(name):
    testing.check_intervention(built(tracker.Intervention, name))


@pytest.mark.parametrize("name", REGISTRY.entries["scorer"])
def test_built_in_scorers(name):
    testing.check_scorer(built(tracker.Scorer, name))


@pytest.mark.parametrize("name", REGISTRY.entries["retriever"])
def test_built_in_retrievers(name):
    if name == "preflmr":
        name += f":model={shared('data/preflmr-tiny/checkpoint')}"
    testing.check_retriever(built(tracker.Retriever, name))


def test_the_built_in_reader(tmp_path):
    tiny_models.build("qwen3-vl", tmp_path / "model")
    testing.check_reader(built(tracker.Reader, f"hf:model={tmp_path / 'model'},max_new_tokens=4"))


def test_a_built_in_importer(tmp_path):
    format_samples.plain(tmp_path / "data")
    testing.check_importer(built(tracker.Importer, "plain"), tmp_path / "data")


class Dropping(tracker.Reranker):
    def rerank(self, question, passages):
        return passages[1:]


class Counting(tracker.Reader):
    def read(self, prompts):
        return [tracker.Answer(str(number)) for number in range(len(prompts))]


class Lenient(tracker.Scorer):
    def score(self, prediction, labels):
        return True


class Inventing(tracker.Retriever):
    def index(self, passages, encoded):
        pass

    def search(self, questions, depth):
        return [["Atlantis"]]


@pytest.mark.parametrize(
    ("check", "plugin"),
    [
        (testing.check_intervention, Dropping),
        (testing.check_reader, Counting),
        (testing.check_scorer, Lenient),
        (testing.check_retriever, Inventing),
    ],
)
def test_a_faulty_plugin_fails_by_name(check, plugin):
    with pytest.raises(tracker.PluginError, match=plugin.__name__):
        check(plugin())
