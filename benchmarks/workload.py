"""The distinct prompts behind a database's predictions, as the peers are handed them.

    python -m benchmarks.workload READER ASKED.db ANSWERED.db FOLDER

It is a process of its own, so that its copy of the model is gone before a peer starts.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import limit
from tracker import Image, Prompt, Reader, Tracker
from tracker.registry import Registry


def distinct_prompts(db: Path) -> dict[Prompt, list[dict[str, Any]]]:
    """Each prompt with its predictions, a question's together, which suits vLLM's cache."""
    found: dict[Prompt, list[dict[str, Any]]] = {}
    with Tracker(db) as tracker:
        questions = {question.id: question for question in tracker.questions()}
        for row in tracker.sql("SELECT * FROM v_predictions ORDER BY question_id, prediction_id"):
            prompt = tracker.show(row["prediction_id"]).prompt
            shown = questions[row["question_id"]].image
            image = shown and Image.from_bytes(shown.read_bytes())
            parts = tuple(part._replace(image=part.image and image) for part in prompt.parts)
            found.setdefault(replace(prompt, parts=parts), []).append(row)
    return found


def image_options(settings: Any) -> dict[str, Any]:
    if settings["max_pixels"]:
        sizes = {"shortest_edge": settings["min_pixels"], "longest_edge": settings["max_pixels"]}
        return {"size": sizes}
    split = settings["split_images"]
    return {} if split is None else {"do_image_splitting": split}


def main(spec: str, asked_db: str, answered_db: str, folder_name: str) -> None:
    folder = Path(folder_name)
    asked, answered = distinct_prompts(Path(asked_db)), distinct_prompts(Path(answered_db))
    reader: Any = Registry().build(Reader, spec).plugin
    reader.load()
    encoded = dict(zip(asked, reader.encoder.encode_all(list(asked)), strict=True))
    written = [rows[0]["completion_tokens"] for rows in answered.values()]
    work = limit.least_work(reader.engine, [encoded[prompt] for prompt in answered], written)
    rate = limit.operations_a_second(reader.engine)

    def part(item: str | Image) -> dict[str, str]:
        if isinstance(item, str):
            return {"type": "text", "text": item}
        if not (path := folder / f"{item.sha256}.png").exists():
            item.open().save(path)
        return {"type": "image", "path": str(path)}

    settings = reader.settings()
    chats = (prompt.messages() for prompt in asked)
    job = {
        "prompts": [[{"role": r, "content": list(map(part, c))} for r, c in m] for m in chats],
        "model": settings["model"],
        "dtype": settings["dtype"],
        "takes_images": reader.encoder.chat.takes_images,
        "image_options": image_options(settings),
        "decoding": {key: settings[key] for key in ("max_new_tokens", "repetition_penalty")},
        "longest": max(len(e.tokens) for e in encoded.values()) + settings["max_new_tokens"] + 8,
        "answers": [answered[p][0]["prediction"] if p in answered else None for p in asked],
        "limit_seconds": work.operations / rate,
    }
    (folder / "prompts.json").write_text(json.dumps(job))
    rows = [row for same in answered.values() for row in same]
    once = [same[0] for same in answered.values()]
    print(f"The peers get {len(asked):,} distinct prompts.")
    print(
        f"The tracker made {len(rows):,} predictions on {len({r['question_id'] for r in rows})} "
        f"questions, of {sum(row['prompt_tokens'] for row in rows):,} prompt tokens.\n"
        f"Reusing answers leaves {len(once):,} prompts of "
        f"{sum(row['prompt_tokens'] for row in once):,} tokens, and "
        f"{sum(row['seconds'] for row in once):.0f} s of {sum(r['seconds'] for r in rows):.0f} s.\n"
        f"Sharing prefixes leaves {work.distinct_tokens:,} tokens: "
        f"{work.operations / 1e12:.1f} TFLOP, at {rate / 1e9:.0f} GFLOP/s here."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
