"""Small made-up datasets in each real file format.

Every builder writes `size` questions about numbered bridges and returns the path to import. The
corpus has at least 30 passages, and each answer is in its gold passage alone, so k = 20 runs.
"""

import csv
import gzip
import io
import json
import tarfile
import zipfile

INSTRUCTION = "Find pages for this image and question: "
QUESTION = "Which river does this bridge cross?"


def corpus_size(size):
    return max(size, 30)


def bridge(index):
    return f"Odo{index} Bridge"


def river(index):
    return f"Velmar{index}x"


def length(index):
    return 1000 + 7 * index


def passage_text(index):
    return f"{bridge(index)} crosses the {river(index)}. It is {length(index)} metres long."


def ranked(index, size, depth=30):
    """Passage numbers, best first. The gold passage is second."""
    total = corpus_size(size)
    return [(index + step) % total for step in [1, 0, *range(2, min(depth, total))]]


def picture(index, image_format="PNG"):
    from PIL import Image

    file = io.BytesIO()
    colour = (index * 47 % 256, index * 101 % 256, index // 256 * 40 % 256)
    Image.new("RGB", (48, 32), colour).save(file, image_format)
    return file.getvalue()


def write_table(path, rows):
    """In the format that the name gives. Lists go into CSV cells as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        import pyarrow
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)
        return path
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "wt", encoding="utf-8", newline=""
    ) as file:
        if ".jsonl" in path.suffixes:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            return path
        writer = csv.writer(file, delimiter="\t" if ".tsv" in path.suffixes else ",")
        for index, row in enumerate(rows):
            if index == 0:
                writer.writerow(row)
            writer.writerow(json.dumps(v) if isinstance(v, list) else v for v in row.values())
    return path


def write_images(path, images):
    """Into a .zip, .tar or .tar.gz archive, or else a folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in images.items():
                archive.writestr(name, data)
    elif ".tar" in path.suffixes:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, data in images.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    else:
        for name, data in images.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def plain(folder, size=6, extension="jsonl", *, images=True, ranking=True, passages=None):
    """Questions q0, q1, ... and passages p0, p1, ...; every third question is numerical."""
    questions = []
    for index in range(size):
        numerical, value = index % 3 == 2, length(index)
        questions.append(
            {
                "id": f"q{index}",
                "question": f"How long is bridge {index}?"
                if numerical
                else f"{QUESTION} ({index})",
                "image": f"images/{index}.png" if images else None,
                "answers": [str(value)] if numerical else [river(index), f"River {river(index)}"],
                "gold_passage_id": f"p{index}",
                "question_type": "Numerical" if numerical else "String",
                "entity": bridge(index),
                "answer_range": [value - 2.5, value + 2.5] if numerical else None,
            }
        )
    write_table(folder / f"questions.{extension}", questions)
    write_table(
        folder / f"passages.{extension}",
        (
            {"id": f"p{index}", "title": bridge(index), "text": passage_text(index)}
            for index in range(max(passages or 0, corpus_size(size)))
        ),
    )
    if images:
        write_images(folder / "images", {f"{index}.png": picture(index) for index in range(size)})
    if ranking:
        plain_ranking(folder / f"ranking.{extension}", size)
    return folder


def plain_ranking(path, size=6):
    """This and the other rankings fit `plain` of the same size."""
    rows = (
        {"question_id": f"q{index}", "passage_id": f"p{passage}", "rank": rank}
        for index in range(size)
        for rank, passage in enumerate(ranked(index, size), 1)
    )
    return write_table(path, rows)


def flmr(path, size=6, question_id="q{}".format, passage_id="p{}".format):
    report = {
        question_id(index): {
            "Recall@1": 0.0,
            "Recall@5": 1.0,
            "retrieved_passage": [
                {"passage_id": passage_id(passage), "score": 50.0 - rank // 2}  # with ties
                for rank, passage in enumerate(ranked(index, size))
            ],
        }
        for index in range(size)
    }
    path.write_text(json.dumps(report, indent=4))
    return path


def trec(path, size=6, question_id="q{}".format, passage_id="p{}".format):
    path.write_text(
        "".join(
            f"{question_id(index)} Q0 {passage_id(passage)} {rank} {50.5 - rank} myrun\n"
            for index in range(size)
            for rank, passage in enumerate(ranked(index, size), 1)
        )
    )
    return path


def infoseek_question_id(index):
    return f"infoseek_val_9{index:07d}"


def infoseek_passage_id(index):
    return str(7000 + index)


def infoseek_content(index):
    return f'title: "{bridge(index)}" content: {passage_text(index)}'


def infoseek(folder, size=6, split="test", archive=".tar"):
    """Every third question is numerical, and question 0 has a second positive, the last passage.

    `archive` is the images' extension; "" leaves them unpacked.
    """
    rows, images = [], {}
    for index in range(size):
        numerical, value = index % 3 == 2, length(index)
        answer = str(value) if numerical else river(index)
        image = f"oven_09{index:06d}.{'JPEG' if index % 2 else 'jpg'}"
        images[f"some/prefix/{image}"] = picture(index, "JPEG")
        positives = [0, corpus_size(size) - 1] if index == 0 else [index]
        kind = "Numerical" if numerical else "String"
        rows.append(
            {
                "question_id": infoseek_question_id(index),
                "image_id": image.partition(".")[0],
                "img_path": image,
                "image_path": f"/builder/data/{image}",
                "question": "How long is this bridge in metres?" if numerical else QUESTION,
                "answers": [answer],
                "answer_eval": [] if numerical else [f"River {answer}", answer],
                "gold_answer": answer,
                "question_type": "train" if split == "train" else kind,
                "wikidata_value": float(value) if numerical else None,
                "wikidata_range": [value - 1.0, value + 1.0]
                if numerical
                else [None, []][index % 2],
                "data_split": "val_unseen_entity" if index % 2 else "val_unseen_question",
                "entity_id": f"Q9{index:05d}",
                "entity_text": bridge(index),
                "pos_item_ids": [infoseek_passage_id(each) for each in positives],
                "pos_item_contents": [infoseek_content(each) for each in positives],
                "instruction": INSTRUCTION,
                "ROIs": [None],
            }
        )
    passages = (
        {
            "passage_id": infoseek_passage_id(index),
            "passage_content": infoseek_content(index),
            "title": bridge(index),
        }
        for index in range(corpus_size(size))
    )
    _m2kr_tables(folder, "Infoseek", split, rows, passages)
    name = f"infoseek_{'train' if split == 'train' else 'val'}_images{archive}"
    write_images(folder / "Infoseek" / name, images)
    return folder


def evqa_question_id(index):
    return f"EVQA_{index}"


def evqa_passage_id(index):
    return f"WikiWeb_{bridge(index)}_{index % 3}"


def evqa(folder, size=6, split="test"):
    """The id of passage 0 occurs twice, its gold text second. So does the last passage's id."""
    rows, inat, landmarks = [], {}, {}
    for index in range(size):
        if index % 2:
            image = f"google-landmark/train/0/a/b/0ab{index}.jpg"
            landmarks[image] = picture(index, "JPEG")
        else:
            image = f"inat/val/00001_Animalia_Ardea_ficta/aa{index}.jpg"
            inat[image.removeprefix("inat/")] = picture(index, "JPEG")
        rows.append(
            {
                "question_id": evqa_question_id(index),
                "question": f"{QUESTION} ",
                "answers": [f" {river(index)}"],
                "gold_answer": f" {river(index)}",
                "question_type": "automatic" if index % 2 else "templated",
                "img_id": str(index),
                "image_id": str(index),
                "img_path": image,
                "pos_item_ids": [evqa_passage_id(index)],
                "pos_item_contents": [passage_text(index)],
                "instruction": INSTRUCTION,
            }
        )
    total = corpus_size(size)
    texts = [(0, "An earlier namesake."), *((n, passage_text(n)) for n in range(total))]
    passages = (
        {"language": "en", "passage_id": evqa_passage_id(index), "passage_content": text}
        for index, text in [*texts, (total - 1, "A later namesake.")]
    )
    _m2kr_tables(folder, "EVQA", split, rows, passages)
    write_images(folder / "EVQA" / "inat.zip", inat)
    write_images(folder / "EVQA" / "google-landmark.tar", landmarks)
    return folder


def _m2kr_tables(folder, config, split, questions, passages):
    write_table(folder / f"{config}_data" / f"{split}-00000-of-00001.parquet", questions)
    write_table(
        folder / f"{config}_passages" / f"{split}_passages-00000-of-00001.parquet", passages
    )


def lost_in_the_middle(path, size=6, documents=30, gold_at=4):
    """Questions nq-0000, ...; `documents=1` gives the oracle file. A .gz name is gzipped."""
    rows = []
    for index in range(size):
        others = [passage for passage in ranked(index, size, documents + 1) if passage != index]
        contexts = [
            {
                "id": str(500 + passage),
                "title": bridge(passage),
                "text": passage_text(passage),
                "score": f"{2 - rank / 100:.2f}",
                "hasanswer": False,
                "isgold": False,
                "original_retrieval_index": rank,
            }
            for rank, passage in enumerate(others[: documents - 1])
        ]
        title, text = bridge(index), passage_text(index)
        contexts.insert(gold_at, {"title": title, "text": text, "hasanswer": True, "isgold": True})
        rows.append(
            {
                "question": f"which river does {title.lower()} cross",
                "answers": [river(index)],
                "ctxs": contexts,
                "nq_annotated_gold": {
                    "title": title,
                    "long_answer": text,
                    "chunked_long_answer": text,
                    "short_answers": [river(index)],
                },
            }
        )
    return write_table(path, rows)
