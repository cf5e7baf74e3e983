"""The docs' pages and code blocks, and the commands and plugins that they describe."""

import re

from tests.cli import ROOT
from tracker.commands import main
from tracker.registry import Registry

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
EVERYTHING = "\n".join(PAGES.values())
ENTRIES = Registry().entries
COMMANDS = main.commands | {name: entry.factory for name, entry in ENTRIES["command"].items()}


def page(name):
    return PAGES[ROOT / "docs" / f"{name}.md"]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
