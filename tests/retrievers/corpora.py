"""Small helpers for running a retriever the way the host does."""

import json

from tests.shared_data import shared
from tracker import Labels, Passage, Question, Retriever


def indexed(retriever, passages, shard_size=2048):
    retriever.settings()
    retriever.load()
    shards = []
    if type(retriever).encode is not Retriever.encode:
        starts = range(0, len(passages), shard_size)
        shards = (retriever.encode(passages[start : start + shard_size]) for start in starts)
    retriever.index(passages, shards)
    return retriever


def real_dataset(name):
    def rows(file):
        return map(json.loads, shared(f"data/{name}/{file}").read_bytes().splitlines())

    passages = [Passage(row["id"], row["text"], row["title"]) for row in rows("passages.jsonl")]
    questions = [
        Question(
            row["id"],
            row["question"],
            labels=Labels(tuple(row["answers"]), (row["gold_passage_id"],), row["entity"]),
        )
        for row in rows("questions.jsonl")
    ]
    return passages, questions


def recall(retriever, questions, depth):
    rankings = retriever.search(questions, depth)
    pairs = zip(questions, rankings, strict=True)
    return sum(q.labels.gold_passage_ids[0] in ranking for q, ranking in pairs) / len(questions)
