import subprocess
import sys

from tests import format_samples as samples
from tests.importers.imported import IMPORTERS, recognisers


def test_each_dataset_has_one_importer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = samples.plain(tmp_path / "demo")
    for source, expected in [
        ("demo", ["demo"]),
        ("./demo", ["plain"]),
        (folder / "questions.jsonl", ["plain"]),
        (samples.lost_in_the_middle(folder / "nq.jsonl.gz"), ["lost-in-the-middle"]),
        (samples.lost_in_the_middle(tmp_path / "my_questions.jsonl"), ["lost-in-the-middle"]),
        (samples.evqa(tmp_path / "evqa"), ["m2kr"]),
        ("BByrneLab/multi_task_multi_modal_knowledge_retrieval_benchmark_M2KR", ["m2kr"]),
        ("data/mistyped", []),
        ("data/M2KR", []),
        (folder / "images", []),
        (folder / "images" / "0.png", []),
    ]:
        assert [
            name for name in recognisers(source) if not IMPORTERS[name].rankings_only
        ] == expected


def test_registering_loads_no_heavy_library():
    script = (
        "import sys, tracker_plugins.importers as built_in;"
        "built_in.register_importers(lambda name, importer: importer());"
        "print({'PIL', 'numpy', 'pyarrow', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
