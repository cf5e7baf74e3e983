"""The image files that a plain dataset's questions name."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from tracker import Note, TrackerError
from tracker_plugins.importers import cells
from tracker_plugins.importers.files import check_image_size, reading


def image_name(value: object) -> str | None:
    """One spelling of the path: relative and inside the dataset's folder, or absolute."""
    if cells.is_missing(value):
        return None
    written = cells.text(value, "image")
    if re.match(r"[a-z][a-z0-9+]+://|data:", written, re.IGNORECASE):
        raise cells.BadCell(
            f"image {written!r:.80} is a URL, and nothing is fetched. "
            "Download it into the dataset's folder and give its path."
        )
    name = posixpath.normpath(written.replace("\\", "/"))
    if name.partition("/")[0] == "..":
        raise cells.BadCell(
            f"image {written!r:.80} is outside the dataset's folder. "
            "Move it inside, or give its absolute path."
        )
    return name


def _loosely(name: str) -> str:
    return normalize("NFC", name).casefold()


def _by_loose_name(paths: Iterable[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in paths:
        found.setdefault(_loosely(path.name), []).append(path)
    return found


class ImageFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._subfolders_used: set[str] = set()

    def notes(self) -> Iterator[Note]:
        if used := sorted(self._subfolders_used):
            yield Note(f"Images named without a folder were taken from {', '.join(used):.200}.")

    def read(self, name: str) -> bytes | None:
        """None where there is no such file."""
        with reading(self._root / name):
            path = self._find(self._root / name) or self._in_a_subfolder(name)
            if path is None or not path.is_file():
                return None
            check_image_size(str(path), path.stat().st_size)
            return path.read_bytes()

    def _in_a_subfolder(self, name: str) -> Path | None:
        """A table often gives bare file names, and the photos lie in a folder beside it."""
        matches = [] if "/" in name else self._nested.get(_loosely(name), [])
        if len(matches) > 1:
            one, other, *_ = (path.relative_to(self._root) for path in sorted(matches))
            raise TrackerError(f"the image {name} could be {one} or {other}. Write its folder too.")
        self._subfolders_used.update(path.parent.name for path in matches)
        return matches[0] if matches else None

    @cached_property
    def _nested(self) -> dict[str, list[Path]]:
        return _by_loose_name(self._root.glob("[!._]*/*"))

    def _find(self, path: Path) -> Path | None:
        """As Windows and macOS would: whatever the letter case or the encoding of accents."""
        if path.exists():
            return path
        folder = self._find(path.parent)
        if folder is None or not folder.is_dir():
            return None
        if folder not in self._listings:
            self._listings[folder] = _by_loose_name(folder.iterdir())
        matches = self._listings[folder].get(_loosely(path.name), [])
        return matches[0] if len(matches) == 1 else None
