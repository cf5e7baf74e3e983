"""The image files that a plain dataset's questions name."""

import posixpath
import re
from pathlib import Path
from unicodedata import normalize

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


class ImageFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def read(self, name: str) -> bytes | None:
        """None where there is no such file."""
        with reading(self._root / name):
            path = self._find(self._root / name)
            if path is None or not path.is_file():
                return None
            check_image_size(str(path), path.stat().st_size)
            return path.read_bytes()

    def _find(self, path: Path) -> Path | None:
        """As Windows and macOS would: whatever the letter case or the encoding of accents."""
        if path.exists():
            return path
        folder = self._find(path.parent)
        if folder is None or not folder.is_dir():
            return None
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in folder.iterdir():
                listing.setdefault(_loosely(entry.name), []).append(entry)
        matches = self._listings[folder].get(_loosely(path.name), [])
        return matches[0] if len(matches) == 1 else None
