"""Errors that a user can act on. The command line prints them without a traceback."""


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
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
