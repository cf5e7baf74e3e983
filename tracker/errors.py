"""Errors that a user can act on. The command line prints them without a traceback."""

import sys
import traceback
from pathlib import Path


class TrackerError(Exception):
    """Refused input. The message names the cause and, where there is one, the fix."""


class Unavailable(TrackerError):
    """This machine lacks weights, a library or a server. The job stays queued for another."""


class Excluded(TrackerError):
    """The protocol cannot be run on this question, so it leaves every cell of the reader."""


class PromptTooLong(Excluded):
    """The prompt and room for its answer do not fit the reader's context."""


class OutOfMemory(TrackerError):
    """The batch does not fit the device. The worker asks again with fewer prompts."""


class PluginError(TrackerError):
    """A plugin broke its contract."""


def describe(error: BaseException) -> str:
    """A line or two for a person: our own message, or another error's type and beginning."""
    if isinstance(error, TrackerError):
        return str(error)
    text = " ".join(str(error).strip().splitlines()[:2])[:500]
    return f"{type(error).__name__}{': ' if text else ''}{text}{_place_in_plugin(error)}"


def _place_in_plugin(error: BaseException) -> str:
    """The last line that ran in the first file that the host called, unless that is a built-in."""
    calls = list(traceback.walk_tb(error.__traceback__))
    for frame, _ in calls:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "tracker_plugins":
            break
        if package != "tracker" and package not in sys.stdlib_module_names:
            file = frame.f_code.co_filename
            lines = [line for each, line in calls if each.f_code.co_filename == file]
            return f" ({Path(file).name}, line {lines[-1]})"
    return ""
