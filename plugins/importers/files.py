"""Opening the files that users bring, within the stated limits."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from tracker import TrackerError

MAX_LINE_CHARACTERS = 16_000_000
MAX_IMAGE_BYTES = 100_000_000


def extension(path: Path) -> str:
    """The lower-case extension, under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Name the file when it turns out to be missing, unreadable or damaged."""
    faults += (OSError, EOFError, zlib.error)
    try:
        yield
    except faults as error:
        cause = getattr(error, "strerror", None) or error
        raise TrackerError(f"{path} cannot be read: {cause}") from error


def open_text(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def beginning(path: Path) -> str:
    """Enough text to tell the format by; empty for anything but a text file."""
    if not path.is_file():
        return ""
    try:
        with reading(path, UnicodeError), open_text(path) as file:
            return file.read(65_536).lstrip()
    except TrackerError:
        return ""


def lines(path: Path) -> Iterator[str]:
    number = 0
    with reading(path), open_text(path) as file:
        try:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise TrackerError(
                        f"{path.name}, line {number}: a line must be under "
                        f"{MAX_LINE_CHARACTERS:,} characters. Write one record a line."
                    )
                yield line
        except UnicodeDecodeError as error:
            number += error.object.count(b"\n", 0, error.start) + 1
            raise TrackerError(
                f"{path.name}, line {number}: not UTF-8 text. "
                'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
            ) from None


def json_objects(path: Path) -> Iterator[tuple[int, dict[Any, Any]]]:
    """Each object of a JSON Lines file, with its line number."""
    from orjson import loads

    for number, line in enumerate(lines(path), 1):
        try:
            value = loads(line)
        except ValueError:
            if line.isspace():
                continue
            value = _python_json(line, f"{path.name}, row {number}")
        if type(value) is not dict:
            raise TrackerError(
                f"{path.name}, row {number}: not a JSON object. "
                "Write one {...} a line, with no array around them."
            )
        yield number, value


def _python_json(line: str, where: str) -> Any:
    # Python writes NaN for a missing value, and halves of surrogate pairs; orjson refuses both.
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise TrackerError(
            f"{where}: not valid JSON ({getattr(error, 'msg', error)}). "
            "Write one whole {...} a line, with no comma after it and no array around them."
        ) from None


def check_image_size(name: str, size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise TrackerError(
            f"{name} has {size:,} bytes; the limit for an image is {MAX_IMAGE_BYTES:,}. "
            "Save it smaller."
        )
