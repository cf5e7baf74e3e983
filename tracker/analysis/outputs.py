"""The names of a report's formats. The command line reads them, so nothing heavy is imported."""

from pathlib import Path

from tracker.errors import TrackerError

FORMATS = ("table", "json", "csv", "markdown", "latex", "html")
INTERVALS = ("exact", "bootstrap")
_SUFFIXES = {"txt": "table", "json": "json", "csv": "csv", "md": "markdown", "tex": "latex"}
_SUFFIXES |= {"html": "html", "htm": "html", "": "table"}


def format_of(given: str | None, output: str | Path | None) -> str:
    if chosen := given or _SUFFIXES.get(Path(output or "").suffix[1:].lower()):
        return chosen
    raise TrackerError(
        f"cannot tell a format from the name {output}: end it in .txt, .json, .csv, .md, .tex or "
        ".html, or give --format"
    )
