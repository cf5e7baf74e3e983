import shutil

import huggingface_hub
import pyarrow.parquet
import pytest

from tests import format_samples as samples
from tests.importers.imported import imported
from tracker import Labels, TrackerError

HUB = "BByrneLab/multi_task_multi_modal_knowledge_retrieval_benchmark_M2KR"


def edit(folder, table, change):
    (path,) = (folder / table).iterdir()
    rows = pyarrow.parquet.read_table(path).to_pylist()
    change(rows)
    samples.write_table(path, rows)


def pictures(result):
    return [result.images.get(question.image) for question in result.questions.values()]


PICTURES = [samples.picture(index, "JPEG") for index in range(6)]


@pytest.mark.parametrize("split", ["test", "train"])
def test_infoseek(tmp_path, split):
    result = imported("m2kr", samples.infoseek(tmp_path, split=split), split=split)
    first, _, numerical, *_ = result.questions.values()
    assert first.labels == Labels(
        ("Velmar0x", "River Velmar0x"), ("7000", "7029"), "Odo0 Bridge", "String"
    )
    assert first.retrieval_instruction == samples.INSTRUCTION.strip()
    assert numerical.labels == Labels(
        ("1014",), ("7002",), "Odo2 Bridge", "Numerical", (1013, 1015)
    )
    assert result.passages["7001"][1:3] == (samples.infoseek_content(1), "")
    assert (result.scorer, result.notes) == ("infoseek", "")


def test_evqa(tmp_path):
    result = imported("m2kr", samples.evqa(tmp_path))
    question = result.questions["EVQA_1"]
    assert question.text == samples.QUESTION
    assert question.labels == Labels(
        ("Velmar1x",), ("WikiWeb_Odo1 Bridge_1",), "Odo1 Bridge", "automatic"
    )
    assert pictures(result) == PICTURES
    assert result.scorer == "containment"
    texts = {passage.id: passage.text for passage in result.passages.values()}
    assert texts == {samples.evqa_passage_id(n): samples.passage_text(n) for n in range(30)}
    assert "more than once: 2" in result.notes


def test_each_question_gets_the_gold_text_that_it_quotes(tmp_path):
    def change(rows):
        rows[1].update(
            pos_item_ids=rows[0]["pos_item_ids"], pos_item_contents=["An earlier namesake."]
        )
        rows[2].update(pos_item_ids=["WikiWeb_A_b_3"], pos_item_contents=["Only here."])
        rows[3].update(pos_item_ids=[], pos_item_contents=[])

    edit(samples.evqa(tmp_path), "EVQA_data", change)
    result = imported("m2kr", tmp_path)
    labels = [question.labels for question in result.questions.values()]
    golds = [result.passages[each.gold_passage_ids[0]].text for each in labels[:3]]
    assert golds == [samples.passage_text(0), "An earlier namesake.", "Only here."]
    assert [each.entity for each in labels[1:3]] == ["Odo0 Bridge", "A_b"]
    assert "EVQA_3" not in result.questions
    assert "no positive passage: 1" in result.notes
    assert "table lacks" in result.notes


@pytest.mark.parametrize("archive", [".tar", ".tar.gz", ".zip", ""])
def test_images_are_found_however_they_are_packed(tmp_path, archive):
    folder = samples.infoseek(tmp_path / "tables", archive=archive)
    assert pictures(imported("m2kr", folder)) == PICTURES
    (packed,) = (folder / "Infoseek").iterdir()
    moved = shutil.move(packed, tmp_path)
    assert pictures(imported("m2kr", folder, images=str(moved))) == PICTURES
    without = imported("m2kr", folder)
    assert pictures(without) == [None] * 6
    assert "infoseek_val_images.tar" in without.notes


def test_an_image_is_never_taken_for_its_namesake(tmp_path):
    shutil.rmtree(samples.evqa(tmp_path) / "EVQA")
    images = {
        "a/0ab1.jpg": b"wrong",
        "z/google-landmark/train/0/a/b/0ab1.jpg": b"right",
        "one/aa0.jpg": b"either",
        "two/aa0.jpg": b"or",
        "flat/aa2.JPEG": b"alone",
    }
    samples.write_images(tmp_path / "images.tar", images)
    result = imported("m2kr", tmp_path)
    assert pictures(result)[:3] == [None, b"right", b"alone"]
    assert "aa0.jpg: its base name" in result.notes


def test_a_larger_limit_holds_a_smaller(tmp_path):
    folder = samples.infoseek(tmp_path, size=40)
    few, more = (imported("m2kr", folder, limit=limit) for limit in (5, 12))
    assert (len(few.questions), len(few.images), len(more.questions)) == (5, 5, 12)
    assert few.questions.keys() < more.questions.keys()
    assert len(few.passages) == 40


def test_refusals(tmp_path):
    def refused(message, **options):
        with pytest.raises(TrackerError, match=message):
            imported("m2kr", tmp_path, **options)

    samples.evqa(samples.infoseek(tmp_path))
    refused("task=infoseek or .*task=evqa")
    refused("Splits there: test", task="infoseek", split="valid")
    archive = tmp_path / "Infoseek" / "infoseek_val_images.tar"
    archive.write_bytes(archive.read_bytes()[:2200])
    refused(r"infoseek_val_images\.tar cannot be read", task="infoseek")
    edit(tmp_path, "Infoseek_data", lambda rows: rows[2].update(wikidata_range=[]))
    refused("row 3: the question is Numerical", task="infoseek")
    edit(tmp_path, "Infoseek_data", lambda rows: rows[0].pop("answer_eval"))
    refused("no column 'answer_eval'", task="infoseek")
    (shard,) = (tmp_path / "EVQA_data").iterdir()
    shard.rename(shard.with_name("test-00000-of-00002.parquet"))
    refused("is one of 2", task="evqa")


@pytest.mark.parametrize(
    ("task", "config", "archives"),
    [
        ("infoseek", "Infoseek", {"infoseek_val_images.tar"}),
        ("evqa", "EVQA", {"inat.zip", "google-landmark.tar"}),
    ],
)
def test_by_hub_name_only_the_needed_files_are_fetched(
    tmp_path, monkeypatch, task, config, archives
):
    hub, fetched = tmp_path / "hub", set()
    for split in ("train", "test"):
        samples.evqa(samples.infoseek(hub, split=split), split=split)

    def snapshot_download(dataset, repo_type, allow_patterns):
        assert repo_type == "dataset"
        for path in (path for pattern in allow_patterns for path in hub.glob(pattern)):
            fetched.add((dataset, path.parent.name, path.name))
            copy = tmp_path / dataset / path.relative_to(hub)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        return str(tmp_path / dataset)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    assert imported("m2kr", HUB, task=task) == imported("m2kr", hub, task=task)
    assert fetched == {
        (HUB, f"{config}_data", "test-00000-of-00001.parquet"),
        (HUB, f"{config}_passages", "test_passages-00000-of-00001.parquet"),
        *(("BByrneLab/M2KR_Images", config, archive) for archive in archives),
    }
