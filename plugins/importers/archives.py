"""Finds named images in a folder tree and in the tar and zip archives that it holds."""

import os
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tracker import ImageRecord, Note, Record
from tracker_plugins.importers.files import check_image_size, reading

ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")
IMAGES = (".jpg", ".jpeg", ".png", ".gif", ".webp")

_FAULTS = (tarfile.TarError, zipfile.BadZipFile, RuntimeError)  # the last: an encrypted zip


class _Member(NamedTuple):
    source: Path
    name: str
    size: int
    read: Callable[[], bytes]

    def record(self, name: str) -> ImageRecord:
        check_image_size(f"{self.source}: {self.name}", self.size)
        with reading(self.source, *_FAULTS):
            return ImageRecord(name, self.read())


def _stem(name: str) -> str:
    return os.path.splitext(name.rpartition("/")[2])[0]


def find_images(
    names: Collection[str], places: Iterable[Path], likely: Collection[str]
) -> Iterator[Record]:
    """Yield each image that is found. Archives with a `likely` name are opened before others.

    The folders above an image are unknown, so a file matches if its path ends with the name.
    Failing that, the one file with the same base name does, whatever its extension.
    """
    if not names:
        return
    missing: dict[str, set[str]] = defaultdict(set)
    for name in names:
        missing[_stem(name)].add(name)
    namesakes: dict[str, list[_Member]] = defaultdict(list)
    with ExitStack() as opened:
        for member in _members(places, likely, missing, opened):
            stem = _stem(member.name)
            matched = {name for name in missing[stem] if f"/{member.name}".endswith(f"/{name}")}
            if not matched:
                namesakes[stem].append(member)
            yield from map(member.record, sorted(matched))
            missing[stem] -= matched
            if not missing[stem]:
                del missing[stem]
            if not missing:
                return
        for stem, members in namesakes.items():
            left = sorted(missing.get(stem, ()))
            if len(left) == 1 and len({(_parent(m.name), m.size) for m in members}) == 1:
                yield members[0].record(left[0])
            elif left:
                yield Note(f"Left out {left[0]}: its base name alone does not identify one file.")


def _parent(name: str) -> str:
    return PurePosixPath(name).parent.name


def _members(
    places: Iterable[Path], likely: Collection[str], stems: Collection[str], opened: ExitStack
) -> Iterator[_Member]:
    """The image files with one of the stems: unpacked ones, then each archive's."""

    def is_wanted(name: str) -> bool:
        return name.lower().endswith(IMAGES) and _stem(name) in stems

    archives = []
    for place in places:
        if not place.is_dir():
            archives.append(place)
        for folder, _, files in os.walk(place, followlinks=True):
            for file in sorted(files):
                if file.lower().endswith(ARCHIVES) and not file.startswith("."):
                    archives.append(Path(folder, file))
                elif is_wanted(file) and (path := Path(folder, file)).is_file():
                    yield _Member(place, path.as_posix(), path.stat().st_size, path.read_bytes)
    for path in sorted(archives, key=lambda path: (path.name not in likely, path)):
        with reading(path, *_FAULTS):
            if path.suffix.lower() == ".zip":
                zipped = opened.enter_context(zipfile.ZipFile(path))
                for entry in zipped.infolist():
                    if is_wanted(name := entry.filename.replace("\\", "/")):
                        yield _Member(path, name, entry.file_size, partial(zipped.read, entry))
            else:
                tar = opened.enter_context(tarfile.open(path))  # noqa: SIM115
                for info in tar:
                    if info.isfile() and is_wanted(info.name):
                        yield _Member(path, info.name, info.size, partial(_read, tar, info))


def _read(tar: tarfile.TarFile, info: tarfile.TarInfo) -> bytes:
    file = tar.extractfile(info)
    assert file is not None  # it is a regular file
    return file.read()
