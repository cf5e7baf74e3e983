"""The small text files that options name."""

from pathlib import Path

from tracker.errors import TrackerError


def read_text(path: Path) -> str:
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TrackerError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TrackerError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def read_ids(path: str | Path) -> dict[str, str]:
    """The question ids of a file that has one a line, each with its place, for a message."""
    lines = enumerate(map(str.strip, read_text(Path(path)).splitlines()), 1)
    if ids := {line: f"{path}, line {number}" for number, line in lines if line}:
        return ids
    raise TrackerError(f"{path} lists no questions")
