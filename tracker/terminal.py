"""Text on its way to a terminal, where a control character would act instead of showing."""

import logging
import re
import sys

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Line breaks and tabs stay; every other control is shown as its escape, such as `\\x1b`."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(self.format(record)), file=sys.stderr)


def log_to_stderr(level: int = logging.INFO) -> None:
    for name in ("tracker", "tracker_plugins"):
        logger = logging.getLogger(name)
        logger.handlers = [_Handler()]
        logger.setLevel(level)
        logger.propagate = False
