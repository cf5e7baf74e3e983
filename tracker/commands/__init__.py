"""The command line: each command parses, calls and prints."""

from tracker.commands.group import main

__all__ = ["main"]
