"""Which files hold a task and split of M2KR, in a folder or on the hub."""

import re
from collections.abc import Collection
from pathlib import Path

from tracker import TrackerError

CONFIGS = {"infoseek": "Infoseek", "evqa": "EVQA"}
HUB_TABLES = "multi_task_multi_modal_knowledge_retrieval_benchmark_M2KR"
HUB_IMAGES = "BByrneLab/M2KR_Images"


def is_hub_name(source: str) -> bool:
    """The benchmark, or a copy of it under another owner."""
    return bool(re.fullmatch(rf"\w[\w.-]*/{HUB_TABLES}", source)) and not Path(source).exists()


def tasks_in(folder: Path) -> list[str]:
    return [task for task, config in CONFIGS.items() if (folder / f"{config}_data").is_dir()]


def table_patterns(task: str, split: str) -> list[str]:
    """For the questions and for the passages."""
    config = CONFIGS[task]
    return [f"{config}_data/{split}-*.parquet", f"{config}_passages/{split}_passages-*.parquet"]


def shards(folder: Path, pattern: str) -> list[Path]:
    found = sorted(folder.glob(pattern))
    if not found:
        present = {
            path.name.partition("-")[0] for path in (folder / pattern).parent.glob("*.parquet")
        }
        raise TrackerError(
            f"{folder} has no {pattern}. Splits there: {', '.join(sorted(present)) or 'none'}."
        )
    for path in found:
        total = re.search(r"-of-(\d+)", path.name)
        if total and int(total[1]) != len(found):
            raise TrackerError(
                f"{path.parent} has {len(found)} files of this split, but {path.name} is one of "
                f"{int(total[1])}. Download the split again."
            )
    return found


def image_archives(task: str, split: str, images: Collection[str]) -> list[str]:
    if task == "infoseek":
        # Its test split is drawn from the original validation set.
        return [f"Infoseek/infoseek_{'train' if split == 'train' else 'val'}_images.tar"]
    return sorted(
        {
            "EVQA/inat.zip" if image.startswith("inat") else "EVQA/google-landmark.tar"
            for image in images
        }
    )


def download(dataset: str, patterns: list[str]) -> Path:
    """The folder in the hub's cache that now holds the matching files."""
    import huggingface_hub

    try:
        return Path(
            huggingface_hub.snapshot_download(dataset, repo_type="dataset", allow_patterns=patterns)
        )
    except Exception as error:  # the hub, its HTTP client and the disk each have their own
        cause = str(error).strip().partition("\n")[0]
        raise TrackerError(
            f"{dataset} could not be downloaded ({cause}). "
            f"Fetch {' and '.join(patterns)} another way, and import their folder."
        ) from error
